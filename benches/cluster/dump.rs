//! More objects than a control plane on one machine holds, from a file.

use std::io::{BufWriter, Write};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::measure::{Job, interleaved};
use crate::population::{APP_SIZE, HOLD, Population};
use crate::settings::Settings;
use crate::support::{config_map, time_ago, with};
use crate::table::Table;

/// How much more time an object may take in the large dump than in the small one.
const LINEAR_ENOUGH: f64 = 1.5;

pub fn measure(settings: &Settings, table: &mut Table) {
    let (few, many) = (settings.scaled(100_000), settings.scaled(500_000));
    let dumps = [write_dump(settings, few), write_dump(settings, many)];
    let jobs = dumps.each_ref().map(|dump| {
        Job::plugin(
            settings,
            &format!("-A --from '{}'", dump.path().display()),
            HOLD,
        )
    });
    let [small, large] = interleaved(settings.rounds, jobs.each_ref(), || Command::new("time"));

    let growth = (large.seconds / many as f64) / (small.seconds / few as f64);
    let case = format!(
        "{many} objects in a dump of {} MB",
        dumps[1].as_file().metadata().unwrap().len() / 1_000_000
    );
    let measured = format!(
        "{:.1} s, against {:.1} s for {few}",
        large.seconds, small.seconds
    );
    table.add(
        &case,
        "time linear in the objects",
        measured,
        growth <= LINEAR_ENOUGH,
    );
    table.add(
        "",
        "at most 300 MB",
        format!("{:.0} MB", large.megabytes),
        large.megabytes <= 300.0,
    );
}

/// A List as kubectl prints it, with one stuck object at its end.
fn write_dump(settings: &Settings, objects: usize) -> NamedTempFile {
    let file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut out = BufWriter::new(file.as_file());
    let (created, mut count) = (time_ago(86_400), 0);
    let mut stored = |object: Value| {
        count += 1;
        let uid = format!("{count:08x}-0000-4000-8000-000000000000");
        with(
            object,
            json!({"metadata": {"uid": uid, "resourceVersion": count.to_string(), "creationTimestamp": created}}),
        )
    };
    writeln!(out, r#"{{"apiVersion": "v1", "items": ["#).unwrap();
    let population = Population {
        crds: settings.scaled(200),
        namespaces: settings.scaled(500),
        payload: 200,
    };
    for number in 0..objects / APP_SIZE {
        population.app(number, |object| {
            let object = stored(object);
            writeln!(out, "{object},").unwrap();
            object
        });
    }
    let stuck = json!({"metadata": {"finalizers": [HOLD], "deletionTimestamp": time_ago(3600)}});
    writeln!(
        out,
        r#"{}], "kind": "List"}}"#,
        stored(with(config_map("big", "held"), stuck))
    )
    .unwrap();
    out.into_inner().unwrap();
    file
}
