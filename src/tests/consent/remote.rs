//! A deletion is followed into another cluster, and nothing is written there.

use super::*;
use crate::tests::links::controller;

const APP: &str = "application/app";

fn deploying(objects: &[&Manifest]) -> Manifest {
    application("app", objects).set("/spec/destination/name", "spoke")
}

fn hub(application: Manifest, spoke: Cluster) -> Cluster {
    cluster![argo_cd(), application].deploying_to("spoke", spoke)
}

fn stored() -> Cluster {
    cluster![claim("data"), volume(&claim("data"), "Delete")]
}

#[test]
fn the_cause_is_in_the_spoke_and_a_fix_on_the_hub_leaves_it_alone() {
    let held = widget("orders").deleted();
    let cluster = hub(deploying(&[&held]).deleted(), cluster![held.clone()]);
    let report = cluster.run(APP);
    assert_eq!(report.causes(), ["controller-missing Widget/orders"]);
    assert_eq!(
        (&report.cause()["context"], report.gaps()),
        (&json!("edge"), Vec::new())
    );
    assert_eq!(report.path(), ["Application/app", "Widget/orders"]);
    assert_eq!(
        report.command(),
        "kubectl why-stuck widget.acme.example/orders -n shop --fix --force --context edge"
    );

    // The hub has an object of the same name, which is none of the Application's.
    let fix = cluster
        .with(held)
        .run(&format!("{APP} --fix --force --dry-run"));
    assert_eq!(fix.steps(), NONE);
}

#[test]
fn the_hubs_controller_is_blamed_only_if_the_spoke_shows_that_it_waits_for_nothing() {
    let settings = config_map("settings");
    let deleted = deploying(&[&settings]).deleted();
    let unseen = cluster![argo_cd(), deleted.clone()].run(APP);
    assert_eq!((unseen.exit_code(), unseen.causes()), (1, Vec::new()));
    assert_eq!(
        unseen.json["gaps"][0]["command"],
        "kubectl why-stuck configmap/settings -n shop --context CONTEXT"
    );

    for spoke in [cluster![settings], Cluster::default()] {
        assert_eq!(
            hub(deleted.clone(), spoke).run(APP).cause()["code"],
            "controller-not-finishing"
        );
    }
}

#[test]
fn a_preflight_sees_hangs_and_data_in_the_spoke() {
    let report = hub(deploying(&[&claim("data")]), stored()).preflight(APP);
    assert_eq!(
        (report.state(), report.gaps()),
        ("would-finish", Vec::new())
    );
    assert_eq!(
        report.warnings(),
        ["volume-destroyed PersistentVolumeClaim/data"]
    );
    let abandoned = hub(deploying(&[&widget("orders")]), cluster![widget("orders")]);
    assert_eq!(abandoned.preflight(APP).state(), "would-hang");

    let kept = claim("data").annotated("argocd.argoproj.io/sync-options", "Delete=false");
    assert_eq!(
        hub(deploying(&[&kept]), stored().with(kept))
            .preflight(APP)
            .warnings(),
        NONE
    );
}

#[test]
fn a_context_with_none_of_the_objects_or_one_that_cannot_be_read_is_a_gap() {
    let unreadable = stored().forbidding("persistentvolumeclaims");
    for spoke in [Cluster::default(), cluster![secret("key")], unreadable] {
        let cluster = hub(deploying(&[&claim("data"), &secret("key")]), spoke);
        assert_eq!(cluster.preflight(APP).state(), "unknown");
        assert_eq!(teardown(&cluster, APP).stages(), NONE);
    }
}

#[test]
fn what_a_plan_destroys_in_the_spoke_is_named_and_needs_agreement() {
    let application = deploying(&[&claim("data"), &secret("key")]);
    let cluster = hub(application.clone(), stored());
    let report = teardown(&cluster, APP);
    assert_eq!(report.stages(), ["1 delete Application/app"]);
    let printed = cluster.output(&format!("{APP} --teardown --dry-run"));
    assert!(
        printed.contains("volume pv-data of PVC data in shop on edge"),
        "{printed}"
    );

    let grown = hub(application.clone(), stored().with(secret("key")));
    assert_ne!(teardown(&grown, APP).hash(), report.hash());
    let mut run = agreed(&cluster, &format!("{APP} --teardown"));
    assert_eq!(run.excess(&cluster), NONE);
    assert_eq!(run.excess(&grown), ["delete secret/key in shop on edge"]);

    let protected = hub(
        application,
        stored().with(claim("data").labelled(PROTECT, "true")),
    );
    assert_eq!(
        refusals(&teardown(&protected, &format!("{APP} --force"))),
        ["Application/app: protected"]
    );
}

#[test]
fn flux_waits_only_for_a_delete_that_is_refused() {
    let kustomization = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps")
        .held_by("finalizers.fluxcd.io")
        .set(
            "/spec",
            json!({"prune": true, "kubeConfig": {"secretRef": {"name": "access"}}}),
        )
        .set(
            "/status/inventory/entries",
            json!([{"id": "shop_orders_acme.example_Widget"}]),
        );
    let flux = controller("kustomize-controller", &["kustomize.toolkit.fluxcd.io"]);
    let hub = cluster![flux, kustomization, secret("access")];
    let spoke = cluster![widget("orders")];
    let ask = |spoke| {
        hub.clone()
            .deploying_to("shop/access", spoke)
            .preflight("kustomization/apps")
    };
    assert_eq!(ask(spoke.clone()).state(), "would-finish");
    let guarded = spoke.with(webhook("guard", "DELETE", "widgets"));
    let refusing = guarded.refusing(Verb::Delete, "widgets", Refusal::webhook_is_down("guard"));
    assert_eq!(ask(refusing).cause()["code"], "webhook-unreachable");
}

#[test]
fn a_diagnosis_names_the_data_that_goes_in_the_spoke_once_the_cause_is_fixed() {
    let held = widget("orders").deleted();
    let report = hub(
        deploying(&[&held, &claim("data")]).deleted(),
        stored().with(held),
    )
    .run(APP);
    assert_eq!(
        report.warnings(),
        ["volume-destroyed PersistentVolumeClaim/data"]
    );
    assert_eq!(
        report.json["targets"][0]["warnings"][0]["object"]["context"],
        "edge"
    );
}

#[test]
fn a_machines_node_is_the_spokes_even_if_the_hub_has_one_of_that_name() {
    let capi = controller("capi-controller-manager", &["cluster.x-k8s.io"]);
    let machine = object("cluster.x-k8s.io/v1beta1", "Machine", "worker")
        .held_by("machine.cluster.x-k8s.io")
        .set("/spec/clusterName", "spoke")
        .set("/status/nodeRef/name", "n1");
    let hub = cluster![
        capi,
        machine,
        node("n1"),
        object("cluster.x-k8s.io/v1beta1", "Cluster", "spoke")
    ];
    let spoke = cluster![node("n1"), pod("db").on_node("n1")];
    assert_eq!(
        hub.deploying_to("spoke", spoke)
            .preflight("machine/worker")
            .may_delete(),
        ["Pod/db"]
    );
}
