//! What the analysis concludes, as values. Each family of causes has a file with its data, its
//! words and its remedies.

mod admission;
mod backend;
mod code;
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

use std::rc::Rc;

pub use self::admission::{AdmissionEvidence, AdmissionFault, ApiCall, Blocked, Obstacle};
pub use self::backend::{
    ApiUnavailable, BackendRemains, ConverterUnreachable, DeadBackend, Outage,
};
pub use self::code::{CauseClass, Code, QuoteSource};
pub use self::control_plane::ControlPlaneStall;
pub use self::controller::{
    Absence, ControllerFault, ControllerState, LostRight, Pause, Unserved, strip,
};
pub use self::hook::{HookFault, HookProgress};
pub use self::in_use::{InUse, InUseReason};
pub use self::namespace::{
    FinalizerMissing, OrphanRemoval, OrphanedObject, RemainingFinalizer, TooLarge,
    UndeletableNamespace,
};
pub use self::not_requested::NotRequested;
pub use self::owners::{
    BadReference, FlawedReferences, IntendedOwner, OwnerRefRepair, OwnershipCycle, Recreated,
};
pub use self::pod::{ForceDeleteObstacle, NodeSilence, PodFault};
pub use self::remedy::{Level, Remedy};
pub use self::warning::{
    CleanUpNeed, OwnerRefMistake, Protection, UnnamedReason, Warning, WarningCode, WarningDetail,
    WarningKind,
};
use crate::api::{Name, Obj};
use crate::change::Action;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Certainty {
    Certain,
    Likely,
}

/// The facts of one cause. Rules make these, and never a sentence.
pub trait Fault: 'static {
    fn code(&self) -> Code;

    /// `object` is the one at fault.
    fn explain(&self, object: &Obj) -> Explanation;

    /// With the code and the finalizer, this tells one cause from another. Objects that share all
    /// three are told once.
    fn subject(&self, object: &Obj) -> Name {
        object.uid.clone()
    }

    fn finalizer(&self) -> Option<&str> {
        None
    }

    /// The same for all the finalizers that one controller serves, so that one broken controller is
    /// one cause.
    fn finalizer_group(&self, _object: &Obj) -> Option<Name> {
        self.finalizer().map(Name::from)
    }

    /// Whether it stops every deletion of its kind, so that lifting it once lifts it for all.
    fn stops_everything(&self) -> bool {
        false
    }

    /// The workloads that may serve the finalizer, the best match first.
    fn controllers(&self) -> Vec<Obj> {
        Vec::new()
    }

    /// For a cycle of waits: the write that breaks it. No single task of the model is blocked by a
    /// cycle.
    fn cycle_breaker(&self) -> Option<&Action> {
        None
    }

    /// Whether it is only inferred from how long the deletion has taken.
    fn rests_on_age(&self) -> bool {
        false
    }

    /// Whether the object is a dependent that has outlived its owner, so that nobody's delete is
    /// waiting for it.
    fn is_leaked_dependent(&self) -> bool {
        false
    }

    /// The name of an object that the controller needs and lacks. The cause is certain if the
    /// controller names it too.
    fn missing_prerequisite(&self) -> Option<&str> {
        None
    }

    /// What the controller needs for its clean-up, if the same deletion takes that away.
    fn need_deleted_too_early(&self) -> Option<CleanUpNeed> {
        None
    }

    fn at(self, object: &Obj) -> Cause
    where
        Self: Sized,
    {
        Cause {
            object: object.clone(),
            fault: Rc::new(self),
            certainty: Certainty::Certain,
            quotes: Vec::new(),
            error: None,
        }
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
    /// What a working controller says is wrong with this object, without names and numbers. Objects
    /// with different errors have different causes.
    pub error: Option<Name>,
}

impl Cause {
    pub fn code(&self) -> Code {
        self.fault.code()
    }

    pub fn class(&self) -> CauseClass {
        self.code().class()
    }

    /// The workloads that may serve its finalizer, the best first.
    pub fn controllers(&self) -> Vec<Obj> {
        self.fault.controllers()
    }

    /// Equal for causes that differ only in the object that they hold.
    pub fn key(&self) -> CauseKey {
        CauseKey {
            code: self.code(),
            subject: self.fault.subject(&self.object),
            finalizer: self.fault.finalizer_group(&self.object),
            error: self.error.clone(),
        }
    }

    pub fn explain(&self) -> Explanation {
        self.fault
            .explain(&self.object)
            .because_of(self.quotes.iter().cloned())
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

/// Equal for causes that differ only in the object that they block. The report tells those as one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CauseKey {
    pub code: Code,
    subject: Name,
    finalizer: Option<Name>,
    error: Option<Name>,
}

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
        Self {
            summary: summary.into(),
            evidence: Vec::new(),
            grounds: Vec::new(),
            remedies: Vec::new(),
        }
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
    Code::iter()
        .map(|code| code.to_string())
        .chain(WarningKind::iter().map(|notice| notice.to_string()))
}
