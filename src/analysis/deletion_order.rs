//! Clean-ups that the rest of a deletion may overtake. While a Pod holds a namespace's sweep, an
//! object and the Secret that its controller logs in with are both still live. Once the Pod is gone
//! they are deleted at once.

use foldhash::HashSet;

use super::Outcome;
use crate::api::{Depth, Obj};
use crate::causes::{Warning, WarningDetail};
use crate::model::{
    CauseSearch, Context, Finding, Schedule, Settings, Simulation, has_third_party_finalizer,
};
use crate::snapshot::View;

/// Warns of each live object that would hang in the worst order of events, because what its
/// clean-up needs goes first. That holds nothing yet, and need never, so it is no cause.
///
/// `best_case` has run these targets' deletions with every cause lifted, and `outcomes` are theirs,
/// in the same order.
pub fn warn(best_case: &Simulation<'_>, targets: &[Obj], outcomes: &mut [Outcome]) {
    let context = best_case.context;
    if !context.view.is_settled()
        || !best_case
            .newly_deleted()
            .any(|object| has_third_party_finalizer(object))
    {
        return;
    }
    // The best case has read each controller and what it needs. The reads that this view asks for
    // are dropped with it.
    let view = View::new(context.view.snapshot, Depth::Cached);
    let context = Context::new(
        &view,
        Settings {
            logs: false,
            ..context.settings
        },
    );
    let mut worst_case = Simulation::new(&context, Schedule::WorstCase);
    targets.iter().for_each(|target| worst_case.follow(target));
    let findings = CauseSearch::new(worst_case, targets).exhaust();

    for (outcome, findings) in outcomes.iter_mut().zip(findings) {
        let with_controller_fault = outcome
            .findings
            .iter()
            .filter(|known| known.cause.code().blames_controller());
        let blamed: HashSet<&Obj> = with_controller_fault.map(Finding::held).collect();
        let unforeseen = findings
            .iter()
            .filter(|found| found.held().deletion.is_none() && !blamed.contains(found.held()));
        outcome.warnings.extend(unforeseen.filter_map(warning));
    }
}

fn warning(finding: &Finding) -> Option<Warning> {
    let need = finding.cause.fault.need_deleted_too_early()?;
    Some(WarningDetail::Overtaken(need).about(finding.held()))
}
