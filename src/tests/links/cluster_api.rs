//! Cluster API, whose objects wait for each other many layers deep.

use super::*;

const CORE: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

fn part(group: &str, kind: &str, finalizer: &str) -> Manifest {
    object(&format!("{group}/v1"), kind, "edge")
        .held_by(finalizer)
        .labelled("cluster.x-k8s.io/cluster-name", "edge")
}

/// From the Cluster down to the AWSMachine, and the AWSCluster.
fn layers() -> ([Manifest; 5], Manifest) {
    let network = part(
        INFRASTRUCTURE,
        "AWSCluster",
        "awscluster.infrastructure.cluster.x-k8s.io",
    );
    let instance = part(
        INFRASTRUCTURE,
        "AWSMachine",
        "awsmachine.infrastructure.cluster.x-k8s.io",
    );
    let core = |kind, finalizer| part(CORE, kind, finalizer).set("/spec/clusterName", "edge");
    let top = part(CORE, "Cluster", "cluster.cluster.x-k8s.io")
        .set("/spec/infrastructureRef", reference(&network));
    let deployment = core("MachineDeployment", "cluster.x-k8s.io/machinedeployment").owned_by(&top);
    let set = core("MachineSet", "cluster.x-k8s.io/machineset").owned_by(&deployment);
    let machine = core("Machine", "machine.cluster.x-k8s.io")
        .set("/spec/infrastructureRef", reference(&instance));
    (
        [
            top,
            deployment,
            set.clone(),
            machine.owned_by(&set),
            instance,
        ],
        network,
    )
}

fn controllers() -> Vec<Manifest> {
    [
        controller("capi-controller-manager", &[CORE]),
        controller("capa-controller-manager", &[INFRASTRUCTURE]),
    ]
    .concat()
}

#[test]
fn a_cluster_deletes_its_infrastructure_last_so_nothing_races() {
    let (layers, network) = layers();
    let report = cluster![controllers(), layers, network].preflight("cluster/edge");
    assert_eq!(
        (report.state(), report.would_delete().len()),
        ("would-finish", 6)
    );
}

#[test]
fn deleting_the_infrastructure_along_with_the_cluster_may_hang() {
    let (layers, network) = layers();
    let report = cluster![controllers(), layers, network].preflight("cluster/edge awscluster/edge");
    assert_eq!(report.state(), "may-hang");
    assert_eq!(causes(&report), ["prerequisite-missing AWSMachine/edge"]);
}

#[test]
fn one_fault_under_five_layers_is_one_cause_with_its_step_at_the_bottom() {
    let (layers, _) = layers();
    let app = application("fleet", &[&layers[0]]).deleted();
    let cluster = cluster![argo_cd(), controllers(), app, layers.map(Manifest::deleted)];
    let report = cluster.run("-A");
    assert_eq!(report.targets(), ["stuck Application/fleet"]);
    assert_eq!(causes(&report), ["prerequisite-missing AWSMachine/edge"]);
    assert_eq!(report.path().len(), 6);
    let plan = cluster
        .plan("application/fleet --force --finalizer awsmachine.infrastructure.cluster.x-k8s.io");
    assert_eq!(
        plan.steps(),
        ["planned override remove-finalizer AWSMachine/edge"]
    );
}

#[test]
fn a_machine_drains_its_node_here_or_in_a_cluster_that_is_named() {
    let ([top, .., machine, instance], network) = layers();
    let on = |node: &str| {
        let machine = machine
            .clone()
            .set("/metadata/ownerReferences", json!([]))
            .set("/status/nodeRef/name", node);
        cluster![
            controllers(),
            top.clone(),
            machine,
            instance.clone(),
            network.clone(),
            pod("web")
        ]
        .preflight("machine/edge")
    };
    assert!(on("worker").would_delete().contains(&"Pod/web".to_owned()));
    assert!(on("far-away").has_gap("the cluster edge"));
}
