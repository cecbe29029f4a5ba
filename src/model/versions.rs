//! Behaviour that differs between versions of Kubernetes, up to 1.37. A rule asks, for example,
//! `context.has(Since::PODS_GO_FIRST)`.

use crate::model::Context;

/// The minor version from which a behaviour is on by default.
#[derive(Clone, Copy)]
pub struct Since(u32);

impl Since {
    /// The out-of-service taint hands a Node's Pods to the Pod collector.
    pub const OUT_OF_SERVICE_TAINT: Self = Self(26);
    /// Webhooks accept `matchConditions`, which a bypass needs.
    pub const MATCH_CONDITIONS: Self = Self(28);
    /// The Job controller leaves alone the Pods that another kind of controller owns.
    pub const STRICT_JOB_CONTROLLER: Self = Self(31);
    /// The garbage collector carries on without a type that it cannot list.
    pub const TOLERANT_COLLECTOR: Self = Self(32);
    /// A namespace's Pods go before its other content.
    pub const PODS_GO_FIRST: Self = Self(33);
    /// An object whose namespace is gone can be updated.
    pub const UPDATES_WITHOUT_NAMESPACE: Self = Self(37);
    /// Webhooks and policies can come from files on the API server, and the API does not list
    /// those.
    pub const ADMISSION_FROM_FILES: Self = Self(37);
}

impl Context<'_> {
    /// Whether the server has this behaviour. A server of unknown version counts as a current one.
    pub(in crate::model) fn has(&self, since: Since) -> bool {
        self.view.discovery().is_at_least(since.0)
    }

    /// As `has`, but false if the version is unknown. For a behaviour that costs extra requests.
    pub(in crate::model) fn surely_has(&self, since: Since) -> bool {
        self.view.discovery().minor.is_some() && self.has(since)
    }
}
