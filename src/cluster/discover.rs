//! Reads API discovery, which lists the resource types that the cluster serves.
//!
//! A server with aggregated discovery lists all types in two responses. An older one is asked about
//! each group version. A group version whose types cannot be listed, such as that of a dead
//! metrics-server, is recorded as stale.

use std::sync::atomic::Ordering;
use std::time::Instant;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};
use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2 as AGGREGATED, APIGroupDiscoveryList,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::batch::LONGEST_LOCAL_ANSWER;
use super::request::{group_version, unbuildable};
use super::transport::{JSON, garbled};
use super::{CONCURRENT_REQUESTS, Cluster};
use crate::api::{Discovery, Json, Name, Resource, StaleApi, Time};
use crate::snapshot::Failure;

#[derive(Default)]
struct DiscoveredTypes {
    resources: Vec<Resource>,
    stale: Vec<StaleApi>,
}

impl Cluster {
    /// Returns the cluster's types, and the API server's time from the `Date` header.
    pub(super) async fn discover(&self) -> Result<(Discovery, Time), Failure> {
        let (core, groups, version) = tokio::join!(
            self.document("/api", AGGREGATED),
            self.document("/apis", AGGREGATED),
            self.version()
        );
        let (core, date) = core?;
        let (groups, _) = groups?;
        let mut found = DiscoveredTypes::default();
        for document in [core, groups] {
            match document.text("/kind") {
                "APIGroupDiscoveryList" => found.add_aggregated(typed(document)?),
                "APIVersions" => {
                    let versions = document.texts("/versions").map(|version| ("", version));
                    self.discover_each(versions.collect(), &mut found).await
                }
                "APIGroupList" => {
                    self.discover_each(group_versions(&typed(document)?), &mut found)
                        .await
                }
                _ => return Err(garbled()),
            }
        }
        if !found
            .resources
            .iter()
            .any(|resource| resource.group.is_empty())
        {
            return Err(Failure::new("discovery lists none of the core types"));
        }
        // Managed clusters report minors such as "29+".
        let minor =
            version.and_then(|version| version.text("/minor").trim_end_matches('+').parse().ok());
        Ok((
            Discovery::new(found.resources, found.stale, true, minor),
            date.unwrap_or_else(Time::of_this_machine),
        ))
    }

    /// The answer is small and always ready, so its time shows how far away the server is.
    async fn version(&self) -> Option<Value> {
        let asked = Instant::now();
        let (version, _) = self.document("/version", JSON).await.ok()?;
        let is_local = self.connection.is_loopback() && asked.elapsed() < LONGEST_LOCAL_ANSWER;
        self.is_local.store(is_local, Ordering::Relaxed);
        Some(version)
    }

    /// GETs a JSON document. Also returns the response's `Date`.
    async fn document(&self, path: &str, accept: &str) -> Result<(Value, Option<Time>), Failure> {
        let reply = self
            .read(
                http::Request::get(path)
                    .body(Vec::new())
                    .map_err(unbuildable)?,
                accept,
            )
            .await?;
        let date = reply.date;
        Ok((reply.json().await?, date))
    }

    async fn types_of(&self, group: &str, version: &str) -> Result<Vec<APIResource>, Failure> {
        match self.document(&group_version(group, version)?, JSON).await? {
            (list, _) if list.text("/kind") == "APIResourceList" => {
                Ok(typed::<APIResourceList>(list)?.resources)
            }
            _ => Err(garbled()),
        }
    }

    /// Asks each group version for its types, for a server without aggregated discovery.
    async fn discover_each(&self, group_versions: Vec<(&str, &str)>, found: &mut DiscoveredTypes) {
        let ask = async |(group, version)| (group, version, self.types_of(group, version).await);
        let mut answers = stream::iter(group_versions)
            .map(ask)
            .buffered(CONCURRENT_REQUESTS);
        while let Some((group, version, answer)) = answers.next().await {
            match answer {
                Ok(types) => {
                    for entry in types {
                        let is_subresource = entry.name.contains('/');
                        if !is_subresource {
                            found.add(group, version, entry);
                        }
                    }
                }
                Err(failure) => {
                    // With a 503 or a 404, the API server itself says that an API that it lists
                    // is not there. Any other failure may be ours alone.
                    let server_agrees = matches!(failure.status, Some(404 | 503));
                    found.stale.push(StaleApi {
                        group: group.into(),
                        version: version.into(),
                        server_agrees,
                    });
                }
            }
        }
    }

    /// Whether a fresh discovery request confirms that a type has been removed, as when its CRD was
    /// deleted during the run.
    pub(super) async fn is_no_longer_served(&self, resource: &Resource) -> bool {
        !resource.is_built_in()
            && match self.types_of(&resource.group, &resource.version).await {
                Ok(types) => types.iter().all(|served| served.name != resource.plural),
                Err(failure) => failure.status == Some(404),
            }
    }
}

impl DiscoveredTypes {
    fn add_aggregated(&mut self, list: APIGroupDiscoveryList) {
        for item in list.items {
            let group = item
                .metadata
                .and_then(|metadata| metadata.name)
                .unwrap_or_default();
            for served in item.versions {
                let version = served.version.unwrap_or_default();
                if served.freshness.as_deref() == Some("Stale") {
                    self.stale.push(StaleApi {
                        group: (&group).into(),
                        version: version.into(),
                        server_agrees: true,
                    });
                    continue;
                }
                for entry in served.resources {
                    // An entry without a kind only carries subresources.
                    let Some(kind) = entry
                        .response_kind
                        .and_then(|response| response.kind)
                        .filter(|kind| !kind.is_empty())
                    else {
                        continue;
                    };
                    let entry = APIResource {
                        name: entry.resource.unwrap_or_default(),
                        singular_name: entry.singular_resource.unwrap_or_default(),
                        kind,
                        namespaced: entry.scope.as_deref() == Some("Namespaced"),
                        short_names: Some(entry.short_names),
                        categories: Some(entry.categories),
                        verbs: entry.verbs,
                        ..APIResource::default()
                    };
                    self.add(&group, &version, entry);
                }
            }
        }
    }

    fn add(&mut self, group: &str, version: &str, entry: APIResource) {
        self.resources.push(Resource {
            group: group.into(),
            version: version.into(),
            plural: entry.name.into(),
            singular: entry.singular_name.into(),
            kind: entry.kind.into(),
            namespaced: entry.namespaced,
            short_names: entry
                .short_names
                .into_iter()
                .flatten()
                .map(Name::from)
                .collect(),
            categories: entry
                .categories
                .into_iter()
                .flatten()
                .map(Name::from)
                .collect(),
            listable: entry.verbs.iter().any(|verb| verb == "list"),
            deletable: entry.verbs.iter().any(|verb| verb == "delete"),
        });
    }
}

fn typed<T: DeserializeOwned>(mut document: Value) -> Result<T, Failure> {
    drop_nulls(&mut document);
    serde_json::from_value(document).map_err(|_| garbled())
}

/// Go writes an empty list as `null`, which kube's types refuse.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        _ => {}
    }
}

/// Each group's versions, the preferred one first.
fn group_versions(list: &APIGroupList) -> Vec<(&str, &str)> {
    let mut all = Vec::new();
    for group in &list.groups {
        let mut versions: Vec<_> = group.versions.iter().collect();
        versions.sort_by_key(|version| Some(*version) != group.preferred_version.as_ref());
        all.extend(
            versions
                .into_iter()
                .map(|version| (group.name.as_str(), version.version.as_str())),
        );
    }
    all
}
