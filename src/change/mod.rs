//! The writes that a fix can make, as plain values.

mod command;
pub mod marker;
pub mod request;

use serde_json::json;

pub use self::command::{Command, quote};
use crate::api::{KUBERNETES, Name, Obj, OwnerRef};
use crate::text::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Policy {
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
    Delete(Policy),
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

impl Change {
    pub fn to(self, object: &Obj) -> Action {
        Action { object: object.clone(), change: self }
    }

    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl Action {
    pub fn summary(&self) -> String {
        let object = &self.object;
        match &self.change {
            Change::RemoveFinalizer(finalizer) => format!("remove the finalizer {finalizer} from {object}"),
            Change::SetOwners(_) => format!("rewrite the ownerReferences of {object}"),
            Change::Delete(_) => format!("delete {object}"),
            Change::ForceDelete => format!("delete {object} without waiting for its node"),
            Change::ScaleUp => format!("scale {object} to 1"),
            Change::RestoreNamespaceFinalizer => format!("put the finalizer {KUBERNETES} back on {object}"),
            Change::DisableConversion => format!("turn off conversion on {object}"),
            Change::Bypass { webhook, uids } => {
                format!(
                    "let {} past the webhook {webhook} of {object}, and undo that afterwards",
                    count(uids.len(), "object")
                )
            }
            Change::EndBypass(_) => format!("take the bypass off {object}"),
            Change::CreateNamespace => format!("create {object}, and delete it afterwards"),
            Change::DeleteTemporaryNamespace => format!("delete the temporary {object}"),
            Change::Nudge => format!("annotate {object}, so that its controller looks again"),
        }
    }

    /// `None` where doing it by hand would leave something to undo.
    pub fn command(&self) -> Option<Command> {
        let object = &self.object;
        let patch = |kind, body: serde_json::Value| Command::on("patch", object, &[kind, "-p", &body.to_string()]);
        Some(match &self.change {
            Change::RemoveFinalizer(finalizer) => match object.finalizers.iter().position(|name| name == finalizer) {
                Some(index) => {
                    let path = format!("/metadata/finalizers/{index}");
                    patch(
                        "--type=json",
                        json!([{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]),
                    )
                }
                None => self.finalize("-=", finalizer),
            },
            Change::SetOwners(owners) => patch("--type=merge", json!({"metadata": {"ownerReferences": owners}})),
            Change::Delete(Policy::Background) | Change::DeleteTemporaryNamespace => {
                Command::on("delete", object, &["--ignore-not-found"])
            }
            Change::Delete(policy) => {
                Command::on("delete", object, &[&format!("--cascade={policy}"), "--ignore-not-found"])
            }
            Change::ForceDelete => Command::on("delete", object, &["--force", "--grace-period=0"]),
            Change::ScaleUp => Command::on("scale", object, &["--replicas=1"]),
            Change::RestoreNamespaceFinalizer => self.finalize("+=", KUBERNETES),
            Change::DisableConversion => {
                patch("--type=merge", json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}))
            }
            Change::Bypass { .. } | Change::EndBypass(_) | Change::CreateNamespace | Change::Nudge => return None,
        })
    }

    fn finalize(&self, operator: &str, finalizer: &str) -> Command {
        let path = format!("/api/v1/namespaces/{}/finalize", self.object.name);
        Command::on("get", &self.object, &["-o", "json"])
            .piped(Command::program(["jq".to_owned(), format!(".spec.finalizers {operator} {}", json!([finalizer]))]))
            .piped(Command::kubectl(["replace", "--raw", &path, "-f", "-"]))
    }
}
