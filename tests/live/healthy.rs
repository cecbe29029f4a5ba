//! What goes unaided gives no finding, before its deletion or at any moment of it.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[track_caller]
fn assert_goes_without_a_finding(scene: &Scene, object: &Value, cascade: Cascade) {
    let case = Case::of(scene, object);
    let run = case
        .run(&format!("--preflight --cascade={cascade:?} -o json").to_lowercase())
        .exits(0);
    assert_eq!(
        (run.states(), run.causes()),
        (vec![finding("would-finish", object)], vec![]),
        "{run}"
    );

    scene.api.delete(object, cascade);
    eventually("it has gone", || {
        let gone = scene.api.is_gone(object);
        let run = case.run("-o json").exits(0);
        assert!(
            run.causes()
                .iter()
                .all(|cause| cause.starts_with("grace-period-running")),
            "{run}"
        );
        assert!(!gone || run.states() == [finding("gone", object)], "{run}");
        if !gone {
            // Leaves the processor to the control plane between two looks.
            holds_within(std::time::Duration::from_millis(700), || {
                scene.api.is_gone(object)
            });
        }
        gone
    });
    assert_read_only(&case.plugin);
}

#[test]
fn a_busy_namespace() {
    let scene = Scene::shared("peach");
    let node = scene.node();
    let operator = scene.operator(OperatorState::Running);
    operator.hold(&scene.database("orders"));
    let (_, mount) = scene.claim("data");
    node.run(with(
        with(pod(scene.name, "server"), mount),
        json!({"spec": {"terminationGracePeriodSeconds": 2}}),
    ));
    let spec = json!({"nodeName": node.name(), "terminationGracePeriodSeconds": 2});
    scene
        .api
        .create(&workload("Deployment", scene.name, "web", spec));
    assert_goes_without_a_finding(&scene, &scene.namespace, Cascade::Background);
}

#[test]
fn an_object_whose_operator_works() {
    let scene = Scene::shared("pear");
    let operator = scene.operator(OperatorState::Running);
    assert_goes_without_a_finding(
        &scene,
        &operator.hold(&scene.database("orders")),
        Cascade::Background,
    );
}

#[test]
fn a_job_whose_pod_is_tracked() {
    let scene = Scene::shared("pecan");
    let template = with(
        pod(scene.name, "")["spec"].take(),
        json!({"restartPolicy": "Never"}),
    );
    let job = with(
        object("batch/v1", "Job", scene.name, "import"),
        json!({"spec": {"template": {"spec": template}}}),
    );
    let job = scene.api.create(&job);
    eventually("the Job has a Pod", || {
        !scene.api.list("v1", "Pod", scene.name).is_empty()
    });
    assert_goes_without_a_finding(&scene, &job, Cascade::Foreground);
}

#[test]
fn a_held_dependent_blocks_only_a_foreground_delete() {
    let scene = Scene::shared("pine");
    for (name, cascade, blocks) in [
        ("background", Cascade::Background, true),
        ("orphan", Cascade::Orphan, true),
        ("loose", Cascade::Foreground, false),
    ] {
        let owner = scene.config_map(name);
        scene.own(
            &owner,
            &scene.hold(&scene.config_map(&format!("{name}-part"))),
            json!({"blockOwnerDeletion": blocks}),
        );
        assert_goes_without_a_finding(&scene, &owner, cascade);
    }
}

#[test]
fn a_dead_webhook_that_does_not_apply() {
    let scene = Scene::shared("plum");
    let owner = scene.config_map("release");
    scene.own(
        &owner,
        &scene
            .api
            .create(&object("v1", "Secret", scene.name, "token")),
        json!({}),
    );
    let mut configuration = scene.webhook(scene.missing_service(), "DELETE", "secrets");
    let exemptions = [
        json!({"name": "open.plum.example", "failurePolicy": "Ignore"}),
        json!({"name": "labelled.plum.example", "objectSelector": {"matchLabels": {"guarded": "yes"}}}),
        json!({"name": "elsewhere.plum.example", "namespaceSelector": {"matchLabels": {"guarded": "yes"}}}),
    ];
    configuration["webhooks"] = exemptions
        .map(|change| with(configuration["webhooks"][0].clone(), change))
        .into();
    scene.api.create(&configuration);
    assert_goes_without_a_finding(&scene, &owner, Cascade::Foreground);
}
