//! The plugin against a real control plane.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod harness;

use std::sync::LazyLock;

use support::ControlPlane;

/// The control plane of all tests that break nothing outside their own namespaces and API groups.
fn shared_plane() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);
    &PLANE
}
