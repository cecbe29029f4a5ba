//! Small, fixed graphs whose verdicts are known. Each shows one rule, or a case that the model once missed.

use crate::batch;
use crate::graph::Graph;
use crate::stage::Stage;
use crate::support::Cascade::{self, *};
use crate::tally::Tally;

struct Case {
    rule: &'static str,
    cascade: Cascade,
    targets: &'static [usize],
    /// See [`Graph::written`].
    nodes: &'static [&'static str],
    /// Of the first target.
    verdict: &'static str,
    /// Nodes that must not be called certain to go, since they do not always.
    uncertain: &'static [usize],
}

const CASES: &[Case] = &[
    Case {
        rule: "a held grandchild holds the owner",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "=>0", "held =>1"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "the check for rings fires on a grandchild that once waited, though it no longer shows that",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "=>0", "held deleted:foreground =>1"],
        verdict: "may-hang",
        uncertain: &[],
    },
    Case {
        rule: "a grandchild that never waited looks just the same",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "=>0", "held deleted:background =>1"],
        verdict: "may-hang",
        uncertain: &[],
    },
    Case {
        rule: "what the collector remembers of a child changes nothing",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "held deleted:foreground =>0"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "owners that were waiting for the target go with it",
        cascade: Background,
        targets: &[2],
        nodes: &["deleted:foreground", "=>0", "=>1?"],
        verdict: "would-finish",
        uncertain: &[],
    },
    Case {
        rule: "a misnamed owner waits for a dependent that the collector skips, and that has another owner",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "", "->1? =>0!"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "a misnamed owner waits for a dependent that the collector skips, and that has no other owner",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "deleted:background", "->1? =>0!"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "a fix spares the dependent of a live owner that is misnamed",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "", "=>0? ->1!"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "orphaning takes away the bad reference that kept a dependent from being collected",
        cascade: Orphan,
        targets: &[0],
        nodes: &["", "", "->0? ->1!"],
        verdict: "would-finish",
        uncertain: &[],
    },
    Case {
        rule: "a ring that is entered at one point opens",
        cascade: Foreground,
        targets: &[0],
        nodes: &["=>1", "=>0"],
        verdict: "would-finish",
        uncertain: &[],
    },
    Case {
        rule: "a ring may open before the collector deletes its next member, which then takes nothing with it",
        cascade: Foreground,
        targets: &[0],
        nodes: &["=>1", "held =>0", "=>1"],
        verdict: "would-finish",
        uncertain: &[2],
    },
    Case {
        rule: "a ring whose members are deleted together is a race",
        cascade: Foreground,
        targets: &[0, 1],
        nodes: &["=>1", "=>0"],
        verdict: "may-hang",
        uncertain: &[],
    },
];

pub fn check(stage: &Stage) {
    let written = |(case, seed): (&Case, u64)| Graph::written(seed, case.cascade, case.targets, case.nodes);
    let graphs: Vec<Graph> = CASES.iter().zip(0..).map(written).collect();
    let mut tally = Tally::default();
    let prediction = batch::run(stage, &graphs, &mut tally);
    for (case, graph) in CASES.iter().zip(&graphs) {
        let target = graph.target_names().next().unwrap();
        assert_eq!(prediction.state(target), Some(case.verdict), "{}", case.rule);
        let is_certain = |&index: &usize| prediction.would_delete.contains(&graph.nodes[index].name);
        assert!(!case.uncertain.iter().any(is_certain), "{}", case.rule);
    }
    assert!(tally.all_agree(), "the model and the cluster disagree on a known graph");
}
