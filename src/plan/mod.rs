//! Plans: which writes to make, in which order. No I/O and no clock.

pub mod allowance;
mod due;
pub mod fix;
mod named_finalizer;
mod scale_up;
pub mod step;
