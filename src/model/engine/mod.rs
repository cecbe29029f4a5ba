//! Runs the rules on a snapshot, and finds what they leave.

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
