//! kube-controller-manager, which carries out most deletions.

use super::builder::*;

fn manager(renewed_ago: i64) -> Manifest {
    lease("kube-controller-manager", "master_1", renewed_ago).within("kube-system")
}

#[test]
fn a_lapsed_lease_stalls_all_that_the_controller_manager_finishes() {
    let held = [
        config_map("a").deleted_in_foreground(),
        config_map("a").held_by("orphan").deleted(),
        namespace("a").deleted(),
        claim("a").deleted(),
        pod("a").on_node("removed").deleted(),
    ];
    for object in held {
        let target = format!("{}/a", object.text("/kind"));
        let report = cluster![manager(DAY), object].run(&target);
        assert_eq!(report.causes(), [format!("control-plane-stalled {target}")]);
        assert_eq!(report.levels(), ["manual"]);
    }
}

#[test]
fn an_old_deletion_that_nothing_holds_likely_waits_for_the_control_plane() {
    let cluster = cluster![config_map("a").deleted_in_foreground()];
    for cluster in [cluster.clone(), cluster.with(manager(2))] {
        assert_eq!(
            cluster.run("cm/a").causes(),
            ["control-plane-stalled ConfigMap/a likely"]
        );
    }
}

#[test]
fn a_lapsed_lease_is_no_evidence_once_the_manager_has_written_since() {
    let written = |ago| config_map("kube-root-ca.crt").written_by("kube-controller-manager", ago);
    let state = |write_ago| {
        cluster![manager(HOUR), written(write_ago)]
            .preflight("ns/shop")
            .state()
            .to_owned()
    };
    assert_eq!(
        [state(MINUTE), state(2 * HOUR)],
        ["would-finish", "would-hang"]
    );
    let report = cluster![manager(HOUR), written(MINUTE), namespace(SHOP).deleted()].run("ns/shop");
    assert_eq!(
        report.causes(),
        ["control-plane-stalled Namespace/shop likely"]
    );
}

#[test]
fn a_lease_from_long_ago_predicts_no_hang() {
    assert_eq!(
        cluster![manager(DAY), namespace(SHOP)]
            .preflight("ns/shop")
            .state(),
        "would-finish"
    );
}

#[test]
fn a_deletion_that_moves_on_is_never_called_stalled() {
    let old = namespace(SHOP).deleted();
    let moving = [
        cluster![namespace(SHOP).deleted_ago(3)],
        cluster![old.clone(), claim("data").deleted_ago(3)],
        cluster![old.written_by("kube-controller-manager", 3), secret("a")],
    ];
    for cluster in moving {
        let report = cluster.run("ns/shop --stuck-after 0s");
        assert_eq!((report.state(), report.causes().len()), ("stuck", 0));
        assert!(
            report.json["targets"][0]["hints"][0]
                .as_str()
                .unwrap()
                .contains("3s ago")
        );
    }
}

#[test]
fn a_young_deletion_that_nothing_holds_is_only_terminating() {
    let report = cluster![config_map("a").held_by(FOREGROUND).deleted_ago(5)].run("cm/a");
    assert_eq!((report.state(), report.exit_code()), ("terminating", 0));
}

#[test]
fn a_slow_controller_below_an_old_deletion_is_blamed_before_the_control_plane() {
    let owner = config_map("owner").deleted_in_foreground();
    let report = cluster![
        operator(),
        widget("a").owned_by(&owner).deleted_ago(5),
        owner
    ]
    .run("cm/owner");
    assert_eq!(report.causes(), ["controller-not-finishing Widget/a"]);
}
