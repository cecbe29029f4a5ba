//! A control plane with the sites of one batch on it.

use std::collections::{BTreeSet, HashMap};
use std::thread;

use serde_json::{Value, json};

use crate::controllers::uid_of;
use crate::design::Design;
use crate::site::{BYSTANDERS, NODE, Site, Twin};
use crate::support::*;

pub struct Stage<'d> {
    pub deleted_plainly: Vec<Site<'d>>,
    pub torn_down: Vec<Site<'d>>,
    _node: Node,
    pub plane: ControlPlane,
}

/// The objects that exist, by UID, without what changes by itself, such as a status or a Lease's
/// time.
#[derive(PartialEq)]
pub struct State(HashMap<String, Value>);

impl<'d> Stage<'d> {
    /// Returns once every workload runs.
    pub fn build(to_delete_plainly: &'d [Design], to_tear_down: &'d [Design]) -> Self {
        let plane = ControlPlane::start();
        let api = plane.api();
        plane.stop_controllers();
        let define = |designs: &'d [Design], twin| {
            designs
                .iter()
                .map(|design| Site::define(&api, design, twin))
                .collect::<Vec<_>>()
        };
        let (mut deleted_plainly, mut torn_down) = (
            define(to_delete_plainly, Twin::DeletedPlainly),
            define(to_tear_down, Twin::TornDown),
        );
        plane.restart_controllers_for_load();
        let node = Node::start(&plane, NODE);
        api.create_namespace(BYSTANDERS);
        thread::scope(|scope| {
            for site in deleted_plainly.iter_mut().chain(&mut torn_down) {
                scope.spawn(|| site.build(&plane));
            }
        });
        eventually("every workload runs", || {
            api.list("apps/v1", "Deployment", "")
                .iter()
                .all(|deployment| deployment["status"]["readyReplicas"] == 1)
        });
        Self {
            deleted_plainly,
            torn_down,
            _node: node,
            plane,
        }
    }

    pub fn state(&self, sites: &[Site]) -> State {
        let parts = sites.iter().flat_map(|site| &site.parts);
        let types: BTreeSet<_> = parts
            .map(|(part, _)| (text(&part["apiVersion"]), text(&part["kind"])))
            .collect();
        let list = |(version, kind)| match self.plane.api().try_list(version, kind, "", "") {
            Err(Refusal { code: 404, .. }) => Vec::new(),
            listed => listed.unwrap(),
        };
        let volatile = json!({
            "status": null, "metadata": {"resourceVersion": null, "managedFields": null}, "spec": {"renewTime": null},
        });
        let entry = |object: Value| (uid_of(&object).to_owned(), with(object, volatile.clone()));
        State(types.into_iter().flat_map(list).map(entry).collect())
    }
}

impl State {
    pub fn get(&self, object: &Value) -> Option<&Value> {
        self.0.get(uid_of(object))
    }

    pub fn has(&self, object: &Value) -> bool {
        self.get(object).is_some()
    }
}
