//! The diagnosis at `--timeout`. That can be shorter than `--stuck-after`, so the threshold is
//! lowered in order to get a cause all the same.

use foldhash::HashMap;

use super::{Analysis, Outcome, Request, State, analyse};
use crate::api::{Obj, Span};
use crate::snapshot::View;
use crate::text::some_of;

/// Treats a deletion older than `timeout` as overdue, so that the error of a running controller is
/// quoted. If all of a target's causes then rest only on its age, the request's own `stuck_after`
/// decides whether that target is stuck.
pub fn diagnose_at_timeout(
    view: &View<'_>,
    request: &Request,
    timeout: Span,
) -> anyhow::Result<Analysis> {
    let mut lowered = request.clone();
    lowered.settings.stuck_after = request.settings.stuck_after.min(timeout);
    lowered.settings.blames_slowness = true;
    let is_stricter = timeout < request.settings.stuck_after || !request.settings.blames_slowness;
    let mut analysis = analyse(view, &lowered)?;
    let is_guess = |outcome: &Outcome| {
        outcome.state == State::Stuck
            && outcome
                .findings
                .iter()
                .all(|finding| finding.cause.fault.rests_on_age())
    };
    if is_stricter && analysis.outcomes.iter().any(is_guess) {
        let usual = analyse(view, request)?
            .outcomes
            .into_iter()
            .map(|outcome| (outcome.object.clone(), outcome));
        let mut usual: HashMap<Obj, Outcome> = usual.collect();
        for outcome in analysis
            .outcomes
            .iter_mut()
            .filter(|outcome| is_guess(outcome))
        {
            if let Some(usual) = usual.remove(&outcome.object) {
                *outcome = usual;
            }
        }
        // The outcomes have changed, so the exit status has to be worked out again.
        analysis.add_gaps([], request);
    }
    Ok(analysis)
}

impl Analysis {
    /// Adds a note that names the targets which are not stuck, and only need more time.
    pub fn note_unfinished(&mut self) {
        let unfinished = self
            .outcomes
            .iter()
            .filter(|outcome| outcome.state == State::Terminating);
        let objects = some_of(unfinished.map(|outcome| &outcome.object), 3);
        if !objects.is_empty() {
            self.notes.push(format!("still being deleted: {objects}"));
        }
    }
}
