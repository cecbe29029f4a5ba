//! A Node with a stand-in kubelet.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use super::objects::*;
use super::server::{Server, not_found};
use super::{Api, ControlPlane, Refusal, Ticker, eventually_some};

/// A container with this among its `args` is in a crash loop.
pub const CRASH_FLAG: &str = "--crash";

const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq)]
enum Health {
    #[default]
    Working,
    Wedged,
    Lost,
}

#[derive(Default)]
struct Logs {
    current: String,
    previous: String,
}

/// While this value lives, the kubelet renews the Node's Lease, starts its Pods, ends those that
/// are deleted, and serves their logs. There is no scheduler: a Pod comes here by its `nodeName`.
pub struct Node {
    pub object: Value,
    api: Api,
    /// Held during each of the kubelet's rounds, so that a change takes effect at once.
    health: Arc<Mutex<Health>>,
    logs: Arc<Mutex<Logs>>,
    _kubelet: Ticker,
    _log_server: Server,
}

impl Node {
    pub fn start(plane: &ControlPlane, name: &str) -> Self {
        let api = plane.api().as_manager("kubelet");
        let logs = Arc::new(Mutex::new(Logs::default()));
        let tls = plane.authority.server("127.0.0.1").server_config();
        let log_server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), Some(tls), {
            let logs = logs.clone();
            move |request| serve_log(&request, &logs.lock().unwrap())
        });
        let node = api.create(&with(
            object("v1", "Node", "", name),
            json!({"status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": log_server.address.port()}},
                "conditions": [ready_condition("True", "KubeletReady", 0)],
            }}),
        ));
        let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": micro_time_ago(0)});
        api.create(&with(lease(name), json!({"spec": spec})));

        let health = Arc::new(Mutex::new(Health::Working));
        let kubelet = Ticker::start({
            let (api, health, name) = (api.clone(), health.clone(), name.to_owned());
            let mut last_heartbeat = Instant::now();
            move || {
                let health = health.lock().unwrap();
                if *health != Health::Lost && last_heartbeat.elapsed() > HEARTBEAT {
                    let _ = api.try_patch(
                        &lease(&name),
                        &json!({"spec": {"renewTime": micro_time_ago(0)}}),
                    );
                    last_heartbeat = Instant::now();
                }
                if *health == Health::Working {
                    for pod in pods_on(&api, &name) {
                        // What fails is tried again in the next round.
                        let _ = sync_pod(&api, &pod);
                    }
                }
            }
        });
        Self {
            object: node,
            api,
            health,
            logs,
            _kubelet: kubelet,
            _log_server: log_server,
        }
    }

    pub fn name(&self) -> &str {
        name_of(&self.object)
    }

    /// Creates `pod` on this node, and returns it once it runs.
    pub fn run(&self, pod: Value) -> Value {
        let pod = self
            .api
            .as_manager("kubectl-run")
            .create(&with(pod, json!({"spec": {"nodeName": self.name()}})));
        eventually_some("the Pod runs", || {
            self.api
                .get(&pod)
                .filter(|pod| pod["status"]["phase"] == "Running")
        })
    }

    /// Has the Pod's containers end successfully.
    pub fn complete(&self, pod: &Value) {
        self.api.set_status(pod, completed_status(pod));
    }

    /// What every container on this node has logged, and what its previous run had.
    pub fn set_logs(&self, current: &str, previous: &str) {
        *self.logs.lock().unwrap() = Logs {
            current: current.into(),
            previous: previous.into(),
        };
    }

    /// The node stays Ready, but no longer starts or ends Pods.
    pub fn wedge(&self) {
        *self.health.lock().unwrap() = Health::Wedged;
    }

    pub fn unwedge(&self) {
        *self.health.lock().unwrap() = Health::Working;
    }

    /// The node has been silent for half an hour.
    pub fn lose(&self) {
        *self.health.lock().unwrap() = Health::Lost;
        self.api.patch(
            &lease(self.name()),
            json!({"spec": {"renewTime": micro_time_ago(1800)}}),
        );
        let controllers = self.api.as_manager("kube-controller-manager");
        controllers.set_status(
            &self.object,
            json!({"conditions": [ready_condition("Unknown", "NodeStatusUnknown", 1750)]}),
        );
        for pod in pods_on(&self.api, self.name()) {
            controllers.set_status(
                &pod,
                json!({"conditions": [{"type": "Ready", "status": "False"}]}),
            );
        }
    }
}

/// The Pods of a [`workload`] that are ready and not being deleted.
pub fn ready_pods(api: &Api, namespace: &str, workload: &str) -> Vec<Value> {
    let query = format!("labelSelector=app.kubernetes.io/name={workload}");
    let mut pods = api
        .try_list("v1", "Pod", namespace, &query)
        .unwrap_or_default();
    pods.retain(|pod| is_ready_pod_of(pod, namespace, workload));
    pods
}

/// Whether [`ready_pods`] would return this Pod.
pub fn is_ready_pod_of(pod: &Value, namespace: &str, workload: &str) -> bool {
    let belongs = namespace_of(pod) == namespace
        && pod["metadata"]["labels"]["app.kubernetes.io/name"] == workload;
    belongs && !is_deleted(pod) && pod["status"]["containerStatuses"][0]["ready"] == true
}

fn lease(node: &str) -> Value {
    object("coordination.k8s.io/v1", "Lease", "kube-node-lease", node)
}

fn ready_condition(status: &str, reason: &str, age: i64) -> Value {
    let time = time_ago(age);
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": time, "lastTransitionTime": time})
}

fn pods_on(api: &Api, node: &str) -> Vec<Value> {
    // Read from the server's cache, as this is asked several times a second.
    api.try_list(
        "v1",
        "Pod",
        "",
        &format!("fieldSelector=spec.nodeName={node}&resourceVersion=0"),
    )
    .unwrap_or_default()
}

fn sync_pod(api: &Api, pod: &Value) -> Result<(), Refusal> {
    let metadata = &pod["metadata"];
    let report = |status: Value| {
        let patch =
            json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
        api.try_send("PATCH", pod, "/status", Some(&patch))
    };
    if is_deleted(pod) && metadata["deletionGracePeriodSeconds"] != 0 {
        report(completed_status(pod))?;
        // No propagation policy: that would drop a foregroundDeletion finalizer.
        api.try_delete(
            pod,
            &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}),
        )?;
    } else if !is_deleted(pod) && pod["status"]["containerStatuses"].is_null() {
        report(started_status(pod))?;
    }
    Ok(())
}

fn started_status(pod: &Value) -> Value {
    let now = time_ago(0);
    if items(&pod["spec"]["containers"][0]["args"]).contains(&CRASH_FLAG.into()) {
        let container = json!({
            "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": now, "containerID": "test://0"}},
        });
        return status(pod, "Running", false, &container);
    }
    status(
        pod,
        "Running",
        true,
        &json!({"state": {"running": {"startedAt": now}}}),
    )
}

fn completed_status(pod: &Value) -> Value {
    status(
        pod,
        "Succeeded",
        false,
        &json!({"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}),
    )
}

fn status(pod: &Value, phase: &str, ready: bool, container_status: &Value) -> Value {
    let containers = items(&pod["spec"]["containers"]).iter().map(|container| {
        let (name, image) = (&container["name"], &container["image"]);
        let base =
            json!({"name": name, "image": image, "imageID": "", "ready": ready, "restartCount": 0});
        with(base, container_status.clone())
    });
    json!({
        "phase": phase,
        "containerStatuses": containers.collect::<Value>(),
        "conditions": [
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": time_ago(0)},
        ],
    })
}

fn serve_log(request: &Request<Bytes>, logs: &Logs) -> Response<Bytes> {
    if !request.uri().path().starts_with("/containerLogs/") {
        return not_found();
    }
    let query: HashMap<_, _> =
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    let limit = |name: &str| {
        query
            .get(name)
            .and_then(|value| value.parse().ok())
            .unwrap_or(usize::MAX)
    };
    let log = if query.get("previous").is_some_and(|value| value == "true") {
        &logs.previous
    } else {
        &logs.current
    };
    let lines: Vec<&str> = log.split_inclusive('\n').collect();
    let mut tail = Bytes::from(lines[lines.len().saturating_sub(limit("tailLines"))..].concat());
    tail.truncate(limit("limitBytes"));
    Response::new(tail)
}
