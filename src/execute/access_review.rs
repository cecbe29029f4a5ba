//! Checks, before the first write, that the caller has every RBAC permission that a plan needs.
//!
//! A caller who may delete Databases but not namespaces would get through stage 1 of a teardown and
//! fail in stage 2. So SelfSubjectAccessReviews are sent for all steps first, and nothing is
//! written unless all are allowed.

use std::collections::BTreeSet;

use anyhow::ensure;
use futures::{StreamExt, stream};
use k8s_openapi::api::authorization::v1::ResourceAttributes;

use crate::api::{Obj, Type};
use crate::change::Edit;
use crate::cluster::{CONCURRENT_REQUESTS, Cluster};
use crate::plan::Step;
use crate::text::some_of;

/// One RBAC permission. A `namespace` or `name` of `None` stands for all of them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Right<'s> {
    verb: &'static str,
    group: &'s str,
    plural: &'s str,
    subresource: &'static str,
    namespace: Option<&'s str>,
    name: Option<&'s str>,
}

/// Fails with a list of the missing permissions, unless the caller may carry out all these steps.
pub async fn require<'s>(
    cluster: &Cluster,
    steps: impl Iterator<Item = &'s Step>,
) -> anyhow::Result<()> {
    let mut lacking: BTreeSet<Right<'s>> = steps.flat_map(needed_by).collect();
    // Ask about the whole cluster first, then about each namespace, and last about each object.
    // Most callers have a permission everywhere, and one review then covers all objects.
    let widenings: [fn(&Right<'s>) -> Right<'s>; 3] = [
        |right| Right {
            namespace: None,
            name: None,
            ..right.clone()
        },
        |right| Right {
            name: None,
            ..right.clone()
        },
        Right::clone,
    ];
    for widen in widenings {
        let questions: BTreeSet<Right<'s>> = lacking.iter().map(widen).collect();
        let answers = stream::iter(questions)
            .map(|right| async { is_allowed(cluster, &right).await.then_some(right) })
            .buffer_unordered(CONCURRENT_REQUESTS);
        let granted: BTreeSet<Right<'s>> = answers.filter_map(std::future::ready).collect().await;
        lacking.retain(|right| !granted.contains(&widen(right)));
    }
    let described: BTreeSet<String> = lacking.iter().map(describe).collect();
    ensure!(
        described.is_empty(),
        "nothing was changed, as the plan needs RBAC rights that you lack: {}",
        some_of(described, 6)
    );
    Ok(())
}

/// A review that fails counts as allowed: it proves nothing, and the API server still authorises
/// the write itself.
async fn is_allowed(cluster: &Cluster, right: &Right<'_>) -> bool {
    let attributes = ResourceAttributes {
        verb: Some(right.verb.to_owned()),
        group: Some(right.group.to_owned()),
        resource: Some(right.plural.to_owned()),
        subresource: Some(right.subresource.to_owned()),
        namespace: right.namespace.map(str::to_owned),
        name: right.name.map(str::to_owned),
        ..Default::default()
    };
    cluster.is_allowed(attributes).await.unwrap_or(true)
}

fn needed_by(step: &Step) -> Vec<Right<'_>> {
    let action = &step.action;
    let mut rights = needed_for(&action.details().edit, &action.object);
    if let Some(uninstall) = action.change.by_helm() {
        let delete = Edit::Delete(uninstall.policy);
        rights.extend(
            uninstall
                .objects
                .iter()
                .flat_map(|object| needed_for(&delete, object)),
        );
    }
    rights
}

fn needed_for<'o>(edit: &Edit, object: &'o Obj) -> Vec<Right<'o>> {
    // The API server authorises a request for a Namespace as a request inside that namespace.
    let namespace = if object.is(Type::NAMESPACE) {
        Some(object.name.as_str())
    } else {
        object.namespace()
    };
    let right = |&(verb, subresource)| Right {
        verb,
        group: &object.resource.group,
        plural: &object.resource.plural,
        subresource,
        namespace,
        name: Some(&object.name),
    };
    edit.rights().iter().map(right).collect()
}

/// For example `update namespaces/finalize in shop`.
fn describe(right: &Right<'_>) -> String {
    let part = |before: &str, text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            format!("{before}{text}")
        }
    };
    format!(
        "{} {}{}{}{}",
        right.verb,
        right.plural,
        part(".", right.group),
        part("/", right.subresource),
        part(" in ", right.namespace.unwrap_or_default())
    )
}
