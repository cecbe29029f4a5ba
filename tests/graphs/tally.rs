//! The totals of a run.

use std::collections::BTreeMap;
use std::fmt;

use strum::{Display, EnumIter, IntoEnumIterator};

use crate::checks::{Findings, Report};
use crate::graph::{Graph, VOLUME};
use crate::state::State;

#[derive(Clone, Copy, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord)]
#[strum(serialize_all = "kebab-case")]
pub enum Disagreement {
    MissedHang,
    FalseAlarm,
    /// `unknown`, or `may-hang` without a named race.
    NoVerdict,
    /// Other objects went than were predicted to.
    WrongExtent,
    WrongDiagnosis,
    HarmfulFix,
    /// A fix took a claim or a volume that its plan did not name.
    UnnamedLoss,
    FailedFix,
}

#[derive(Default)]
pub struct Tally {
    graphs: usize,
    pub targets: usize,
    volumes: usize,
    hung: usize,
    may_hang: usize,
    may_hang_and_hung: usize,
    disagreements: BTreeMap<Disagreement, usize>,
}

impl Tally {
    pub fn count(&mut self, graph: &Graph, prediction: &Report, after: &State) {
        self.graphs += 1;
        self.volumes += graph
            .nodes
            .iter()
            .filter(|node| node.manifest()["kind"] == VOLUME)
            .count();
        for target in graph.target_names() {
            // A bad reference or an earlier delete may have taken the target before its turn.
            let Some(state) = prediction.state(target) else {
                continue;
            };
            let (hung, may_hang) = (after.has(target), state == "may-hang");
            self.targets += 1;
            self.hung += usize::from(hung);
            self.may_hang += usize::from(may_hang);
            self.may_hang_and_hung += usize::from(may_hang && hung);
        }
    }

    pub fn record(&mut self, graph: &Graph, findings: Findings, before: &State, after: &State) {
        if findings.is_empty() {
            return;
        }
        println!("{graph}");
        for (disagreement, account) in findings {
            println!("  {disagreement}: {account}");
            *self.disagreements.entry(disagreement).or_default() += 1;
        }
        println!(
            "  before\n{}  after\n{}",
            before.describe(graph),
            after.describe(graph)
        );
    }

    pub fn all_agree(&self) -> bool {
        self.disagreements.is_empty()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            graphs,
            targets,
            volumes,
            hung,
            may_hang,
            may_hang_and_hung,
            disagreements,
        } = self;
        let share = 100.0 * *may_hang as f64 / *targets as f64;
        writeln!(
            f,
            "graphs: {graphs}, of which {volumes} have a volume\ntargets: {targets}\nreally \
             hung: {hung}"
        )?;
        writeln!(
            f,
            "may-hang: {may_hang} ({share:.1}%), of which {may_hang_and_hung} hung"
        )?;
        Disagreement::iter()
            .try_for_each(|kind| writeln!(f, "{kind}: {}", disagreements.get(&kind).unwrap_or(&0)))
    }
}
