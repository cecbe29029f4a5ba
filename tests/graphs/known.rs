//! Small, fixed graphs whose verdicts are known. Each shows one rule, or a case that the model once
//! missed.

mod cases;

use self::cases::{CASES, Case};
use crate::batch;
use crate::graph::Graph;
use crate::stage::Stage;
use crate::support::Cascade;
use crate::tally::Tally;

pub fn check(stage: &Stage) {
    let written =
        |(case, seed): (&Case, u64)| Graph::written(seed, case.cascade, case.targets, case.nodes);
    let graphs: Vec<Graph> = CASES.iter().zip(0..).map(written).collect();
    let mut tally = Tally::default();
    let prediction = batch::run(stage, &graphs, &mut tally);
    for (case, graph) in CASES.iter().zip(&graphs) {
        let target = graph.target_names().next().unwrap();
        assert_eq!(
            prediction.state(target),
            Some(case.verdict),
            "{}",
            case.rule
        );
        let is_certain =
            |&index: &usize| prediction.would_delete.contains(&graph.nodes[index].name);
        assert!(!case.uncertain.iter().any(is_certain), "{}", case.rule);
    }
    assert!(
        tally.all_agree(),
        "the model and the cluster disagree on a known graph"
    );
}
