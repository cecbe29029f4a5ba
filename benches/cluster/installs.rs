//! Operators as they are installed, with no process behind them.

use serde_json::{Value, json};

use crate::support::*;

/// A Deployment whose ServiceAccount may write `group`: everywhere, or in its own namespace alone.
pub fn install(api: &Api, namespace: &str, name: &str, group: &str, is_cluster_wide: bool) {
    let scope = if is_cluster_wide { "" } else { namespace };
    let work = role(
        scope,
        name,
        json!([{"apiGroups": [group], "resources": ["*"], "verbs": ["*"]}]),
    );
    let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let container = json!({"name": "manager", "image": format!("images.example/{name}:1")});
    let deployment = workload(
        "Deployment",
        namespace,
        name,
        json!({"serviceAccountName": name, "containers": [container]}),
    );
    for part in [
        object("v1", "ServiceAccount", namespace, name),
        binding(scope, name, &work, account),
        work,
        deployment,
    ] {
        api.create(&part);
    }
    let pod: Value = eventually_some("the operator has a Pod", || {
        api.list("v1", "Pod", namespace).pop()
    });
    api.set_status(
        &pod,
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    );
}
