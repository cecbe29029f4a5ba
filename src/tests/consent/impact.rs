//! The impact has all that can go, with every controller doing its work.

use super::*;

const HOSTED: &str = "db.gke.io/cleanup";

/// A Stack owns a Database whose controller cannot be seen, and the Database owns a claim.
fn chain(top: Manifest) -> Cluster {
    let database = object("db.gke.io/v1", "Database", "orders")
        .held_by(HOSTED)
        .controlled_by(&top);
    let ledger = claim("ledger").controlled_by(&database);
    cluster![top, database, volume(&ledger, "Delete"), ledger]
}

#[test]
fn what_lies_below_a_controller_that_cannot_be_seen_is_in_every_estimate() {
    let stack = custom("Stack", "top");
    let preflight = chain(stack.clone()).preflight("stack/top");
    let plan = teardown(&chain(stack.clone()), "stack/top --force --all-finalizers");
    let fix = chain(stack.held_by("bolt.example/keep").deleted()).plan("stack/top --force");
    for named in [
        [preflight.would_delete(), preflight.may_delete()].concat(),
        plan.also_deleted(),
        fix.also_deleted(),
    ] {
        assert!(
            named.contains(&"PersistentVolumeClaim/ledger".into())
                && named.contains(&"PersistentVolume/pv-ledger".into())
        );
    }
    for warnings in [
        preflight.warnings(),
        plan.plan_warnings(),
        fix.plan_warnings(),
    ] {
        assert!(
            warnings.contains(&"volume-destroyed PersistentVolumeClaim/ledger".into()),
            "{warnings:?}"
        );
    }
}

#[test]
fn what_a_hosted_argo_cd_deployed_is_in_a_plan_that_may_strip_its_finalizer() {
    let ledger = claim("ledger");
    let cluster = cluster![
        application("app", &[&ledger]),
        volume(&ledger, "Delete"),
        ledger
    ]
    .forbidding("deployments");
    let plan = teardown(&cluster, "application/app --force --all-finalizers");
    assert_eq!(
        plan.also_deleted(),
        ["PersistentVolume/pv-ledger", "PersistentVolumeClaim/ledger"]
    );
    assert!(
        plan.plan_warnings()
            .contains(&"volume-destroyed PersistentVolumeClaim/ledger".into())
    );
}

#[test]
fn a_dependent_with_another_owner_goes_only_if_that_one_goes_too() {
    let (a, b) = (config_map("a"), config_map("b"));
    let with = |b: Manifest| cluster![secret("shared").owned_by(&a).owned_by(&b), a.clone(), b];
    assert_eq!(teardown(&with(b.clone()), "cm/a").also_deleted(), NONE);
    assert_eq!(
        teardown(&with(b.clone()), "cm/a cm/b").going("surely"),
        ["ConfigMap/a", "ConfigMap/b", "Secret/shared"]
    );
    assert_eq!(
        teardown(&with(b.held_by("bolt.example/keep").deleted()), "cm/a").going("possibly"),
        ["Secret/shared"]
    );
}

#[test]
fn an_orphaning_delete_takes_no_dependent() {
    let cluster = cluster![secret("its").owned_by(&config_map("a")), config_map("a")];
    assert_eq!(
        teardown(&cluster, "cm/a --cascade=orphan").also_deleted(),
        NONE
    );
}

#[test]
fn what_carries_a_held_objects_mark_may_go_and_takes_no_force() {
    let uid = "0a1b2c3d-0000-4000-8000-00000000000a";
    let held = widget("store")
        .set("/metadata/uid", uid)
        .set("/status/deploy/labelSelector", "app=store-7");
    let cluster = cluster![
        operator(),
        held,
        secret("by-uid")
            .within("other")
            .annotated("example.com/made-for", uid),
        secret("by-name")
            .within("other")
            .labelled("acme.example/widget", "store"),
        secret("by-selector").labelled("app", "store-7"),
        secret("by-chance")
            .within("other")
            .labelled("team", "store"),
    ];
    let plan = teardown(&cluster, "widget/store");
    assert_eq!(
        plan.going("possibly"),
        ["Secret/by-name", "Secret/by-uid", "Secret/by-selector"]
    );
    assert_eq!(plan.stages(), ["1 delete Widget/store"]);
    assert_eq!(plan.json["fix"]["mayDestroyMore"][0]["summary"], CLEANUP);
}

#[test]
fn a_guess_is_never_deleted_by_a_step() {
    let marked = widget("marked")
        .within("other")
        .labelled("acme.example/widget", "a");
    let plan = teardown(
        &cluster![operator(), widget("a"), marked],
        "widget/a ns/acme-system --force",
    );
    assert_eq!(
        plan.stages(),
        ["1 delete Widget/a", "2 delete Namespace/acme-system"]
    );
}

#[test]
fn deleting_the_pod_of_a_terminating_claim_destroys_its_data() {
    let data = claim("data").deleted();
    let cluster = cluster![volume(&data, "Delete"), data, pod("web").mounting("data")];
    assert_eq!(
        teardown(&cluster, "pod/web").plan_warnings(),
        ["volume-destroyed PersistentVolumeClaim/data"]
    );
    assert_eq!(
        cluster.preflight("pod/web").may_delete(),
        ["PersistentVolume/pv-data", "PersistentVolumeClaim/data"]
    );
}

#[test]
fn deleting_a_dead_webhook_lets_a_terminating_namespace_take_its_content() {
    let cluster = cluster![
        namespace(SHOP).deleted(),
        secret("keys"),
        webhook("guard", "DELETE", "secrets")
    ];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard"));
    let plan = teardown(&cluster, "validatingwebhookconfiguration/guard");
    assert_eq!(plan.going("possibly"), ["Namespace/shop", "Secret/keys"]);
}

#[test]
fn a_service_takes_its_endpoints_and_an_account_its_tokens() {
    let uid = "0a1b2c3d-0000-4000-8000-00000000000b";
    let cluster = cluster![
        object("v1", "Service", "db"),
        object("v1", "Endpoints", "db"),
        object("v1", "ServiceAccount", "default").set("/metadata/uid", uid),
        secret("token").annotated("kubernetes.io/service-account.uid", uid),
    ];
    assert_eq!(
        teardown(&cluster, "service/db sa/default").also_deleted(),
        ["Endpoints/db", "Secret/token"]
    );
}

#[test]
fn a_volume_that_is_a_target_is_warned_of_without_its_claim() {
    let released = volume(&claim("data"), "Delete").set("/status/phase", "Released");
    assert_eq!(
        teardown(&cluster![released], "pv/pv-data").plan_warnings(),
        ["volume-destroyed PersistentVolume/pv-data"]
    );
}

#[test]
fn what_lies_in_another_cluster_is_never_said_to_finish() {
    let app = application("app", &[&claim("ledger")]).set("/spec/destination/name", "workload");
    let cluster = cluster![argo_cd(), app];
    let refused = teardown(&cluster, "application/app");
    assert_eq!(
        (refused.state(), refused.stages(), refused.exit_code()),
        ("unknown", Vec::new(), 3)
    );
    let begun = teardown(&cluster, "application/app --allow-gaps");
    assert_eq!(
        (begun.state(), begun.stages()),
        ("unknown", vec!["1 delete Application/app".to_owned()])
    );
}

#[test]
fn a_controller_that_was_not_found_may_still_delete_what_it_deployed() {
    let ledger = claim("ledger");
    let cluster = cluster![
        application("app", &[&ledger]),
        volume(&ledger, "Delete"),
        ledger
    ];
    let plan = teardown(&cluster, "application/app --force");
    assert_eq!(
        plan.going("possibly"),
        ["PersistentVolume/pv-ledger", "PersistentVolumeClaim/ledger"]
    );
}

#[test]
fn a_volume_that_is_recycled_loses_its_data_too() {
    let plan = teardown(
        &cluster![volume(&claim("data"), "Recycle"), claim("data")],
        "pvc/data",
    );
    assert_eq!(
        plan.plan_warnings(),
        ["volume-destroyed PersistentVolumeClaim/data"]
    );
    assert_eq!(plan.json["teardown"]["staysBehind"], json!([]));
}

#[test]
fn deleting_the_pod_of_a_claim_that_another_deletion_will_take_destroys_its_data() {
    let owner = widget("store").deleted();
    let owned = claim("data").owned_by(&owner);
    let marked = claim("data").labelled("acme.example/widget", "store");
    for data in [owned, marked] {
        let objects = cluster![
            volume(&data, "Delete"),
            data,
            pod("web").mounting("data"),
            operator().crash_looping()
        ];
        let plan = teardown(&objects.clone().with(owner.clone()), "pod/web");
        assert_eq!(
            plan.plan_warnings(),
            ["volume-destroyed PersistentVolumeClaim/data"]
        );
        assert_eq!(
            teardown(&objects.with(widget("store")), "pod/web").also_deleted(),
            NONE
        );
    }
}

#[test]
fn a_job_with_a_time_to_live_may_go_when_its_pod_is_deleted() {
    let job = object("batch/v1", "Job", "import");
    let with = |job: Manifest| {
        cluster![
            pod("import-a").controlled_by(&job),
            secret("result").owned_by(&job),
            job
        ]
    };
    let expiring = job.clone().set("/spec/ttlSecondsAfterFinished", 0);
    assert_eq!(
        teardown(&with(expiring), "pod/import-a").going("possibly"),
        ["Job/import", "Secret/result"]
    );
    assert_eq!(teardown(&with(job), "pod/import-a").also_deleted(), NONE);
}

#[test]
fn a_dependent_may_go_if_another_deletion_will_take_its_other_owner() {
    let (a, b) = (config_map("a"), config_map("b"));
    let app = application("app", &[&b]).deleted_ago(5);
    let cluster = cluster![
        argo_cd(),
        app,
        secret("shared").owned_by(&a).owned_by(&b),
        a,
        b
    ];
    assert_eq!(
        teardown(&cluster, "cm/a").going("possibly"),
        ["Application/app", "ConfigMap/b", "Secret/shared"]
    );
}
