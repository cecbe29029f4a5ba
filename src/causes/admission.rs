//! Requests that a deletion needs, and that a webhook, a policy or the API server does not let
//! through.

use std::fmt;

use crate::api::{Name, Obj, Type};
use crate::causes::{Code, DeadBackend, Explanation, Fault, Level, Remedy};
use crate::change::{Action, Change, Command};
use crate::snapshot::Failure;
use crate::text::{clip, some_of};

/// A write to the API server, as admission sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ApiCall {
    Delete,
    DeleteCollection,
    Update,
    UpdateStatus,
    Finalize,
}

impl ApiCall {
    pub fn is_delete(self) -> bool {
        matches!(self, Self::Delete | Self::DeleteCollection)
    }

    pub fn subresource(self) -> &'static str {
        match self {
            Self::UpdateStatus => "status",
            Self::Finalize => "finalize",
            Self::Delete | Self::DeleteCollection | Self::Update => "",
        }
    }
}

#[derive(Clone)]
pub struct Blocked {
    pub call: ApiCall,
    pub object: Obj,
    /// The finalizer that an update removes.
    pub finalizer: Option<Name>,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = &self.object;
        match (self.call, &self.finalizer) {
            (ApiCall::Delete | ApiCall::DeleteCollection, _) => write!(f, "the delete of {object}"),
            (ApiCall::Update, Some(finalizer)) => {
                write!(f, "the update that removes {finalizer} from {object}")
            }
            (ApiCall::Update, None) => write!(f, "the update of the ownerReferences of {object}"),
            (ApiCall::UpdateStatus | ApiCall::Finalize, _) => {
                write!(f, "the update of {object}/{}", self.call.subresource())
            }
        }
    }
}

/// At a webhook configuration or a policy; for `Obstacle::Server`, at the object itself.
pub struct AdmissionFault {
    pub obstacle: Obstacle,
    /// `None` in an audit, where no one request is at stake.
    pub blocked: Option<Blocked>,
    pub signs: Vec<AdmissionEvidence>,
}

pub enum Obstacle {
    /// `bypass` has the writes that get the request made again, if the webhook may be bypassed.
    Unreachable {
        webhook: Name,
        backend: Option<DeadBackend>,
        bypass: Option<Vec<Action>>,
    },
    /// A live webhook or a policy.
    Denial(Name),
    Server,
}

/// How the obstacle is known.
pub enum AdmissionEvidence {
    DryRun(Failure),
    Spoils,
    /// It puts the finalizer back, unless one of these other mutating hooks does.
    Restores {
        is_live: bool,
        others: Vec<String>,
    },
    ConditionFails,
    /// A parameter of the policy, which goes with the deletion.
    Needs(Obj),
    RefusesSender,
    NamedInMessage,
    Unlisted,
    NamespaceReports(String),
    DependsOnCaller,
    PassesAsCaller,
    RulesMatch,
    Guards(Vec<String>),
}

impl AdmissionEvidence {
    fn describe(&self) -> String {
        match self {
            Self::DryRun(failure) => format!("a dry run says: {failure}"),
            Self::Spoils => "it changes the object into one that is not valid".into(),
            Self::Restores { is_live, others } => {
                let mut seen =
                    "a dry run succeeds, and its answer has the finalizer back".to_owned();
                if *is_live {
                    seen += "; it may treat the object otherwise once that is deleted";
                }
                if !others.is_empty() {
                    seen += &format!("; that could also be the work of {}", some_of(others, 3));
                }
                seen
            }
            Self::ConditionFails => {
                "the server cannot evaluate its matchConditions, and fails closed".into()
            }
            Self::Needs(parameter) => {
                format!(
                    "it denies once its parameter is gone, and {parameter} goes with the deletion"
                )
            }
            Self::RefusesSender => {
                "its rules refuse the user that Kubernetes sends this request as".into()
            }
            Self::Unlisted => {
                "the API does not list it, so it comes from a file on the API server".into()
            }
            Self::NamedInMessage => {
                "the configurations could not be read, so it goes by the name in that message"
                    .into()
            }
            Self::NamespaceReports(denial) => {
                format!("the namespace reports: {}", clip(denial, 300))
            }
            Self::DependsOnCaller => "its rules depend on who asks".into(),
            Self::PassesAsCaller => "a dry run passes, but that is made as you".into(),
            Self::RulesMatch => "its rules match that request; no dry run could confirm it".into(),
            Self::Guards(types) => format!(
                "it stands in the way of deleting or releasing: {}",
                some_of(types, 4)
            ),
        }
    }
}

impl Fault for AdmissionFault {
    fn code(&self) -> Code {
        match self.obstacle {
            Obstacle::Unreachable { .. } => Code::WebhookUnreachable,
            Obstacle::Denial(_) => Code::AdmissionDenied,
            Obstacle::Server => Code::UpdateRejected,
        }
    }

    fn subject(&self, _: &Obj) -> Name {
        match &self.obstacle {
            Obstacle::Unreachable { webhook: name, .. } | Obstacle::Denial(name) => name.clone(),
            Obstacle::Server => Name::default(),
        }
    }

    fn explain(&self, object: &Obj) -> Explanation {
        let look = |advice| match self.signs.last() {
            Some(AdmissionEvidence::Unlisted) => {
                Remedy::advice("ask whoever runs the control plane")
            }
            // A webhook's name is not that of its configuration.
            Some(AdmissionEvidence::NamedInMessage) if object.is_any(&Type::WEBHOOKS) => {
                let types = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
                let columns =
                    "custom-columns=KIND:.kind,NAME:.metadata.name,WEBHOOKS:.webhooks[*].name";
                Remedy::manual(advice, Command::kubectl(["get", types, "-o", columns]))
            }
            _ => Remedy::manual(advice, Command::on("describe", object, &[])),
        };
        let blocked = |verb: &str| {
            self.blocked
                .as_ref()
                .map(|blocked| format!("it {verb} {blocked}"))
        };
        let explanation = match &self.obstacle {
            Obstacle::Unreachable {
                webhook,
                backend,
                bypass,
            } => {
                let bypass = bypass
                    .as_ref()
                    .zip(self.blocked.as_ref())
                    .map(|(wake, blocked)| {
                        let change = Change::Bypass {
                            webhook: webhook.clone(),
                            uids: vec![blocked.object.uid.clone()],
                        };
                        let summary =
                            "let only the objects being deleted past it, and restore it afterwards";
                        Remedy::new(Level::Force, summary, vec![change.to(object)])
                            .waking(wake)
                            .losing("the webhook's check of those objects")
                    });
                Explanation::new(format!("the webhook {webhook} does not answer, and requests fail without it"))
                    .because_of(backend.as_ref().map(ToString::to_string))
                    .because_of(blocked("stands in the way of"))
                    .remedy(bypass)
                    .remedy(look(
                        "repair its backend, or delete the configuration if it is left over from an uninstall",
                    ))
            }
            Obstacle::Denial(name) => {
                let kind = if object.is_any(&Type::WEBHOOKS) {
                    "webhook"
                } else {
                    "policy"
                };
                let (verb, advice) = match self.signs.first() {
                    Some(AdmissionEvidence::Restores { .. }) => (
                        "undoes",
                        "change it so that it skips objects that are being deleted",
                    ),
                    Some(AdmissionEvidence::ConditionFails) => (
                        "refuses",
                        "mend the condition; on a delete, `object` is null",
                    ),
                    Some(AdmissionEvidence::Needs(_)) => (
                        "refuses",
                        "delete the objects that it guards before its parameter",
                    ),
                    _ => (
                        "refuses",
                        "that is somebody's decision: meet its demand, or ask its owner",
                    ),
                };
                Explanation::new(format!(
                    "the {kind} {name} {verb} a request that the deletion needs"
                ))
                .because_of(blocked(verb))
                .remedy(look(advice))
            }
            Obstacle::Server => {
                Explanation::new("the API server refuses a request that the deletion needs")
                    .because_of(blocked("refuses"))
                    .remedy(Remedy::manual(
                        "mend what the server objects to",
                        Command::on("edit", object, &[]),
                    ))
            }
        };
        explanation.because_of(self.signs.iter().map(AdmissionEvidence::describe))
    }
}
