//! What could not be read, and why. No conclusion rests on a gap.

use std::fmt;
use std::sync::Arc;

use crate::api::{Name, Obj, Resource, StaleApi};
use crate::snapshot::{Failure, Log, Query};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gap {
    pub what: GapSubject,
    pub why: GapReason,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GapSubject {
    Objects(Box<Query>),
    Object(Obj),
    /// Whatever else the cluster has.
    OtherObjects,
    /// A type that discovery does not list.
    Type(Name),
    /// The types of a group and version.
    Api(Name, Name),
    /// Whether an apiVersion and kind are served.
    Served(Name, Name),
    Field(Arc<Resource>, &'static str),
    DryRun(Arc<Resource>),
    /// Which object of a collection admission refuses.
    Refused(Arc<Resource>),
    Admission,
    /// How this webhook configuration or policy treats Kubernetes' own controllers.
    Exemptions(Obj),
    Log(Box<Log>),
    /// The Helm record in this Secret or ConfigMap.
    Release(Obj),
    /// The controller for this finalizer.
    Controller(Name),
    /// What a controller deletes in the cluster of this name.
    Cluster(Name),
    /// What holds this object.
    Holder(Obj),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum GapReason {
    #[strum(to_string = "{0}")]
    Failed(Failure),
    #[strum(to_string = "not in the files")]
    NotInFiles,
    #[strum(to_string = "the files may not hold them all")]
    PartlyInFiles,
    #[strum(to_string = "not in the snapshot")]
    NotInSnapshot,
    #[strum(to_string = "the release that saved the snapshot did not keep it")]
    NotKept,
    #[strum(to_string = "not read yet")]
    NotReadYet,
    #[strum(to_string = "that API does not answer")]
    ApiSilent,
    #[strum(to_string = "no version of it is served")]
    NotServed,
    #[strum(to_string = "it changed during the run")]
    Changed,
    #[strum(to_string = "--no-probe was given")]
    NoProbe,
    #[strum(to_string = "an aggregated API server might carry it out")]
    MightWrite,
    #[strum(to_string = "it refuses you, and judges by the caller")]
    JudgesByCaller,
    #[strum(to_string = "its delete does not finish, and no known cause fits")]
    NoKnownCause,
    #[strum(to_string = "it is another cluster; run this there too")]
    OtherCluster,
    /// In attribution's words.
    #[strum(to_string = "{0}")]
    OutOfSight(String),
}

impl GapSubject {
    pub fn because(self, why: GapReason) -> Gap {
        Gap { what: self, why }
    }
}

impl Gap {
    /// Files never show that they hold everything.
    pub fn beyond_the_dump() -> Self {
        GapSubject::OtherObjects.because(GapReason::NotInFiles)
    }

    pub fn of_silent(api: &StaleApi) -> Self {
        GapSubject::Api(api.group.clone(), api.version.clone()).because(GapReason::ApiSilent)
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let GapReason::Failed(failure) = &self.why {
            Some(failure)
        } else {
            None
        }
    }

    /// Whether the cluster might tell, and only the files do not.
    pub fn is_offline(&self) -> bool {
        matches!(
            self.why,
            GapReason::NotInFiles | GapReason::PartlyInFiles | GapReason::NotInSnapshot
        )
    }

    pub fn is_forbidden(&self) -> bool {
        self.failure().is_some_and(Failure::is_forbidden)
    }

    /// The one type that it concerns, if there is one.
    pub fn resource(&self) -> Option<&Arc<Resource>> {
        match &self.what {
            GapSubject::Objects(query) => Some(&query.resource),
            GapSubject::Field(resource, _)
            | GapSubject::DryRun(resource)
            | GapSubject::Refused(resource) => Some(resource),
            _ => None,
        }
    }
}

impl fmt::Display for GapSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects(query) => query.fmt(f),
            Self::Object(object) => object.fmt(f),
            Self::OtherObjects => f.write_str("other objects"),
            Self::Type(name) => name.fmt(f),
            Self::Api(group, version) => write!(f, "the types of {group}/{version}"),
            Self::Served(api_version, kind) => write!(f, "whether {api_version} {kind} is served"),
            Self::Field(resource, path) => {
                write!(f, "the field {path} of {}", resource.qualified())
            }
            Self::DryRun(resource) => write!(f, "a dry run on {}", resource.qualified()),
            Self::Refused(resource) => {
                write!(f, "which of the {} is refused", resource.qualified())
            }
            Self::Admission => f.write_str("whether admission lets the requests through"),
            Self::Exemptions(guard) => write!(
                f,
                "whether {guard} lets Kubernetes' own controllers through"
            ),
            Self::Log(log) => write!(f, "the log of pod/{} in {}", log.pod, log.namespace),
            Self::Release(holder) => write!(f, "the Helm record in {holder}"),
            Self::Controller(finalizer) => write!(f, "the controller for {finalizer}"),
            Self::Cluster(name) => write!(f, "what is deleted in the cluster {name}"),
            Self::Holder(object) => write!(f, "what holds {object}"),
        }
    }
}

/// Why there is no answer, as opposed to an answer that says "absent".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotAvailable {
    /// The read has been asked for; this pass of the analysis will be thrown away.
    Pending,
    Gap(Gap),
}

impl NotAvailable {
    pub fn into_gap(self) -> Option<Gap> {
        match self {
            Self::Gap(gap) => Some(gap),
            Self::Pending => None,
        }
    }
}

pub type Seen<T> = Result<T, NotAvailable>;

impl From<Gap> for NotAvailable {
    fn from(gap: Gap) -> Self {
        Self::Gap(gap)
    }
}
