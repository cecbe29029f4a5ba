//! What is inferred of third parties' controllers. Unlike `rules`, nothing here mirrors Kubernetes'
//! code: it rests on the catalogue, on conventions, and on what the cluster shows.
//!
//! - `controller` is the rule for a third party's finalizer. Its head lists the questions that it
//!   asks, and the file that answers each.
//! - `remote` follows a clean-up into another cluster.
//! - `drain` says which Pods a clean-up evicts, and `own_dependents` guesses what one waits for.
//! - `status_messages` and `controller_log` collect what a controller says about an object.
//! - `installation` finds the objects that a controller cannot work without.
//! - `served` starts from a controller, and finds the objects whose finalizers it removes.
//! - `marks` finds objects that a controller may delete though no link says so.

pub mod clean_up;
mod complaints;
pub mod controller;
pub mod controller_log;
pub mod drain;
mod halts;
pub mod installation;
pub mod keepers;
pub mod marks;
mod other_finalizers;
mod own_dependents;
mod prerequisites;
pub mod remote;
pub mod served;
pub mod status_messages;
