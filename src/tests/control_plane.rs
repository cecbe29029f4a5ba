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
        assert_eq!(cluster.run("cm/a").causes(), ["control-plane-stalled ConfigMap/a likely"]);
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
    let report = cluster![operator(), widget("a").owned_by(&owner).deleted_ago(5), owner].run("cm/owner");
    assert_eq!(report.causes(), ["controller-not-finishing Widget/a"]);
}
