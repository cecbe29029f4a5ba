//! What a teardown refuses, and that it refuses no more.

use super::*;

fn with_a_foreign_instance() -> Cluster {
    let mine = |object: Manifest| object.labelled("app", "x");
    cluster![
        operator(),
        mine(crd("Widget")),
        mine(widget("own")),
        widget("theirs").within("payments")
    ]
}

#[test]
fn a_crds_object_in_another_namespace_takes_force() {
    let cluster = with_a_foreign_instance();
    let report = teardown(&cluster, "crd,widgets -l app=x -n shop");
    assert_eq!(
        refusals(&report),
        [
            "CustomResourceDefinition/widgets.acme.example: not-named",
            "Widget/own: not-begun"
        ]
    );
    assert!(
        report.json["targets"][0]["hints"][0]
            .as_str()
            .unwrap()
            .contains("theirs in payments")
    );
    assert_eq!((report.stages(), report.exit_code()), (Vec::new(), 1));
    let forced = teardown(&cluster, "crd,widgets -l app=x -n shop --force");
    assert_eq!(
        (forced.plan_warnings(), forced.exit_code()),
        (vec!["not-named Widget/theirs".to_owned()], 0)
    );
}

#[test]
fn a_crd_that_is_typed_out_names_all_its_objects() {
    assert_eq!(
        refusals(&teardown(
            &with_a_foreign_instance(),
            "crd/widgets.acme.example"
        )),
        NONE
    );
}

#[test]
fn a_crds_object_beside_a_target_is_named_unless_it_is_kept_or_another_releases() {
    let with = |beside: Manifest| {
        let cluster = with_a_foreign_instance()
            .without(&[&widget("theirs").within("payments")])
            .with(beside);
        refusals(&teardown(&cluster, "crd,widgets -l app=x -n shop")).len()
    };
    assert_eq!(with(widget("beside")), 0);
    assert_eq!(with(widget("beside").annotated(POLICY, "keep")), 2);
    assert_eq!(with(of_release(widget("beside"), "other", SHOP)), 2);
}

#[test]
fn one_forced_step_does_not_let_a_printed_order_or_a_plan_take_more_unsaid() {
    let cluster = with_a_foreign_instance().with(
        operator()
            .within(SHOP)
            .into_iter()
            .map(|it| it.labelled("app", "x")),
    );
    let report = cluster.preflight("crd,widgets,deploy -l app=x -n shop");
    assert_eq!(report.order(), NONE);
    assert!(
        report.json["notes"]
            .to_string()
            .contains("theirs in payments")
    );
    let forced = teardown(
        &with_a_foreign_instance().with(gadget("b").labelled("app", "x")),
        "crd,widgets,gadgets -l app=x --force",
    );
    assert!(
        forced.also_deleted().contains(&"Widget/theirs".into())
            && forced
                .plan_warnings()
                .contains(&"not-named Widget/theirs".into())
    );
}

#[test]
fn an_operators_account_or_rights_are_the_operator() {
    let cluster = cluster![operator(), widget("a")];
    for part in ["sa", "clusterrole", "clusterrolebinding"] {
        let target = format!("{part}/acme-operator -n acme-system");
        assert_eq!(
            cluster.preflight(&target).warnings(),
            ["controller-removed Widget/a"],
            "{part}"
        );
        assert_eq!(teardown(&cluster, &target).stages(), NONE, "{part}");
    }
}

#[test]
fn a_controller_that_has_to_stay_keeps_its_whole_installation_even_with_force() {
    let labelled = |part: Manifest| part.labelled("app.kubernetes.io/part-of", "acme");
    let wide = json!({"apiGroups": [GROUP], "resources": ["*"], "verbs": ["*"]});
    let parts = operator().into_iter().map(|part| match part.text("/kind") {
        "ClusterRole" => part.set("/rules/0", wide.clone()),
        "Deployment" => labelled(part),
        _ => part,
    });
    let flags = labelled(config_map("flags").within("acme-system"));
    let cluster = cluster![
        parts,
        crd("Stack"),
        flags,
        config_map("other").within("acme-system")
    ];
    let cluster = cluster.with([widget("a"), secret("locked").labelled(PROTECT, "true")]);
    let installation = "deploy/acme-operator clusterrole/acme-operator \
                        lease/acme-operator.acme.example crd/stacks.acme.example cm/flags";
    for others in ["", "ns/shop --force"] {
        let report = teardown(
            &cluster,
            &format!("{installation} cm/other -n acme-system {others}"),
        );
        assert_eq!(report.stages(), ["1 delete ConfigMap/other"], "{others}");
    }
}

#[test]
fn an_object_that_has_to_stay_keeps_its_parts() {
    let top = gadget("top");
    let report = teardown(
        &cluster![secret("part").owned_by(&top), top, secret("other")],
        "gadget/top secret/part secret/other",
    );
    assert_eq!(
        refusals(&report),
        ["Gadget/top: controller-missing", "Secret/part: not-begun"]
    );
    assert_eq!(report.stages(), ["1 delete Secret/other"]);
}

#[test]
fn a_dependent_that_would_hang_refuses_its_owner_or_is_mended() {
    let cluster = cluster![
        gadget("its").owned_by(&config_map("app")),
        config_map("app")
    ];
    assert_eq!(
        refusals(&teardown(&cluster, "cm/app")),
        ["ConfigMap/app: controller-missing"]
    );
    assert_eq!(
        teardown(&cluster, "cm/app --force").stages(),
        ["1 delete ConfigMap/app", "1 remove-finalizer Gadget/its"]
    );
}

#[test]
fn every_refusal_has_a_reason_and_stops_no_unrelated_target() {
    let parts: Vec<Manifest> = operator().into_iter().collect();
    let deployed = [namespace("acme-system"), crd("Widget")];
    let app = application("app", &deployed.iter().collect::<Vec<_>>()).within("gitops");
    let cluster = cluster![
        argo_cd(),
        app,
        parts,
        deployed,
        widget("a"),
        gadget("b"),
        namespace("analytics")
    ];
    let report = teardown(&cluster, "ns/gitops ns/analytics ns/shop");
    assert_eq!(
        refusals(&report),
        [
            "Namespace/gitops: controller-removed",
            "Namespace/shop: controller-missing"
        ]
    );
    assert_eq!(report.stages(), ["1 delete Namespace/analytics"]);
}

#[test]
fn only_four_namespaces_are_kubernetes_own() {
    let cluster = cluster![
        namespace("kube-prometheus-stack"),
        deployment("coredns").within("kube-system")
    ];
    assert_eq!(
        teardown(&cluster, "ns/kube-prometheus-stack").exit_code(),
        0
    );
    assert_eq!(
        refusals(&teardown(&cluster, "deploy --all -n kube-system")),
        ["Deployment/coredns: not-named"]
    );
    assert_eq!(
        teardown(&cluster, "deploy/coredns -n kube-system").exit_code(),
        0
    );
    let owner = cluster_role("top");
    let owned = cluster![namespace("kube-system").owned_by(&owner), owner];
    assert_eq!(
        refusals(&teardown(&owned, "clusterrole/top --force")),
        ["ClusterRole/top: protected"]
    );
}

#[test]
fn a_gap_that_hides_no_loss_stops_no_teardown() {
    let cluster = cluster![operator().within(SHOP), widget("a")];
    let tenant = cluster
        .forbidding("validatingwebhookconfigurations")
        .forbidding("apiservices");
    let report = teardown(&tenant, "widget/a deploy/acme-operator");
    assert_eq!((report.stages().len(), report.exit_code()), (2, 0));
}

#[test]
fn a_namespace_that_was_forced_away_is_not_torn_down() {
    assert_eq!(
        teardown(&cluster![widget("a")].without_namespace(SHOP), "ns/shop").exit_code(),
        1
    );
}

#[test]
fn a_crd_that_serves_no_version_is_not_begun_since_its_objects_cannot_be_listed() {
    let report = teardown(
        &cluster![crd("Widget").set("/spec/versions", json!([]))],
        "crd/widgets.acme.example",
    );
    assert_eq!((report.stages(), report.exit_code()), (Vec::new(), 3));
}
