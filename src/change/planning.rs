//! What the planners need to know about each kind of write.
//!
//! No match here has a wildcard, so a new `Change` does not compile until it has answered every
//! question. Three more matches that need the model are in `plan`, and are exhaustive too:
//! `starts_of` in `step.rs`, `is_ready` in `next_steps.rs`, and `withhold_useless_steps` in
//! `fix/planner.rs`.

use super::{Action, Change};

impl Action {
    /// The finalizer that the write removes, if it removes one.
    pub fn removed_finalizer(&self) -> Option<&str> {
        match &self.change {
            Change::RemoveFinalizer(name) => Some(name),
            Change::SetOwners(_)
            | Change::Delete(_)
            | Change::ForceDelete
            | Change::ScaleUp
            | Change::StopSync
            | Change::RestoreNamespaceFinalizer
            | Change::DisableConversion
            | Change::Bypass { .. }
            | Change::EndBypass(_)
            | Change::CreateNamespace
            | Change::DeleteTemporaryNamespace
            | Change::Uninstall(_)
            | Change::Nudge => None,
        }
    }
}

impl Change {
    /// Whether it starts a stopped controller. That controller then finishes all of its pending
    /// deletions, and somebody may have stopped it on purpose, so a fix has extra guards for this.
    pub fn starts_a_controller(&self) -> bool {
        match self {
            Self::ScaleUp => true,
            Self::RemoveFinalizer(_)
            | Self::StopSync
            | Self::SetOwners(_)
            | Self::Delete(_)
            | Self::ForceDelete
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::Bypass { .. }
            | Self::EndBypass(_)
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => false,
        }
    }

    /// Whether it can be the remedy for objects that wait for each other in a cycle.
    pub fn can_break_a_cycle(&self) -> bool {
        match self {
            Self::SetOwners(_) | Self::RemoveFinalizer(_) => true,
            Self::Delete(_)
            | Self::ForceDelete
            | Self::ScaleUp
            | Self::StopSync
            | Self::RestoreNamespaceFinalizer
            | Self::DisableConversion
            | Self::Uninstall(_)
            | Self::Bypass { .. }
            | Self::EndBypass(_)
            | Self::CreateNamespace
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => false,
        }
    }

    /// What a plan's hash must cover beyond `name` and `subject`. This text must not change between
    /// releases.
    pub fn detail_for_hash(&self) -> Option<String> {
        match self {
            Self::SetOwners(owners) => Some(serde_json::json!(owners).to_string()),
            Self::RemoveFinalizer(_)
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
            | Self::DeleteTemporaryNamespace
            | Self::Nudge => None,
        }
    }

    /// Folds in a later change with the same name and subject, to the same object, so that a plan
    /// makes one write for both. `is_for_another_task` says whether two different tasks called for
    /// them.
    pub fn merge(&mut self, later: Self, is_for_another_task: bool) {
        match self {
            Self::Bypass { uids, .. } => {
                if let Self::Bypass { uids: more, .. } = later {
                    uids.extend(more);
                }
            }
            // The later ownerReferences were worked out from the earlier ones, so they include both
            // repairs.
            Self::SetOwners(owners) => {
                if let Self::SetOwners(later_owners) = later
                    && is_for_another_task
                {
                    *owners = later_owners;
                }
            }
            // The name and the subject say all about these, so the two changes are equal.
            Self::RemoveFinalizer(_)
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
            | Self::Nudge => {}
        }
    }
}
