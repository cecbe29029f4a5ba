//! A client for the API server. An object is a JSON value, and also serves as its own address.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

use super::objects::*;
use super::{eventually, eventually_some, runtime};

/// In a User-Agent, what comes before the UID that [`Api::cleaning_up`] adds.
pub(super) const CLEANING_UP: &str = " cleaning-up/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

/// A failed request. `code` is the HTTP status, or 0 if no answer came.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// Cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Api {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: String,
    /// By apiVersion and kind.
    plurals: Arc<Mutex<HashMap<(String, String), String>>>,
    manager: String,
    user: Option<String>,
    /// Ends the User-Agent, and so reaches the audit log.
    remark: String,
}

#[track_caller]
fn accepted<T>(action: &str, object: &Value, outcome: Result<T, Refusal>) -> T {
    match outcome {
        Ok(value) => value,
        Err(refusal) => panic!(
            "cannot {action} {}: {} {}",
            label(object),
            refusal.code,
            refusal.message
        ),
    }
}

/// Requests.
impl Api {
    pub(super) fn new(url: &str, tls: rustls::ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_only()
            .enable_http1();
        let client = Client::builder(TokioExecutor::new()).build(connector.wrap_connector(tcp));
        let manager = "kubectl-create".into();
        Self {
            client,
            url: url.into(),
            plurals: Arc::default(),
            manager,
            user: None,
            remark: String::new(),
        }
    }

    /// A client whose writes are recorded under this field manager. The default is
    /// `kubectl-create`.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self {
            manager: manager.into(),
            ..self.clone()
        }
    }

    /// A client that impersonates `user`.
    pub fn as_user(&self, user: &str) -> Self {
        Self {
            user: Some(user.into()),
            ..self.clone()
        }
    }

    /// A client for a stand-in controller, whose deletes the audit log shows to be part of the
    /// clean-up of `object`.
    pub fn cleaning_up(&self, object: &Value) -> Self {
        Self {
            remark: format!("{CLEANING_UP}{}", text(&object["metadata"]["uid"])),
            ..self.clone()
        }
    }

    /// A PATCH is a JSON patch if `body` is a list, else a merge patch. An answer that is not JSON
    /// comes as a string.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Refusal> {
        let content_type = match (method, body) {
            ("PATCH", Some(Value::Array(_))) => "application/json-patch+json",
            ("PATCH", _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let mut request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("Content-Type", content_type)
            .header("User-Agent", format!("{}/v1{}", self.manager, self.remark));
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        let response = self.try_exchange(
            request
                .body(body.map(Value::to_string).unwrap_or_default().into())
                .unwrap(),
        )?;
        let (status, content) = (response.status(), response.into_body());
        let answer: Value = serde_json::from_slice(&content)
            .unwrap_or_else(|_| String::from_utf8_lossy(&content).into());
        if status.is_success() {
            return Ok(answer);
        }
        Err(Refusal {
            code: status.as_u16(),
            message: text(answer.get("message").unwrap_or(&answer)).into(),
        })
    }

    /// Sends a request whose URI is a path, and returns the response whatever its status.
    pub fn try_exchange(
        &self,
        mut request: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, Refusal> {
        *request.uri_mut() = format!("{}{}", self.url, request.uri()).parse().unwrap();
        let exchange = async {
            let (head, body) = self
                .client
                .request(request.map(Full::new))
                .await?
                .into_parts();
            anyhow::Ok(http::Response::from_parts(
                head,
                body.collect().await?.to_bytes(),
            ))
        };
        runtime()
            .block_on(async { tokio::time::timeout(Duration::from_secs(90), exchange).await? })
            .map_err(|error| Refusal {
                code: 0,
                message: format!("{error:#}"),
            })
    }

    /// For an answer that goes on, as a watch's does.
    pub fn open(&self, mut request: http::Request<Bytes>) -> http::Response<hyper::body::Incoming> {
        *request.uri_mut() = format!("{}{}", self.url, request.uri()).parse().unwrap();
        runtime()
            .block_on(self.client.request(request.map(Full::new)))
            .unwrap()
    }

    /// The URL path of a collection. `namespace` is empty for a cluster-scoped type, or for all
    /// namespaces.
    pub fn try_collection(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> Result<String, Refusal> {
        let root = format!(
            "/{}/{api_version}",
            if api_version.contains('/') {
                "apis"
            } else {
                "api"
            }
        );
        let key = (api_version.to_owned(), kind.to_owned());
        let known = self.plurals.lock().unwrap().get(&key).cloned();
        let plural = match known {
            Some(plural) => plural,
            None => {
                let discovery = self.try_request("GET", &root, None)?;
                let resource = items(&discovery["resources"])
                    .iter()
                    .find(|resource| {
                        resource["kind"] == kind && !text(&resource["name"]).contains('/')
                    })
                    .ok_or_else(|| Refusal {
                        code: 404,
                        message: format!("{api_version} has no {kind}"),
                    })?;
                self.plurals
                    .lock()
                    .unwrap()
                    .entry(key)
                    .or_insert(text(&resource["name"]).into())
                    .clone()
            }
        };
        Ok(if namespace.is_empty() {
            format!("{root}/{plural}")
        } else {
            format!("{root}/namespaces/{namespace}/{plural}")
        })
    }

    fn try_collection_of(&self, object: &Value) -> Result<String, Refusal> {
        self.try_collection(
            text(&object["apiVersion"]),
            text(&object["kind"]),
            namespace_of(object),
        )
    }

    /// A request to the object's path, followed by `suffix`, such as `/status` or `?dryRun=All`.
    pub fn try_send(
        &self,
        method: &str,
        object: &Value,
        suffix: &str,
        body: Option<&Value>,
    ) -> Result<Value, Refusal> {
        self.try_request(
            method,
            &format!(
                "{}/{}{suffix}",
                self.try_collection_of(object)?,
                name_of(object)
            ),
            body,
        )
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        self.try_request("POST", &self.try_collection_of(object)?, Some(object))
    }

    pub fn try_patch(&self, object: &Value, patch: &Value) -> Result<Value, Refusal> {
        self.try_send("PATCH", object, "", Some(patch))
    }

    /// `options` are DeleteOptions.
    pub fn try_delete(&self, object: &Value, options: &Value) -> Result<Value, Refusal> {
        self.try_send("DELETE", object, "", Some(options))
    }

    /// `query` is empty, or such as `labelSelector=app=web`. Each item is given its apiVersion and
    /// kind.
    pub fn try_list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        query: &str,
    ) -> Result<Vec<Value>, Refusal> {
        let path = format!(
            "{}?{query}",
            self.try_collection(api_version, kind, namespace)?
        );
        let Value::Array(listed) = self.try_request("GET", &path, None)?["items"].take() else {
            return Ok(Vec::new());
        };
        Ok(listed
            .into_iter()
            .map(|item| with(item, json!({"apiVersion": api_version, "kind": kind})))
            .collect())
    }

    /// Returns the object as stored.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        accepted("create", object, self.try_create(object))
    }

    /// Whatever has that name now.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Option<Value> {
        match self.try_send("GET", object, "", None) {
            Err(Refusal { code: 404, .. }) => None,
            outcome => Some(accepted("get", object, outcome)),
        }
    }

    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        accepted(
            "list",
            &object(api_version, kind, namespace, ""),
            self.try_list(api_version, kind, namespace, ""),
        )
    }

    /// A merge patch, or a JSON patch if it is a list.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        accepted("patch", object, self.try_patch(object, &patch))
    }

    /// Merges `status` into the status subresource.
    #[track_caller]
    pub fn set_status(&self, object: &Value, status: Value) -> Value {
        accepted(
            "set the status of",
            object,
            self.try_send("PATCH", object, "/status", Some(&json!({"status": status}))),
        )
    }

    /// Asks for the deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, object: &Value, cascade: Cascade) {
        accepted(
            "delete",
            object,
            self.try_delete(
                object,
                &json!({"propagationPolicy": format!("{cascade:?}")}),
            ),
        );
    }
}

/// Questions, answered by UID where the given object has one.
impl Api {
    #[track_caller]
    fn same(&self, object: &Value) -> Option<Value> {
        let uid = &object["metadata"]["uid"];
        self.get(object)
            .filter(|found| uid.is_null() || found["metadata"]["uid"] == *uid)
    }

    #[track_caller]
    pub fn is_gone(&self, object: &Value) -> bool {
        self.same(object).is_none()
    }

    #[track_caller]
    pub fn is_live(&self, object: &Value) -> bool {
        self.same(object).is_some_and(|found| !is_deleted(&found))
    }

    #[track_caller]
    pub fn is_terminating(&self, object: &Value) -> bool {
        self.same(object).is_some_and(|found| is_deleted(&found))
    }

    #[track_caller]
    pub fn await_gone(&self, object: &Value) {
        eventually(&format!("{} is gone", label(object)), || {
            self.is_gone(object)
        });
    }

    #[track_caller]
    pub fn await_terminating(&self, object: &Value) {
        eventually(&format!("{} is terminating", label(object)), || {
            self.is_terminating(object)
        });
    }
}

/// Steps that many tests take.
impl Api {
    #[track_caller]
    pub fn create_namespace(&self, name: &str) -> Value {
        self.create(&object("v1", "Namespace", "", name))
    }

    /// A `v1` type without a schema, whose plural is the kind and an `s`. The garbage collector
    /// does not know it at once: see [`super::ControlPlane::restart_controllers`].
    #[track_caller]
    pub fn create_crd(&self, group: &str, kind: &str, namespaced: bool) -> Value {
        let plural = format!("{}s", kind.to_lowercase());
        let crd = self.create(&with(
            object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("{plural}.{group}")),
            json!({"spec": {
                "group": group, "names": {"kind": kind, "plural": plural},
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "versions": [{
                    "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                }],
            }}),
        ));
        eventually(&format!("{kind} is served"), || {
            self.try_list(&format!("{group}/v1"), kind, "", "").is_ok()
        });
        crd
    }

    /// Creates a claim for a volume that exists, and returns it once it is bound.
    #[track_caller]
    pub fn bind_claim(&self, claim: &Value, volume: &Value) -> Value {
        let in_phase = |object: &Value, phase: &str| {
            self.get(object)
                .filter(|now| now["status"]["phase"] == phase)
        };
        // A claim that comes before its volume is known waits for the controller's next round,
        // which takes 15 s.
        eventually("the volume is available", || {
            in_phase(volume, "Available").is_some()
        });
        self.create(claim);
        eventually_some("the claim is bound", || in_phase(claim, "Bound"))
    }

    /// Changes the latest state of the object with `edit`, and tries again on a conflict.
    #[track_caller]
    pub fn update(&self, object: &Value, subresource: &str, edit: impl Fn(&mut Value)) -> Value {
        loop {
            let mut latest = accepted("get", object, self.try_send("GET", object, "", None));
            edit(&mut latest);
            match self.try_send("PUT", object, subresource, Some(&latest)) {
                Err(Refusal { code: 409, .. }) => {}
                outcome => return accepted("update", object, outcome),
            }
        }
    }

    /// Adds a finalizer, under this client's field manager.
    #[track_caller]
    pub fn hold(&self, object: &Value, finalizer: &str) -> Value {
        self.update(object, "", |latest| {
            append(&mut latest["metadata"]["finalizers"], finalizer.into())
        })
    }

    /// Removes a finalizer.
    #[track_caller]
    pub fn release(&self, object: &Value, finalizer: &str) {
        self.update(object, "", |latest| {
            latest["metadata"]["finalizers"] = finalizers_of(latest)
                .into_iter()
                .filter(|name| *name != finalizer)
                .collect();
        });
    }

    /// Removes a finalizer as a controller does: only if the object is still as `seen`.
    pub fn try_release(&self, seen: &Value, finalizer: &str) -> Result<Value, Refusal> {
        let others: Vec<&str> = finalizers_of(seen)
            .into_iter()
            .filter(|name| *name != finalizer)
            .collect();
        let version = &seen["metadata"]["resourceVersion"];
        self.try_patch(
            seen,
            &json!({"metadata": {"resourceVersion": version, "finalizers": others}}),
        )
    }

    /// Adds an ownerReference: see [`reference_to`].
    #[track_caller]
    pub fn add_owner(&self, dependent: &Value, reference: Value) -> Value {
        self.update(dependent, "", |latest| {
            append(
                &mut latest["metadata"]["ownerReferences"],
                reference.clone(),
            )
        })
    }

    /// Sets `spec.finalizers`, which only the `finalize` subresource can do.
    #[track_caller]
    pub fn finalize_namespace(&self, namespace: &Value, finalizers: &[&str]) {
        self.update(namespace, "/finalize", |latest| {
            latest["spec"]["finalizers"] = finalizers.into()
        });
    }

    /// Posts a Warning Event, whose source is this client's field manager.
    pub fn try_warn(&self, about: &Value, reason: &str, message: &str) -> Result<Value, Refusal> {
        let metadata = &about["metadata"];
        self.try_create(&json!({
            "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": reason, "message": message,
            "metadata": {
                "generateName": format!("{}.", name_of(about)),
                "namespace": metadata["namespace"].as_str().unwrap_or("default"),
            },
            "involvedObject": {
                "apiVersion": about["apiVersion"], "kind": about["kind"],
                "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"],
            },
            "source": {"component": self.manager}, "count": 1,
            "firstTimestamp": time_ago(0), "lastTimestamp": time_ago(0),
        }))
    }
}

fn append(list: &mut Value, item: Value) {
    *list = items(list).iter().cloned().chain([item]).collect();
}
