//! A finalizer that is doing its job: something still uses the object.

use super::strip;
use crate::api::{Json, Name, Obj, Type, pod};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command, PropagationPolicy};
use crate::text::some_of;

/// At the user.
pub struct InUse {
    pub held: Obj,
    pub finalizer: Name,
    pub why: InUseReason,
}

pub enum InUseReason {
    Plain,
    /// A drain cannot evict the Pod. One budget refuses when it is spent, and several always do.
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

    fn explain(&self, user: &Obj) -> Explanation {
        let explanation = match &self.why {
            InUseReason::Plain => self.plain(user),
            InUseReason::Budgets(budgets) => {
                let (reason, advice) = match budgets.as_slice() {
                    [budget] => (
                        format!("{budget} allows no eviction"),
                        "add a healthy replica elsewhere, or relax the budget",
                    ),
                    _ => (
                        format!(
                            "{} all select it, which rules out any eviction",
                            some_of(budgets, 3)
                        ),
                        "leave it only one budget",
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
                let advice = "find out whether the Pod may be interrupted; the drain goes on once it has finished or lost that mark";
                Explanation::new(format!("the drain will not evict {user}"))
                    .because(format!("it is marked {mark}"))
                    .remedy(Remedy::manual(advice, Command::on("describe", user, &[])))
            }
        };
        explanation.remedy(strip(&self.held, &self.finalizer, Level::Override))
    }
}

impl InUse {
    fn plain(&self, user: &Obj) -> Explanation {
        let explanation = Explanation::new(format!("{user} still uses it"));
        if user.is(Type::POD) && pod::is_finished(user) {
            let delete = vec![Change::Delete(PropagationPolicy::Background).to(user)];
            return explanation
                .because("the Pod has finished, but counts for as long as it exists")
                .remedy(
                    Remedy::new(Level::Force, "delete the finished Pod", delete)
                        .losing("that Pod's logs"),
                );
        }
        let advice = format!(
            "find out whether {user} is still needed; the deletion goes on once nothing uses this"
        );
        let is_pending = user.is(Type::CLAIM) && user.body().text("/status/phase") == "Pending";
        explanation
            .because(format!(
                "{} is doing its job: nobody is deleting {user}",
                self.finalizer
            ))
            .because_of(is_pending.then_some("the claim is still Pending"))
            .remedy(Remedy::manual(advice, Command::on("describe", user, &[])))
    }
}
