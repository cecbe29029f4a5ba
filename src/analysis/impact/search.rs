//! Follows every link from the objects that are deleted to those that go with them.
//!
//! The sure links are followed first, and the guesses after them, so that an object counts as a
//! guess only if no sure link leads to it.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::unblocked::EarlierDeletions;
use super::{Impact, ImpactEntry, Loss, Route, Start, unblocked};
use crate::api::{Depth, ORPHAN, Obj, Type};
use crate::attribution::Controller;
use crate::catalogue::{self, Relation};
use crate::change::PropagationPolicy;
use crate::model::{
    Context, Marks, OwnerState, Scope, Simulation, is_drained, is_third_party, job_may_expire,
    read_owner_reference,
};
use crate::snapshot::{Filter, NotAvailable};

/// An object that has been reached, and whose own links have yet to be followed.
struct Arrival {
    object: Obj,
    from: Option<(Obj, Route)>,
    /// Whether its dependents go with it, and are not orphaned.
    cascades: bool,
}

pub struct ImpactSearch<'c> {
    context: &'c Context<'c>,
    present: Simulation<'c>,
    marks: OnceCell<Marks<'c>>,
    impact: Impact,
    cascading: HashSet<Obj>,
    sure: Vec<Arrival>,
    guesses: Vec<Arrival>,
    is_guessing: bool,
    /// `None` in the search that works those out.
    earlier: Option<EarlierDeletions>,
}

impl<'c> ImpactSearch<'c> {
    pub fn new(context: &'c Context<'c>) -> Self {
        Self {
            context,
            present: Simulation::present(context),
            marks: OnceCell::new(),
            impact: Impact::default(),
            cascading: HashSet::default(),
            sure: Vec::new(),
            guesses: Vec::new(),
            is_guessing: false,
            earlier: None,
        }
    }

    pub fn run(mut self, starts: impl IntoIterator<Item = Start>) -> Impact {
        self.earlier = Some(EarlierDeletions::default());
        let out_of_the_way = self.follow_sure_links(starts);
        let mut pending = unblocked::PendingDeletions::outside(self.context, &self.impact);
        loop {
            self.follow_guesses();
            let cleared: HashSet<&Obj> = self.impact.objects().chain(&out_of_the_way).collect();
            let unblocked = pending
                .take_those_held_by(&self.present, &cleared, |object| self.is_on_its_way(object));
            if unblocked.is_empty() {
                return self.impact;
            }
            for (blocker, object) in unblocked {
                self.reach(&blocker, &object, Route::Unblocked, false);
            }
        }
    }

    /// What the starts themselves can take, without the other deletions that they clear the way
    /// for.
    pub fn run_without_unblocking(mut self, starts: impl IntoIterator<Item = Start>) -> Impact {
        self.follow_sure_links(starts);
        self.follow_guesses();
        self.impact
    }

    /// Returns the objects that stay, and no longer block anything.
    fn follow_sure_links(&mut self, starts: impl IntoIterator<Item = Start>) -> HashSet<Obj> {
        let mut out_of_the_way = HashSet::default();
        for start in starts {
            let (object, cascades) = match start {
                // The first delete of a CRD takes no policy.
                Start::Delete(object, policy) => {
                    let cascades = policy != PropagationPolicy::Orphan || object.is(Type::CRD);
                    (object, cascades)
                }
                Start::Finish(object) => {
                    let cascades = !object.has_finalizer(ORPHAN);
                    (object, cascades)
                }
                Start::Unblock(object) => {
                    out_of_the_way.insert(object);
                    continue;
                }
            };
            self.sure.push(Arrival {
                object,
                from: None,
                cascades,
            });
        }
        while let Some(arrival) = self.sure.pop() {
            self.arrive(arrival);
        }
        out_of_the_way
    }

    fn follow_guesses(&mut self) {
        self.is_guessing = true;
        while let Some(arrival) = self.guesses.pop() {
            self.arrive(arrival);
        }
    }

    fn reach(&mut self, taker: &Obj, object: &Obj, route: Route, is_sure: bool) {
        // The garbage collector honours a dependent's own `orphan` finalizer. Other deleters
        // override it.
        let keeps_its_policy = matches!(route, Route::Owner | Route::Unblocked);
        let cascades = !(keeps_its_policy && object.has_finalizer(ORPHAN));
        // What hangs by itself below a deletion that was asked for earlier is not helped along by
        // this one.
        let is_stuck_by_itself = self.is_guessing
            && route != Route::Unblocked
            && taker.deletion.is_some()
            && object.deletion.is_some();
        if object == taker || object.resource.is_event() || is_stuck_by_itself {
            return;
        }
        let queue = if is_sure && !self.is_guessing {
            &mut self.sure
        } else {
            &mut self.guesses
        };
        queue.push(Arrival {
            object: object.clone(),
            from: Some((taker.clone(), route)),
            cascades,
        });
        // The collector too overrides it, when an owner waits in the foreground.
        if !cascades && object.deletion.is_none() {
            self.guesses.push(Arrival {
                object: object.clone(),
                from: None,
                cascades: true,
            });
        }
    }

    fn arrive(
        &mut self,
        Arrival {
            object,
            from,
            cascades,
        }: Arrival,
    ) {
        if let Some((taker, route)) = from {
            self.impact
                .taken
                .entry(taker.clone())
                .or_default()
                .push((object.clone(), route));
            self.impact
                .takers
                .entry(object.clone())
                .or_default()
                .push((taker, route));
        }
        let is_new = !self.impact.contains(&object);
        let has_begun_to_cascade = cascades && self.cascading.insert(object.clone());
        if is_new {
            let entry = ImpactEntry {
                loss: Loss::of(self.context, &object),
                is_sure: !self.is_guessing,
            };
            self.impact.entries.insert(object.clone(), entry);
            self.follow_built_in_links(&object);
            self.follow_finalizers(&object);
        }
        if is_new || has_begun_to_cascade {
            self.follow_dependents(&object);
        }
    }

    /// A dependent goes once it has no owner left, so it is looked at again with each owner that is
    /// reached.
    fn follow_dependents(&mut self, owner: &Obj) {
        for dependent in self.context.view.snapshot.dependents(&owner.uid) {
            let Some(is_sure) = self.would_be_collected(&dependent) else {
                continue;
            };
            let owners = self
                .context
                .owners_of(&dependent)
                .filter(|owner| self.impact.contains(owner));
            for owner in owners.cloned().collect::<Vec<_>>() {
                self.reach(&owner, &dependent, Route::Owner, is_sure);
            }
        }
    }

    /// `None` if an owner keeps it or all of them orphan it, and otherwise whether it is sure to be
    /// collected.
    fn would_be_collected(&self, dependent: &Obj) -> Option<bool> {
        let (mut is_sure, mut is_taken, mut has_lost_another_owner) = (true, false, false);
        for reference in dependent.owners.iter() {
            let reading = read_owner_reference(&self.present, dependent, reference);
            // The garbage collector skips an object for as long as it cannot read one of its
            // references.
            is_sure &= reading.flaw.is_none();
            let owner = self.context.view.snapshot.object(&reference.uid);
            if let Some(owner) = owner.filter(|owner| self.impact.contains(owner)) {
                is_taken |= self.cascading.contains(owner);
                continue;
            }
            match reading.standing {
                OwnerState::Solid if owner.is_none_or(|owner| !self.is_on_its_way(owner)) => {
                    return None;
                }
                OwnerState::Solid | OwnerState::Unknown => is_sure = false,
                OwnerState::Waiting | OwnerState::Dangling => {}
            }
            has_lost_another_owner = true;
        }
        (is_taken || has_lost_another_owner).then_some(is_sure && is_taken)
    }

    /// Whether a deletion that somebody asked for earlier can take the object.
    fn is_on_its_way(&self, object: &Obj) -> bool {
        let is_taken_by_another =
            |earlier: &EarlierDeletions| earlier.can_take(self.context, object);
        object.deletion.is_some()
            || self.present.removal_of(object).is_some()
            || self.earlier.as_ref().is_some_and(is_taken_by_another)
    }

    fn follow_built_in_links(&mut self, object: &Obj) {
        let (context, view) = (self.context, self.context.view);
        if object.is(Type::NAMESPACE) {
            let sweep = context.sweep(&Scope::Namespace(object.name.clone()));
            self.add_gaps(object, sweep.gaps.iter().cloned().map(NotAvailable::Gap));
            self.reach_all(object, &context.content(&object.name), Route::Namespace);
        } else if object.is(Type::CRD) {
            let (instances, _) = context.instances(object);
            self.add_gaps(object, instances.unseen);
            self.reach_all(object, &instances.items, Route::Crd);
        } else if object.is(Type::NODE) {
            let pods = context.pods_on(object);
            self.add_gaps(object, pods.unseen);
            self.reach_all(object, &pods.items, Route::Node);
        } else if let Ok(Some(volume)) = context.volume_destroyed_by(object) {
            self.reach(object, &volume, Route::Claim, true);
        } else if let Some(job) = self.job_that_expires_with(object) {
            self.reach(object, &job, Route::Controller, false);
        } else if object.is(Type::SERVICE) {
            // The endpoints controller deletes the Endpoints of the same name, whoever made them.
            let named = Filter::Name(object.name.clone());
            for endpoints in view
                .list_at(Type::ENDPOINTS, object.namespace(), named, Depth::Cached)
                .items
            {
                self.reach(object, &endpoints, Route::Controller, false);
            }
        } else if object.is(Type::SERVICE_ACCOUNT) && !self.goes_with_its_namespace(object) {
            // The token controller deletes the Secrets that have the account's UID in an
            // annotation.
            let tokens = self
                .marks()
                .with_uid_of(object)
                .filter(|marked| marked.is(Type::SECRET));
            for token in tokens.collect::<Vec<_>>() {
                self.reach(object, token, Route::Controller, false);
            }
        }
    }

    /// A Job may fail when its Pod is deleted, and one with `ttlSecondsAfterFinished` is then
    /// deleted too.
    fn job_that_expires_with(&self, pod: &Obj) -> Option<Obj> {
        let view = self.context.view;
        let job = view
            .snapshot
            .object(&pod.controller().filter(|_| pod.is(Type::POD))?.uid)?;
        (job.is(Type::JOB) && !self.impact.contains(job) && job_may_expire(view, job))
            .then(|| job.clone())
    }

    fn goes_with_its_namespace(&self, object: &Obj) -> bool {
        self.context
            .namespace_of(object)
            .is_some_and(|namespace| self.impact.contains(&namespace))
    }

    fn follow_finalizers(&mut self, held: &Obj) {
        for finalizer in held
            .finalizers
            .iter()
            .filter(|name| is_third_party(held, name))
        {
            // A controller that was not found may be there all the same, until it has let a
            // deletion become overdue.
            let is_found = !has_no_controller(self.context, held, finalizer);
            let (now, stuck_after) = (self.context.view.now(), self.context.settings.stuck_after);
            if !is_found
                && held
                    .deletion
                    .is_some_and(|deletion| now.since(deletion) >= stuck_after)
            {
                continue;
            }
            let mut has_deletes_link = false;
            for relation in [Relation::Drains, Relation::Deletes] {
                for link in catalogue::links(finalizer, &held.resource, relation) {
                    has_deletes_link |= relation == Relation::Deletes;
                    let followed = self.present.follow_link(held, link, relation);
                    self.add_gaps(held, followed.unseen);
                    let ends = match relation {
                        Relation::Drains => followed
                            .found
                            .iter()
                            .flat_map(|node| self.drained(held, node, link))
                            .collect(),
                        _ => followed.found,
                    };
                    ends.iter()
                        .for_each(|end| self.reach(held, end, Route::Controller, is_found));
                }
            }
            // What a volume's controller destroys is the volume's data, which is counted already.
            if !has_deletes_link && !held.is_any(&[Type::VOLUME, Type::SNAPSHOT_CONTENT]) {
                self.impact
                    .open_ended
                    .extend(is_found.then(|| (held.clone(), finalizer.clone())));
                for marked in self.marks().of(held, finalizer) {
                    self.reach(held, &marked, Route::Mark, false);
                }
            }
        }
    }

    fn drained(&mut self, held: &Obj, node: &Obj, link: &'static catalogue::LinkSpec) -> Vec<Obj> {
        let mut pods = self.context.pods_on(node);
        self.add_gaps(held, pods.unseen);
        pods.items.retain(|pod| {
            is_drained(pod) && !matches!(self.present.first_met(pod, &link.except), Ok(Some(_)))
        });
        pods.items
    }

    fn marks(&self) -> &Marks<'c> {
        self.marks.get_or_init(|| Marks::index(self.context))
    }

    fn reach_all(&mut self, taker: &Obj, objects: &[Obj], route: Route) {
        objects
            .iter()
            .for_each(|object| self.reach(taker, object, route, true));
    }

    fn add_gaps(&mut self, taker: &Obj, unseen: impl IntoIterator<Item = NotAvailable>) {
        for gap in unseen.into_iter().filter_map(NotAvailable::into_gap) {
            self.impact
                .gaps
                .entry(taker.clone())
                .or_default()
                .insert(gap);
        }
    }
}

/// Whether a complete search has found nobody who serves this finalizer.
pub fn has_no_controller(context: &Context<'_>, held: &Obj, finalizer: &str) -> bool {
    let Ok(whole) = context.view.whole(held) else {
        return false;
    };
    let attribution = context
        .attributions
        .of(context.view, &whole, finalizer, None);
    matches!(attribution.controller, Controller::Nobody)
}
