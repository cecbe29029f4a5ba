//! Pods, their nodes and their claims.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

fn pod_with_grace(scene: &Scene, seconds: u32) -> Value {
    with(
        pod(scene.name, "web"),
        json!({"spec": {"terminationGracePeriodSeconds": seconds}}),
    )
}

fn await_deadline(scene: &Scene, pod: &Value) {
    let deadline = scene.field(pod, "/metadata/deletionTimestamp");
    eventually("the grace period is over", || {
        time_ago(0).as_str() > text(&deadline)
    });
}

#[test]
fn in_use() {
    let scene = Scene::shared("juniper");
    let node = scene.node();
    let (claim, mount) = scene.claim("data");
    let finished = node.run(with(pod(scene.name, "import"), mount.clone()));
    node.complete(&finished);
    let unscheduled = scene.api.create(&with(pod(scene.name, "later"), mount));
    let case = Case::of(&scene, &claim).caused_by("in-use", &finished);
    case.is_foreseen(Cascade::Background);
    scene.delete(&claim);
    case.is_diagnosed().mentions("kubernetes.io/pvc-protection");
    case.is_freed_at(Level::Force);
    assert!(scene.api.is_gone(&finished));
    assert_live(&scene.api, [&unscheduled]);
}

#[test]
fn a_running_pod_is_never_deleted_to_free_its_claim() {
    let scene = Scene::shared("kapok");
    let node = scene.node();
    let (claim, mount) = scene.claim("data");
    let running = node.run(with(pod(scene.name, "server"), mount));
    scene.delete(&claim);
    let case = Case::of(&scene, &claim).caused_by("in-use", &running);
    case.is_diagnosed();
    case.is_freed_at(Level::Override("kubernetes.io/pvc-protection"));
    assert_live(&scene.api, [&running]);
}

#[test]
fn node_unreachable() {
    let scene = Scene::shared("larch");
    let node = scene.node();
    let pod = node.run(pod_with_grace(&scene, 1));
    node.lose();
    let case = Case::of(&scene, &pod).caused_by("node-unreachable", &pod);
    case.is_foreseen(Cascade::Background);
    scene.delete(&pod);
    await_deadline(&scene, &pod);
    case.is_diagnosed().mentions(node.name());
    case.is_freed_at(Level::Force);
    assert_live(&scene.api, [&node.object]);
}

#[test]
fn a_stateful_sets_pod_on_a_lost_node_is_left_to_a_person() {
    let scene = Scene::shared("laurel");
    let node = scene.node();
    let spec = json!({"nodeName": node.name(), "terminationGracePeriodSeconds": 1});
    scene
        .api
        .create(&workload("StatefulSet", scene.name, "ledger", spec));
    let pod = pod(scene.name, "ledger-0");
    eventually("the Pod runs", || {
        scene.field(&pod, "/status/phase") == "Running"
    });
    node.lose();
    scene.delete(&pod);
    await_deadline(&scene, &pod);
    let case = Case::of(&scene, &pod).caused_by("node-unreachable", &pod);
    case.is_diagnosed().mentions("out-of-service");
    case.is_left_to_a_person();
}

#[test]
fn kubelet_not_finishing() {
    let scene = Scene::shared("lemon");
    let node = scene.node();
    let pod = node.run(pod_with_grace(&scene, 1));
    node.wedge();
    scene.delete(&pod);
    scene
        .api
        .as_manager("kubelet")
        .try_warn(&pod, "FailedKillPod", "the runtime did not answer")
        .unwrap();
    await_deadline(&scene, &pod);
    let case = Case::of(&scene, &pod).caused_by("kubelet-not-finishing", &pod);
    case.is_diagnosed()
        .mentions("the runtime did not answer")
        .mentions(node.name());
    case.is_left_to_a_person();
    node.unwedge();
    scene.api.await_gone(&pod);
}

#[test]
fn grace_period_running() {
    let scene = Scene::shared("lilac");
    let node = scene.node();
    let pod = node.run(pod_with_grace(&scene, 7200));
    node.wedge();
    scene.delete(&pod);
    let case = Case::of(&scene, &pod)
        .caused_by("grace-period-running", &pod)
        .in_state("terminating");
    case.is_diagnosed();
    case.is_left_to_a_person();
}

#[test]
fn deletion_not_requested() {
    let scene = Scene::shared("linden");
    scene
        .api
        .create(&workload("StatefulSet", scene.name, "ledger", json!({})));
    let name = pod(scene.name, "ledger-0");
    let first = eventually_some("the Pod exists", || scene.api.get(&name));
    scene.delete(&first);
    let second = eventually_some("it is made anew", || {
        scene.api.get(&name).filter(|_| scene.api.is_gone(&first))
    });
    let case = Case::of(&scene, &name)
        .caused_by("deletion-not-requested", &second)
        .in_state("live");
    let run = case.is_diagnosed();
    assert!(run.stdout.to_lowercase().contains("statefulset"), "{run}");
    case.is_left_to_a_person();
}

#[test]
fn a_finished_pod_stays_while_a_running_one_holds_the_claim_too() {
    let scene = Scene::shared("katsura");
    let node = scene.node();
    let (claim, mount) = scene.claim("data");
    let [finished, running] =
        ["import", "server"].map(|name| node.run(with(pod(scene.name, name), mount.clone())));
    node.complete(&finished);
    scene.delete(&claim);
    Case::of(&scene, &claim).is_left_to_a_person();
    assert_live(&scene.api, [&finished, &running]);
}

#[test]
fn a_job_that_replaces_only_failed_pods_needs_the_taint() {
    if !crate::since(29) {
        return;
    }
    let scene = Scene::shared("yacon");
    let node = scene.node();
    let spec = json!({"nodeName": node.name(), "restartPolicy": "Never", "terminationGracePeriodSeconds": 1});
    let template = json!({"spec": with(pod(scene.name, "")["spec"].take(), spec)});
    let job = json!({"spec": {"podReplacementPolicy": "Failed", "template": template}});
    scene
        .api
        .create(&with(object("batch/v1", "Job", scene.name, "report"), job));
    let running = || {
        scene
            .api
            .list("v1", "Pod", scene.name)
            .pop()
            .filter(|pod| pod["status"]["phase"] == "Running")
    };
    let pod = with(
        eventually_some("the Pod runs", running),
        json!({"apiVersion": "v1", "kind": "Pod"}),
    );
    node.lose();
    scene.delete(&pod);
    let case = Case::of(&scene, &pod).caused_by("node-unreachable", &pod);
    case.is_left_to_a_person();
    scene
        .api
        .try_delete(&pod, &json!({"gracePeriodSeconds": 0}))
        .unwrap();
    case.is_diagnosed().mentions("Job would keep it");
    case.is_freed_by("kubectl taint");
}
