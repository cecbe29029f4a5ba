//! The totals of a run.

use std::collections::BTreeMap;
use std::fmt;

use strum::{Display, EnumIter, IntoEnumIterator};

use crate::checks::{Findings, Report, leaked};
use crate::leftovers::Leak;
use crate::site::Site;
use crate::stage::State;

#[derive(Clone, Copy, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord)]
#[strum(serialize_all = "kebab-case")]
pub enum Disagreement {
    MissedHang,
    MissedLeak,
    FalseAlarm,
    NoVerdict,
    /// A teardown's exit status was not 0.
    FailedRun,
    Unfinished,
    SkippedCleanUp,
    TouchedOutside,
    /// A teardown left something, such as a retained volume, and did not name it.
    UnnamedLeftover,
    /// `--leftovers` does not list a leak.
    MissedLeftover,
    /// `--leftovers` lists what is no leak.
    FalseLeftover,
}

#[derive(Default)]
pub struct Tally {
    pub seeds: usize,
    forced: usize,
    hung: usize,
    only_leaked: usize,
    /// The teardowns that left nothing.
    clean: usize,
    /// For each code, how many leaks the stripped plain deletes left, and how many the teardowns.
    leaks: BTreeMap<&'static str, [usize; 2]>,
    /// For each verdict, how many targets had it, and how many of those hung.
    verdicts: BTreeMap<String, (usize, usize)>,
    disagreements: BTreeMap<Disagreement, usize>,
}

impl Tally {
    /// `site` is the copy that was deleted plainly, and `findings` are those of both copies.
    pub fn record(&mut self, site: &Site, prediction: &Report, after: &State, findings: Findings) {
        let hung = site.targets().iter().any(|target| after.has(target));
        self.seeds += 1;
        self.forced += usize::from(site.design.needs_force());
        self.hung += usize::from(hung);
        self.only_leaked += usize::from(!hung && leaked(site, after).is_some());
        for target in site.targets() {
            let (all, hung) = self
                .verdicts
                .entry(prediction.state(target).to_owned())
                .or_default();
            *all += 1;
            *hung += usize::from(after.has(target));
        }
        if !findings.is_empty() {
            println!("{:?}", site.design);
        }
        self.record_findings(findings);
    }

    pub fn record_findings(&mut self, findings: Findings) {
        for (disagreement, account) in findings {
            self.disagree(disagreement, &account);
        }
    }

    pub fn record_leaks(&mut self, stripped: &[Leak], torn_down: &[Leak]) {
        self.clean += usize::from(torn_down.is_empty());
        for (copy, leaks) in [stripped, torn_down].into_iter().enumerate() {
            for (code, _) in leaks {
                self.leaks.entry(code).or_default()[copy] += 1;
            }
        }
    }

    pub fn record_failed_run(&mut self, report: &Report) {
        self.disagree(
            Disagreement::FailedRun,
            &format!("exit {}: {}", report.exit_code, report.account),
        );
    }

    fn disagree(&mut self, disagreement: Disagreement, account: &str) {
        println!("  {disagreement}: {account}");
        *self.disagreements.entry(disagreement).or_default() += 1;
    }

    pub fn all_agree(&self) -> bool {
        self.disagreements.is_empty()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            seeds,
            forced,
            hung,
            only_leaked,
            clean,
            leaks,
            verdicts,
            disagreements,
        } = self;
        let share = 100.0 * (hung + only_leaked) as f64 / *seeds as f64;
        writeln!(
            f,
            "seeds: {seeds}, of which {forced} were torn down with --force"
        )?;
        writeln!(
            f,
            "a plain delete hung on {hung}, and leaked on {only_leaked} more ({share:.1}% together)"
        )?;
        for (verdict, (all, hung)) in verdicts {
            writeln!(f, "{verdict}: {all} targets, of which {hung} hung")?;
        }
        writeln!(f, "{clean} teardowns left nothing")?;
        for (code, [stripped, torn_down]) in leaks {
            writeln!(
                f,
                "{code}: {stripped} after plain deletes, {torn_down} after teardowns"
            )?;
        }
        Disagreement::iter()
            .try_for_each(|kind| writeln!(f, "{kind}: {}", disagreements.get(&kind).unwrap_or(&0)))
    }
}
