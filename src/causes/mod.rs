//! What the analysis concludes, as values. Each family of causes has a file with its data, its words and its remedies.

mod admission;
mod backend;
mod control_plane;
mod controller;
mod hook;
mod in_use;
mod namespace;
mod not_requested;
mod owners;
mod pod;
mod remedy;
mod warning;

use std::any::Any;
use std::rc::Rc;

pub use self::admission::{AdmissionEvidence, AdmissionFault, ApiCall, Blocked, Obstacle};
pub use self::backend::{ApiUnavailable, BackendRemains, ConverterUnreachable, DeadBackend, Outage};
pub use self::control_plane::ControlPlaneStall;
pub use self::controller::{Absence, ControllerFault, ControllerState, LostRight, Pause, Unserved, strip};
pub use self::hook::{HookFault, HookProgress};
pub use self::in_use::{InUse, InUseReason};
pub use self::namespace::{
    FinalizerMissing, OrphanRemoval, OrphanedObject, RemainingFinalizer, TooLarge, UndeletableNamespace,
};
pub use self::not_requested::NotRequested;
pub use self::owners::{BadReference, FlawedReferences, IntendedOwner, OwnerRefRepair, OwnershipCycle, Recreated};
pub use self::pod::{ForceDeleteObstacle, NodeSilence, PodFault};
pub use self::remedy::{Level, Remedy};
pub use self::warning::{
    CleanUpNeed, OwnerRefMistake, Protection, UnnamedReason, Warning, WarningCode, WarningDetail, WarningKind,
};
use crate::api::{Name, Obj};

/// Each has a section in docs/causes.md and a live test of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    ControllerMissing,
    ControllerDown,
    ControllerForbidden,
    ControllerPaused,
    PrerequisiteMissing,
    ControllerNotFinishing,
    ControllerUnknown,
    OwnerRefUnresolvable,
    OwnerRefInvalidScope,
    OwnershipCycle,
    DependentsRecreated,
    ControlPlaneStalled,
    ApiserviceUnavailable,
    WebhookUnreachable,
    AdmissionDenied,
    UpdateRejected,
    ConversionWebhookUnreachable,
    InUse,
    NodeUnreachable,
    KubeletNotFinishing,
    NamespaceFinalizerMissing,
    OrphanedByNamespace,
    HookNotFinishing,
    GracePeriodRunning,
    DeletionNotRequested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Certainty {
    Certain,
    Likely,
}

/// What a cause means for the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CauseClass {
    /// It will not pass by itself.
    Fault,
    /// It may or may not; the analysis could not see.
    Undecided,
    /// It explains the wait, and nothing is wrong.
    Benign,
}

/// The facts of one cause. Rules make these, and never a sentence.
pub trait Fault: Any {
    fn code(&self) -> Code;

    /// `object` is the one at fault.
    fn explain(&self, object: &Obj) -> Explanation;

    /// With the code and the finalizer, this tells one cause from another. Objects that share all three are told once.
    fn subject(&self, object: &Obj) -> Name {
        object.uid.clone()
    }

    fn finalizer(&self) -> Option<&str> {
        None
    }

    /// Whether it stops every deletion of its kind, so that lifting it once lifts it for all.
    fn stops_everything(&self) -> bool {
        false
    }

    fn at(self, object: &Obj) -> Cause
    where
        Self: Sized,
    {
        Cause { object: object.clone(), fault: Rc::new(self), certainty: Certainty::Certain, quotes: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Cause {
    /// The one object at fault.
    pub object: Obj,
    pub fault: Rc<dyn Fault>,
    pub certainty: Certainty,
    /// What the cluster itself says, in conditions, Events and logs.
    pub quotes: Vec<String>,
}

impl Cause {
    pub fn code(&self) -> Code {
        self.fault.code()
    }

    pub fn data<T: Fault>(&self) -> Option<&T> {
        (&*self.fault as &dyn Any).downcast_ref()
    }

    pub fn class(&self) -> CauseClass {
        match self.code() {
            Code::GracePeriodRunning | Code::DeletionNotRequested => CauseClass::Benign,
            Code::ControllerUnknown => CauseClass::Undecided,
            _ => CauseClass::Fault,
        }
    }

    /// The workloads that may serve its finalizer, the best first.
    pub fn controllers(&self) -> Vec<Obj> {
        self.data::<ControllerFault>().map(ControllerFault::workloads).unwrap_or_default()
    }

    /// Equal for causes that differ only in the object that they hold.
    pub fn key(&self) -> CauseKey {
        (self.code(), self.fault.finalizer().map(Name::from), self.fault.subject(&self.object))
    }

    pub fn explain(&self) -> Explanation {
        self.fault.explain(&self.object).because_of(self.quotes.iter().cloned())
    }

    pub fn likely(self) -> Self {
        self.certain_if(false)
    }

    pub fn certain_if(mut self, certain: bool) -> Self {
        if !certain {
            self.certainty = Certainty::Likely;
        }
        self
    }
}

pub type CauseKey = (Code, Option<Name>, Name);

pub struct Explanation {
    /// Does not name the held object, so that all objects with one cause share it.
    pub summary: String,
    pub evidence: Vec<String>,
    /// Why the first line of the evidence holds.
    pub grounds: Vec<String>,
    /// The least harmful first.
    pub remedies: Vec<Remedy>,
}

impl Explanation {
    fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), evidence: Vec::new(), grounds: Vec::new(), remedies: Vec::new() }
    }

    fn because(self, evidence: impl Into<String>) -> Self {
        self.because_of([evidence])
    }

    fn because_of(mut self, evidence: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.evidence.extend(evidence.into_iter().map(Into::into));
        self
    }

    fn remedy(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        self.remedies.extend(remedy.into());
        self
    }
}

/// Every code that `--ignore` and `--explain` take.
pub fn all_codes() -> impl Iterator<Item = String> {
    use strum::IntoEnumIterator;
    Code::iter().map(|code| code.to_string()).chain(WarningKind::iter().map(|notice| notice.to_string()))
}
