//! What is in the cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::graph::{Graph, UNKNOWN_KIND, UNSERVED_VERSION};
use crate::support::{finalizers_of, is_deleted, items, name_of, namespace_of, text};

/// By name: no two nodes share one.
#[derive(PartialEq)]
pub struct State(pub BTreeMap<String, Value>);

pub fn references(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

pub fn is_unresolvable(reference: &Value) -> bool {
    reference["apiVersion"] == UNSERVED_VERSION || reference["kind"] == UNKNOWN_KIND
}

/// The name of the claim with which this volume is destroyed.
fn destroying_claim(volume: &Value) -> Option<&str> {
    volume["spec"]["claimRef"]["name"]
        .as_str()
        .filter(|_| volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete")
}

pub fn has_invalid_scope(object: &Value) -> bool {
    let is_namespaced =
        |reference: &Value| !text(&reference["kind"]).eq_ignore_ascii_case("ClusterRole");
    namespace_of(object).is_empty() && references(object).iter().any(is_namespaced)
}

impl State {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_live(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|object| !is_deleted(object))
    }

    pub fn members<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = &'a Value> {
        graph.nodes.iter().filter_map(|node| self.0.get(&node.name))
    }

    pub fn owner<'a>(&'a self, graph: &'a Graph, reference: &Value) -> Option<&'a Value> {
        self.members(graph)
            .find(|member| member["metadata"]["uid"] == reference["uid"])
    }

    /// Whether a claim or a volume awaits one of Kubernetes' storage controllers, which no sentinel
    /// shows.
    pub fn awaits_storage(&self) -> bool {
        self.0.values().any(|object| {
            let is_protected = finalizers_of(object).contains(&"kubernetes.io/pvc-protection");
            (is_deleted(object) && is_protected)
                || destroying_claim(object).is_some_and(|claim| !self.has(claim))
        })
    }

    /// An orphaning delete may have taken an unresolvable reference away, and the collector's next
    /// retry then acts.
    pub fn awaits_retry(&self, earlier: &Self) -> bool {
        earlier.0.iter().any(|(name, object)| {
            references(object).iter().any(is_unresolvable) && self.is_due(name)
        })
    }

    /// Whether the collector would delete or change this object, were it to look at it now.
    fn is_due(&self, name: &str) -> bool {
        let Some(object) = self.0.get(name).filter(|object| !is_deleted(object)) else {
            return false;
        };
        let is_solid = |reference: &Value| {
            self.0.get(text(&reference["name"])).is_some_and(|owner| {
                owner["metadata"]["uid"] == reference["uid"]
                    && text(&owner["kind"]).eq_ignore_ascii_case(text(&reference["kind"]))
                    && ["", namespace_of(object)].contains(&namespace_of(owner))
                    && !(is_deleted(owner) && finalizers_of(owner).contains(&"foregroundDeletion"))
            })
        };
        let references = references(object);
        !references.iter().any(is_unresolvable)
            && !has_invalid_scope(object)
            && !references.iter().all(is_solid)
    }

    /// What is being deleted, what has owners of which all are gone or doomed, and the volumes that
    /// go with those.
    pub fn doomed<'a>(&'a self, graph: &'a Graph) -> BTreeSet<&'a str> {
        let mut doomed = BTreeSet::new();
        loop {
            let is_lost = |reference| {
                self.owner(graph, reference)
                    .is_none_or(|owner| doomed.contains(name_of(owner)))
            };
            let is_abandoned =
                |member| !references(member).is_empty() && references(member).iter().all(is_lost);
            let is_reclaimed =
                |member| destroying_claim(member).is_some_and(|claim| doomed.contains(claim));
            let found = self
                .members(graph)
                .filter(|it| is_deleted(it) || is_abandoned(it) || is_reclaimed(it));
            let found: BTreeSet<&str> = found.map(name_of).collect();
            if found == doomed {
                return doomed;
            }
            doomed = found;
        }
    }

    /// One line for each member, such as `2 ConfigMap home deleted [orphan] =>0 ->1(unresolvable)`,
    /// where `=>` blocks.
    pub fn describe(&self, graph: &Graph) -> String {
        let index = |object: &Value| name_of(object).rsplit('-').next().unwrap().to_owned();
        let arrow = |reference: &Value| {
            let arrow = if reference["blockOwnerDeletion"] == true {
                "=>"
            } else {
                "->"
            };
            let owner = self.owner(graph, reference);
            let flaw = match owner {
                _ if is_unresolvable(reference) => "(unresolvable)".into(),
                Some(owner) if reference["name"] != name_of(owner) => "(wrong name)".into(),
                Some(owner) if reference["kind"] == owner["kind"] => String::new(),
                _ => format!("({})", text(&reference["kind"])),
            };
            format!(" {arrow}{}{flaw}", owner.map_or("absent".into(), index))
        };
        let line = |object: &Value| {
            let (kind, deleted) = (
                text(&object["kind"]),
                if is_deleted(object) { " deleted" } else { "" },
            );
            let arrows: String = references(object).iter().map(arrow).collect();
            let finalizers = finalizers_of(object).join(" ");
            format!(
                "    {} {kind} {}{deleted} [{finalizers}]{arrows}\n",
                index(object),
                namespace_of(object)
            )
        };
        self.members(graph).map(line).collect()
    }
}
