//! Kubernetes' rules of deletion, run on a snapshot until nothing more would happen. What is left
//! is stuck, and the rule that could not fire says why. No I/O and no clock.

mod engine;
mod fields;
mod links;
mod operators;
mod rules;
mod versions;

pub use self::engine::assumptions::Repair;
pub use self::engine::cause_search::{CauseSearch, Finding};
pub use self::engine::context::{Context, Reach, Settings};
pub use self::engine::schedule::{Race, Schedule};
pub use self::engine::simulation::Simulation;
pub use self::engine::sweep::Scope;
pub use self::engine::task::{Deleter, Hold, Rule, Task};
pub use self::engine::trace::{Path, Trace};
pub use self::engine::unexplained::{latest_progress, unexplained};
pub use self::engine::verdict::{Effect, Verdict, VerdictBuilder, Wait};
pub use self::fields::KEPT;
pub use self::links::{WaitReason, reachable};
pub use self::operators::installation::{LostAccess, is_installed_with};
pub use self::operators::marks::Marks;
pub use self::operators::served::{ServedObject, controllers_of, left_unserved, pending_for};
pub use self::operators::status_messages::{
    MessageSource, StatusMessage, event_messages, own_status_messages,
};
pub use self::rules::admission::{dead_webhooks, is_dead_now};
pub use self::rules::api_service::unavailable as unavailable_apis;
pub use self::rules::conversion::dead_converters;
pub use self::rules::drain::{budget_covers, is_drained};
pub use self::rules::finalizer::{has_third_party_finalizer, is_collectors, is_third_party};
pub use self::rules::job::may_expire as job_may_expire;
pub use self::rules::orphaned_by_namespace::{
    is_orphaned_by_namespace, never_deleted as never_deleted_orphan,
};
pub use self::rules::owner_ref_lint::{has_flawed_reference, lint_owner_refs};
pub use self::rules::reference::{OwnerState, is_vital, read as read_owner_reference};
