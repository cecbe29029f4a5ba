//! Tests of attribution on small clusters that are written by hand. This file has the builders.
//!
//! `absence` tests what must be ruled out before a controller is called missing, `lookalikes` how a
//! controller is told from similar workloads, `bystanders` from those that only have its rights,
//! and `copies` from other installations. `properties` tests the same caution on random clusters.

mod absence;
mod bystanders;
mod copies;
mod lookalikes;
mod properties;

use serde_json::{Value, json};

use super::{Attribution, Attributions, Candidate, Controller};
use crate::api::{Depth, Json, Time};
use crate::files::Dump;
use crate::snapshot::{Answer, Filter, Query, Read, Snapshot, View};

const MISSING: &str = "missing";
const UNKNOWN: &str = "unknown";
const OUTSIDE: &str = "outside";
const NOW: &str = "2026-01-01T00:00:00Z";
const DATABASE: (&str, &str) = ("db.acme.example/v1", "Database");
const CONFIG_MAP: (&str, &str) = ("v1", "ConfigMap");
const CLEANUP: &str = "db.acme.example/cleanup";

/// A Deployment in the namespace `tools`, its ClusterRole and its ClusterRoleBinding, in that
/// order. A rule is `GROUP RESOURCE,… [VERB]`, and the verb defaults to `*`.
fn operator(name: &str, command: Option<&str>, rules: &[&str]) -> Vec<Value> {
    let rule = |rule: &&str| {
        let parts: Vec<&str> = rule.split(' ').collect();
        let resources: Vec<&str> = parts[1].split(',').collect();
        json!({"apiGroups": [parts[0]], "resources": resources,
            "verbs": [parts.get(2).unwrap_or(&"*")]})
    };
    let container = json!({"name": "main", "image": format!("registry.example/{name}"),
        "command": command.as_slice()});
    let rbac = "rbac.authorization.k8s.io/v1";
    vec![
        json!({"apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name, "namespace": "tools"},
            "spec": {"template": {"spec": {"serviceAccountName": name,
            "containers": [container]}}}}),
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": name},
            "rules": rules.iter().map(rule).collect::<Vec<_>>()}),
        json!({"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "tools"}]}),
    ]
}

/// Moves an operator to a namespace. With `bound_in`, its binding holds in that namespace alone.
fn moved(mut operator: Vec<Value>, namespace: &str, bound_in: Option<&str>) -> Vec<Value> {
    operator[0]["metadata"]["namespace"] = namespace.into();
    operator[2]["subjects"][0]["namespace"] = namespace.into();
    operator[2]["metadata"]["name"] =
        format!("{}-{namespace}", operator[2].text("/metadata/name")).into();
    if let Some(bound_in) = bound_in {
        operator[2]["kind"] = "RoleBinding".into();
        operator[2]["metadata"]["namespace"] = bound_in.into();
    }
    operator
}

/// Makes an operator's Deployment a CronJob, a Pod or a ServiceAccount.
fn running_as(kind: &str, mut operator: Vec<Value>) -> Vec<Value> {
    let metadata = operator[0]["metadata"].take();
    let spec = operator[0]["spec"].take();
    let (api_version, spec) = match kind {
        "Deployment" => ("apps/v1", spec),
        "CronJob" => ("batch/v1", json!({"jobTemplate": {"spec": spec}})),
        _ => ("v1", spec["template"]["spec"].clone()),
    };
    operator[0] =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    operator
}

fn fresh_lease(namespace: &str, name: &str, holder: &str) -> Value {
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"holderIdentity": holder, "renewTime": NOW}})
}

/// An object in the namespace `shop`, with a finalizer that this field manager owns.
fn held((api_version, kind): (&str, &str), finalizer: &str, manager: &str) -> Value {
    let owned = json!({"f:metadata": {"f:finalizers": {format!("v:\"{finalizer}\""): {}}}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": {
        "name": "held", "namespace": "shop", "uid": "held", "finalizers": [finalizer],
        "managedFields": [{"manager": manager, "fieldsV1": owned}]}})
}

/// A snapshot of these objects as `--from` would read them, in which no list is known to be
/// complete.
fn dump<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Snapshot {
    let mut dump = Dump::new(Time::parse(NOW).unwrap());
    for object in objects {
        dump.add(object, None);
    }
    dump.finish(None, Time::parse(NOW).unwrap())
}

/// A cluster of which everything could be read.
fn cluster<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Snapshot {
    let mut snapshot = dump(objects);
    for resource in snapshot.discovery.clone().all() {
        let all = snapshot
            .objects()
            .filter(|object| object.resource == *resource)
            .cloned()
            .collect();
        snapshot.record(
            Read::Objects(Query::new(resource, None, Filter::All), Depth::Full),
            Answer::Objects(all),
        );
    }
    snapshot
}

fn attribute_in(snapshot: &Snapshot) -> Attribution {
    let held = snapshot.object("held").unwrap();
    Attributions::new(crate::api::Span(120)).of(
        &View::new(snapshot, Depth::Cached),
        held,
        &held.finalizers[0],
        None,
    )
}

fn attribute(held: &Value, operators: &[&Vec<Value>]) -> Attribution {
    let attribution = attribute_in(&cluster(operators.iter().copied().flatten().chain([held])));
    assert!(attribution.gaps.is_empty());
    attribution
}

/// The controllers' names, or what is concluded without one.
fn answer(attribution: &Attribution) -> String {
    match &attribution.controller {
        Controller::Workloads(found) => found
            .iter()
            .map(|one| one.workload.name.as_str())
            .collect::<Vec<_>>()
            .join(" "),
        Controller::Missing => MISSING.to_owned(),
        Controller::OutOfSight(_) => UNKNOWN.to_owned(),
        Controller::Outside => OUTSIDE.to_owned(),
        Controller::Pending | Controller::LapsedLease(_) => unreachable!(),
    }
}

/// The `answer` for one held object in a cluster with these operators.
fn served_by(
    kind: (&str, &str),
    finalizer: &str,
    manager: &str,
    operators: &[&Vec<Value>],
) -> String {
    answer(&attribute(&held(kind, finalizer, manager), operators))
}

fn best(attribution: &Attribution) -> &Candidate {
    let Controller::Workloads(found) = &attribution.controller else {
        panic!("{}", answer(attribution))
    };
    &found[0]
}
