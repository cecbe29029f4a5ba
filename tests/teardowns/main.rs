//! Holds `--preflight`, `--teardown` and `--leftovers` against a real control plane, on random
//! installations. See docs/accuracy.md.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `WHY_STUCK_TEARDOWNS` | how many seeds; default 12 |
//! | `WHY_STUCK_TEARDOWN_SEED` | the first seed, from which the others count up; default 0 |

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod batch;
mod checks;
mod controllers;
mod design;
mod hosted;
mod leftovers;
mod site;
mod stage;
mod tally;

use design::Design;
use support::setting;
use tally::Tally;

/// Seeds that share a control plane. Each namespace's deletion visits every CRD, so more would cost
/// more for each.
const BATCH: usize = 12;

#[test]
fn preflight_agrees_with_a_plain_delete_and_a_teardown_finishes() {
    let first: u64 = setting("WHY_STUCK_TEARDOWN_SEED", 0);
    let count = setting("WHY_STUCK_TEARDOWNS", BATCH as u64);
    let designs: Vec<Design> = (first..first + count).map(Design::generate).collect();
    let mut tally = Tally::default();
    for designs in designs.chunks(BATCH) {
        batch::run(designs, &mut tally);
        println!("up to seed {}\n{tally}", designs[designs.len() - 1].seed);
    }
    assert!(
        tally.seeds > 0 && tally.all_agree(),
        "the plugin and the cluster disagree"
    );
}
