//! The writes that a plan can make, as plain values. `Action::meaning` says all that each one
//! means, but for its effect on the model, which `Simulation::apply` has.

#![deny(clippy::wildcard_enum_match_arm)]

mod command;
mod edit;
mod execution;
mod fetch;
pub mod marker;

use std::path::Path;

use serde_json::{Value, json};

pub use self::command::{Command, quote};
pub use self::edit::{Edit, Mutation};
use crate::api::{Json, KUBERNETES, Name, Obj, Object, OwnerRef, Time, Type};
use crate::text::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum PropagationPolicy {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Action {
    pub object: Obj,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    /// From `metadata.finalizers`, or from a Namespace's `spec.finalizers`.
    RemoveFinalizer(Name),
    SetOwners(Vec<OwnerRef>),
    Delete(PropagationPolicy),
    /// Without waiting for the kubelet.
    ForceDelete,
    ScaleUp,
    RestoreNamespaceFinalizer,
    DisableConversion,
    /// Lets these objects past one webhook of a configuration, until the fix ends.
    Bypass {
        webhook: Name,
        uids: Vec<Name>,
    },
    /// Removes the bypasses that run out at this Unix time.
    EndBypass(i64),
    /// Until the fix ends.
    CreateNamespace,
    DeleteTemporaryNamespace,
    /// Changes an annotation, so that a controller that is backing off looks again.
    Nudge,
}

pub struct ActionDetails {
    pub summary: String,
    /// The request, the printed command and the rights all follow from this.
    pub edit: Edit,
    pub nature: ActionRole,
    /// For a temporary change: what undoes it, given its expiry.
    pub undo: Option<fn(Time) -> Change>,
    /// The command that takes it back, given the object as it was and the journal that holds it.
    pub reverse: Option<fn(&Obj, &Value, &Path) -> Command>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionRole {
    Plain,
    /// Other steps need it in place before they can be written.
    Enables,
    SkipsCleanUp,
}

impl Change {
    pub fn to(self, object: &Obj) -> Action {
        Action {
            object: object.clone(),
            change: self,
        }
    }

    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// What tells two changes of one kind to one object apart.
    pub fn subject(&self) -> Name {
        match self {
            Self::RemoveFinalizer(name) | Self::Bypass { webhook: name, .. } => name.clone(),
            Self::EndBypass(expiry) => expiry.to_string().into(),
            Self::Delete(policy) => policy.to_string().into(),
            Self::SetOwners(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => Name::default(),
        }
    }
}

impl Action {
    pub fn removed_finalizer(&self) -> Option<&str> {
        if let Change::RemoveFinalizer(name) = &self.change {
            Some(name)
        } else {
            None
        }
    }

    pub fn details(&self) -> ActionDetails {
        let object = &self.object;
        let of = |nature, edit, summary| ActionDetails {
            summary,
            edit,
            nature,
            undo: None,
            reverse: None,
        };
        let plain = |edit, summary| of(ActionRole::Plain, edit, summary);
        match &self.change {
            Change::RemoveFinalizer(name) => {
                let edit = if object.has_finalizer(name) {
                    Edit::RemoveFinalizer(name.clone())
                } else {
                    Edit::Finalize(name.clone(), false)
                };
                of(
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
                ..of(
                    ActionRole::SkipsCleanUp,
                    Edit::Delete(*policy),
                    format!("delete {object}"),
                )
            },
            Change::Delete(policy) => plain(Edit::Delete(*policy), format!("delete {object}")),
            Change::ForceDelete => of(
                ActionRole::SkipsCleanUp,
                Edit::DeleteAtOnce,
                format!("delete {object} without waiting for its node"),
            ),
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
                    ..of(
                        ActionRole::Enables,
                        Edit::Patch(patch),
                        format!("turn off conversion on {object}"),
                    )
                }
            }
            Change::Bypass { webhook, uids } => {
                let objects = count(uids.len(), "object");
                let summary = format!(
                    "let {objects} past the webhook {webhook} of {object}, and undo that afterwards"
                );
                ActionDetails {
                    undo: Some(|expiry| Change::EndBypass(expiry.unix())),
                    ..of(
                        ActionRole::Enables,
                        Edit::Exempt(webhook.clone(), uids.clone()),
                        summary,
                    )
                }
            }
            Change::EndBypass(expiry) => plain(
                Edit::EndExemptions(Time::from_unix(*expiry)),
                format!("take the bypass off {object}"),
            ),
            Change::CreateNamespace => {
                let summary = format!(
                    "create {object}, and delete it afterwards; if a dead API holds it once it is empty, remove its \
                     finalizer {KUBERNETES}"
                );
                ActionDetails {
                    undo: Some(|_| Change::DeleteTemporaryNamespace),
                    ..of(ActionRole::Enables, Edit::Create, summary)
                }
            }
            Change::DeleteTemporaryNamespace => plain(
                Edit::Delete(PropagationPolicy::Background),
                format!("delete the temporary {object}"),
            ),
            Change::Nudge => plain(
                Edit::Touch,
                format!("annotate {object}, so that its controller looks again"),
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
