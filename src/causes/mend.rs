//! How to mend a chart or a change, so that a cause never comes about. Whoever reads this in a pull
//! request has files to edit, and no object to patch.

use super::{Cause, Code, Remedy};
use crate::api::is_kept_by_helm;

/// What deletes the objects that manifests name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// `kubectl delete`, or a GitOps tool whose application is deleted.
    Delete,
    /// `helm uninstall`.
    Uninstall,
    /// A GitOps tool or `kubectl apply --prune`, once a change has removed the manifests.
    Prune,
    /// `helm upgrade`, once a change has removed the templates.
    Upgrade,
}

impl Removal {
    pub fn is_by_helm(self) -> bool {
        matches!(self, Self::Uninstall | Self::Upgrade)
    }

    pub fn follows_a_change(self) -> bool {
        matches!(self, Self::Prune | Self::Upgrade)
    }
}

const HOOK: &str = "add a pre-delete hook: a Job that deletes the object and waits until it is \
                    gone, with the RBAC for that";
const WAVE: &str = "give the object a higher argocd.argoproj.io/sync-wave than what it needs, if \
                    Argo CD deletes it";
const OWN_RELEASE: &str = "move the object to a separate release, and delete that one first";
const OWN_CHANGE: &str =
    "remove the object in a change of its own, and what it needs in a later one";
const KEEP: &str = "mark the object with helm.sh/resource-policy=keep";
const GETS_NONE: &str = "say in a --catalogue file that this kind gets no finalizer, if that is so";

impl Cause {
    /// Replaces the remedies with changes to the manifests, if there are any for this cause.
    pub fn mend_in_manifests(&mut self, removal: Removal) {
        let advice = |advice: &[&str]| advice.iter().copied().map(Remedy::advice).collect();
        let has_no_controller = self.controllers().is_empty();
        self.mends = match self.code() {
            Code::ControllerMissing if has_no_controller => advice(&[
                "take the finalizer out of the manifest, unless it is meant to block a delete",
                "describe the finalizer in a --catalogue file, if its controller runs apart",
            ]),
            Code::ControllerMissing
            | Code::ControllerDown
            | Code::ControllerForbidden
            | Code::PrerequisiteMissing
            | Code::ConversionWebhookUnreachable => self.ways_to_go_first(removal),
            Code::WebhookUnreachable | Code::ApiserviceUnavailable => advice(&[
                "have it deleted along with its backend: it must be no hook, and not be kept",
                "move it and its backend to a separate release, and delete that one last",
            ]),
            Code::InUse if removal.follows_a_change() => {
                advice(&["stop using the object in the same change, or keep the object"])
            }
            Code::InUse => advice(&[
                "have its user deleted too. A hook needs the delete policy hook-succeeded",
                KEEP,
            ]),
            _ => Vec::new(),
        };
    }

    /// The ways in which the blocked object gets to go before what its deletion needs.
    fn ways_to_go_first(&self, removal: Removal) -> Vec<Remedy> {
        let ways: &[&str] = match removal {
            Removal::Delete => &[OWN_RELEASE, WAVE, HOOK],
            Removal::Uninstall => &[HOOK, OWN_RELEASE],
            Removal::Prune => &[OWN_CHANGE, WAVE],
            Removal::Upgrade => &[OWN_CHANGE],
        };
        let mut mends: Vec<Remedy> = ways.iter().copied().map(Remedy::advice).collect();
        if removal.is_by_helm() && is_kept_by_helm(&self.object) {
            mends.insert(
                0,
                Remedy::advice("keep the object's CRD and its namespace too"),
            );
        } else if removal.is_by_helm() {
            mends.push(Remedy::advice(KEEP).losing("it stays, and nothing cleans up after it"));
        }
        if self.code().blames_controller() && self.fault.finalizer().is_none() {
            mends.push(Remedy::advice(GETS_NONE));
        }
        mends
    }
}
