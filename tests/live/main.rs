//! The plugin against a real control plane. Each cause has a test that is named after its code.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

// What the tests are written in.
mod case;
mod scene;
mod terminal;

// The causes.
mod admission;
mod apis;
mod controllers;
mod links;
mod namespaces;
mod owners;
mod pods;
mod releases;
mod volumes;

// The modes.
mod cloud;
mod commands;
mod confirmation;
mod example;
mod fleet;
mod gates;
mod guards;
mod healthy;
mod interruptions;
mod journal;
mod leftovers;
mod manual;
mod operators;
mod overview;
mod preflight;
mod rbac;
mod snapshots;
mod targets;
mod teardown;
mod verdicts;

mod harness;

use std::sync::LazyLock;

use support::ControlPlane;

/// The control plane of all tests that break nothing outside their own namespaces and API groups.
fn shared_plane() -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        plane.restart_controllers_for_load();
        plane
    });
    &PLANE
}

/// Whether the control plane is 1.`minor` or later. If not, says that the test is left out.
fn since(minor: u32) -> bool {
    let applies = support::kubernetes_minor() >= minor;
    if !applies {
        // Written past the test runner's capture, which would hide it.
        let test = std::thread::current();
        let note = format!(
            "{}: left out, needs Kubernetes 1.{minor}\n",
            test.name().unwrap_or_default()
        );
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    applies
}
