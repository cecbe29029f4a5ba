//! A plan names all that it destroys, and no advice or force step does harm on a guess.

use super::builder::*;

const PROVISIONER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

fn claim_behind_a_bad_reference(policy: &str) -> Cluster {
    let owner = config_map("owner").deleted_in_foreground();
    let data = claim("data").owned_by(&owner).unresolvably();
    cluster![volume(&data, policy), data, owner]
}

#[test]
fn a_plan_names_the_volume_behind_a_claim_and_hashes_its_fate() {
    let [destroying, keeping] =
        ["Delete", "Retain"].map(|policy| claim_behind_a_bad_reference(policy).plan("cm/owner"));
    assert_eq!(
        destroying.also_deleted(),
        ["PersistentVolume/pv-data", "PersistentVolumeClaim/data"]
    );
    assert_eq!(
        destroying.plan_warnings(),
        ["volume-destroyed PersistentVolumeClaim/data"]
    );
    assert_eq!(keeping.also_deleted(), ["PersistentVolumeClaim/data"]);
    assert_eq!(keeping.plan_warnings(), NONE);
    assert_ne!(destroying.hash(), keeping.hash());
}

#[test]
fn a_diagnosis_warns_while_retain_can_still_be_set() {
    let data = claim("data").deleted();
    let report =
        cluster![volume(&data, "Delete"), data, pod("user").mounting("data")].run("pvc/data");
    assert_eq!(
        report.warnings(),
        ["volume-destroyed PersistentVolumeClaim/data"]
    );
}

#[test]
fn a_node_that_is_let_go_takes_its_pods() {
    let cluster = cluster![
        node("worker").held_by("bolt.example/drain").deleted(),
        pod("db-0"),
        pod("far").on_node("other")
    ];
    assert_eq!(
        cluster.plan("node/worker --force").also_deleted(),
        ["Pod/db-0"]
    );
}

#[test]
fn a_plan_has_the_gaps_that_could_hide_more() {
    let report = cluster![widget("a").deleted()]
        .forbidding("secrets")
        .plan("widget/a --force");
    assert_eq!(
        report.json["fix"]["gaps"][0]["what"],
        "secrets in all namespaces"
    );
}

#[test]
fn the_hash_covers_what_is_freed() {
    let parked = cluster![operator().scaled_to_zero(), widget("a").deleted()];
    let more = cluster![
        operator().scaled_to_zero(),
        widget("a").deleted(),
        widget("b").deleted()
    ];
    assert_ne!(
        parked.plan("-A --force").hash(),
        more.plan("-A --force").hash()
    );
}

#[test]
fn a_count_of_zero_is_left_alone_if_the_deletion_is_young_or_nobody_named_it() {
    let step = |age, flags| {
        cluster![operator().scaled_to_zero(), widget("a").deleted_ago(age)]
            .plan(flags)
            .steps()
            .remove(0)
    };
    assert_eq!(
        step(HOUR, "widget/a --force --yes"),
        "planned force scale-up Deployment/acme-operator"
    );
    assert_eq!(
        step(5, "widget/a --force"),
        "needs-flags force scale-up Deployment/acme-operator"
    );
    assert_eq!(
        step(HOUR, "-A --force --yes"),
        "needs-flags force scale-up Deployment/acme-operator"
    );
}

#[test]
fn a_released_volume_is_a_pending_deletion() {
    let released = |name| {
        let disk = volume(&claim(name), "Delete")
            .held_by(PROVISIONER)
            .set("/spec/csi/driver", "disk.csi.acme.example");
        disk.set("/status/phase", "Released")
    };
    let driver = operator()
        .named("disk-csi-provisioner")
        .scaled_to_zero()
        .into_iter()
        .map(|part| match part.text("/kind") {
            "ClusterRole" => part.set(
                "/rules/0",
                json!({"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["*"]}),
            ),
            _ => part,
        });
    let cluster = cluster![driver, released("scratch").deleted(), released("ledger")];
    let unattended = cluster.plan("pv/pv-scratch --force --yes");
    assert_eq!(
        unattended.steps()[0],
        "needs-flags force scale-up Deployment/disk-csi-provisioner"
    );
    assert_eq!(
        cluster.plan("pv/pv-scratch --force").also_deleted(),
        ["PersistentVolume/pv-ledger"]
    );
}

#[test]
fn a_released_volume_that_is_stuck_by_name_is_in_the_overview() {
    let released = |policy| {
        let disk = volume(&claim("data"), policy)
            .held_by(PROVISIONER)
            .set("/spec/csi/driver", "disk.csi.acme.example");
        disk.set("/status/phase", "Released")
    };
    let cluster = cluster![released("Delete")];
    for question in ["pv/pv-data", "-A"] {
        let report = cluster.run(question);
        assert_eq!(
            report.targets(),
            ["stuck PersistentVolume/pv-data"],
            "{question}"
        );
        assert_eq!(
            report.causes(),
            ["controller-missing PersistentVolume/pv-data"],
            "{question}"
        );
    }
    assert_eq!(cluster![released("Retain")].run("-A").exit_code(), 0);
}

#[test]
fn a_provisioned_volume_that_has_its_claim_costs_the_overview_no_read() {
    let data = claim("data").set("/spec/volumeName", format!("pvc-{}", claim("data").uid()));
    let report = cluster![volume(&data, "Delete").held_by(PROVISIONER), data].run("-A");
    assert_eq!(report.exit_code(), 0);
    assert_eq!(
        report.reads(""),
        cluster![config_map("a")].run("-A").reads("")
    );
}

#[test]
fn a_preflight_never_leads_with_stripping_a_live_object() {
    assert_eq!(
        cluster![widget("a")].preflight("widget/a").levels(),
        ["manual", "force"]
    );
}

#[test]
fn no_delete_is_offered_for_an_object_that_may_hold_data() {
    assert!(cluster![config_map("a")].run("cm/a").cause()["remedies"][0]["command"].is_null());
    let bound = claim("data");
    let report = cluster![volume(&bound, "Delete").deleted(), bound].run("pv/pv-data");
    assert!(
        report
            .command()
            .starts_with("kubectl describe persistentvolumeclaim/data")
    );
}
