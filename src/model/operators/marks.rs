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

/// Every object of the snapshot, with the key, under each value of its labels and annotations.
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

    /// The objects with this text as a label's value, or as an annotation's, of which only a digest
    /// is kept.
    fn holding(&self, text: &str) -> impl Iterator<Item = (&'c Obj, &'c str)> {
        let lists = [
            self.by_value.get(text),
            self.by_value.get(digest_of_name(text).as_str()),
        ];
        lists.into_iter().flatten().flatten().copied()
    }

    pub fn with_uid_of(&self, object: &Object) -> impl Iterator<Item = &'c Obj> {
        self.holding(&object.uid).map(|(marked, _)| marked)
    }

    /// The objects that carry the mark of `held`, whose controller serves this finalizer.
    pub fn of(&self, held: &Obj, finalizer: &str) -> Vec<Obj> {
        let domain_of =
            |name: &'_ str| owner_domain(name.split('/').next().unwrap_or_default()).to_owned();
        let own_domains = [domain_of(finalizer), domain_of(&held.resource.group)];
        let is_own_key = |key: &str| key.contains('/') && own_domains.contains(&domain_of(key));
        let kind = held.resource.kind.to_lowercase();
        let is_usual_key = |key: &str| {
            let name = key.rsplit('/').next().unwrap_or(key);
            !held.resource.is_built_in() && (key == INSTANCE || name.to_lowercase().contains(&kind))
        };

        let mut marked: Vec<&Obj> = self.with_uid_of(held).collect();
        for (object, key) in self.holding(&held.name) {
            let is_beside_it = object.namespace == held.namespace;
            if (is_beside_it && is_usual_key(key))
                || (is_own_key(key) && !self.belongs_to_namesake(object, held))
            {
                marked.push(object);
            }
        }
        for separator in held.namespace.iter().flat_map(|_| ['/', ':']) {
            let full_name = format!(
                "{}{separator}{}",
                held.namespace().unwrap_or_default(),
                held.name
            );
            let named = self
                .holding(&full_name)
                .filter(|(_, key)| is_own_key(key) || is_usual_key(key));
            marked.extend(named.map(|(object, _)| object));
        }
        marked.extend(self.selected_by_status_of(held));
        marked
            .into_iter()
            .filter(|object| *object != held)
            .cloned()
            .collect()
    }

    /// Whether the object's own namespace has another object of the held one's type and name, which
    /// the mark means.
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

    fn selected_by_status_of(&self, held: &Obj) -> Vec<&'c Obj> {
        let whole = (!held.resource.is_built_in())
            .then(|| self.context.view.whole(held).ok())
            .flatten();
        let mut selected = Vec::new();
        for found in whole
            .iter()
            .flat_map(|whole| status_selectors(whole.body()))
        {
            // The selector of a scale subresource, like a Service's, picks Pods in the object's own
            // namespace.
            let is_local =
                found.pointer.to_lowercase().ends_with("selector") && held.namespace.is_some();
            let candidates = found
                .labels
                .first()
                .into_iter()
                .flat_map(|(_, value)| self.holding(value));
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
