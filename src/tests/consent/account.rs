//! The account is what a last look shows.

use super::*;
use crate::analysis::{Exit, analyse};

impl Agreed {
    fn exit_after(&self, account: &Account) -> Exit {
        let request = self.request.pinned(Vec::new());
        let mut analysis = look(&cluster![], Depth::Metadata, |view| analyse(view, &request))
            .unwrap()
            .1;
        account.settle(&mut analysis, &request);
        analysis.exit
    }
}

fn stays(account: &Account) -> Vec<String> {
    names(account.remainders.iter().map(|remainder| &remainder.object))
}

#[test]
fn a_dependent_whose_clean_up_has_not_finished_is_no_success() {
    let app = config_map("app");
    let run = agreed(
        &cluster![operator(), widget("a").owned_by(&app), app.clone()],
        "--teardown cm/app",
    );
    let account = run.account(
        &cluster![operator(), widget("a").owned_by(&app).deleted()],
        &[],
    );
    assert_eq!(
        (names(&account.went), names(&account.unfinished)),
        (vec!["ConfigMap/app".into()], vec!["Widget/a".into()])
    );
    assert_eq!(run.exit_after(&account), Exit::Stuck);
    assert_eq!(
        run.exit_after(&run.account(&cluster![operator(), crd("Widget")], &[])),
        Exit::Clear
    );
}

#[test]
fn an_object_that_was_made_anew_has_come_back_unless_kubernetes_made_it() {
    let run = agreed(
        &cluster![
            claim("data").owned_by(&config_map("top")),
            config_map("top")
        ],
        "--teardown cm/top",
    );
    let made_by = |manager: &str| {
        let write = json!({"manager": manager, "fieldsV1": {"f:spec": {}}});
        run.account(
            &cluster![
                claim("data")
                    .set("/metadata/uid", "anew")
                    .push("/metadata/managedFields", write)
            ],
            &[],
        )
    };
    assert_eq!(
        names(&made_by("argocd-controller").came_back),
        ["PersistentVolumeClaim/data"]
    );
    assert_eq!(run.exit_after(&made_by("argocd-controller")), Exit::Stuck);
    assert_eq!(
        run.exit_after(&made_by("kube-controller-manager")),
        Exit::Clear
    );
}

#[test]
fn a_pod_that_its_workload_replaces_has_come_back_only_if_it_was_to_be_torn_down() {
    let replica = pod("db-0").controlled_by(&object("apps/v1", "StatefulSet", "db"));
    let with = |pod: Manifest| cluster![object("apps/v1", "StatefulSet", "db"), pod];
    let after = with(replica.clone().set("/metadata/uid", "anew"));
    assert_eq!(
        names(
            &agreed(&with(replica.clone()), "--teardown pod/db-0")
                .account(&after, &[])
                .came_back
        ),
        ["Pod/db-0"]
    );
    let held = replica
        .set("/spec/terminationGracePeriodSeconds", 0)
        .held_by("bolt.example/keep");
    let fix = agreed(&with(held.deleted()), "--fix --force pod/db-0");
    let account = fix.account(&after, &[]);
    assert_eq!((account.went.len(), account.came_back.len()), (1, 0));
}

#[test]
fn a_bypass_tells_of_the_data_that_it_lets_go() {
    let data = claim("data");
    let cluster = cluster![
        namespace(SHOP).deleted(),
        volume(&data, "Delete"),
        data,
        webhook("guard", "DELETE", "*")
    ];
    let cluster = cluster.refusing(
        Verb::Delete,
        "persistentvolumeclaims",
        Refusal::webhook_is_down("guard"),
    );
    let losses: Vec<String> = agreed(&cluster, "--fix --force ns/shop")
        .plan
        .taken()
        .flat_map(|it| it.losses())
        .collect();
    assert_eq!(
        losses,
        ["data lost: persistentvolumeclaim/data in shop goes, now that its deletion can finish"]
    );
}

#[test]
fn no_run_waits_out_the_long_grace_period_of_a_dependent() {
    let slow = pod("slow")
        .set("/spec/terminationGracePeriodSeconds", 600)
        .owned_by(&config_map("top"));
    let plan = teardown(
        &cluster![
            slow,
            pod("quick").owned_by(&config_map("top")),
            config_map("top")
        ],
        "cm/top",
    );
    assert_eq!(
        (plan.going("surely").len(), plan.going("possibly")),
        (2, vec!["Pod/slow".to_owned()])
    );
}

#[test]
fn the_pods_of_a_deleted_node_are_named_and_not_waited_for() {
    let plan = cluster![
        node("worker").held_by("bolt.example/keep").deleted(),
        pod("web")
    ]
    .plan("node/worker --force");
    assert_eq!(plan.going("possibly"), ["Pod/web"]);
}

#[test]
fn what_a_controller_destroyed_beyond_the_plan_is_unannounced() {
    let write = json!({"manager": "acme-operator", "fieldsV1": {"f:data": {}}});
    let unmarked = secret("unmarked")
        .within("other")
        .push("/metadata/managedFields", write);
    let rest = cluster![
        operator(),
        crd("Widget"),
        namespace(SHOP),
        namespace("other")
    ];
    let before = rest.clone().with([
        widget("a").written_by("acme-operator", DAY),
        unmarked,
        config_map("unrelated"),
    ]);
    let run = agreed(&before, "--teardown widget/a");
    let account = run.account(&rest, &[]);
    assert_eq!(names(&account.unannounced), ["Secret/unmarked"]);
    assert_eq!(names(&account.went_meanwhile), ["ConfigMap/unrelated"]);
    assert_eq!(run.exit_after(&account), Exit::Stuck);
}

#[test]
fn what_a_later_plan_had_and_nobody_agreed_to_is_unannounced_if_it_goes() {
    let top = config_map("top");
    let mut run = agreed(&cluster![top.clone(), secret("keys")], "--teardown cm/top");
    run.replan(&cluster![secret("keys").owned_by(&top), top]);
    assert_eq!(
        names(&run.account(&cluster![namespace(SHOP)], &[]).unannounced),
        ["Secret/keys"]
    );
}

#[test]
fn a_caller_who_has_lost_the_right_to_look_is_told_only_what_was_seen() {
    let run = agreed(&cluster![config_map("a")], "--teardown ns/shop");
    let blind = cluster![].forbidding("namespaces").forbidding("configmaps");
    assert_eq!(run.exit_after(&run.account(&blind, &[])), Exit::Unseen);
    assert_eq!(run.exit_after(&run.account(&blind, &["shop"])), Exit::Clear);
}

#[test]
fn the_claims_of_a_stateful_set_stay_behind_once_it_has_gone() {
    let claims = [claim("data-db-0"), claim("data-other-0")];
    let before = cluster![object("apps/v1", "StatefulSet", "db"), claims.clone()];
    let run = agreed(&before, "--teardown sts/db");
    assert_eq!(
        stays(&run.account(&cluster![claims], &[])),
        ["PersistentVolumeClaim/data-db-0"]
    );
    assert_eq!(stays(&run.account(&before, &[])), NONE);
}

#[test]
fn a_volume_is_said_to_stay_only_once_its_claim_has_gone() {
    let data = claim("data");
    for policy in ["Retain", "Delete"] {
        let before = cluster![volume(&data, policy), data.clone()];
        let run = agreed(&before, "--teardown pvc/data");
        assert_eq!(stays(&run.account(&before, &[])), NONE);
        assert_eq!(
            stays(&run.account(&before.without(&[&data]), &[])),
            ["PersistentVolume/pv-data"]
        );
    }
}

#[test]
fn a_second_run_tells_of_the_volume_that_the_first_has_released() {
    let released = volume(&claim("data"), "Retain").set("/status/phase", "Released");
    assert_eq!(
        teardown(&cluster![released], "ns/shop").json["teardown"]["staysBehind"][0]["object"]["name"],
        "pv-data"
    );
}

#[test]
fn a_step_knows_what_it_loses_so_that_the_run_can_tell_at_once() {
    let data = claim("data");
    let plan = agreed(
        &cluster![gadget("b"), volume(&data, "Delete"), data],
        "--teardown ns/shop --force",
    )
    .plan;
    let losses: Vec<String> = plan.taken().flat_map(|step| step.losses()).collect();
    assert!(
        losses[0].starts_with("clean-up skipped: gadget.bolt.example/b in shop: "),
        "{losses:?}"
    );
    assert_eq!(
        losses[1..],
        ["data lost: persistentvolumeclaim/data in shop goes with namespace/shop"]
    );
}
