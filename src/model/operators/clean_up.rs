//! The clean-up that a working controller does before it removes its finalizer.
//!
//! The catalogue's links say what that is: the objects that the controller needs, the Nodes that it
//! drains, and the objects that it deletes. For example, Flux needs the ServiceAccount that a
//! Kustomization names, and deletes the objects in its inventory.
//!
//! Throughout, `held` is the object that has the finalizer.

use super::{drain, remote};
use std::collections::BTreeMap;

use crate::api::{Obj, Type};
use crate::catalogue::{self, LinkSpec, Relation};
use crate::causes::ControllerState;
use crate::change::PropagationPolicy;
use crate::model::links::catalogued::Followed;
use crate::model::links::ends::NamedReference;
use crate::model::rules::requests;
use crate::model::{Deleter, Effect, Race, Rule, Simulation, VerdictBuilder, WaitReason};

/// The first thing that the clean-up needs, according to the catalogue, and does not have. It also
/// records every need in the verdict.
pub fn unmet_need(verdict: &mut VerdictBuilder<'_>, finalizer: &str) -> Option<ControllerState> {
    let (simulation, held) = (verdict.simulation, verdict.object());
    let mut first = None;
    for link in catalogue::links(finalizer, &held.resource, Relation::Needs) {
        let followed = simulation.follow_link(held, link, Relation::Needs);
        verdict.add_gaps(followed.unseen);
        for needed in &followed.found {
            verdict.needs(needed);
        }
        // Without an optional account the controller skips its clean-up, and needs no rights.
        let mut accounts = followed.found.iter().filter(|needed| {
            needed.is(Type::SERVICE_ACCOUNT) && !(link.optional && simulation.is_gone(needed))
        });
        let without_rights = accounts.find_map(|account| lacks_rights(verdict, account));
        if link.optional {
            first = first.or(without_rights);
            continue;
        }
        let absent = followed
            .ends
            .absent
            .first()
            .map(|named| lacks_absent(held, named));
        let gone = followed
            .found
            .iter()
            .find(|needed| simulation.is_gone(needed));
        if gone.is_some() {
            simulation.name_race(Race::Prerequisite);
        }
        let deleted = gone.map(|needed| lacks_deleted(link, needed));
        first = first.or(absent).or(deleted).or(without_rights);
    }
    first.or_else(|| lacks_type(verdict.simulation, held, finalizer))
}

/// A controller that uninstalls with Helm deletes nothing while one object's type is not served.
fn lacks_type(simulation: &Simulation<'_>, held: &Obj, finalizer: &str) -> Option<ControllerState> {
    let context = simulation.context;
    let links = catalogue::links(finalizer, &held.resource, Relation::Deletes);
    links.filter(|link| link.needs_types).find_map(|link| {
        let followed = simulation.follow_link(held, link, Relation::Deletes);
        // An uninstall that has sent its deletes may have removed the type's CRD itself.
        let may_be_finishing = held.deletion.is_some()
            && followed.found.iter().all(|end| end.deletion.is_some())
            && !(followed.found.is_empty() && context.is_overdue(held));
        if may_be_finishing {
            return None;
        }
        followed.ends.absent.iter().find_map(|named| {
            Some(ControllerState::Lacks {
                kind: "type".into(),
                name: named.unserved_type(context.view)?.to_owned(),
                namespace: String::new(),
                field: field_name(named.by.1),
                goes_with_it: false,
            })
        })
    })
}

/// The clean-up needs an object that does not exist in the snapshot.
fn lacks_absent(held: &Obj, named: &NamedReference) -> ControllerState {
    let (origin, pointer) = &named.by;
    let field = if origin == held {
        field_name(pointer)
    } else {
        format!("{} of {}", field_name(pointer), origin.handle())
    };
    ControllerState::Lacks {
        kind: named.kind().into(),
        name: named.name.to_string(),
        namespace: named.namespace.as_deref().unwrap_or_default().to_owned(),
        field,
        goes_with_it: false,
    }
}

/// The clean-up needs an object that the simulated deletion has taken away.
fn lacks_deleted(link: &'static LinkSpec, needed: &Obj) -> ControllerState {
    let pointer = link.ends().last().and_then(|end| end.reference.as_ref());
    ControllerState::Lacks {
        kind: needed.resource.kind.clone(),
        name: needed.name.to_string(),
        namespace: needed.namespace().unwrap_or_default().to_owned(),
        field: pointer
            .map(|pointer| field_name(pointer.as_str()))
            .unwrap_or_default(),
        goes_with_it: true,
    }
}

/// Turns the JSON pointer `/spec/secretRef` into `spec.secretRef`.
fn field_name(pointer: &str) -> String {
    pointer
        .trim_start_matches('/')
        .replace('/', ".")
        .replace("~1", "/")
}

/// Checks the RBAC of a ServiceAccount that a clean-up runs as. The clean-up fails if the account
/// has no binding, or if the deletion takes all its bindings or their roles.
pub fn lacks_rights(verdict: &mut VerdictBuilder<'_>, account: &Obj) -> Option<ControllerState> {
    let (simulation, view) = (verdict.simulation, verdict.simulation.context.view);
    let rights = simulation
        .context
        .attributions
        .account(view, account.namespace()?, &account.name);
    if simulation.records_needs() {
        for needed in rights.rbac_objects(view).iter() {
            verdict.needs(needed);
        }
    }
    let is_lost =
        |(binding, role): (&Obj, &Obj)| simulation.is_gone(binding) || simulation.is_gone(role);
    let go_with_it = rights.grants().next().is_some() && rights.grants().all(is_lost);
    if go_with_it {
        simulation.name_race(Race::Prerequisite);
    }
    (go_with_it || rights.has_no_binding()).then(|| ControllerState::AccountLacksRights {
        account: account.clone(),
        go_with_it,
    })
}

/// For a controller that cannot be seen: waits for the objects that it deletes and that are
/// Terminating already, since those show that it is at work. Returns true if there are any.
pub fn await_deletes_under_way(verdict: &mut VerdictBuilder<'_>, finalizer: &str) -> bool {
    let (simulation, held) = (verdict.simulation, verdict.object());
    let links =
        catalogue::links(finalizer, &held.resource, Relation::Deletes).filter(|link| link.waits);
    for link in links.filter(|_| held.deletion.is_some()) {
        let ends = simulation.follow_link(held, link, Relation::Deletes).found;
        for end in ends.iter().filter(|end| end.deletion.is_some()) {
            verdict.wait(end, WaitReason::Deleted, Rule::Collect);
        }
    }
    !verdict.is_clear()
}

/// Follows the links that drain and delete, in order, each once the one before it is done.
///
/// `is_due` says that the controller has had its time, so the simulation does not assume that it
/// will still send a delete that it has not sent. Returns true if the controller has yet to delete
/// some object that is live in the snapshot.
pub fn drain_and_delete(verdict: &mut VerdictBuilder<'_>, finalizer: &str, is_due: bool) -> bool {
    let (simulation, held) = (verdict.simulation, verdict.object());
    let mut has_work = false;
    for relation in [Relation::Drains, Relation::Deletes] {
        for link in catalogue::links(finalizer, &held.resource, relation) {
            let mut followed = simulation.follow_link(held, link, relation);
            if let Some(to) = followed.take_remote_link() {
                remote::CleanUpElsewhere {
                    finalizer,
                    link,
                    relation,
                    to,
                }
                .judge(verdict, is_due);
                if !verdict.is_clear() {
                    return has_work;
                }
                continue;
            }
            let stages = stages(verdict, finalizer, link, relation, &followed);
            let mut ends = stages.iter().flat_map(|stage| &stage.ends);
            has_work |= ends.any(|end| end.deletion.is_none());
            for stage in stages {
                if !stage.begin(verdict, is_due) {
                    return false;
                }
                if !verdict.is_clear() {
                    return has_work;
                }
            }
        }
    }
    has_work
}

/// What a link has the controller delete, in order.
pub(super) fn stages(
    verdict: &mut VerdictBuilder<'_>,
    finalizer: &str,
    link: &'static LinkSpec,
    relation: Relation,
    followed: &Followed,
) -> Vec<CleanUpStage> {
    verdict.add_gaps(followed.unseen.iter().cloned());
    match relation {
        Relation::Drains => vec![drain::stage(verdict, finalizer, link, followed)],
        _ => deletions(verdict, link, followed),
    }
}

/// The objects that one link has the controller delete.
pub struct CleanUpStage {
    /// The objects to delete.
    pub ends: Vec<Obj>,
    pub deleter: Deleter,
    pub link: WaitReason,
    /// Whether the controller keeps its finalizer until they are gone.
    pub waits: bool,
}

/// The stages of one `deletes` link: one for each wave, the highest first.
fn deletions(
    verdict: &mut VerdictBuilder<'_>,
    link: &'static LinkSpec,
    followed: &Followed,
) -> Vec<CleanUpStage> {
    let simulation = verdict.simulation;
    let policy = verdict.seen(simulation.policy_of_link(verdict.object(), link));
    let stage = |ends| CleanUpStage {
        ends,
        deleter: Deleter::Controller(policy.unwrap_or(PropagationPolicy::Background)),
        link: WaitReason::Deleted,
        waits: link.waits,
    };
    let mut waves: BTreeMap<i64, Vec<Obj>> = BTreeMap::new();
    for end in &followed.found {
        let wave = verdict.seen(simulation.context.wave_of(end, link));
        waves
            .entry(wave.unwrap_or(0))
            .or_default()
            .push(end.clone());
    }
    let mut stages = Vec::new();
    if link.waits_for_terminating {
        let terminating = followed
            .ends
            .found
            .iter()
            .filter(|end| simulation.is_deleting(end));
        stages.push(stage(terminating.cloned().collect()));
    }
    stages.extend(waves.into_values().rev().map(stage));
    stages
}

impl CleanUpStage {
    /// Adds the stage's deletes and waits to the verdict. Returns false if the controller should
    /// have sent these deletes by now, and has not.
    fn begin(&self, verdict: &mut VerdictBuilder<'_>, is_due: bool) -> bool {
        let simulation = verdict.simulation;
        let delete = Rule::Delete(self.deleter);
        let mut unsent = Vec::new();
        for end in &self.ends {
            let is_deleting = simulation.is_deleting(end);
            if is_deleting && end.deletion.is_none() {
                verdict.mark_unblocked();
            }
            // Even a controller that waits for nothing tries a refused delete again.
            let holds = if is_deleting {
                self.waits
            } else {
                !simulation.judge(&delete.clone().on(end)).is_clear()
            };
            if holds {
                verdict.wait(end, self.link, delete.clone());
            } else if !is_deleting {
                unsent.push(end);
            }
        }
        // The controller is late, so do not send the remaining deletes for it. If some objects are
        // Terminating, the verdict still waits for those, as the rest may be waiting their turn.
        if is_due && !verdict.is_marked_unblocked() {
            return unsent.is_empty();
        }
        for end in unsent {
            if self.waits {
                verdict.wait(end, self.link, delete.clone());
            } else {
                verdict.delete_without_waiting(end, self.link, delete.clone());
            }
        }
        true
    }
}

/// The rule for a delete that an operator sends.
pub fn delete(verdict: &mut VerdictBuilder<'_>, policy: PropagationPolicy) {
    if !verdict.simulation.is_deleting(verdict.object()) {
        requests::DELETE.on(verdict.object()).check(verdict);
        verdict.then(Effect::delete(Some(policy)));
    }
}
