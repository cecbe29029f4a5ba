//! Warns of clean-ups that the rest of a running deletion may overtake.
//!
//! Say that a Namespace is Terminating, and the namespace controller is held up by a Pod. A
//! Database in that namespace, and the Secret with which its controller logs in, are both still
//! live. Once the Pod is gone they are deleted together, and the Database's clean-up may find no
//! Secret.

use foldhash::HashSet;

use super::Outcome;
use crate::api::{Depth, Obj};
use crate::causes::{Warning, WarningDetail};
use crate::model::{
    CauseSearch, Context, Finding, Schedule, Settings, Simulation, has_third_party_finalizer,
};
use crate::snapshot::View;

/// Warns of each live object that would hang in the worst order of events, because something that
/// its clean-up needs goes first. That blocks nothing yet and may never do so, which is why it is a
/// warning and not a cause.
///
/// `best_case` has run these targets' deletions with every cause assumed fixed. `outcomes` are the
/// targets' outcomes, in the same order.
pub fn warn(best_case: &Simulation<'_>, targets: &[Obj], outcomes: &mut [Outcome]) {
    let context = best_case.context;
    if !context.view.is_settled()
        || !best_case
            .newly_deleted()
            .any(|object| has_third_party_finalizer(object))
    {
        return;
    }
    // The best case has already read each controller and what it needs. A separate view makes sure
    // that the worst case costs no requests: the reads that it asks for are never fetched.
    let view = View::new(context.view.snapshot, Depth::Cached);
    let settings = Settings {
        logs: false,
        ..context.settings
    };
    let context = Context::new(&view, settings);
    let mut worst_case = Simulation::new(&context, Schedule::WorstCase);
    for target in targets {
        worst_case.follow(target);
    }
    let findings = CauseSearch::new(worst_case, targets).find_all();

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
