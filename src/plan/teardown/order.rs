//! Derives an order from the model's links: which objects to delete, and what must be gone before
//! each delete.
//!
//! A *clean-up* is an object whose deletion needs other objects to stay, such as its controller. A
//! delete that would take one of those along is a *spoiler* of that clean-up, and has to wait for
//! it. The delete that sets the clean-up going unspoilt is its *starter*.
//!
//! A Stack owns a Database, and their namespace also holds the operator. The Database is a
//! clean-up, and the namespace is its spoiler. Its starter is the Stack, which would only make the
//! Database again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::registrations::Registration;
use crate::analysis::{Impact, Route};
use crate::api::{FOREGROUND, ORPHAN, Obj, Type};
use crate::change::PropagationPolicy;
use crate::model::{
    Context, Hold, Rule, Simulation, Verdict, WaitReason, controllers_of,
    has_third_party_finalizer, is_third_party, reachable,
};
use crate::plan::StagePurpose;
use crate::plan::gate::GateGroup;

type ObjectSet = BTreeSet<Obj>;

#[derive(Clone)]
pub struct Delete {
    pub purpose: StagePurpose,
    /// What it would spoil, and so never goes before.
    pub after: ObjectSet,
    /// What it waits for only out of caution, for as long as that leads anywhere.
    pub turn: Vec<GateGroup>,
}

impl Delete {
    fn unordered(purpose: StagePurpose) -> Self {
        Self {
            purpose,
            after: ObjectSet::new(),
            turn: Vec::new(),
        }
    }
}

pub struct Order {
    pub deletes: BTreeMap<Obj, Delete>,
    /// Each clean-up with its starter. That is `None` if it is under way, or nothing can be deleted
    /// for it.
    pub starters: BTreeMap<Obj, Option<Obj>>,
    /// The clean-ups that some delete would spoil.
    pub spoilable: ObjectSet,
}

/// Whether a controller that deletes several objects, and waits for them, is left to find the right
/// order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OrderTrust {
    ControllersOwnOrder,
    None,
}

/// A plain delete of the targets.
pub struct PlainDelete<'d> {
    /// It has run that delete with every cause lifted, and has recorded needs.
    pub plain: &'d Simulation<'d>,
    pub impact: &'d Impact,
    pub targets: &'d [Obj],
    policy: PropagationPolicy,
    target_set: HashSet<&'d Obj>,
    present: Simulation<'d>,
    takers: RefCell<HashMap<Obj, Rc<[Obj]>>>,
}

impl<'d> PlainDelete<'d> {
    pub fn new(
        plain: &'d Simulation<'d>,
        impact: &'d Impact,
        targets: &'d [Obj],
        policy: PropagationPolicy,
    ) -> Self {
        let (target_set, present) = (targets.iter().collect(), Simulation::present(plain.context));
        Self {
            plain,
            impact,
            targets,
            policy,
            target_set,
            present,
            takers: RefCell::default(),
        }
    }

    pub fn context(&self) -> &'d Context<'d> {
        self.plain.context
    }

    pub fn is_target(&self, object: &Obj) -> bool {
        self.target_set.contains(object)
    }

    /// Whether some controller deletes objects along a link.
    pub fn has_deployers(&self) -> bool {
        let is_deployed = |object: &Obj| {
            self.impact
                .cascades_from(object)
                .iter()
                .any(|(_, to)| *to == Route::Controller)
        };
        self.impact
            .objects()
            .any(|object| self.impact.is_sure(object) && is_deployed(object))
    }

    /// `suspected` has the objects that may get a finalizer which files do not show, each with its
    /// operator.
    pub fn order(
        &self,
        suspected: &[(Obj, Obj)],
        registrations: &[Registration],
        trust: OrderTrust,
    ) -> Order {
        let clean_ups = self.clean_ups(suspected, registrations, trust);
        let purpose_of = |target: &Obj| {
            if target.is_any(&[Type::NAMESPACE, Type::CRD]) {
                StagePurpose::NamespacesAndCrds
            } else {
                StagePurpose::Rest
            }
        };
        let mut deletes: BTreeMap<Obj, Delete> = self
            .targets
            .iter()
            .map(|target| (target.clone(), Delete::unordered(purpose_of(target))))
            .collect();
        let mut starters = BTreeMap::new();
        for (object, spoilers) in &clean_ups {
            let starter = self.starter(object, spoilers);
            if let Some(starter) = &starter {
                let mut deleted = self.kept_by_an_owner(object, starter);
                if purpose_of(starter) == StagePurpose::Rest {
                    deleted.push(starter.clone());
                }
                for object in deleted {
                    deletes.insert(object, Delete::unordered(StagePurpose::CleanUp));
                }
            }
            starters.insert(object.clone(), starter);
        }
        let mut spoilable = ObjectSet::new();
        for (object, spoilers) in &clean_ups {
            for spoiler in spoilers.iter().filter(|spoiler| *spoiler != object) {
                if let Some(delete) = deletes.get_mut(spoiler) {
                    delete.after.insert(object.clone());
                    spoilable.insert(object.clone());
                }
            }
        }
        self.unregister_just_in_time(registrations, &mut deletes);
        self.delay_what_would_be_remade(&mut deletes);
        open_rings(&starters, &mut deletes);
        Order {
            deletes,
            starters,
            spoilable,
        }
    }

    /// The object, and all in the deletion whose own deletion would take it along, the nearest
    /// first.
    pub fn takers(&self, object: &Obj) -> Rc<[Obj]> {
        let above = |below: &Obj| {
            let takers = self
                .impact
                .cascades_from(below)
                .iter()
                .filter(|(_, route)| *route != Route::Unblocked);
            takers.map(|(taker, _)| taker.clone()).collect()
        };
        self.takers
            .borrow_mut()
            .entry(object.clone())
            .or_insert_with(|| reachable(object, above).into())
            .clone()
    }

    /// Of the order's deletes that take this object, the one that takes least else.
    pub fn nearest_delete(&self, object: &Obj, order: &Order) -> Option<Obj> {
        self.takers(object)
            .iter()
            .find(|taker| order.deletes.contains_key(*taker))
            .cloned()
    }

    /// Each clean-up, with all whose deletion would spoil it.
    fn clean_ups(
        &self,
        suspected: &[(Obj, Obj)],
        registrations: &[Registration],
        trust: OrderTrust,
    ) -> BTreeMap<Obj, ObjectSet> {
        let context = self.context();
        // Without its registration, nobody calls a backend.
        let uncalled: HashSet<&Obj> = registrations
            .iter()
            .flat_map(|registration| &registration.backend)
            .collect();
        let mut needs: BTreeMap<Obj, ObjectSet> = BTreeMap::new();
        for (object, needed) in self.plain.needs() {
            let needed = needed
                .iter()
                .filter(|needed| has_third_party_finalizer(object) || !uncalled.contains(needed));
            needs
                .entry(object.clone())
                .or_default()
                .extend(needed.cloned());
        }
        suspected.iter().for_each(|(object, operator)| {
            _ = needs
                .entry(object.clone())
                .or_default()
                .insert(operator.clone())
        });
        // A namespace or a CRD that is being deleted takes no new objects, which a clean-up may
        // have to create.
        for object in self
            .held()
            .chain(suspected.iter().map(|(object, _)| object))
        {
            needs.entry(object.clone()).or_default().extend(
                context
                    .namespace_of(object)
                    .into_iter()
                    .chain(context.crd_of(object)),
            );
        }
        let patient = if trust == OrderTrust::None {
            HashMap::default()
        } else {
            self.patient_deleters()
        };
        let mut clean_ups: BTreeMap<Obj, ObjectSet> = BTreeMap::new();
        let mut open: Vec<(Obj, ObjectSet)> = Vec::new();
        for (object, needed) in needs {
            let waits_for_it = |spoiler: &Obj| {
                patient
                    .get(spoiler)
                    .is_some_and(|awaited| awaited.contains(&object))
            };
            let mut spoilers = ObjectSet::new();
            for needed in needed.iter().filter(|needed| self.impact.contains(needed)) {
                // A deployer knows nothing of which operator serves what, and may delete the
                // operator first.
                let is_trusted = |spoiler: &Obj| {
                    waits_for_it(spoiler) && !self.installations_serving(&object).contains(needed)
                };
                spoilers.extend(
                    self.takers(needed)
                        .iter()
                        .filter(|spoiler| !is_trusted(spoiler))
                        .cloned(),
                );
            }
            if has_third_party_finalizer(&object) || !spoilers.is_empty() {
                open.push((object, spoilers));
            }
        }
        // What uses a clean-up has to go before it, and so before the same deletes.
        while let Some((object, spoilers)) = open.pop() {
            let is_new = clean_ups
                .get(&object)
                .is_none_or(|known| !spoilers.is_subset(known));
            if is_new {
                let users = self
                    .users(&object)
                    .chain(self.users_of_what_it_awaits(&object));
                open.extend(users.map(|user| (user, spoilers.clone())));
                clean_ups.entry(object).or_default().extend(spoilers);
            }
        }
        clean_ups
    }

    /// The objects that are sure to go, and have a third party's finalizer.
    fn held(&self) -> impl Iterator<Item = &'d Obj> {
        let impact = self.impact;
        impact
            .objects()
            .filter(|object| impact.is_sure(object) && has_third_party_finalizer(object))
    }

    /// The objects whose controllers keep an order of their own, each with all that it waits for.
    fn patient_deleters(&self) -> HashMap<&Obj, HashSet<Obj>> {
        let deleters = self
            .held()
            .filter(|object| !object.is_any(&[Type::NAMESPACE, Type::CRD]));
        let awaited = |object: &Obj| self.plain.awaited_by(object).cloned().collect();
        deleters
            .map(|deleter| (deleter, reachable(deleter, awaited).into_iter().collect()))
            .collect()
    }

    fn users(&self, object: &Obj) -> impl Iterator<Item = Obj> {
        let verdicts = object.finalizers.iter().map(|name| {
            self.present
                .judge(&Rule::RemoveHold(Hold::Finalizer(name.clone())).on(object))
        });
        let users = verdicts.flat_map(|Verdict { causes, waits, .. }| {
            let live = causes
                .into_iter()
                .filter(|cause| cause.code().names_a_live_user())
                .map(|cause| cause.object);
            live.chain(
                waits
                    .into_iter()
                    .filter(|wait| wait.link == WaitReason::User)
                    .map(|wait| wait.on),
            )
        });
        users.filter(|user| self.impact.is_sure(user))
    }

    /// The users of all that an object waits for. An Application waits for the PVC that it
    /// deployed, and so for somebody else's Pod that mounts the PVC. An owner that is deleted in
    /// the foreground does the same.
    fn users_of_what_it_awaits(&self, waiter: &Obj) -> Vec<Obj> {
        let awaits_dependents = waiter.has_finalizer(FOREGROUND)
            || (self.policy == PropagationPolicy::Foreground && self.is_target(waiter));
        let is_awaited = |taker: &Obj, _: &Obj, route| match route {
            Route::Controller => true,
            Route::Owner => taker != waiter || awaits_dependents,
            Route::Namespace | Route::Crd | Route::Claim => taker != waiter,
            Route::Node | Route::Mark | Route::Unblocked => false,
        };
        let awaited = self.impact.reached_from([waiter], is_awaited);
        let others = awaited.iter().filter(|object| **object != waiter);
        others
            .flat_map(|object| self.users(object))
            .filter(|user| !awaited.contains(user))
            .collect()
    }

    /// The objects on the way from a starter down to its clean-up that the garbage collector would
    /// leave: they have another owner, or their owner orphans them. Each needs a delete of its own.
    fn kept_by_an_owner(&self, clean_up: &Obj, starter: &Obj) -> Vec<Obj> {
        let goes_with_starter = |object: &Obj| self.takers(object).contains(starter);
        let orphans = |owner: &Obj| {
            owner.has_finalizer(ORPHAN)
                || (self.policy == PropagationPolicy::Orphan
                    && self.is_target(owner)
                    && !owner.is(Type::CRD))
        };
        let is_collected = |object: &Obj| {
            self.context()
                .owners_of(object)
                .all(|owner| goes_with_starter(owner) && !orphans(owner))
        };
        let is_deleted_outright = |(taker, route): &(Obj, Route)| {
            !matches!(route, Route::Owner | Route::Mark | Route::Unblocked)
                && goes_with_starter(taker)
        };
        let is_kept = |object: &&Obj| {
            *object != starter
                && object.deletion.is_none()
                && self.impact.is_sure(object)
                && goes_with_starter(object)
                && !is_collected(object)
                && !self
                    .impact
                    .cascades_from(object)
                    .iter()
                    .any(is_deleted_outright)
        };
        self.takers(clean_up)
            .iter()
            .filter(is_kept)
            .cloned()
            .collect()
    }

    /// The workloads that serve an object's finalizers, with their accounts, RBAC and Leases.
    fn installations_serving(&self, object: &Obj) -> HashSet<Obj> {
        let context = self.context();
        let mut parts = HashSet::default();
        for finalizer in object
            .finalizers
            .iter()
            .filter(|name| is_third_party(object, name))
        {
            for controller in controllers_of(context, object, finalizer).iter() {
                parts.extend(
                    context
                        .needs_of_controller(&controller.workload)
                        .iter()
                        .cloned(),
                );
            }
        }
        parts
    }

    /// What to delete so that a clean-up begins unspoilt. `None` if it has begun, or nothing can be
    /// deleted for it.
    fn starter(&self, object: &Obj, spoilers: &ObjectSet) -> Option<Obj> {
        if object.deletion.is_some() || self.present.removal_of(object).is_some() {
            return None;
        }
        // A guess never deletes. Nor does a deletion that is merely under way: the guards judge
        // only the targets.
        if !self.impact.is_sure(object)
            || !self
                .takers(object)
                .iter()
                .any(|taker| self.is_target(taker))
        {
            return None;
        }
        let mut line = reachable(object, |below| {
            self.remakers(below)
                .filter(|above| !spoilers.contains(above))
                .collect()
        });
        // A target that only may take it cannot be counted on to begin its clean-up.
        let takers = reachable(object, |below| {
            let takers = self.impact.cascades_from(below).iter();
            let sure = takers.filter(|(_, route)| !matches!(route, Route::Mark | Route::Unblocked));
            sure.map(|(taker, _)| taker.clone()).collect()
        });
        let mut harmless = takers
            .iter()
            .filter(|taker| !spoilers.contains(*taker) && self.is_target(taker));
        match line
            .iter()
            .rfind(|above| self.is_target(above))
            .or_else(|| harmless.next())
        {
            Some(target) => Some(target.clone()),
            // A volume goes only by way of its claim.
            None => line.pop().filter(|top| {
                !top.is(Type::VOLUME) && !top.comes_with_every_namespace() && top.deletion.is_none()
            }),
        }
    }

    /// The objects in the deletion whose controllers would make this one again, or want to delete
    /// it themselves.
    fn remakers(&self, object: &Obj) -> impl Iterator<Item = Obj> {
        let controls = |above: &Obj| {
            object
                .controller()
                .is_some_and(|owner| owner.uid == above.uid)
        };
        let above = self
            .impact
            .cascades_from(object)
            .iter()
            .filter(|(_, route)| !matches!(route, Route::Mark | Route::Unblocked));
        let above = above.map(|(taker, _)| taker);
        let is_remaker = move |above: &&Obj| {
            self.impact.is_sure(above)
                && !above.is_any(&[Type::NAMESPACE, Type::CRD, Type::NODE])
                && (controls(above) || has_third_party_finalizer(above))
        };
        above.filter(is_remaker).cloned()
    }

    /// A webhook or an API stays registered for as long as its backend stays.
    fn unregister_just_in_time(
        &self,
        registrations: &[Registration],
        deletes: &mut BTreeMap<Obj, Delete>,
    ) {
        let takers = |registration: &Registration| -> ObjectSet {
            registration
                .backend
                .iter()
                .flat_map(|part| self.takers(part).to_vec())
                .collect()
        };
        let after = |registration| {
            takers(registration)
                .iter()
                .filter_map(|taker| deletes.get(taker))
                .flat_map(|delete| delete.after.clone())
                .collect()
        };
        let afters: Vec<ObjectSet> = registrations.iter().map(after).collect();
        for (registration, after) in registrations.iter().zip(afters) {
            for taker in takers(registration) {
                deletes
                    .entry(taker)
                    .and_modify(|delete| _ = delete.after.insert(registration.object.clone()));
            }
            deletes.insert(
                registration.object.clone(),
                Delete {
                    after,
                    ..Delete::unordered(StagePurpose::Registrations)
                },
            );
        }
    }

    fn delay_what_would_be_remade(&self, deletes: &mut BTreeMap<Obj, Delete>) {
        let known = deletes.clone();
        for (object, delete) in deletes {
            let remakers = reachable(object, |below| self.remakers(below).collect());
            let theirs = remakers
                .iter()
                .filter_map(|above| known.get(above))
                .filter(|above| !above.after.contains(object));
            delete
                .after
                .extend(theirs.flat_map(|above| above.after.clone()));
        }
    }
}

/// Deletes that wait for each other are sent together. The check of the plan shows whether that
/// works.
fn open_rings(starters: &BTreeMap<Obj, Option<Obj>>, deletes: &mut BTreeMap<Obj, Delete>) {
    let places: HashMap<Obj, usize> = deletes.keys().cloned().zip(0..).collect();
    let place_of_starter = |awaited: &Obj| {
        places
            .get(
                starters
                    .get(awaited)
                    .map_or(Some(awaited), Option::as_ref)?,
            )
            .copied()
    };
    let edges = deletes.values().enumerate().flat_map(|(place, delete)| {
        delete
            .after
            .iter()
            .filter_map(place_of_starter)
            .map(move |other| (place, other))
    });
    let rings = kosaraju_scc(&DiGraphMap::<usize, ()>::from_edges(edges))
        .into_iter()
        .enumerate();
    let ring_of: HashMap<usize, usize> = rings
        .flat_map(|(ring, members)| members.into_iter().map(move |member| (member, ring)))
        .collect();
    for (place, delete) in deletes.values_mut().enumerate() {
        delete.after.retain(|awaited| {
            place_of_starter(awaited).is_none_or(|other| ring_of.get(&other) != ring_of.get(&place))
        });
    }
}
