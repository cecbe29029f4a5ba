//! What has to be ruled out before a controller is called missing.

use super::*;
use crate::attribution::health;

fn acme(name: &str) -> Vec<Value> {
    operator(name, None, &["db.acme.example *"])
}

fn terminating(namespace: &str) -> Vec<Value> {
    vec![json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": namespace, "deletionTimestamp": NOW}})]
}

#[test]
fn a_cron_job_is_healthy_between_runs_and_down_when_suspended() {
    for suspend in [false, true] {
        let mut nightly = running_as("CronJob", acme("acme-nightly"));
        nightly[0]["spec"]["suspend"] = suspend.into();
        let snapshot = cluster(nightly.iter().chain([&held(DATABASE, CLEANUP, "manager")]));
        let view = View::new(&snapshot, Depth::Cached);
        let attribution = attribute_in(&snapshot);
        let candidate = best(&attribution);
        let down = health::trouble(
            &view,
            candidate,
            &health::pods(&view, &candidate.workload),
            true,
        );
        assert_eq!(
            down.map(|down| down.scaled_to_zero),
            suspend.then_some(false)
        );
        assert!(!candidate.is_scaled_to_zero());
    }
}

#[test]
fn a_pod_of_a_custom_workload_is_found_though_it_shares_the_default_account() {
    let mut pod = running_as("Pod", acme("acme-7d9f"));
    pod[0]["metadata"]["ownerReferences"] =
        json!([{"kind": "Rollout", "name": "acme", "uid": "a", "controller": true}]);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&pod]),
        "acme-7d9f"
    );

    let mut web = operator("web", Some("/web"), &["* *"]);
    web[0]["spec"]["template"]["spec"]["serviceAccountName"] = "default".into();
    web[2]["subjects"][0]["name"] = "default".into();
    pod[0]["spec"]["serviceAccountName"] = "default".into();
    pod.truncate(1);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&pod, &web]),
        "acme-7d9f"
    );
}

#[test]
fn a_mirror_pod_is_found_and_has_lost_no_rights() {
    let mirror = vec![json!({"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": "acme-cp1", "namespace": "kube-system",
        "annotations": {"kubernetes.io/config.mirror": "1"}}})];
    let attribution = attribute(&held(DATABASE, CLEANUP, "manager"), &[&mirror]);
    assert_eq!(
        (answer(&attribution).as_str(), attribution.rights_are_known),
        ("acme-cp1", false)
    );
}

#[test]
fn an_unused_account_makes_the_controller_unknown_while_it_exists() {
    let mut hub = running_as("ServiceAccount", acme("hub"));
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&hub]), UNKNOWN);
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&hub, &terminating("tools")]),
        MISSING
    );
    hub[0]["metadata"]["deletionTimestamp"] = NOW.into();
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&hub]), MISSING);
    hub.remove(0);
    assert_eq!(served_by(DATABASE, CLEANUP, "manager", &[&hub]), MISSING);
}

#[test]
fn a_tenants_pipeline_and_an_administrators_account_are_not_possible_controllers() {
    let account = |rule, bound_in| {
        running_as(
            "ServiceAccount",
            moved(operator("ci", None, &[rule]), "shop", bound_in),
        )
    };
    let ask = |account| served_by(CONFIG_MAP, "acme.example/keep", "manager", &[&account]);
    assert_eq!(ask(account(" configmaps", Some("shop"))), MISSING);
    assert_eq!(ask(account("* *", None)), MISSING);
    assert_eq!(ask(account(" configmaps", None)), UNKNOWN);
}

#[test]
fn an_account_that_outlives_its_workload_makes_the_controller_unknown_at_once() {
    let mut deleted = acme("acme-operator");
    deleted[0]["metadata"]["deletionTimestamp"] = NOW.into();
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&deleted]),
        "acme-operator"
    );
    let account = running_as("ServiceAccount", acme("acme-operator"));
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&deleted, &account]),
        UNKNOWN
    );
}

#[test]
fn a_lesser_candidate_is_named_when_the_best_is_being_deleted() {
    let (old, new) = (moved(acme("acme-operator"), "old", None), acme("keeper"));
    assert_eq!(
        served_by(DATABASE, CLEANUP, "manager", &[&old, &new]),
        "acme-operator"
    );
    assert_eq!(
        served_by(
            DATABASE,
            CLEANUP,
            "manager",
            &[&old, &new, &terminating("old")]
        ),
        "acme-operator keeper"
    );
}

#[test]
fn a_distributions_server_is_alive_while_it_renews_its_lease() {
    let lease = vec![fresh_lease("kube-system", "k3s", "server-0")];
    for manager in [
        "k3s",
        "rke2-supervisor@server-0",
        "helm-controller@server-0",
    ] {
        assert_eq!(
            served_by(("v1", "Node"), "acme.example/member", manager, &[]),
            UNKNOWN
        );
        assert_eq!(
            served_by(("v1", "Node"), "acme.example/member", manager, &[&lease]),
            OUTSIDE
        );
    }
    assert_eq!(
        served_by(("v1", "Node"), "acme.example/member", "manager", &[&lease]),
        MISSING
    );
}

#[test]
fn any_writer_may_serve_a_librarys_finalizer_on_a_built_in_kind() {
    let blog = operator(
        "blog",
        Some("/blog"),
        &[" configmaps", "blog.bolt.example *"],
    );
    assert_eq!(
        served_by(
            CONFIG_MAP,
            "kopf.zalando.org/KopfFinalizerMarker",
            "kopf",
            &[&blog]
        ),
        UNKNOWN
    );
    assert_eq!(
        served_by(
            CONFIG_MAP,
            "kopf.zalando.org/KopfFinalizerMarker",
            "kopf",
            &[]
        ),
        MISSING
    );
}

#[test]
fn a_writer_whose_program_is_not_shown_may_be_any_plain_manager() {
    assert_eq!(
        served_by(
            CONFIG_MAP,
            "acme.example/keep",
            "app",
            &[&operator("syncer", None, &[" configmaps"])]
        ),
        UNKNOWN
    );
}

#[test]
fn a_finalizer_that_only_a_gitops_tool_wrote_looks_like_a_lock() {
    let flux = operator(
        "kustomize-controller",
        Some("/kustomize-controller"),
        &["* *"],
    );
    let ask = |finalizer, manager| attribute(&held(CONFIG_MAP, finalizer, manager), &[&flux]);
    let lock = ask("acme.example/keep", "kustomize-controller");
    assert_eq!(
        (answer(&lock).as_str(), lock.looks_like_lock),
        (MISSING, true)
    );
    assert!(ask("acme.example/keep", "argocd-controller").looks_like_lock);
    assert!(!ask("acme.example/keep", "manager").looks_like_lock);
    assert!(!ask("fleet.acme.example/bundle", "fleet-controller").looks_like_lock);
}

#[test]
fn a_dump_never_shows_that_a_role_is_unbound() {
    let mut objects = acme("hub");
    objects[2] = held(DATABASE, CLEANUP, "manager");
    let evidence = |snapshot| best(&attribute_in(&snapshot)).evidence.concat();
    assert!(evidence(cluster(&objects)).contains("is unbound"));
    assert!(!evidence(dump(&objects)).contains("is unbound"));
    assert!(!attribute_in(&dump(&objects)).rights_are_known);
}

#[test]
fn what_one_provider_hosts_is_missing_only_in_other_clusters() {
    let ask = |user: &str| {
        let mut provider = operator("nodes", None, &[" nodes"]).split_off(1);
        provider[1]["subjects"] = json!([{"kind": "User", "name": user}]);
        let application = ("argoproj.io/v1alpha1", "Application");
        served_by(
            application,
            "resources-finalizer.argocd.argoproj.io",
            "argocd-server",
            &[&provider],
        )
    };
    assert_eq!([ask("eks:node-manager"), ask("ekstra")], [UNKNOWN, MISSING]);
}
