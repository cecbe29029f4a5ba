//! Kubernetes' rules of deletion, run on a snapshot until nothing more would happen. What is left is stuck, and the
//! rule that could not fire says why. No I/O and no clock.

mod engine;
mod fields;
mod rules;

pub use self::engine::cause_search::{CauseSearch, Finding};
pub use self::engine::context::{Context, Reach, Settings};
pub use self::engine::schedule::{Race, Schedule};
pub use self::engine::simulation::Simulation;
pub use self::engine::sweep::Scope;
pub use self::engine::trace::{Path, Trace};
pub use self::engine::unexplained::unexplained;
pub use self::engine::verdict::{Actor, Deleter, Effect, Hold, Link, Rule, Task, VerdictBuilder, Wait};
pub use self::fields::KEPT;
pub use self::rules::admission::{dead_webhooks, is_dead_now};
pub use self::rules::api_service::unavailable as unavailable_apis;
pub use self::rules::backend::Backend;
pub use self::rules::controller::strip;
pub use self::rules::conversion::{cause as converter_cause, dead_converter, may_be_converted};
pub use self::rules::finalizer::{is_collectors, is_third_party};
pub use self::rules::ghost::{is_ghost, stranded};
pub use self::rules::owner_ref_lint::{has_flawed_reference, lint_owner_refs};
pub use self::rules::reference::is_precious;
