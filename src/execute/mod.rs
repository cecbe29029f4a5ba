//! Carries out a plan.

pub mod consent;
pub mod executor;
pub mod interrupt;
pub mod journal;
pub mod rehearsal;
pub mod rights;
pub mod undo;
pub mod writer;
