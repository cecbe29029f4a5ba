//! A real Kubernetes control plane on loopback, and stand-ins for what it lacks. Everything here is
//! synchronous, and panics when it fails, unless its name starts with `try_`.
//!
//! ```ignore
//! #[path = "../support/mod.rs"]
//! mod support;
//!
//! let plane = support::ControlPlane::start();
//! let api = plane.api();
//! api.create_namespace("shop");
//! let held = api.create(&support::config_map("shop", "orders"));
//! api.as_manager("backup").hold(&held, "backup.example/snapshot");
//! api.delete(&held, support::Cascade::Background);
//! let run = plane.plugin().run("cm/orders -n shop -o json").exits(1);
//! assert_eq!(run.causes(), ["controller-missing ConfigMap/shop/orders"]);
//! ```
//!
//! Every run with `--fix` or `--teardown` also asserts that whatever went was agreed to: see
//! [`Witness`].
//!
//! | variable | meaning |
//! | --- | --- |
//! | `WHY_STUCK_TEST_KUBERNETES` | the Kubernetes version; default 1.34.3 |
//! | `WHY_STUCK_TEST_BINARIES` | a folder with etcd, kube-apiserver, kube-controller-manager and kubectl |
//! | `WHY_STUCK_TEST_HELM` | Helm's program; default 4.2.0 from conda-forge |

// Each test binary uses its own part of the harness.
#![allow(dead_code, unused_imports)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agreement;
mod api;
mod audit;
mod backend;
mod binaries;
mod control_plane;
mod election;
mod node;
mod objects;
mod operator;
mod pki;
mod plugin;
mod process;
pub mod releases;
mod seeds;
pub mod server;
mod stepped;
mod waiting;

pub use agreement::Witness;
pub use api::{Api, Cascade, Refusal};
pub use audit::Request;
pub use backend::{Backend, DENIAL};
pub use binaries::{binaries, helm, kubernetes_minor, kubernetes_version};
pub use control_plane::ControlPlane;
pub use election::Election;
pub use node::{CRASH_FLAG, Node, is_ready_pod_of, ready_pods};
pub use objects::*;
pub use operator::{CleanUp, Operator, OperatorSpec, OperatorState};
pub use plugin::{PLUGIN, Plugin, Run};
pub use seeds::{percent, setting, weighted};
pub use stepped::{PendingWrite, Stepped};
pub use waiting::{Ticker, eventually, eventually_some, holds_within};

/// Carries the harness's HTTP clients and servers.
fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> = std::sync::LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .unwrap()
    });
    &RUNTIME
}
