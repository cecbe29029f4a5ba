//! The API server's audit log: what the plugin really sent, and who deleted what.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::control_plane::{CONTROLLERS_USER, HARNESS_USER};
use super::{Api, eventually_some, text};

pub(super) fn policy() -> Value {
    let heartbeats = json!([
        {"group": "coordination.k8s.io", "resources": ["leases"]},
        {"group": "", "resources": ["pods/status", "nodes/status"]},
    ]);
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "Metadata", "users": [HARNESS_USER], "nonResourceURLs": ["/version"]},
            {"level": "Request", "users": [HARNESS_USER], "verbs": ["delete", "deletecollection"]},
            {"level": "None", "users": [HARNESS_USER], "resources": heartbeats},
            // These may give an object an owner.
            {"level": "Request", "users": [HARNESS_USER], "verbs": ["update", "patch"]},
            {"level": "Metadata", "users": [CONTROLLERS_USER], "verbs": ["delete"]},
            {"level": "None", "users": [HARNESS_USER, CONTROLLERS_USER, "system:apiserver"]},
            {"level": "Request", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
            {"level": "Metadata"},
        ],
    })
}

/// One entry of the audit log.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// As RBAC names it: `get`, `list`, `patch`, `deletecollection`…
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    #[serde(default)]
    pub user_agent: String,
    pub(super) user: Value,
    #[serde(default)]
    pub(super) impersonated_user: Value,
    /// Has `apiGroup`, `resource`, `subresource`, `namespace` and `name`, where they apply.
    #[serde(default)]
    pub object_ref: Value,
    #[serde(default, rename = "requestObject")]
    pub body: Value,
    #[serde(default)]
    response_status: Value,
}

impl Request {
    pub fn status(&self) -> u64 {
        self.response_status["code"].as_u64().unwrap_or_default()
    }

    pub fn resource(&self) -> &str {
        text(&self.object_ref["resource"])
    }

    /// A server-side dry run.
    pub fn is_probe(&self) -> bool {
        // A DELETE that has a body takes its options from the body alone.
        if self.verb.starts_with("delete") && !self.body.is_null() {
            self.body["dryRun"] == json!(["All"])
        } else {
            self.uri
                .split(['?', '&'])
                .any(|parameter| parameter == "dryRun=All")
        }
    }

    /// Whether it would change the cluster if it were accepted.
    pub fn is_write(&self) -> bool {
        let reads = matches!(self.verb.as_str(), "get" | "list" | "watch");
        let reviews = matches!(
            text(&self.object_ref["apiGroup"]),
            "authorization.k8s.io" | "authentication.k8s.io"
        );
        !reads && !reviews && !self.is_probe()
    }
}

/// The byte at which the next entry will start, or one within the entry that is being written.
pub(super) fn end_of(log: &Path) -> u64 {
    log.metadata().map_or(0, |file| file.len())
}

/// The requests of `user` from byte `start` of the log onwards.
pub(super) fn requests_of(user: &str, log: &Path, start: u64, api: &Api) -> Vec<Request> {
    let sender = format!(r#""user":{{"username":"{user}""#);
    entries_since(log, start, api, |line| line.contains(&sender))
}

/// Everybody's writes from byte `start` of the log onwards, as far as [`policy`] records them.
pub(super) fn writes_since(log: &Path, start: u64, api: &Api) -> Vec<Request> {
    // Most entries are reads, which are not worth parsing.
    let is_read = |line: &str| {
        let verb = line
            .split_once(r#""verb":""#)
            .and_then(|(_, rest)| rest.split('"').next());
        matches!(verb, Some("get" | "list" | "watch"))
    };
    entries_since(log, start, api, |line| !is_read(line))
        .into_iter()
        .filter(Request::is_write)
        .collect()
}

fn entries_since(
    log: &Path,
    start: u64,
    api: &Api,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<Request> {
    // An entry is written just after its response, so wait for that of a later request.
    let marker = format!("/version?marker={:x}", fastrand::u64(..));
    api.try_request("GET", &marker, None).unwrap();
    let mut file = File::open(log).unwrap();
    file.seek(SeekFrom::Start(start)).unwrap();
    let mut content = Vec::new();
    let entries = eventually_some("the audit log has caught up", || {
        file.read_to_end(&mut content).unwrap();
        let entries = String::from_utf8_lossy(&content);
        entries.rfind(&marker).map(|_| entries.into_owned())
    });
    // The first and the last line may be halves, of entries that a concurrent test was causing.
    let is_whole = |line: &str| {
        line.starts_with(r#"{"kind":"Event","apiVersion":"audit."#) && line.ends_with('\n')
    };
    entries
        .split_inclusive('\n')
        .filter(|line| is_whole(line) && is_wanted(line))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
