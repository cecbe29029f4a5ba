//! Aggregated APIs that do not answer.

use super::builder::*;

const UNAVAILABLE: &str = "apiservice-unavailable APIService/v1.things.example";

fn broken() -> Cluster {
    cluster![namespace(SHOP).deleted(), api_service("things").failing()]
        .stale_api("things.example/v1")
}

#[test]
fn an_api_whose_service_is_gone_holds_every_namespace_and_may_be_unregistered() {
    let report = broken().run("ns/shop");
    assert_eq!(report.causes(), [UNAVAILABLE]);
    assert_eq!(report.levels(), ["force"]);
    assert!(
        report
            .command()
            .starts_with("kubectl delete apiservice.apiregistration.k8s.io/v1.things.example")
    );
    assert!(report.has_gap("things.example/v1"));
}

#[test]
fn an_api_whose_service_is_only_down_is_left_to_a_person() {
    assert_eq!(
        broken().with(service("things")).run("ns/shop").levels(),
        ["manual"]
    );
}

#[test]
fn either_discovery_or_the_condition_shows_the_failure() {
    let healthy = cluster![namespace(SHOP), api_service("things"), backend("things")];
    assert_eq!(healthy.preflight("ns/shop").state(), "would-finish");
    assert_eq!(
        healthy
            .clone()
            .stale_api("things.example/v1")
            .preflight("ns/shop")
            .causes(),
        [UNAVAILABLE]
    );
    assert_eq!(
        healthy
            .with(api_service("things").failing())
            .preflight("ns/shop")
            .causes(),
        [UNAVAILABLE]
    );
}

#[test]
fn discovery_names_the_api_where_apiservices_cannot_be_read() {
    let report = broken().forbidding("apiservices").run("ns/shop");
    assert_eq!(report.causes(), [UNAVAILABLE]);
    assert_eq!(report.levels(), ["manual"]);
}

#[test]
fn a_broken_api_holds_no_ordinary_delete() {
    assert_eq!(
        broken()
            .with(secret("a").within("away"))
            .preflight("secret/a -n away")
            .state(),
        "would-finish"
    );
}

#[test]
fn a_namespace_that_takes_an_apis_backend_with_it_hangs() {
    let report = cluster![api_service("things"), backend("things")].preflight("ns/backends");
    assert_eq!(report.causes(), [UNAVAILABLE]);
}

#[test]
fn an_api_that_hides_an_owner_is_never_unregistered() {
    let (owner, hidden) = (
        config_map("owner").deleted_in_foreground(),
        object("things.example/v1", "Thing", "t"),
    );
    let dependent = secret("a").owned_by(&owner).owned_by(&hidden);
    let report = broken()
        .with([namespace(SHOP), owner, dependent])
        .run("cm/owner");
    assert_eq!(report.causes(), [UNAVAILABLE]);
    assert_eq!(report.levels(), ["manual"]);
}

#[test]
fn a_broken_metrics_api_hides_no_content() {
    let report = cluster![namespace(SHOP).deleted()]
        .stale_api("metrics.k8s.io/v1beta1")
        .run("ns/shop");
    assert_eq!(report.gaps(), NONE);
}

/// A Namespace whose controller has failed to discover the API since the deletion.
fn complaining(seconds_ago: i64) -> Manifest {
    let message = "Discovery failed for some groups, 1 failing: unable to retrieve the complete \
                   list of server APIs: things.example/v1: the server could not find it";
    namespace(SHOP)
        .deleted_ago(seconds_ago)
        .condition("NamespaceDeletionDiscoveryFailure", "True", message)
        .set(
            "/status/conditions/0/lastTransitionTime",
            ago(seconds_ago - 5),
        )
}

/// An APIService without a backend, which always counts as Available.
fn local(available_for: i64) -> Manifest {
    api_service("things").set("/spec/service", Value::Null).set(
        "/status/conditions/0/lastTransitionTime",
        ago(available_for),
    )
}

#[test]
fn the_namespace_controllers_own_discovery_outranks_ours() {
    let report = cluster![complaining(HOUR), local(DAY)].run("ns/shop");
    assert_eq!(report.causes(), [format!("{UNAVAILABLE} likely")]);
    assert_eq!(report.levels(), ["manual"]);
    assert_eq!(
        broken().with(complaining(HOUR)).run("ns/shop").causes(),
        [UNAVAILABLE]
    );
}

#[test]
fn a_complaint_that_is_young_or_out_of_date_blames_no_api() {
    for cluster in [
        cluster![complaining(20), local(DAY)],
        cluster![complaining(HOUR), local(MINUTE)],
        cluster![complaining(HOUR)],
        cluster![complaining(HOUR)].forbidding("apiservices"),
    ] {
        let causes = cluster.run("ns/shop").causes();
        assert!(!causes.concat().contains("apiservice"), "{causes:?}");
    }
}

#[test]
fn an_api_that_is_registered_and_not_served_fails_discovery() {
    let with = |service| cluster![namespace(SHOP), service].stale_api("things.example/v1");
    let report = with(local(DAY)).preflight("ns/shop");
    assert_eq!(report.causes(), [UNAVAILABLE]);
    assert_eq!(report.levels(), ["manual"]);
    let of_a_crd = local(DAY).labelled("kube-aggregator.kubernetes.io/automanaged", "true");
    assert_eq!(with(of_a_crd).preflight("ns/shop").causes(), NONE);
}
