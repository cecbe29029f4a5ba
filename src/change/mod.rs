//! The writes that a plan can make, as plain values.
//!
//! A `Change` is a kind of write, such as "remove the finalizer X". An `Action` is a change to one
//! object. `Action::details` says what an action means: its summary for the user, its role in a
//! plan, how to undo it, and the `Edit` that carries it out. Its effect on the model is in
//! `Simulation::apply`.
//!
//! - `edit` turns an `Edit` into a request, a command to print, and the RBAC verbs that it needs.
//! - `planning` answers the planners' questions about each change.
//! - `marker` labels temporary changes, so that a later run can undo them.
//! - `command` builds and quotes printed commands, and `fetch` the one that completes a dump.

#![deny(clippy::wildcard_enum_match_arm)]

mod command;
mod edit;
mod execution;
mod fetch;
pub mod marker;
mod planning;
mod stop_sync;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

pub use self::command::{Command, in_helms_spelling, quote};
pub use self::edit::{Edit, Mutation};
use crate::api::{Json, KUBERNETES, Name, Obj, Object, OwnerRef, Time, Type};
use crate::text::count;

/// What a delete does to the object's dependents, as in `kubectl delete --cascade`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum PropagationPolicy {
    Background,
    Foreground,
    Orphan,
}

/// One write to one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Action {
    pub object: Obj,
    pub change: Change,
}

/// A kind of write. The names of the variants appear in JSON, in the journal and in a plan's hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    /// Removes a finalizer from `metadata.finalizers`, or from a Namespace's `spec.finalizers`.
    RemoveFinalizer(Name),
    /// Replaces the object's ownerReferences.
    SetOwners(Vec<OwnerRef>),
    Delete(PropagationPolicy),
    /// Deletes a Pod without waiting for the kubelet.
    ForceDelete,
    /// Scales a controller's workload from 0 replicas to 1.
    ScaleUp,
    /// Stops a deployer, such as an Argo CD Application, from applying its objects again.
    StopSync,
    /// Puts the finalizer `kubernetes` back on a Namespace, so that its content is deleted.
    RestoreNamespaceFinalizer,
    /// Turns off a CRD's conversion webhook.
    DisableConversion,
    /// Makes one webhook of a configuration skip the objects with these UIDs, until the fix ends.
    Bypass {
        webhook: Name,
        uids: Vec<Name>,
    },
    /// Removes the bypasses that expire at this Unix time.
    EndBypass(i64),
    /// Recreates a namespace until the fix ends, so that the objects left in it can be written to.
    CreateNamespace,
    /// Undoes `CreateNamespace`.
    DeleteTemporaryNamespace,
    /// Changes an annotation, so that a controller that is backing off retries at once.
    Nudge,
    /// Runs `helm uninstall`. The action's object is the release's latest record.
    Uninstall(Arc<HelmUninstall>),
}

/// One run of `helm uninstall`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct HelmUninstall {
    pub release: Name,
    pub command: Command,
    /// What Helm deletes, the release's records included.
    pub objects: Vec<Obj>,
    pub policy: PropagationPolicy,
}

/// What an action means.
pub struct ActionDetails {
    /// The action in words, as a plan shows it.
    pub summary: String,
    /// The request, the printed command and the rights all follow from this.
    pub edit: Edit,
    pub nature: ActionRole,
    /// For a temporary change: what undoes it, given its expiry.
    pub undo: Option<fn(Time) -> Change>,
    /// The command that takes it back, given the object as it was and the journal that holds it.
    pub reverse: Option<fn(&Obj, &Value, &Path) -> Command>,
}

/// How a plan has to treat an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionRole {
    Plain,
    /// Other steps need it in place before they can be written.
    Enables,
    /// It lets a deletion finish without work that a controller or the kubelet should have done.
    SkipsCleanUp,
}

impl Change {
    /// This change, made to that object.
    pub fn to(self, object: &Obj) -> Action {
        Action {
            object: object.clone(),
            change: self,
        }
    }

    /// The name of the variant, such as `remove-finalizer`.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// What tells apart two changes of one kind to one object, such as the finalizer's name.
    pub fn subject(&self) -> Name {
        match self {
            Self::RemoveFinalizer(name) | Self::Bypass { webhook: name, .. } => name.clone(),
            Self::EndBypass(expiry) => expiry.to_string().into(),
            Self::Delete(policy) => policy.to_string().into(),
            Self::Uninstall(uninstall) => uninstall.policy.to_string().into(),
            Self::SetOwners(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::StopSync
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => Name::default(),
        }
    }
}

impl Action {
    pub fn details(&self) -> ActionDetails {
        let object = &self.object;
        let with_role = |nature, edit, summary| ActionDetails {
            summary,
            edit,
            nature,
            undo: None,
            reverse: None,
        };
        let plain = |edit, summary| with_role(ActionRole::Plain, edit, summary);
        match &self.change {
            Change::RemoveFinalizer(name) => {
                let edit = if object.has_finalizer(name) {
                    Edit::RemoveFinalizer(name.clone())
                } else {
                    Edit::Finalize(name.clone(), false)
                };
                with_role(
                    ActionRole::SkipsCleanUp,
                    edit,
                    format!("remove the finalizer {name} from {object}"),
                )
            }
            Change::SetOwners(owners) => ActionDetails {
                reverse: Some(|object, before, _| {
                    merge_patch(object, &with_owners(before.at("/metadata/ownerReferences")))
                }),
                ..plain(
                    Edit::Patch(with_owners(&json!(owners))),
                    format!("rewrite the ownerReferences of {object}"),
                )
            },
            Change::Delete(policy) if object.is(Type::API_SERVICE) => ActionDetails {
                reverse: Some(create_from_journal),
                ..with_role(
                    ActionRole::SkipsCleanUp,
                    Edit::Delete(*policy),
                    format!("delete {object}"),
                )
            },
            Change::Delete(policy) => plain(Edit::Delete(*policy), format!("delete {object}")),
            Change::ForceDelete => with_role(
                ActionRole::SkipsCleanUp,
                Edit::DeleteAtOnce,
                format!("delete {object} without waiting for its node"),
            ),
            Change::StopSync => stop_sync::details(object),
            Change::ScaleUp => ActionDetails {
                reverse: Some(|object, _, _| Command::on("scale", object, &["--replicas=0"])),
                ..plain(Edit::ScaleFromZero, format!("scale {object} to 1"))
            },
            Change::RestoreNamespaceFinalizer => plain(
                Edit::Finalize(KUBERNETES.into(), true),
                format!("put the finalizer {KUBERNETES} back on {object}"),
            ),
            Change::DisableConversion => {
                let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
                ActionDetails {
                    reverse: Some(|object, _, journal| {
                        from_journal(object, journal, "{spec: {conversion: .spec.conversion}}")
                            .piped(Command::on(
                                "patch",
                                object,
                                &["--type=merge", "--patch-file=/dev/stdin"],
                            ))
                    }),
                    ..with_role(
                        ActionRole::Enables,
                        Edit::Patch(patch),
                        format!("turn off conversion on {object}"),
                    )
                }
            }
            Change::Bypass { webhook, uids } => {
                let objects = count(uids.len(), "object");
                let summary = format!(
                    "bypass the webhook {webhook} of {object} for {objects} only, \
                     then undo the bypass"
                );
                ActionDetails {
                    undo: Some(|expiry| Change::EndBypass(expiry.unix())),
                    ..with_role(
                        ActionRole::Enables,
                        Edit::Exempt(webhook.clone(), uids.clone()),
                        summary,
                    )
                }
            }
            Change::EndBypass(expiry) => plain(
                Edit::EndExemptions(Time::from_unix(*expiry)),
                format!("remove the bypass from {object}"),
            ),
            Change::CreateNamespace => {
                let summary = format!(
                    "create {object}, and delete it afterwards; if a dead API blocks the empty \
                     namespace, remove its finalizer {KUBERNETES}"
                );
                ActionDetails {
                    undo: Some(|_| Change::DeleteTemporaryNamespace),
                    ..with_role(ActionRole::Enables, Edit::Create, summary)
                }
            }
            Change::DeleteTemporaryNamespace => plain(
                Edit::Delete(PropagationPolicy::Background),
                format!("delete the temporary {object}"),
            ),
            Change::Uninstall(uninstall) => plain(
                Edit::Helm(uninstall.command.clone()),
                format!(
                    "uninstall the release {} in {} with Helm, which runs its hooks",
                    uninstall.release,
                    object.namespace().unwrap_or_default()
                ),
            ),
            Change::Nudge => plain(
                Edit::Touch,
                format!("annotate {object}, so that its controller retries now"),
            ),
        }
    }
}

fn with_owners(owners: &Value) -> Value {
    json!({"metadata": {"ownerReferences": owners}})
}

fn merge_patch(object: &Object, patch: &Value) -> Command {
    Command::on("patch", object, &["--type=merge", "-p", &patch.to_string()])
}

/// A `jq` command that prints the object as the journal saved it, passed through `filter`.
fn from_journal(object: &Obj, journal: &Path, filter: &str) -> Command {
    let select = format!(
        "select(.object.metadata.uid == {}).object | {filter}",
        json!(object.uid)
    );
    Command::program([
        "jq".to_owned(),
        "-c".to_owned(),
        select,
        journal.display().to_string(),
    ])
}

fn create_from_journal(object: &Obj, _: &Value, journal: &Path) -> Command {
    from_journal(
        object,
        journal,
        "del(.metadata.uid, .metadata.resourceVersion, .status)",
    )
    .piped(Command::kubectl(["create", "-f", "-"]))
}
