//! Follows every link from the objects that are deleted to the objects that go with them.
//!
//! The search has three phases:
//!
//! 1. The sure links, such as from a Widget to the Secret that it owns.
//! 2. The guesses, such as to a ConfigMap that only carries the Widget's mark. They come second, so
//!    that an object counts as a guess only if no sure link leads to it.
//! 3. The earlier deletions that all those objects were blocking. These count as guesses too, and
//!    the search goes on from them as in phase 2.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::remote::RemoteImpact;
use super::unblocked::ImpactOfEarlierDeletions;
use super::{Impact, ImpactEntry, Loss, Route, Start, attachments, unblocked};
use crate::api::manifest::is_presumed;
use crate::api::{Depth, ORPHAN, Obj, Type};
use crate::attribution::Controller;
use crate::catalogue::{self, Relation};
use crate::change::PropagationPolicy;
use crate::model::{
    Context, Marks, OwnerState, Scope, Simulation, is_third_party, job_may_expire,
    read_owner_reference,
};
use crate::snapshot::{Filter, NotAvailable};

/// An object that has been reached, and whose own links have yet to be followed.
struct Visit {
    object: Obj,
    /// The link that led here, if one is to be recorded.
    from: Option<(Obj, Route)>,
    /// Whether its dependents go with it, and are not orphaned.
    cascades: bool,
}

/// The state of one search.
pub struct ImpactSearch<'c> {
    context: &'c Context<'c>,
    present: Simulation<'c>,
    /// Indexing marks is costly, so it is done on first use.
    marks: OnceCell<Marks<'c>>,
    impact: Impact,
    /// The objects of the impact whose dependents are deleted with them, and not orphaned.
    cascading: HashSet<Obj>,
    /// The queue of phase 1.
    sure: Vec<Visit>,
    /// The queue of phase 2.
    guesses: Vec<Visit>,
    /// True once phase 1 is over. Whatever is reached from then on is not sure.
    is_guessing: bool,
    /// What the deletions under way in the cluster can delete. `None` in the search that works that
    /// out.
    earlier: Option<ImpactOfEarlierDeletions>,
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

    /// Runs all three phases.
    pub fn run(mut self, starts: impl IntoIterator<Item = Start>) -> Impact {
        self.earlier = Some(ImpactOfEarlierDeletions::default());
        let unblocking = self.follow_sure_links(starts);
        let mut blocker_search = unblocked::BlockerSearch::outside(self.context, &self.impact);
        loop {
            self.follow_guesses();
            let cleared: HashSet<&Obj> = self.impact.objects().chain(&unblocking).collect();
            let unblocked = blocker_search.take_those_held_by(&self.present, &cleared, |object| {
                self.is_in_earlier_deletion(object)
            });
            if unblocked.is_empty() {
                return self.impact;
            }
            for (blocker, object) in unblocked {
                self.enqueue(&blocker, &object, Route::Unblocked, false);
            }
        }
    }

    /// Runs phases 1 and 2: what the starts themselves can delete, without the other deletions that
    /// they unblock.
    pub fn run_without_unblocking(mut self, starts: impl IntoIterator<Item = Start>) -> Impact {
        self.follow_sure_links(starts);
        self.follow_guesses();
        self.impact
    }

    /// Phase 1. Returns the objects of `Start::Unblock`, which stay and stop blocking others.
    fn follow_sure_links(&mut self, starts: impl IntoIterator<Item = Start>) -> HashSet<Obj> {
        let mut unblocking = HashSet::default();
        for start in starts {
            let (object, cascades) = match start {
                // The API server ignores the propagation policy on the first delete of a CRD.
                Start::Delete(object, policy) => {
                    let cascades = policy != PropagationPolicy::Orphan || object.is(Type::CRD);
                    (object, cascades)
                }
                Start::Finish(object) => {
                    let cascades = !object.has_finalizer(ORPHAN);
                    (object, cascades)
                }
                Start::Unblock(object) => {
                    unblocking.insert(object);
                    continue;
                }
            };
            self.sure.push(Visit {
                object,
                from: None,
                cascades,
            });
        }
        while let Some(visit) = self.sure.pop() {
            self.visit(visit);
        }
        unblocking
    }

    fn follow_guesses(&mut self) {
        self.is_guessing = true;
        while let Some(visit) = self.guesses.pop() {
            self.visit(visit);
        }
    }

    /// Queues a child that was reached from `parent`. `is_sure` is about this one link.
    fn enqueue(&mut self, parent: &Obj, object: &Obj, route: Route, is_sure: bool) {
        // The garbage collector honours a dependent's own `orphan` finalizer. Other controllers
        // send a propagation policy, which overrides it.
        let keeps_its_policy = matches!(route, Route::Owner | Route::Unblocked);
        let cascades = !(keeps_its_policy && object.has_finalizer(ORPHAN));
        self.enqueue_with(parent, object, route, is_sure, cascades);
        // The garbage collector overrides `orphan` too, when an owner waits in the foreground. So
        // the object's dependents may go after all.
        if !cascades && object.deletion.is_none() && object != parent {
            self.guesses.push(Visit {
                object: object.clone(),
                from: None,
                cascades: true,
            });
        }
    }

    /// As `enqueue`, where it is known whether the child's own dependents go with it.
    fn enqueue_with(
        &mut self,
        parent: &Obj,
        object: &Obj,
        route: Route,
        is_sure: bool,
        cascades: bool,
    ) {
        // If parent and child are both Terminating already, the child hangs for a reason of its
        // own. An earlier deletion that may get to finish does not free it.
        let is_stuck_by_itself = self.is_guessing
            && route != Route::Unblocked
            && parent.deletion.is_some()
            && object.deletion.is_some();
        if object == parent || object.resource.is_event() || is_stuck_by_itself {
            return;
        }
        let queue = if is_sure && !self.is_guessing {
            &mut self.sure
        } else {
            &mut self.guesses
        };
        queue.push(Visit {
            object: object.clone(),
            from: Some((parent.clone(), route)),
            cascades,
        });
    }

    /// Adds the object and its link to the impact, and queues the object's children.
    fn visit(&mut self, visit: Visit) {
        let Visit {
            object,
            from,
            cascades,
        } = visit;
        if let Some((parent, route)) = from {
            self.impact
                .children
                .entry(parent.clone())
                .or_default()
                .push((object.clone(), route));
            self.impact
                .parents
                .entry(object.clone())
                .or_default()
                .push((parent, route));
        }
        let is_new = !self.impact.contains(&object);
        let starts_cascading = cascades && self.cascading.insert(object.clone());
        if is_new {
            let entry = ImpactEntry {
                loss: Loss::of(self.context, &object),
                is_sure: !self.is_guessing,
            };
            self.impact.entries.insert(object.clone(), entry);
            self.follow_built_in_links(&object);
            self.follow_finalizers(&object);
        }
        if is_new || starts_cascading {
            self.follow_dependents(&object);
        }
        let is_going = |pod: &Obj| self.is_in_earlier_deletion(pod);
        for link in attachments::links_from(self.context, &self.impact, &object, is_going) {
            let is_known = |(parent, _): &(Obj, Route)| *parent == link.parent;
            let is_linked = self.impact.cascades_from(&link.child).iter().any(is_known);
            if !is_linked {
                self.enqueue(&link.parent, &link.child, link.route, link.is_sure);
            }
        }
    }

    /// A dependent is deleted once it has no owner left, so it is checked again each time that one
    /// of its owners is reached.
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
                self.enqueue(&owner, &dependent, Route::Owner, is_sure);
            }
        }
    }

    /// Whether the garbage collector would delete this dependent: `Some(true)` if that is sure, and
    /// `Some(false)` if it may. `None` if an owner keeps it, or if all of its owners orphan it.
    fn would_be_collected(&self, dependent: &Obj) -> Option<bool> {
        let mut is_sure = true;
        let mut has_cascading_owner = false;
        let mut loses_another_owner = false;
        for reference in dependent.owners.iter() {
            let reading = read_owner_reference(&self.present, dependent, reference);
            // The garbage collector skips an object for as long as it cannot read one of its
            // references.
            is_sure &= reading.flaw.is_none();
            let owner = self.context.view.snapshot.object(&reference.uid);
            if let Some(owner) = owner.filter(|owner| self.impact.contains(owner)) {
                has_cascading_owner |= self.cascading.contains(owner);
                continue;
            }
            // An owner outside the impact keeps the dependent, unless that owner is going too.
            match reading.standing {
                OwnerState::Solid
                    if owner.is_none_or(|owner| !self.is_in_earlier_deletion(owner)) =>
                {
                    return None;
                }
                OwnerState::Solid | OwnerState::Unknown => is_sure = false,
                OwnerState::Waiting | OwnerState::Dangling => {}
            }
            loses_another_owner = true;
        }
        (has_cascading_owner || loses_another_owner).then_some(is_sure && has_cascading_owner)
    }

    /// Whether a deletion that somebody asked for earlier can delete the object.
    fn is_in_earlier_deletion(&self, object: &Obj) -> bool {
        let is_deleted_by =
            |earlier: &ImpactOfEarlierDeletions| earlier.can_delete(self.context, object);
        object.deletion.is_some()
            || self.present.removal_of(object).is_some()
            || self.earlier.as_ref().is_some_and(is_deleted_by)
    }

    /// Follows the links of Kubernetes' own controllers, other than the garbage collector.
    fn follow_built_in_links(&mut self, object: &Obj) {
        let context = self.context;
        let view = context.view;
        if object.is(Type::NAMESPACE) {
            let sweep = context.sweep(&Scope::Namespace(object.name.clone()));
            self.add_gaps(object, sweep.gaps.iter().cloned().map(NotAvailable::Gap));
            self.enqueue_all(object, &context.content(&object.name), Route::Namespace);
        } else if object.is(Type::CRD) {
            let (instances, _) = context.instances(object);
            self.add_gaps(object, instances.unseen);
            self.enqueue_all(object, &instances.items, Route::Crd);
        } else if object.is(Type::NODE) {
            let pods = context.pods_on(object);
            self.add_gaps(object, pods.unseen);
            self.enqueue_all(object, &pods.items, Route::Node);
        } else if let Ok(Some(volume)) = context.volume_destroyed_by(object) {
            self.enqueue(object, &volume, Route::Claim, true);
        } else if let Some(job) = self.job_that_expires_with(object) {
            self.enqueue(object, &job, Route::Controller, false);
        } else if object.is(Type::SERVICE) {
            // The endpoints controller deletes the Endpoints of the same name, whoever made them.
            let named = Filter::Name(object.name.clone());
            for endpoints in view
                .list_at(Type::ENDPOINTS, object.namespace(), named, Depth::Cached)
                .items
            {
                self.enqueue(object, &endpoints, Route::Controller, false);
            }
        } else if object.is(Type::SERVICE_ACCOUNT) && !self.goes_with_its_namespace(object) {
            // The token controller deletes the Secrets that have the account's UID in an
            // annotation.
            let tokens = self
                .marks()
                .with_uid_of(object)
                .filter(|marked| marked.is(Type::SECRET));
            for token in tokens.collect::<Vec<_>>() {
                self.enqueue(object, token, Route::Controller, false);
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

    /// Follows what the controllers of the object's third-party finalizers may delete.
    fn follow_finalizers(&mut self, held: &Obj) {
        let finalizers = held.finalizers.iter();
        for finalizer in finalizers.filter(|name| is_third_party(held, name) && !is_presumed(name))
        {
            // A controller that was not found may exist all the same. It counts as gone only once
            // it has let the deletion become older than `--stuck-after`.
            let may_have_controller = !has_no_controller(self.context, held, finalizer);
            if !may_have_controller && self.is_overdue(held) {
                continue;
            }
            let catalogue_knows_its_deletes =
                self.follow_catalogue_links(held, finalizer, may_have_controller);
            // What a volume's controller destroys is the volume's data, which is counted already.
            let is_storage = held.is_any(&[Type::VOLUME, Type::VOLUME_ATTACHMENT])
                || held.is_any(&Type::STORED_SNAPSHOTS);
            if catalogue_knows_its_deletes || is_storage {
                continue;
            }
            if may_have_controller {
                self.impact
                    .open_ended
                    .insert((held.clone(), finalizer.clone()));
            }
            for marked in self.marks().of(held, finalizer) {
                self.enqueue(held, &marked, Route::Mark, false);
            }
        }
    }

    fn is_overdue(&self, object: &Obj) -> bool {
        let now = self.context.view.now();
        object
            .deletion
            .is_some_and(|since| now.since(since) >= self.context.settings.stuck_after)
    }

    /// Queues what the catalogue says that this finalizer's controller drains or deletes. Returns
    /// whether the catalogue has a `deletes` link for it.
    fn follow_catalogue_links(&mut self, held: &Obj, finalizer: &str, is_sure: bool) -> bool {
        let mut has_deletes_link = false;
        for relation in [Relation::Drains, Relation::Deletes] {
            for link in catalogue::links(finalizer, &held.resource, relation) {
                has_deletes_link |= relation == Relation::Deletes;
                let mut followed = self.present.follow_link(held, link, relation);
                if let Some(remote) = followed.take_remote_link() {
                    match RemoteImpact::of(self.context, &remote, link, relation) {
                        Ok((there, gaps)) => {
                            self.impact.remote.push(there);
                            self.add_gaps(held, gaps.into_iter().map(NotAvailable::Gap));
                        }
                        Err(unseen) => self.add_gaps(held, [unseen]),
                    }
                }
                self.add_gaps(held, followed.unseen);
                for child in &followed.possible {
                    self.enqueue(held, child, Route::Controller, false);
                }
                // A `drains` link leads to Nodes, and it is their Pods that are deleted.
                let children = if relation == Relation::Drains {
                    let nodes = followed.found.iter();
                    nodes
                        .flat_map(|node| self.drained_pods(held, node, link))
                        .collect()
                } else {
                    followed.found
                };
                let orphans =
                    self.present.policy_of_link(held, link) == Ok(PropagationPolicy::Orphan);
                for child in &children {
                    // The API server ignores the propagation policy on the first delete of a CRD.
                    let cascades = !orphans || child.is(Type::CRD);
                    self.enqueue_with(held, child, Route::Controller, is_sure, cascades);
                }
            }
        }
        has_deletes_link
    }

    fn drained_pods(
        &mut self,
        held: &Obj,
        node: &Obj,
        link: &'static catalogue::LinkSpec,
    ) -> Vec<Obj> {
        let mut pods = self.context.pods_on(node);
        self.add_gaps(held, pods.unseen);
        pods.items
            .retain(|pod| self.present.evicts(held, link, pod) != Ok(false));
        pods.items
    }

    fn marks(&self) -> &Marks<'c> {
        self.marks.get_or_init(|| Marks::index(self.context))
    }

    fn enqueue_all(&mut self, parent: &Obj, objects: &[Obj], route: Route) {
        for object in objects {
            self.enqueue(parent, object, route, true);
        }
    }

    fn add_gaps(&mut self, parent: &Obj, unseen: impl IntoIterator<Item = NotAvailable>) {
        for gap in unseen.into_iter().filter_map(NotAvailable::into_gap) {
            self.impact
                .gaps
                .entry(parent.clone())
                .or_default()
                .insert(gap);
        }
    }
}

/// Whether a complete search has found no controller for this finalizer.
pub fn has_no_controller(context: &Context<'_>, held: &Obj, finalizer: &str) -> bool {
    let Ok(whole) = context.view.whole(held) else {
        return false;
    };
    let attribution = context
        .attributions
        .of(context.view, &whole, finalizer, None);
    matches!(attribution.controller, Controller::Missing)
}
