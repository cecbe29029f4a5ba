//! The request for each step, bound to the object's UID and resourceVersion, and the command that reverses it.

use std::path::Path;

use kube::core::params::{DeleteParams, Preconditions, PropagationPolicy};
use serde_json::{Value, json};

use crate::api::{Json, KUBERNETES, Time, Type};
use crate::change::{Action, Change, Command, Policy, marker};
use crate::cluster::Mutation;

/// `raw` is the object as the server has it; `expiry` goes on whatever is temporary. `None` if it is as wanted already.
pub fn mutation(action: &Action, raw: &Value, expiry: Time) -> Option<Mutation> {
    let (uid, version) = (raw.text("/metadata/uid"), raw.text("/metadata/resourceVersion"));
    let patch = |mut body: Value| {
        (body["metadata"]["uid"], body["metadata"]["resourceVersion"]) = (uid.into(), version.into());
        Some(Mutation::Patch(body))
    };
    let delete = |policy: Policy, grace_period_seconds| {
        let preconditions =
            Some(Preconditions { uid: Some(uid.to_owned()), resource_version: Some(version.to_owned()) });
        Some(Mutation::Delete(DeleteParams {
            preconditions,
            grace_period_seconds,
            propagation_policy: Some(match policy {
                Policy::Background => PropagationPolicy::Background,
                Policy::Foreground => PropagationPolicy::Foreground,
                Policy::Orphan => PropagationPolicy::Orphan,
            }),
            ..Default::default()
        }))
    };
    let finalize = |finalizers: Vec<&str>| {
        let mut namespace = raw.clone();
        namespace["spec"] = json!({"finalizers": finalizers});
        Some(Mutation::Finalize(namespace))
    };
    let has = |list: &str, name: &str| raw.texts(list).any(|listed| listed == name);
    let without = |list: &str, name: &str| raw.texts(list).filter(|listed| *listed != name).collect::<Vec<_>>();
    let is_namespace = action.object.is(Type::NAMESPACE);
    match &action.change {
        Change::RemoveFinalizer(name) if has("/metadata/finalizers", name) => {
            patch(json!({"metadata": {"finalizers": without("/metadata/finalizers", name)}}))
        }
        Change::RemoveFinalizer(name) if is_namespace && has("/spec/finalizers", name) => {
            finalize(without("/spec/finalizers", name))
        }
        Change::RemoveFinalizer(_) => None,
        Change::SetOwners(owners) => patch(json!({"metadata": {"ownerReferences": owners}})),
        Change::Delete(policy) => delete(*policy, None),
        Change::DeleteTemporaryNamespace => delete(Policy::Background, None),
        // With no policy, so that a foreground or orphaning delete stays what it was.
        Change::ForceDelete => match delete(Policy::Background, Some(0)) {
            Some(Mutation::Delete(options)) => {
                Some(Mutation::Delete(DeleteParams { propagation_policy: None, ..options }))
            }
            other => other,
        },
        Change::ScaleUp if raw.number("/spec/replicas") != Some(0) => None,
        Change::ScaleUp => patch(json!({"spec": {"replicas": 1}})),
        Change::RestoreNamespaceFinalizer if has("/spec/finalizers", KUBERNETES) => None,
        Change::RestoreNamespaceFinalizer => finalize(raw.texts("/spec/finalizers").chain([KUBERNETES]).collect()),
        Change::DisableConversion => patch(json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}})),
        Change::Bypass { webhook, uids } => patch(with_conditions(raw, |entry, conditions| {
            let bypassed: std::collections::HashSet<&str> = marker::bypassed(entry).collect();
            let new: Vec<_> = uids.iter().filter(|uid| !bypassed.contains(uid.as_str())).cloned().collect();
            if entry.text("/name") == webhook {
                conditions.extend(marker::bypass_conditions(&new, expiry, conditions.len()));
            }
        })?),
        Change::EndBypass(ended) => patch(with_conditions(raw, |_, conditions| {
            conditions.retain(|condition| marker::bypass_expiry(condition) != Some(Time::from_unix(*ended)));
        })?),
        Change::CreateNamespace => Some(Mutation::Create(json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": action.object.name, "annotations": {marker::TEMPORARY_NAMESPACE: expiry.unix().to_string()}},
        }))),
        // Any edit removes a Terminating namespace that has no finalizer left, content or not.
        Change::Nudge if is_namespace && !has("/spec/finalizers", KUBERNETES) => None,
        Change::Nudge => patch(json!({"metadata": {"annotations": {marker::NUDGE: version}}})),
    }
}

/// A patch with each webhook's `matchConditions` edited. `None` if that changes nothing.
fn with_conditions(raw: &Value, edit: impl Fn(&Value, &mut Vec<Value>)) -> Option<Value> {
    let edited = |entry: &Value| {
        let mut conditions = entry.list("/matchConditions").to_vec();
        edit(entry, &mut conditions);
        let mut entry = entry.as_object().cloned().unwrap_or_default();
        entry.remove("matchConditions");
        entry.extend((!conditions.is_empty()).then(|| ("matchConditions".to_owned(), conditions.into())));
        Value::Object(entry)
    };
    let webhooks: Vec<Value> = raw.list("/webhooks").iter().map(edited).collect();
    (webhooks != raw.list("/webhooks")).then(|| json!({"webhooks": webhooks}))
}

pub fn reverse(action: &Action, before: &Value, journal: &Path) -> Option<Command> {
    let object = &action.object;
    let patch = |body: Value| Some(Command::on("patch", object, &["--type=merge", "-p", &body.to_string()]));
    let journalled = |filter: &str| {
        let select = format!("select(.object.metadata.uid == {}).object | {filter}", json!(object.uid));
        Command::program(["jq".to_owned(), "-c".to_owned(), select, journal.display().to_string()])
    };
    match &action.change {
        Change::ScaleUp => Some(Command::on("scale", object, &["--replicas=0"])),
        Change::SetOwners(_) => patch(json!({"metadata": {"ownerReferences": before.at("/metadata/ownerReferences")}})),
        Change::DisableConversion => Some(journalled("{spec: {conversion: .spec.conversion}}").piped(Command::on(
            "patch",
            object,
            &["--type=merge", "--patch-file=/dev/stdin"],
        ))),
        Change::Delete(_) if object.is(Type::API_SERVICE) => Some(
            journalled("del(.metadata.uid, .metadata.resourceVersion, .status)")
                .piped(Command::kubectl(["create", "-f", "-"])),
        ),
        _ => None,
    }
}
