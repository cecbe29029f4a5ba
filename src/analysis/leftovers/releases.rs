//! `release-remains`: objects that name a Helm release which is gone.
//!
//! Helm puts the release's name and namespace into the annotations of a chart's objects. It does
//! not do so for hooks, which name their release only by the chart's own labels. A release is gone
//! if it has no record, or if the latest says `uninstalled`. The labels of a record show that, so
//! no Secret's data is read.

use std::cell::RefCell;

use foldhash::HashMap;

use super::being_deleted;
use crate::api::release::{self, Driver};
use crate::api::{Depth, Name, Obj, Selector};
use crate::causes::{Leftover, LeftoverDetail};
use crate::model::Context;
use crate::snapshot::{Filter, Seen};

/// The labels in which charts put the name of their release.
const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];
/// Flux may keep a release's records in any namespace.
const FLUX_LABEL: &str = "helm.toolkit.fluxcd.io/name";

/// What the records say of a release.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Recorded {
    Live,
    Uninstalled,
    Nothing,
}

/// A release's name and namespace. No namespace stands for any.
type ReleaseKey = (Name, Option<Name>);

/// The releases that have been looked up.
pub struct Records<'c> {
    context: &'c Context<'c>,
    known: RefCell<HashMap<ReleaseKey, Seen<Recorded>>>,
}

impl<'c> Records<'c> {
    pub fn new(context: &'c Context<'c>) -> Self {
        Self {
            context,
            known: RefCell::default(),
        }
    }

    pub fn is_in_a_live_release(&self, object: &Obj) -> Seen<bool> {
        let Some((name, namespace)) = release::of(object) else {
            return Ok(false);
        };
        Ok(self.recorded(object, name, Some(namespace))? == Recorded::Live)
    }

    pub fn remains(&self, object: &Obj) -> Seen<Option<Leftover>> {
        let context = self.context;
        let of_hook = || {
            object.annotation(release::HOOK)?;
            RELEASE_LABELS.iter().find_map(|key| object.labels.get(key))
        };
        let (name, namespace) = match (release::of(object), of_hook()) {
            (Some((name, namespace)), _) => (name, Some(namespace)),
            (None, Some(name)) => (name, None),
            (None, None) => return Ok(None),
        };
        // A controller copies annotations to what it makes, as a Deployment does to its
        // ReplicaSets.
        let is_owned = context.owners_of(object).next().is_some();
        let is_going = being_deleted(context, object).is_some_and(|it| !context.is_overdue(&it));
        if is_owned || is_going || release::parse_name(name).is_err() {
            return Ok(None);
        }
        let recorded = self.recorded(object, name, namespace)?;
        if recorded == Recorded::Live {
            return Ok(None);
        }
        let object = &context.view.deepen(object, Depth::Metadata)?;
        context
            .view
            .require(object, [release::TRACKED_BY_ARGO_CD_FIELD])?;
        // What `helm template` printed and another tool applied never had a release.
        let is_hook_of_a_template = namespace.is_none() && !is_written_by(object, "helm");
        if is_hook_of_a_template
            || release::is_tracked_by_argo_cd(object)
            || is_written_by(object, "argocd")
        {
            return Ok(None);
        }
        // Helm may also keep its records in a database, where nothing here sees them.
        let is_explained = recorded == Recorded::Uninstalled || release::is_kept_by_helm(object);
        let detail = LeftoverDetail::ReleaseGone(name.to_owned(), namespace.map(str::to_owned));
        Ok(Some(
            detail
                .of(object)
                .certain_if(is_explained && namespace.is_some()),
        ))
    }

    /// Looks in the release's namespace, or else in the object's. A hook and an object of Flux's
    /// may have their record in any other namespace.
    fn recorded(&self, object: &Obj, name: &str, namespace: Option<&str>) -> Seen<Recorded> {
        let near = self.look_up(name, namespace.or(object.namespace()))?;
        let may_be_elsewhere = namespace.is_none() || object.labels.get(FLUX_LABEL).is_some();
        if near == Recorded::Nothing && may_be_elsewhere {
            self.look_up(name, None)
        } else {
            Ok(near)
        }
    }

    fn look_up(&self, name: &str, namespace: Option<&str>) -> Seen<Recorded> {
        // The sweep has most records already. It may lag, so it cannot show that a release is gone.
        let read = || match self.read(name, namespace, Depth::Cached)? {
            Recorded::Live => Ok(Recorded::Live),
            _ => self.read(name, namespace, Depth::Metadata),
        };
        let key = (name.into(), namespace.map(Name::from));
        self.known
            .borrow_mut()
            .entry(key)
            .or_insert_with(read)
            .clone()
    }

    fn read(&self, name: &str, namespace: Option<&str>, depth: Depth) -> Seen<Recorded> {
        let list = |driver: Driver| {
            let of_helm = Filter::Labels(Selector::equal("owner", "helm"));
            self.context
                .view
                .list_at(driver.stores_in(), namespace, of_helm, depth)
        };
        let listings = Driver::ALL.map(list);
        let revision = |record: &Obj| {
            record
                .labels
                .get("version")
                .and_then(|it| it.parse::<u64>().ok())
        };
        let mut latest: HashMap<Option<&str>, &Obj> = HashMap::default();
        let records = listings.iter().flat_map(|listing| &listing.items);
        for record in records.filter(|record| release::recorded_in(record) == Some(name)) {
            let known = latest.entry(record.namespace()).or_insert(record);
            if revision(record) > revision(known) {
                *known = record;
            }
        }
        if latest
            .values()
            .any(|record| record.labels.get("status") != Some("uninstalled"))
        {
            return Ok(Recorded::Live);
        }
        match listings.iter().find_map(|listing| listing.unseen.clone()) {
            Some(unseen) => Err(unseen),
            None if latest.is_empty() => Ok(Recorded::Nothing),
            None => Ok(Recorded::Uninstalled),
        }
    }
}

fn is_written_by(object: &Obj, program: &str) -> bool {
    object
        .managed_fields
        .iter()
        .any(|writer| writer.owns_content && writer.manager.contains(program))
}
