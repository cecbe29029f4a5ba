//! Namespaces that each host their own operator, torn down in one run.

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
    let plane = ControlPlane::start();
    let (api, many, cleaned) = (plane.api(), settings.scaled(50), Arc::new(AtomicUsize::new(0)));
    api.create_crd(GROUP, "Database", true);
    let _operators = run_operators(api.clone(), cleaned.clone());
    let [one, all] = [1, many].map(|count| {
        concurrently(0..count, |number| {
            let namespace = api.create_namespace(&format!("of-{count}-{number}"));
            api.patch(&namespace, json!({"metadata": {"labels": {"env": "preview"}}}));
            install(&api, name_of(&namespace), "acme-operator", GROUP, false);
            api.hold(&api.create(&custom(GROUP, "Database", name_of(&namespace), "orders")), "db.acme.example/cleanup");
        });
        let job = Job { exit: 0, ..Job::plugin(settings, "--teardown ns -l env=preview --yes", "Namespace") };
        let cost = job.run(plane.plugin().program("time"));
        assert_eq!(cleaned.swap(0, Ordering::SeqCst), count, "a clean-up was skipped");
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
        for database in api.list(&format!("{GROUP}/v1"), "Database", "").iter().filter(|database| is_deleted(database))
        {
            if api.is_live(&object("apps/v1", "Deployment", namespace_of(database), "acme-operator")) {
                cleaned.fetch_add(1, Ordering::SeqCst);
                api.release(database, "db.acme.example/cleanup");
            }
        }
    })
}
