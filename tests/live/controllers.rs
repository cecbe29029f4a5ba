//! Finalizers whose controller does not let go.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn controller_missing() {
    let scene = Scene::shared("alder");
    let [held, sibling] = ["orders", "users"].map(|name| scene.hold(&scene.database(name)));
    let case = Case::of(&scene, &held).caused_by("controller-missing", &held);
    assert_eq!(case.is_foreseen(Cascade::Background), "would-hang");
    scene.delete(&held);
    case.is_diagnosed().mentions(&scene.finalizer);
    case.is_freed_at(Level::Force);
    assert_live(&scene.api, [&sibling, scene.crd()]);
    assert_eq!(
        scene.field(&sibling, "/metadata/finalizers"),
        json!([scene.finalizer])
    );
}

#[test]
fn a_finalizer_put_on_by_hand_is_taken_for_a_lock() {
    let scene = Scene::shared("almond");
    let held = scene
        .api
        .as_manager("kubectl-patch")
        .hold(&scene.config_map("keys"), "almond.example/do-not-delete");
    scene.delete(&held);
    let case = Case::of(&scene, &held).caused_by("controller-missing", &held);
    case.is_diagnosed();
    case.is_freed_at(Level::Override("almond.example/do-not-delete"));
}

#[test]
fn controller_down() {
    let scene = Scene::shared("apple");
    let operator = scene.operator(OperatorState::ScaledToZero);
    let held = operator.hold(&scene.database("orders"));
    let case = Case::of(&scene, &held).caused_by("controller-down", &held);
    case.is_foreseen(Cascade::Background);
    scene.delete(&held);
    case.is_diagnosed().mentions("apple-operator");
    case.is_freed_at(Level::Force);
    assert_eq!(scene.field(&operator.deployment, "/spec/replicas"), 1);
    let stripped = case
        .plugin
        .writes()
        .into_iter()
        .find(|write| write.resource() == "databases");
    assert!(
        stripped.is_none(),
        "the operator was to remove its finalizer itself: {stripped:#?}"
    );
}

#[test]
fn an_operator_with_other_deletions_pending_is_not_revived_unattended() {
    let scene = Scene::shared("aspen");
    let operator = scene.operator(OperatorState::ScaledToZero);
    let [held, other] = ["orders", "users"].map(|name| operator.hold(&scene.database(name)));
    scene.delete(&held);
    scene.delete(&other);
    let case = Case::of(&scene, &held);
    let plan = case.run(&format!("{FORCE_IN_VAIN} --dry-run -o json"));
    assert!(
        plan.json()["fix"]["alsoDeleted"]
            .to_string()
            .contains("users"),
        "{plan}"
    );
    case.is_left_to_a_person();
    assert!(scene.api.is_terminating(&other));
}

#[test]
fn a_crash_loop_is_told_with_the_last_words_of_the_container() {
    let scene = Scene::shared("balsa");
    let operator = scene.operator(OperatorState::CrashLooping);
    operator
        .node
        .set_logs("", "starting\npanic: the licence file is missing\n");
    let held = operator.hold(&scene.database("orders"));
    scene.delete(&held);
    let case = Case::of(&scene, &held).caused_by("controller-down", &held);
    case.is_diagnosed()
        .mentions("CrashLoopBackOff")
        .mentions("the licence file is missing");
    case.is_freed_at(Level::Override(&scene.finalizer));
}

#[test]
fn controller_forbidden() {
    let scene = Scene::shared("banyan");
    let operator = scene.operator(OperatorState::Running);
    let held = operator.hold(&scene.database("orders"));
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        &operator.spec.name,
    );
    scene.api.patch(
        &role,
        json!([{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch"]}]),
    );
    let account = scene
        .api
        .as_user("system:serviceaccount:banyan-system:banyan-operator");
    eventually("the right is lost", || {
        account
            .try_send("PATCH", &held, "?dryRun=All", Some(&json!({})))
            .is_err()
    });

    let case = Case::of(&scene, &held).caused_by("controller-forbidden", &held);
    case.is_foreseen(Cascade::Background);
    scene.delete(&held);
    case.is_diagnosed().mentions("banyan-operator");
    case.is_freed_at(Level::Override(&scene.finalizer));
}

#[test]
fn controller_paused() {
    let scene = Scene::shared("beech");
    let operator = scene.operator_that(|_, held| {
        if held["spec"]["suspend"] == true {
            CleanUp::Skipped
        } else {
            CleanUp::Done
        }
    });
    let held = operator.hold(&scene.database("orders"));
    scene.api.patch(&held, json!({"spec": {"suspend": true}}));
    let case = Case::of(&scene, &held).caused_by("controller-paused", &held);
    case.is_foreseen(Cascade::Background);
    scene.delete(&held);
    case.is_diagnosed().mentions("suspend");
    case.is_freed_at(Level::Override(&scene.finalizer));
}

#[test]
fn prerequisite_missing() {
    let scene = Scene::shared("birch");
    let operator = scene.operator_that(|api, held| {
        let secret = object(
            "v1",
            "Secret",
            namespace_of(held),
            text(&held["spec"]["adminSecretRef"]["name"]),
        );
        if api.try_send("GET", &secret, "", None).is_ok() {
            CleanUp::Done
        } else {
            CleanUp::Skipped
        }
    });
    let secret = scene
        .api
        .create(&object("v1", "Secret", scene.name, "root-password"));
    let held = operator.hold(&scene.database("orders"));
    scene.api.patch(
        &held,
        json!({"spec": {"adminSecretRef": {"name": "root-password"}}}),
    );

    let whole_namespace =
        Case::of(&scene, &scene.namespace).caused_by("prerequisite-missing", &held);
    assert_eq!(whole_namespace.is_foreseen(Cascade::Background), "may-hang");

    scene.delete(&secret);
    scene.delete(&held);
    let case = Case::of(&scene, &held).caused_by("prerequisite-missing", &held);
    case.is_diagnosed()
        .mentions("root-password")
        .mentions("adminSecretRef");
    assert_eq!(
        case.run(&format!("{AT_ONCE} -o json")).json()["targets"][0]["causes"][0]["certainty"],
        "likely"
    );
    case.is_freed_at(Level::Override(&scene.finalizer));
}

#[test]
fn controller_not_finishing() {
    let scene = Scene::shared("cedar");
    let operator =
        scene.operator_that(|_, _| CleanUp::Failed("the final backup was refused".into()));
    let held = operator.hold(&scene.database("orders"));
    scene.delete(&held);
    eventually("the operator complains", || {
        scene.field(&held, "/status/conditions").is_array()
    });

    let case = Case::of(&scene, &held).caused_by("controller-not-finishing", &held);
    let young = case.run("-o json").exits(0);
    assert_eq!(young.states(), [finding("terminating", &held)], "{young}");
    case.is_diagnosed()
        .mentions("cedar-operator")
        .mentions("the final backup was refused");
    case.is_freed_at(Level::Override(&scene.finalizer));
    assert_live(&scene.api, [&operator.deployment]);
}

#[test]
fn the_log_lines_that_name_the_object_are_evidence() {
    let scene = Scene::shared("cherry");
    let operator = scene.operator_that(|_, _| CleanUp::Skipped);
    operator.node.set_logs(
        "ERROR cherry/orders: the replica is read-only\nINFO cherry/users: compacted\n",
        "",
    );
    let held = operator.hold(&scene.database("orders"));
    scene.delete(&held);

    let case = Case::of(&scene, &held).caused_by("controller-not-finishing", &held);
    let with_logs = case.is_diagnosed().mentions("the replica is read-only");
    assert!(!with_logs.has_words("compacted"), "{with_logs}");

    let case = Case::of(&scene, &held);
    let without = case
        .run(&format!("{AT_ONCE} --no-logs"))
        .exits(1)
        .mentions("controller-not-finishing");
    assert!(!without.has_words("read-only"), "{without}");
    assert!(
        case.plugin
            .requests()
            .iter()
            .all(|request| request.object_ref["subresource"] != "log")
    );
}

#[test]
fn force_removes_only_the_finalizer_whose_controller_is_gone() {
    let scene = Scene::shared("chestnut");
    let operator = scene.operator_that(|_, _| CleanUp::Skipped);
    let held = operator.hold(&scene.database("orders"));
    scene
        .api
        .as_manager("archiver")
        .hold(&held, "archiver.test/last-copy");
    scene.delete(&held);
    let case = Case::of(&scene, &held)
        .caused_by("controller-missing", &held)
        .caused_by("controller-not-finishing", &held);
    case.is_diagnosed();
    case.withstands("--force");
    assert_eq!(
        scene.field(&held, "/metadata/finalizers"),
        json!([scene.finalizer])
    );
}

#[test]
fn controller_unknown() {
    let scene = Scene::shared("cypress");
    let held = scene.hold(&scene.database("orders"));
    let everything = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "cluster-admin",
    );
    scene.api.create(&binding(
        scene.name,
        "tenant",
        &everything,
        json!({"kind": "User", "name": "tenant"}),
    ));
    eventually("the tenant has rights", || {
        scene
            .api
            .as_user("tenant")
            .try_send("GET", &held, "", None)
            .is_ok()
    });
    scene.delete(&held);

    let case = Case::of(&scene, &held)
        .asked_by(scene.plane.plugin_as("tenant"))
        .caused_by("controller-unknown", &held);
    case.is_diagnosed();
    let run = case.run(&format!("{AT_ONCE} -o json"));
    assert!(!items(&run.json()["gaps"]).is_empty(), "{run}");
    case.is_freed_at(Level::Override(&scene.finalizer));
}

/// A ServiceAccount that may update the scene's Databases: in `bound_in`, or everywhere if that is
/// empty.
fn account_with_rights(scene: &Scene, name: &str, home: &str, bound_in: &str) -> Value {
    let rules = json!([{"apiGroups": [scene.group], "resources": ["databases", "databases/status"], "verbs": ["*"]}]);
    let work = scene.api.create(&role(bound_in, name, rules));
    scene.api.create(&binding(
        bound_in,
        name,
        &work,
        json!({"kind": "ServiceAccount", "namespace": home, "name": name}),
    ));
    scene
        .api
        .create(&object("v1", "ServiceAccount", home, name))
}

fn pod_spec_of(name: &str) -> Value {
    json!({"serviceAccountName": name, "containers": [{"name": "main", "image": format!("registry.example/{name}:1.0")}]})
}

#[test]
fn a_cron_job_is_a_controller_between_its_runs() {
    let scene = Scene::shared("catalpa");
    let held = scene.hold(&scene.database("orders"));
    account_with_rights(&scene, "catalpa-nightly", scene.name, "");
    let pod_spec = with(
        pod_spec_of("catalpa-nightly"),
        json!({"restartPolicy": "Never"}),
    );
    let nightly = scene.api.create(&with(
        object("batch/v1", "CronJob", scene.name, "catalpa-nightly"),
        json!({"spec": {"schedule": "0 3 29 2 *", "jobTemplate": {"spec": {"template": {"spec": pod_spec}}}}}),
    ));
    scene.delete(&held);
    let case = Case::of(&scene, &held).caused_by("controller-not-finishing", &held);
    case.is_diagnosed().mentions("catalpa-nightly");

    scene
        .api
        .patch(&nightly, json!({"spec": {"suspend": true}}));
    let case = Case::of(&scene, &held).caused_by("controller-down", &held);
    case.is_diagnosed().mentions("suspended");
    case.is_freed_at(Level::Override(&scene.finalizer));
}

#[test]
fn an_account_that_no_workload_uses_is_a_trace_of_the_controller() {
    let scene = Scene::shared("carob");
    let held = scene.hold(&scene.database("orders"));
    let account = account_with_rights(&scene, "carob-hub", scene.name, "");
    scene.delete(&held);
    let case = Case::of(&scene, &held).caused_by("controller-unknown", &held);
    case.is_diagnosed().mentions("carob-hub");
    case.withstands("--force");

    scene.delete(&account);
    let case = Case::of(&scene, &held).caused_by("controller-missing", &held);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
}

#[test]
fn another_namespaces_copy_is_not_the_controller() {
    let (scene, neighbour) = (Scene::shared("cashew"), Scene::shared("ceiba"));
    let held = scene.hold(&scene.database("orders"));
    let theirs = scene.hold(&scene.api.create(&custom(
        &scene.group,
        "Database",
        neighbour.name,
        "orders",
    )));
    account_with_rights(&scene, "cashew-operator", neighbour.name, neighbour.name);
    let copy = workload(
        "Deployment",
        neighbour.name,
        "cashew-operator",
        pod_spec_of("cashew-operator"),
    );
    let copy = scene
        .api
        .create(&with(copy, json!({"spec": {"replicas": 0}})));
    scene.delete(&held);
    scene.delete(&theirs);
    Case::of(&scene, &theirs)
        .caused_by("controller-down", &theirs)
        .is_diagnosed()
        .mentions("cashew-operator");

    let case = Case::of(&scene, &held).caused_by("controller-missing", &held);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
    assert_eq!(scene.field(&copy, "/spec/replicas"), 0);
    assert!(scene.api.is_terminating(&theirs));
}

#[test]
fn dependents_recreated() {
    let scene = Scene::shared("dogwood");
    let node = scene.node();
    node.wedge();
    let owner = scene.config_map("pool");
    let maker = scene.api.as_manager("pool-keeper");
    let replica = with(
        pod(scene.name, ""),
        json!({
            "metadata": {"generateName": "worker-", "ownerReferences": [reference_to(&owner)]},
            "spec": {"nodeName": node.name(), "terminationGracePeriodSeconds": 600},
        }),
    );
    let born_later = |pod: &Value| {
        text(&pod["metadata"]["creationTimestamp"])
            > text(&scene.field(&owner, "/metadata/deletionTimestamp"))
    };
    // One turn of an operator that replaces each deleted Pod, before the kubelet has ended that.
    let replace = |old: Value| {
        scene.api.await_terminating(&old);
        let new = maker.create(&replica);
        scene
            .api
            .try_delete(&old, &json!({"gracePeriodSeconds": 0}))
            .unwrap();
        new
    };
    let mut current = maker.create(&replica);
    scene.await_collector_has_seen(&current);
    scene.api.delete(&owner, Cascade::Foreground);
    eventually("a Pod is younger than the deletion", || {
        current = replace(current.take());
        born_later(&current)
    });
    scene.api.await_terminating(&current);
    maker.create(&replica);

    let case = Case::of(&scene, &owner).caused_by("dependents-recreated", &owner);
    case.is_diagnosed().mentions("pool-keeper");
    case.is_freed_at(Level::Override("foregroundDeletion"));
}

#[test]
fn a_crd_waits_for_its_instances_in_every_namespace() {
    let (scene, elsewhere) = (Scene::shared("ebony"), Scene::shared("elder"));
    let here = scene.hold(&scene.database("orders"));
    let there = scene.hold(&scene.api.create(&custom(
        &scene.group,
        "Database",
        elsewhere.name,
        "users",
    )));
    scene.database("unheld");
    let case = Case::of(&scene, scene.crd())
        .caused_by("controller-missing", &here)
        .caused_by("controller-missing", &there);
    case.is_foreseen(Cascade::Background);
    scene.delete(scene.crd());
    scene.api.await_terminating(&here);
    scene.api.await_terminating(&there);
    case.is_diagnosed();
    case.is_freed_at(Level::Force);
    assert_live(&scene.api, [&scene.namespace, &elsewhere.namespace]);

    // Instances that were left in etcd would come back with the type.
    scene.api.create_crd(&scene.group, "Database", true);
    assert_eq!(
        scene.api.list("ebony.example/v1", "Database", ""),
        [] as [Value; 0]
    );
}
