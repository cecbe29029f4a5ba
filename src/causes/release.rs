//! What makes `helm uninstall` fail before it has deleted anything.

use super::hook::{delete_old_hook, skip_hooks};
use crate::api::{Name, Obj, is_built_in_group, split_api_version};
use crate::causes::{Code, Explanation, Fault, Remedy};
use crate::change::Command;

/// The object at fault is the one that the release's record lists. It need not exist.
pub enum UninstallFault {
    /// The record has the object in a kind and version that the cluster does not serve.
    UnservedType {
        api_version: Name,
        kind: Name,
        /// Set if the object is a hook.
        uninstall_without_hooks: Option<Command>,
    },
    /// An earlier run of a pre-delete hook has left the object, and Helm does not replace it.
    OldHook { uninstall_without_hooks: Command },
}

impl Fault for UninstallFault {
    fn code(&self) -> Code {
        match self {
            Self::UnservedType { .. } => Code::PrerequisiteMissing,
            Self::OldHook { .. } => Code::HookNotFinishing,
        }
    }

    fn status(&self) -> String {
        "Helm fails before deleting it".to_owned()
    }

    fn explain(&self, object: &Obj) -> Explanation {
        match self {
            Self::UnservedType {
                api_version,
                kind,
                uninstall_without_hooks,
            } => {
                let is_built_in = is_built_in_group(split_api_version(api_version).0);
                let repair = match (is_built_in, uninstall_without_hooks) {
                    (false, _) => Some(format!(
                        "install the CRD that serves {kind} in {api_version} again"
                    )),
                    (true, None) => Some(
                        "update the stored manifest with the Helm plugin mapkubeapis".to_owned(),
                    ),
                    (true, Some(_)) => None,
                };
                Explanation::new(format!(
                    "Helm needs the type {kind} in {api_version}, which the cluster does not serve"
                ))
                .because(format!("the release has {object} in that version"))
                .because("Helm deletes nothing unless it can look up every type of the release")
                .remedy(repair.map(Remedy::advice))
                .remedy(uninstall_without_hooks.as_ref().map(skip_hooks))
            }
            Self::OldHook {
                uninstall_without_hooks,
            } => Explanation::new(format!(
                "Helm cannot run the pre-delete hook {object} again"
            ))
            .because("an earlier run left it, and its delete policy lacks before-hook-creation")
            .remedy(delete_old_hook(object))
            .remedy(skip_hooks(uninstall_without_hooks)),
        }
    }

    fn deleted_by_hand(&self, object: &Obj) -> Option<Obj> {
        matches!(self, Self::OldHook { .. }).then(|| object.clone())
    }
}
