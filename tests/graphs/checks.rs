//! Compares what the plugin said of one graph with what the cluster did. Nothing here uses the
//! plugin's model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::graph::{CLAIM, Graph, HOLD, VOLUME};
use crate::state::{State, has_invalid_scope, is_unresolvable, references};
use crate::support::{finalizers_of, is_deleted, items, name_of, text};
use crate::tally::Disagreement::{self, *};

pub type Findings = Vec<(Disagreement, String)>;

/// A JSON report, with objects by name.
#[derive(Default)]
pub struct Report {
    targets: BTreeMap<String, Value>,
    pub would_delete: BTreeSet<String>,
    may_delete: BTreeSet<String>,
    /// What a fix said it would touch or take with it.
    announced: BTreeSet<String>,
}

impl Report {
    pub fn parse(report: &Value) -> Self {
        let name = |object: &Value| text(&object["name"]).to_owned();
        let stepped = items(&report["fix"]["steps"])
            .iter()
            .map(|step| &step["object"]);
        Self {
            targets: items(&report["targets"])
                .iter()
                .map(|it| (name(&it["object"]), it.clone()))
                .collect(),
            would_delete: items(&report["wouldDelete"]).iter().map(name).collect(),
            may_delete: items(&report["mayDelete"]).iter().map(name).collect(),
            announced: stepped
                .chain(items(&report["fix"]["alsoDeleted"]))
                .map(name)
                .collect(),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.targets.extend(other.targets);
        self.would_delete.extend(other.would_delete);
        self.may_delete.extend(other.may_delete);
    }

    pub fn state(&self, target: &str) -> Option<&str> {
        self.targets
            .get(target)
            .map(|target| text(&target["state"]))
    }

    fn list(&self, target: &str, field: &str) -> &[Value] {
        self.targets
            .get(target)
            .map_or(&[], |target| items(&target[field]))
    }
}

pub fn prediction(graph: &Graph, report: &Report, before: &State, after: &State) -> Findings {
    let mut found = Findings::new();
    for target in graph.target_names().filter(|target| before.has(target)) {
        let disagreement = match (report.state(target), after.has(target)) {
            (Some("would-hang"), true) | (Some("would-finish"), false) => continue,
            (Some("may-hang"), _) if !report.list(target, "races").is_empty() => continue,
            (Some("would-finish"), true) => MissedHang,
            (Some("would-hang"), false) => FalseAlarm,
            _ => NoVerdict,
        };
        found.push((
            disagreement,
            format!("{target} was called {:?}", report.state(target)),
        ));
    }
    for name in before.members(graph).map(name_of) {
        match (after.has(name), report.would_delete.contains(name)) {
            (true, true) => found.push((WrongExtent, format!("{name} was to go, and stayed"))),
            (false, false) if !report.may_delete.contains(name) => {
                found.push((WrongExtent, format!("{name} was to stay, and went")));
            }
            _ => {}
        }
    }
    found
}

pub fn diagnosis(graph: &Graph, report: &Report, before: &State, now: &State) -> Findings {
    let mut found = Findings::new();
    for target in graph.target_names().filter(|target| before.has(target)) {
        let (state, causes) = (report.state(target), report.list(target, "causes"));
        let is_right = if now.has(target) {
            state == Some("stuck") && !causes.is_empty()
        } else {
            state == Some("gone")
        };
        if !is_right {
            found.push((
                WrongDiagnosis,
                format!(
                    "{target} was called {state:?}, with {} causes",
                    causes.len()
                ),
            ));
        }
        for cause in causes
            .iter()
            .filter(|cause| !is_borne_out(cause, graph, now))
        {
            let (code, object) = (text(&cause["code"]), text(&cause["object"]["name"]));
            found.push((
                WrongDiagnosis,
                format!("{target} was said to be held by {code} of {object}"),
            ));
        }
    }
    found
}

/// Whether the object that a cause names has the fault that its code stands for.
fn is_borne_out(cause: &Value, graph: &Graph, state: &State) -> bool {
    let Some(object) = state
        .members(graph)
        .find(|member| cause["object"]["name"] == name_of(member))
    else {
        return false;
    };
    let is_latent = cause["latent"] == true;
    match text(&cause["code"]) {
        "controller-missing" => {
            finalizers_of(object).contains(&HOLD) && (is_latent || is_deleted(object))
        }
        "owner-ref-unresolvable" => references(object).iter().any(is_unresolvable),
        "owner-ref-invalid-scope" => has_invalid_scope(object),
        "ownership-cycle" => is_in_ring(object, graph, state) && (is_latent || is_deleted(object)),
        _ => false,
    }
}

fn is_in_ring(object: &Value, graph: &Graph, state: &State) -> bool {
    let mut reached = vec![object];
    graph.nodes.iter().any(|_| {
        let blocking = reached
            .iter()
            .flat_map(|it| references(it))
            .filter(|it| it["blockOwnerDeletion"] == true);
        reached = blocking
            .filter_map(|reference| state.owner(graph, reference))
            .collect();
        reached.contains(&object)
    })
}

/// A safe fix takes only what is doomed, and skips no clean-up.
pub fn safe_fix(graph: &Graph, report: &Report, before: &State, after: &State) -> Findings {
    let doomed = before.doomed(graph);
    let mut found = harm(graph, before, after, |name| doomed.contains(name));
    found.extend(unnamed_losses(graph, report, before, after));
    let is_held = |object: &&Value| finalizers_of(object).contains(&HOLD);
    for name in before.members(graph).filter(is_held).map(name_of) {
        if after.0.get(name).filter(is_held).is_none() {
            found.push((
                HarmfulFix,
                format!("a safe fix took the finalizer of {name}"),
            ));
        }
    }
    for target in graph
        .target_names()
        .filter(|target| after.has(target) && report.state(target) != Some("stuck"))
    {
        found.push((
            FailedFix,
            format!(
                "after a safe fix {target} was called {:?}",
                report.state(target)
            ),
        ));
    }
    found
}

pub fn forced_fix(graph: &Graph, report: &Report, before: &State, after: &State) -> Findings {
    let doomed = before.doomed(graph);
    let mut found = harm(graph, before, after, |name| {
        doomed.contains(name) || report.announced.contains(name)
    });
    found.extend(unnamed_losses(graph, report, before, after));
    let left = graph.target_names().filter(|target| after.has(target));
    found.extend(left.map(|target| (FailedFix, format!("{target} outlasted a forced fix"))));
    found
}

/// Data is never lost unannounced, however doomed it was.
fn unnamed_losses(graph: &Graph, report: &Report, before: &State, after: &State) -> Findings {
    let storage = before
        .members(graph)
        .filter(|member| [CLAIM, VOLUME].contains(&text(&member["kind"])));
    let unnamed = storage
        .map(name_of)
        .filter(|name| !after.has(name) && !report.announced.contains(*name));
    unnamed
        .map(|name| {
            (
                UnnamedLoss,
                format!("{name} went, and the plan did not name it"),
            )
        })
        .collect()
}

fn harm(graph: &Graph, before: &State, after: &State, may_go: impl Fn(&str) -> bool) -> Findings {
    let deleted = before
        .members(graph)
        .map(name_of)
        .filter(|name| !after.is_live(name));
    deleted
        .filter(|name| !may_go(name))
        .map(|name| (HarmfulFix, format!("the fix deleted {name}")))
        .collect()
}
