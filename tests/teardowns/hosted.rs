//! Stand-ins for controllers that a cloud runs. They have no workload, rights or Lease in the
//! cluster, and always work.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::controllers::uid_of;
use crate::support::*;

const LOAD_BALANCER: &str = "service.kubernetes.io/load-balancer-cleanup";
const STATUS_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct HostedController {
    /// The one object that it serves.
    pub held: Value,
    /// Under its field manager.
    own: Api,
    finalizer: String,
    /// When it last wrote the status. `None` for a controller that writes the status only once.
    last_status: Option<Instant>,
}

impl HostedController {
    /// The cloud's service controller, for a Service of type LoadBalancer.
    pub fn of_load_balancer(admin: &Api, service: &Value) -> Self {
        let own = admin.as_manager("cloud-controller-manager");
        own.hold(service, LOAD_BALANCER);
        let held = own.set_status(
            service,
            json!({"loadBalancer": {"ingress": [{"ip": "127.88.0.1"}]}}),
        );
        Self {
            held,
            own,
            finalizer: LOAD_BALANCER.into(),
            last_status: None,
        }
    }

    /// A controller that the catalogue knows only by its domain, and that keeps writing its
    /// object's status.
    pub fn of_custom_object(admin: &Api, word: &str, object: &Value) -> Self {
        let own = admin.as_manager(&format!("{word}-controller"));
        let finalizer = format!("{word}.gke.io/cleanup");
        own.hold(object, &finalizer);
        let held = own.set_status(object, fresh_status());
        Self {
            held,
            own,
            finalizer,
            last_status: Some(Instant::now()),
        }
    }

    /// Returns whether it has now cleaned up. What fails is tried again in the next round.
    fn work(&mut self) -> bool {
        let Ok(latest) = self.own.try_send("GET", &self.held, "", None) else {
            return false;
        };
        if is_deleted(&latest) {
            let (own, finalizer) = (&self.own, self.finalizer.as_str());
            return finalizers_of(&latest).contains(&finalizer)
                && own.try_release(&latest, finalizer).is_ok();
        }
        if self
            .last_status
            .is_some_and(|time| time.elapsed() > STATUS_PERIOD)
            && self
                .own
                .try_send(
                    "PATCH",
                    &latest,
                    "/status",
                    Some(&json!({"status": fresh_status()})),
                )
                .is_ok()
        {
            self.last_status = Some(Instant::now());
        }
        false
    }
}

/// It differs each time, as the server records no write that changes nothing.
fn fresh_status() -> Value {
    json!({"lastSyncTime": micro_time_ago(0)})
}

/// They have a thread of their own, so that a webhook which keeps an operator waiting does not
/// delay them.
pub struct Cloud {
    /// By UID.
    cleaned: Arc<Mutex<HashSet<String>>>,
    _process: Ticker,
}

impl Cloud {
    pub fn start(mut controllers: Vec<HostedController>) -> Self {
        let cleaned = Arc::new(Mutex::new(HashSet::new()));
        let record = cleaned.clone();
        let process = Ticker::start(move || {
            let mut record = record.lock().unwrap();
            controllers.retain(|controller| !record.contains(uid_of(&controller.held)));
            for controller in &mut controllers {
                if controller.work() {
                    record.insert(uid_of(&controller.held).to_owned());
                }
            }
        });
        Self {
            cleaned,
            _process: process,
        }
    }

    /// Waits for the round that is under way.
    pub fn cleaned(&self) -> HashSet<String> {
        self.cleaned.lock().unwrap().clone()
    }
}
