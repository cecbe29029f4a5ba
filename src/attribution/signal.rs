//! Everything that counts for or against a workload as a finalizer's controller, with its weight.

use crate::api::{Obj, Resource};

/// How well a workload fits a name that the catalogue gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The name stands in one of the workload's names or programs.
    Within,
    /// The workload has the name behind a prefix, such as a Helm release's.
    Suffix,
    Exact,
}

pub enum Signal<'a> {
    CataloguedName { fit: Fit, project: &'a str },
    NamedAfterProject(&'a str),
    InProjectsNamespace(&'a str),
    AddedFinalizer(&'a str),
    CreatedWithFinalizer(&'a str),
    NamedAfterDriver { driver: &'a str, words: i32 },
    RunsSidecar,
    MayUpdateType(&'a Resource),
    NamedAfterFinalizer(&'a Resource, &'a str),
    MayUpdateRelatedGroup(&'a str),
    HoldsLease(&'a Obj),
    UnboundRole(&'a Obj),
    RoleOfSameName(&'a Obj),
    HasOtherRights(&'a Resource),
    InstalledWithCrd(String),
    MayUpdateObject,
    MayUpdateStatus,
    MayUpdateFinalizers,
    NamedAfterType,
    RunsAsManager,
    NamedLikeController,
    ReconcilingWebhook,
    NamedLikeHelper,
}

enum SignalStrength {
    /// A tie that a workload with other work is unlikely to have.
    Proof(String),
    /// Connects the workload with the finalizer, and so makes the workload a candidate.
    Tie(String),
    /// Only ranks candidates. A hint with a sentence is shown as evidence.
    Hint(Option<String>),
}

impl Signal<'_> {
    #[rustfmt::skip]
    fn row(&self) -> (i32, SignalStrength) {
        use SignalStrength::{Hint, Proof, Tie};
        let catalogued = |project| format!("it has the name that {project} gives its controller");
        match self {
            Self::CataloguedName { fit: Fit::Exact, project } => (7, Proof(catalogued(project))),
            Self::CataloguedName { fit: Fit::Suffix, project } => (6, Proof(catalogued(project))),
            Self::CataloguedName { fit: Fit::Within, project } => (4, Tie(catalogued(project))),
            Self::NamedAfterProject(project) => (2, Tie(format!("it is named after {project}"))),
            Self::InProjectsNamespace(project) => (1, Tie(format!("it is named after {project}"))),
            Self::AddedFinalizer(manager) => (4, Proof(format!("it wrote the finalizer, as {manager}"))),
            Self::CreatedWithFinalizer(manager) => (1, Tie(format!("it wrote the finalizer, as {manager}"))),
            Self::NamedAfterDriver { driver, words } => (2 * words, Tie(format!("it is named after the driver {driver}"))),
            Self::RunsSidecar => (5, Proof("it runs the sidecar that removes this finalizer".to_owned())),
            Self::MayUpdateType(of) => (4, Tie(format!("its ServiceAccount may update {}", of.qualified()))),
            Self::NamedAfterFinalizer(of, word) => (2, Tie(format!("it may update {}, and has {word} in its name", of.qualified()))),
            Self::MayUpdateRelatedGroup(group) => (3, Tie(format!("its ServiceAccount may update the API group {group}"))),
            Self::HoldsLease(lease) => (2, Proof(format!("it holds the Lease {}", lease.name))),
            Self::UnboundRole(role) => (4, Tie(format!("{role}, which nothing binds, is named after it and allows the update"))),
            Self::RoleOfSameName(role) => (4, Tie(format!("{role} is named after it and allows the update"))),
            Self::HasOtherRights(of) => (3, Tie(format!("it has other rights to write {}", of.qualified()))),
            Self::InstalledWithCrd(package) => (2, Hint(Some(format!("it came with the CRD, in {package}")))),
            Self::MayUpdateObject => (3, Hint(None)),
            Self::MayUpdateStatus => (1, Hint(None)),
            Self::MayUpdateFinalizers => (1, Hint(None)),
            Self::NamedAfterType => (2, Hint(None)),
            Self::RunsAsManager => (1, Hint(None)),
            Self::NamedLikeController => (1, Hint(None)),
            Self::ReconcilingWebhook => (3, Hint(None)),
            Self::NamedLikeHelper => (-4, Hint(None)),
        }
    }
}

/// The sum of one workload's signals.
#[derive(Default)]
pub struct Tally {
    pub points: i32,
    /// The part of the points that says who added the finalizer, which need not be who removes it.
    pub points_as_writer: i32,
    pub ties: usize,
    pub has_proof: bool,
    pub evidence: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, signal: Signal<'_>) {
        let (weight, role) = signal.row();
        self.points += weight;
        if matches!(
            signal,
            Signal::AddedFinalizer(_) | Signal::CreatedWithFinalizer(_) | Signal::RunsAsManager
        ) {
            self.points_as_writer += weight;
        }
        self.ties += usize::from(!matches!(role, SignalStrength::Hint(_)));
        self.has_proof |= matches!(role, SignalStrength::Proof(_));
        if let SignalStrength::Proof(sentence)
        | SignalStrength::Tie(sentence)
        | SignalStrength::Hint(Some(sentence)) = role
        {
            self.evidence.push(sentence);
        }
    }
}
