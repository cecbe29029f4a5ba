//! Why a teardown does not begin a target, and how the user can go on.
//!
//! A refusal stops the targets that it concerns and no others. If `ns/tools` holds the operator of
//! a Database that stays, that namespace is refused with the warning `controller-removed` about the
//! Database, and the hint "delete that too, or give --force".

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::analysis::{Impact, Outcome, State};
use crate::api::Obj;
use crate::causes::{CauseClass, Warning, WarningDetail};
use crate::model::Finding;
use crate::snapshot::Gap;
use crate::text::some_of;

#[derive(Clone, Default)]
pub struct Refusal {
    /// What it would hang on.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    /// The ways on.
    pub hints: Vec<String>,
    /// The workloads that have to stay on its account.
    pub controllers: BTreeSet<Obj>,
    /// Whether it is refused for the harm that it would do, which no wait changes.
    pub is_final: bool,
}

impl Refusal {
    /// For a target that is left for a reason which no cause and no other warning gives.
    pub fn because(target: &Obj, why: String) -> Self {
        Self {
            warnings: vec![WarningDetail::NotBegun(why).about(target)],
            ..Self::default()
        }
    }

    pub fn no_longer_asked_for(target: &Obj) -> Self {
        let why = "it has changed since the plan was agreed to, and is now spared or no longer matches the request";
        Self {
            is_final: true,
            ..Self::because(target, why.to_owned())
        }
    }

    pub fn outcome(&self, target: &Obj) -> Outcome {
        let is_unknown = |finding: &Finding| finding.cause.class() == CauseClass::Undecided;
        let could_not_see = self.warnings.is_empty() && self.findings.iter().all(is_unknown);
        Outcome {
            findings: self.findings.clone(),
            warnings: self.warnings.clone(),
            gaps: self.gaps.clone(),
            hints: self.hints.clone(),
            not_begun: true,
            ..Outcome::new(
                target,
                if could_not_see {
                    State::Unknown
                } else {
                    State::WouldHang
                },
            )
        }
    }
}

/// The refusals of one attempt at a plan.
pub struct Refusals<'r> {
    impact: &'r Impact,
    targets: HashSet<&'r Obj>,
    pub by_target: BTreeMap<Obj, Refusal>,
}

impl<'r> Refusals<'r> {
    pub fn new(impact: &'r Impact, targets: &'r [Obj]) -> Self {
        Self {
            impact,
            targets: targets.iter().collect(),
            by_target: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_target.is_empty()
    }

    pub fn of(&mut self, target: &Obj) -> &mut Refusal {
        self.by_target.entry(target.clone()).or_default()
    }

    /// The targets whose deletion takes this object.
    pub fn targets_that_delete(&self, object: &Obj) -> Vec<Obj> {
        self.impact
            .cascades_from_transitively(object)
            .into_iter()
            .filter(|taker| self.targets.contains(taker))
            .collect()
    }

    /// Refuses each target that takes the object of a pair, with that pair's warning. `way_on`
    /// makes the hint from the names of the objects that a target's warnings are about.
    pub fn forbid(
        &mut self,
        harms: impl IntoIterator<Item = (Obj, Warning)>,
        way_on: impl Fn(&str) -> String,
    ) {
        let mut warnings: BTreeMap<Obj, Vec<Warning>> = BTreeMap::new();
        for (taken, warning) in harms {
            self.targets_that_delete(&taken)
                .into_iter()
                .for_each(|it| warnings.entry(it).or_default().push(warning.clone()));
        }
        for (target, mut warnings) in warnings {
            Warning::tidy(&mut warnings);
            let refusal = self.of(&target);
            refusal.hints.push(way_on(&names_and_namespaces(&warnings)));
            refusal.warnings.extend(warnings);
            refusal.is_final = true;
        }
    }
}

/// A few of the objects by name, and every namespace that any of them is in.
fn names_and_namespaces(warnings: &[Warning]) -> String {
    const NAMED: usize = 3;
    let names = some_of(warnings.iter().map(|warning| &warning.object), NAMED);
    let namespaces: BTreeSet<&str> = warnings
        .iter()
        .filter_map(|warning| warning.object.namespace())
        .collect();
    if warnings.len() > NAMED && namespaces.len() > 1 {
        return format!("{names} (in {})", some_of(namespaces, usize::MAX));
    }
    names
}
