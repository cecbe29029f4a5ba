//! A finalizer that is doing its job: something still uses the object.

use super::strip;
use crate::api::{Json, Name, Obj, Type, pod};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command, PropagationPolicy};
use crate::text::some_of;

/// The object at fault is the user, such as the Pod that mounts a PVC.
pub struct InUse {
    /// The object that is in use.
    pub held: Obj,
    pub finalizer: Name,
    pub why: InUseReason,
}

pub enum InUseReason {
    Plain,
    /// A drain cannot evict the Pod. One PDB refuses when it allows no more disruptions, and
    /// several always do.
    Budgets(Vec<Obj>),
    /// A drain will not evict the Pod, because of the field at this pointer.
    NotToBeEvicted(&'static str),
}

impl Fault for InUse {
    fn code(&self) -> Code {
        Code::InUse
    }

    fn finalizer(&self) -> Option<&str> {
        Some(&self.finalizer)
    }

    fn deleted_by_hand(&self, user: &Obj) -> Option<Obj> {
        let is_running_pod = user.is(Type::POD) && !pod::is_finished(user);
        (matches!(self.why, InUseReason::Plain) && is_running_pod).then(|| user.clone())
    }

    fn explain(&self, user: &Obj) -> Explanation {
        let explanation = match &self.why {
            InUseReason::Plain => self.plain(user),
            InUseReason::Budgets(budgets) => {
                let (reason, advice) = match budgets.as_slice() {
                    [budget] => (
                        format!("the PDB {budget} allows no eviction"),
                        "add a healthy replica on another node, or relax the PDB",
                    ),
                    _ => (
                        format!(
                            "several PDBs select the Pod, which rules out any eviction: {}",
                            some_of(budgets, 3)
                        ),
                        "change the PDBs so that only one selects the Pod",
                    ),
                };
                Explanation::new(format!("the drain cannot evict {user}"))
                    .because(reason)
                    .remedy(
                        budgets.first().map(|budget| {
                            Remedy::manual(advice, Command::on("describe", budget, &[]))
                        }),
                    )
            }
            InUseReason::NotToBeEvicted(pointer) => {
                let mark = pointer
                    .rsplit('/')
                    .next()
                    .unwrap_or_default()
                    .replace("~1", "/");
                let advice =
                    "wait for the Pod to finish, or remove that mark if the Pod may be interrupted";
                Explanation::new(format!("the drain will not evict {user}"))
                    .because(format!("the Pod is marked {mark}"))
                    .remedy(Remedy::manual(advice, Command::on("describe", user, &[])))
            }
        };
        explanation.remedy(strip(&self.held, &self.finalizer, Level::Override))
    }
}

impl InUse {
    fn plain(&self, user: &Obj) -> Explanation {
        let kind = if self.held.is(Type::CLAIM) {
            "PVC"
        } else {
            &self.held.resource.kind
        };
        let explanation = Explanation::new(format!("{user} still uses the {kind}"));
        if user.is(Type::POD) && pod::is_finished(user) {
            let delete = vec![Change::Delete(PropagationPolicy::Background).to(user)];
            return explanation
                .because(format!(
                    "the Pod has finished, but {} stays until it is deleted",
                    self.finalizer
                ))
                .remedy(
                    Remedy::new(Level::Force, "delete the finished Pod", delete)
                        .losing("that Pod's logs are lost"),
                );
        }
        let is_pending = user.is(Type::CLAIM) && user.body().text("/status/phase") == "Pending";
        explanation
            .because(format!(
                "nobody is deleting {}, so {} stays",
                user.handle(),
                self.finalizer
            ))
            .because_of(is_pending.then_some("that PVC is still Pending"))
            .remedy(Self::stop_using(user, kind))
    }

    /// A delete is offered only for a Pod. Any other user may take data or a cloud resource along.
    fn stop_using(user: &Obj, kind: &str) -> Remedy {
        if !user.is(Type::POD) {
            // What has a controlling owner is a record of that owner's, and comes back or stops it.
            let subject = match user.controller() {
                Some(owner) => format!(
                    "the {} {}, which owns {},",
                    owner.kind,
                    owner.name,
                    user.handle()
                ),
                None => user.handle(),
            };
            let advice = format!(
                "delete {subject} if it is no longer needed, or make it stop using the {kind}"
            );
            return Remedy::manual(advice, Command::on("describe", user, &[]));
        }
        let risk = if user.controller().is_some() {
            format!("the Pod stops, and its replacement cannot start without the {kind}")
        } else {
            "the Pod stops, and nothing recreates it".to_owned()
        };
        Remedy::manual(
            format!("delete the Pod, if it no longer needs the {kind}"),
            Command::on("delete", user, &[]),
        )
        .losing(risk)
    }
}
