//! What follows for a prediction from its being about manifests.

use super::revision::ObjectKey;
use super::targets::default_namespace;
use crate::analysis::{Analysis, Request, State, consequences, release};
use crate::api::Obj;
use crate::causes::{Removal, UnnamedReason, WarningDetail};
use crate::change::PropagationPolicy;
use crate::model::{Context, Finding, registered_services};

/// Call it once the targets have been judged.
pub fn conclude(
    context: &Context<'_>,
    request: &Request,
    policy: PropagationPolicy,
    analysis: &mut Analysis,
) {
    // The order decides whether a delete is refused only if the API server calls some Service.
    let has_backend = |object: &Obj| !registered_services(object).is_empty();
    if request.removal == Removal::Uninstall && context.view.snapshot.objects().any(has_backend) {
        release::predict_refusals(context, analysis, policy, |_| true);
        release::note_refusals_in_helm_3(context, analysis, policy);
    }
    warn_of_what_should_stay(context, request, analysis);
    for listed in [&mut analysis.would_delete, &mut analysis.may_delete] {
        listed.retain(|object| !object.is_assumed());
    }

    for outcome in &mut analysis.outcomes {
        // No manifest shows how long an operator takes, nor whether another one is installed.
        let rests_on_a_guess =
            |it: &Finding| it.held().is_manifest() && it.cause.code().blames_controller();
        if outcome.state == State::WouldHang && outcome.findings.iter().all(rests_on_a_guess) {
            outcome.state = State::MayHang;
        }
        for finding in &mut outcome.findings {
            // What is broken in a cluster today keeps its remedies.
            let is_caused_by_change = request.removal.follows_a_change()
                && (finding.cause.fault.need_deleted_too_early().is_some()
                    || finding.cause.code().names_a_live_user());
            if finding.held().is_manifest() || is_caused_by_change {
                finding.cause.mend_in_manifests(request.removal);
            }
        }
    }
    // Whoever reads a gate's report changes manifests, and runs no deletes.
    analysis.order_matters &= !request.is_gate();
}

/// Warns of each object that the change keeps, and that goes with its namespace, CRD or owner.
fn warn_of_what_should_stay(context: &Context<'_>, request: &Request, analysis: &mut Analysis) {
    let Some(revision) = &request.revision else {
        return;
    };
    let view = context.view;
    let namespace = &default_namespace(view.snapshot, request);
    let staying = revision.staying(view.discovery(), namespace);
    let deleted = analysis.would_delete.iter().chain(&analysis.may_delete);
    let lost =
        deleted.filter(|it| staying.contains(&ObjectKey::of(it, view.discovery(), namespace)));
    let warning = |object| WarningDetail::NotNamed(UnnamedReason::StillInManifests).about(object);
    consequences::assign(context, lost.map(warning).collect(), &mut analysis.outcomes);
}

/// With no cluster, all that the manifests lack would be a gap. One note says so instead.
pub fn assume_the_rest_healthy(context: &Context<'_>, analysis: &mut Analysis) {
    analysis.gaps.clear();
    for outcome in &mut analysis.outcomes {
        outcome.gaps.clear();
        if outcome.state == State::Unknown {
            outcome.state = State::WouldFinish;
        }
    }
    context.note("no cluster was read; what the manifests cannot show is assumed to be healthy");
}
