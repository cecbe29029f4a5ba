//! What a run has really done, as a last look at the cluster shows it. Nothing here is a
//! prediction.
//!
//! Say that a plan deleted a ConfigMap and expected its Database to go too. If the Database is
//! still Terminating, it is unfinished. If a GitOps loop has made the ConfigMap anew, that has come
//! back. Either makes the exit status 1.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{Approval, Remainder, RemainderReason};
use crate::analysis::{Analysis, Exit, Loss, Presence, Request, find_again, is_replaceable};
use crate::api::{Depth, Name, Obj, Type, volume};
use crate::attribution::{is_kubernetes_itself, names_a_program};
use crate::model::{Context, Scope};
use crate::snapshot::{Gap, Snapshot, View};
use crate::text::some_of;

/// With more namespaces than this, it is cheaper to list each type once for the whole cluster.
const MOST_SEPARATE_NAMESPACES: usize = 2;

#[derive(Default)]
pub struct Account {
    /// The objects of the approval that were seen to be gone.
    pub went: Vec<Obj>,
    /// What the plan said would go, and is still there.
    pub unfinished: Vec<Obj>,
    /// What the plan said would go, and can no longer be read.
    pub unreadable: Vec<(Obj, Gap)>,
    /// The new objects under the names of those that went.
    pub came_back: Vec<Obj>,
    /// What went as a result of the run, and was in no plan that was agreed to.
    pub unannounced: Vec<Obj>,
    /// What else went from the same namespaces meanwhile, with no link to the run.
    pub went_meanwhile: Vec<Obj>,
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

    /// `before` is the snapshot that the first plan was made from. `seen_gone` is what the run saw
    /// go, which counts where the caller has since lost the right to look.
    pub fn observed(
        context: &Context<'_>,
        approval: &Approval,
        before: &Snapshot,
        seen_gone: &HashSet<Obj>,
    ) -> Self {
        let (view, mut account) = (context.view, Self::default());
        let touched: BTreeSet<&Name> = approval
            .losses
            .keys()
            .filter_map(|it| it.namespace.as_ref())
            .collect();
        if touched.len() > MOST_SEPARATE_NAMESPACES {
            context.sweep(&Scope::Everywhere);
        } else {
            touched
                .iter()
                .for_each(|name| drop(context.sweep(&Scope::Namespace((*name).clone()))));
        }
        let gone_namespaces: HashSet<&Name> = seen_gone
            .iter()
            .filter(|object| object.is(Type::NAMESPACE))
            .map(|namespace| &namespace.name)
            .collect();
        let was_seen_to_go = |object: &Obj| {
            seen_gone.contains(object)
                || object
                    .namespace
                    .as_ref()
                    .is_some_and(|name| gone_namespaces.contains(name))
        };

        for object in approval.losses.keys() {
            let (found, is_expected) =
                (find_again(view, object), approval.expected.contains(object));
            match found.presence {
                Presence::Gone => {
                    account.went.push(object.clone());
                    // Whoever asks for a StatefulSet's Pod to be torn down has to learn that it is
                    // back.
                    let was_asked_for =
                        object.deletion.is_none() && approval.targets.contains(object);
                    let counts = |it: &Obj| {
                        !it.comes_with_every_namespace()
                            && (was_asked_for || !is_kubernetes_work(it))
                    };
                    account
                        .came_back
                        .extend(successor(view, object).filter(|it| is_expected && counts(it)));
                }
                Presence::Unreadable(_) if was_seen_to_go(object) => {
                    account.went.push(object.clone())
                }
                Presence::Unreadable(gap) => account
                    .unreadable
                    .extend(is_expected.then(|| (object.clone(), gap))),
                Presence::Present => {
                    account
                        .unfinished
                        .extend(is_expected.then(|| found.object.clone()));
                    account.remainders.extend(
                        has_lost_its_claim(view, object)
                            .then(|| RemainderReason::Unreclaimed.of(object)),
                    );
                }
            }
        }
        let stays = |remainder: &&Remainder| is_left_behind(view, remainder);
        account
            .remainders
            .extend(approval.remainders.iter().filter(stays).cloned());
        Remainder::tidy(&mut account.remainders);
        account.find_unannounced(view, approval, before, &touched);
        account
    }

    /// A cluster is busy, so an object that went counts against the run only if something ties it
    /// to the run.
    fn find_unannounced(
        &mut self,
        view: &View<'_>,
        approval: &Approval,
        before: &Snapshot,
        touched: &BTreeSet<&Name>,
    ) {
        let is_going = |object: &Obj| {
            let found = find_again(view, object);
            matches!(found.presence, Presence::Gone) || found.object.deletion.is_some()
        };
        let cleaned_up = self
            .went
            .iter()
            .filter(|object| approval.losses.get(*object) == Some(&Loss::CleanUp));
        let writers = cleaned_up.flat_map(|object| &object.managed_fields);
        let controllers: HashSet<&Name> = writers
            .filter(|it| !it.finalizers.is_empty() && names_a_program(&it.manager))
            .map(|it| &it.manager)
            .collect();
        let mut candidates: Vec<&Obj> = before
            .objects()
            .filter(|object| could_be_missed(object))
            .collect();
        candidates.retain(|object| !approval.losses.contains_key(*object));
        candidates.sort();
        for object in candidates {
            let owners = || {
                object
                    .owners
                    .iter()
                    .filter_map(|owner| before.object(&owner.uid))
            };
            let is_made_by_its_controller = || {
                object
                    .managed_fields
                    .iter()
                    .any(|writer| writer.owns_content && controllers.contains(&writer.manager))
            };
            let is_tied = approval.unapproved.contains(object)
                || owners().any(|owner| approval.losses.contains_key(owner))
                || (object.owners.is_empty() && is_made_by_its_controller());
            let is_nearby = object
                .namespace
                .as_ref()
                .is_some_and(|name| touched.contains(name));
            if !(is_tied || is_nearby) || !is_going(object) {
                continue;
            }
            let home = object
                .namespace()
                .and_then(|name| view.get(Type::NAMESPACE, None, name).ok());
            let is_somebody_elses_doing = owners()
                .any(|owner| !approval.losses.contains_key(owner) && is_going(owner))
                || (!is_nearby
                    && home.is_some_and(|home| home.is_none_or(|home| home.deletion.is_some())));
            if approval.unapproved.contains(object) || (is_tied && !is_somebody_elses_doing) {
                self.unannounced.push(object.clone());
            } else if is_nearby {
                self.went_meanwhile.push(object.clone());
            }
        }
    }

    /// Exit 0 means that all that the plan said would go is gone and has not come back, and that
    /// nothing else went.
    pub fn settle(&self, analysis: &mut Analysis, request: &Request) {
        let was_stuck = analysis.exit == Exit::Stuck;
        analysis.add_gaps(self.unreadable.iter().map(|(_, gap)| gap.clone()), request);
        if was_stuck
            || !(self.unfinished.is_empty()
                && self.came_back.is_empty()
                && self.unannounced.is_empty())
        {
            analysis.exit = Exit::Stuck;
        }
        if !self.went_meanwhile.is_empty() {
            let names = some_of(&self.went_meanwhile, 6);
            analysis.notes.push(format!(
                "these went during the run too, and nothing ties them to it: {names}"
            ));
        }
    }
}

/// Leases come and go with their holders, and what was Terminating before the run was not deleted
/// by it.
fn could_be_missed(object: &Obj) -> bool {
    object.deletion.is_none()
        && !object.resource.is_event()
        && !object.is(Type::LEASE)
        && !is_replaceable(object)
}

fn successor(view: &View<'_>, gone: &Obj) -> Option<Obj> {
    let resource = view
        .discovery()
        .by_plural(&gone.resource.group, &gone.resource.plural)?;
    view.named(resource, gone.namespace(), &gone.name, Depth::Metadata)
        .ok()?
}

/// Whether Kubernetes has made it by itself, as a StatefulSet makes a new Pod and that Pod's claim.
fn is_kubernetes_work(object: &Obj) -> bool {
    let mut makers = object
        .managed_fields
        .iter()
        .filter(|writer| writer.owns_content)
        .peekable();
    is_replaceable(object)
        || (makers.peek().is_some() && makers.all(|maker| is_kubernetes_itself(&maker.manager)))
}

/// Whether it is a volume that is to be destroyed, and whose claim is gone.
fn has_lost_its_claim(view: &View<'_>, object: &Obj) -> bool {
    object.is(Type::VOLUME)
        && view.whole(object).is_ok_and(|whole| {
            volume::is_destroyed_on_release(&whole) && is_unclaimed(view, &whole)
        })
}

pub fn is_unclaimed(view: &View<'_>, volume: &Obj) -> bool {
    let named = volume::claim_ref(volume);
    let Some((namespace, name)) = named.namespace.zip(named.name) else {
        return false;
    };
    let claim = view.get(Type::CLAIM, Some(&namespace), &name);
    claim.is_ok_and(|claim| claim.is_none_or(|claim| !volume::is_bound_to(volume, &claim)))
}

/// A run that stopped early has left nothing behind of what it did not get to.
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
            RemainderReason::ClaimOf(set) => !is_there(set),
            RemainderReason::KeptByHelm | RemainderReason::Unserved(_) => true,
        }
}
