//! The order of deletes that `--preflight` prints when a plain delete could hang.
//!
//! It comes from the same planner as a teardown. The user may paste the commands without reading
//! them, so the order only deletes: it removes no finalizer, and fixes nothing else.

use super::existing_targets;
use super::planner::{TeardownPlanner, Usage};
use crate::analysis::{Analysis, Question, Request, Spared, analyse_in};
use crate::model::Context;
use crate::plan::Plan;
use crate::snapshot::View;
use crate::text::some_of;

/// Analyses the request. The plan is empty unless this is a preflight whose outcome depends on the
/// order of the deletes.
pub fn analyse_with_order(view: &View<'_>, request: &Request) -> anyhow::Result<(Analysis, Plan)> {
    let context = &Context::new(view, request.settings);
    let mut analysis = analyse_in(context, request)?;
    let releases = &analysis.releases;
    let awaits_hook = releases.iter().any(|release| release.awaits_hook);
    let needs_order = analysis.order_matters && !awaits_hook && view.is_settled();
    let (Question::Preflight(policy), true) = (request.question, needs_order) else {
        return Ok((analysis, Plan::default()));
    };

    let targets = existing_targets(view, &analysis);
    let spared = &Spared::new(context, request)?;
    let plan_with = |usage| {
        let planner = TeardownPlanner {
            context,
            request,
            policy,
            usage,
            spared,
            releases,
            installation: analysis.installation.as_ref(),
            caller: None,
            all_targets: &targets,
            own_deletions_under_way: &[],
            targets_not_left_to_helm: &[],
        };
        planner.plan(&targets)
    };
    // The order deletes a webhook configuration or an APIService that is not a target only if
    // fewer targets are refused that way.
    let mut plan = plan_with(Usage::PrintedOrder {
        may_unregister: false,
    });
    let some_target_would_hang = plan
        .refused
        .values()
        .any(|refusal| !refusal.findings.is_empty());
    if some_target_would_hang {
        let unregistering = plan_with(Usage::PrintedOrder {
            may_unregister: true,
        });
        plan = std::cmp::min_by_key(plan, unregistering, |plan| plan.refused.len());
    }

    let is_ordered = plan
        .taken()
        .any(|step| !step.after.is_open() || plan.ends_in_uninstall());
    if is_ordered && !plan.refused.is_empty() {
        let refused = some_of(plan.refused.keys(), 6);
        // The text report has this among its steps.
        analysis
            .asides
            .push(format!("the order leaves out {refused}"));
    }
    analysis.notes.extend(notes_on_harm(&plan).take(3));
    Ok((analysis, if is_ordered { plan } else { Plan::default() }))
}

/// A note for each hint about a target that a teardown would refuse as harmful.
fn notes_on_harm(plan: &Plan) -> impl Iterator<Item = String> {
    let harmful = plan.refused.iter().filter(|(_, refusal)| refusal.is_final);
    harmful.flat_map(|(target, refusal)| {
        let note = move |hint| format!("--teardown would not delete {target}: {hint}");
        refusal.hints.iter().map(note)
    })
}
