//! kube-controller-manager has not done its part.

use crate::api::{Name, Obj, Time};
use crate::attribution::lease;
use crate::causes::{Code, Explanation, Fault, Remedy};
use crate::change::Command;

/// At the held object.
pub struct Stall {
    pub lease: Option<Obj>,
    pub now: Time,
    /// Without this, it is only that nothing else explains the wait.
    pub is_stopped: bool,
}

impl Stall {
    pub const LEASE: &str = "kube-controller-manager";
}

impl Fault for Stall {
    fn code(&self) -> Code {
        Code::ControlPlaneStalled
    }

    fn subject(&self, _: &Obj) -> Name {
        self.is_stopped.to_string().into()
    }

    fn stops_everything(&self) -> bool {
        self.is_stopped
    }

    fn explain(&self, _: &Obj) -> Explanation {
        let summary = if self.is_stopped {
            "kube-controller-manager is not running, and it is what finishes deletions"
        } else {
            "nothing holds it, and the control plane has not acted yet"
        };
        let backs_off =
            "controllers back off after errors: a namespace's for up to 5 minutes, the garbage collector for up to 17";
        let look = Command::kubectl(["get", "lease", Self::LEASE, "-n", "kube-system", "-o", "yaml"]);
        Explanation::new(summary)
            .because_of(self.lease.as_ref().map(|held| lease::describe(held, self.now)))
            .because_of((!self.is_stopped).then_some(backs_off))
            .remedy(Remedy::manual(
                "check kube-controller-manager and its log, or ask whoever runs the control plane",
                look,
            ))
    }
}
