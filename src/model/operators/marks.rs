//! Finds what a controller may delete where no ownerReference and no link in the catalogue says so.
//!
//! Controllers mark what they make in other namespaces, since an ownerReference cannot cross one.
//! An object carries the mark of `stack/shop` if:
//!
//! - a label or an annotation holds that Stack's UID;
//! - one holds its name, under a key of the controller's own, such as
//!   `deploy.acme.example/stack=shop`; or
//! - a label selector in the Stack's status selects it, as in a kapp App.
//!
//! A mark is only a hint. It puts an object into what a plan may destroy, and never leads to a
//! delete.

use foldhash::HashMap;

use crate::api::{Obj, Object, digest_of_name, status_selectors};
use crate::attribution::owner_domain;
use crate::model::Context;
use crate::snapshot::{Filter, Query};

/// By convention, operators put their object's name here on what they make for it.
const INSTANCE: &str = "app.kubernetes.io/instance";

/// An index of the snapshot, from each value of a label or an annotation to the objects that have
/// that value, each with the key.
pub struct Marks<'c> {
    context: &'c Context<'c>,
    by_value: HashMap<&'c str, Vec<(&'c Obj, &'c str)>>,
}

impl<'c> Marks<'c> {
    pub fn index(context: &'c Context<'c>) -> Self {
        let mut by_value: HashMap<&str, Vec<_>> = HashMap::default();
        for object in context
            .view
            .snapshot
            .objects()
            .filter(|object| !object.resource.is_event())
        {
            let annotations = object
                .annotations
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str()));
            for (key, value) in object.labels.iter().chain(annotations) {
                by_value.entry(value).or_default().push((object, key));
            }
        }
        Self { context, by_value }
    }

    /// The objects that have this text as the value of a label or an annotation, each with the key.
    /// A snapshot keeps only a digest of an annotation's value, so that is looked up too.
    fn with_value(&self, text: &str) -> impl Iterator<Item = (&'c Obj, &'c str)> {
        let lists = [
            self.by_value.get(text),
            self.by_value.get(digest_of_name(text).as_str()),
        ];
        lists.into_iter().flatten().flatten().copied()
    }

    /// The objects that have this object's UID in a label or an annotation.
    pub fn with_uid_of(&self, object: &Object) -> impl Iterator<Item = &'c Obj> {
        self.with_value(&object.uid).map(|(marked, _)| marked)
    }

    /// The objects that carry the mark of `held`, whose controller serves this finalizer.
    pub fn of(&self, held: &Obj, finalizer: &str) -> Vec<Obj> {
        let domain_of =
            |name: &'_ str| owner_domain(name.split('/').next().unwrap_or_default()).to_owned();
        let own_domains = [domain_of(finalizer), domain_of(&held.resource.group)];
        let is_own_key = |key: &str| key.contains('/') && own_domains.contains(&domain_of(key));
        // A usual key is `app.kubernetes.io/instance`, or one whose name contains the kind.
        let kind = held.resource.kind.to_lowercase();
        let is_usual_key = |key: &str| {
            let name = key.rsplit('/').next().unwrap_or(key);
            !held.resource.is_built_in() && (key == INSTANCE || name.to_lowercase().contains(&kind))
        };

        let mut marked: Vec<&Obj> = self.with_uid_of(held).collect();
        for (object, key) in self.with_value(&held.name) {
            let is_in_same_namespace = object.namespace == held.namespace;
            if (is_in_same_namespace && is_usual_key(key))
                || (is_own_key(key) && !self.belongs_to_namesake(object, held))
            {
                marked.push(object);
            }
        }
        if let Some(namespace) = held.namespace() {
            for separator in ['/', ':'] {
                let full_name = format!("{namespace}{separator}{}", held.name);
                for (object, key) in self.with_value(&full_name) {
                    if is_own_key(key) || is_usual_key(key) {
                        marked.push(object);
                    }
                }
            }
        }
        marked.extend(self.selected_by_status_of(held));
        marked
            .into_iter()
            .filter(|object| *object != held)
            .cloned()
            .collect()
    }

    /// Whether the marked object's own namespace has another object with the type and name of
    /// `held`. The mark then refers to that other object.
    fn belongs_to_namesake(&self, object: &Object, held: &Obj) -> bool {
        if held.namespace.is_none()
            || object.namespace.is_none()
            || object.namespace == held.namespace
        {
            return false;
        }
        let query = Query::new(
            &held.resource,
            object.namespace(),
            Filter::Name(held.name.clone()),
        );
        !self
            .context
            .view
            .query(&query, crate::api::Depth::Cached)
            .items
            .is_empty()
    }

    /// The objects that a label selector in a custom resource's status selects.
    fn selected_by_status_of(&self, held: &Obj) -> Vec<&'c Obj> {
        if held.resource.is_built_in() {
            return Vec::new();
        }
        let Ok(whole) = self.context.view.whole(held) else {
            return Vec::new();
        };
        let mut selected = Vec::new();
        for found in status_selectors(whole.body()) {
            // The selector of a scale subresource, like a Service's, picks Pods in the object's own
            // namespace.
            let is_local =
                found.pointer.to_lowercase().ends_with("selector") && held.namespace.is_some();
            let candidates = found
                .labels
                .first()
                .into_iter()
                .flat_map(|(_, value)| self.with_value(value));
            let fits = |object: &&Obj| {
                (!is_local || object.namespace == held.namespace)
                    && found
                        .labels
                        .iter()
                        .all(|(key, value)| object.labels.get(key) == Some(value))
            };
            selected.extend(candidates.map(|(object, _)| object).filter(fits));
        }
        selected
    }
}
