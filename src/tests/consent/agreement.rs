//! Plan, change the cluster, plan again, and compare.

use super::*;

#[test]
fn a_claim_that_a_stuck_object_adopts_exceeds_a_fix() {
    let (top, ledger) = (widget("top").deleted(), claim("ledger"));
    let cluster = cluster![top.clone(), volume(&ledger, "Delete"), ledger.clone()];
    let mut run = agreed(&cluster, "--fix --force widget/top");
    assert_eq!(run.excess(&cluster), NONE);
    let excess = run.excess(&cluster.with(ledger.owned_by(&top)));
    assert_eq!(
        excess,
        [
            "destroy the data of persistentvolume/pv-ledger",
            "destroy the data of persistentvolumeclaim/ledger in shop"
        ]
    );
}

#[test]
fn a_reclaim_policy_that_becomes_delete_exceeds_a_teardown_of_the_namespace() {
    let data = claim("data");
    let cluster = cluster![volume(&data, "Retain"), data.clone()];
    let excess = agreed(&cluster, "--teardown ns/shop pv/pv-data")
        .excess(&cluster.with(volume(&data, "Delete")));
    assert!(
        excess.contains(&"destroy the data of persistentvolume/pv-data".to_owned()),
        "{excess:?}"
    );
}

#[test]
fn what_a_target_comes_to_control_exceeds_it_unless_a_workload_replaces_that() {
    let top = custom("Stack", "top");
    let cluster = cluster![top.clone(), secret("keys"), deployment("api"), pod("bare")];
    let mut run = agreed(&cluster, "--teardown stack/top");
    for adopted in [secret("keys"), deployment("api"), pod("bare")] {
        assert_eq!(
            run.excess(&cluster.clone().with(adopted.controlled_by(&top)))
                .len(),
            1
        );
    }
}

#[test]
fn a_pod_that_was_replaced_changes_neither_the_agreement_nor_the_hash() {
    let (before, after) = (cluster![workload("web-1-a")], cluster![workload("web-1-b")]);
    for targets in ["ns/shop", "deploy/web"] {
        assert_eq!(
            agreed(&before, &format!("--teardown {targets}")).excess(&after),
            NONE
        );
        assert_eq!(
            teardown(&before, targets).hash(),
            teardown(&after, targets).hash()
        );
    }
}

#[test]
fn a_new_object_in_a_target_namespace_changes_both() {
    let before = cluster![config_map("a")];
    let after = before.clone().with(secret("new"));
    assert_eq!(
        agreed(&before, "--teardown ns/shop").excess(&after),
        ["delete secret/new in shop"]
    );
    assert_ne!(
        teardown(&before, "ns/shop").hash(),
        teardown(&after, "ns/shop").hash()
    );
}

#[test]
fn only_the_config_map_that_kubernetes_puts_into_every_namespace_is_no_excess() {
    let mut run = agreed(&cluster![config_map("a")], "--teardown ns/shop");
    assert_eq!(
        run.excess(&cluster![config_map("a"), config_map("kube-root-ca.crt")]),
        NONE
    );
    assert_eq!(
        run.excess(&cluster![
            config_map("a"),
            config_map("company-root-ca.crt")
        ])
        .len(),
        1
    );
}

#[test]
fn a_new_finalizer_and_a_new_reclaim_policy_change_the_hash() {
    let data = claim("data");
    let plain = cluster![
        operator(),
        custom("Widget", "a"),
        volume(&data, "Retain"),
        data.clone()
    ];
    let hash = |cluster: Cluster| {
        teardown(&cluster, "widget/a pvc/data pv/pv-data")
            .hash()
            .to_owned()
    };
    assert_ne!(hash(plain.clone()), hash(plain.clone().with(widget("a"))));
    assert_ne!(
        hash(plain.clone()),
        hash(plain.with(volume(&data, "Delete")))
    );
}

#[test]
fn a_target_that_no_longer_matches_is_not_deleted_and_none_is_added() {
    let preview = |name: &str, env: &str| namespace(name).labelled("env", env);
    let cluster = cluster![preview("pr-1", "preview"), preview("pr-2", "preview")];
    let mut run = agreed(&cluster, "--teardown ns -l env=preview");
    let plan =
        run.replan(&cluster.with([preview("pr-2", "production"), preview("pr-3", "preview")]));
    assert_eq!(ready(&plan), ["delete namespace/pr-1"]);
    assert_eq!(
        (names(plan.refused.keys()), names(&plan.abandoned)),
        (vec!["Namespace/pr-2".into()], vec!["Namespace/pr-2".into()])
    );
}

#[test]
fn a_stuck_object_that_no_longer_matches_keeps_its_finalizer() {
    let stuck = |env: &str| cluster![widget("a").labelled("env", env).deleted()];
    let mut run = agreed(&stuck("preview"), "--fix --force widgets -l env=preview");
    assert_eq!(run.next_writes(&stuck("preview")).len(), 1);
    assert_eq!(run.next_writes(&stuck("production")), NONE);
}

#[test]
fn a_delete_is_not_sent_to_an_object_that_has_changed_hands_since_the_last_look() {
    let plan = agreed(&cluster![config_map("a")], "--teardown cm/a").plan;
    let step = plan.taken().next().unwrap();
    let is_meant = |now: Manifest| {
        let now = crate::model::KEPT
            .object(&step.action.object.resource, &now.0, Depth::Metadata)
            .unwrap();
        step.is_still_meant_for(&now)
    };
    assert!(is_meant(
        config_map("a")
            .set("/metadata/resourceVersion", "2")
            .annotated("example.com/seen", "Now")
    ));
    let changes = [
        config_map("a").labelled(PROTECT, "true"),
        config_map("a").owned_by(&secret("b")),
        config_map("a").held_by(CLEANUP),
        of_release(config_map("a"), "other", SHOP),
    ];
    assert!(!changes.into_iter().any(is_meant));
}

#[test]
fn a_new_forced_step_exceeds_any_approval_and_a_safe_one_only_a_reviewed_one() {
    let owner = config_map("owner").deleted_in_foreground();
    let child = |child: Manifest| {
        cluster![
            owner.clone(),
            child.owned_by(&owner),
            widget("a").owned_by(&owner).deleted()
        ]
    };
    let mut run = agreed(
        &child(pod("web").deleted_ago(5)).with(secret("child").owned_by(&owner)),
        "--fix --force cm/owner",
    );
    let flawed =
        run.replan(&child(secret("child")).with(secret("child").owned_by(&owner).unresolvably()));
    assert_eq!(run.approval.exceeded_by(&flawed, PlanReview::Unread), NONE);
    assert_ne!(
        run.approval.exceeded_by(&flawed, PlanReview::Reviewed),
        NONE
    );
    let lost = run.replan(&child(pod("web").deleted()).with(node("worker").silent()));
    assert_eq!(
        run.approval.exceeded_by(&lost, PlanReview::Unread),
        ["delete pod/web in shop without waiting for its node"]
    );
}

#[test]
fn a_finalizer_that_the_flags_cover_is_no_excess_and_gets_its_time() {
    let cluster = cluster![widget("a").deleted()];
    let next = cluster![custom("Widget", "a").held_by("bolt.example/keep").deleted()];
    let mut run = agreed(&cluster, "--fix --force --all-finalizers widget/a");
    assert_eq!(
        (run.excess(&next), run.next_writes(&next)),
        (Vec::new(), Vec::new())
    );
    let mut impatient = agreed(
        &cluster,
        "--fix --force --all-finalizers widget/a --stuck-after 0s",
    );
    assert_eq!(impatient.next_writes(&next).len(), 1);
    assert_eq!(
        agreed(&cluster, "--fix --force widget/a")
            .excess(&next)
            .len(),
        1
    );
}

#[test]
fn the_flags_that_override_are_part_of_the_hash() {
    let cluster = cluster![operator(), config_map("a")];
    assert_ne!(
        teardown(&cluster, "cm/a --force").hash(),
        teardown(&cluster, "cm/a --force --all-finalizers").hash()
    );
}

#[test]
fn a_fix_gives_a_clean_up_that_it_sets_going_its_time() {
    let blocked = |held: Manifest| cluster![namespace(SHOP).deleted(), operator(), held];
    let first = blocked(widget("a")).with(webhook("guard", "DELETE", "widgets"));
    let first = first.refusing(Verb::Delete, "widgets", Refusal::webhook_is_down("guard"));
    for flags in ["--all-finalizers", "--finalizer acme.example/cleanup"] {
        let arguments = format!("ns/shop --force {flags}");
        let steps = first.plan(&arguments).json["fix"]["steps"].take();
        let strip = steps
            .as_array()
            .unwrap()
            .iter()
            .find(|step| step["action"] == "remove-finalizer")
            .unwrap();
        assert_eq!(strip["onlyIfStillHeld"], true);
        let mut run = agreed(&first, &format!("--fix {arguments}"));
        assert_eq!(run.next_writes(&blocked(widget("a").deleted_ago(5))), NONE);
        assert_eq!(
            run.next_writes(&blocked(widget("a").deleted_ago(HOUR)))
                .len(),
            1
        );
    }
}

#[test]
fn a_released_volume_without_a_driver_is_as_old_as_its_release() {
    let released = |age| {
        let leaked = disk(&claim("data")).set("/status/phase", "Released");
        leaked.set("/status/lastPhaseTransitionTime", ago(age))
    };
    assert_eq!(
        ready(&agreed(&cluster![released(5)], "--fix --force pv/pv-data").plan),
        NONE
    );
    let mut run = agreed(&cluster![released(HOUR)], "--fix --force pv/pv-data");
    assert_eq!(ready(&run.plan), ["delete persistentvolume/pv-data"]);
    assert!(
        run.next_writes(&cluster![released(HOUR).deleted_ago(1)])[0]
            .starts_with("remove the finalizer")
    );
}

#[test]
fn what_a_clean_up_makes_for_itself_matters_only_if_it_is_still_there_for_the_next_write() {
    let cluster = cluster![operator(), namespace(SHOP), widget("a")];
    let mut run = agreed(&cluster, "--teardown ns/shop");
    let mut excess = |cluster: Cluster| {
        let plan = run.replan(&cluster.with(job(5)));
        run.approval.exceeded_by_next_batch(
            &plan,
            &plan.taken().collect::<Vec<_>>(),
            PlanReview::Unread,
        )
    };
    assert_eq!(
        excess(cluster.clone().with(widget("a").deleted_ago(5))),
        NONE
    );
    assert_eq!(
        excess(cluster.without(&[&widget("a")])),
        ["delete job/drain in shop"]
    );
}

#[test]
fn a_volume_whose_driver_is_gone_loses_no_data_once_its_provisioners_finalizer_is_removed() {
    let released =
        volume(&claim("data"), "Delete").set("/spec/csi/driver", "disk.csi.acme.example");
    let released = released
        .set("/status/phase", "Released")
        .held_by("bolt.example/keep")
        .deleted();
    let both = cluster![released.clone().held_by(crate::api::volume::PROVISIONER)];
    assert_eq!(
        agreed(&both, "--fix --force pv/pv-data").excess(&cluster![released]),
        NONE
    );
}

#[test]
fn a_released_volume_that_is_no_longer_retained_loses_its_data_though_no_driver_is_seen() {
    let released = |policy| {
        let volume =
            volume(&claim("data"), policy).set("/spec/csi/driver", "disk.csi.acme.example");
        cluster![volume.set("/status/phase", "Released")]
    };
    let excess = agreed(&released("Retain"), "--teardown pv/pv-data").excess(&released("Delete"));
    assert_eq!(excess, ["destroy the data of persistentvolume/pv-data"]);
}
