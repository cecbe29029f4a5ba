//! Holds `--preflight`, `--chart`, `--teardown` and `--leftovers` against a real control plane, on
//! random installations. See docs/accuracy.md.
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
mod charts;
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

fn designs() -> Vec<Design> {
    let first: u64 = setting("WHY_STUCK_TEARDOWN_SEED", 0);
    let count = setting("WHY_STUCK_TEARDOWNS", BATCH as u64);
    (first..first + count).map(Design::generate).collect()
}

#[test]
fn the_gate_for_a_chart_agrees_with_helm_uninstall() {
    // There is no second copy of each design, so twice as many fit.
    let by_turns = |design: Design| {
        if design.seed % 2 == 1 {
            design.with_care()
        } else {
            design
        }
    };
    let designs: Vec<Design> = designs().into_iter().map(by_turns).collect();
    let trials: Vec<_> = designs
        .chunks(2 * BATCH)
        .flat_map(charts::try_out)
        .collect();
    let count = |fails: bool, hung: bool| {
        trials
            .iter()
            .filter(|it| (it.gate_fails, it.hung) == (fails, hung))
            .count()
    };
    let (missed, false_alarms, passed) =
        (count(false, true), count(true, false), count(false, false));
    println!(
        "{} charts: {} hangs foreseen, {missed} missed, {passed} passed, {false_alarms} false alarms",
        trials.len(),
        count(true, true)
    );
    assert!(passed > 0 && missed == 0);
    // A race may be won once, however few the charts.
    assert!(false_alarms <= 1 || false_alarms * 20 < trials.len());
}

#[test]
fn preflight_agrees_with_a_plain_delete_and_a_teardown_finishes() {
    let mut tally = Tally::default();
    for designs in designs().chunks(BATCH) {
        batch::run(designs, &mut tally);
        println!("up to seed {}\n{tally}", designs[designs.len() - 1].seed);
    }
    assert!(
        tally.seeds > 0 && tally.all_agree(),
        "the plugin and the cluster disagree"
    );
}
