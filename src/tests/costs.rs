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
fn a_healthy_object_gets_no_delete_as_its_next_step() {
    assert!(cluster![config_map("a")].run("cm/a").cause()["remedies"][0]["command"].is_null());
    assert!(
        cluster![claim("data").deleted(), pod("user").mounting("data")]
            .run("pvc/data")
            .command()
            .starts_with("kubectl describe")
    );
}

#[test]
fn a_dying_crd_is_named() {
    let cluster = cluster![
        crd("Widget").held_by(CRD_CLEANUP).deleted(),
        widget("a").deleted()
    ];
    assert!(
        cluster
            .run("widget/a")
            .quotes("customresourcedefinition/widgets.acme.example")
    );
}

#[test]
fn uninstalling_an_operator_names_the_objects_that_stay() {
    let cluster = cluster![operator(), widget("a")];
    assert_eq!(
        cluster.preflight("ns/acme-system").warnings(),
        ["controller-removed Widget/a"]
    );
    assert_eq!(
        cluster![operator()].preflight("ns/acme-system").warnings(),
        NONE
    );
}

#[test]
fn an_instance_of_a_terminating_crd_is_being_deleted() {
    let report =
        cluster![crd("Widget").held_by(CRD_CLEANUP).deleted(), widget("a")].run("widget/a");
    assert_eq!(report.causes(), ["controller-missing Widget/a"]);
}

#[test]
fn a_policy_guards_webhook_configurations_and_a_webhook_does_not() {
    let (target, types) = (
        "validatingwebhookconfiguration/a",
        "validatingwebhookconfigurations",
    );
    let guarded = cluster![
        webhook("a", "DELETE", types),
        policy("keep", "DELETE", types, "false")
    ];
    let report = guarded
        .refusing(Verb::Delete, types, Refusal::by_policy("keep"))
        .preflight(target);
    assert_eq!(
        report.causes(),
        ["admission-denied ValidatingAdmissionPolicy/keep"]
    );
    assert_eq!(
        cluster![webhook("a", "DELETE", types)]
            .preflight(target)
            .state(),
        "would-finish"
    );
}

#[test]
fn a_gap_on_a_dependent_that_goes_first_still_counts() {
    let owner = config_map("owner");
    let cluster = cluster![
        secret("a").owned_by(&owner),
        owner,
        webhook("guard", "DELETE", "secrets"),
        backend("guard")
    ];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::forbidden("secrets"));
    assert_eq!(
        cluster.preflight("cm/owner --cascade=foreground").state(),
        "unknown"
    );
}
