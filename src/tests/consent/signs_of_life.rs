//! A controller that is not seen is not for that reason broken.

use super::order::granting;
use super::*;

const BALANCER: &str = "service.kubernetes.io/load-balancer-cleanup";

fn balancer() -> Manifest {
    let service = object("v1", "Service", "web")
        .set("/spec/type", "LoadBalancer")
        .held_by(BALANCER);
    service.written_by("cloud-controller-manager", 30 * DAY)
}

fn reported_on(seconds_ago: i64) -> Manifest {
    status_written(
        widget("a").written_by("acme-operator", seconds_ago),
        "acme-operator",
        seconds_ago,
    )
}

#[test]
fn a_namespace_with_a_load_balancer_is_the_ordinary_case() {
    let cluster = cluster![status_written(
        balancer(),
        "cloud-controller-manager",
        30 * DAY
    )];
    let preflight = cluster.preflight("ns/shop");
    assert_eq!(preflight.state(), "would-finish");
    assert!(
        preflight.json["notes"]
            .to_string()
            .contains("taken to work")
    );
    assert_eq!(
        teardown(&cluster, "ns/shop").stages(),
        ["1 delete Service/web", "2 delete Namespace/shop"]
    );
}

#[test]
fn with_no_sign_of_life_the_refusal_says_what_is_unknown_and_how_to_go_on() {
    let report = teardown(&cluster![balancer()], "ns/shop");
    assert_eq!(
        (refusals(&report), report.state()),
        (
            vec!["Namespace/shop: controller-unknown".to_owned()],
            "unknown"
        )
    );
    assert_eq!(report.exit_code(), 1);
    assert_eq!(
        teardown(&cluster![balancer()], "ns/shop --allow-gaps")
            .stages()
            .len(),
        2
    );
}

#[test]
fn a_recent_write_is_a_sign_of_life_and_an_old_one_is_not() {
    assert_eq!(
        cluster![reported_on(10)].preflight("widget/a").state(),
        "would-finish"
    );
    assert_eq!(
        cluster![reported_on(10).deleted_ago(1)]
            .run("widget/a")
            .state(),
        "terminating"
    );
    assert_eq!(
        cluster![reported_on(DAY)].preflight("widget/a").causes(),
        ["controller-missing Widget/a"]
    );
}

#[test]
fn once_a_deletion_is_overdue_only_a_later_write_counts() {
    assert_eq!(
        cluster![reported_on(HOUR + 10).deleted_ago(HOUR)]
            .run("widget/a")
            .causes(),
        ["controller-missing Widget/a"]
    );
    let hosted = status_written(balancer(), "cloud-controller-manager", 30 * DAY).deleted();
    assert_eq!(
        cluster![hosted].run("service/web").cause()["code"],
        "controller-unknown"
    );
}

#[test]
fn a_lease_that_ran_out_after_a_write_cancels_it() {
    let reported = status_written(balancer(), "cloud-controller-manager", 30 * DAY);
    let lapsed = lease("cloud-controller-manager", "control-plane-1", DAY).within("kube-system");
    assert_eq!(
        cluster![reported, lapsed].preflight("ns/shop").state(),
        "would-hang"
    );
}

#[test]
fn a_lease_that_ran_out_also_cancels_a_write_since_the_deletion() {
    let reported = status_written(balancer(), "cloud-controller-manager", 1200).deleted_ago(1800);
    let lapsed = lease("cloud-controller-manager", "control-plane-1", 900).within("kube-system");
    assert_eq!(
        cluster![reported.clone()].run("service/web").cause()["code"],
        "controller-not-finishing"
    );
    assert_eq!(
        cluster![reported, lapsed].run("service/web").cause()["code"],
        "controller-down"
    );
}

#[test]
fn a_controller_outside_the_cluster_is_not_taken_to_work_if_its_lease_ran_out_after_its_last_write()
{
    let rule =
        json!({"apiGroups": ["acme.example"], "resources": ["widgets"], "verbs": ["update"]});
    let user = json!({"kind": "User", "name": "acme-operator"});
    let cluster = cluster![
        reported_on(1200).deleted_ago(1800),
        granting("ClusterRole", "acme-operator", "", user, rule)
    ];
    assert_eq!(
        cluster.run("widget/a").cause()["code"],
        "controller-not-finishing"
    );
    let lapsed = lease("acme-operator", "laptop", 900);
    assert_eq!(
        cluster.with(lapsed).run("widget/a").cause()["code"],
        "controller-unknown"
    );
}
