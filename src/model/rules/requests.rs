//! The requests that each party to a deletion sends. Admission can refuse any of them.
//!
//! Each constant is one job of one controller, and its comment names the upstream function. A rule
//! checks it with, for example, `CLAIM_RELEASE.on(claim).check(verdict)`. Admission sees a PATCH as
//! an update.

use crate::causes::ApiCall;
use ApiCall::{Delete, DeleteCollection, Finalize, Update, UpdateStatus};
use OnFailure::{CarriesOn, Stops};
use Sender::{ApiServer, Caller, Controller, Kubelet, ThirdParty};

/// The requests with which one party does one job on one object, in order.
pub struct Requests {
    pub by: Sender,
    calls: &'static [(ApiCall, OnFailure)],
}

/// Who sends a request. A webhook or a policy may treat senders differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    /// Whoever runs this program, and so also whoever makes its dry runs.
    Caller,
    /// A part of kube-controller-manager, by the name of its ServiceAccount in kube-system.
    Controller(&'static str),
    ApiServer,
    Kubelet,
    ThirdParty,
}

/// What the sender does if a request is refused.
#[derive(PartialEq, Eq)]
enum OnFailure {
    Stops,
    CarriesOn,
}

impl Requests {
    /// The calls without which the job is never done.
    pub fn needed(&self) -> impl Iterator<Item = ApiCall> {
        self.calls
            .iter()
            .filter(|(_, on_failure)| *on_failure == Stops)
            .map(|(call, _)| *call)
    }
}

const fn row(by: Sender, calls: &'static [(ApiCall, OnFailure)]) -> Requests {
    Requests { by, calls }
}

const COLLECTOR: Sender = Controller("generic-garbage-collector");
const NAMESPACES: Sender = Controller("namespace-controller");
const JOBS: Sender = Controller("job-controller");
const POD_COLLECTOR: Sender = Controller("pod-garbage-collector");
const RESOURCE_CLAIMS: Sender = Controller("resource-claim-controller");

pub const USERS_DELETE: Requests = row(Caller, &[(Delete, Stops)]);
pub const USERS_UPDATE: Requests = row(Caller, &[(Update, Stops)]);
pub const USERS_FINALIZE: Requests = row(Caller, &[(Finalize, Stops)]);

/// An operator removes its finalizer.
pub const UPDATE: Requests = row(ThirdParty, &[(Update, Stops)]);
/// An operator deletes the other end of a link.
pub const DELETE: Requests = row(ThirdParty, &[(Delete, Stops)]);
/// An operator removes its entry from a Namespace's `spec.finalizers`.
pub const FINALIZE: Requests = row(ThirdParty, &[(Finalize, Stops)]);

/// `attemptToDeleteItem`, on a dependent that has no owner left.
pub const COLLECTOR_DELETE: Requests = row(COLLECTOR, &[(Delete, Stops)]);
/// `attemptToDeleteItem` and `orphanDependents`, which patch references out, and `removeFinalizer`.
pub const COLLECTOR_PATCH: Requests = row(COLLECTOR, &[(Update, Stops)]);

/// `deleteAllContent`.
pub const NAMESPACE_DELETE_CONTENT: Requests = row(NAMESPACES, &[(DeleteCollection, Stops)]);
/// `deleteAllContent`, which only logs a failure to write the conditions, and `finalizeNamespace`.
pub const NAMESPACE_FINISH: Requests =
    row(NAMESPACES, &[(UpdateStatus, CarriesOn), (Finalize, Stops)]);

/// The CRD finalizer's `sync`. It sends this before it deletes any instance, and again to remove
/// its finalizer.
pub const CRD_STATUS: Requests = row(ApiServer, &[(UpdateStatus, Stops)]);

/// `processPVC`.
pub const CLAIM_RELEASE: Requests =
    row(Controller("pvc-protection-controller"), &[(Update, Stops)]);
/// `syncVolume`, which marks a volume as Released once its claim is gone.
pub const VOLUME_UNBIND: Requests = row(
    Controller("persistent-volume-binder"),
    &[(UpdateStatus, Stops)],
);
/// `processPV`.
pub const VOLUME_RELEASE: Requests =
    row(Controller("pv-protection-controller"), &[(Update, Stops)]);
/// `processVAC`.
pub const ATTRIBUTES_CLASS_RELEASE: Requests = row(
    Controller("volumeattributesclass-protection-controller"),
    &[(Update, Stops)],
);
/// `removeServiceCIDRFinalizerIfNeeded`.
pub const SERVICE_CIDR_RELEASE: Requests =
    row(Controller("service-cidrs-controller"), &[(Update, Stops)]);
/// `syncClaim`, on a claim that is still reserved.
pub const RESOURCE_CLAIM_UNRESERVE: Requests = row(RESOURCE_CLAIMS, &[(UpdateStatus, Stops)]);
/// `syncClaim`.
pub const RESOURCE_CLAIM_RELEASE: Requests = row(RESOURCE_CLAIMS, &[(Update, Stops)]);
/// `processPodGroup`.
pub const POD_GROUP_RELEASE: Requests = row(
    Controller("podgroup-protection-controller"),
    &[(Update, Stops)],
);

/// `flushUncountedAndRemoveFinalizers`, on the Job: a Pod is counted before it is let go.
pub const JOB_COUNT: Requests = row(JOBS, &[(UpdateStatus, Stops)]);
/// `removeTrackingFinalizerFromPods`, on the Pod.
pub const JOB_RELEASE: Requests = row(JOBS, &[(Update, Stops)]);

/// `markFailedAndDeletePodWithCondition`, on a Pod whose phase is not final.
pub const POD_COLLECTOR_FAIL: Requests = row(POD_COLLECTOR, &[(UpdateStatus, Stops)]);
/// `markFailedAndDeletePodWithCondition`.
pub const POD_COLLECTOR_DELETE: Requests = row(POD_COLLECTOR, &[(Delete, Stops)]);

/// The status manager's `syncPod`, which reports the final phase.
pub const KUBELET_STATUS: Requests = row(Kubelet, &[(UpdateStatus, Stops)]);
/// `syncPod`, once `canBeDeleted`.
pub const KUBELET_DELETE: Requests = row(Kubelet, &[(Delete, Stops)]);
