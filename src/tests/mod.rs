//! The analysis on snapshots made by hand. What Kubernetes does is tested in tests/live and tests/graphs.

mod dumps;
mod properties;

use clap::Parser;
use serde_json::{Value, json};

use crate::api::{Depth, Time};
use crate::cli::{Cli, options};
use crate::files::Dump;
use crate::snapshot::{Snapshot, View};

const DELETED: &str = "2026-01-01T00:00:00Z";

fn snapshot(objects: &[Value]) -> Snapshot {
    let mut dump = Dump::default();
    objects.iter().for_each(|object| dump.add(object, None));
    dump.finish(None, Time::parse("2026-01-01T03:00:00Z").unwrap())
}

fn output(snapshot: &Snapshot, arguments: &str) -> anyhow::Result<String> {
    let cli = Cli::try_parse_from(["why-stuck"].into_iter().chain(arguments.split_whitespace()))?;
    let analysis = crate::analysis::analyse(&View::new(snapshot, Depth::Cached), &options::request(&cli)?)?;
    options::printer(&cli).render(&analysis, None)
}

fn report(snapshot: &Snapshot, arguments: &str) -> Value {
    serde_json::from_str(&output(snapshot, &format!("{arguments} -o json")).unwrap()).unwrap()
}

fn config_map(name: &str, metadata: Value) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    for (key, value) in [("name", name), ("uid", name), ("namespace", "shop")] {
        object["metadata"][key] = value.into();
    }
    object
}

fn blocking(owner: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": owner, "blockOwnerDeletion": true})
}
