//! Why a teardown does not delete a target, and what the user can do about it.
//!
//! A refusal stops only the targets that it concerns. If `ns/tools` contains the operator of a
//! Database that stays, that namespace is refused with the warning `controller-removed` about the
//! Database, and the hint "delete that object too, or add --force". In the shop example (see
//! `mod.rs`), the refusal of `ns/old` has one finding: the Widget's controller is missing.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::analysis::{Impact, Outcome, State};
use crate::api::Obj;
use crate::causes::{CauseClass, Warning, WarningDetail};
use crate::model::Finding;
use crate::snapshot::Gap;
use crate::text::some_of;

/// Why one target is not deleted.
#[derive(Clone, Default)]
pub struct Refusal {
    /// The causes that would block its deletion.
    pub findings: Vec<Finding>,
    /// The harm that deleting it would do, or another reason that is not a cause.
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide a loss.
    pub gaps: BTreeSet<Gap>,
    /// What the user can do next.
    pub hints: Vec<String>,
    /// The controllers that it would have taken from objects that stay. Their whole installation
    /// must stay too.
    pub controllers: BTreeSet<Obj>,
    /// Whether waiting cannot change the refusal, as when the target would do harm. A hang or a gap
    /// may end by itself.
    pub is_final: bool,
}

impl Refusal {
    /// A refusal with a reason in words, for when no cause and no other warning explains it.
    pub fn because(target: &Obj, why: String) -> Self {
        Self {
            warnings: vec![WarningDetail::NotBegun(why).about(target)],
            ..Self::default()
        }
    }

    /// For an approved target that a fresh plan must leave alone.
    pub fn no_longer_asked_for(target: &Obj) -> Self {
        let why = "it changed after you approved the plan: it is now protected or excluded, \
                   or no longer matches the request";
        Self {
            is_final: true,
            ..Self::because(target, why.to_owned())
        }
    }

    /// How the report shows the refused target.
    pub fn outcome(&self, target: &Obj) -> Outcome {
        let is_undecided = |finding: &Finding| finding.cause.class() == CauseClass::Undecided;
        let state = if self.warnings.is_empty() && self.findings.iter().all(is_undecided) {
            State::Unknown
        } else {
            State::WouldHang
        };
        Outcome {
            findings: self.findings.clone(),
            warnings: self.warnings.clone(),
            gaps: self.gaps.clone(),
            hints: self.hints.clone(),
            not_begun: true,
            ..Outcome::new(target, state)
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

    /// Refuses the target, if it is not refused yet, and returns its refusal for adding reasons.
    pub fn of(&mut self, target: &Obj) -> &mut Refusal {
        self.by_target.entry(target.clone()).or_default()
    }

    /// The targets whose deletion can lead to the deletion of this object.
    pub fn targets_that_delete(&self, object: &Obj) -> Vec<Obj> {
        self.impact
            .cascades_from_transitively(object)
            .into_iter()
            .filter(|ancestor| self.targets.contains(ancestor))
            .collect()
    }

    /// Refuses targets for good. Each of `harms` is an object that must not be deleted, and the
    /// warning for any target that would delete it. `hint` is given the names of the objects that a
    /// target's warnings are about.
    pub fn forbid(
        &mut self,
        harms: impl IntoIterator<Item = (Obj, Warning)>,
        hint: impl Fn(&str) -> String,
    ) {
        let mut warnings: BTreeMap<Obj, Vec<Warning>> = BTreeMap::new();
        for (object, warning) in harms {
            for target in self.targets_that_delete(&object) {
                warnings.entry(target).or_default().push(warning.clone());
            }
        }
        for (target, mut warnings) in warnings {
            Warning::tidy(&mut warnings);
            let refusal = self.of(&target);
            refusal.hints.push(hint(&names_and_namespaces(&warnings)));
            refusal.warnings.extend(warnings);
            refusal.is_final = true;
        }
    }
}

/// A few of the objects by name, and every namespace that any of them is in.
fn names_and_namespaces(warnings: &[Warning]) -> String {
    const NAMED: usize = 3;
    let name = |warning: &Warning| match &warning.remote {
        Some((context, _)) => format!("{} on {context}", warning.object),
        None => warning.object.to_string(),
    };
    let names = some_of(warnings.iter().map(name), NAMED);
    let namespaces: BTreeSet<&str> = warnings
        .iter()
        .filter_map(|warning| warning.object.namespace())
        .collect();
    if warnings.len() > NAMED && namespaces.len() > 1 {
        return format!("{names} (in {})", some_of(namespaces, usize::MAX));
    }
    names
}
