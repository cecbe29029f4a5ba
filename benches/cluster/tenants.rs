//! A cluster with many tenants, operators, webhooks and Events, in which many different things are
//! stuck.

use std::time::Duration;

use serde_json::{Value, json};

use crate::floor::Baselines;
use crate::installs::install;
use crate::measure::{Job, interleaved};
use crate::population::{HOLD, concurrently, create_held};
use crate::settings::Settings;
use crate::support::*;
use crate::sweeps::against_floor;
use crate::table::Table;

pub fn measure(settings: &Settings, table: &mut Table) {
    let plane = ControlPlane::start();
    plane.api().create_namespace("guards");
    let backend = Backend::start(&plane, "guards", "guard");
    let stuck = settings.scaled(200);
    fill(settings, &plane, &backend, stuck);
    let (baselines, user) = (Baselines::new(&plane), plane.plugin_with_token());
    let ask = |question: &str| {
        Job::plugin(
            settings,
            &format!("{question} --disable-compression"),
            "departed",
        )
    };
    let questions = [
        "-A",
        "--preflight -A",
        "cm/held -n tenant-0",
        "--leftovers -A",
    ]
    .map(ask);
    let jobs = [
        &questions[0],
        &questions[1],
        &questions[2],
        &questions[3],
        &baselines.floor(None),
    ];
    let [all, audit, held, left, floor] =
        interleaved(settings.rounds, jobs, || user.program("time"));
    let requests = questions.each_ref().map(|job| job.run_counted(&plane).1);

    // An audit reads each operator's objects a second time, whole, and tries ten of them on each
    // webhook. The search for leftovers only reads them.
    let auditing = settings.scaled(100) + 10 * settings.scaled(50);
    for (case, cost, requests, further, (times, megabytes)) in [
        ("`-A`", all, requests[0], 0, (1.3, 70.0)),
        (
            "`--preflight -A`",
            audit,
            requests[1],
            auditing,
            (2.0, 100.0),
        ),
        (
            "`--leftovers -A`",
            left,
            requests[3],
            settings.scaled(100),
            (2.0, 100.0),
        ),
    ] {
        against_floor(
            table,
            &format!("{case} among {} tenants", settings.scaled(2000)),
            times,
            cost,
            floor,
        );
        table.add(
            "",
            &format!("at most {megabytes} MB"),
            format!("{:.0} MB", cost.megabytes),
            cost.megabytes <= megabytes,
        );
        let types = baselines.count();
        table.add(
            "",
            "no request for each namespace",
            format!("{requests}, for {types} types"),
            requests < types + further + stuck / 2,
        );
    }
    against_floor(table, "one held object among them", 0.5, held, floor);
    table.add(
        "",
        "at most 30 requests",
        requests[2].to_string(),
        requests[2] <= 30,
    );
    settings.pause_on(&plane);
}

fn fill(settings: &Settings, plane: &ControlPlane, backend: &Backend, stuck: usize) {
    let (api, tenants, operators) = (plane.api(), settings.scaled(2000), settings.scaled(100));
    let group = |number: usize| format!("vendor{}.example", number % operators);
    concurrently(0..operators, |number| {
        let home = format!("vendor{number}-system");
        api.create_crd(&group(number), "Widget", true);
        api.create_namespace(&home);
        install(
            &api,
            &home,
            &format!("vendor{number}-operator"),
            &group(number),
            true,
        );
    });
    concurrently(0..tenants, |number| {
        tenant(
            &api,
            &format!("tenant-{number}"),
            &group(number),
            settings.scaled(50_000) / tenants,
        )
    });
    concurrently(0..settings.scaled(50), |number| {
        drop(api.create(&webhook(&group(number), backend)))
    });

    api.delete(
        &create_held(&api, config_map("tenant-0", "held")),
        Cascade::Background,
    );
    concurrently(0..stuck, |number| {
        let (namespace, finalizer) = (
            api.create_namespace(&format!("old-{number}")),
            HOLD.replace('.', &format!("{}.", number % 50)),
        );
        let held = with(
            config_map(name_of(&namespace), "held"),
            json!({"metadata": {"finalizers": [finalizer]}}),
        );
        api.delete(
            &api.as_manager("departed-operator").create(&held),
            Cascade::Background,
        );
        api.delete(&namespace, Cascade::Background);
    });
    let is_swept = || {
        api.list("v1", "ServiceAccount", "")
            .iter()
            .all(|account| !namespace_of(account).starts_with("old-"))
    };
    assert!(
        holds_within(Duration::from_secs(600), is_swept),
        "the namespaces were not emptied"
    );
    // The namespace controller's retries would take a whole core from what is measured.
    plane.stop_controllers();
    api.delete(
        &object(
            "coordination.k8s.io/v1",
            "Lease",
            "kube-system",
            "kube-controller-manager",
        ),
        Cascade::Background,
    );
}

fn tenant(api: &Api, name: &str, group: &str, events: usize) {
    api.create_namespace(name);
    let own = role(
        name,
        "app",
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "update"]}]),
    );
    let pod_spec = json!({"serviceAccountName": "app", "containers": [{"name": "app", "image": "images.example/app:2"}]});
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    for part in [
        binding(
            name,
            "app",
            &own,
            json!({"kind": "ServiceAccount", "namespace": name, "name": "app"}),
        ),
        own,
        with(object("v1", "PersistentVolumeClaim", name, "data"), claim),
        with(
            custom(group, "Widget", name, "main"),
            json!({"metadata": {"finalizers": [format!("{group}/cleanup")]}}),
        ),
    ] {
        api.create(&part);
    }
    let app = api.create(&workload("Deployment", name, "app", pod_spec));
    (0..events).for_each(|number| {
        drop(
            api.try_warn(&app, "Unhealthy", &format!("probe {number} failed"))
                .unwrap(),
        )
    });
}

fn webhook(group: &str, backend: &Backend) -> Value {
    let rule = json!({"operations": ["UPDATE", "DELETE"], "apiGroups": [group], "apiVersions": ["*"], "resources": ["*"]});
    let entry = json!({
        "name": format!("guard.{group}"), "clientConfig": backend.client_config("/allow"), "rules": [rule],
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    with(
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "",
            group,
        ),
        json!({"webhooks": [entry]}),
    )
}
