//! Kubernetes' rules of deletion, run on a snapshot until nothing more would happen. What is left is stuck, and the
//! rule that could not fire says why. No I/O and no clock.

mod admission;
mod api_service;
mod backend;
mod collector;
mod control_plane;
mod controller;
mod conversion;
mod definition;
mod facts;
mod finalizer;
mod ghost;
mod inquiry;
mod last_resort;
mod misreading;
mod namespace;
mod pod;
mod protection;
mod reference;
mod rule;
mod schedule;
mod sweep;
mod trace;
mod world;

pub use self::admission::{dead_webhooks, is_dead_now};
pub use self::api_service::unavailable as unavailable_apis;
use self::backend::Backend;
pub use self::controller::strip;
pub use self::conversion::{cause as converter_cause, dead_converter, may_be_converted};
pub use self::facts::{Facts, Reach, Settings};
pub use self::finalizer::{is_collectors, is_third_party};
pub use self::ghost::{is_ghost, stranded};
pub use self::inquiry::{Finding, Inquiry};
pub use self::last_resort::last_resort;
pub use self::misreading::{has_flawed_reference, misreadings};
pub use self::reference::is_precious;
pub use self::rule::{Actor, Deleter, Hold, Rule, Task};
pub use self::schedule::{Race, Schedule};
pub use self::sweep::{Scope, stale_gap};
pub use self::trace::{Path, Trace};
pub use self::world::World;
