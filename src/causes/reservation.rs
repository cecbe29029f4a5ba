//! A ResourceClaim that is still reserved for a consumer which is gone.

use super::{Code, Explanation, Fault, Level, Remedy, strip};
use crate::api::{Name, Obj};
use crate::change::Command;

/// The object at fault is the ResourceClaim.
pub struct StaleReservation {
    /// As `resource.group/name`.
    pub consumer: String,
    pub finalizer: Name,
}

impl Fault for StaleReservation {
    fn code(&self) -> Code {
        Code::InUse
    }

    fn finalizer(&self) -> Option<&str> {
        Some(&self.finalizer)
    }

    fn status(&self) -> String {
        "reserved for an object that is gone".to_owned()
    }

    fn rests_on_age(&self) -> bool {
        true
    }

    fn explain(&self, claim: &Obj) -> Explanation {
        let summary = format!(
            "the ResourceClaim is still reserved for {}, which is gone",
            self.consumer
        );
        Explanation::new(summary)
            .because("Kubernetes ends only the reservations of Pods and PodGroups")
            .remedy(Remedy::manual(
                "take that entry out of status.reservedFor, if its devices are no longer used",
                Command::on("edit", claim, &["--subresource=status"]),
            ))
            .remedy(strip(claim, &self.finalizer, Level::Override))
    }
}
