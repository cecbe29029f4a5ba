//! kube-controller-manager has not done its part.

use crate::api::{Name, Obj, Time};
use crate::attribution::lease;
use crate::causes::{Code, Explanation, Fault, Remedy};
use crate::change::Command;

/// The object at fault is the blocked object, since kube-controller-manager is no object.
pub enum ControlPlaneStall {
    /// Its Lease has run out, and it has written nothing since.
    Stopped { lease: Obj, now: Time },
    /// Nothing else explains the wait. With its Lease, if that is fresh.
    Guessed {
        lease: Option<Obj>,
        now: Time,
        has_probed: bool,
    },
}

impl ControlPlaneStall {
    /// Also its name as a field manager.
    pub const LEASE: &str = "kube-controller-manager";
}

impl Fault for ControlPlaneStall {
    fn code(&self) -> Code {
        Code::ControlPlaneStalled
    }

    fn subject(&self, _: &Obj) -> Name {
        self.stops_everything().to_string().into()
    }

    fn stops_everything(&self) -> bool {
        matches!(self, Self::Stopped { .. })
    }

    fn rests_on_age(&self) -> bool {
        matches!(self, Self::Guessed { .. })
    }

    fn explain(&self, _: &Obj) -> Explanation {
        let check =
            "check kube-controller-manager and its log, or ask whoever runs the control plane";
        match self {
            Self::Stopped { lease, now } => Explanation::new(
                "kube-controller-manager is not running, and it is what finishes deletions",
            )
            .because(lease::describe(lease, *now))
            .remedy(Remedy::manual(
                check,
                Command::on("get", lease, &["-o", "yaml"]),
            )),
            Self::Guessed {
                lease,
                now,
                has_probed,
            } => {
                let admission = if *has_probed {
                    "ruled out by dry runs as your user: a webhook, a policy or the API server \
                     refusing"
                } else {
                    "not ruled out: a refusal by the server, as no dry run was made"
                };
                let running = lease.as_ref().map(|lease| {
                    format!(
                        "kube-controller-manager is running: {}",
                        lease::describe(lease, *now)
                    )
                });
                Explanation::new(
                    "no cause was found, so the control plane has probably not got \
                                  to it yet",
                )
                .because(
                    "ruled out: its finalizers, its dependents and all else that it \
                              waits for",
                )
                .because(admission)
                .because_of(running)
                .because(
                    "controllers back off after errors: a namespace's for up to 5 minutes, \
                         the garbage collector \
                         for up to 17",
                )
                .remedy(Remedy::advice(format!("wait; if it stays, {check}")))
            }
        }
    }
}
