//! The last look of a run that has written: the account, and a fresh diagnosis of whatever has not
//! gone.

use foldhash::HashSet;

use crate::analysis::{self, Analysis, Outcome, Question, Request, State};
use crate::api::{Obj, Span};
use crate::cluster::Cluster;
use crate::execute::{FinalCheck, RunLog};
use crate::model::{Context, Reach, Settings};
use crate::plan::Account;

/// The diagnosis is of `asked_about`, and of all that the plan said would go and is still there. A
/// deletion that is older than `patience` is explained as an overdue one.
pub async fn check_result(
    cluster: &Cluster,
    request: &Request,
    (log, final_check): (&RunLog, &FinalCheck),
    asked_about: &[Obj],
    overdue_after: Span,
) -> anyhow::Result<(Account, Analysis)> {
    let mut diagnosis = Request {
        question: Question::Diagnosis,
        writes: false,
        except: Vec::new(),
        ..request.clone()
    };
    // While objects keep going, the control plane is at work, and the others wait their turn.
    diagnosis.settings.blames_slowness = !final_check.was_moving;
    if request.is_teardown() {
        diagnosis.settings.reach = Reach::AsNeeded;
    }
    let check_result = final_check.take(cluster, |view, before| {
        let context = Context::new(
            view,
            Settings {
                logs: false,
                ..diagnosis.settings
            },
        );
        let account = Account::observed(&context, &log.approval, before, &log.seen_gone);
        let pinned = diagnosis.pinned([asked_about, &account.unfinished].concat());
        Ok((
            account,
            analysis::diagnose_at_timeout(view, &pinned, overdue_after)?,
        ))
    });
    let (account, mut after) = check_result.await?;

    // Whoever has deleted their own rights cannot look any more, and yet saw these go.
    let went: HashSet<&Obj> = account.went.iter().collect();
    for outcome in after
        .outcomes
        .iter_mut()
        .filter(|it| it.state == State::Unknown && went.contains(&it.object))
    {
        *outcome = Outcome::new(&outcome.object, State::Gone);
    }
    let has_written_to = |object: &Obj| log.done().any(|step| step.action.object == *object);
    for outcome in after
        .outcomes
        .iter_mut()
        .filter(|it| it.state == State::Unknown && has_written_to(&it.object))
    {
        outcome.hints.push(
            "the server accepted the write, and whether it has gone could not be seen".to_owned(),
        );
    }
    after.gaps = after.search_gaps.clone();
    let gaps: Vec<_> = after
        .outcomes
        .iter()
        .flat_map(|outcome| outcome.gaps.clone())
        .collect();
    after.add_gaps(gaps, request);
    Ok((account, after))
}
