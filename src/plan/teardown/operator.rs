//! The guards that are particular to `--operator`.

use std::collections::BTreeSet;

use super::guards::refuse_for_gaps;
use super::planner::{Refused, TeardownPlanner};
use super::refusal::Refusals;
use super::release::refuse_together;
use crate::analysis::put_back;
use crate::api::Obj;
use crate::snapshot::Gap;

impl TeardownPlanner<'_> {
    /// Half an uninstall is worse than none.
    pub(super) fn refuse_the_whole_operator(&self, targets: &[Obj], refused: &mut Refused) {
        if self.request.operator().is_some() {
            // Most parts are refused for one reason, which is said once.
            let mut said = BTreeSet::new();
            for refusal in refused.values_mut() {
                refusal.hints.retain(|hint| said.insert(hint.clone()));
            }
            refuse_together(
                targets.iter().collect(),
                "an operator goes as a whole",
                refused,
            );
        }
    }

    /// Refuses an installation that could not all be read, since another may share any part of it,
    /// and one that a GitOps tool or an owner would create again.
    pub(super) fn guard_installation(&self, targets: &[Obj], refusals: &mut Refusals<'_>) {
        if self.request.operator().is_none() {
            return;
        }
        let (put_back, mut gaps) = put_back(self.context, targets);
        for (warning, hint) in put_back {
            let refusal = refusals.of(&warning.object);
            refusal.warnings.push(warning);
            refusal.hints.push(hint);
            refusal.is_final = true;
        }
        gaps.extend(
            self.installation
                .iter()
                .flat_map(|found| found.gaps.iter().cloned()),
        );
        let gaps: Vec<Gap> = gaps.into_iter().collect();
        if !gaps.is_empty() && !self.allows_gaps() {
            for target in targets {
                refuse_for_gaps(refusals, target, &gaps);
            }
        }
    }
}
