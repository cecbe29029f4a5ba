//! The diagnosis for someone whose time has run out, which may be before `--stuck-after` has.

use foldhash::HashMap;

use super::{Analysis, Outcome, Request, State, analyse};
use crate::api::{Obj, Span};
use crate::snapshot::View;
use crate::text::some_of;

/// A deletion older than `patience` is explained as an overdue one is, so that a living controller
/// is quoted. Where that yields no more than a guess, the request's own `stuck_after` decides
/// whether the deletion is stuck.
pub fn diagnose_at_timeout(
    view: &View<'_>,
    request: &Request,
    patience: Span,
) -> anyhow::Result<Analysis> {
    let mut impatient = request.clone();
    impatient.settings.stuck_after = request.settings.stuck_after.min(patience);
    impatient.settings.blames_slowness = true;
    let is_less_patient =
        patience < request.settings.stuck_after || !request.settings.blames_slowness;
    let mut analysis = analyse(view, &impatient)?;
    let is_guess = |outcome: &Outcome| {
        outcome.state == State::Stuck
            && outcome
                .findings
                .iter()
                .all(|finding| finding.cause.fault.rests_on_age())
    };
    if is_less_patient && analysis.outcomes.iter().any(is_guess) {
        let calm = analyse(view, request)?
            .outcomes
            .into_iter()
            .map(|outcome| (outcome.object.clone(), outcome));
        let mut calm: HashMap<Obj, Outcome> = calm.collect();
        for outcome in analysis
            .outcomes
            .iter_mut()
            .filter(|outcome| is_guess(outcome))
        {
            if let Some(calm) = calm.remove(&outcome.object) {
                *outcome = calm;
            }
        }
        analysis.add_gaps([], request);
    }
    Ok(analysis)
}

impl Analysis {
    /// Says which targets were only short of time.
    pub fn note_unfinished(&mut self) {
        let unfinished = self
            .outcomes
            .iter()
            .filter(|outcome| outcome.state == State::Terminating);
        let objects = some_of(unfinished.map(|outcome| &outcome.object), 3);
        self.notes
            .extend((!objects.is_empty()).then(|| format!("still being deleted: {objects}")));
    }
}
