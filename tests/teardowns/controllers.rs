//! Stand-ins for operators and CSI drivers. Each works only while its Pod, its account, its rights and its Secret last.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

pub const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
/// On top of the ticker's own pause, as each round costs a request for every controller.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Controller {
    pub namespace: String,
    /// Of its Deployment and its ServiceAccount.
    pub name: String,
    pub finalizer: String,
    pub secret: Option<Value>,
    /// How long a clean-up takes.
    pub delay: Duration,
    /// The objects in the deletion that it has to clean up after. They share a type and a namespace.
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
    pub fn start(admin: Api, mut controllers: Vec<Controller>) -> Self {
        let cleaned = Arc::new(Mutex::new(HashSet::new()));
        let (record, mut first_seen) = (cleaned.clone(), HashMap::new());
        let process = Ticker::start(move || {
            let mut record = record.lock().unwrap();
            controllers.retain(|controller| controller.held.iter().any(|held| !record.contains(uid_of(held))));
            for controller in &controllers {
                for object in controller.due(&admin) {
                    let began = first_seen.entry(uid_of(&object).to_owned()).or_insert_with(Instant::now);
                    // What fails is tried again in the next round.
                    if began.elapsed() >= controller.delay && controller.clean_up(&admin, &object).is_some() {
                        record.insert(uid_of(&object).to_owned());
                    }
                }
            }
            drop(record);
            thread::sleep(PAUSE);
        });
        Self { cleaned, _process: process }
    }

    /// Waits for the round that is under way.
    pub fn cleaned(&self) -> HashSet<String> {
        self.cleaned.lock().unwrap().clone()
    }
}

impl Controller {
    fn client(&self, admin: &Api) -> Api {
        admin.as_manager("manager").as_user(&format!("system:serviceaccount:{}:{}", self.namespace, self.name))
    }

    fn due(&self, admin: &Api) -> Vec<Value> {
        let like = &self.held[0];
        let (version, kind) = (text(&like["apiVersion"]), text(&like["kind"]));
        let listed = self.client(admin).try_list(version, kind, namespace_of(like), "resourceVersion=0");
        let is_due = |object: &Value| match kind {
            "PersistentVolume" => uid_of(object) == uid_of(like) && object["status"]["phase"] == "Released",
            _ => is_deleted(object) && finalizers_of(object).contains(&self.finalizer.as_str()),
        };
        listed.unwrap_or_default().into_iter().filter(is_due).collect()
    }

    fn clean_up(&self, admin: &Api, held: &Value) -> Option<()> {
        let own = self.client(admin);
        ready_pods(admin, &self.namespace, &self.name).pop()?;
        // A token ends with its account, which impersonation does not show.
        admin.get(&object("v1", "ServiceAccount", &self.namespace, &self.name))?;
        if let Some(secret) = &self.secret {
            own.try_send("GET", secret, "", None).ok()?;
        }
        let others: Vec<&str> = finalizers_of(held).into_iter().filter(|name| *name != self.finalizer).collect();
        let version = &held["metadata"]["resourceVersion"];
        own.try_patch(held, &json!({"metadata": {"resourceVersion": version, "finalizers": others}})).ok()?;
        if !is_deleted(held) {
            own.try_delete(held, &json!({})).ok()?;
        }
        Some(())
    }
}
