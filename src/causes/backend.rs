//! Aggregated APIs and conversion webhooks whose backend does not answer.

use std::fmt;

use crate::api::{Json, Obj, pod};
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command, Policy};
use crate::snapshot::Failure;
use crate::text::{clip, some_of};

#[derive(Clone)]
pub struct DeadBackend {
    pub outage: Outage,
    /// Whether it will not come back by itself.
    pub is_lost: bool,
}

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
            Outage::NoService { namespace, name } => write!(f, "its Service, {name} in {namespace}, does not exist"),
            Outage::ServiceGoes(service) => write!(f, "its backend, {service}, goes with the deletion"),
            Outage::PodsGo(service) => write!(f, "the Pods behind {service} are deleted, and nothing replaces them"),
            Outage::NoEndpoint { service, pods } => {
                let state =
                    |pod: &Obj| format!("pod/{} is {}", pod.name, pod::ailment(pod).unwrap_or("not ready".into()));
                let why =
                    if pods.is_empty() { "no Pod is behind it".into() } else { some_of(pods.iter().map(state), 2) };
                write!(f, "{service} has no ready endpoint: {why}")
            }
        }
    }
}

/// At an APIService.
pub struct ApiUnavailable {
    pub backend: Option<DeadBackend>,
    /// Whether it stops the garbage collector from looking up an owner, and not a namespace from finishing.
    pub hides_an_owner: bool,
}

impl Fault for ApiUnavailable {
    fn code(&self) -> Code {
        Code::ApiserviceUnavailable
    }

    fn explain(&self, service: &Obj) -> Explanation {
        let look = |advice| Remedy::manual(advice, Command::on("describe", service, &[]));
        // Unregistering the API would not free a dependent, and would make its live owner look gone.
        let (effect, remedy) = if self.hides_an_owner {
            (
                "so the garbage collector cannot look up an owner in it",
                look("repair its backend, or remove the reference to that owner"),
            )
        } else {
            let remedy = if self.backend.as_ref().is_some_and(|backend| backend.is_lost) {
                Remedy::new(Level::Force, "unregister the API", vec![Change::Delete(Policy::Background).to(service)])
                    .losing("whatever that API stored for the namespace is not cleaned up")
            } else {
                look("repair its backend; delete the APIService only if that API is no longer wanted")
            };
            ("and no namespace can finish until every API does", remedy)
        };
        let complaint = service.condition("Available").filter(|available| available.text("/status") == "False");
        let complaint = complaint
            .map(|says| format!("the API server says {}: {}", says.text("/reason"), clip(says.text("/message"), 240)));
        Explanation::new(format!("the API {} does not answer, {effect}", service.name))
            .because_of(self.backend.as_ref().map(ToString::to_string).or(complaint))
            .because_of(service.known_uid().is_none().then_some("discovery marks it as failing"))
            .remedy(remedy)
    }
}

/// At a CRD.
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
        let remedy = if self.crd_is_deleted {
            let disable = vec![Change::DisableConversion.to(crd)];
            Remedy::new(Level::Force, "turn conversion off, as all instances are being deleted", disable)
                .losing("controllers see the remaining instances unconverted")
        } else {
            let look = Command::on("get", crd, &["-o", "jsonpath={.spec.conversion.webhook.clientConfig.service}"]);
            Remedy::manual(
                "bring the converter back; turning conversion off would put every other instance at risk",
                look,
            )
        };
        let said = self.failure.as_ref().map(|failure| format!("the server says: {failure}"));
        let old = "before Kubernetes 1.32 the garbage collector does nothing at all while one type cannot be listed";
        Explanation::new(format!("the conversion webhook of {} does not answer", crd.name))
            .because_of(self.backend.as_ref().map(ToString::to_string).or(said))
            .because_of(self.stops_collector.then_some(old))
            .remedy(remedy)
    }
}
