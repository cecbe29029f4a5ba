//! A finalizer that is doing its job: something still uses the object.

use super::strip;
use crate::api::{Name, Obj, Type, pod};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command, Policy};

/// At the user.
pub struct InUse {
    pub held: Obj,
    pub finalizer: Name,
}

impl Fault for InUse {
    fn code(&self) -> Code {
        Code::InUse
    }

    fn finalizer(&self) -> Option<&str> {
        Some(&self.finalizer)
    }

    fn explain(&self, user: &Obj) -> Explanation {
        let explanation = Explanation::new(format!("{user} still uses it"));
        let explanation = if user.is(Type::POD) && pod::is_finished(user) {
            let delete = vec![Change::Delete(Policy::Background).to(user)];
            explanation
                .because("the Pod has finished, but counts for as long as it exists")
                .remedy(Remedy::new(Level::Force, "delete the finished Pod", delete).losing("that Pod's logs"))
        } else {
            let advice = format!(
                "find out whether {user} is still needed; the deletion goes on once that is gone or uses another"
            );
            explanation
                .because(format!("{} is doing its job: nobody is deleting {user}", self.finalizer))
                .remedy(Remedy::manual(advice, Command::on("describe", user, &[])))
        };
        explanation.remedy(strip(&self.held, &self.finalizer, Level::Override))
    }
}
