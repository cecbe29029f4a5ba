//! A Pod's service account. Its files have a fixed path, so each program runs in a mount namespace
//! of its own.

#![cfg(target_os = "linux")]

use std::path::Path;

use serde_json::json;

use crate::case::Case;
use crate::gateway::{Gateway, usual};
use crate::support::{PLUGIN, Run, binaries};

fn in_a_pod(case: &Case, program: impl AsRef<Path>, arguments: &str) -> Run {
    let mount = "mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io \
                 && cp -R serviceaccount /var/run/secrets/kubernetes.io && exec \"$0\" \"$@\"";
    let mut command = case.command("unshare", "--map-root-user --mount sh -c");
    Run::of(
        command
            .arg(mount)
            .arg(program.as_ref())
            .args(arguments.split(' ')),
    )
}

fn pod(case: Case, api: &Gateway) -> Case {
    case.file("serviceaccount/token", "pod")
        .file("serviceaccount/ca.crt", &usual().authority.pem)
        .file("serviceaccount/namespace", "kube-system")
        .variable("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .variable("KUBERNETES_SERVICE_PORT", &api.port().to_string())
}

#[track_caller]
fn both_reach(case: &Case, gateway: &Gateway, token: &str) {
    let only_in_kube_system = "configmap/extension-apiserver-authentication";
    in_a_pod(
        case,
        binaries().join("kubectl"),
        &format!("get {only_in_kube_system}"),
    )
    .exits(0);
    let states = in_a_pod(case, PLUGIN, &format!("{only_in_kube_system} -o json"))
        .exits(0)
        .states();
    assert_eq!(
        states,
        ["live ConfigMap/kube-system/extension-apiserver-authentication"]
    );
    assert_eq!(
        gateway.take_headers("authorization"),
        [format!("authorization: Bearer {token}")]
    );
}

#[test]
#[ignore = "needs unprivileged user namespaces"]
fn the_service_account_is_used_only_without_a_kubeconfig() {
    let (own, other) = (Gateway::start(), Gateway::start());
    // kubectl turns to the service account only if its default server is a plain one.
    let default = Gateway::plain();
    both_reach(
        &pod(Case::empty(), &own).variable("KUBERNETES_MASTER", &default.url()),
        &own,
        "pod",
    );
    both_reach(
        &pod(Case::new(other.cluster(), json!({"token": "file"})), &own),
        &other,
        "file",
    );

    let broken = pod(Case::empty(), &own).file(".kube/config", "not: [yaml");
    in_a_pod(&broken, PLUGIN, "ns/default")
        .exits(2)
        .mentions("cannot read the kubeconfig");
    let mistyped = pod(Case::empty(), &own).variable("KUBECONFIG", "typo");
    in_a_pod(&mistyped, PLUGIN, "ns/default")
        .exits(2)
        .mentions("KUBECONFIG names no file");
    assert!(own.take_requests().is_empty());
}
