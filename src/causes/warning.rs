//! What would hang or leak without holding a target, be collected by surprise, or take long.

use std::fmt;

use crate::api::volume::reclaim_policy;
use crate::api::{Name, Obj, OwnerRef, Span, Type};
use crate::causes::{Cause, Code};
use crate::change::Command;
use crate::text::{count, some_of};

/// Warnings that are not a cause met off a target's path.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumIter,
)]
#[strum(serialize_all = "kebab-case")]
pub enum WarningKind {
    VolumeDestroyed,
    SlowDeletion,
    CollectedBySurprise,
    BackendRemoved,
    ControllerRemoved,
    DeletionOrder,
    OlderThanItsHome,
    Leftover,
    Protected,
    NotNamed,
    NotBegun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WarningCode {
    Cause(Code),
    Notice(WarningKind),
}

impl fmt::Display for WarningCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cause(code) => code.fmt(f),
            Self::Notice(notice) => notice.fmt(f),
        }
    }
}

#[derive(Clone)]
pub struct Warning {
    pub object: Obj,
    pub concern: WarningDetail,
}

#[derive(Clone)]
pub enum WarningDetail {
    StaysBehind(Cause),
    NeverCollected(Cause),
    /// About a claim, with its volume if that could be read; or about a Released volume, with
    /// itself.
    VolumeDestroyed(Option<Obj>),
    LongGracePeriod(Span),
    /// Its owner is in another namespace.
    GoesWith(Obj),
    /// The garbage collector takes an owner for gone. `is_only_owner` says that it then deletes the
    /// object.
    Misnamed {
        reference: OwnerRef,
        mistake: OwnerRefMistake,
        is_only_owner: bool,
    },
    /// The cause that a registration will be.
    LosesBackend(Cause),
    GoesWithOperator(Obj),
    /// A deletion that is under way may take this before the object, which is still live, has been
    /// cleaned up.
    Overtaken(CleanUpNeed),
    /// The workload that serves its finalizer.
    LosesController(Obj),
    /// Its namespace or CRD.
    OlderThan(Obj),
    /// A temporary change, with the time until it expires.
    Leftover(Span),
    /// What a namespace that was forced away left behind.
    OrphanedObjects(Vec<Obj>),
    /// It must survive, and the deletion would take it.
    Protected(Protection),
    /// The deletion would take it, and nobody named it.
    NotNamed(UnnamedReason),
    /// Why a teardown leaves this target, where no cause and no other warning says so.
    NotBegun(String),
}

/// Why an object must survive.
#[derive(Clone, Copy)]
pub enum Protection {
    Label,
    Excepted,
    Excluded,
    /// One of the four namespaces that Kubernetes relies on.
    KubernetesOwn,
}

/// Why an object does not count as named by the request that takes it.
#[derive(Clone)]
pub enum UnnamedReason {
    /// It goes with this CRD, and no target is in its namespace.
    OfCrd(Obj),
    KeptByHelm,
    /// The name and the namespace of its Helm release.
    OfRelease(Name, Name),
    /// A selector or `--all` found it in one of Kubernetes' own namespaces.
    OfKubernetes,
}

#[derive(Clone)]
pub enum OwnerRefMistake {
    OtherNamespace(Obj),
    OtherObject(Obj),
    EarlierUid,
}

/// What an object's clean-up cannot do without.
#[derive(Clone)]
pub enum CleanUpNeed {
    /// A Secret, or another object that its spec names.
    Named {
        kind: Name,
        name: String,
    },
    Controller(Obj),
    /// The ServiceAccount, role or binding of this workload.
    RightsOf(Obj),
}

impl WarningDetail {
    pub fn about(self, object: &Obj) -> Warning {
        Warning {
            object: object.clone(),
            concern: self,
        }
    }
}

impl Warning {
    pub fn code(&self) -> WarningCode {
        WarningCode::Notice(match &self.concern {
            WarningDetail::StaysBehind(cause) | WarningDetail::NeverCollected(cause) => {
                return WarningCode::Cause(cause.code());
            }
            WarningDetail::OrphanedObjects(_) => {
                return WarningCode::Cause(Code::OrphanedByNamespace);
            }
            WarningDetail::VolumeDestroyed(_) => WarningKind::VolumeDestroyed,
            WarningDetail::LongGracePeriod(_) => WarningKind::SlowDeletion,
            WarningDetail::GoesWith(_) | WarningDetail::Misnamed { .. } => {
                WarningKind::CollectedBySurprise
            }
            WarningDetail::LosesBackend(_) => WarningKind::BackendRemoved,
            WarningDetail::GoesWithOperator(_) | WarningDetail::Overtaken(_) => {
                WarningKind::DeletionOrder
            }
            WarningDetail::LosesController(_) => WarningKind::ControllerRemoved,
            WarningDetail::OlderThan(_) => WarningKind::OlderThanItsHome,
            WarningDetail::Leftover(_) => WarningKind::Leftover,
            WarningDetail::Protected(_) => WarningKind::Protected,
            WarningDetail::NotNamed(_) => WarningKind::NotNamed,
            WarningDetail::NotBegun(_) => WarningKind::NotBegun,
        })
    }

    pub fn is(&self, notice: WarningKind) -> bool {
        self.code() == WarningCode::Notice(notice)
    }

    /// Sorts them, and leaves one for each code and object.
    pub fn tidy(warnings: &mut Vec<Self>) {
        warnings.sort_by_cached_key(|warning| (warning.code().to_string(), warning.object.clone()));
        warnings.dedup_by(|a, b| a.code() == b.code() && a.object == b.object);
    }

    /// The command that does what the summary advises. It returns once the object is gone.
    pub fn command(&self) -> Option<Command> {
        matches!(self.concern, WarningDetail::Overtaken(_))
            .then(|| Command::on("delete", &self.object, &["--ignore-not-found"]))
    }

    pub fn summary(&self) -> String {
        match &self.concern {
            WarningDetail::StaysBehind(cause) => {
                format!("would stay behind: {}", cause.explain().summary)
            }
            WarningDetail::NeverCollected(cause) => {
                format!("is never collected: {}", cause.explain().summary)
            }
            WarningDetail::VolumeDestroyed(Some(stored)) if stored.is(Type::SNAPSHOT_CONTENT) => {
                "its deletionPolicy is Delete, so the snapshot is destroyed; Retain would keep it"
                    .into()
            }
            WarningDetail::VolumeDestroyed(Some(volume)) if *volume == self.object => {
                "its reclaim policy is Delete, so the data is destroyed; Retain would keep it"
                    .into()
            }
            WarningDetail::VolumeDestroyed(Some(volume)) => {
                let policy = reclaim_policy(volume);
                format!(
                    "{volume} has the reclaim policy {policy}, so the data is destroyed; Retain would keep it"
                )
            }
            WarningDetail::VolumeDestroyed(None) => {
                "its volume could not be read; with the usual reclaim policy, the data is destroyed"
                    .into()
            }
            WarningDetail::LongGracePeriod(grace) => {
                format!("may take its whole grace period, {grace}, to stop")
            }
            WarningDetail::GoesWith(owner) => format!("goes too: it names {owner} as its owner"),
            WarningDetail::Misnamed {
                reference: OwnerRef { kind, name, .. },
                mistake,
                is_only_owner,
            } => {
                let mistake = match mistake {
                    OwnerRefMistake::OtherNamespace(owner) => {
                        format!("names {owner}, in another namespace")
                    }
                    OwnerRefMistake::OtherObject(owner) => {
                        format!("says {kind} {name}, and that UID belongs to {owner}")
                    }
                    OwnerRefMistake::EarlierUid => {
                        format!("has the UID of an earlier {kind} {name}")
                    }
                };
                let fate = if *is_only_owner {
                    "delete the object"
                } else {
                    "drop the reference"
                };
                format!("its ownerReference {mistake}, so the garbage collector will {fate}")
            }
            WarningDetail::LosesBackend(cause) => {
                format!(
                    "stays, and loses its backend; then {}",
                    cause.explain().summary
                )
            }
            WarningDetail::GoesWithOperator(operator) => {
                format!(
                    "is deleted along with its operator, {operator}; if that adds a finalizer, the delete may hang"
                )
            }
            WarningDetail::Overtaken(need) => {
                let need = match need {
                    CleanUpNeed::Named { kind, name } => format!("the {kind} {name}"),
                    CleanUpNeed::Controller(workload) => format!("its controller, {workload}"),
                    CleanUpNeed::RightsOf(workload) => {
                        format!("the rights of its controller, {workload}")
                    }
                };
                format!(
                    "its clean-up needs {need}, which may go too early once the deletion moves on; delete this object \
                     first, and let it finish"
                )
            }
            WarningDetail::LosesController(workload) => {
                format!("stays, and loses its controller, {workload}; deleting it later would hang")
            }
            WarningDetail::OlderThan(home) => {
                format!(
                    "is older than {home}: it was left behind when an earlier one was forced away"
                )
            }
            WarningDetail::Leftover(left) => {
                let what = if self.object.is(Type::NAMESPACE) {
                    "was made by a fix"
                } else {
                    "has a bypass that a fix put there"
                };
                let next = match left {
                    Span(1..) => format!("that fix may still be running, for {left} at most"),
                    _ => "that fix was killed; -A --fix --force undoes it".to_owned(),
                };
                format!("{what} for a short while; {next}")
            }
            WarningDetail::Protected(protection) => {
                let why = match protection {
                    Protection::Label => "it has the label why-stuck/protect=true",
                    Protection::Excepted => "--except names it",
                    Protection::Excluded => "--exclude names its type",
                    Protection::KubernetesOwn => "the cluster relies on it",
                };
                format!("would be deleted, and must stay: {why}")
            }
            WarningDetail::NotNamed(stranger) => {
                let why = match stranger {
                    UnnamedReason::OfCrd(crd) => format!("it goes with {crd}"),
                    UnnamedReason::KeptByHelm => {
                        "it is marked with helm.sh/resource-policy to be kept".to_owned()
                    }
                    UnnamedReason::OfRelease(name, namespace) => {
                        format!("it belongs to the release {name} in {namespace}")
                    }
                    UnnamedReason::OfKubernetes => {
                        "it is in one of Kubernetes' own namespaces".to_owned()
                    }
                };
                format!("would be deleted, and nobody named it: {why}")
            }
            WarningDetail::NotBegun(why) => why.clone(),
            WarningDetail::OrphanedObjects(ghosts) => {
                format!(
                    "it was forced away, and left {} behind: {}",
                    count(ghosts.len(), "object"),
                    some_of(ghosts, 3)
                )
            }
        }
    }
}
