//! What holds with no entry in the catalogue, and the controller's own words.

use super::*;

fn times_quoted(report: &Report, words: &str) -> usize {
    report.cause()["evidence"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|line| line.as_str().unwrap().contains(words))
        .count()
}

#[test]
fn a_live_controller_waits_for_its_terminating_dependents() {
    let part = custom("Part", "p")
        .held_by("gone.example/hold")
        .owned_by(&widget("a"));
    let with = |part: Manifest| cluster![operator(), widget("a").deleted(), part].run("widget/a");
    let report = with(part.clone().deleted());
    assert_eq!(causes(&report).len(), 1);
    assert_eq!(report.path(), ["Widget/a", "Part/p"]);
    for part in [part.clone(), part.deleted_ago(5)] {
        assert_eq!(with(part).causes(), ["controller-not-finishing Widget/a"]);
    }
}

#[test]
fn links_cost_an_object_without_any_no_read() {
    for controller in [operator(), operator().scaled_to_zero()] {
        let bare = cluster![controller, widget("a").deleted()];
        let tools = [
            application("app", &[&widget("a")]),
            project(),
            object("karpenter.sh/v1", "NodeClaim", "n"),
        ];
        let report = bare.clone().with(tools).run("widget/a");
        assert_eq!(report.reads(""), bare.run("widget/a").reads(""));
        assert_eq!(
            report.reads("list configmaps") + report.reads("list poddisruptionbudgets"),
            0
        );
    }
}

#[test]
fn a_pod_group_is_held_by_its_running_pods() {
    let group = object("scheduling.k8s.io/v1", "PodGroup", "g")
        .held_by("scheduling.k8s.io/podgroup-protection");
    let member = |name| pod(name).set("/spec/schedulingGroup/podGroupName", "g");
    let served = crd("PodGroup").set("/spec/group", "scheduling.k8s.io");
    let report =
        cluster![served, group.deleted(), member("a"), member("b").finished()].run("podgroup/g");
    assert_eq!(report.causes(), ["in-use Pod/a"]);
}

#[test]
fn each_thing_that_the_controller_says_is_quoted_once() {
    let progress = json!({"retries": 3, "message": "the bucket is not empty"}).to_string();
    let held = widget("a").push(
        "/status/conditions",
        json!({"type": "DeletionError", "message": "quota exceeded"}),
    );
    let held = held
        .annotated("kopf.zalando.org/clean_up", &progress)
        .deleted();
    let held = held.annotated(
        "kopf.zalando.org/last-handled-configuration",
        r#"{"message": "a copy"}"#,
    );
    let normal = |reason, message| event(&held, reason, message).set("/type", "Normal");
    let events = [
        event(&held, "Failed", "cannot delete: quota exceeded"),
        normal("Waiting", "waiting for the backup"),
        normal("Created", "it was made").set("/lastTimestamp", ago(DAY)),
    ];
    let report = cluster![operator(), events, held].run("widget/a");
    let said = [
        "quota exceeded",
        "not empty",
        "the backup",
        "was made",
        "a copy",
    ];
    assert_eq!(
        said.map(|words| times_quoted(&report, words)),
        [1, 1, 1, 0, 0]
    );
}

#[test]
fn the_error_on_the_user_is_quoted() {
    let source = claim("data")
        .held_by("snapshot.storage.kubernetes.io/pvc-as-source-protection")
        .deleted();
    let snapshot = object("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "s")
        .set("/status/error/message", "no class");
    assert!(
        cluster![
            source,
            snapshot.set("/spec/source/persistentVolumeClaimName", "data")
        ]
        .run("pvc/data")
        .quotes("no class")
    );
}

#[test]
fn a_name_that_is_complained_of_is_looked_up() {
    let held = widget("a").deleted();
    let cluster = cluster![
        operator(),
        event(
            &held,
            "Failed",
            r#"cannot log in: secrets "login" not found"#
        ),
        held
    ];
    assert_eq!(
        cluster.run("widget/a").causes(),
        ["prerequisite-missing Widget/a"]
    );
    for restored in [secret("login"), secret("login").within("acme-system")] {
        assert_eq!(
            cluster.clone().with(restored).run("widget/a").causes(),
            ["controller-not-finishing Widget/a"]
        );
    }
}
