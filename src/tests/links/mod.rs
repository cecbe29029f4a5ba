//! What controllers delete, wait for and need.

mod argo_cd;
mod cluster_api;
mod complaints;
mod crossplane;
mod drains;
mod general;
mod gitops;
mod keepers;
mod other_projects;

use super::builder::*;

const ARGO: &str = "resources-finalizer.argocd.argoproj.io";

/// A healthy controller that serves the finalizers of these API groups.
pub fn controller(name: &str, groups: &[&str]) -> Vec<Manifest> {
    serving(operator().named(name).within(name), groups)
}

pub fn serving(operator: impl IntoIterator<Item = Manifest>, groups: &[&str]) -> Vec<Manifest> {
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let adapt = |part: Manifest| match part.text("/kind") {
        "ClusterRole" => Some(part.set("/rules", rules.clone())),
        "Lease" => None,
        _ => Some(part),
    };
    operator.into_iter().filter_map(adapt).collect()
}

pub fn argo_cd() -> Vec<Manifest> {
    [
        controller("argocd-application-controller", &["argoproj.io"]),
        vec![project()],
    ]
    .concat()
}

fn project() -> Manifest {
    object("argoproj.io/v1alpha1", "AppProject", "default")
}

pub fn application(name: &str, deployed: &[&Manifest]) -> Manifest {
    let entry = |object: &&Manifest| {
        let group = object
            .text("/apiVersion")
            .split_once('/')
            .map(|(group, _)| group);
        let namespace = &object.0["metadata"]["namespace"];
        json!({"group": group, "kind": object.0["kind"], "namespace": namespace, "name": object.name()})
    };
    let resources: Value = deployed.iter().map(entry).collect();
    object("argoproj.io/v1alpha1", "Application", name)
        .held_by(ARGO)
        .set("/status/resources", resources)
}

fn reference(to: &Manifest) -> Value {
    json!({"apiVersion": to.0["apiVersion"], "kind": to.0["kind"], "name": to.name()})
}

/// Without `likely`, which tells only how well the controller was identified.
fn causes(report: &Report) -> Vec<String> {
    report
        .causes()
        .iter()
        .map(|cause| cause.replace(" likely", ""))
        .collect()
}

/// Whether some remedy of the first cause has these words.
fn advises(report: &Report, words: &str) -> bool {
    report.cause()["remedies"].to_string().contains(words)
}

fn summary(report: &Report) -> &str {
    report.cause()["summary"].as_str().unwrap()
}
