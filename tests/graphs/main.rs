//! Holds the model against the real garbage collector, on random owner graphs. See docs/accuracy.md.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `WHY_STUCK_GRAPHS` | how many graphs; default 150 |
//! | `WHY_STUCK_GRAPH_SEED` | the first graph's seed, from which the others count up; default 0 |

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
use tally::Tally;

/// Graphs that are in the cluster together. Every prediction sweeps all of them.
const BATCH: usize = 75;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn the_model_agrees_with_the_garbage_collector() {
    let first = setting("WHY_STUCK_GRAPH_SEED", 0);
    let graphs: Vec<Graph> = (first..first + setting("WHY_STUCK_GRAPHS", 150)).map(Graph::generate).collect();
    let stage = Stage::start();
    known::check(&stage);
    let mut tally = Tally::default();
    for graphs in graphs.chunks(BATCH) {
        batch::run(&stage, graphs, &mut tally);
    }
    println!("{tally}");
    assert!(tally.targets > 0 && tally.all_agree(), "the model and the cluster disagree");
}
