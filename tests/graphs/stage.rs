//! The control plane on which the graphs are built and deleted.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::graph::{CLAIM, GROUP, Graph, LABEL, NAMESPACES, VOLUME};
use crate::state::State;
use crate::support::*;

const THREADS: usize = 8;
/// A step of the collector may be under way during one round, or waiting for a retry during the
/// next.
const QUIET_ROUNDS: usize = 3;
/// The collector retries an object with an unresolvable reference ever more rarely, and no sentinel
/// shows that.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(90);

pub struct Stage {
    pub plugin: Plugin,
    api: Api,
    plane: ControlPlane,
}

/// One object of each type that can have or be an owner.
fn specimens(name: &str) -> [Value; 4] {
    let namespace = NAMESPACES[0];
    let unbound = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = with(object("v1", CLAIM, namespace, name), unbound);
    [
        config_map(namespace, name),
        custom(GROUP, "Widget", namespace, name),
        role("", name, json!([])),
        claim,
    ]
}

fn concurrently<T: Sync>(all: &[T], work: impl Fn(&T) + Sync) {
    thread::scope(|scope| {
        for share in all.chunks(all.len().div_ceil(THREADS).max(1)) {
            scope.spawn(|| share.iter().for_each(&work));
        }
    });
}

/// The collector may have got there first.
fn unless_gone(outcome: Result<Value, Refusal>) {
    assert!(
        matches!(outcome, Ok(_) | Err(Refusal { code: 404, .. })),
        "{outcome:?}"
    );
}

impl Stage {
    pub fn start() -> Self {
        let plane = ControlPlane::start();
        let api = plane.api();
        for namespace in NAMESPACES {
            api.create_namespace(namespace);
        }
        api.create_crd(GROUP, "Widget", true);
        plane.restart_controllers_for_load();
        Self {
            plugin: plane.plugin(),
            api,
            plane,
        }
    }

    /// Returns what is left once the collector has dealt with bad references and earlier deletes.
    pub fn build(&self, graphs: &[Graph]) -> State {
        // A finalizer that kubectl wrote would look like a deliberate lock.
        let operator = self.api.as_manager("departed-operator");
        concurrently(graphs, |graph| {
            let mut created = Vec::new();
            for node in &graph.nodes {
                created.push(self.create(&operator, node.manifest(), created.last()));
            }
            for (node, object) in graph
                .nodes
                .iter()
                .zip(&created)
                .filter(|(node, _)| !node.references.is_empty())
            {
                let references: Value = node
                    .references
                    .iter()
                    .map(|it| it.to_json(&created[it.owner]))
                    .collect();
                self.api
                    .patch(object, json!({"metadata": {"ownerReferences": references}}));
            }
        });
        let linked = self.settle();
        concurrently(graphs, |graph| {
            for (node, cascade) in graph
                .nodes
                .iter()
                .filter_map(|node| Some((node, node.deleted_earlier?)))
            {
                self.delete(&node.manifest(), cascade);
            }
        });
        self.settle_until(|state| !state.awaits_retry(&linked))
    }

    fn create(&self, api: &Api, manifest: Value, previous: Option<&Value>) -> Value {
        match (text(&manifest["kind"]), previous) {
            (VOLUME, _) => {
                // kube-controller-manager reclaims a hostPath volume itself, if its path has
                // `/tmp/` in it.
                let path = self.plane.folder().join("tmp").join(name_of(&manifest));
                api.create(&with(
                    manifest,
                    json!({"spec": {"hostPath": {"path": path}}}),
                ))
            }
            (CLAIM, Some(volume)) => api.bind_claim(&with(claim("", "", volume), manifest), volume),
            _ => api.create(&manifest),
        }
    }

    /// Like kubectl, sends one delete after the other without waiting for either to finish.
    pub fn delete_targets(&self, graphs: &[Graph]) {
        concurrently(graphs, |graph| {
            graph
                .targets
                .iter()
                .for_each(|&target| self.delete(&graph.nodes[target].manifest(), graph.cascade));
        });
    }

    fn delete(&self, object: &Value, cascade: Cascade) {
        unless_gone(self.api.try_delete(
            object,
            &json!({"propagationPolicy": format!("{cascade:?}")}),
        ));
    }

    pub fn clear(&self) {
        let left: Vec<Value> = self.state().0.into_values().collect();
        concurrently(&left, |object| {
            if !finalizers_of(object).is_empty() {
                unless_gone(
                    self.api
                        .try_patch(object, &json!({"metadata": {"finalizers": null}})),
                );
            }
            self.delete(object, Cascade::Background);
        });
        // The collector's complaints would pile up, and each sends the plugin looking for an
        // object.
        for namespace in NAMESPACES.into_iter().chain(["default"]) {
            self.api
                .try_request(
                    "DELETE",
                    &format!("/api/v1/namespaces/{namespace}/events"),
                    None,
                )
                .unwrap();
        }
    }

    /// Waits until the collector has nothing left to do. Its queue is first in, first out, so when
    /// it has finished a sentinel's foreground delete it has also begun all that it had seen of
    /// that type before.
    pub fn settle(&self) -> State {
        let (mut state, mut quiet_rounds) = (self.state(), 0);
        while quiet_rounds < QUIET_ROUNDS {
            concurrently(&specimens("sentinel"), |sentinel| {
                self.api
                    .delete(&self.api.create(sentinel), Cascade::Foreground);
                self.api.await_gone(sentinel);
            });
            let latest = eventually_some("volumes are reclaimed", || {
                Some(self.state()).filter(|it| !it.awaits_storage())
            });
            quiet_rounds = if latest == state { quiet_rounds + 1 } else { 0 };
            state = latest;
        }
        state
    }

    /// Also gives the collector's retries their time to bring `expected` about.
    pub fn settle_until(&self, expected: impl Fn(&State) -> bool) -> State {
        let state = self.settle();
        if expected(&state) {
            return state;
        }
        holds_within(LONGEST_BACK_OFF, || expected(&self.state()));
        self.settle()
    }

    pub fn state(&self) -> State {
        let selector = format!("labelSelector={LABEL}");
        let list = |of: Value| {
            self.api
                .try_list(text(&of["apiVersion"]), text(&of["kind"]), "", &selector)
                .unwrap()
        };
        let objects = specimens("")
            .into_iter()
            .chain([object("v1", VOLUME, "", "")])
            .flat_map(list);
        State(
            objects
                .map(|object| (name_of(&object).to_owned(), object))
                .collect(),
        )
    }
}
