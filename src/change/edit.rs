//! The few forms that a write takes. Each is given here as a request to the API server, as a
//! command to print, and as the RBAC verbs that it needs, so that the three cannot drift apart.
//!
//! For example, `Edit::ScaleFromZero` is a merge patch of `spec.replicas`, is printed as
//! `kubectl scale --replicas=1`, and needs `get` and `patch`.

use std::collections::HashSet;

use kube::core::params::{self, DeleteParams, Preconditions};
use serde_json::{Value, json};

use super::{marker, merge_patch};
use crate::api::{FOREGROUND, Json, KUBERNETES, Name, ORPHAN, Object, Time, Type};
use crate::change::{Command, PropagationPolicy};

/// How a `Change` is carried out.
pub enum Edit {
    /// A JSON merge patch.
    Patch(Value),
    /// Removes a name from `metadata.finalizers`.
    RemoveFinalizer(Name),
    /// Adds a name to a Namespace's `spec.finalizers` if the flag is true, and else removes it.
    Finalize(Name, bool),
    Delete(PropagationPolicy),
    /// A delete with a grace period of 0.
    DeleteAtOnce,
    /// Sets `spec.replicas` to 1, if it is still 0.
    ScaleFromZero,
    /// Makes the webhook of this name skip the objects with these UIDs.
    Exempt(Name, Vec<Name>),
    /// Removes the exemptions that expire at this time.
    EndExemptions(Time),
    /// Creates a temporary Namespace.
    Create,
    /// Changes an annotation, so that the object's controller handles it again.
    Touch,
    /// No request of this program's: Helm is run with this command.
    Helm(Command),
}

/// A request that changes one object.
#[derive(Clone, Debug)]
pub enum Mutation {
    Create(Value),
    /// A JSON merge patch, which every type takes.
    Patch(Value),
    PatchStatus(Value),
    /// A PUT to a Namespace's `/finalize`, the only way to change its `spec.finalizers`.
    Finalize(Value),
    Delete(DeleteParams),
    DeleteCollection,
}

/// An RBAC verb, and a subresource or `""`.
pub type Verb = (&'static str, &'static str);

impl Edit {
    /// The request for this edit. `None` if the object needs no change, or if Helm makes it.
    ///
    /// `raw` is the object as the API server has it. The request carries its UID and
    /// resourceVersion, so it fails if the object has changed since. `expiry` is put on whatever is
    /// temporary.
    pub fn request(&self, object: &Object, raw: &Value, expiry: Time) -> Option<Mutation> {
        let uid = raw.text("/metadata/uid");
        let version = raw.text("/metadata/resourceVersion");
        let patch = |mut body: Value| {
            body["metadata"]["uid"] = uid.into();
            body["metadata"]["resourceVersion"] = version.into();
            Some(Mutation::Patch(body))
        };
        let delete = |policy: Option<PropagationPolicy>, grace_period_seconds| {
            // A delete takes `orphan` and `foregroundDeletion` off an object, unless its policy
            // asks for them. If no finalizer is then left, the API server compares the precondition
            // with an empty resourceVersion, and always answers 409.
            let is_policys = |name: &Value| name == ORPHAN || name == FOREGROUND;
            let finalizers = raw.list("/metadata/finalizers");
            let has_only_policy_finalizers =
                !finalizers.is_empty() && finalizers.iter().all(is_policys);
            let preconditions = Some(Preconditions {
                uid: Some(uid.into()),
                resource_version: (!has_only_policy_finalizers).then(|| version.into()),
            });
            let propagation_policy = policy.map(|policy| match policy {
                PropagationPolicy::Background => params::PropagationPolicy::Background,
                PropagationPolicy::Foreground => params::PropagationPolicy::Foreground,
                PropagationPolicy::Orphan => params::PropagationPolicy::Orphan,
            });
            Some(Mutation::Delete(DeleteParams {
                preconditions,
                grace_period_seconds,
                propagation_policy,
                ..Default::default()
            }))
        };
        let has = |list: &str, name: &str| raw.texts(list).any(|listed| listed == name);
        let without = |list: &str, name: &str| {
            raw.texts(list)
                .filter(|listed| *listed != name)
                .collect::<Vec<_>>()
        };
        match self {
            Self::Patch(body) => patch(body.clone()),
            Self::RemoveFinalizer(name) if !has("/metadata/finalizers", name) => None,
            Self::RemoveFinalizer(name) => {
                patch(json!({"metadata": {"finalizers": without("/metadata/finalizers", name)}}))
            }
            Self::Finalize(name, wanted)
                if !object.is(Type::NAMESPACE) || has("/spec/finalizers", name) == *wanted =>
            {
                None
            }
            Self::Finalize(name, wanted) => {
                let mut finalizers = without("/spec/finalizers", name);
                if *wanted {
                    finalizers.push(name.as_str());
                }
                let mut namespace = raw.clone();
                namespace["spec"] = json!({"finalizers": finalizers});
                Some(Mutation::Finalize(namespace))
            }
            Self::Delete(policy) => delete(Some(*policy), None),
            // With no policy, a foreground or orphaning delete stays what it was.
            Self::DeleteAtOnce => delete(None, Some(0)),
            Self::ScaleFromZero if raw.number("/spec/replicas") != Some(0) => None,
            Self::ScaleFromZero => patch(json!({"spec": {"replicas": 1}})),
            Self::Exempt(webhook, uids) => patch(with_conditions(raw, |entry, conditions| {
                let bypassed: HashSet<&str> = marker::bypassed(entry).collect();
                let new: Vec<_> = uids
                    .iter()
                    .filter(|uid| !bypassed.contains(uid.as_str()))
                    .cloned()
                    .collect();
                if entry.text("/name") == webhook {
                    conditions.extend(marker::bypass_conditions(&new, expiry, conditions.len()));
                }
            })?),
            Self::EndExemptions(ended) => patch(with_conditions(raw, |_, conditions| {
                conditions.retain(|condition| marker::bypass_expiry(condition) != Some(*ended));
            })?),
            Self::Create => Some(Mutation::Create(json!({
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {
                    "name": object.name,
                    "annotations": {marker::TEMPORARY_NAMESPACE: expiry.unix().to_string()},
                },
            }))),
            // Any update removes a Terminating namespace that has no finalizer left, even if it
            // still has content. That content would be left behind.
            Self::Touch if object.is(Type::NAMESPACE) && !has("/spec/finalizers", KUBERNETES) => {
                None
            }
            Self::Helm(_) => None,
            Self::Touch => patch(json!({"metadata": {"annotations": {marker::NUDGE: version}}})),
        }
    }

    /// The same edit as a command for the user to run. `None` for a temporary change and its
    /// undoing, which a user could leave half done, and for a touch.
    pub fn command(&self, object: &Object) -> Option<Command> {
        Some(match self {
            Self::Patch(body) => merge_patch(object, body),
            Self::RemoveFinalizer(name) => {
                let path = format!(
                    "/metadata/finalizers/{}",
                    object.finalizers.iter().position(|own| own == name)?
                );
                // The command may be run much later, or against another cluster, where another
                // object has this name. So it tests the UID.
                let is_same_object = object
                    .known_uid()
                    .map(|uid| json!({"op": "test", "path": "/metadata/uid", "value": uid}));
                let removal = [
                    json!({"op": "test", "path": path, "value": name}),
                    json!({"op": "remove", "path": path}),
                ];
                let patch: Value = is_same_object.into_iter().chain(removal).collect();
                Command::on("patch", object, &["--type=json", "-p", &patch.to_string()])
            }
            Self::Finalize(name, wanted) => {
                let mut filter = format!(
                    ".spec.finalizers {}= {}",
                    if *wanted { '+' } else { '-' },
                    json!([name])
                );
                // The API server refuses an update whose UID is not that of the stored object.
                if let Some(uid) = object.known_uid().filter(|_| !wanted) {
                    filter = format!(".metadata.uid = {} | {filter}", json!(uid));
                }
                let path = format!("/api/v1/namespaces/{}/finalize", object.name);
                Command::on("get", object, &["-o", "json"])
                    .piped(Command::program(["jq", &filter]))
                    .piped(Command::kubectl(["replace", "--raw", &path, "-f", "-"]))
            }
            Self::Delete(PropagationPolicy::Background) => {
                Command::on("delete", object, &["--ignore-not-found"])
            }
            Self::Delete(policy) => Command::on(
                "delete",
                object,
                &[&format!("--cascade={policy}"), "--ignore-not-found"],
            ),
            Self::DeleteAtOnce => Command::on("delete", object, &["--force", "--grace-period=0"]),
            Self::ScaleFromZero => Command::on("scale", object, &["--replicas=1"]),
            Self::Helm(command) => command.clone(),
            Self::Exempt(..) | Self::EndExemptions(_) | Self::Create | Self::Touch => return None,
        })
    }

    /// The verbs that the write needs, including those for undoing a temporary change.
    pub fn rights(&self) -> &'static [Verb] {
        match self {
            Self::Patch(_)
            | Self::RemoveFinalizer(_)
            | Self::ScaleFromZero
            | Self::Exempt(..)
            | Self::EndExemptions(_) => &[("get", ""), ("patch", "")],
            Self::Finalize(..) => &[("get", ""), ("update", "finalize")],
            Self::Delete(_) | Self::DeleteAtOnce => &[("get", ""), ("delete", "")],
            Self::Create => &[
                ("create", ""),
                ("get", ""),
                ("delete", ""),
                ("update", "finalize"),
            ],
            // Helm sets the record's status before it deletes the record.
            Self::Helm(_) => &[("get", ""), ("update", ""), ("delete", "")],
            // A touch is optional: without it a fix is only slower.
            Self::Touch => &[],
        }
    }

    /// Whether the edit was chosen because of the object's state, and so must not be made to
    /// another version of the object.
    pub fn needs_same_version(&self) -> bool {
        !matches!(self, Self::Touch | Self::EndExemptions(_))
    }
}

/// A patch with each webhook's `matchConditions` edited. `None` if that changes nothing.
fn with_conditions(raw: &Value, edit: impl Fn(&Value, &mut Vec<Value>)) -> Option<Value> {
    let edited = |entry: &Value| {
        let mut conditions = entry.list("/matchConditions").to_vec();
        edit(entry, &mut conditions);
        let mut entry = entry.as_object().cloned().unwrap_or_default();
        entry.remove("matchConditions");
        if !conditions.is_empty() {
            entry.insert("matchConditions".to_owned(), conditions.into());
        }
        Value::Object(entry)
    };
    let webhooks: Vec<Value> = raw.list("/webhooks").iter().map(edited).collect();
    (webhooks != raw.list("/webhooks")).then(|| json!({"webhooks": webhooks}))
}
