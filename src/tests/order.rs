//! The order of deletes that a preflight prints where order is the trouble.

use super::builder::*;

#[test]
fn held_objects_go_before_the_namespace_with_their_operator() {
    let report = cluster![operator().within(SHOP), widget("a"), widget("b")].preflight("ns/shop");
    let order = [
        "kubectl delete widget.acme.example/a widget.acme.example/b --namespace=shop --ignore-not-found",
        "kubectl delete namespace/shop --ignore-not-found",
    ];
    assert_eq!(report.order(), order);
}

#[test]
fn instances_go_before_the_operator_and_that_before_the_crd() {
    let cluster = cluster![operator().within(SHOP), crd("Widget"), widget("a")];
    let order = [
        "kubectl delete widget.acme.example/a --namespace=shop --ignore-not-found",
        "kubectl delete deployment.apps/acme-operator --namespace=shop --ignore-not-found",
        "kubectl delete customresourcedefinition.apiextensions.k8s.io/widgets.acme.example --ignore-not-found",
    ];
    assert_eq!(cluster.preflight("crd/widgets.acme.example deploy/acme-operator widget/a").order(), order);
}

#[test]
fn a_custom_owner_inside_the_deletion_goes_in_place_of_what_it_would_make_again() {
    let stack = custom("Stack", "s");
    let report = cluster![operator().within(SHOP), widget("a").controlled_by(&stack), stack].preflight("ns/shop");
    let first = "kubectl delete stack.acme.example/s --namespace=shop --cascade=foreground --ignore-not-found";
    assert_eq!(report.order()[0], first);
}

#[test]
fn no_order_is_printed_where_none_is_needed_or_none_works() {
    assert_eq!(cluster![operator(), widget("a")].preflight("ns/shop").order(), NONE);
    let hopeless = cluster![operator().within(SHOP), widget("a"), secret("b").held_by("bolt.example/keep")];
    assert_eq!(hopeless.preflight("ns/shop").order(), NONE);
}
