//! Watches the metadata of one resource type, and reports the UIDs of the objects that are deleted.
//! `wait` decides when to watch and when to poll.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, LocalBoxStream};
use kube::core::params::{ListParams, WatchParams};
use kube::core::{PartialObjectMeta, WatchEvent};

use super::Cluster;
use super::objects::METADATA_LIST;
use super::request::{collection, field_selector, unbuildable};
use super::transport::garbled;
use crate::api::{Discovery, Json, Name, Obj, Object, Resource};
use crate::snapshot::Failure;

/// How long a watch may take to begin. A gateway that buffers responses never lets one begin, and
/// no object is polled in the meantime.
const START_TIMEOUT: Duration = Duration::from_secs(3);

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchScope {
    resource: Arc<Resource>,
    namespace: Option<Name>,
    name: Option<Name>,
}

impl WatchScope {
    /// One scope for each type among the objects, narrowed to a namespace or a name if all objects
    /// of that type share it. `None` if a type is not served.
    pub fn covering(objects: &[Obj], discovery: &Discovery) -> Option<Vec<Self>> {
        let mut scopes = BTreeMap::new();
        for object in objects {
            let resource = discovery.by_plural(&object.resource.group, &object.resource.plural)?;
            let scope = scopes.entry(resource).or_insert_with(|| Self {
                resource: resource.clone(),
                namespace: object.namespace.clone(),
                name: Some(object.name.clone()),
            });
            scope
                .namespace
                .take_if(|namespace| object.namespace.as_ref() != Some(namespace));
            scope.name.take_if(|name| object.name != *name);
        }
        Some(scopes.into_values().collect())
    }

    fn field_selector(&self) -> Option<String> {
        self.name
            .as_ref()
            .map(|name| field_selector("metadata.name", name))
    }

    /// The UIDs by which a deleted object may be awaited: its real one, and the placeholder that
    /// `Object::named` gives an object of which only the name is known.
    fn uids(&self, object: PartialObjectMeta) -> Vec<Name> {
        let meta = object.metadata;
        let named = meta
            .name
            .map(|name| Object::named(&self.resource, meta.namespace.as_deref(), &name).uid);
        meta.uid.map(Name::from).into_iter().chain(named).collect()
    }
}

impl Cluster {
    /// The type's current resourceVersion. A watch that starts there misses nothing from now on,
    /// and does not begin by sending every existing object.
    pub(super) async fn current_version(&self, scope: &WatchScope) -> Result<String, Failure> {
        let params = ListParams {
            field_selector: scope.field_selector(),
            ..ListParams::default().limit(1)
        };
        let request = collection(&scope.resource, scope.namespace.as_deref())?
            .list(&params)
            .map_err(unbuildable)?;
        let read = async { self.send_once(request, METADATA_LIST).await?.json().await };
        let list = tokio::time::timeout(START_TIMEOUT, read)
            .await
            .map_err(|_| Failure::new("no answer"))??;
        list.some_text("/metadata/resourceVersion")
            .map(str::to_owned)
            .ok_or_else(garbled)
    }

    /// Opens a watch, which yields the UIDs of deleted objects until it closes or fails. If it
    /// cannot be opened, the error is the HTTP status, if there was one.
    pub(super) async fn deletions(
        &self,
        scope: WatchScope,
        version: &str,
    ) -> Result<LocalBoxStream<'static, Name>, Option<u16>> {
        let params = WatchParams {
            field_selector: scope.field_selector(),
            ..WatchParams::default()
        };
        let collection =
            collection(&scope.resource, scope.namespace.as_deref()).map_err(|_| None)?;
        let request = collection
            .watch_metadata(&params.disable_bookmarks(), version)
            .map_err(|_| None)?;
        let events =
            match tokio::time::timeout(START_TIMEOUT, self.client.request_events(request)).await {
                Ok(Ok(events)) => events,
                Ok(Err(kube::Error::Api(status))) => return Err(Some(status.code)),
                _ => return Err(None),
            };
        let until_error =
            events.take_while(|event| ready(!matches!(event, Err(_) | Ok(WatchEvent::Error(_)))));
        let uids = until_error.flat_map(move |event| match event {
            Ok(WatchEvent::Deleted(object)) => stream::iter(scope.uids(object)),
            _ => stream::iter(Vec::new()),
        });
        Ok(uids.boxed_local())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_as_narrow_as_its_objects_allow() {
        let discovery = Discovery::new(
            vec![Resource::guessed("v1", "Pod", true)],
            Vec::new(),
            true,
            None,
        );
        let pod = |(namespace, name)| {
            Obj::from(Object::named(&discovery.all()[0], Some(namespace), name))
        };
        let scope = |pods: &[(&'static str, &'static str)]| {
            let pods: Vec<Obj> = pods.iter().copied().map(pod).collect();
            let [scope] = WatchScope::covering(&pods, &discovery)
                .unwrap()
                .try_into()
                .unwrap();
            (scope.namespace, scope.name)
        };
        assert_eq!(
            scope(&[("shop", "web")]),
            (Some("shop".into()), Some("web".into()))
        );
        assert_eq!(
            scope(&[("shop", "web"), ("shop", "db"), ("shop", "web")]),
            (Some("shop".into()), None)
        );
        assert_eq!(
            scope(&[("shop", "web"), ("blog", "web")]),
            (None, Some("web".into()))
        );
    }
}
