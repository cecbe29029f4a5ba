//! What a live controller does before it lets go: it needs some objects, and drains or deletes
//! others.

use crate::api::{Depth, Obj, Type};
use crate::attribution::Candidate;
use crate::catalogue::{self, Relation};
use crate::causes::ControllerState;
use crate::change::PropagationPolicy;
use crate::model::rules::{drain, requests};
use crate::model::{Deleter, Effect, Race, Rule, Scope, VerdictBuilder, WaitReason};
use crate::snapshot::{Filter, Query, Want};

/// The first thing that the clean-up needs and does not have.
pub fn lack(verdict: &mut VerdictBuilder<'_>, finalizer: &str) -> Option<ControllerState> {
    let (simulation, held) = (verdict.simulation, verdict.object());
    let mut lack = None;
    for link in catalogue::links(finalizer, &held.resource, Relation::Needs) {
        let followed = simulation.follow_link(held, link, Relation::Needs);
        verdict.add_gaps(followed.unseen);
        followed
            .found
            .iter()
            .for_each(|needed| verdict.needs(needed));
        let mut accounts = followed
            .found
            .iter()
            .filter(|needed| needed.is(Type::SERVICE_ACCOUNT));
        let without_rights = accounts.find_map(|account| lacks_rights(verdict, account));
        let field = |pointer: &str| {
            pointer
                .trim_start_matches('/')
                .replace('/', ".")
                .replace("~1", "/")
        };
        let absent = followed
            .ends
            .absent
            .first()
            .map(|named| ControllerState::Lacks {
                kind: named.kind().into(),
                name: named.name.to_string(),
                namespace: named.namespace.as_deref().unwrap_or_default().to_owned(),
                field: match &named.by {
                    (origin, pointer) if origin == held => field(pointer),
                    (origin, pointer) => format!("{} of {}", field(pointer), origin.handle()),
                },
                goes_with_it: false,
            });
        let gone = followed
            .found
            .iter()
            .find(|needed| simulation.is_gone(needed))
            .map(|needed| {
                simulation.name_race(Race::Prerequisite);
                let pointer = link.ends().last().and_then(|end| end.reference.as_ref());
                ControllerState::Lacks {
                    kind: needed.resource.kind.clone(),
                    name: needed.name.to_string(),
                    namespace: needed.namespace().unwrap_or_default().to_owned(),
                    field: pointer
                        .map(|pointer| field(pointer.as_str()))
                        .unwrap_or_default(),
                    goes_with_it: true,
                }
            });
        lack = lack.or(absent).or(gone).or(without_rights);
    }
    lack
}

/// A clean-up that runs as a ServiceAccount needs that account's RBAC as much as the account.
pub fn lacks_rights(verdict: &mut VerdictBuilder<'_>, account: &Obj) -> Option<ControllerState> {
    let (simulation, view) = (verdict.simulation, verdict.simulation.context.view);
    let rights = simulation
        .context
        .attributions
        .account(view, account.namespace()?, &account.name);
    if simulation.records_needs() {
        rights
            .rbac_objects(view)
            .iter()
            .for_each(|needed| verdict.needs(needed));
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

/// For a controller that cannot be seen: what is Terminating at the other ends shows that it is at
/// work. True if any is.
pub fn await_begun(verdict: &mut VerdictBuilder<'_>, finalizer: &str) -> bool {
    let (simulation, held) = (verdict.simulation, verdict.object());
    let links =
        catalogue::links(finalizer, &held.resource, Relation::Deletes).filter(|link| link.waits);
    for link in links.filter(|_| held.deletion.is_some()) {
        let ends = simulation.follow_link(held, link, Relation::Deletes).found;
        ends.iter()
            .filter(|end| end.deletion.is_some())
            .for_each(|end| verdict.wait(end, WaitReason::Deleted, Rule::Collect));
    }
    !verdict.is_clear()
}

/// Follows the links in their order, each once the one before is done. `is_due` says that the
/// controller has had its time: what it has not begun by then, it is not supposed to do. True if it
/// deletes something that is still live.
pub fn drain_and_delete(verdict: &mut VerdictBuilder<'_>, finalizer: &str, is_due: bool) -> bool {
    let (simulation, held) = (verdict.simulation, verdict.object());
    let mut has_work = false;
    for relation in [Relation::Drains, Relation::Deletes] {
        for link in catalogue::links(finalizer, &held.resource, relation) {
            let followed = simulation.follow_link(held, link, relation);
            verdict.add_gaps(followed.unseen);
            let stage = match relation {
                Relation::Drains => drain::stage(verdict, finalizer, link, &followed.found),
                _ => deletion(verdict, link, followed.found),
            };
            has_work |= stage.ends.iter().any(|end| end.deletion.is_none());
            if !stage.begin(verdict, is_due) {
                return false;
            }
            if !verdict.is_clear() {
                return has_work;
            }
        }
    }
    has_work
}

/// The objects that one link has the controller delete.
pub struct CleanUpStage {
    pub ends: Vec<Obj>,
    pub deleter: Deleter,
    pub link: WaitReason,
    pub waits: bool,
}

fn deletion(
    verdict: &mut VerdictBuilder<'_>,
    link: &'static catalogue::LinkSpec,
    ends: Vec<Obj>,
) -> CleanUpStage {
    let asked = verdict
        .seen(
            verdict
                .simulation
                .first_met(verdict.object(), &link.foreground_if),
        )
        .flatten();
    let policy = if link.foreground || asked.is_some() {
        PropagationPolicy::Foreground
    } else {
        PropagationPolicy::Background
    };
    CleanUpStage {
        ends,
        deleter: Deleter::Controller(policy),
        link: WaitReason::Deleted,
        waits: link.waits,
    }
}

impl CleanUpStage {
    /// False if the controller should have deleted these by now, and has not.
    fn begin(&self, verdict: &mut VerdictBuilder<'_>, is_due: bool) -> bool {
        let (simulation, delete) = (verdict.simulation, Rule::Delete(self.deleter));
        let mut unasked = Vec::new();
        for end in &self.ends {
            let is_deleting = simulation.is_deleting(end);
            if is_deleting && end.deletion.is_none() {
                verdict.excuse();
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
                unasked.push(end);
            }
        }
        // Argo CD, for one, deletes in waves, so the rest may be waiting for what is under way.
        if is_due && !verdict.is_excused() {
            return unasked.is_empty();
        }
        for end in unasked {
            if self.waits {
                verdict.wait(end, self.link, delete.clone());
            } else {
                verdict.set_off(end, self.link, delete.clone());
            }
        }
        true
    }
}

pub fn delete(verdict: &mut VerdictBuilder<'_>, policy: PropagationPolicy) {
    if !verdict.simulation.is_deleting(verdict.object()) {
        requests::DELETE.on(verdict.object()).check(verdict);
        verdict.then(Effect::delete(Some(policy)));
    }
}

/// The rule that needs no entry: a live controller waits for the object's own dependents that are
/// Terminating.
pub fn await_own_dependents(verdict: &mut VerdictBuilder<'_>, controller: Option<&Candidate>) {
    let (context, held) = (verdict.simulation.context, verdict.object());
    let (view, scope) = (context.view, Scope::below(held));
    // Only the types that the controller may have deleted are read, and not the whole namespace.
    let question = (
        controller.map(|controller| controller.workload.clone()),
        held.resource.group.clone(),
        scope.clone(),
    );
    if context.searched_below.borrow_mut().insert(question) {
        let may_delete = controller.map(Candidate::may_delete);
        let types = context.deletable_types().filter(|resource| {
            let is_sibling = resource.group == held.resource.group && !resource.is_built_in();
            (resource.namespaced || scope == Scope::Everywhere)
                && (is_sibling
                    || may_delete
                        .as_ref()
                        .is_some_and(|may_delete| may_delete(resource)))
        });
        for resource in types {
            view.query_any_version(
                &Query::new(resource, scope.namespace(), Filter::All),
                Depth::Cached,
                Want::Coverage,
            );
        }
    }
    // A dependent that was deleted a moment ago does not explain a long wait.
    let is_late = |dependent: &&Obj| {
        dependent
            .deletion_requested()
            .is_some_and(|time| context.is_too_long(view.now().since(time)))
    };
    for dependent in view
        .snapshot
        .dependents(&held.uid)
        .iter()
        .filter(is_late)
        .filter(|dependent| *dependent != held)
    {
        verdict.wait(dependent, WaitReason::OwnDependent, Rule::Collect);
    }
}
