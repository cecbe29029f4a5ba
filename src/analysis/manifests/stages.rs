//! The targets that are gone before the next ones are deleted.
//!
//! A plain delete has one stage. But a pre-delete hook deletes its objects while all else still
//! runs, and Argo CD deletes the highest sync wave first, and waits for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::Request;
use crate::api::manifest::{ARGO_CD_HOOK, SYNC_OPTIONS, SYNC_WAVE, lists};
use crate::api::release::HOOK;
use crate::api::{Obj, Type};
use crate::attribution::AccountRights;
use crate::causes::Removal;
use crate::model::{Context, has_third_party_finalizer};
use crate::snapshot::Filter;
use crate::text::some_of;

/// All targets, each stage in their own order.
pub fn stages(context: &Context<'_>, request: &Request, targets: &[Obj]) -> Vec<Vec<Obj>> {
    let removal = request.removal;
    // In a cluster, `-f` stands for `kubectl delete`, which knows neither hooks nor waves.
    let are_manifests = targets.iter().any(|target| target.is_manifest());
    let hooks = if are_manifests && !removal.follows_a_change() {
        pre_delete_hooks(context, removal)
    } else {
        Vec::new()
    };
    let has_waves = removal == Removal::Prune || (removal == Removal::Delete && are_manifests);

    let mut by_hooks = Vec::new();
    let mut waves: BTreeMap<Reverse<i64>, Vec<Obj>> = BTreeMap::new();
    for target in targets {
        if has_third_party_finalizer(target)
            && hooks
                .iter()
                .any(|hook| hook.may_delete(target, exists_before_the_delete))
        {
            by_hooks.push(target.clone());
        } else {
            let wave = if has_waves {
                wave_of(target, removal)
            } else {
                0
            };
            waves.entry(Reverse(wave)).or_default().push(target.clone());
        }
    }

    if !by_hooks.is_empty() {
        context.note(format!(
            "a pre-delete hook has the right to delete these, and is taken to do so first: {}",
            some_of(&by_hooks, 3)
        ));
    }
    if waves.len() > 1 {
        context.note("the sync waves are followed, as by Argo CD; other tools ignore them");
    }
    let stages = [by_hooks].into_iter().chain(waves.into_values());
    stages.filter(|stage| !stage.is_empty()).collect()
}

/// The rights of each Job or Pod that Helm or Argo CD runs before it deletes anything.
fn pre_delete_hooks(context: &Context<'_>, removal: Removal) -> Vec<AccountRights> {
    let view = context.view;
    let runners = [Type::JOB, Type::POD].map(|kind| view.list(kind, None, Filter::All).items);
    let is_hook = |runner: &Obj| {
        lists(runner.annotation(HOOK), "pre-delete")
            || (!removal.is_by_helm() && lists(runner.annotation(ARGO_CD_HOOK), "PreDelete"))
    };
    let hooks = runners.into_iter().flatten().filter(is_hook);
    hooks
        .map(|hook| context.attributions.account_of(view, &hook))
        .collect()
}

fn exists_before_the_delete(object: &Obj) -> bool {
    object
        .annotation(HOOK)
        .is_none_or(|events| events.trim() != "post-delete")
}

fn wave_of(target: &Obj, removal: Removal) -> i64 {
    if removal == Removal::Prune && lists(target.annotation(SYNC_OPTIONS), "PruneLast=true") {
        return i64::MIN;
    }
    target
        .annotation(SYNC_WAVE)
        .and_then(|wave| wave.trim().parse().ok())
        .unwrap_or(0)
}
