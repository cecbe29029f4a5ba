//! What the analysis concludes, as values: the causes that block a deletion, and the warnings.
//!
//! A rule of the model never writes a sentence. It makes a small value with the facts, which
//! implements `Fault`. The words and the remedies are made from those facts when a report is
//! printed.
//!
//! For example, the rule for a Pod finds that the Pod's Node is not responding. It blames
//! `PodFault::NodeSilent { node, .. }.at(pod)`, which is a `Cause`. `pod.rs` then gives that fault
//! its code (`node-unreachable`), its summary, its evidence and its remedy.
//!
//! `code.rs` has the codes, `explanation.rs` and `remedy.rs` what a fault is turned into, and
//! `warning.rs` the warnings. `mend.rs` has the advice for whoever writes manifests.
//! `leftover.rs` and `holding.rs` have what `--leftovers` lists, and `remote.rs` a cause in another
//! cluster. Each other file has one family of faults. CONTRIBUTING.md says how to add a cause.

mod admission;
mod backend;
mod code;
mod control_plane;
mod controller;
mod explanation;
mod halted;
mod holding;
mod hook;
mod in_use;
mod leftover;
mod mend;
mod namespace;
mod not_requested;
mod owners;
mod pod;
mod release;
mod remedy;
mod remote;
mod reservation;
mod storage;
mod warning;

use std::rc::Rc;

pub use self::admission::{AdmissionEvidence, AdmissionFault, ApiCall, Blocked, Obstacle};
pub use self::backend::{
    ApiUnavailable, BackendRemains, ConverterUnreachable, DeadBackend, Outage,
};
pub use self::code::{CauseClass, Code, QuoteSource};
pub use self::control_plane::ControlPlaneStall;
pub use self::controller::{Absence, ControllerFault, ControllerState, LostRight, Unserved, strip};
pub use self::explanation::{Evidence, EvidenceKind, Explanation};
pub use self::halted::{Halted, Pause};
pub use self::holding::Holding;
pub use self::hook::{HookFault, HookProgress};
pub use self::in_use::{InUse, InUseReason};
pub use self::leftover::{Leftover, LeftoverCode, LeftoverDetail, SkippedCleanUp};
pub use self::mend::Removal;
pub use self::namespace::{
    FinalizerMissing, OrphanRemoval, OrphanedObject, RemainingFinalizer, TooLarge,
    UndeletableNamespace,
};
pub use self::not_requested::NotRequested;
pub use self::owners::{
    BadReference, FlawedReferences, IntendedOwner, OwnerRefRepair, OwnershipCycle, Recreated,
};
pub use self::pod::{ForceDeleteObstacle, NodeSilence, PodFault};
pub use self::release::UninstallFault;
pub use self::remedy::{Level, Remedy};
pub use self::remote::RemoteCause;
pub use self::reservation::StaleReservation;
pub use self::storage::UnreadableInStorage;
pub use self::warning::{
    CleanUpNeed, OwnerRefMistake, Protection, UnnamedReason, Warning, WarningCode, WarningDetail,
    WarningKind,
};
use crate::api::{Name, Obj};
use crate::change::Action;

/// A cause is `Likely` if the evidence is strong and falls short of proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Certainty {
    Certain,
    Likely,
}

/// The facts of one cause. Only `code` and `explain` are required. The other methods are the
/// questions that the rest of the program asks about particular facts, and their defaults suit most
/// causes.
pub trait Fault: 'static {
    fn code(&self) -> Code;

    /// The words and the remedies. `object` is the object at fault.
    fn explain(&self, object: &Obj) -> Explanation;

    /// The few words beside the blocked object in the report's tree. Most causes use their code's.
    fn status(&self) -> String {
        self.code().status().to_owned()
    }

    /// What tells two causes with the same code apart, such as the name of a Node. Blocked objects
    /// with the same code, subject and finalizer are reported as one cause. By default, each object
    /// at fault is a cause of its own.
    fn subject(&self, object: &Obj) -> Name {
        object.uid.clone()
    }

    /// The finalizer that blocks the object, if one does.
    fn finalizer(&self) -> Option<&str> {
        None
    }

    /// The same for all the finalizers that one controller serves, so that one broken controller is
    /// one cause.
    fn finalizer_group(&self, _object: &Obj) -> Option<Name> {
        self.finalizer().map(Name::from)
    }

    /// Whether the fault blocks every deletion in the cluster, so that fixing it once fixes it for
    /// all objects.
    fn stops_everything(&self) -> bool {
        false
    }

    /// The workloads that may serve the finalizer, the best match first.
    fn controllers(&self) -> Vec<Obj> {
        Vec::new()
    }

    /// The workload that does not run, if starting it is what fixes the fault.
    fn workload_to_start(&self) -> Option<&Obj> {
        None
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

    /// The object that the first remedy or its next step deletes, if the reader is to run that by
    /// hand. A Node stands for its Pods. `object` is the object at fault.
    fn deleted_by_hand(&self, _object: &Obj) -> Option<Obj> {
        None
    }

    /// Makes the cause, with `object` as the object at fault.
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
            mends: Vec::new(),
            remote: None,
        }
    }
}

/// One reason why a deletion does not finish: a fault, and the one object at fault.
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
    /// What to change in the manifests. If there is anything, it replaces the fault's remedies,
    /// which are for a cluster.
    mends: Vec<Remedy>,
    /// Set if the true cause is in another cluster. `object` is then what it blocks in this one.
    pub remote: Option<Rc<RemoteCause>>,
}

impl Cause {
    pub fn code(&self) -> Code {
        self.fault.code()
    }

    /// The cause itself, or the one in another cluster that it stands for.
    pub fn root(&self) -> &Self {
        self.remote.as_ref().map_or(self, |remote| &remote.cause)
    }

    pub fn class(&self) -> CauseClass {
        self.code().class()
    }

    /// The workloads that may serve its finalizer, the best first.
    pub fn controllers(&self) -> Vec<Obj> {
        self.fault.controllers()
    }

    pub fn key(&self) -> CauseKey {
        CauseKey {
            code: self.code(),
            subject: self.fault.subject(&self.object),
            finalizer: self.fault.finalizer_group(&self.object),
            error: self.error.clone(),
        }
    }

    pub fn deleted_by_hand(&self) -> Option<Obj> {
        self.fault
            .deleted_by_hand(&self.object)
            .filter(|_| self.mends.is_empty())
    }

    pub fn explain(&self) -> Explanation {
        let mut explanation = self.fault.explain(&self.object).quoting(&self.quotes);
        if !self.mends.is_empty() {
            explanation.remedies.clone_from(&self.mends);
        }
        explanation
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

impl CauseKey {
    /// UIDs differ from cluster to cluster, so in a fleet it is the words that tell causes apart.
    pub fn by_words(&mut self, summary: &str) {
        self.subject = summary.into();
    }
}

/// Every code that `--ignore` and `--explain` take.
pub fn all_codes() -> impl Iterator<Item = String> {
    use strum::IntoEnumIterator;
    let mut seen = foldhash::HashSet::default();
    Code::iter()
        .map(|code| code.to_string())
        .chain(WarningKind::iter().map(|notice| notice.to_string()))
        .chain(LeftoverCode::iter().map(|code| code.to_string()))
        .filter(move |code| seen.insert(code.clone()))
}
