//! Guesses at the keepers of a Secret or the like, and of a dependent that its owner's spec names.
//!
//! Only an object with a clean-up by the same project counts. A ConfigMap with the finalizer
//! `ci.acme.example/protect` is kept for the RunnerSet of `ci.acme.example` that names it, and
//! never for another project's object.

use std::rc::Rc;

use foldhash::HashMap;

use super::{GoneKeeper, Keepers, MOST_TYPES};
use crate::api::{Depth, Name, Obj, Type, digest_of_name, referenced_names, release};
use crate::catalogue::{self, Relation};
use crate::model::Context;
use crate::model::operators::complaints::Complaints;
use crate::model::operators::controller::HeldObject;
use crate::model::rules::finalizer::{has_third_party_finalizer, is_third_party};
use crate::model::rules::reference::{self, OwnerState};
use crate::snapshot::{Filter, Query, Want};

/// The types of object that a clean-up logs in with, or is configured by.
const CREDENTIALS: [Type; 7] = [
    Type::SECRET,
    Type::CONFIG_MAP,
    Type::SERVICE_ACCOUNT,
    Type::ROLE,
    Type::ROLE_BINDING,
    Type::CLUSTER_ROLE,
    Type::CLUSTER_ROLE_BINDING,
];

/// More objects than this are no keepers by mere nearness. Each would wait for all of the others.
const MOST_UNNAMED: usize = 8;

impl HeldObject<'_> {
    pub(super) fn guessed_keepers(&self) -> Keepers {
        let (context, held) = (self.simulation.context, self.held);
        if !held.is_any(&CREDENTIALS) {
            let owners = self
                .leaving_owners()
                .filter(|owner| self.is_named_in_spec_of(owner));
            return Keepers {
                found: owners.collect(),
                ..Keepers::default()
            };
        }
        let users = self.project_objects(held.namespace());
        let mut found: Vec<Obj> = self.leaving_owners().chain(users.that_name(held)).collect();
        found.sort();
        found.dedup();
        if !found.is_empty() || !context.is_overdue(held) {
            return Keepers {
                found,
                ..Keepers::default()
            };
        }
        // A spec may name the object under a key that follows no convention. A finalizer that came
        // in a manifest is there for some clean-up, so any that is under way may be the one.
        let mut leaving: Vec<Obj> = users
            .all
            .iter()
            .filter(|user| user.deletion.is_some())
            .take(MOST_UNNAMED)
            .cloned()
            .collect();
        let gone = leaving.is_empty().then(|| self.gone_keeper()).flatten();
        if !self.attribution.clues.came_from_manifest() {
            leaving.clear();
        }
        Keepers {
            found: leaving,
            gone,
            ..Keepers::default()
        }
    }

    /// The owners that are being deleted, and have a clean-up by the same project that is not known
    /// to wait for this object.
    fn leaving_owners(&self) -> impl Iterator<Item = Obj> {
        let (simulation, held) = (self.simulation, self.held);
        let is_of_project = |name: &Name| {
            name == self.finalizer
                || self
                    .attribution
                    .clues
                    .is_related_to(name.split('/').next().unwrap_or_default())
        };
        let is_keeper = move |owner: &Obj| {
            let mut clean_ups = owner
                .finalizers
                .iter()
                .filter(|name| is_third_party(owner, name));
            let is_catalogued = |name: &Name| {
                catalogue::links(name, &owner.resource, Relation::Deletes)
                    .next()
                    .is_some()
            };
            let is_leaving = owner.deletion.is_some()
                || (held.is_any(&CREDENTIALS) && simulation.is_deleting(owner));
            is_leaving
                && !owner.resource.is_built_in()
                && clean_ups.any(is_of_project)
                && !owner.finalizers.iter().any(is_catalogued)
        };
        let owners = held
            .owners
            .iter()
            .filter_map(move |to| simulation.context.view.snapshot.object(&to.uid));
        owners
            .filter(move |owner| is_keeper(owner) && !self.is_awaited_by(owner))
            .cloned()
    }

    /// Whether the owner's controller says that it waits for this object, or for its kind.
    fn is_awaited_by(&self, owner: &Obj) -> bool {
        let context = self.simulation.context;
        context.view.whole(owner).is_ok_and(|owner| {
            let said = Complaints::about(context, &owner);
            (owner.name != self.held.name && said.wait_for(&self.held.name))
                || said.wait_for(&self.held.resource.kind)
        })
    }

    /// Whether a Terminating dependent is an input of its owner, and has no trouble of its own.
    fn is_named_in_spec_of(&self, owner: &Obj) -> bool {
        let context = self.simulation.context;
        let names_it = |owner: Obj| {
            referenced_names(owner.body())
                .iter()
                .any(|(_, name)| *name == self.held.name)
        };
        self.held.deletion.is_some()
            && context.view.whole(owner).is_ok_and(names_it)
            && !Complaints::about(context, self.held).has_fresh_failure()
    }

    /// The keeper that a Secret or the like must have had: an owner that is gone, or whatever the
    /// manifest that brought the finalizer had it for, if the project has no object left anywhere.
    fn gone_keeper(&self) -> Option<GoneKeeper> {
        let clues = &self.attribution.clues;
        let gone_owner = self.held.owners.iter().find(|to| {
            clues.is_related_to(to.api_version.split('/').next().unwrap_or_default())
                && reference::read(self.simulation, self.held, to).standing == OwnerState::Dangling
                && self
                    .simulation
                    .context
                    .view
                    .snapshot
                    .object(&to.uid)
                    .is_none()
        });
        let name = match gone_owner {
            Some(owner) => format!("the {} {}", owner.kind, owner.name),
            None if clues.came_from_manifest()
                && self.project_objects(None).is_known_to_be_empty() =>
            {
                "the object that used this one".to_owned()
            }
            None => return None,
        };
        let kind = &self.held.resource.kind;
        let grounds = format!(
            "a finalizer on a {kind} is usually removed by the clean-up of the object that uses it"
        );
        Some(GoneKeeper { name, grounds })
    }

    /// With no namespace, those of the whole cluster.
    fn project_objects(&self, namespace: Option<&str>) -> Rc<ProjectObjects> {
        let context = self.simulation.context;
        let clues = &self.attribution.clues;
        let key = (namespace.map(Name::from), clues.domain.clone());
        let mut known = context.project_objects.borrow_mut();
        let read = || ProjectObjects::read(context, namespace, |group| clues.is_related_to(group));
        known.entry(key).or_insert_with(|| Rc::new(read())).clone()
    }
}

/// The custom resources of one project in one namespace that have a clean-up, by what they name.
#[derive(Default)]
pub struct ProjectObjects {
    all: Vec<Obj>,
    /// By each name in their specs, and by the value of each annotation or its digest. Each comes
    /// with the letters of the key that has the name.
    by_name: HashMap<String, Vec<(Obj, String)>>,
    by_release: HashMap<String, Vec<Obj>>,
    has_types: bool,
    is_complete: bool,
}

/// For each namespace and finalizer's domain, the objects that have been read in this pass.
pub type KnownProjectObjects = HashMap<(Option<Name>, Option<String>), Rc<ProjectObjects>>;

impl ProjectObjects {
    fn read(
        context: &Context<'_>,
        namespace: Option<&str>,
        is_of_project: impl Fn(&str) -> bool,
    ) -> Self {
        let view = context.view;
        let types = context
            .deletable_types()
            .filter(|resource| !resource.is_built_in() && is_of_project(&resource.group));
        let types: Vec<_> = types
            .filter(|resource| resource.namespaced || namespace.is_none())
            .collect();
        if types.len() > MOST_TYPES {
            return Self::default();
        }
        let mut objects = Self {
            has_types: !types.is_empty(),
            is_complete: view.discovery().complete,
            ..Self::default()
        };
        for resource in types {
            let (listed, _) = view.query_any_version(
                &Query::new(resource, namespace, Filter::All),
                Depth::Cached,
                Want::Objects,
            );
            objects.is_complete &= listed.unseen.is_none();
            for object in listed
                .items
                .iter()
                .filter(|object| has_third_party_finalizer(object))
            {
                match view.whole(object) {
                    Ok(whole) => objects.add(&whole),
                    Err(_) => objects.is_complete = false,
                }
            }
        }
        objects
    }

    fn is_known_to_be_empty(&self) -> bool {
        self.has_types && self.is_complete && self.all.is_empty()
    }

    fn add(&mut self, object: &Obj) {
        self.all.push(object.clone());
        let annotations = object
            .annotations
            .iter()
            .map(|(key, value)| (key.to_string(), value.clone()));
        for (key, name) in referenced_names(object.body())
            .into_iter()
            .chain(annotations)
        {
            let letters = key
                .chars()
                .filter(char::is_ascii_alphabetic)
                .collect::<String>()
                .to_lowercase();
            self.by_name
                .entry(name)
                .or_default()
                .push((object.clone(), letters));
        }
        if let Some((name, _)) = release::of(object) {
            self.by_release
                .entry(name.to_string())
                .or_default()
                .push(object.clone());
        }
    }

    /// The objects that have this one's name under a key that speaks of its kind. No spec names a
    /// Role or a binding, so for those it is enough to be in the same small Helm release.
    fn that_name(&self, kept: &Obj) -> Vec<Obj> {
        let kind = kept.resource.kind.to_lowercase();
        let word = if kept.is(Type::SERVICE_ACCOUNT) {
            "account"
        } else {
            kind.trim_start_matches("cluster")
        };
        let lists = [
            self.by_name.get(kept.name.as_str()),
            self.by_name.get(&digest_of_name(&kept.name)),
        ];
        let naming = lists
            .into_iter()
            .flatten()
            .flatten()
            .filter(|(_, key)| key.contains(word));
        let release = release::of(kept).filter(|_| kept.resource.group == Type::ROLE.group);
        let in_release = release
            .and_then(|(name, _)| self.by_release.get(name))
            .filter(|all| all.len() <= MOST_UNNAMED);
        naming
            .map(|(object, _)| object)
            .chain(in_release.into_iter().flatten())
            .cloned()
            .collect()
    }
}
