//! The order in which Argo CD deletes, what it leaves, and what it waits for.

use super::*;

const PRE_DELETE: &str = "pre-delete-finalizer.argocd.argoproj.io";
const OPTIONS: &str = "argocd.argoproj.io/sync-options";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";

fn needing_confirmation(deployed: &Manifest) -> Manifest {
    application("app", &[deployed]).set("/status/resources/0/requiresDeletionConfirmation", true)
}

#[test]
fn a_deletion_waits_for_a_confirmation_that_is_no_older_than_itself() {
    let settings = config_map("settings");
    let approved = |seconds| {
        needing_confirmation(&settings)
            .annotated("argocd.argoproj.io/deletion-approved", &ago(seconds))
    };
    let with = |app: Manifest| cluster![argo_cd(), settings.clone(), app];
    assert_eq!(
        with(approved(MINUTE)).preflight("application/app").state(),
        "would-hang"
    );

    let report = with(approved(DAY).deleted()).run("application/app");
    assert_eq!(causes(&report), ["controller-paused Application/app"]);
    assert!(
        report
            .command()
            .ends_with(&format!("deletion-approved={}", ago(0)))
    );
    assert_eq!(
        with(approved(1).deleted_ago(5))
            .run("application/app")
            .causes(),
        NONE
    );
}

#[test]
fn an_object_that_is_kept_or_gone_needs_no_confirmation() {
    let kept = config_map("settings").annotated(OPTIONS, "Delete=false");
    let cluster = cluster![argo_cd(), needing_confirmation(&kept)];
    for cluster in [cluster.clone(), cluster.with(kept)] {
        assert_eq!(cluster.preflight("application/app").state(), "would-finish");
    }
}

fn syncing_for(seconds: i64) -> Manifest {
    let state = json!({"phase": "Running", "message": "waiting for db", "startedAt": ago(seconds)});
    application("app", &[])
        .set("/operation/sync", json!({}))
        .set("/status/operationState", state)
}

#[test]
fn a_sync_that_does_not_end_holds_the_deletion() {
    let report = cluster![argo_cd(), syncing_for(DAY).deleted()].run("application/app");
    assert_eq!(
        causes(&report),
        ["controller-not-finishing Application/app"]
    );
    assert!(report.quotes("waiting for db") && advises(&report, "terminate-op"));
    let predict = |seconds| cluster![argo_cd(), syncing_for(seconds)].preflight("application/app");
    assert_eq!(
        (predict(DAY).state(), predict(DAY).races()),
        ("may-hang", vec!["operation"])
    );
    assert_eq!(predict(5).state(), "would-finish");
}

#[test]
fn a_hook_that_runs_is_the_one_cause_as_the_resources_wait_their_turn() {
    let hook = |name, of: &str| {
        object("batch/v1", "Job", name)
            .annotated("argocd.argoproj.io/hook", "PreDelete")
            .annotated(TRACKING, &format!("{of}:batch/Job:shop/{name}"))
    };
    let settings = config_map("settings");
    let app = application("app", &[&settings])
        .set("/spec/destination/namespace", SHOP)
        .held_by(PRE_DELETE)
        .deleted();
    let done = hook("archive", "app").condition("Complete", "True", "");
    let report = cluster![
        argo_cd(),
        app,
        settings,
        done,
        hook("another", "app2"),
        hook("backup", "app")
    ]
    .run("application/app");
    assert_eq!(
        causes(&report),
        ["controller-not-finishing Application/app"]
    );
    assert_eq!(report.cause()["finalizer"], PRE_DELETE);
    assert_eq!(
        report.command(),
        "kubectl describe job.batch/backup -n shop"
    );
}

#[test]
fn a_kept_object_is_waited_for_once_it_is_terminating() {
    let data = claim("data").annotated(OPTIONS, "Delete=false");
    let with = |app: Manifest, data: Manifest| {
        cluster![argo_cd(), app, data, pod("debug").mounting("data")]
    };
    let app = application("app", &[&data]);
    assert_eq!(
        with(app.clone(), data.clone())
            .preflight("application/app")
            .state(),
        "would-finish"
    );
    assert_eq!(
        with(app.deleted(), data.deleted())
            .run("application/app")
            .causes(),
        ["in-use Pod/debug"]
    );
}

#[test]
fn what_argo_cd_would_leave_is_not_listed() {
    let goes = |app_wide: &str, deployed: Manifest| {
        let app = application("app", &[&deployed]).push("/spec/syncPolicy/syncOptions", app_wide);
        let report = cluster![argo_cd(), app, deployed].preflight("application/app");
        report.would_delete().len() + report.may_delete().len() == 2
    };
    let plain = || config_map("c");
    assert!(goes("Prune=false", plain()));
    assert!(!goes("Delete=false", plain()));
    assert!(goes(
        "Delete=false",
        plain().annotated(OPTIONS, "Delete=true")
    ));
    assert!(goes(
        "",
        plain().annotated(TRACKING, "shop_app:/ConfigMap:shop/c")
    ));
    let taken_over = plain().annotated(TRACKING, "app2:/ConfigMap:shop/c");
    assert!(!goes("", taken_over.clone()));
    assert!(goes(
        "",
        taken_over.labelled("app.kubernetes.io/instance", "app")
    ));
}

#[test]
fn an_object_with_an_owner_is_not_counted_on_to_go() {
    let owned = config_map("c").owned_by(&secret("owner"));
    let report = cluster![
        argo_cd(),
        application("app", &[&owned]),
        owned,
        secret("owner")
    ]
    .preflight("application/app");
    assert_eq!(report.may_delete(), ["ConfigMap/c"]);
}

#[test]
fn the_highest_wave_goes_first() {
    let with_wave = |wave: &str| {
        let deployed = widget("db").annotated("argocd.argoproj.io/sync-wave", wave);
        let workload = operator()
            .into_iter()
            .find(|part| part.text("/kind") == "Deployment")
            .unwrap();
        cluster![
            argo_cd(),
            operator(),
            application("app", &[&workload, &deployed]),
            deployed
        ]
    };
    let states = ["1", "0", "-1"].map(|wave| {
        with_wave(wave)
            .preflight("application/app")
            .state()
            .to_owned()
    });
    assert_eq!(states, ["would-finish", "may-hang", "would-hang"]);
    let plan = with_wave("1").run("--teardown --dry-run=client application/app");
    assert_eq!(
        plan.stages(),
        ["1 delete Widget/db", "2 delete Application/app"]
    );
}

#[test]
fn a_release_before_3_4_ignores_the_applications_own_option() {
    let old = argo_cd().into_iter().map(|part| match part.text("/kind") {
        "Deployment" => part.set(
            "/spec/template/spec/containers/0/image",
            "quay.io/argoproj/argocd:v2.14.11",
        ),
        _ => part,
    });
    let app = application("app", &[&config_map("c")])
        .push("/spec/syncPolicy/syncOptions", "Delete=false");
    let report = cluster![old, app, config_map("c")].preflight("application/app");
    assert_eq!(report.would_delete(), ["Application/app", "ConfigMap/c"]);
}

#[test]
fn no_command_confirms_a_deletion_that_takes_a_protected_object_or_has_not_begun() {
    let protected = claim("data").labelled("why-stuck/protect", "true");
    let app = needing_confirmation(&protected);
    let stuck =
        cluster![argo_cd(), app.clone().deleted(), protected.clone()].run("application/app");
    assert!(advises(&stuck, "must stay") && !advises(&stuck, "deletion-approved="));
    assert!(!advises(
        &cluster![argo_cd(), app, protected].preflight("application/app"),
        "deletion-approved="
    ));
}

#[test]
fn a_snapshot_keeps_nothing_of_what_a_sync_applies() {
    let app = syncing_for(DAY).set("/operation/sync/manifests", json!(["a whole Secret"]));
    let resource = crate::api::Resource::guessed("argoproj.io/v1alpha1", "Application", true);
    let kept = crate::model::KEPT
        .object(&resource.into(), &app.0, crate::api::Depth::Full)
        .unwrap();
    let text = kept.to_json().to_string();
    assert!(text.contains("waiting for db") && !text.contains("a whole Secret"));
}
