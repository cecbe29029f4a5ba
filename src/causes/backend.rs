//! Aggregated APIs and conversion webhooks whose backend does not answer.

use std::fmt;

use crate::api::{Json, Obj, pod};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command, PropagationPolicy};
use crate::snapshot::Failure;
use crate::text::{clip, some_of};

/// The Service and Pods behind a webhook, an aggregated API or a conversion webhook, when they
/// cannot answer.
#[derive(Clone)]
pub struct DeadBackend {
    pub outage: Outage,
    pub remains: BackendRemains,
}

/// What is left of a backend, and could bring it back.
#[derive(Clone)]
pub enum BackendRemains {
    Service,
    Workload(Obj),
    /// The workloads could not be read.
    Unseen,
    Nothing,
}

impl DeadBackend {
    /// Whether it will not come back by itself.
    pub fn is_lost(&self) -> bool {
        matches!(self.remains, BackendRemains::Nothing)
    }
}

/// Why a backend cannot answer.
#[derive(Clone)]
pub enum Outage {
    NoService { namespace: String, name: String },
    ServiceGoes(Obj),
    PodsGo(Obj),
    NoEndpoint { service: Obj, pods: Vec<Obj> },
}

impl fmt::Display for DeadBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.outage {
            Outage::NoService { namespace, name } => {
                write!(f, "its Service, {name} in {namespace}, does not exist")
            }
            Outage::ServiceGoes(service) => {
                write!(f, "its backend, {service}, is deleted too")
            }
            Outage::PodsGo(service) => write!(
                f,
                "the Pods behind {service} are deleted, and nothing replaces them"
            ),
            Outage::NoEndpoint { service, pods } => {
                let state = |pod: &Obj| {
                    format!(
                        "pod/{} is {}",
                        pod.name,
                        pod::why_it_cannot_run(pod).unwrap_or("not ready".into())
                    )
                };
                let why = if pods.is_empty() {
                    "no Pod is behind it".into()
                } else {
                    some_of(pods.iter().map(state), 2)
                };
                write!(f, "{service} has no ready endpoint: {why}")
            }
        }?;
        match &self.remains {
            BackendRemains::Workload(workload) => {
                write!(f, ", but {workload} stays, so it may come back")
            }
            BackendRemains::Unseen => {
                f.write_str(", and whether its workload stays could not be read")
            }
            BackendRemains::Service | BackendRemains::Nothing => Ok(()),
        }
    }
}

/// The object at fault is an APIService.
pub struct ApiUnavailable {
    pub backend: Option<DeadBackend>,
    /// Whether it stops the garbage collector from looking up an owner, and not a namespace from
    /// finishing.
    pub hides_an_owner: bool,
    /// A Namespace's condition, where that is all that tells of it.
    pub complaint: Option<String>,
}

impl Fault for ApiUnavailable {
    fn code(&self) -> Code {
        Code::ApiserviceUnavailable
    }

    fn explain(&self, service: &Obj) -> Explanation {
        let look = |advice| Remedy::manual(advice, Command::on("describe", service, &[]));
        // Unregistering the API would not free a dependent, and would make its live owner look
        // gone.
        let (effect, remedy) = if self.hides_an_owner {
            (
                "so the garbage collector cannot look up an owner in it",
                look("repair the API's backend, or remove the ownerReference to that owner"),
            )
        } else {
            let remedy = if self.backend.as_ref().is_some_and(DeadBackend::is_lost) {
                Remedy::new(
                    Level::Force,
                    "delete the dead APIService",
                    vec![Change::Delete(PropagationPolicy::Background).to(service)],
                )
                .losing("whatever that API stored for the namespace is not cleaned up")
            } else {
                look(
                    "repair the API's backend. Delete the APIService only if nobody needs that API",
                )
            };
            ("which blocks every namespace deletion", remedy)
        };
        let complaint = service
            .condition("Available")
            .filter(|available| available.text("/status") == "False");
        let complaint = complaint.map(|says| {
            format!(
                "the API server says {}: {}",
                says.text("/reason"),
                clip(says.text("/message"), 240)
            )
        });
        let seems_available = service
            .condition("Available")
            .is_some_and(|available| available.text("/status") == "True");
        let contradiction = match &self.complaint {
            _ if !seems_available || self.backend.is_some() => None,
            Some(_) => Some(
                "it is marked Available, but the namespace controller cannot discover it; \
                 a proxy may answer for it to you alone",
            ),
            None => Some("it is marked Available, but its discovery fails"),
        };
        Explanation::new(format!(
            "the API {} does not answer, {effect}",
            service.name
        ))
        .because_of(self.backend.as_ref().map(ToString::to_string).or(complaint))
        .because_of(contradiction)
        .because_of(match &self.complaint {
            Some(complaint) => Some(format!("the namespace reports: {}", clip(complaint, 300))),
            None => service
                .known_uid()
                .is_none()
                .then(|| "discovery marks it as failing".to_owned()),
        })
        .remedy(remedy)
    }
}

/// The object at fault is a CRD with a conversion webhook.
pub struct ConverterUnreachable {
    pub backend: Option<DeadBackend>,
    pub failure: Option<Failure>,
    pub crd_is_deleted: bool,
    pub stops_collector: bool,
}

impl Fault for ConverterUnreachable {
    fn code(&self) -> Code {
        Code::ConversionWebhookUnreachable
    }

    fn stops_everything(&self) -> bool {
        self.stops_collector
    }

    fn explain(&self, crd: &Obj) -> Explanation {
        let disable = vec![Change::DisableConversion.to(crd)];
        let disable = Remedy::new(
            Level::Force,
            "turn the CRD's conversion off, as all its objects are being deleted",
            disable,
        )
        .losing("controllers see the remaining objects unconverted");
        let look = Command::on(
            "get",
            crd,
            &[
                "-o",
                "jsonpath={.spec.conversion.webhook.clientConfig.service}",
            ],
        );
        let remedies = match self.crd_is_deleted {
            true if self.backend.as_ref().is_some_and(DeadBackend::is_lost) => vec![disable],
            true => {
                let advice = "turn conversion off, but only if the webhook is gone for good";
                let by_hand = disable
                    .command()
                    .map(|command| Remedy::manual(advice, command));
                [Remedy::manual(
                    "get the conversion webhook running again. To see its Service",
                    look,
                )]
                .into_iter()
                .chain(by_hand)
                .collect()
            }
            false => {
                let advice = "get the conversion webhook running again. Turning it off would put \
                              the CRD's other objects at risk";
                vec![Remedy::manual(advice, look)]
            }
        };
        let said = self
            .failure
            .as_ref()
            .map(|failure| format!("the server says: {failure}"));
        let old = "before Kubernetes 1.32 the garbage collector does nothing at all while one \
                   type cannot be listed";
        let explanation = Explanation::new(format!(
            "the conversion webhook of {} does not answer",
            crd.name
        ))
        .because_of(self.backend.as_ref().map(ToString::to_string).or(said))
        .because_of(self.stops_collector.then_some(old));
        remedies.into_iter().fold(explanation, Explanation::remedy)
    }
}
