//! What is inferred of third parties' controllers. Unlike `rules`, nothing here mirrors Kubernetes'
//! code: it rests on the catalogue, on conventions, and on what the cluster shows.
//!
//! - `controller` is the rule for a third party's finalizer. It asks `clean_up` what the controller
//!   needs and deletes, `drain` which Pods it evicts, and `status_messages` what it complains of.
//! - `installation` finds the objects that a controller cannot work without.
//! - `served` starts from a controller, and finds the objects whose finalizers it removes.
//! - `marks` finds objects that a controller may delete though no link says so.

pub mod clean_up;
pub mod controller;
pub mod drain;
pub mod installation;
pub mod marks;
pub mod served;
pub mod status_messages;
