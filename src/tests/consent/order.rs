//! Clean-ups first, and the caller's rights last.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub fn granting(kind: &str, name: &str, home: &str, subject: Value, rule: Value) -> [Manifest; 2] {
    let binding = object(RBAC, &format!("{kind}Binding"), name)
        .within(home)
        .push("/subjects", subject);
    [
        object(RBAC, kind, name).within(home).push("/rules", rule),
        binding.set("/roleRef", json!({"kind": kind, "name": name})),
    ]
}

fn account(name: &str, namespace: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": name, "namespace": namespace})
}

#[test]
fn a_third_namespace_waits_for_a_clean_up_that_may_need_it() {
    let cluster = cluster![
        operator(),
        namespace(SHOP),
        widget("a"),
        secret("login").within("vault")
    ];
    let mut run = agreed(&cluster, "--teardown ns/shop ns/vault");
    assert_eq!(ready(&run.plan), ["delete widget.acme.example/a in shop"]);
    assert_eq!(
        run.next_writes(&cluster.clone().with(widget("a").deleted_ago(5))),
        NONE
    );
    let crashed = cluster
        .clone()
        .with(widget("a").deleted_ago(5))
        .with(operator().crash_looping());
    assert_eq!(run.next_writes(&crashed), NONE);
    assert_eq!(run.next_writes(&cluster.without(&[&widget("a")])).len(), 2);
}

#[test]
fn the_clean_up_of_a_dependent_is_waited_for_after_its_target_has_gone() {
    let (app, login) = (config_map("app"), secret("login").within("vault"));
    let mut run = agreed(
        &cluster![
            operator(),
            widget("a").owned_by(&app),
            app.clone(),
            login.clone()
        ],
        "--teardown cm/app ns/vault",
    );
    assert_eq!(
        run.next_writes(&cluster![
            operator(),
            widget("a").owned_by(&app).deleted_ago(5),
            login
        ]),
        NONE
    );
}

#[test]
fn previews_with_their_own_operators_do_not_wait_for_each_other() {
    let own_operator = |name: &str| operator().within(name).for_namespace(name);
    let cluster = cluster![
        own_operator("pr-1"),
        widget("a").within("pr-1"),
        own_operator("pr-2")
    ];
    let stages = [
        "1 delete Namespace/pr-2",
        "1 delete Widget/a",
        "2 delete Namespace/pr-1",
    ];
    assert_eq!(teardown(&cluster, "ns/pr-1 ns/pr-2").stages(), stages);
}

#[test]
fn the_user_of_a_held_object_does_not_wait_its_turn() {
    let data = claim("data").held_by(CLEANUP);
    let operator = super::super::links::serving(operator(), &[""]);
    let report = teardown(
        &cluster![operator, data, pod("web").mounting("data"), config_map("b")],
        "pvc/data pod/web cm/b",
    );
    assert_eq!(
        report.stages(),
        [
            "1 delete PersistentVolumeClaim/data",
            "1 delete Pod/web",
            "2 delete ConfigMap/b"
        ]
    );
}

#[test]
fn the_callers_rights_go_last() {
    let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    let rights = granting(
        "ClusterRole",
        "ci",
        "",
        json!({"kind": "User", "name": "pipeline"}),
        everything,
    );
    let cluster = cluster![operator(), widget("a"), rights];
    for own in ["ClusterRoleBinding", "ClusterRole"] {
        let stages = [
            "1 delete Widget/a",
            "2 delete Namespace/shop",
            &format!("3 delete {own}/ci"),
        ];
        assert_eq!(
            teardown(&cluster, &format!("ns/shop {own}/ci")).stages(),
            stages
        );
    }
}

#[test]
fn the_right_to_renew_a_lease_is_needed_like_the_controller() {
    let renewing = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "update"]});
    let election = granting(
        "Role",
        "election",
        "kube-system",
        account("acme-operator", "acme-system"),
        renewing,
    );
    let held = lease("acme-leader", "acme-operator-1-a_0", 2).within("kube-system");
    let cluster = cluster![operator(), election, held, widget("a")];
    assert_eq!(
        cluster.preflight("role/election -n kube-system").warnings(),
        ["controller-removed Widget/a"]
    );
    assert_eq!(
        cluster
            .preflight("role/election ns/shop -n kube-system")
            .state(),
        "would-finish"
    );
    // The controller exits only at its renew deadline, and may have cleaned up by then.
    assert_eq!(
        cluster
            .preflight("ns/shop role/election -n kube-system")
            .state(),
        "may-hang"
    );
    let stages = [
        "1 delete Widget/a",
        "2 delete Namespace/shop",
        "2 delete Role/election",
    ];
    assert_eq!(
        teardown(&cluster, "role/election ns/shop -n kube-system").stages(),
        stages
    );
}

#[test]
fn a_need_for_an_account_is_a_need_for_its_rights() {
    let impersonating =
        json!({"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]});
    let operator = operator().into_iter().map(|part| match part.text("/kind") {
        "ClusterRole" => part.push("/rules", impersonating.clone()),
        _ => part,
    });
    let deploying = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]});
    let [role, binding] = granting(
        "ClusterRole",
        "deployer",
        "",
        account("deployer", SHOP),
        deploying,
    );
    let app = widget("a").set("/spec/serviceAccountName", "deployer");
    let cluster = cluster![
        operator,
        role,
        binding.clone(),
        object("v1", "ServiceAccount", "deployer"),
        app
    ];
    assert_eq!(cluster.preflight("widget/a").state(), "would-finish");
    assert!(
        cluster
            .preflight("widget/a clusterrolebinding/deployer")
            .order()[0]
            .contains("widget.acme.example/a")
    );
    assert_eq!(
        cluster.without(&[&binding]).preflight("widget/a").state(),
        "would-hang"
    );
}

#[test]
fn an_object_that_an_application_deploys_beside_its_operator_goes_first() {
    let parts: Vec<Manifest> = operator()
        .within(SHOP)
        .into_iter()
        .chain([widget("a")])
        .collect();
    let deployed: Vec<&Manifest> = parts
        .iter()
        .filter(|part| !matches!(part.text("/kind"), "Pod" | "ReplicaSet"))
        .collect();
    let cluster = cluster![argo_cd(), application("app", &deployed), parts.clone()];
    assert_eq!(
        teardown(&cluster, "application/app").stages(),
        ["1 delete Widget/a", "2 delete Application/app"]
    );
}

#[test]
fn a_driver_stays_until_a_volume_whose_claim_has_just_gone_is_reclaimed() {
    let data = claim("data");
    let unheld = volume(&data, "Delete").set("/spec/csi/driver", "disk.csi.acme.example");
    for stored in [disk(&data), unheld] {
        let cluster = cluster![disk_driver("csi"), stored, data.clone(), bolt("tools")];
        let mut run = agreed(&cluster, "--teardown pvc/data ns/csi");
        assert_eq!(run.next_writes(&cluster.without(&[&data])), NONE);
    }
}

#[test]
fn a_driver_stays_until_an_attachment_whose_pod_has_just_gone_is_detached() {
    use crate::tests::volumes::{attached, attachment};
    let unused = attached("csi", "Retain").with(volume(&claim("data"), "Retain"));
    let used = unused.clone().with(pod("db").mounting("data"));
    let mut run = agreed(&used, "--teardown pod/db ns/csi");
    let plan = run.replan(&unused);
    assert!(plan.refused.is_empty() && ready(&plan).is_empty());
    assert_eq!(
        run.next_writes(&unused.without(&[&attachment("data")])),
        ["delete namespace/csi"]
    );
}

#[test]
fn a_pod_that_mounts_a_deployed_claim_goes_along_with_the_application() {
    let data = claim("data");
    let cluster = cluster![
        argo_cd(),
        namespace(SHOP),
        application("app", &[&data]),
        data,
        pod("debug").mounting("data")
    ];
    let stages = [
        "1 delete Application/app",
        "1 delete Pod/debug",
        "2 delete Namespace/shop",
    ];
    assert_eq!(teardown(&cluster, "ns/shop").stages(), stages);
}

#[test]
fn a_held_object_with_a_second_owner_gets_a_delete_of_its_own() {
    let shared = widget("shared")
        .owned_by(&widget("a"))
        .owned_by(&config_map("b"));
    let cluster = cluster![
        operator(),
        namespace(SHOP),
        widget("a"),
        config_map("b"),
        shared
    ];
    let stages = [
        "1 delete Widget/a",
        "1 delete Widget/shared",
        "2 delete Namespace/shop",
    ];
    assert_eq!(teardown(&cluster, "ns/shop").stages(), stages);
}

#[test]
fn an_operator_stays_for_a_dependent_that_was_terminating_already() {
    let cluster = cluster![
        operator(),
        widget("a").owned_by(&config_map("top")).deleted_ago(5),
        config_map("top")
    ];
    let mut run = agreed(&cluster, "--teardown cm/top ns/acme-system");
    assert!(
        !run.next_writes(&cluster)
            .contains(&"delete namespace/acme-system".to_owned())
    );
    assert!(
        run.next_writes(&cluster.without(&[&widget("a")]))
            .contains(&"delete namespace/acme-system".to_owned())
    );
}

#[test]
fn an_orphaning_delete_of_an_operators_deployment_leaves_it_running() {
    let cluster = cluster![operator(), widget("a")];
    let target = "deploy/acme-operator -n acme-system";
    assert_eq!(
        teardown(&cluster, &format!("{target} --cascade=orphan")).stages(),
        ["1 delete Deployment/acme-operator"]
    );
    assert_eq!(
        refusals(&teardown(&cluster, target)),
        ["Deployment/acme-operator: controller-removed"]
    );
}

#[test]
fn a_held_dependent_of_a_target_that_orphans_it_gets_a_delete_of_its_own() {
    let cluster = cluster![
        operator(),
        crd("Widget"),
        widget("a"),
        widget("b").owned_by(&widget("a"))
    ];
    let stages = teardown(
        &cluster,
        "widget/a crd/widgets.acme.example --cascade=orphan",
    )
    .stages();
    assert_eq!(stages[..2], ["1 delete Widget/a", "1 delete Widget/b"]);
}

#[test]
fn a_pod_that_mounts_the_claim_of_a_foreground_target_goes_along_with_that_target() {
    let data = claim("data").owned_by(&widget("a"));
    let cluster = cluster![
        operator(),
        namespace(SHOP),
        widget("a"),
        data,
        pod("debug").mounting("data")
    ];
    let stages = [
        "1 delete Pod/debug",
        "1 delete Widget/a",
        "2 delete Namespace/shop",
    ];
    assert_eq!(
        teardown(&cluster, "widget/a ns/shop --cascade=foreground").stages(),
        stages
    );
}
