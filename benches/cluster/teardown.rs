//! Teardowns of many targets in one run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::installs::install;
use crate::measure::Job;
use crate::population::concurrently;
use crate::settings::Settings;
use crate::support::*;
use crate::table::Table;

const GROUP: &str = "db.acme.example";

pub fn measure(settings: &Settings, table: &mut Table) {
    objects_by_label(settings, table);
    previews(settings, table);
}

/// Half of the objects are Databases, and each of the others waits for all of their clean-ups.
fn objects_by_label(settings: &Settings, table: &mut Table) {
    let plane = ControlPlane::start();
    let (api, many, cleaned) = (
        plane.api(),
        settings.scaled(2000),
        Arc::new(AtomicUsize::new(0)),
    );
    api.create_crd(GROUP, "Database", true);
    api.create_namespace("shop");
    install(&api, "shop", "acme-operator", GROUP, true);
    let _operator = run_operators(api.clone(), cleaned.clone());
    let [few, all] = [many / 10, many].map(|count| {
        concurrently(0..count / 2, |number| {
            let labelled = |object| {
                api.create(&with(
                    object,
                    json!({"metadata": {"labels": {"env": "old"}}}),
                ))
            };
            labelled(config_map("shop", &format!("settings-{number}")));
            api.hold(
                &labelled(custom(
                    GROUP,
                    "Database",
                    "shop",
                    &format!("orders-{number}"),
                )),
                "db.acme.example/cleanup",
            );
        });
        let job = Job {
            exit: 0,
            ..Job::plugin(settings, "--teardown -l env=old -n shop --yes", "Database")
        };
        let cost = job.run(plane.plugin_with_token().program("time"));
        assert_eq!(
            cleaned.swap(0, Ordering::SeqCst),
            count / 2,
            "a clean-up was skipped"
        );
        cost
    });
    let (few, all, megabytes) = (few.processor_seconds, all.processor_seconds, all.megabytes);
    table.add(
        &format!("`--teardown -l` of {many} objects, half of them held"),
        "at most 12 times the processor time of a tenth as many, and 50 MB",
        format!(
            "{:.1} times ({all:.2} s against {few:.2} s), {megabytes:.0} MB",
            all / few
        ),
        all <= 12.0 * few && megabytes <= 50.0,
    );
}

/// Namespaces that each host their own operator.
fn previews(settings: &Settings, table: &mut Table) {
    let plane = ControlPlane::start();
    let (api, many, cleaned) = (
        plane.api(),
        settings.scaled(50),
        Arc::new(AtomicUsize::new(0)),
    );
    api.create_crd(GROUP, "Database", true);
    let _operators = run_operators(api.clone(), cleaned.clone());
    let [one, all] = [1, many].map(|count| {
        concurrently(0..count, |number| {
            let namespace = api.create_namespace(&format!("of-{count}-{number}"));
            api.patch(
                &namespace,
                json!({"metadata": {"labels": {"env": "preview"}}}),
            );
            install(&api, name_of(&namespace), "acme-operator", GROUP, false);
            api.hold(
                &api.create(&custom(GROUP, "Database", name_of(&namespace), "orders")),
                "db.acme.example/cleanup",
            );
        });
        let job = Job {
            exit: 0,
            ..Job::plugin(settings, "--teardown ns -l env=preview --yes", "Namespace")
        };
        let cost = job.run(plane.plugin_with_token().program("time"));
        assert_eq!(
            cleaned.swap(0, Ordering::SeqCst),
            count,
            "a clean-up was skipped"
        );
        cost.seconds
    });
    let measured = format!("{:.2} times ({all:.1} s against {one:.1} s)", all / one);
    table.add(
        &format!("`--teardown` of {many} namespaces, each with its operator"),
        "at most twice as long as one",
        measured,
        all <= 2.0 * one,
    );
}

/// Each cleans up only while its Deployment lives.
fn run_operators(api: Api, cleaned: Arc<AtomicUsize>) -> Ticker {
    Ticker::start(move || {
        for database in api
            .list(&format!("{GROUP}/v1"), "Database", "")
            .iter()
            .filter(|database| is_deleted(database))
        {
            if api.is_live(&object(
                "apps/v1",
                "Deployment",
                namespace_of(database),
                "acme-operator",
            )) {
                cleaned.fetch_add(1, Ordering::SeqCst);
                api.release(database, "db.acme.example/cleanup");
            }
        }
    })
}
