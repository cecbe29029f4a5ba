//! Takes graphs through the whole course together: predict, delete, diagnose, fix.

use serde_json::Value;

use crate::checks::{self, Report};
use crate::graph::Graph;
use crate::stage::Stage;
use crate::state::State;
use crate::support::Cascade;
use crate::tally::Tally;

/// Returns what was predicted.
pub fn run(stage: &Stage, graphs: &[Graph], tally: &mut Tally) -> Report {
    let built = stage.build(graphs);
    let prediction = predict(stage, graphs, &built);
    stage.delete_targets(graphs);
    let deleted = stage.settle_until(|state| {
        !state.awaits_retry(&built) && !prediction.would_delete.iter().any(|name| state.has(name))
    });
    for graph in graphs {
        tally.count(graph, &prediction, &deleted);
        let found = checks::prediction(graph, &prediction, &built, &deleted);
        tally.record(graph, found, &built, &deleted);
    }

    let diagnosis = ask(stage, "", graphs, &built);
    for graph in graphs {
        tally.record(
            graph,
            checks::diagnosis(graph, &diagnosis, &built, &deleted),
            &built,
            &deleted,
        );
    }

    let safe = ask(stage, "--fix --yes --timeout 90s", graphs, &deleted);
    let made_safe = stage.settle();
    let forced = ask(
        stage,
        "--fix --force --all-finalizers --stuck-after 0s --yes --timeout 90s",
        graphs,
        &made_safe,
    );
    let freed = stage.settle();
    for graph in graphs {
        tally.record(
            graph,
            checks::safe_fix(graph, &safe, &deleted, &made_safe),
            &deleted,
            &made_safe,
        );
        tally.record(
            graph,
            checks::forced_fix(graph, &forced, &made_safe, &freed),
            &made_safe,
            &freed,
        );
    }
    stage.clear();
    prediction
}

fn predict(stage: &Stage, graphs: &[Graph], state: &State) -> Report {
    let mut all = Report::default();
    for cascade in [Cascade::Background, Cascade::Foreground, Cascade::Orphan] {
        let flags = format!("--preflight --cascade={cascade:?}").to_lowercase();
        all.absorb(ask(
            stage,
            &flags,
            graphs.iter().filter(|graph| graph.cascade == cascade),
            state,
        ));
    }
    all
}

/// Runs the plugin on those targets that are in `state`.
fn ask<'a>(
    stage: &Stage,
    flags: &str,
    graphs: impl IntoIterator<Item = &'a Graph>,
    state: &State,
) -> Report {
    let targets = graphs
        .into_iter()
        .flat_map(Graph::target_names)
        .filter_map(|name| state.0.get(name));
    let manifests: String = targets.map(Value::to_string).collect();
    if manifests.is_empty() {
        return Report::default();
    }
    let run = stage
        .plugin
        .run_with_input(&format!("{flags} -f - -o json"), &manifests);
    assert!(matches!(run.code, Some(0 | 1)), "{run}");
    Report::parse(&run.json())
}
