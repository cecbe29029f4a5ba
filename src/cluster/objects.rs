//! Reads objects with GET and LIST.
//!
//! Reads for a snapshot ask for metadata alone where that is enough, and keep only the fields that
//! the model declares. `raw` and `for_each_raw` return whole objects, for the journal, for writes
//! and for Helm's records.

use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Cluster;
use super::protobuf::ListDecoder;
use super::request::{collection, field_selector, is_possible_name, unbuildable, with_parameter};
use super::transport::{JSON, Reply, RequestFailure, garbled};
use crate::api::{Depth, Json, Obj, Object, Resource};
use crate::model::KEPT;
use crate::snapshot::{Failure, Filter, Query};

// Values of the Accept header that ask for metadata alone.
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const PROTOBUF_METADATA_LIST: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// The same as kubectl's page size. Later pages are larger, which saves round trips on a long list.
const FIRST_PAGE_SIZE: u32 = 500;
const PAGE_SIZE: u32 = 2000;
/// Whole Secrets and ConfigMaps may be a megabyte each.
const RAW_PAGE_SIZE: u32 = 100;
/// Ends a list from a server that never stops sending continue tokens.
const MOST_PAGES: usize = 10_000;

#[derive(Deserialize)]
struct ListPage<'a> {
    kind: String,
    #[serde(default)]
    metadata: Value,
    #[serde(borrow, default)]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    /// The objects that a query selects, read at `depth`. An object or a type that does not exist
    /// gives an empty list.
    pub(super) async fn objects(
        &self,
        query: &Query,
        depth: Depth,
        least_depth: Depth,
    ) -> Result<Vec<Obj>, Failure> {
        if query
            .namespace
            .as_deref()
            .is_some_and(|namespace| !is_possible_name(namespace))
        {
            return Ok(Vec::new());
        }
        let read = match &query.filter {
            Filter::Name(name) if !is_possible_name(name) => Ok(Vec::new()),
            Filter::Name(name) if query.names_one_object() => self.get(query, name, depth).await,
            // This list comes from the API server's cache and may lag. Its Pods are marked as
            // cached, so that they never replace the result of a consistent read.
            _ if least_depth == Depth::Cached && query.searches_all_pods_for_empty_field() => {
                let as_cached = |pod: Obj| {
                    Object {
                        depth: Depth::Cached,
                        ..Obj::unwrap_or_clone(pod)
                    }
                    .into()
                };
                self.list(query, depth, true)
                    .await
                    .map(|pods| pods.into_iter().map(as_cached).collect())
            }
            _ => self.list(query, depth, depth == Depth::Cached).await,
        };
        match read {
            Err(failure)
                if failure.status == Some(404)
                    && self.is_no_longer_served(&query.resource).await =>
            {
                Ok(Vec::new())
            }
            other => other,
        }
    }

    async fn get(&self, query: &Query, name: &str, depth: Depth) -> Result<Vec<Obj>, Failure> {
        let accept = accept(query, depth, METADATA);
        let request = collection(&query.resource, query.namespace.as_deref())?
            .get(name, &GetParams::default());
        match self.read(request.map_err(unbuildable)?, &accept).await {
            Ok(reply) => {
                let object = parse(query, depth, &reply.bytes().await?)?;
                if object.name == name {
                    Ok(vec![object])
                } else {
                    Err(garbled())
                }
            }
            Err(error) if says_object_not_found(&error, name) => Ok(Vec::new()),
            // A careful read-only role has `list` alone, since `get` on every type also grants
            // pods/exec. So try a LIST by name.
            Err(error) if error.failure.is_forbidden() => {
                self.list(query, depth, depth == Depth::Cached).await
            }
            Err(error) => Err(error.failure),
        }
    }

    async fn list(
        &self,
        query: &Query,
        depth: Depth,
        from_cache: bool,
    ) -> Result<Vec<Obj>, Failure> {
        match self.pages(query, depth, from_cache).await {
            // 410: the continue token has expired, so start again. 429 from the cache: it is not
            // ready, so read without it.
            Err(Failure {
                status: Some(410), ..
            }) => self.pages(query, depth, false).await,
            Err(Failure {
                status: Some(429), ..
            }) if from_cache => self.pages(query, depth, false).await,
            other => other,
        }
    }

    async fn pages(
        &self,
        query: &Query,
        depth: Depth,
        from_cache: bool,
    ) -> Result<Vec<Obj>, Failure> {
        let accept = accept(
            query,
            depth,
            &format!("{PROTOBUF_METADATA_LIST},{METADATA_LIST}"),
        );
        let collection = collection(&query.resource, query.namespace.as_deref())?;
        let params = ListParams::default();
        let params = match &query.filter {
            Filter::All => params,
            Filter::Name(name) => params.fields(&field_selector("metadata.name", name)),
            Filter::Field(path, value) => params.fields(&field_selector(path, value)),
            Filter::Labels(selector) => params.labels(&selector.to_string()),
        };
        let mut objects = Vec::new();
        let mut token = String::new();
        for _ in 0..MOST_PAGES {
            let limit = if token.is_empty() {
                FIRST_PAGE_SIZE
            } else {
                PAGE_SIZE
            };
            let mut request = collection
                .list(&params.clone().limit(limit).continue_token(&token))
                .map_err(unbuildable)?;
            // kube's `ListParams` drops the limit when the resourceVersion is 0. A type without a
            // cache still needs the limit, so add the parameter by hand.
            if from_cache && token.is_empty() {
                request = with_parameter(request, "resourceVersion=0")?;
            }
            let reply = self.read(request, &accept).await?;
            match page(reply, query, depth, &mut objects).await? {
                next if next.is_empty() => return Ok(objects),
                next if next == token => break,
                next => token = next,
            }
        }
        Err(Failure::new("the list never ends"))
    }

    /// Calls `take` with each whole object of a type in a namespace, for the journal. Only one page
    /// is in memory at a time.
    pub async fn for_each_raw(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        mut take: impl FnMut(Value),
    ) -> Result<(), Failure> {
        let collection = collection(resource, namespace)?;
        let mut token = String::new();
        for _ in 0..MOST_PAGES {
            let request = collection.list(
                &ListParams::default()
                    .limit(RAW_PAGE_SIZE)
                    .continue_token(&token),
            );
            let bytes = self
                .read(request.map_err(unbuildable)?, JSON)
                .await?
                .bytes()
                .await?;
            let page: ListPage<'_> = serde_json::from_slice(&bytes).map_err(|_| garbled())?;
            for item in page.items.unwrap_or_default() {
                // In a list of a built-in type, the items have no apiVersion or kind.
                let mut fields: Map<String, Value> =
                    serde_json::from_str(item.get()).map_err(|_| garbled())?;
                fields.insert("apiVersion".into(), resource.api_version().into());
                fields.insert("kind".into(), resource.kind.as_str().into());
                take(fields.into());
            }
            match page.metadata.text("/continue") {
                "" => return Ok(()),
                next if next == token => break,
                next => next.clone_into(&mut token),
            }
        }
        Err(Failure::new("the list never ends"))
    }

    /// The whole object that now has this name, whatever its UID. `None` if there is none.
    pub async fn raw(&self, object: &Object) -> Result<Option<Value>, Failure> {
        let request = collection(&object.resource, object.namespace())?
            .get(&object.name, &GetParams::default());
        match self.read(request.map_err(unbuildable)?, JSON).await {
            Ok(reply) => reply.json().await.map(Some),
            Err(error) if says_object_not_found(&error, &object.name) => Ok(None),
            Err(error)
                if error.failure.status == Some(404)
                    && self.is_no_longer_served(&object.resource).await =>
            {
                Ok(None)
            }
            Err(error) => Err(error.failure),
        }
    }
}

/// Whether the error is the API server's NotFound for this very object. A bare 404 may come from a
/// proxy, or mean that the type is not served.
fn says_object_not_found(error: &RequestFailure, name: &str) -> bool {
    error.status.text("/reason") == "NotFound" && error.status.text("/details/name") == name
}

/// The Accept header for a query. `metadata` is the value that asks for metadata alone.
fn accept(query: &Query, depth: Depth, metadata: &str) -> String {
    match depth {
        // The data of Secrets and ConfigMaps never enters a snapshot.
        _ if query.resource.holds_data() => metadata.to_owned(),
        Depth::Full => JSON.to_owned(),
        // An aggregated API may be unable to send metadata alone.
        Depth::Cached | Depth::Metadata => format!("{metadata},{JSON}"),
    }
}

/// Adds a page's objects to `objects`, and returns its continue token, which is empty on the last
/// page.
async fn page(
    mut reply: Reply,
    query: &Query,
    depth: Depth,
    objects: &mut Vec<Obj>,
) -> Result<String, Failure> {
    if reply
        .content_type
        .starts_with("application/vnd.kubernetes.protobuf")
    {
        let mut decoder = ListDecoder::new(&query.resource, depth);
        while let Some(chunk) = reply.chunk().await? {
            decoder.feed(&chunk, objects).map_err(|_| garbled())?;
        }
        return decoder.finish().map_err(|_| garbled());
    }
    let bytes = reply.bytes().await?;
    let page = serde_json::from_slice::<ListPage>(&bytes)
        .ok()
        .filter(|page| page.kind.ends_with("List"))
        .ok_or_else(garbled)?;
    for item in page.items.unwrap_or_default() {
        objects.push(parse(query, depth, item.get().as_bytes())?);
    }
    Ok(page.metadata.text("/continue").to_owned())
}

fn parse(query: &Query, depth: Depth, json: &[u8]) -> Result<Obj, Failure> {
    let value: Value = serde_json::from_slice(json).map_err(|_| garbled())?;
    let object = KEPT
        .object(&query.resource, &value, depth)
        .ok_or_else(garbled)?;
    let object = if depth == Depth::Full {
        object.with_size(json.len())
    } else {
        object
    };
    Ok(object.into())
}
