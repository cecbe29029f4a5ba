//! One cluster for all tests, with a few stuck things whose right diagnosis is known.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::proxy::{Exchange, Proxy, Reply};
use crate::support::*;

pub const GROUP: &str = "db.example";
/// Nothing serves it.
pub const ABANDONED: &str = "departed.example/hold";

/// A foreground delete that waits for a Database, whose operator is scaled to 0.
pub const STUCK: &str = "cm/stack -n shop";
pub const CAUSE: &str = "controller-down Database/shop/orders";
/// The same shape, not yet deleted.
pub const WOULD_HANG: &str = "--preflight --cascade=foreground cm/stack -n staging";

pub struct Scene {
    pub plane: ControlPlane,
    _operator: Operator,
}

pub fn scene() -> &'static Scene {
    static SCENE: LazyLock<Scene> = LazyLock::new(Scene::stage);
    &SCENE
}

impl Scene {
    fn stage() -> Self {
        let plane = ControlPlane::start();
        let api = plane.api();
        api.create_crd(GROUP, "Database", true);
        plane.restart_controllers_for_load();
        let spec = OperatorSpec {
            state: OperatorState::ScaledToZero,
            ..OperatorSpec::new("db", GROUP, "Database")
        };
        let operator = Operator::install(&plane, spec);
        let [(stack, orders), _] = ["shop", "staging"].map(|namespace| {
            api.create_namespace(namespace);
            let stack = api.create(&config_map(namespace, "stack"));
            // They sort before the one that matters, so a list that ends early lacks it.
            for name in ["accounts", "catalogue", "invoices"] {
                api.create(&custom(GROUP, "Database", namespace, name));
            }
            let orders =
                operator.hold(&api.create(&custom(GROUP, "Database", namespace, "orders")));
            api.add_owner(&orders, reference_to(&stack));
            (stack, orders)
        });
        delete_in_foreground(&api, &stack, &orders);
        Self {
            plane,
            _operator: operator,
        }
    }

    /// Runs the plugin through a proxy that answers as `handler` says.
    pub fn ask(
        &self,
        question: &str,
        handler: impl Fn(Exchange) -> Reply + Send + Sync + 'static,
    ) -> Run {
        let plugin = self.plane.plugin();
        let proxy = Proxy::start(&plugin, handler);
        plugin.run(&format!("{question} -o json --server {}", proxy.url))
    }
}

/// Returns once `owner` waits for `dependent`.
pub fn delete_in_foreground(api: &Api, owner: &Value, dependent: &Value) {
    // The collector hears of each type by a watch of its own, and must know the dependent before it
    // hears of the delete.
    let sentinel = with(dependent.clone(), json!({"metadata": null}));
    let sentinel = api.create(&with(
        sentinel,
        json!({"metadata": {"name": "sentinel", "namespace": namespace_of(dependent)}}),
    ));
    api.delete(&sentinel, Cascade::Foreground);
    api.await_gone(&sentinel);
    api.delete(owner, Cascade::Foreground);
    api.await_terminating(dependent);
}

pub fn create_abandoned(api: &Api, object: Value) -> Value {
    api.as_manager("departed-operator").create(&with(
        object,
        json!({"metadata": {"finalizers": [ABANDONED]}}),
    ))
}

/// `cm/held` in a new namespace, deleted and held by `ABANDONED`.
pub fn held_in(namespace: &str) -> Value {
    let api = scene().plane.api();
    api.create_namespace(namespace);
    let held = create_abandoned(&api, config_map(namespace, "held"));
    api.delete(&held, Cascade::Background);
    held
}

/// Asserts the diagnosis that `STUCK` gets from a sound server.
#[track_caller]
pub fn assert_unharmed(run: Run) {
    let run = run.exits(1);
    assert_eq!(run.causes(), [CAUSE], "{run}");
    assert_eq!(run.json()["gaps"], json!([]), "{run}");
}

#[track_caller]
pub fn assert_names_gap(run: &Run, word: &str) {
    assert!(
        run.json()["gaps"].to_string().contains(word),
        "expected a gap about {word}: {run}"
    );
}
