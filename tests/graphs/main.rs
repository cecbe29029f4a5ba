//! Holds the model against the real garbage collector, on random owner graphs. See
//! docs/accuracy.md.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `WHY_STUCK_GRAPHS` | how many graphs; default 75 |
//! | `WHY_STUCK_GRAPH_SEED` | the first graph's seed, from which the others count up; default 0 |
//! | `WHY_STUCK_GRAPHS_TANGLED` | the percentage of graphs with many more references, flaws and targets; default 25 |

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod batch;
mod checks;
mod graph;
mod known;
mod stage;
mod state;
mod tally;

use graph::Graph;
use stage::Stage;
use support::setting;
use tally::Tally;

/// Graphs that are in the cluster together. Every prediction sweeps all of them.
const BATCH: usize = 75;

#[test]
fn the_model_agrees_with_the_garbage_collector() {
    let first: u64 = setting("WHY_STUCK_GRAPH_SEED", 0);
    let (count, tangled) = (
        setting::<u64>("WHY_STUCK_GRAPHS", 75),
        setting("WHY_STUCK_GRAPHS_TANGLED", 25),
    );
    let graphs: Vec<Graph> = (first..first + count)
        .map(|seed| Graph::generate(seed, tangled))
        .collect();
    let stage = Stage::start();
    known::check(&stage);
    let mut tally = Tally::default();
    for graphs in graphs.chunks(BATCH) {
        batch::run(&stage, graphs, &mut tally);
        println!("done up to seed {}", graphs[graphs.len() - 1].seed);
    }
    println!("{tally}");
    assert!(
        tally.targets > 0 && tally.all_agree(),
        "the model and the cluster disagree"
    );
}
