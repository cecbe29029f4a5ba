//! Runs the rules on a snapshot, and finds out why objects remain. The parent module has an
//! example.
//!
//! - `task` and `verdict` are a rule's question and its answer.
//! - `simulation` is the loop. It takes tasks in the order of a `schedule`, applies their effects
//!   to each object's `state`, and keeps a `history`. `assumptions` adds writes and fixes to it.
//! - `trace` walks the waits that remain, and `cause_search` repeats that to find hidden causes.
//!   `unexplained` names a cause where the simulation finishes and the real cluster does not.
//! - `context` is what all simulations of one snapshot share, such as each `sweep`.

pub mod assumptions;
pub mod cause_search;
pub mod context;
mod history;
pub mod schedule;
pub mod simulation;
mod state;
pub mod sweep;
pub mod task;
pub mod trace;
pub mod unexplained;
pub mod verdict;
