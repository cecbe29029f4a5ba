//! The check at the end of a fix or a teardown. It reads the cluster once more, and gives the
//! account of the run (what was deleted and what was not) and a fresh diagnosis of whatever is
//! still there.

use foldhash::HashSet;

use crate::analysis::{self, Analysis, Outcome, Question, Request, State};
use crate::api::{Obj, Span};
use crate::cluster::Cluster;
use crate::execute::{FinalCheck, RunLog};
use crate::model::{Context, Reach, Settings};
use crate::plan::Account;

/// Diagnoses `asked_about`, and every object that the plan said would be deleted and that still
/// exists. A deletion that is older than `overdue_after` is explained as stuck.
pub async fn check_result(
    cluster: &Cluster,
    request: &Request,
    log: &RunLog,
    final_check: &FinalCheck,
    asked_about: &[Obj],
    overdue_after: Span,
) -> anyhow::Result<(Account, Analysis)> {
    let mut diagnosis = Request {
        question: Question::Diagnosis,
        writes: false,
        except: Vec::new(),
        ..request.clone()
    };
    // While objects keep disappearing, the control plane is working, and the remaining objects are
    // only waiting their turn.
    diagnosis.settings.blames_slowness = !final_check.was_moving;
    if request.is_teardown() {
        diagnosis.settings.reach = Reach::AsNeeded;
    }
    let check = final_check.take(cluster, |view, before| {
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
    let (account, mut after) = check.await?;

    let went: HashSet<&Obj> = account.went.iter().collect();
    let has_written_to = |object: &Obj| log.done().any(|step| step.action.object == *object);
    for outcome in &mut after.outcomes {
        if outcome.state != State::Unknown {
            continue;
        }
        if went.contains(&outcome.object) {
            // A caller who has deleted their own RBAC cannot read the object any more, but saw it
            // go during the run.
            *outcome = Outcome::new(&outcome.object, State::Gone);
        } else if has_written_to(&outcome.object) {
            let hint = "the server accepted the write; could not check whether the object is gone";
            outcome.hints.push(hint.to_owned());
        }
    }
    // Report only the gaps of the search, and those of outcomes as they stand after the above.
    after.gaps = after.search_gaps.clone();
    let gaps: Vec<_> = after
        .outcomes
        .iter()
        .flat_map(|outcome| outcome.gaps.clone())
        .collect();
    after.add_gaps(gaps, request);
    Ok((account, after))
}
