//! Kubernetes' rules of deletion, run on a snapshot until nothing more would happen. Whatever is
//! left is stuck, and the rule that could not fire says why. There is no I/O and no clock here.
//!
//! - `engine` keeps the simulated cluster, runs tasks in order, and traces waits to their causes.
//! - `rules` judges tasks as Kubernetes' own components would carry them out.
//! - `operators` judges the tasks of third parties' controllers, whose behaviour is only inferred.
//! - `links` knows which objects a deletion takes along.
//! - `claim_users`, `deployers` and `registered` find who uses a PVC, who has applied an object,
//!   and which Services the API server calls.
//! - `versions` has what differs between Kubernetes versions.
//! - `fields` gathers the fields that the rules read, so that a snapshot keeps them.
//!
//! # An example
//!
//! The Namespace `shop` is Terminating. It contains the Database `orders`, which is Terminating too
//! and has the finalizer `shop.example/cleanup`. The operator's Deployment is scaled to 0.
//!
//! 1. [`Simulation::follow`] queues one [`Task`] for each [`Hold`] on the Namespace. There is one:
//!    remove the hold `Content`.
//! 2. [`Simulation::judge`] gives that task to `rules::namespace::remove_content_hold`. Its
//!    [`Verdict`] is to wait for the Database, so the simulation follows the Database too.
//! 3. The task of removing the Database's finalizer reaches `operators::controller`. That finds the
//!    Deployment at 0 replicas, and blames a cause. No task can fire, so the run ends.
//! 4. [`Trace`] walks from the Namespace along its waits, and finds the cause at the Database. That
//!    is a [`Finding`], with the path Namespace, Database.
//! 5. [`CauseSearch`] assumes that the cause is fixed, and runs on. The finalizer is removed, the
//!    Database goes, and so does the Namespace. Had a webhook refused the operator's update, that
//!    would have shown here as a second, latent cause.
//!
//! # How a rule blames a cause
//!
//! A rule is a function that takes a [`VerdictBuilder`] and changes nothing else. A cause is a type
//! in `crate::causes` that implements `Fault`, placed `at` the object that is at fault:
//!
//! ```text
//! fn remove_finalizer(verdict: &mut VerdictBuilder<'_>) {
//!     verdict.then(Effect::Release);              // what happens once nothing is in the way
//!     let read = verdict.simulation.context.view.whole(verdict.object());
//!     let Some(object) = verdict.seen(read) else {
//!         return;                                 // unreadable: a gap, and never a cause
//!     };
//!     if is_broken(&object) {
//!         verdict.blame(MyFault.at(&object));     // add `.likely()` unless it is proven
//!     }
//!     if verdict.is_clear() {
//!         // What would happen next, such as an update that must pass admission.
//!     }
//! }
//! ```
//!
//! - Set the effect even if you blame a cause. Once the cause is assumed fixed, `blame` ignores it,
//!   and the effect lets the search go on.
//! - If another object only has to go first, `wait` for it. Its own rule finds any cause there.
//! - Ask the [`Simulation`] whether an object is deleted or gone. The object shows only the
//!   snapshot.
//! - Declare each field that you read in a `FIELDS` that `fields.rs` lists.
//!
//! Diagnosis, preflight, fix and teardown all run the same rules, so each of them finds the cause.

mod claim_users;
mod deployers;
mod engine;
mod fields;
mod links;
mod operators;
mod registered;
mod rules;
mod versions;

pub use self::claim_users::ClaimUsers;
pub use self::deployers::Deployers;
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
pub use self::operators::controller_log::read as read_controller_log;
pub use self::operators::drain::is_drained;
pub use self::operators::installation::{LostAccess, is_installed_with};
pub use self::operators::keepers::keepers_of;
pub use self::operators::marks::Marks;
pub use self::operators::served::{ServedObject, controllers_of, left_unserved, pending_for};
pub use self::operators::status_messages::{
    MessageSource, StatusMessage, Written, event_messages, own_status_messages,
};
pub use self::registered::registered_services;
pub use self::rules::admission::{dead_webhooks, is_dead_now};
pub use self::rules::api_service::unavailable as unavailable_apis;
pub use self::rules::conversion::dead_converters;
pub use self::rules::drain::budget_covers;
pub use self::rules::finalizer::{has_third_party_finalizer, is_collectors, is_third_party};
pub use self::rules::job::may_expire as job_may_expire;
pub use self::rules::orphaned_by_namespace::{
    cause as orphan_cause, is_orphaned_by_namespace, never_deleted as never_deleted_orphan,
};
pub use self::rules::owner_ref_lint::{has_flawed_reference, lint_owner_refs};
pub use self::rules::reference::{
    OwnerState, flaw as flawed_reference, is_vital, read as read_owner_reference,
};
