//! The order of deletes that a preflight prints where order is the trouble.

use super::builder::*;

const WIDGET: &str = "kubectl delete widget.acme.example/a --namespace=shop --ignore-not-found";
const NAMESPACE: &str = "kubectl delete namespace/shop --ignore-not-found";

#[test]
fn held_objects_go_before_the_namespace_with_their_operator() {
    let report = cluster![operator().within(SHOP), widget("a"), widget("b")].preflight("ns/shop");
    let widgets = "kubectl delete widget.acme.example/a widget.acme.example/b --namespace=shop \
                   --ignore-not-found";
    assert_eq!(report.order(), [widgets, NAMESPACE]);
}

#[test]
fn instances_go_before_the_operator_and_the_crd() {
    let cluster = cluster![operator().within(SHOP), crd("Widget"), widget("a")];
    let order = [
        WIDGET,
        "kubectl delete customresourcedefinition.apiextensions.k8s.io/widgets.acme.example \
         --ignore-not-found",
        "kubectl delete deployment.apps/acme-operator --namespace=shop --ignore-not-found",
    ];
    assert_eq!(
        cluster
            .preflight("crd/widgets.acme.example deploy/acme-operator widget/a")
            .order(),
        order
    );
}

#[test]
fn an_owner_inside_the_deletion_goes_in_place_of_what_it_would_make_again() {
    let stack = custom("Stack", "s");
    let report = cluster![
        operator().within(SHOP),
        widget("a").controlled_by(&stack),
        stack
    ]
    .preflight("ns/shop");
    let order = [
        "kubectl delete stack.acme.example/s --namespace=shop --ignore-not-found",
        "kubectl wait widget.acme.example/a --namespace=shop --for=delete --timeout=1h",
        NAMESPACE,
    ];
    assert_eq!(report.order(), order);
}

#[test]
fn an_owner_outside_the_deletion_is_never_named() {
    let fleet = custom("Fleet", "all").cluster_scoped();
    let ledger = claim("ledger").within("production").controlled_by(&fleet);
    let cluster = cluster![
        operator().within(SHOP),
        widget("a").controlled_by(&fleet),
        ledger,
        fleet
    ];
    assert_eq!(cluster.preflight("ns/shop").order(), [WIDGET, NAMESPACE]);
}

#[test]
fn no_order_is_printed_where_none_is_needed_or_none_works() {
    assert_eq!(
        cluster![operator(), widget("a")]
            .preflight("ns/shop")
            .order(),
        NONE
    );
    let hopeless = cluster![
        operator().within(SHOP),
        widget("a"),
        secret("b").held_by("bolt.example/keep")
    ];
    assert_eq!(hopeless.preflight("ns/shop").order(), NONE);
}

#[test]
fn no_order_is_said_to_work_past_a_controller_that_is_unknown() {
    let hosted =
        object("v1", "Service", "front").held_by("service.kubernetes.io/load-balancer-cleanup");
    assert_eq!(
        cluster![operator().within(SHOP), widget("a"), hosted]
            .preflight("ns/shop")
            .order(),
        NONE
    );
}

#[test]
fn one_hopeless_target_leaves_the_order_of_the_others() {
    let cluster = cluster![
        operator().within(SHOP),
        widget("a"),
        secret("b").within("other").held_by("bolt.example/keep")
    ];
    assert_eq!(
        cluster.preflight("ns/shop ns/other").order(),
        [WIDGET, NAMESPACE]
    );
}

#[test]
fn an_order_names_the_targets_that_it_leaves_out() {
    let protected = secret("b")
        .within("other")
        .labelled("why-stuck/protect", "true");
    let cluster = cluster![operator().within(SHOP), widget("a"), protected];
    let text = cluster.output("--preflight ns/shop ns/other");
    let step = "Keep 1 of the 2 targets, for which no safe order was found: namespace/other.";
    assert!(text.contains(step), "{text}");
    assert!(!cluster.output("--preflight ns/shop").contains("Keep"));
}

#[test]
fn no_order_names_what_helm_is_told_to_keep() {
    let kept = widget("a").annotated("helm.sh/resource-policy", "keep");
    assert_eq!(
        cluster![operator().within(SHOP), kept]
            .preflight("ns/shop")
            .order(),
        NONE
    );
}
