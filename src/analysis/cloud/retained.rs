//! What is kept with a retained volume: its PVC, and the workloads that mount that. Whoever set the
//! policy Retain wants the data to stay, and a teardown of cloud resources gains nothing by
//! deleting them.

use std::collections::BTreeMap;

use crate::api::{Depth, Obj, Type, volume};
use crate::model::{ClaimUsers, Context, Scope, reachable};
use crate::snapshot::{Filter, Seen};

/// Each kept object, with its PV.
pub fn kept_with_retained_volumes(
    context: &Context<'_>,
    scope: &Scope,
) -> Seen<BTreeMap<Obj, Obj>> {
    let view = context.view;
    let users = ClaimUsers::new(context, scope);
    let mut kept = BTreeMap::new();
    let mut unseen = None;
    for stored in view.list(Type::VOLUME, None, Filter::All).complete()? {
        let Some((namespace, name)) = volume::claim_named_by(&stored) else {
            continue;
        };
        if volume::is_destroyed_on_release(&stored)
            || scope.namespace().is_some_and(|own| own != namespace)
        {
            continue;
        }
        let claims = view.list_at(
            Type::CLAIM,
            Some(&namespace),
            Filter::Name(name.into()),
            Depth::Cached,
        );
        unseen = unseen.or(claims.unseen);
        for claim in claims
            .items
            .into_iter()
            .filter(|claim| volume::is_bound_to(&stored, claim))
        {
            match workloads_of(context, &users, &claim) {
                Ok(workloads) => kept.extend(workloads.into_iter().map(|it| (it, stored.clone()))),
                Err(why) => unseen = unseen.or(Some(why)),
            }
            kept.insert(claim, stored.clone());
        }
    }
    unseen.map_or(Ok(kept), Err)
}

/// The workloads and bare Pods that mount the PVC, or would once they run.
pub fn workloads_of(context: &Context<'_>, users: &ClaimUsers<'_>, claim: &Obj) -> Seen<Vec<Obj>> {
    let (pods, templates) = (users.pods(claim), users.templates(claim));
    let (pods, mut templates) = (pods.complete()?, templates.complete()?);
    // A Deployment keeps the ReplicaSets of its earlier revisions, which never run again.
    templates.retain(|it| !(it.is(Type::REPLICA_SET) && it.controller().is_some()));
    let built_in_controller = |object: &Obj| {
        let owner = object
            .controller()
            .and_then(|owner| context.view.snapshot.object(&owner.uid));
        Vec::from_iter(
            owner
                .filter(|it| it.resource.is_built_in() && it.namespace.is_some())
                .cloned(),
        )
    };
    let users = pods.iter().chain(&templates);
    let mut workloads: Vec<Obj> = users
        .filter_map(|user| reachable(user, built_in_controller).pop())
        .collect();
    workloads.sort();
    workloads.dedup();
    Ok(workloads)
}
