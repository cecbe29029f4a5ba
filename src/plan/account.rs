//! What a run has really done, as a last read of the cluster shows it. Nothing here is a
//! prediction.
//!
//! Say that a plan deleted a ConfigMap and expected its Database to go too. If the Database is
//! still Terminating, it is unfinished. If a GitOps tool has recreated the ConfigMap, that has come
//! back. Either makes the exit status 1.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::Approval;
use crate::analysis::{
    Analysis, Exit, Loss, Presence, Remainder, RemainderReason, Request, find_again, is_released,
    is_replaceable, left_by,
};
use crate::api::{Depth, Name, Obj, Type, volume};
use crate::attribution::{is_kubernetes_itself, names_a_program};
use crate::model::{Context, Scope};
use crate::snapshot::{Gap, Snapshot, View};
use crate::text::some_of;

/// With more namespaces than this, it is cheaper to list each type once for the whole cluster.
const MOST_SEPARATE_NAMESPACES: usize = 2;

/// The result of a run, compared with what the user approved.
#[derive(Default)]
pub struct Account {
    /// The objects of the approval that were seen to be gone.
    pub went: Vec<Obj>,
    /// What the plan said would go, and is still there.
    pub unfinished: Vec<Obj>,
    /// What the plan said would go, and can no longer be read.
    pub unreadable: Vec<(Obj, Gap)>,
    /// The new objects that have the names of deleted ones.
    pub came_back: Vec<Obj>,
    /// The objects that went as a result of the run, and were in no approved plan.
    pub unannounced: Vec<Obj>,
    /// Other objects that went from the same namespaces during the run, with no link to it.
    pub went_meanwhile: Vec<Obj>,
    /// The objects that the run left behind, such as retained PVs.
    pub remainders: Vec<Remainder>,
}

impl Account {
    /// For a plan that is only shown, and so has deleted nothing.
    pub fn foreseen(approval: &Approval) -> Self {
        Self {
            remainders: approval.remainders.clone(),
            ..Self::default()
        }
    }

    /// Reads the cluster, and compares it with the approval.
    ///
    /// `before` is the snapshot that the first plan was made from. `seen_gone` is what the run saw
    /// go. That counts where the user has since lost the right to read, as after deleting their own
    /// RBAC.
    pub fn observed(
        context: &Context<'_>,
        approval: &Approval,
        before: &Snapshot,
        seen_gone: &HashSet<Obj>,
    ) -> Self {
        let view = context.view;
        let touched: BTreeSet<&Name> = approval
            .losses
            .keys()
            .filter_map(|object| object.namespace.as_ref())
            .collect();
        list_everything_in(context, &touched);
        let gone_namespaces: HashSet<&Name> = seen_gone
            .iter()
            .filter(|object| object.is(Type::NAMESPACE))
            .map(|namespace| &namespace.name)
            .collect();
        let was_seen_to_go = |object: &Obj| {
            let namespace = object.namespace.as_ref();
            seen_gone.contains(object)
                || namespace.is_some_and(|name| gone_namespaces.contains(name))
        };

        let mut account = Self::default();
        for object in approval.losses.keys() {
            let found = find_again(view, object);
            let is_expected = approval.expected.contains(object);
            match found.presence {
                Presence::Gone => {
                    account.went.push(object.clone());
                    if let Some(new) = recreated(view, object)
                        && is_expected
                        && counts_as_coming_back(approval, object, &new)
                    {
                        account.came_back.push(new);
                    }
                }
                Presence::Unreadable(gap) => {
                    if was_seen_to_go(object) {
                        account.went.push(object.clone());
                    } else if is_expected {
                        account.unreadable.push((object.clone(), gap));
                    }
                }
                Presence::Present => {
                    if is_expected {
                        account.unfinished.push(found.object);
                    }
                    if awaits_reclaim(view, object) {
                        account
                            .remainders
                            .push(RemainderReason::Unreclaimed.of(object));
                    }
                }
            }
        }
        let stays = |remainder: &&Remainder| is_left_behind(view, remainder);
        account
            .remainders
            .extend(approval.remainders.iter().filter(stays).cloned());
        let unforeseen = left_by(context, before, &account.went);
        account
            .remainders
            .extend(unforeseen.iter().map(Remainder::from));
        Remainder::tidy(&mut account.remainders);
        account.find_unannounced(view, approval, before, &touched);
        account
    }

    /// Sorts the objects that went without being approved. A cluster is busy, so such an object
    /// counts against the run only if something ties it to the run: a later plan had it, one of its
    /// owners was approved, or a controller created it whose clean-up the run set off.
    ///
    /// `touched` are the namespaces of the approved objects.
    fn find_unannounced(
        &mut self,
        view: &View<'_>,
        approval: &Approval,
        before: &Snapshot,
        touched: &BTreeSet<&Name>,
    ) {
        let is_approved = |object: &Obj| approval.losses.contains_key(object);
        let is_gone_or_terminating = |object: &Obj| {
            let found = find_again(view, object);
            matches!(found.presence, Presence::Gone) || found.object.deletion.is_some()
        };
        // The field managers that had put finalizers on the objects that were cleaned up.
        let controllers: HashSet<&Name> = self
            .went
            .iter()
            .filter(|object| approval.losses.get(*object) == Some(&Loss::CleanUp))
            .flat_map(|object| &object.managed_fields)
            .filter(|writer| !writer.finalizers.is_empty() && names_a_program(&writer.manager))
            .map(|writer| &writer.manager)
            .collect();
        let mut candidates: Vec<&Obj> = before
            .objects()
            .filter(|object| would_be_missed(object) && !is_approved(object))
            .collect();
        candidates.sort();

        for object in candidates {
            let owners = || {
                object
                    .owners
                    .iter()
                    .filter_map(|owner| before.object(&owner.uid))
            };
            let is_created_by_those_controllers = || {
                object
                    .managed_fields
                    .iter()
                    .any(|writer| writer.owns_content && controllers.contains(&writer.manager))
            };
            let was_in_a_later_plan = approval.unapproved.contains(object);
            let is_tied = was_in_a_later_plan
                || owners().any(is_approved)
                || (object.owners.is_empty() && is_created_by_those_controllers());
            let is_nearby = object
                .namespace
                .as_ref()
                .is_some_and(|name| touched.contains(name));
            if !(is_tied || is_nearby) || !is_gone_or_terminating(object) {
                continue;
            }

            // Somebody else may have deleted another owner of the object, or its namespace.
            let namespace_went = object
                .namespace()
                .and_then(|name| view.get(Type::NAMESPACE, None, name).ok())
                .is_some_and(|found| found.is_none_or(|namespace| namespace.deletion.is_some()));
            let other_owner_went =
                owners().any(|owner| !is_approved(owner) && is_gone_or_terminating(owner));
            let is_somebody_elses_doing = other_owner_went || (!is_nearby && namespace_went);
            if was_in_a_later_plan || (is_tied && !is_somebody_elses_doing) {
                self.unannounced.push(object.clone());
            } else if is_nearby {
                self.went_meanwhile.push(object.clone());
            }
        }
    }

    /// Sets the exit status, and adds the gaps and notes of the account. Exit 0 means that
    /// everything the plan promised is gone and has not come back, and that nothing else went
    /// because of the run.
    pub fn settle(&self, analysis: &mut Analysis, request: &Request) {
        let was_stuck = analysis.exit == Exit::Stuck;
        analysis.add_gaps(self.unreadable.iter().map(|(_, gap)| gap.clone()), request);
        let went_as_planned =
            self.unfinished.is_empty() && self.came_back.is_empty() && self.unannounced.is_empty();
        if was_stuck || !went_as_planned {
            analysis.exit = Exit::Stuck;
        }
        if !self.went_meanwhile.is_empty() {
            let names = some_of(&self.went_meanwhile, 6);
            analysis.notes.push(format!(
                "also deleted meanwhile, with no known link to this run: {names}"
            ));
        }
    }
}

/// Lists every type in these namespaces, so that single objects need no request of their own.
fn list_everything_in(context: &Context<'_>, namespaces: &BTreeSet<&Name>) {
    if namespaces.len() > MOST_SEPARATE_NAMESPACES {
        context.sweep(&Scope::Everywhere);
    } else {
        for name in namespaces {
            context.sweep(&Scope::Namespace((*name).clone()));
        }
    }
}

/// Kubernetes recreates some objects as a matter of course, which is not worth reporting. The
/// exception is a target: whoever tears down a StatefulSet's Pod has to learn that it is back.
fn counts_as_coming_back(approval: &Approval, deleted: &Obj, new: &Obj) -> bool {
    let was_asked_for = deleted.deletion.is_none() && approval.targets.contains(deleted);
    !new.comes_with_every_namespace()
        && !approval.is_hook(new)
        && (was_asked_for || !is_created_by_kubernetes(new))
}

/// Whether the object's disappearance is worth reporting. Events, Leases and replaceable objects
/// come and go by themselves, and what was Terminating before the run was not deleted by it.
fn would_be_missed(object: &Obj) -> bool {
    object.deletion.is_none()
        && !object.resource.is_event()
        && !object.is(Type::LEASE)
        && !is_replaceable(object)
}

/// The object that now has the type, namespace and name of one that is gone.
fn recreated(view: &View<'_>, gone: &Obj) -> Option<Obj> {
    let resource = view
        .discovery()
        .by_plural(&gone.resource.group, &gone.resource.plural)?;
    view.named(resource, gone.namespace(), &gone.name, Depth::Metadata)
        .ok()?
}

/// Whether Kubernetes created the object by itself, as a StatefulSet creates a Pod and its PVC.
fn is_created_by_kubernetes(object: &Obj) -> bool {
    let mut creators = object
        .managed_fields
        .iter()
        .filter(|writer| writer.owns_content)
        .peekable();
    is_replaceable(object)
        || (creators.peek().is_some()
            && creators.all(|creator| is_kubernetes_itself(&creator.manager)))
}

/// Whether the object is a PV that is to be destroyed, and whose PVC is gone.
fn awaits_reclaim(view: &View<'_>, object: &Obj) -> bool {
    object.is(Type::VOLUME)
        && view.whole(object).is_ok_and(|whole| {
            volume::is_destroyed_on_release(&whole) && is_unclaimed(view, &whole)
        })
}

/// Whether the PVC that a PV's `claimRef` names is gone, or is another PVC of the same name.
pub fn is_unclaimed(view: &View<'_>, volume: &Obj) -> bool {
    is_released(view, volume) == Ok(true)
}

/// Whether a remainder that the plan foresaw has come about. If a run stopped before it deleted a
/// PVC or a StatefulSet, their PV or PVCs have not been left behind.
fn is_left_behind(view: &View<'_>, Remainder { object, why }: &Remainder) -> bool {
    let is_there = |object: &Obj| matches!(find_again(view, object).presence, Presence::Present);
    let is_known_gone = matches!(find_again(view, object).presence, Presence::Gone);
    !is_known_gone
        && match why {
            RemainderReason::Retained | RemainderReason::Unreclaimed => {
                let now = view.get(Type::VOLUME, None, &object.name);
                now.ok()
                    .flatten()
                    .is_none_or(|now| is_unclaimed(view, &now))
            }
            RemainderReason::OfOperator(_) => true,
            RemainderReason::ClaimOf(set) => !is_there(set),
            RemainderReason::KeptByHelm
            | RemainderReason::InCrdsFolder
            | RemainderReason::Hook
            | RemainderReason::NotPruned(_)
            | RemainderReason::Left(_)
            | RemainderReason::Unserved(_) => true,
        }
}
