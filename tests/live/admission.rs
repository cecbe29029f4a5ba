//! Webhooks, policies and validation in the way of a DELETE, or of the UPDATE that removes a
//! finalizer.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::since;
use crate::support::server::json_response;
use crate::support::*;

#[test]
fn webhook_unreachable() {
    if !since(28) {
        return;
    }
    let scene = Scene::shared("mimosa");
    let [owner, dependent, bystander] =
        ["release", "values", "notes"].map(|name| scene.config_map(name));
    let secret = scene
        .api
        .create(&object("v1", "Secret", scene.name, "token"));
    scene.own(&owner, &dependent, json!({}));
    scene.own(&owner, &secret, json!({}));
    let webhook = scene
        .api
        .create(&scene.webhook(scene.missing_service(), "DELETE", "secrets"));
    scene.await_refusal("DELETE", &secret);

    let case = Case::of(&scene, &owner).caused_by("webhook-unreachable", &webhook);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&owner, Cascade::Foreground);
    scene.api.await_gone(&dependent);
    case.is_diagnosed().mentions("check.mimosa.example");
    case.is_freed_at(Level::Force);
    assert!(scene.api.is_gone(&secret));
    assert_live(&scene.api, [&webhook, &bystander]);
    assert_eq!(
        scene.field(&webhook, "/webhooks"),
        webhook["webhooks"],
        "the bypass was not undone"
    );
}

#[test]
fn a_namespace_that_hosts_its_own_webhook_is_foreseen_and_freed() {
    if !since(33) {
        return;
    }
    let scene = Scene::shared("mulberry");
    let mut backend = Backend::start(scene.plane, scene.name, "hook");
    scene
        .api
        .create(&object("v1", "Secret", scene.name, "token"));
    let webhook =
        scene
            .api
            .create(&scene.webhook(backend.client_config("/allow"), "DELETE", "secrets"));
    let case = Case::of(&scene, &scene.namespace).caused_by("webhook-unreachable", &webhook);
    case.is_foreseen(Cascade::Background);
    backend.uninstall();
    eventually("the backend's Pod is gone", || {
        scene.api.list("v1", "Pod", scene.name).is_empty()
    });
    scene.delete_namespace();
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
    assert_eq!(
        scene.field(&webhook, "/webhooks"),
        webhook["webhooks"],
        "the bypass was not undone"
    );
}

#[test]
fn a_webhook_whose_service_still_exists_is_not_bypassed() {
    let scene = Scene::shared("myrtle");
    let (claim, _) = scene.claim("data");
    let mut backend = scene.backend();
    let webhook = scene.webhook(
        backend.client_config("/allow"),
        "UPDATE",
        "persistentvolumeclaims",
    );
    let webhook = scene.api.create(&with(
        webhook,
        json!({"kind": "MutatingWebhookConfiguration"}),
    ));
    backend.stop();
    scene.await_refusal("PATCH", &claim);
    scene.delete(&claim);
    let case = Case::of(&scene, &claim).caused_by("webhook-unreachable", &webhook);
    case.is_diagnosed();
    case.is_left_to_a_person();
}

#[test]
fn without_probes_a_dead_webhook_is_only_likely() {
    let scene = Scene::shared("nutmeg");
    let (claim, _) = scene.claim("data");
    let webhook = scene.api.create(&scene.webhook(
        scene.missing_service(),
        "UPDATE",
        "persistentvolumeclaims",
    ));
    scene.await_refusal("PATCH", &claim);
    scene.delete(&claim);

    for (flag, certainty) in [("", "certain"), ("--no-probe", "likely")] {
        let case = Case::of(&scene, &claim);
        let run = case.run(&format!("{AT_ONCE} {flag} -o json")).exits(1);
        assert_eq!(
            run.causes(),
            [finding("webhook-unreachable", &webhook)],
            "{run}"
        );
        assert_eq!(
            run.json()["targets"][0]["causes"][0]["certainty"],
            certainty,
            "{run}"
        );
        assert_eq!(
            case.plugin.requests().iter().any(Request::is_probe),
            flag.is_empty()
        );
        assert_read_only(&case.plugin);
    }
}

#[test]
fn admission_denied() {
    let scene = Scene::shared("oak");
    let owner = scene.config_map("release");
    let secret = scene
        .api
        .create(&object("v1", "Secret", scene.name, "records"));
    scene.own(&owner, &secret, json!({}));
    let backend = scene.backend();
    let webhook =
        scene
            .api
            .create(&scene.webhook(backend.client_config("/deny"), "DELETE", "secrets"));
    scene.await_refusal("DELETE", &secret);

    let case = Case::of(&scene, &owner).caused_by("admission-denied", &webhook);
    case.is_foreseen(Cascade::Foreground);
    scene.api.delete(&owner, Cascade::Foreground);
    case.is_diagnosed().mentions(DENIAL).mentions("records");
    case.is_left_to_a_person();
    case.withstands("--force --all-finalizers");
    assert_live(&scene.api, [&secret]);
    assert_eq!(scene.api.get(&webhook).as_ref(), Some(&webhook));
}

#[test]
fn a_policy_that_refuses_the_removal_of_a_finalizer_is_named() {
    if !since(30) {
        return;
    }
    let scene = Scene::shared("olive");
    let (claim, _) = scene.claim("data");
    let policy = scene.api.create(&with(
        object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", "cost-centre"),
        json!({"spec": {
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
                "resourceRules": [{
                    "operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"],
                    "resources": ["persistentvolumeclaims"],
                }],
            },
            "validations": [{"expression": "has(object.metadata.labels)", "message": "claims need a cost centre"}],
        }}),
    ));
    scene.api.create(&with(
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicyBinding",
            "",
            "cost-centre",
        ),
        json!({"spec": {"policyName": "cost-centre", "validationActions": ["Deny"]}}),
    ));
    scene.await_refusal("PATCH", &claim);

    let case = Case::of(&scene, &claim).caused_by("admission-denied", &policy);
    case.is_foreseen(Cascade::Background);
    scene.delete(&claim);
    case.is_diagnosed().mentions("claims need a cost centre");
    case.is_left_to_a_person();
}

#[test]
fn update_rejected() {
    let scene = Scene::shared("papaya");
    let operator = scene.operator(OperatorState::Running);
    let held = operator.hold(&scene.database("orders"));
    // The server checks a rule about changes on every update, also one that changes nothing in the
    // spec.
    let spec = json!({
        "type": "object", "properties": {"size": {"type": "integer"}},
        "x-kubernetes-validations": [{"rule": "self.size > oldSelf.size", "message": "the size must grow"}],
    });
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties";
    scene.api.patch(
        scene.crd(),
        json!([{"op": "add", "path": path, "value": {"spec": spec}}]),
    );
    scene.await_refusal("PATCH", &held);
    scene.delete(&held);

    let case = Case::of(&scene, &held).caused_by("update-rejected", &held);
    case.is_diagnosed().mentions("the size must grow");
    case.is_left_to_a_person();
}

#[test]
fn two_dead_webhooks_of_one_name_are_two_causes() {
    if !since(28) {
        return;
    }
    let scene = Scene::shared("osier");
    let held = scene.abandoned("settings");
    let webhook = scene.webhook(scene.missing_service(), "UPDATE", "configmaps");
    let validating = scene.api.create(&webhook);
    scene.await_refusal("PATCH", &held);
    let mutating = scene.api.create(&with(
        webhook,
        json!({"kind": "MutatingWebhookConfiguration"}),
    ));
    let case = Case::of(&scene, &held).caused_by("controller-missing", &held);
    let case = case
        .caused_by("webhook-unreachable", &validating)
        .caused_by("webhook-unreachable", &mutating);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
}

#[test]
fn a_dead_webhook_on_the_status_of_pods_is_foreseen() {
    let scene = Scene::shared("obeche");
    let node = scene.node();
    let running = node.run(pod(scene.name, "server"));
    let webhook =
        scene
            .api
            .create(&scene.webhook(scene.missing_service(), "UPDATE", "pods/status"));
    let status = format!(
        "/api/v1/namespaces/{}/pods/server/status?dryRun=All",
        scene.name
    );
    eventually("the server refuses", || {
        scene
            .api
            .try_request("PUT", &status, scene.api.get(&running).as_ref())
            .is_err()
    });
    Case::of(&scene, &running)
        .caused_by("webhook-unreachable", &webhook)
        .is_foreseen(Cascade::Background);
}

/// A policy on the deletion of this namespace's Secrets, and a Secret that shows when it is in
/// force.
fn guard_secrets(scene: &Scene, expression: &str) -> Value {
    let canary = scene
        .api
        .create(&object("v1", "Secret", scene.name, "canary"));
    let policy = scene.api.create(&with(
        object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", scene.name),
        json!({"spec": {
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
                "resourceRules": [{"operations": ["DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
            },
            "validations": [{"expression": expression}],
        }}),
    ));
    scene.api.create(&with(
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicyBinding",
            "",
            scene.name,
        ),
        json!({"spec": {"policyName": scene.name, "validationActions": ["Deny"]}}),
    ));
    scene.await_refusal("DELETE", &canary);
    policy
}

#[test]
fn a_policy_that_spares_the_caller_is_found_from_the_namespace() {
    if !since(30) {
        return;
    }
    let scene = Scene::shared("okoume");
    let policy = guard_secrets(&scene, "request.userInfo.username == 'on-call'");
    scene.delete_namespace();
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "cluster-admin",
    );
    scene.api.create(&binding(
        "",
        "on-call",
        &role,
        json!({"kind": "User", "name": "on-call"}),
    ));
    eventually("the role applies", || {
        scene
            .api
            .as_user("on-call")
            .try_list("v1", "Pod", scene.name, "")
            .is_ok()
    });
    let case = Case::of(&scene, &scene.namespace).asked_by(scene.plane.plugin_as("on-call"));
    case.caused_by("admission-denied", &policy)
        .is_diagnosed()
        .mentions("a dry run passes");
}

#[test]
fn a_policy_that_spares_controllers_raises_no_alarm() {
    if !since(30) {
        return;
    }
    let scene = Scene::shared("opepe");
    guard_secrets(&scene, "request.userInfo.username.startsWith('system:')");
    Case::of(&scene, &scene.namespace)
        .run("--preflight")
        .exits(0);
    scene.delete(&scene.namespace);
    scene.api.await_gone(&scene.namespace);
}

#[test]
fn one_refused_dependent_among_many_is_foreseen() {
    if !since(30) {
        return;
    }
    let scene = Scene::shared("ovangkol");
    let owner = scene.config_map("release");
    for number in 10..40 {
        let owned = json!({"metadata": {"ownerReferences": [reference_to(&owner)]}});
        scene.api.create(&with(
            object("v1", "Secret", scene.name, &format!("s{number}")),
            owned,
        ));
    }
    let policy = guard_secrets(&scene, "!(oldObject.metadata.name in ['canary', 's27'])");
    Case::of(&scene, &owner)
        .caused_by("admission-denied", &policy)
        .is_foreseen(Cascade::Foreground);
}

#[test]
fn a_webhook_whose_workload_stays_is_not_bypassed() {
    let scene = Scene::shared("wattle");
    let held = scene.abandoned("settings");
    let mut backend = scene.backend();
    backend.stop();
    scene.delete(&backend.service);
    let webhook =
        scene
            .api
            .create(&scene.webhook(backend.client_config("/deny"), "UPDATE", "configmaps"));
    scene.await_refusal("PATCH", &held);
    let case = Case::of(&scene, &held)
        .caused_by("controller-missing", &held)
        .caused_by("webhook-unreachable", &webhook);
    case.is_diagnosed().mentions("may come back");
    case.is_left_to_a_person();
}

#[test]
fn a_webhook_that_puts_the_finalizer_back_is_named() {
    let scene = Scene::shared("wenge");
    let (claim, _) = scene.claim("data");
    let backend = scene.backend();
    let webhook = scene.webhook(
        backend.client_config("/allow"),
        "UPDATE",
        "persistentvolumeclaims",
    );
    let webhook = scene.api.create(&with(
        webhook,
        json!({"kind": "MutatingWebhookConfiguration"}),
    ));
    let case = Case::of(&scene, &claim).caused_by("admission-denied", &webhook);
    case.run("--preflight").exits(0);
    backend.intercept(|request| {
        let review: Value = serde_json::from_slice(request.body()).ok()?;
        let patch = json!([{"op": "add", "path": "/metadata/finalizers", "value": ["kubernetes.io/pvc-protection"]}]);
        let response = json!({
            "uid": review["request"]["uid"], "allowed": true,
            "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
        });
        Some(json_response(&with(review, json!({"request": null, "response": response}))))
    });
    let removal = json!({"metadata": {"finalizers": []}});
    let answer = || {
        scene
            .api
            .try_send("PATCH", &claim, "?dryRun=All", Some(&removal))
            .unwrap()
    };
    eventually("the webhook is called", || {
        !finalizers_of(&answer()).is_empty()
    });
    case.is_foreseen(Cascade::Background);
    scene.delete(&claim);
    case.is_diagnosed().mentions("puts the finalizer back");
    case.is_left_to_a_person();
}

#[test]
fn a_mutating_webhook_that_lets_the_last_finalizer_go_is_no_cause() {
    let scene = Scene::shared("wilga");
    let held = scene.abandoned("settings");
    let backend = scene.backend();
    let webhook = scene.webhook(backend.client_config("/allow"), "UPDATE", "configmaps");
    scene.api.create(&with(
        webhook,
        json!({"kind": "MutatingWebhookConfiguration"}),
    ));
    Case::of(&scene, &held)
        .caused_by("controller-missing", &held)
        .is_diagnosed();
}

#[test]
fn a_match_condition_that_fails_is_traced_to_its_webhook() {
    if !since(28) {
        return;
    }
    let scene = Scene::shared("yarran");
    let secret = scene
        .api
        .create(&object("v1", "Secret", scene.name, "token"));
    let mut webhook = scene.webhook(json!({"url": "https://127.0.0.1:1"}), "DELETE", "secrets");
    webhook["webhooks"][0]["matchConditions"] =
        json!([{"name": "named", "expression": "object.metadata.name != ''"}]);
    let webhook = scene.api.create(&webhook);
    scene.await_refusal("DELETE", &secret);
    let case = Case::of(&scene, &scene.namespace).caused_by("admission-denied", &webhook);
    case.is_foreseen(Cascade::Background);
    scene.delete_namespace();
    case.is_diagnosed()
        .mentions("cannot evaluate its matchConditions");
}

#[test]
fn a_policy_whose_parameter_is_swept_is_foreseen() {
    if !since(30) {
        return;
    }
    let scene = Scene::shared("zelkova");
    let operator = scene.operator(OperatorState::Running);
    let held = operator.hold(&scene.database("orders"));
    let rule = json!({"operations": ["UPDATE"], "apiGroups": [scene.group], "apiVersions": ["*"], "resources": ["*"]});
    let policy = scene.api.create(&with(
        object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", scene.name),
        json!({"spec": {
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "true"}],
        }}),
    ));
    let reference = json!({"name": "limits", "parameterNotFoundAction": "Deny"});
    scene.api.create(&with(
        object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "", scene.name),
        json!({"spec": {"policyName": scene.name, "validationActions": ["Deny"], "paramRef": reference}}),
    ));
    scene.await_refusal("PATCH", &held);
    let parameter = scene.config_map("limits");
    eventually("the parameter is found", || {
        scene
            .api
            .try_send("PATCH", &held, "?dryRun=All", Some(&json!({})))
            .is_ok()
    });

    let case = Case::of(&scene, &scene.namespace).caused_by("admission-denied", &policy);
    assert_eq!(case.is_foreseen(Cascade::Background), "may-hang");
    scene.delete(&parameter);
    scene.await_refusal("PATCH", &held);
    scene.delete_namespace();
    case.is_diagnosed();
}

#[test]
fn the_pod_collector_meets_admission() {
    if !since(28) {
        return;
    }
    let scene = Scene::shared("ziricote");
    let node = scene.node();
    let pod = node.run(with(
        pod(scene.name, "web"),
        json!({"spec": {"terminationGracePeriodSeconds": 1}}),
    ));
    node.lose();
    scene.delete(&pod);
    let webhook = scene
        .api
        .create(&scene.webhook(scene.missing_service(), "DELETE", "pods"));
    let at_once = json!({"dryRun": ["All"], "gracePeriodSeconds": 0});
    eventually("the server refuses", || {
        scene.api.try_delete(&pod, &at_once).is_err()
    });
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
    scene
        .api
        .patch(&node.object, json!({"spec": {"taints": [taint]}}));
    eventually("the collector has tried", || {
        scene.field(&pod, "/status/phase") == "Failed"
    });
    let case = Case::of(&scene, &pod).caused_by("webhook-unreachable", &webhook);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
}
