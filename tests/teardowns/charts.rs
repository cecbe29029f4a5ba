//! Renders each site as a chart, and holds `--chart` against `helm uninstall --wait`.
//!
//! The chart has what an author would write: no status, and no finalizer that a controller adds.
//! What is to stay has `helm.sh/resource-policy: keep`.

use std::{fs, thread};

use serde_json::{Value, json};

use crate::controllers::Controllers;
use crate::design::Design;
use crate::hosted::Cloud;
use crate::site::{ABANDONED, BYSTANDERS, Fate, Site};
use crate::stage::Stage;
use crate::support::*;

/// Several times what a namespace with a slow operator takes.
const TIMEOUT: &str = "--timeout=75s";

pub struct Trial {
    pub gate_fails: bool,
    /// Whether the uninstall ran out of time, or one of its deletes was refused.
    pub hung: bool,
}

/// One user's chart of one site.
struct Chart {
    user: Plugin,
    release: String,
}

pub fn try_out(designs: &[Design]) -> Vec<Trial> {
    let stage = &Stage::build(designs, &[]);
    let sites = &stage.deleted_plainly;
    let _cloud = Cloud::start(sites.iter().filter_map(|it| it.hosted.clone()).collect());
    let controllers = sites.iter().flat_map(|it| it.controllers.clone()).collect();
    let _controllers = Controllers::start(stage.plane.api(), controllers);

    let charts: Vec<Chart> = sites
        .iter()
        .map(|site| Chart::install(stage, site))
        .collect();
    let verdicts: Vec<Run> = charts.iter().map(Chart::ask_the_gate).collect();
    let uninstalls: Vec<Run> = thread::scope(|scope| {
        let uninstall = |chart: &Chart| chart.helm("uninstall", &["--wait", TIMEOUT]);
        let runs: Vec<_> = charts
            .iter()
            .map(|it| scope.spawn(move || uninstall(it)))
            .collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });

    let mut trials = Vec::new();
    for ((design, verdict), uninstall) in designs.iter().zip(verdicts).zip(uninstalls) {
        assert!(matches!(verdict.code, Some(0 | 1)), "{verdict}");
        let trial = Trial {
            gate_fails: verdict.code == Some(1),
            hung: uninstall.code != Some(0),
        };
        if trial.gate_fails != trial.hung {
            println!("{design:?}\n{verdict}\n{uninstall}");
        }
        trials.push(trial);
    }
    trials
}

impl Chart {
    /// The site's objects exist already, with their controllers at work, so Helm adopts them.
    fn install(stage: &Stage, site: &Site) -> Self {
        let chart = Self {
            user: stage.plane.plugin(),
            release: format!("seed-{}", site.design.seed),
        };
        let folder = chart.user.home().join("chart");
        fs::create_dir_all(folder.join("templates")).unwrap();
        fs::write(
            folder.join("Chart.yaml"),
            "{apiVersion: v2, name: site, version: 1.0.0}",
        )
        .unwrap();
        let written = site
            .parts
            .iter()
            .filter(|(part, _)| is_written_by_hand(part));
        for (number, (part, fate)) in written.enumerate() {
            let manifest = manifest_of(site, part, *fate);
            fs::write(
                folder.join(format!("templates/{number}.yaml")),
                format!("{manifest:#}"),
            )
            .unwrap();
        }
        chart
            .helm(
                "install",
                &["chart", "--take-ownership", "--force-conflicts"],
            )
            .exits(0);
        chart
    }

    fn ask_the_gate(&self) -> Run {
        let rendered = self.helm("template", &["chart", "--include-crds"]).exits(0);
        self.user
            .run_with_input("--preflight --chart -", &rendered.stdout)
    }

    fn helm(&self, verb: &str, arguments: &[&str]) -> Run {
        let mut command = self.user.program(helm());
        Run::of(
            command
                .args([verb, &self.release, "-n", BYSTANDERS])
                .args(arguments),
        )
    }
}

/// False for what a controller makes, and for other people's objects.
fn is_written_by_hand(part: &Value) -> bool {
    !["Lease", "PersistentVolume"].contains(&text(&part["kind"]))
        && part["metadata"]["ownerReferences"].is_null()
        && name_of(part) != "bystander"
}

fn manifest_of(site: &Site, part: &Value, fate: Fate) -> Value {
    let mut metadata = json!({"name": name_of(part)});
    for key in ["namespace", "labels"] {
        if let Some(value) = part["metadata"].get(key) {
            metadata[key] = value.clone();
        }
    }
    if matches!(fate, Fate::Stays | Fate::Stranded) {
        metadata["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    }
    // A site makes its namespace first, and then this ConfigMap.
    let abandoned = site
        .with_fate(Fate::Doomed)
        .next()
        .filter(|_| site.design.has_abandoned_object);
    if abandoned == Some(part) {
        metadata["finalizers"] = json!([ABANDONED]);
    }
    let mut manifest = part.clone();
    manifest.as_object_mut().unwrap().remove("status");
    manifest["metadata"] = metadata;
    manifest
}
