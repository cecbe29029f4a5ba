//! Finds the objects at the other end of a link in the catalogue.
//!
//! An end is either named by a field, as a PV names its PVC in `spec.claimRef`, or searched for by
//! type, owner and labels. A link may take several steps, each of which starts from the objects
//! that the step before it found. `docs/your-operator.md` describes the keys.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use crate::api::{Depth, Json, Name, Obj, Resource, is_built_in_group, split_api_version};
use crate::catalogue::{End, Pointer, ReferenceFormat};
use crate::model::Context;
use crate::snapshot::{Filter, Gap, GapReason, GapSubject, NotAvailable, Query, Seen, View, Want};

/// What was found at the other end of one link, from one object.
#[derive(Default)]
pub struct Ends {
    /// Sorted. It has the object that the link starts from only if the link declares no other end.
    pub found: Vec<Obj>,
    /// Objects that the last step names, and that are known not to exist.
    pub absent: Vec<NamedReference>,
    /// What could not be read, and so may hide more ends.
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
    /// The object's type as `Kind.group`, if no such type is served.
    pub fn unserved_type(&self, view: &View<'_>) -> Option<&str> {
        let served = view.discovery().preferred();
        let is_served = |pattern: &String| served.iter().any(|resource| resource.fits(pattern));
        let first = self.types.first()?;
        (!self.types.iter().any(is_served)).then(|| first.trim_end_matches('.'))
    }

    /// The kind of the first type that the object could have, for messages.
    pub fn kind(&self) -> &str {
        self.types
            .first()
            .and_then(|pattern| pattern.split('.').next())
            .unwrap_or_default()
    }
}

/// The ends found so far in this pass, by the held object and the last end of the link.
pub type KnownEnds = RefCell<HashMap<(Obj, *const End), Rc<Ends>>>;

impl Context<'_> {
    /// Follows these ends one after another from `held`. No condition is applied: conditions can
    /// depend on how far a deletion has come, so only this part is cached. The objects at the last
    /// end are read deeply enough for `tested`.
    pub(in crate::model) fn ends(
        &self,
        held: &Obj,
        steps: &[&'static End],
        tested: impl IntoIterator<Item = &'static Pointer>,
    ) -> Rc<Ends> {
        let last_end = steps
            .last()
            .map_or(std::ptr::null(), |end| std::ptr::from_ref(*end));
        let key = (held.clone(), last_end);
        if let Some(known) = self.known_ends.borrow().get(&key) {
            return known.clone();
        }
        let mut ends = Ends {
            found: vec![held.clone()],
            ..Ends::default()
        };
        let last = steps.len();
        let depth_of_tests = tested.into_iter().map(Pointer::depth).max();
        for (step, &end) in (1..).zip(steps) {
            let depths = end.naming.iter().map(Pointer::depth);
            let depths = depths.chain(depth_of_tests.filter(|_| step == last));
            let depth = depths.max().unwrap_or(Depth::Cached);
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
            for origin in &origins {
                search.start_from(origin);
            }
        }
        ends.found.retain(|end| end != held || last == 0);
        ends.found.sort();
        ends.found.dedup();
        let ends = Rc::new(ends);
        self.known_ends.borrow_mut().insert(key, ends.clone());
        ends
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

/// One step of a link, which adds what it finds to `ends`.
struct EndSearch<'s> {
    context: &'s Context<'s>,
    /// The object with the finalizer, from which the whole link starts.
    held: &'s Obj,
    end: &'static End,
    depth: Depth,
    /// The served types that fit each list of patterns. This is cached, since a Flux inventory
    /// names the same few types thousands of times.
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
            if !self.end.with.are_in(&value) {
                continue;
            }
            if let Some(named) = read_reference(
                self.held,
                self.end,
                &value,
                (origin.clone(), pointer.as_str()),
            ) {
                self.look_up(named);
            }
        }
    }

    /// Reads the object that a reference names, and records it as found, absent or unreadable.
    fn look_up(&mut self, named: NamedReference) {
        let found_before = self.ends.found.len();
        let unseen_before = self.ends.unseen.len();
        let types = self.served(&named.types);
        let is_pattern = named.types.iter().any(|pattern| pattern.contains('*'));
        // Of the types that fit a pattern, only those nearest to the held object's group count.
        let held = self.held;
        let nearness = |resource: &Resource| shared_suffix(&held.resource.group, &resource.group);
        let nearest = types.iter().map(|resource| nearness(resource)).max();
        for resource in types.iter() {
            if is_pattern && Some(nearness(resource)) != nearest {
                continue;
            }
            if named.namespace.is_none() && resource.namespaced && !self.end.anywhere {
                return;
            }
            let found = self.seen(self.read_named(resource, &named));
            let has_uid = |object: &Obj| named.uid.as_ref().is_none_or(|uid| object.uid == *uid);
            self.ends
                .found
                .extend(found.into_iter().flatten().filter(has_uid));
        }
        self.add_discovery_gaps(&named.types, &types);
        let is_absent =
            self.ends.found.len() == found_before && self.ends.unseen.len() == unseen_before;
        if is_absent && !(is_pattern && types.is_empty()) {
            self.ends.absent.push(named);
        }
    }

    /// Tries the reference's namespace first, and then all namespaces if the link allows that.
    fn read_named(&self, resource: &Arc<Resource>, named: &NamedReference) -> Seen<Vec<Obj>> {
        let depth = self.depth.max(Depth::Metadata);
        let list = |namespace| {
            let query = Query::new(resource, namespace, Filter::Name(named.name.clone()));
            let (listing, _) = self
                .context
                .view
                .query_any_version(&query, depth, Want::Objects);
            listing.complete()
        };
        let near = list(named.namespace.as_deref())?;
        if near.is_empty() && self.end.anywhere {
            list(None)
        } else {
            Ok(near)
        }
    }

    /// For an end that no field names: lists its types, and keeps the objects that point to
    /// `origin`.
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
            let is_owned = || other.owners.iter().any(|owner| owner.uid == origin.uid);
            let has_labels = || {
                labels
                    .iter()
                    .all(|(key, value)| other.labels.get(key) == Some(value))
            };
            let names_origin =
                |pointer: &'static Pointer| pointer.texts(other).any(|name| name == origin.name);
            (!end.owned || is_owned())
                && has_labels()
                && (end.naming.is_empty() || end.naming.iter().any(names_origin))
        };
        let in_origin = end
            .namespace
            .as_ref()
            .and_then(|pointer| pointer.texts(origin).next());
        let namespace = in_origin.as_deref().or(origin.namespace());
        let patterns = end.types(&self.held.resource);
        let types = self.served(&patterns);
        self.add_discovery_gaps(&patterns, &types);
        let depth = if end.is_of_every_type() {
            Depth::Cached
        } else {
            self.depth
        };
        for resource in types
            .iter()
            .filter(|resource| resource.listable && resource.deletable && !resource.is_event())
        {
            let query = Query::new(resource, namespace.filter(|_| !end.anywhere), Filter::All);
            let (listing, _) = view.query_any_version(&query, depth, Want::Objects);
            // A saved snapshot may not have kept the fields that `naming` reads.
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

    /// Records a gap if discovery may have left out some types that fit these patterns.
    fn add_discovery_gaps(&mut self, patterns: &[String], served: &[Arc<Resource>]) {
        let view = self.context.view;
        for pattern in patterns {
            let is_served = served.iter().any(|resource| resource.fits(pattern));
            if is_served && !pattern.contains('*') {
                continue;
            }
            let group = match pattern.split_once('.') {
                Some((_, group)) => group,
                None if pattern == "*" => "*",
                None => "",
            };
            for api in &view.discovery().stale {
                if crate::text::fits(group, &api.group) {
                    self.ends.unseen.push(Gap::of_unanswering_api(api).into());
                }
            }
            let may_be_custom = group.contains('*') || !is_built_in_group(group);
            if may_be_custom && !view.snapshot.discovery.complete {
                let gap = GapSubject::Type(pattern.into()).because(GapReason::NotInFiles);
                self.ends.unseen.push(gap.into());
            }
        }
    }

    fn seen<T>(&mut self, seen: Seen<T>) -> Option<T> {
        seen.map_err(|unseen| self.ends.unseen.push(unseen)).ok()
    }
}

/// Parses a field's value, which is a name or an object with a name. `None` if it names
/// nothing. `by` is the object and the field that the value comes from.
fn read_reference(
    held: &Obj,
    end: &'static End,
    value: &Value,
    by: (Obj, &'static str),
) -> Option<NamedReference> {
    if let Some(ReferenceFormat::FluxInventory) = end.format {
        return read_flux_inventory_entry(value.as_str()?, by);
    }
    let name = value
        .some_text("")
        .or(value.some_text(end.name.as_deref().unwrap_or("/name")));
    let of_version = value
        .some_text("/apiVersion")
        .map(|api_version| split_api_version(api_version).0);
    let group = value
        .some_text("/group")
        .or(value.some_text("/apiGroup"))
        .or(of_version);
    let declared = end.types(&held.resource);
    let types = match value.some_text("/kind") {
        Some(kind) if group.is_some() || declared.is_empty() => {
            vec![format!("{kind}.{}", group.unwrap_or_default())]
        }
        _ => Some(declared).filter(|declared| !declared.is_empty())?,
    };
    let default_name = end.default.as_deref().filter(|_| value.is_string());
    let in_origin = end
        .namespace
        .as_ref()
        .and_then(|pointer| pointer.texts(&by.0).next());
    let namespace = value
        .some_text("/namespace")
        .or(in_origin.as_deref())
        .or(by.0.namespace());
    Some(NamedReference {
        types,
        namespace: namespace.map(Name::from),
        name: name.or(default_name)?.into(),
        uid: value.some_text("/uid").map(Name::from),
        by,
    })
}

/// What `held` names at this end, as a namespace and the words of a command line. It reads nothing.
pub fn references(held: &Obj, end: &'static End) -> Vec<(Option<Name>, String)> {
    let Some(pointer) = &end.reference else {
        let labels = end.labels.iter();
        let pairs =
            labels.filter_map(|(key, it)| Some(format!("{key}={}", it.texts(held).next()?)));
        let selector = Vec::from_iter(pairs).join(",");
        return Vec::from_iter(
            (!selector.is_empty()).then(|| (None, format!("--selector={selector}"))),
        );
    };
    let values = pointer
        .values(held)
        .into_iter()
        .filter(|value| end.with.are_in(value));
    let named =
        values.filter_map(|it| read_reference(held, end, &it, (held.clone(), pointer.as_str())));
    let in_words = |named: NamedReference| {
        let kind = named.types.first()?.trim_end_matches('.').to_lowercase();
        let is_a_type = kind.starts_with(char::is_alphabetic);
        is_a_type.then(|| (named.namespace, format!("{kind}/{}", named.name)))
    };
    named.filter_map(in_words).collect()
}

/// Parses `NAMESPACE_NAME_GROUP_KIND`.
fn read_flux_inventory_entry(entry: &str, by: (Obj, &'static str)) -> Option<NamedReference> {
    let (namespace, rest) = entry.split_once('_')?;
    let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let namespace = if namespace.is_empty() {
        by.0.namespace()
    } else {
        Some(namespace)
    };
    Some(NamedReference {
        types: vec![format!("{kind}.{group}")],
        namespace: namespace.map(Name::from),
        // Flux writes the colon of an RBAC name as two underscores.
        name: name.replace("__", ":").into(),
        uid: None,
        by,
    })
}

/// How many DNS labels two API groups share at their end: 2 for `a.acme.io` and `b.acme.io`.
fn shared_suffix(group: &str, other: &str) -> usize {
    let pairs = group.rsplit('.').zip(other.rsplit('.'));
    pairs.take_while(|(left, right)| left == right).count()
}
