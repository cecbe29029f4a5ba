//! Collects the objects of one installation: those that are targets, and those that stay.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use foldhash::HashSet;

use super::census::{CLUSTER_SERVICE_VERSION, Census, WorkloadGroup, as_reported, release_of};
use super::identity::{self, INSTANCE, OLM_PACKAGE, telling_words};
use super::{Installation, StayReason};
use crate::analysis::targets::{Presence, ResolvedTarget, ResolvedTargets};
use crate::analysis::{ReleaseName, Request, Spared, release};
use crate::api::olm::{SUBSCRIPTION, installed_version};
use crate::api::{Obj, Type, is_kept_by_helm};
use crate::model::Context;
use crate::snapshot::{Filter, Gap, NotAvailable};
use crate::text::some_of;

/// How far up a chain of owners is followed. The limit ends the walk in a cycle.
const MOST_OWNERS: usize = 8;

/// What an object's labels say of an installation.
pub enum LabelTie {
    /// It has a label that no other installation has.
    Own,
    /// It has the product's label, but so has another installation, or it is of another instance.
    Ambiguous,
    None,
}

/// The search for one installation's objects. The other files of this folder add methods to it.
pub struct Parts<'p, 'c> {
    pub context: &'c Context<'c>,
    pub census: &'p Census<'c>,
    pub own: &'p WorkloadGroup<'c>,
    pub spared: &'p Spared,
    found: ResolvedTargets,
    /// The targets, and what OLM deletes with them.
    taken: HashSet<Obj>,
    core: BTreeSet<Obj>,
    pub staying: BTreeMap<Obj, StayReason>,
    stems: BTreeSet<String>,
    /// More such words, which are only enough to list an object as staying.
    pub kindred_words: BTreeSet<String>,
}

impl<'p, 'c> Parts<'p, 'c> {
    pub fn new(census: &'p Census<'c>, own: &'p WorkloadGroup<'c>, spared: &'p Spared) -> Self {
        Self {
            context: census.context,
            census,
            own,
            spared,
            found: ResolvedTargets::default(),
            taken: HashSet::default(),
            core: BTreeSet::new(),
            staying: BTreeMap::new(),
            kindred_words: BTreeSet::new(),
            stems: identity::stems(&own.workloads, &own.labels),
        }
    }

    /// Adds the Helm release, or OLM's objects, or else the workloads.
    pub fn add_core(&mut self, request: &Request) -> anyhow::Result<()> {
        if let Some(name) = &self.own.release {
            self.add_release(release::resolve(self.context, request, name)?, request)?;
        }
        for workload in &self.own.workloads {
            let mut owners = self.context.owners_of(workload);
            let version = owners.find(|owner| owner.resource.kind == CLUSTER_SERVICE_VERSION);
            let core = match version {
                Some(version) => [self.subscriptions_to(version), vec![version.clone()]].concat(),
                None if is_kept_by_helm(workload) => Vec::new(),
                None => vec![workload.clone()],
            };
            for object in core {
                self.take(&object);
                self.core.insert(object);
            }
        }
        Ok(())
    }

    fn subscriptions_to(&self, version: &Obj) -> Vec<Obj> {
        let shares_package = |object: &Obj| {
            let mut keys = object.labels.iter().map(|(key, _)| key);
            keys.any(|key| key.starts_with(OLM_PACKAGE) && version.labels.get(key).is_some())
        };
        let installs_it = |object: &Obj| {
            let whole = self.context.view.whole(object);
            whole.is_ok_and(|whole| installed_version(&whole) == version.name)
        };
        let content = version
            .namespace
            .iter()
            .flat_map(|name| self.context.content(name).to_vec());
        content
            .filter(|it| it.resource.fits(SUBSCRIPTION) && (shares_package(it) || installs_it(it)))
            .collect()
    }

    /// `found` has one release and its objects.
    pub fn add_release(&mut self, found: ResolvedTargets, request: &Request) -> anyhow::Result<()> {
        for release in &found.releases {
            let is_unreadable = release.can_be_uninstalled() && release.records.is_empty();
            ensure!(
                !is_unreadable || !request.is_teardown() || !self.context.view.is_settled(),
                "nothing was changed: Helm installed this operator, and the records of its release \
                 {} could not be listed: {}",
                release.full_name(),
                some_of(found.gaps.iter().map(Gap::sentence), 1)
            );
            for kept in &release.kept {
                self.leave(kept, StayReason::Kept);
            }
            for hook in release.hook_objects(self.context.view) {
                self.leave(&hook, StayReason::Hook);
            }
        }
        self.taken
            .extend(found.targets.iter().map(|target| target.object.clone()));
        self.found.targets.extend(found.targets);
        self.found.releases.extend(found.releases);
        self.found.gaps.extend(found.gaps);
        Ok(())
    }

    /// All objects of a type, with their bodies. A failure is a gap of the whole installation.
    pub fn list(&mut self, kind: Type, namespace: Option<&str>) -> Vec<Obj> {
        let listing = self.context.view.list(kind, namespace, Filter::All);
        self.note_unseen(listing.unseen);
        listing.items
    }

    pub fn note_unseen(&mut self, unseen: Option<NotAvailable>) {
        let gap = unseen.and_then(NotAvailable::into_gap);
        self.found
            .gaps
            .extend(gap.map(|gap| as_reported(self.context, gap)));
    }

    /// The namespaces of the workloads.
    pub fn homes(&self) -> BTreeSet<&'p str> {
        self.own
            .workloads
            .iter()
            .filter_map(|workload| workload.namespace())
            .collect()
    }

    /// Makes it a target, whoever else has a claim on it.
    pub fn take(&mut self, object: &Obj) {
        self.staying.remove(object);
        if self.taken.insert(object.clone()) {
            self.found
                .targets
                .push(ResolvedTarget::new(object.clone(), Presence::Present));
        }
    }

    /// Makes a part of the operator a target, unless somebody else is to delete it, or nobody.
    pub fn claim(&mut self, object: &Obj) {
        if self.goes(object) {
            return;
        }
        let version = object.labels.get("olm.owner");
        if let Some(release) = self.other_release_of(object) {
            self.leave(object, StayReason::OfRelease(release));
        } else if is_kept_by_helm(object) {
            self.leave(object, StayReason::Kept);
        } else if self
            .core
            .iter()
            .any(|core| Some(core.name.as_str()) == version)
        {
            self.taken.insert(object.clone());
        } else if object.owners.is_empty() && version.is_none() {
            self.take(object);
        } else {
            self.leave(object, StayReason::Likely);
        }
    }

    /// The first reason stands, unless a later one names another installation.
    pub fn leave(&mut self, object: &Obj, why: StayReason) {
        let is_shared = why.user().is_some();
        if is_shared || !(self.goes(object) || self.staying.contains_key(object)) {
            self.staying.insert(object.clone(), why);
        }
    }

    /// Whether it is a target, or the garbage collector deletes it with the targets.
    pub fn goes(&self, object: &Obj) -> bool {
        self.goes_within(object, MOST_OWNERS)
    }

    fn goes_within(&self, object: &Obj, steps: usize) -> bool {
        let snapshot = self.context.view.snapshot;
        let mut owners = object
            .owners
            .iter()
            .map(|owner| snapshot.object(&owner.uid));
        self.taken.contains(object)
            || (steps > 0
                && !object.owners.is_empty()
                && owners.all(|owner| owner.is_some_and(|it| self.goes_within(it, steps - 1))))
    }

    /// Records that it goes with a target, though it is none itself.
    pub fn count_as_going(&mut self, object: &Obj) {
        self.taken.insert(object.clone());
    }

    pub fn other_release_of(&self, object: &Obj) -> Option<ReleaseName> {
        let is_own =
            |name: &ReleaseName| self.found.releases.iter().any(|it| it.full_name() == *name);
        release_of(object).filter(|name| !is_own(name))
    }

    /// The workloads of the cluster that stay.
    pub fn other_workloads(&self) -> Vec<&'p Obj> {
        let others = self
            .census
            .groups
            .iter()
            .filter(|group| !std::ptr::eq(*group, self.own));
        let workloads = others.flat_map(|group| &group.workloads);
        workloads
            .filter(|it| !self.goes(it) && it.deletion.is_none())
            .collect()
    }

    pub fn label_tie(&self, object: &Obj) -> LabelTie {
        self.census.label_tie(self.own, object)
    }

    /// Whether its name begins as the operator's names do.
    pub fn is_named_alike(&self, name: &str) -> bool {
        telling_words(name)
            .next()
            .is_some_and(|word| self.stems.contains(word))
    }

    /// Whether any word of its name suggests the operator, or what runs beside it.
    pub fn has_kindred_word(&self, name: &str) -> bool {
        telling_words(name)
            .any(|word| self.stems.contains(word) || self.kindred_words.contains(word))
    }

    pub fn finish(mut self, installation: &mut Installation) -> ResolvedTargets {
        let deleted_namespaces: Vec<&Obj> = self
            .taken
            .iter()
            .filter(|it| it.is(Type::NAMESPACE))
            .collect();
        let goes_with_namespace = |object: &Obj| {
            deleted_namespaces
                .iter()
                .any(|it| object.namespace() == Some(&it.name))
        };
        self.staying
            .retain(|object, why| why.user().is_some() || !goes_with_namespace(object));
        installation.is_found = true;
        installation.workloads.clone_from(&self.own.workloads);
        installation.core = self.core;
        installation.staying = self.staying;
        self.found
    }
}

impl<'c> Census<'c> {
    pub fn label_tie(&self, own: &WorkloadGroup<'c>, object: &Obj) -> LabelTie {
        let is_near =
            |group: &WorkloadGroup<'_>| object.namespace().is_some_and(|it| group.is_in(it));
        let mut tie = LabelTie::None;
        for (key, value) in own
            .labels
            .iter()
            .filter(|(key, value)| object.labels.get(key) == Some(value))
        {
            // In a namespace, only a rival that runs there too can be meant.
            let rivals = self
                .rivals_of(own)
                .filter(|rival| is_near(rival) || !is_near(own));
            let mut workloads = rivals.flat_map(|rival| &rival.workloads);
            if !workloads.any(|workload| workload.labels.get(key) == Some(value)) {
                tie = LabelTie::Own;
                break;
            }
            tie = LabelTie::Ambiguous;
        }
        let mut instances = own
            .labels
            .iter()
            .filter(|(key, _)| key == INSTANCE)
            .peekable();
        let is_other_instance = instances.peek().is_some()
            && object
                .labels
                .get(INSTANCE)
                .is_some_and(|its| instances.all(|(_, own)| own != its));
        match tie {
            LabelTie::Own if is_other_instance => LabelTie::Ambiguous,
            tie => tie,
        }
    }
}
