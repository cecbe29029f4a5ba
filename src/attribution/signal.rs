//! Every signal that counts for or against a workload as a finalizer's controller, in one table
//! with its points and its sentence for the report.
//!
//! A signal is a proof, a connection or a hint. A workload needs at least one *connection*, which
//! is a signal that associates it with the finalizer, to be a candidate at all. A proof is a strong
//! connection. Hints only rank the candidates: many workloads are called `controller`, but among
//! two candidates the one with that name is the better.
//!
//! The sentences are printed below a line that names the workload, so "it" is that workload.

use crate::api::{Obj, Resource};

/// How well a workload fits a name that the catalogue gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The catalogue's name is part of one of the workload's names or programs.
    Within,
    /// The workload's name is the catalogue's with a prefix, such as a Helm release's name.
    Suffix,
    Exact,
}

/// One fact about a workload.
pub enum Signal<'a> {
    /// It has a name that the catalogue gives for the controller.
    CataloguedName {
        fit: Fit,
        project: &'a str,
    },
    NamedAfterProject(&'a str),
    InProjectsNamespace(&'a str),
    /// It is the field manager that added the finalizer to an existing object.
    AddedFinalizer(&'a str),
    /// It is the finalizer's field manager, but may only have copied the finalizer when it created
    /// the object.
    CreatedWithFinalizer(&'a str),
    /// Its names have this many of the distinctive words in the CSI driver's name.
    NamedAfterDriver {
        driver: &'a str,
        words: i32,
    },
    /// It runs the CSI sidecar that removes the finalizer.
    RunsSidecar,
    /// An RBAC rule that names the held object's custom type lets it update the object.
    MayUpdateType(&'a Resource),
    /// It may update this built-in type, and its name has this word of the finalizer.
    NamedAfterFinalizer(&'a Resource, &'a str),
    /// It may update this built-in type, is named after it, and has no API groups of its own.
    LooksAfterType(&'a Resource),
    /// It may write in another API group of the finalizer's project.
    MayUpdateRelatedGroup(&'a str),
    HoldsLease(&'a Obj),
    /// It is scaled to 0, and the controller's Lease in its namespace was given up.
    ReleasedLease(&'a Obj),
    /// A role with its name would allow the update, and has no binding.
    UnboundRole(&'a Obj),
    /// Like `UnboundRole`, where not all bindings could be read.
    RoleOfSameName(&'a Obj),
    /// It may not update the held object, but may write the type's status or finalizers, or the
    /// type in another namespace.
    HasOtherRights(&'a Resource),
    /// This Helm release or OLM package installed both it and the held object's CRD.
    InstalledWithCrd(String),
    MayUpdateObject,
    MayUpdateStatus,
    MayUpdateFinalizers,
    NamedAfterType,
    /// Its name or command is exactly the finalizer's field manager, even a plain one like
    /// `manager`.
    RunsAsManager,
    NamedLikeController,
    /// It is named like a webhook, and so is the finalizer's field manager.
    ReconcilingWebhook,
    NamedLikeHelper,
}

enum SignalStrength {
    /// A connection that a workload with other work is unlikely to have.
    Proof(String),
    /// Connects the workload with the finalizer, and so makes the workload a candidate.
    Connection(String),
    /// Only ranks candidates. A hint with a sentence is shown as evidence.
    Hint(Option<String>),
}

impl Signal<'_> {
    /// The signal's points, and its strength with the sentence for the report.
    fn weight(&self) -> (i32, SignalStrength) {
        use SignalStrength::{Connection, Hint, Proof};
        let catalogued = |project| format!("it has the name that {project} gives its controller");
        let named_after = |name| format!("it is named after {name}");
        let wrote = |manager| format!("it added the finalizer, as the field manager {manager}");
        match self {
            Self::CataloguedName { fit, project } => match fit {
                Fit::Exact => (7, Proof(catalogued(project))),
                Fit::Suffix => (6, Proof(catalogued(project))),
                Fit::Within => (4, Connection(catalogued(project))),
            },
            Self::NamedAfterProject(project) => (2, Connection(named_after(project))),
            Self::InProjectsNamespace(project) => (
                1,
                Connection(format!("its namespace is named after {project}")),
            ),
            Self::AddedFinalizer(manager) => (4, Proof(wrote(manager))),
            Self::CreatedWithFinalizer(manager) => (1, Connection(wrote(manager))),
            Self::NamedAfterDriver { driver, words } => (
                2 * words,
                Connection(format!("it is named after the driver {driver}")),
            ),
            Self::RunsSidecar => {
                let sentence = "it runs the sidecar that removes this finalizer";
                (5, Proof(sentence.to_owned()))
            }
            Self::MayUpdateType(resource) => {
                let sentence = format!("its ServiceAccount may update {}", resource.qualified());
                (4, Connection(sentence))
            }
            Self::NamedAfterFinalizer(resource, word) => {
                let resource = resource.qualified();
                let sentence = format!("it may update {resource}, and has {word} in its name");
                (2, Connection(sentence))
            }
            Self::LooksAfterType(resource) => {
                let resource = resource.qualified();
                let sentence = format!("it may update {resource}, and is named after them");
                (2, Connection(sentence))
            }
            Self::MayUpdateRelatedGroup(group) => {
                let sentence = format!("its ServiceAccount may update the API group {group}");
                (3, Connection(sentence))
            }
            Self::HoldsLease(lease) => (2, Proof(format!("it holds the Lease {}", lease.name))),
            Self::ReleasedLease(lease) => {
                let sentence = format!("the Lease {} beside it was given up", lease.name);
                (2, Proof(sentence))
            }
            Self::UnboundRole(role) => {
                let sentence = format!("{role} has its name and allows the update, but is unbound");
                (4, Connection(sentence))
            }
            Self::RoleOfSameName(role) => (
                4,
                Connection(format!("{role} has its name and allows the update")),
            ),
            Self::HasOtherRights(resource) => {
                let sentence = format!("it has some RBAC rights to write {}", resource.qualified());
                (3, Connection(sentence))
            }
            Self::InstalledWithCrd(package) => {
                let sentence = format!("{package} installed both it and the CRD");
                (2, Hint(Some(sentence)))
            }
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
    /// The number of connections, proofs included.
    pub connections: usize,
    pub has_proof: bool,
    /// Whether one of the connections is only the name of the workload's namespace.
    is_in_projects_namespace: bool,
    pub evidence: Vec<String>,
}

impl Tally {
    /// The number of connections that can confirm another. A namespace's name cannot, because all
    /// of a maker's products share the namespace.
    pub fn own_connections(&self) -> usize {
        self.connections - usize::from(self.is_in_projects_namespace)
    }

    pub fn add(&mut self, signal: Signal<'_>) {
        let (points, strength) = signal.weight();
        self.points += points;
        self.is_in_projects_namespace |= matches!(signal, Signal::InProjectsNamespace(_));
        if matches!(
            signal,
            Signal::AddedFinalizer(_) | Signal::CreatedWithFinalizer(_) | Signal::RunsAsManager
        ) {
            self.points_as_writer += points;
        }
        match strength {
            SignalStrength::Proof(sentence) => {
                self.has_proof = true;
                self.connections += 1;
                self.evidence.push(sentence);
            }
            SignalStrength::Connection(sentence) => {
                self.connections += 1;
                self.evidence.push(sentence);
            }
            SignalStrength::Hint(sentence) => self.evidence.extend(sentence),
        }
    }
}
