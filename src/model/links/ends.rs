//! Finds the objects at the other end of a link in the catalogue.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use crate::api::{Depth, Json, Name, Obj, Resource, is_built_in_group, split_api_version};
use crate::catalogue::{End, LinkSpec, Pointer, ReferenceFormat};
use crate::model::Context;
use crate::snapshot::{Filter, Gap, GapReason, GapSubject, NotAvailable, Query, Seen, View, Want};

#[derive(Default)]
pub struct Ends {
    /// In order, and without the held object unless the link has no other end.
    pub found: Vec<Obj>,
    pub absent: Vec<NamedReference>,
    /// With any of these, there may be more.
    pub unseen: Vec<NotAvailable>,
}

/// An object as a reference names it.
pub struct NamedReference {
    /// Patterns for `Kind.group`.
    types: Vec<String>,
    pub namespace: Option<Name>,
    pub name: Name,
    uid: Option<Name>,
    /// The object and the field that name it.
    pub by: (Obj, &'static str),
}

impl NamedReference {
    pub fn kind(&self) -> &str {
        self.types
            .first()
            .and_then(|pattern| pattern.split('.').next())
            .unwrap_or_default()
    }
}

/// The ends found so far in this pass, by the held object and the link.
pub type KnownEnds = RefCell<HashMap<(Obj, *const LinkSpec), Rc<Ends>>>;

impl Context<'_> {
    /// Before the link's conditions, which can depend on how far a deletion has come.
    pub(super) fn ends(&self, held: &Obj, link: &'static LinkSpec) -> Rc<Ends> {
        let key = (held.clone(), std::ptr::from_ref(link));
        if let Some(known) = self.known_ends.borrow().get(&key) {
            return known.clone();
        }
        let mut ends = Ends {
            found: vec![held.clone()],
            ..Ends::default()
        };
        let last = link.ends().count();
        for (step, end) in (1..).zip(link.ends()) {
            let tested = link.tests_of_ends().filter(|_| step == last);
            let depth = tested
                .chain(&end.naming)
                .map(Pointer::depth)
                .max()
                .unwrap_or(Depth::Cached);
            let origins = std::mem::take(&mut ends.found);
            ends.absent.clear();
            let mut search = EndSearch {
                context: self,
                held,
                end,
                depth,
                served: HashMap::default(),
                ends: &mut ends,
            };
            origins.iter().for_each(|origin| search.start_from(origin));
        }
        ends.found.retain(|end| end != held || last == 0);
        ends.found.sort();
        ends.found.dedup();
        self.known_ends
            .borrow_mut()
            .entry(key)
            .insert_entry(Rc::new(ends))
            .get()
            .clone()
    }
}

/// The object, read deeply enough for these pointers.
pub fn readable(
    view: &View<'_>,
    object: &Obj,
    pointers: impl IntoIterator<Item = &'static Pointer>,
) -> Seen<Obj> {
    let mut depth = Depth::Cached;
    for pointer in pointers {
        view.require(object, [pointer.as_str()])?;
        depth = depth.max(pointer.depth());
    }
    view.deepen(object, depth)
}

struct EndSearch<'s> {
    context: &'s Context<'s>,
    held: &'s Obj,
    end: &'static End,
    depth: Depth,
    /// An inventory names the same few types thousands of times.
    served: HashMap<Vec<String>, Rc<[Arc<Resource>]>>,
    ends: &'s mut Ends,
}

impl EndSearch<'_> {
    fn start_from(&mut self, origin: &Obj) {
        let Some(origin) = self.seen(readable(self.context.view, origin, self.end.origins()))
        else {
            return;
        };
        let Some(pointer) = &self.end.reference else {
            return self.search(&origin);
        };
        for value in pointer.values(&origin) {
            if let Some(named) = self.read_reference(&value, (origin.clone(), pointer.as_str())) {
                self.look_up(named);
            }
        }
    }

    fn read_reference(&self, value: &Value, by: (Obj, &'static str)) -> Option<NamedReference> {
        let of_kind = |kind: &str, group: &str| vec![format!("{kind}.{group}")];
        let home = |namespace: Option<&str>| namespace.or(by.0.namespace()).map(Name::from);
        if let Some(ReferenceFormat::FluxInventory) = self.end.format {
            let (namespace, rest) = value.as_str()?.split_once('_')?;
            let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else {
                return None;
            };
            let namespace = home(Some(namespace).filter(|namespace| !namespace.is_empty()));
            // Flux writes the colon of an RBAC name as two underscores.
            return Some(NamedReference {
                types: of_kind(kind, group),
                namespace,
                name: name.replace("__", ":").into(),
                uid: None,
                by,
            });
        }
        let name = value
            .some_text("")
            .or(value.some_text(self.end.name.as_deref().unwrap_or("/name")));
        let of_version = value
            .some_text("/apiVersion")
            .map(|api_version| split_api_version(api_version).0);
        let group = value
            .some_text("/group")
            .or(value.some_text("/apiGroup"))
            .or(of_version);
        let declared = self.end.types(&self.held.resource);
        let types = match value.some_text("/kind") {
            Some(kind) if group.is_some() || declared.is_empty() => {
                of_kind(kind, group.unwrap_or_default())
            }
            _ => Some(declared).filter(|declared| !declared.is_empty())?,
        };
        let (name, uid) = (
            name.or(self.end.default.as_deref().filter(|_| value.is_string()))?
                .into(),
            value.some_text("/uid").map(Name::from),
        );
        Some(NamedReference {
            types,
            namespace: home(value.some_text("/namespace")),
            name,
            uid,
            by,
        })
    }

    fn look_up(&mut self, named: NamedReference) {
        let (view, before) = (
            self.context.view,
            (self.ends.found.len(), self.ends.unseen.len()),
        );
        let types = self.served(&named.types);
        let nearness = |resource: &Resource| {
            let (own, other) = (
                self.held.resource.group.rsplit('.'),
                resource.group.rsplit('.'),
            );
            own.zip(other)
                .take_while(|(own, other)| own == other)
                .count()
        };
        let is_pattern = named.types.iter().any(|pattern| pattern.contains('*'));
        let nearest = types
            .iter()
            .map(|resource| nearness(resource))
            .max()
            .filter(|_| is_pattern);
        let wanted = types
            .iter()
            .filter(|resource| nearest.is_none_or(|nearest| nearness(resource) == nearest));
        for resource in wanted.collect::<Vec<_>>() {
            let list = |namespace| {
                let query = Query::new(resource, namespace, Filter::Name(named.name.clone()));
                view.query_any_version(&query, self.depth.max(Depth::Metadata), Want::Objects)
                    .0
                    .complete()
            };
            let found = match named.namespace.as_deref() {
                None if resource.namespaced && !self.end.anywhere => return,
                home => list(home).and_then(|near| {
                    if near.is_empty() && self.end.anywhere {
                        list(None)
                    } else {
                        Ok(near)
                    }
                }),
            };
            let found = self.seen(found).into_iter().flatten();
            self.ends.found.extend(
                found.filter(|found| named.uid.as_ref().is_none_or(|uid| found.uid == *uid)),
            );
        }
        let is_known = !self.is_unlisted(&named.types, &types)
            && before == (self.ends.found.len(), self.ends.unseen.len());
        if is_known && !(is_pattern && types.is_empty()) {
            self.ends.absent.push(named);
        }
    }

    fn search(&mut self, origin: &Obj) {
        let (view, end) = (self.context.view, self.end);
        let labels = end
            .labels
            .iter()
            .map(|(key, pointer)| Some((key, pointer.texts(origin).next()?)));
        let Some(labels) = labels.collect::<Option<Vec<_>>>() else {
            return;
        };
        let is_linked = |other: &Obj| {
            (!end.owned || other.owners.iter().any(|owner| owner.uid == origin.uid))
                && labels
                    .iter()
                    .all(|(key, value)| other.labels.get(key) == Some(value))
                && (end.naming.is_empty()
                    || end
                        .naming
                        .iter()
                        .any(|pointer| pointer.texts(other).any(|name| name == origin.name)))
        };
        let patterns = end.types(&self.held.resource);
        let types = self.served(&patterns);
        self.is_unlisted(&patterns, &types);
        let depth = if end.is_of_every_type() {
            Depth::Cached
        } else {
            self.depth
        };
        for resource in types
            .iter()
            .filter(|resource| resource.listable && resource.deletable && !resource.is_event())
        {
            let query = Query::new(
                resource,
                origin.namespace().filter(|_| !end.anywhere),
                Filter::All,
            );
            let (listing, _) = view.query_any_version(&query, depth, Want::Objects);
            let unkept = listing
                .items
                .first()
                .and_then(|other| readable(view, other, &end.naming).err());
            self.ends
                .unseen
                .extend(listing.unseen.into_iter().chain(unkept));
            self.ends
                .found
                .extend(listing.items.into_iter().filter(is_linked));
        }
    }

    fn served(&mut self, patterns: &[String]) -> Rc<[Arc<Resource>]> {
        let all = self.context.view.discovery().preferred().iter();
        let fitting = || {
            all.filter(|resource| patterns.iter().any(|pattern| resource.fits(pattern)))
                .cloned()
                .collect()
        };
        self.served
            .entry(patterns.to_vec())
            .or_insert_with(fitting)
            .clone()
    }

    /// Notes the gap if discovery may have left out some of these types.
    fn is_unlisted(&mut self, patterns: &[String], served: &[Arc<Resource>]) -> bool {
        let (snapshot, before) = (self.context.view.snapshot, self.ends.unseen.len());
        for pattern in patterns.iter().filter(|pattern| {
            pattern.contains('*') || !served.iter().any(|resource| resource.fits(pattern))
        }) {
            let group = pattern
                .split_once('.')
                .map_or(if pattern == "*" { "*" } else { "" }, |(_, group)| group);
            let stale = self
                .context
                .view
                .discovery()
                .stale
                .iter()
                .filter(|api| crate::text::fits(group, &api.group));
            self.ends
                .unseen
                .extend(stale.map(|api| Gap::of_silent(api).into()));
            if !snapshot.discovery.complete && (group.contains('*') || !is_built_in_group(group)) {
                self.ends.unseen.push(
                    GapSubject::Type(pattern.into())
                        .because(GapReason::NotInFiles)
                        .into(),
                );
            }
        }
        self.ends.unseen.len() > before
    }

    fn seen<T>(&mut self, seen: Seen<T>) -> Option<T> {
        seen.map_err(|unseen| self.ends.unseen.push(unseen)).ok()
    }
}
