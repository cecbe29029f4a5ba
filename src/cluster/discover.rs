//! Reads discovery: the aggregated documents, or group by group from a server that has none.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::transport::{Call, JSON, garbled};
use super::{CONCURRENT_REQUESTS, Cluster, path};
use crate::api::{Discovery, Json, Name, Resource, StaleApi, Time};
use crate::snapshot::Failure;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

#[derive(Default)]
struct Found {
    resources: Vec<Resource>,
    stale: Vec<StaleApi>,
}

impl Cluster {
    pub(super) async fn discover(&self) -> Result<(Discovery, Time), Failure> {
        let (core, groups, version) = tokio::join!(
            self.document("/api", AGGREGATED),
            self.document("/apis", AGGREGATED),
            self.document("/version", JSON)
        );
        let ((core, date), (groups, _)) = (core?, groups?);
        let mut found = Found::default();
        for document in [core, groups] {
            match document.text("/kind") {
                "APIGroupDiscoveryList" => found.add_aggregated(&document),
                "APIVersions" => {
                    self.ask_each(document.texts("/versions").map(|version| ("", version)).collect(), &mut found).await
                }
                "APIGroupList" => self.ask_each(group_versions(&document), &mut found).await,
                _ => return Err(garbled()),
            }
        }
        if !found.resources.iter().any(|resource| resource.group.is_empty()) {
            return Err(Failure::new("discovery lists none of the core types"));
        }
        // Managed clusters report minors such as "29+".
        let minor = version.ok().and_then(|(version, _)| version.text("/minor").trim_end_matches('+').parse().ok());
        Ok((Discovery::new(found.resources, found.stale, true, minor), date.unwrap_or_else(Time::of_this_machine)))
    }

    async fn document(&self, path: &str, accept: &str) -> Result<(Value, Option<Time>), Failure> {
        let reply = self.call(&Call::get(path.to_owned(), accept)).await?;
        let date = reply.date;
        Ok((reply.json().await?, date))
    }

    async fn ask_each(&self, group_versions: Vec<(&str, &str)>, found: &mut Found) {
        let ask =
            async |(group, version)| (group, version, self.document(&path::group_version(group, version), JSON).await);
        let mut answers = stream::iter(group_versions).map(ask).buffered(CONCURRENT_REQUESTS);
        while let Some((group, version, answer)) = answers.next().await {
            match answer {
                Ok((list, _)) if list.text("/kind") == "APIResourceList" => {
                    for entry in list.list("/resources").iter().filter(|entry| !entry.text("/name").contains('/')) {
                        found.resources.push(Resource {
                            plural: entry.text("/name").into(),
                            singular: entry.text("/singularName").into(),
                            kind: entry.text("/kind").into(),
                            namespaced: entry.flag("/namespaced"),
                            ..common_fields(group, version, entry)
                        });
                    }
                }
                other => {
                    let server_agrees = other.is_err_and(|failure| failure.status == Some(503));
                    found.stale.push(StaleApi { group: group.into(), version: version.into(), server_agrees });
                }
            }
        }
    }

    /// Whether discovery, asked now, confirms that a type has gone since it was first asked.
    pub(super) async fn has_withdrawn(&self, resource: &Resource) -> bool {
        match self.document(&path::group_version(&resource.group, &resource.version), JSON).await {
            _ if resource.is_built_in() => false,
            Ok((list, _)) => {
                list.text("/kind") == "APIResourceList"
                    && list.list("/resources").iter().all(|entry| entry.text("/name") != resource.plural)
            }
            Err(failure) => failure.status == Some(404),
        }
    }
}

impl Found {
    fn add_aggregated(&mut self, document: &Value) {
        for item in document.list("/items") {
            let group = item.text("/metadata/name");
            for served in item.list("/versions") {
                let version = served.text("/version");
                if served.text("/freshness") == "Stale" {
                    self.stale.push(StaleApi { group: group.into(), version: version.into(), server_agrees: true });
                    continue;
                }
                // An entry without a kind only carries subresources.
                for entry in
                    served.list("/resources").iter().filter(|entry| entry.some_text("/responseKind/kind").is_some())
                {
                    self.resources.push(Resource {
                        plural: entry.text("/resource").into(),
                        singular: entry.text("/singularResource").into(),
                        kind: entry.text("/responseKind/kind").into(),
                        namespaced: entry.text("/scope") == "Namespaced",
                        ..common_fields(group, version, entry)
                    });
                }
            }
        }
    }
}

fn common_fields(group: &str, version: &str, entry: &Value) -> Resource {
    let allows = |verb| entry.texts("/verbs").any(|listed| listed == verb);
    Resource {
        group: group.into(),
        version: version.into(),
        short_names: entry.texts("/shortNames").map(Name::from).collect(),
        categories: entry.texts("/categories").map(Name::from).collect(),
        listable: allows("list"),
        deletable: allows("delete"),
        ..Resource::default()
    }
}

/// Each group's versions, the preferred one first.
fn group_versions(list: &Value) -> Vec<(&str, &str)> {
    let mut all = Vec::new();
    for group in list.list("/groups") {
        let mut versions: Vec<&str> = group.list("/versions").iter().map(|version| version.text("/version")).collect();
        versions.sort_by_key(|version| *version != group.text("/preferredVersion/version"));
        all.extend(versions.into_iter().map(|version| (group.text("/name"), version)));
    }
    all
}
