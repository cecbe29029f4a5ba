//! Argo CD and Flux.

use super::*;
use crate::tests::harness::Files;

fn flux() -> Vec<Manifest> {
    controller("kustomize-controller", &["kustomize.toolkit.fluxcd.io"])
}

fn kustomization(ids: &[&str]) -> Manifest {
    let entries: Value = ids.iter().map(|id| json!({"id": id})).collect();
    let held = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "k")
        .held_by("finalizers.fluxcd.io");
    held.set("/spec/prune", true)
        .set("/status/inventory/entries", entries)
}

/// An Application that waits for a claim, which a Pod that is none of its own still mounts.
fn waiting_for_a_claim() -> Cluster {
    let data = claim("data").deleted();
    cluster![
        argo_cd(),
        application("app", &[&data]).deleted(),
        data,
        pod("debug").mounting("data")
    ]
}

#[test]
fn an_application_is_path_to_what_it_deployed() {
    let report = waiting_for_a_claim().run("application/app");
    assert_eq!(report.causes(), ["in-use Pod/debug"]);
    assert_eq!(
        report.path(),
        ["Application/app", "PersistentVolumeClaim/data"]
    );
}

#[test]
fn a_prediction_takes_what_was_deployed_but_not_what_is_kept() {
    let (plain, definition) = (config_map("plain").within("other"), crd("Widget"));
    let kept = config_map("kept").annotated(
        "argocd.argoproj.io/sync-options",
        "Prune=false,Delete=false",
    );
    let itself = application("app", &[]);
    let app = application(
        "app",
        &[&plain, &kept, &definition, &itself, &config_map("absent")],
    );
    let report = cluster![argo_cd(), app, plain, kept, definition].preflight("application/app");
    assert_eq!(report.state(), "would-finish");
    assert_eq!(
        report.would_delete(),
        ["Application/app", "ConfigMap/plain"]
    );
}

#[test]
fn an_application_needs_its_project() {
    let app = application("app", &[]).set("/spec/project", "retail");
    let cluster = cluster![argo_cd(), app.clone().deleted()];
    assert_eq!(
        causes(&cluster.run("application/app")),
        ["prerequisite-missing Application/app"]
    );
    let retail = object("argoproj.io/v1alpha1", "AppProject", "retail").within("argocd");
    assert_eq!(
        cluster![argo_cd(), app, retail]
            .preflight("application/app")
            .state(),
        "would-finish"
    );
    let with =
        |app: Manifest| cluster![argo_cd(), app].preflight("application/app appproject/default");
    assert_eq!(with(application("app", &[])).state(), "would-finish");
    let together = with(application("app", &[]).set("/spec/project", ""));
    assert_eq!(
        (together.state(), together.races()),
        ("may-hang", vec!["prerequisite"])
    );
}

#[test]
fn a_missing_controller_deletes_nothing() {
    let data = claim("data");
    let cluster = cluster![
        application("app", &[&data]).deleted(),
        data,
        pod("debug").mounting("data")
    ];
    assert_eq!(
        cluster.run("application/app").causes(),
        ["controller-missing Application/app"]
    );
    let plan = cluster.plan("application/app --force");
    assert_eq!(
        plan.steps(),
        ["planned force remove-finalizer Application/app"]
    );
    assert_eq!(plan.also_deleted(), NONE);
}

#[test]
fn a_revived_controller_deletes_what_a_stripped_finalizer_abandons() {
    let stopped = operator()
        .named("argocd-application-controller")
        .within("argocd")
        .scaled_to_zero();
    let settings = config_map("settings");
    let cluster = cluster![
        serving(stopped, &["argoproj.io"]),
        project(),
        application("app", &[&settings]).deleted(),
        settings
    ];
    assert_eq!(
        causes(&cluster.run("application/app")),
        ["controller-down Application/app"]
    );
    assert_eq!(
        cluster.plan("application/app --force").going("surely"),
        ["Application/app", "ConfigMap/settings"]
    );
    // Somebody else may scale it up at any moment.
    assert_eq!(
        cluster
            .plan("application/app --force --all-finalizers")
            .going("possibly"),
        ["ConfigMap/settings"]
    );
}

#[test]
fn a_controller_that_has_had_its_time_is_not_supposed_to_delete_any_more() {
    let data = claim("data");
    let with =
        |app: Manifest| cluster![argo_cd(), app, data.clone(), pod("debug").mounting("data")];
    let (late, young) = (
        with(application("app", &[&data]).deleted()),
        with(application("app", &[&data]).deleted_ago(5)),
    );
    assert_eq!(
        causes(&late.run("application/app")),
        ["controller-not-finishing Application/app"]
    );
    assert_eq!(causes(&young.run("application/app")), ["in-use Pod/debug"]);
    for cluster in [late, young] {
        let plan = cluster.plan(&format!("application/app --force --finalizer {ARGO}"));
        assert_eq!(
            plan.steps(),
            ["planned override remove-finalizer Application/app"]
        );
        assert_eq!(plan.going("surely"), ["Application/app"]);
        assert_eq!(plan.going("possibly"), ["PersistentVolumeClaim/data"]);
    }
}

#[test]
fn a_refused_delete_is_the_cause_and_not_the_controller() {
    let guarded = secret("guarded");
    let cluster = cluster![
        argo_cd(),
        application("app", &[&guarded]).deleted(),
        guarded,
        policy("keep", "DELETE", "secrets", "false")
    ];
    let report = cluster
        .refusing(Verb::Delete, "secrets", Refusal::by_policy("keep"))
        .run("application/app");
    assert_eq!(
        causes(&report),
        ["admission-denied ValidatingAdmissionPolicy/keep"]
    );
    assert_eq!(report.path(), ["Application/app", "Secret/guarded"]);
}

#[test]
fn a_later_wave_is_named_by_the_plan_that_frees_the_first() {
    let (first, later) = (widget("first").deleted(), config_map("later"));
    let cluster = cluster![
        argo_cd(),
        application("app", &[&first, &later]).deleted(),
        first,
        later
    ];
    for flags in ["--force", "--force --all-finalizers"] {
        let plan = cluster.plan(&format!("application/app {flags}"));
        assert_eq!(
            plan.steps(),
            ["planned force remove-finalizer Widget/first"]
        );
        assert_eq!(plan.also_deleted(), ["ConfigMap/later", "Widget/first"]);
    }
}

#[test]
fn the_plug_is_pulled_on_a_waiting_controller_only_if_the_bottom_stays() {
    let plan = waiting_for_a_claim().plan("application/app --force --all-finalizers");
    assert_eq!(
        plan.steps()[0],
        "planned override remove-finalizer Application/app"
    );
    assert_eq!(plan.going("surely"), ["Application/app"]);
}

#[test]
fn another_cluster_is_a_gap_that_names_it() {
    let namesake = config_map("settings");
    let app = application("app", &[&namesake]).set("/spec/destination/name", "prod-eu");
    let report = cluster![argo_cd(), app.clone(), namesake.clone()].preflight("application/app");
    assert_eq!(
        (report.state(), report.would_delete()),
        ("unknown", vec!["Application/app".to_owned()])
    );
    assert!(report.has_gap("prod-eu"));
    assert!(
        cluster![argo_cd(), app.deleted(), namesake]
            .plan("application/app")
            .has_gap("prod-eu")
    );
}

#[test]
fn a_ring_with_no_reference_to_unblock_is_still_a_cause() {
    let (a, b) = (application("a", &[]), application("b", &[]));
    let cluster = cluster![
        argo_cd(),
        application("a", &[&b]).deleted(),
        application("b", &[&a]).deleted()
    ];
    let report = cluster.run("-A");
    assert_eq!(
        (report.causes(), report.levels()),
        (
            vec!["ownership-cycle Application/a".to_owned()],
            vec!["override"]
        )
    );
    let plan = cluster.plan(&format!("application/a --force --finalizer {ARGO}"));
    assert_eq!(
        plan.steps()[0],
        "planned override remove-finalizer Application/a"
    );
}

#[test]
fn an_application_that_deploys_its_own_namespace_waits_for_itself() {
    let app = application("app", &[&namespace(SHOP)]);
    let argo_cd = controller("argocd-application-controller", &["argoproj.io"]);
    let report = cluster![argo_cd, app, project().within("argocd")].preflight("application/app");
    assert_eq!(causes(&report)[0], "ownership-cycle Application/app");
}

#[test]
fn two_thousand_resources_cost_a_list_for_each_type() {
    let lists = |count: usize| {
        let deployed: Vec<Manifest> = (0..count)
            .flat_map(|n| {
                [
                    config_map(&format!("c{n}")),
                    custom("Gadget", &format!("g{n}")),
                ]
            })
            .collect();
        let app = application("app", &deployed.iter().collect::<Vec<_>>()).deleted();
        let report = cluster![argo_cd(), app, deployed].run("application/app");
        (
            report.reads("list configmaps"),
            report.reads("list gadgets"),
            report.reads(""),
        )
    };
    let (few, many) = (lists(10), lists(1000));
    assert_eq!(few, many);
    assert!(many.0 <= 2 && many.1 <= 2, "{many:?}");
}

#[test]
fn flux_prunes_its_inventory_and_waits_for_none_of_it() {
    let ids = [
        "shop_data__PersistentVolumeClaim",
        "_a__b_rbac.authorization.k8s.io_ClusterRole",
        "shop_kept__Secret",
    ];
    let kept = secret("kept").labelled("kustomize.toolkit.fluxcd.io/prune", "Disabled");
    let cluster = cluster![
        flux(),
        claim("data"),
        pod("debug").mounting("data"),
        cluster_role("a:b"),
        kept
    ];
    let report = cluster
        .clone()
        .with(kustomization(&ids))
        .preflight("kustomization/k");
    assert_eq!(report.state(), "would-finish");
    assert_eq!(
        report.would_delete(),
        ["ClusterRole/a:b", "Kustomization/k"]
    );
    assert_eq!(report.warnings(), ["in-use Pod/debug"]);
    for (field, value) in [
        ("prune", json!(false)),
        ("suspend", json!(true)),
        ("deletionPolicy", json!("Orphan")),
    ] {
        let off = kustomization(&ids).set(&format!("/spec/{field}"), value);
        assert_eq!(
            cluster
                .clone()
                .with(off)
                .preflight("kustomization/k")
                .would_delete(),
            ["Kustomization/k"]
        );
    }
}

#[test]
fn flux_lets_go_without_its_service_account() {
    let held = kustomization(&[]).set("/spec/serviceAccountName", "gone");
    assert_eq!(
        cluster![flux(), held].preflight("kustomization/k").state(),
        "would-finish"
    );
}

#[test]
fn a_dump_leads_past_a_controller_that_it_does_not_show() {
    let data = claim("data").deleted();
    let objects = [
        application("app", &[&data]).deleted(),
        data,
        pod("debug").mounting("data"),
    ];
    let report = Files::holding(&objects.map(|object| object.0))
        .saved_and_loaded()
        .run("application/app");
    assert_eq!(
        causes(&report),
        [
            "in-use Pod/debug",
            "controller-unknown Application/app latent"
        ]
    );
}

#[test]
fn a_field_that_the_first_format_never_kept_is_a_gap() {
    let files = Files::holding(&[application("app", &[&config_map("settings")]).0]);
    let predict = |saved: Files| saved.run("application/app --preflight");
    assert!(!predict(files.saved_and_loaded()).has_gap("/spec/"));
    assert!(predict(files.saved_in_format_1()).has_gap("/spec/destination/name"));
}

#[test]
fn a_controller_that_is_down_may_come_back_and_finish_what_a_delete_has_cleared_the_way_for() {
    let stopped = operator()
        .named("argocd-application-controller")
        .within("argocd")
        .scaled_to_zero();
    let settings = config_map("settings");
    let cluster = cluster![
        project(),
        application("app", &[&settings]).deleted(),
        settings
    ];
    let possibly = |cluster: &Cluster| {
        cluster
            .run("--teardown --dry-run=client cm/settings")
            .going("possibly")
    };
    assert_eq!(possibly(&cluster), NONE);
    assert_eq!(
        possibly(&cluster.with(serving(stopped, &["argoproj.io"]))),
        ["Application/app"]
    );
}

#[test]
fn flux_leaves_an_object_that_another_kustomization_has_taken_over() {
    let goes = |name: &str| {
        let deployed = config_map("c").labelled("kustomize.toolkit.fluxcd.io/name", name);
        let report = cluster![flux(), kustomization(&["shop_c__ConfigMap"]), deployed]
            .preflight("kustomization/k");
        report.would_delete().len() == 2
    };
    assert!(goes("k") && !goes("other"));
}

#[test]
fn a_kustomization_needs_its_kubeconfig_unless_its_account_is_gone_too() {
    let remote =
        kustomization(&["shop_c__ConfigMap"]).set("/spec/kubeConfig/secretRef/name", "edge");
    let report = cluster![flux(), remote.clone().deleted()].run("kustomization/k");
    assert_eq!(causes(&report), ["prerequisite-missing Kustomization/k"]);
    let together =
        cluster![flux(), remote.clone(), secret("edge")].preflight("kustomization/k secret/edge");
    assert_eq!(together.state(), "may-hang");
    let without_account = cluster![flux(), remote.set("/spec/serviceAccountName", "gone")];
    assert_eq!(without_account.preflight("kustomization/k").causes(), NONE);
}

#[test]
fn flux_hangs_on_an_account_without_rights_and_lets_go_once_that_is_gone() {
    let held = kustomization(&["shop_c__ConfigMap"]).set("/spec/serviceAccountName", "tenant");
    let cluster = cluster![flux(), held];
    assert_eq!(cluster.preflight("kustomization/k").state(), "would-finish");
    let report = cluster
        .with(object("v1", "ServiceAccount", "tenant"))
        .preflight("kustomization/k");
    assert_eq!(causes(&report), ["prerequisite-missing Kustomization/k"]);
}

#[test]
fn an_orphaning_helm_release_deletes_its_manifest_and_leaves_the_dependents() {
    let deployed = config_map("c").annotated("meta.helm.sh/release-name", "r");
    let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "r")
        .held_by("finalizers.fluxcd.io")
        .set("/spec/uninstall/deletionPropagation", "orphan")
        .set("/status", json!({"storageNamespace": SHOP, "inventory": {"entries": [{"id": "shop_c__ConfigMap"}]}}));
    let helm = controller("helm-controller", &["helm.toolkit.fluxcd.io"]);
    let report = cluster![helm, release, secret("below").owned_by(&deployed), deployed]
        .preflight("helmrelease/r");
    assert_eq!(report.would_delete(), ["ConfigMap/c", "HelmRelease/r"]);
    assert_eq!(report.may_delete(), NONE);
}

#[test]
fn a_helm_release_needs_every_type_of_its_inventory() {
    let with = |id: &str| {
        let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app")
            .held_by("finalizers.fluxcd.io")
            .set("/status/storageNamespace", SHOP)
            .push("/status/inventory/entries", json!({"id": id}));
        cluster![
            controller("helm-controller", &["helm.toolkit.fluxcd.io"]),
            release
        ]
        .preflight("helmrelease/app")
    };
    assert_eq!(with("shop_absent__ConfigMap").state(), "would-finish");
    let report = with("shop_first_gone.example_Gadget");
    assert_eq!(causes(&report), ["prerequisite-missing HelmRelease/app"]);
}
