//! Gaps: things that could not be read, each with the reason.
//!
//! A gap is not the same as "absent". If the user may not list Deployments, the program must not
//! conclude that a controller is missing. It reports the gap, and no conclusion rests on it.

use std::fmt;
use std::sync::Arc;

use crate::api::{Name, Obj, Resource, StaleApi};
use crate::snapshot::{Failure, Filter, Log, Query, RemoteLink};

/// Something that could not be read. The JSON report prints the two parts, and the text report
/// prints [`Gap::sentence`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gap {
    pub what: GapSubject,
    pub why: GapReason,
}

/// What could not be read or found out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GapSubject {
    Objects(Box<Query>),
    Object(Obj),
    /// Whatever else the cluster has.
    OtherObjects,
    /// A type that discovery does not list.
    Type(Name),
    /// The types of this group and version.
    Api(Name, Name),
    /// Whether this apiVersion and kind are served.
    Served(Name, Name),
    /// A field of this type's objects, as a JSON pointer.
    Field(Arc<Resource>, &'static str),
    /// Whether a write to this type would be accepted.
    DryRun(Arc<Resource>),
    /// Which object of a collection admission refuses.
    Refused(Arc<Resource>),
    /// Whether admission would allow the requests that the deletion needs.
    Admission,
    /// How this webhook configuration or policy treats Kubernetes' own controllers.
    Exemptions(Obj),
    Log(Box<Log>),
    /// The Helm record in this Secret or ConfigMap.
    Release(Obj),
    /// The controller for this finalizer.
    Controller(Name),
    /// What a controller deletes in another cluster.
    Cluster(Box<RemoteLink>),
    /// Something in the cluster of this context, into which a deletion was followed.
    Elsewhere(Name, Box<GapSubject>),
    /// What blocks the deletion of this object.
    Blocker(Obj),
    /// The journal of an earlier run, or their folder, by its path.
    Journal(String),
}

/// Why something could not be read or found out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum GapReason {
    #[strum(to_string = "{0}")]
    Failed(Failure),
    #[strum(to_string = "not in the files")]
    NotInFiles,
    #[strum(to_string = "the files may be incomplete")]
    PartlyInFiles,
    /// The files have the list already, so fetching it again would add nothing.
    #[strum(to_string = "files can show no more; only the cluster can settle it")]
    BeyondFiles,
    #[strum(to_string = "not in the snapshot")]
    NotInSnapshot,
    /// The snapshot was saved by a version of this program that had not declared the field.
    #[strum(to_string = "the version that saved the snapshot did not keep this field")]
    NotKept,
    #[strum(to_string = "not read yet")]
    NotReadYet,
    /// The type's API did not answer discovery.
    #[strum(to_string = "that API does not answer")]
    ApiSilent,
    #[strum(to_string = "its CRD serves no version")]
    NotServed,
    #[strum(to_string = "it changed during the run")]
    Changed,
    #[strum(to_string = "--no-probe was given")]
    NoProbe,
    /// The dry run was not sent, because it might not stay a dry run.
    #[strum(to_string = "an aggregated API server might ignore dryRun and really write")]
    MightWrite,
    /// The user's dry run was denied, which says nothing of Kubernetes' own controllers.
    #[strum(to_string = "it denies your request, but may treat other users differently")]
    JudgesByCaller,
    #[strum(to_string = "its delete does not finish, and no known cause fits")]
    NoKnownCause,
    #[strum(to_string = "no context is known for it; name one with --remote NAME=CONTEXT")]
    NoContext,
    /// A reason that the caller has put in words, such as why attribution cannot find a controller.
    #[strum(to_string = "{0}")]
    OutOfSight(String),
}

impl GapSubject {
    pub fn because(self, why: GapReason) -> Gap {
        Gap { what: self, why }
    }

    /// Whether its text is a question, such as "whether ...", and not the name of something.
    fn is_question(&self) -> bool {
        match self {
            Self::Elsewhere(_, what) => what.is_question(),
            Self::Served(..)
            | Self::Refused(_)
            | Self::Admission
            | Self::Exemptions(_)
            | Self::Cluster(_)
            | Self::Blocker(_) => true,
            Self::Objects(_)
            | Self::Object(_)
            | Self::OtherObjects
            | Self::Type(_)
            | Self::Api(..)
            | Self::Field(..)
            | Self::DryRun(_)
            | Self::Log(_)
            | Self::Release(_)
            | Self::Journal(_)
            | Self::Controller(_) => false,
        }
    }

    /// What the program tried to do, as words that follow "could not".
    fn action(&self) -> String {
        let verb = match self {
            Self::Elsewhere(context, what) => return format!("{} on {context}", what.action()),
            Self::Objects(query) if matches!(query.filter, Filter::Name(_)) => "get",
            Self::Object(_) => "get",
            Self::Objects(_) | Self::OtherObjects | Self::Type(_) | Self::Api(..) => "list",
            Self::Field(..) | Self::Log(_) | Self::Journal(_) | Self::Release(_) => "read",
            Self::DryRun(_) => "do",
            Self::Controller(_) => "find",
            Self::Served(..)
            | Self::Refused(_)
            | Self::Admission
            | Self::Exemptions(_)
            | Self::Cluster(_)
            | Self::Blocker(_) => "tell",
        };
        format!("{verb} {self}")
    }
}

impl Gap {
    /// The gap of every search in a dump: files cannot show that they hold all objects.
    pub fn objects_not_in_files() -> Self {
        GapSubject::OtherObjects.because(GapReason::NotInFiles)
    }

    /// The gap for an API that did not answer discovery.
    pub fn of_unanswering_api(api: &StaleApi) -> Self {
        GapSubject::Api(api.group.clone(), api.version.clone()).because(GapReason::ApiSilent)
    }

    /// The whole gap as one plain sentence for a report, with no capital letter and no full stop:
    /// "you may not list secrets in pr-101".
    pub fn sentence(&self) -> String {
        let Self { what, why } = self;
        if self.is_forbidden() && !what.is_question() {
            return format!("you may not {}", what.action());
        }
        match (what, why) {
            (GapSubject::OtherObjects, GapReason::NotInFiles) => {
                "the cluster may have other objects that are not in the files".to_owned()
            }
            (GapSubject::Api(group, version), GapReason::ApiSilent) => {
                format!("the API {group}/{version} does not answer, so its objects are unknown")
            }
            (_, GapReason::NotInFiles) if what.is_question() => {
                format!("the files do not show {what}")
            }
            (_, GapReason::NotInFiles) => format!("the files do not include {what}"),
            (_, GapReason::PartlyInFiles) => format!("the files may not include all {what}"),
            (_, GapReason::NotInSnapshot) => format!("the snapshot does not include {what}"),
            _ => format!("could not {}: {why}", what.action()),
        }
    }

    /// The same gap, as it is told in a report on another cluster than this context's.
    pub fn on(self, context: &Name) -> Self {
        GapSubject::Elsewhere(context.clone(), self.what.into()).because(self.why)
    }

    /// The clean-up in another cluster that could not be followed, if that is the gap.
    pub fn remote_link(&self) -> Option<&RemoteLink> {
        if let GapSubject::Cluster(link) = &self.what {
            Some(link)
        } else {
            None
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let GapReason::Failed(failure) = &self.why {
            Some(failure)
        } else {
            None
        }
    }

    /// Whether only the files lack this, so that the cluster itself might answer.
    pub fn is_offline(&self) -> bool {
        matches!(
            self.why,
            GapReason::NotInFiles
                | GapReason::PartlyInFiles
                | GapReason::BeyondFiles
                | GapReason::NotInSnapshot
        )
    }

    pub fn is_forbidden(&self) -> bool {
        self.failure().is_some_and(Failure::is_forbidden)
    }

    /// The one type that the gap concerns, if there is one.
    pub fn resource(&self) -> Option<&Arc<Resource>> {
        let what = if let GapSubject::Elsewhere(_, what) = &self.what {
            what
        } else {
            &self.what
        };
        match what {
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
            Self::Admission => {
                f.write_str("whether admission webhooks and policies allow the requests")
            }
            Self::Exemptions(admission) => write!(
                f,
                "whether {admission} lets Kubernetes' own controllers through"
            ),
            Self::Log(log) => write!(f, "the log of pod/{} in {}", log.pod, log.namespace),
            Self::Release(storage) => write!(f, "the Helm record in {storage}"),
            Self::Controller(finalizer) => write!(f, "the controller for {finalizer}"),
            Self::Cluster(link) => write!(f, "what is deleted in the cluster {}", link.to),
            Self::Elsewhere(context, what) => write!(f, "{what} on {context}"),
            Self::Journal(path) => f.write_str(path),
            Self::Blocker(object) => write!(f, "what blocks {object}"),
        }
    }
}

/// Why there is no answer, as opposed to an answer that says "absent".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotAvailable {
    /// The read has been asked for. This pass of the analysis will be thrown away and repeated.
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

/// An answer from the snapshot, or the reason that there is none.
pub type Seen<T> = Result<T, NotAvailable>;

impl From<Gap> for NotAvailable {
    fn from(gap: Gap) -> Self {
        Self::Gap(gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_reads_as_one_sentence() {
        let secrets = Arc::new(Resource::guessed("v1", "Secret", true));
        let query =
            |filter| GapSubject::Objects(Query::new(&secrets, Some("pr-101"), filter).into());
        let forbidden = || {
            GapReason::Failed(Failure {
                status: Some(403),
                message: "User \"ci\" cannot list resource \"secrets\"".to_owned(),
            })
        };
        let timeout = GapReason::Failed(Failure::new("timed out"));
        let cases = [
            (
                query(Filter::All).because(forbidden()),
                "you may not list secrets in pr-101",
            ),
            (
                query(Filter::Name("db".into())).because(forbidden()),
                "you may not get secrets/db in pr-101",
            ),
            (
                query(Filter::All).because(timeout),
                "could not list secrets in pr-101: timed out",
            ),
            (
                query(Filter::All).because(GapReason::PartlyInFiles),
                "the files may not include all secrets in pr-101",
            ),
            (
                GapSubject::Refused(secrets.clone()).because(forbidden()),
                "could not tell which of the secrets is refused: forbidden",
            ),
            (
                GapSubject::Served("a.io/v1".into(), "Widget".into())
                    .because(GapReason::NotInFiles),
                "the files do not show whether a.io/v1 Widget is served",
            ),
        ];
        for (gap, sentence) in cases {
            assert_eq!(gap.sentence(), sentence);
        }
    }
}
