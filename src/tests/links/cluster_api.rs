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

/// A Cluster, and a Machine of it that has no infrastructure.
fn cluster_and_machine() -> (Manifest, Manifest) {
    let top = part(CORE, "Cluster", "cluster.cluster.x-k8s.io");
    let machine =
        part(CORE, "Machine", "machine.cluster.x-k8s.io").set("/spec/clusterName", "edge");
    (top.clone(), machine.owned_by(&top))
}

#[test]
fn a_paused_cluster_holds_its_machines_and_a_paused_rollout_holds_nothing() {
    let (top, machine) = cluster_and_machine();
    let report = cluster![
        controllers(),
        top.clone().set("/spec/paused", true),
        machine
    ]
    .preflight("machine/edge");
    assert_eq!(causes(&report), ["controller-paused Machine/edge"]);
    assert!(
        report
            .command()
            .starts_with("kubectl patch cluster.cluster.x-k8s.io/edge ")
    );

    let workers = part(
        CORE,
        "MachineDeployment",
        "cluster.x-k8s.io/machinedeployment",
    )
    .set("/spec/clusterName", "edge");
    let state = |workers: Manifest| {
        cluster![controllers(), top.clone(), workers]
            .preflight("machinedeployment/edge")
            .state()
            .to_owned()
    };
    assert_eq!(
        state(workers.clone().set("/spec/paused", true)),
        "would-finish"
    );
    assert_eq!(
        state(workers.annotated("cluster.x-k8s.io/paused", "false")),
        "would-hang"
    );
}

#[test]
fn a_hook_is_named_with_its_owner_and_the_control_planes_own_is_never_removed() {
    const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io";
    let (top, machine) = cluster_and_machine();
    let machine = machine.annotated(&format!("{HOOK}/kcp-cleanup"), "");
    let with = |machine: Manifest| cluster![controllers(), top.clone(), machine];
    let hooked = machine
        .clone()
        .annotated(&format!("{HOOK}/wipe"), "disk-wiper");
    assert_eq!(
        with(hooked.clone()).preflight("machine/edge").state(),
        "would-finish"
    );

    let report = with(hooked.deleted()).run("machine/edge");
    assert!(report.command().ends_with("/wipe-") && report.quotes("disk-wiper"));
    assert!(!advises(&report, "exclude-node-draining"));
    let report = with(machine.deleted()).run("machine/edge");
    assert!(
        summary(&report).contains("etcd member")
            && report.command().starts_with("kubectl describe")
    );
}

#[test]
fn no_machine_is_drained_with_its_cluster_or_when_it_is_excluded() {
    let (top, machine) = cluster_and_machine();
    let machine = machine.set("/status/nodeRef/name", "far-away");
    let state = |machine: Manifest, target| {
        cluster![controllers(), top.clone(), machine]
            .preflight(target)
            .state()
            .to_owned()
    };
    assert_eq!(state(machine.clone(), "machine/edge"), "unknown");
    assert_eq!(state(machine.clone(), "cluster/edge"), "would-finish");
    let excluded = machine.annotated("machine.cluster.x-k8s.io/exclude-node-draining", "");
    assert_eq!(state(excluded, "machine/edge"), "would-finish");
}
