//! Stand-ins for operators and CSI drivers. Each works only while its Pod, its account, its rights
//! and its Secret last, and exits when it is refused its Lease.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

pub const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
/// On top of the ticker's own pause, as each round costs a request for every controller.
const PAUSE: Duration = Duration::from_millis(500);
/// Shorter than a slow clean-up, so that a teardown which takes a controller's leader election too
/// early fails.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Controller {
    pub namespace: String,
    /// Of its Deployment and its ServiceAccount.
    pub name: String,
    pub election: Election,
    pub finalizer: String,
    pub secret: Option<Value>,
    /// How long a clean-up takes.
    pub delay: Duration,
    /// The objects in the deletion that it has to clean up after. They share a type and a
    /// namespace.
    pub held: Vec<Value>,
}

pub struct Controllers {
    /// By UID.
    cleaned: Arc<Mutex<HashSet<String>>>,
    _process: Ticker,
}

pub fn uid_of(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

impl Controllers {
    /// Returns once each of them leads.
    pub fn start(admin: Api, mut controllers: Vec<Controller>) -> Self {
        eventually("every controller leads", || {
            let pods = admin.list("v1", "Pod", "");
            controllers
                .iter_mut()
                .all(|controller| controller.leads(&admin, &pods))
        });
        let cleaned = Arc::new(Mutex::new(HashSet::new()));
        let (record, mut first_seen) = (cleaned.clone(), HashMap::new());
        let process = Ticker::start(move || {
            let mut record = record.lock().unwrap();
            let pods = admin
                .try_list("v1", "Pod", "", "resourceVersion=0")
                .unwrap_or_default();
            for controller in &mut controllers {
                // One that has nothing left to do still renews its Lease, or it would seem to be
                // down.
                let leads = controller.leads(&admin, &pods);
                if !leads
                    || controller
                        .held
                        .iter()
                        .all(|held| record.contains(uid_of(held)))
                {
                    continue;
                }
                for object in controller.due(&admin) {
                    let began = first_seen
                        .entry(uid_of(&object).to_owned())
                        .or_insert_with(Instant::now);
                    // What fails is tried again in the next round.
                    if began.elapsed() >= controller.delay
                        && controller.clean_up(&admin, &object).is_some()
                    {
                        record.insert(uid_of(&object).to_owned());
                    }
                }
            }
            drop(record);
            thread::sleep(PAUSE);
        });
        Self {
            cleaned,
            _process: process,
        }
    }

    /// Runs `act` between two rounds, so that the controllers see all of its writes at once.
    pub fn hold_still_for(&self, act: impl FnOnce()) {
        let _between_rounds = self.cleaned.lock().unwrap();
        act();
    }

    /// Waits for the round that is under way.
    pub fn cleaned(&self) -> HashSet<String> {
        self.cleaned.lock().unwrap().clone()
    }
}

impl Controller {
    fn client(&self, admin: &Api) -> Api {
        admin.as_manager("manager").as_user(&format!(
            "system:serviceaccount:{}:{}",
            self.namespace, self.name
        ))
    }

    fn leads(&mut self, admin: &Api, pods: &[Value]) -> bool {
        let pod = pods
            .iter()
            .find(|pod| is_ready_pod_of(pod, &self.namespace, &self.name));
        pod.is_some_and(|pod| self.election.attend(&self.client(admin), pod))
    }

    fn due(&self, admin: &Api) -> Vec<Value> {
        let like = &self.held[0];
        let (version, kind) = (text(&like["apiVersion"]), text(&like["kind"]));
        let listed =
            self.client(admin)
                .try_list(version, kind, namespace_of(like), "resourceVersion=0");
        let is_due = |object: &Value| match kind {
            "PersistentVolume" => {
                uid_of(object) == uid_of(like) && object["status"]["phase"] == "Released"
            }
            _ => is_deleted(object) && finalizers_of(object).contains(&self.finalizer.as_str()),
        };
        listed
            .unwrap_or_default()
            .into_iter()
            .filter(is_due)
            .collect()
    }

    fn clean_up(&self, admin: &Api, held: &Value) -> Option<()> {
        let own = self.client(admin);
        ready_pods(admin, &self.namespace, &self.name).pop()?;
        // A token ends with its account, which impersonation does not show.
        admin.get(&object("v1", "ServiceAccount", &self.namespace, &self.name))?;
        if let Some(secret) = &self.secret {
            own.try_send("GET", secret, "", None).ok()?;
        }
        own.try_release(held, &self.finalizer).ok()?;
        if !is_deleted(held) {
            own.try_delete(held, &json!({})).ok()?;
        }
        Some(())
    }
}
