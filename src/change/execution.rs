//! What `execute` needs to know about each kind of change in order to carry it out.
//!
//! Every match here lists all variants, so a new kind of change does not compile until it has
//! answered each question.

use super::{Change, HelmUninstall};

impl Change {
    /// The uninstall, if Helm makes this change and not a request.
    pub fn by_helm(&self) -> Option<&HelmUninstall> {
        if let Self::Uninstall(uninstall) = self {
            Some(uninstall)
        } else {
            None
        }
    }

    /// Whether a step that is done is written again when a fresh plan still has it. Such a step
    /// keeps its identity while its content changes: a bypass may have to cover more objects than
    /// at first, and an object may need other ownerReferences. A deployer may be started again.
    pub fn may_be_repeated(&self) -> bool {
        match self {
            Self::SetOwners(_) | Self::Bypass { .. } | Self::StopSync => true,
            Self::RemoveFinalizer(_)
            | Self::Delete(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::EndBypass(_)
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => false,
        }
    }

    /// Whether the object does not exist before the write, so that there is nothing to read and
    /// compare first.
    pub fn creates_object(&self) -> bool {
        match self {
            Self::CreateNamespace => true,
            Self::RemoveFinalizer(_)
            | Self::SetOwners(_)
            | Self::Delete(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::StopSync
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::Bypass { .. }
            | Self::EndBypass(_)
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => false,
        }
    }

    /// Whether the write does nothing but make a controller retry. On a Namespace, it is sent again
    /// after each batch that wrote something.
    pub fn only_wakes_controller(&self) -> bool {
        match self {
            Self::Nudge => true,
            Self::RemoveFinalizer(_)
            | Self::SetOwners(_)
            | Self::Delete(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::StopSync
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::Bypass { .. }
            | Self::EndBypass(_)
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace => false,
        }
    }

    /// Whether the write adds `matchConditions` to a webhook. An API server before Kubernetes 1.28
    /// accepts the write and drops them, so the response has to be checked.
    pub fn adds_match_conditions(&self) -> bool {
        match self {
            Self::Bypass { .. } => true,
            Self::RemoveFinalizer(_)
            | Self::SetOwners(_)
            | Self::Delete(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::StopSync
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::EndBypass(_)
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => false,
        }
    }

    /// Whether the write deletes a namespace that a fix created. It is sent after the other undo
    /// steps and only if the namespace is unused, and the run then waits for the namespace to go.
    pub fn deletes_temporary_namespace(&self) -> bool {
        match self {
            Self::DeleteTemporaryNamespace => true,
            Self::RemoveFinalizer(_)
            | Self::SetOwners(_)
            | Self::Delete(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::StopSync
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::Bypass { .. }
            | Self::EndBypass(_)
            | Self::CreateNamespace
            | Self::Nudge => false,
        }
    }
}
