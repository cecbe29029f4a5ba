//! Requests that a deletion needs, and that a webhook, a policy or the API server does not let
//! through.

use std::fmt;

use crate::api::{Name, Obj, Type};
use crate::causes::{Code, DeadBackend, EvidenceKind, Explanation, Fault, Level, Remedy};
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

/// The request that does not get through.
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

/// The object at fault is a webhook configuration or a policy. For `Obstacle::Server`, it is the
/// blocked object itself.
pub struct AdmissionFault {
    pub obstacle: Obstacle,
    /// `None` in an audit, where no one request is at stake.
    pub blocked: Option<Blocked>,
    pub signs: Vec<AdmissionEvidence>,
}

/// What stops the request.
pub enum Obstacle {
    /// `bypass` has the writes that get the request made again, if the webhook may be bypassed.
    Unreachable {
        webhook: Name,
        backend: Option<DeadBackend>,
        bypass: Option<Vec<Action>>,
    },
    /// A live webhook or a policy.
    Denial(Name),
    /// The API server refuses it for a reason of its own, such as validation.
    Server,
}

/// How the obstacle is known.
pub enum AdmissionEvidence {
    DryRun(Failure),
    /// A mutating webhook makes the object invalid.
    MakesInvalid,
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
    /// In an audit: the types whose deletion it would block.
    Guards(Vec<String>),
}

impl AdmissionEvidence {
    fn kind(&self) -> EvidenceKind {
        let is_quote = matches!(self, Self::DryRun(_) | Self::NamespaceReports(_));
        if is_quote {
            EvidenceKind::Quote
        } else {
            EvidenceKind::Fact
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::DryRun(failure) => format!("a dry run says: {failure}"),
            Self::MakesInvalid => "it changes the object into one that is not valid".into(),
            Self::Restores { is_live, others } => {
                let mut seen = "in a dry run, it puts the finalizer back".to_owned();
                if *is_live {
                    seen += "; it may act differently once the object is Terminating";
                }
                if !others.is_empty() {
                    seen += &format!("; {} could also have done that", some_of(others, 3));
                }
                seen
            }
            Self::ConditionFails => {
                "the server cannot evaluate its matchConditions, and fails closed".into()
            }
            Self::Needs(parameter) => {
                format!(
                    "it denies all requests without its parameter, {parameter}, which is deleted \
                     too"
                )
            }
            Self::RefusesSender => {
                "its rules refuse the user that Kubernetes sends this request as".into()
            }
            Self::Unlisted => {
                "the API does not list it, so it comes from a file on the API server".into()
            }
            Self::NamedInMessage => {
                "its name comes from that message, as the configurations could not be read".into()
            }
            Self::NamespaceReports(denial) => {
                format!("the namespace reports: {}", clip(denial, 300))
            }
            Self::DependsOnCaller => "its rules depend on which user sends the request".into(),
            Self::PassesAsCaller => {
                "a dry run passes as your user, but the real request is sent by a controller".into()
            }
            Self::RulesMatch => {
                "its rules match that request, but no dry run could confirm this".into()
            }
            Self::Guards(types) => format!(
                "it blocks deleting {}, or removing their finalizers",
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
                            "bypass the webhook for these objects only, then undo the bypass";
                        Remedy::new(Level::Force, summary, vec![change.to(object)])
                            .waking(wake)
                            .losing("the webhook will not check these deletes")
                    });
                Explanation::new(format!(
                    "the webhook {webhook} does not answer, and its \
                    failurePolicy is Fail"
                ))
                .because_of(backend.as_ref().map(ToString::to_string))
                .because_of(blocked("blocks"))
                .remedy(bypass)
                .remedy(look(
                    "repair the webhook's backend, or delete its configuration if \
                                  an uninstall left it behind",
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
                        "change the webhook or policy so that it skips objects that are being \
                         deleted",
                    ),
                    Some(AdmissionEvidence::ConditionFails) => (
                        "refuses",
                        "correct the match condition: in a delete, `object` is null",
                    ),
                    Some(AdmissionEvidence::Needs(_)) => (
                        "refuses",
                        "delete the objects that the policy guards before you delete its parameter",
                    ),
                    _ => (
                        "refuses",
                        "do what the refusal asks for, or ask whoever owns that webhook or policy",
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
                        "correct what the API server complains about",
                        Command::on("edit", object, &[]),
                    ))
            }
        };
        self.signs.iter().fold(explanation, |explanation, sign| {
            explanation.with(sign.kind(), [sign.describe()])
        })
    }
}
