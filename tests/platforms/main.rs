//! Runs the archives and the image in dist/ against a real control plane. `scripts/cross` builds
//! those and starts these tests, which are otherwise left out.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod image;

use std::path::{Path, PathBuf};

use serde_json::Value;
use support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const FINALIZER: &str = "departed.example/hold";

fn in_dist(name: &str) -> PathBuf {
    let path = Path::new(ROOT).join("dist").join(name);
    assert!(
        path.exists(),
        "there is no {}; run scripts/cross",
        path.display()
    );
    path
}

/// A control plane, and its namespace `shop`, which a ConfigMap with no controller holds.
fn stuck_namespace() -> (ControlPlane, Value) {
    let plane = ControlPlane::start();
    plane.restart_controllers_for_load();
    let api = plane.api();
    let namespace = api.create_namespace("shop");
    let held = api.create(&config_map("shop", "held"));
    api.as_manager("departed-operator").hold(&held, FINALIZER);
    api.delete(&namespace, Cascade::Background);
    api.await_terminating(&held);
    eventually("the namespace controller has had its turn", || {
        api.get(&namespace).unwrap()["status"]["conditions"].is_array()
    });
    (plane, namespace)
}
