//! `--release`: which objects are a Helm release's, and the hook that its uninstall waits for.

use super::builder::*;
use super::harness;
use crate::api::Time;

pub const POLICY: &str = "helm.sh/resource-policy";

pub fn of_release(object: Manifest, name: &str, namespace: &str) -> Manifest {
    object
        .annotated("meta.helm.sh/release-name", name)
        .annotated("meta.helm.sh/release-namespace", namespace)
}

pub fn installed(object: Manifest) -> Manifest {
    of_release(object, "app", SHOP)
}

fn entry(object: &Manifest) -> Value {
    let keep = object.0["metadata"]["annotations"].get(POLICY).is_some();
    json!({"apiVersion": object.text("/apiVersion"), "kind": object.text("/kind"), "name": object.name(), "keep": keep})
}

fn record_in(holder: Manifest, revision: u32, status: &str, manifest: &[&Manifest]) -> Manifest {
    let manifest: Vec<Value> = manifest.iter().map(|object| entry(object)).collect();
    holder
        .labelled("owner", "helm")
        .labelled("name", "app")
        .labelled("version", &revision.to_string())
        .set(
            "/record",
            json!({"status": status, "manifest": manifest, "hooks": []}),
        )
}

pub fn record(status: &str, manifest: &[&Manifest]) -> Manifest {
    record_in(secret("record"), 1, status, manifest)
}

pub fn with_hook(record: Manifest, hook: &Manifest, started_ago: Option<i64>) -> Manifest {
    let since = started_ago.map(|seconds| Time::parse(&ago(seconds)).unwrap().unix());
    let hook = json!({"object": entry(hook), "events": ["pre-delete"], "replaces": true, "runningSince": since});
    record.push("/record/hooks", hook)
}

pub fn job(age: i64) -> Manifest {
    object("batch/v1", "Job", "drain")
        .created_ago(age)
        .set("/spec/selector/matchLabels/job", "drain")
}

fn awaiting(hook: &Manifest) -> Cluster {
    let settings = installed(config_map("settings"));
    cluster![
        with_hook(record("uninstalling", &[&settings]), hook, Some(HOUR)),
        settings
    ]
}

fn status(report: &Report) -> &Value {
    &report.json["release"]["status"]
}

fn kept(report: &Report) -> Vec<&Value> {
    report.json["release"]["kept"]
        .as_array()
        .unwrap()
        .iter()
        .map(|object| &object["name"])
        .collect()
}

fn notes(report: &Report, words: &str) -> bool {
    report.json["notes"].to_string().contains(words)
}

#[test]
fn an_installed_release_gets_one_answer() {
    let (a, b) = (installed(config_map("a")), installed(config_map("b")));
    let cluster = cluster![record("deployed", &[&a, &b, &config_map("absent")]), a, b];
    let report = cluster.run("--release app");
    assert_eq!(report.targets(), ["live ConfigMap/a", "live ConfigMap/b"]);
    assert_eq!((report.causes().len(), report.exit_code()), (0, 0));
    let (text, _) = harness::run(&cluster, "--release app").unwrap();
    assert_eq!(
        text,
        "The Helm release app in shop on prod-eu is not being uninstalled: its status is \
         deployed.\n"
    );
}

#[test]
fn only_the_latest_revision_is_read_and_only_for_the_flag() {
    let (old, new) = (installed(config_map("old")), installed(config_map("new")));
    let records = [
        record_in(secret("v9"), 9, "superseded", &[&old]),
        record_in(secret("v10"), 10, "failed", &[&new]),
    ];
    let cluster = cluster![records, old, new];
    let report = cluster.preflight("--release app");
    assert_eq!(report.targets(), ["would-finish ConfigMap/new"]);
    assert_eq!(report.reads("record"), 1);
    assert_eq!(cluster.preflight("ns/shop").reads("record"), 0);
}

#[test]
fn the_manifest_decides_what_is_kept() {
    let (archive, orders) = (
        installed(widget("archive")),
        installed(config_map("orders")),
    );
    let record = record(
        "deployed",
        &[&archive.clone().annotated(POLICY, "keep"), &orders],
    );
    let report =
        cluster![record, archive, orders.annotated(POLICY, "keep")].preflight("--release app");
    assert_eq!(report.targets(), ["would-finish ConfigMap/orders"]);
    assert_eq!(kept(&report), ["archive"]);
    assert!(notes(&report, "configmap/orders"));
}

#[test]
fn a_kept_object_that_goes_with_its_namespace_is_named() {
    let (home, archive) = (
        installed(namespace(SHOP)),
        installed(config_map("archive")).annotated(POLICY, "keep"),
    );
    let report =
        cluster![record("deployed", &[&home, &archive]), home, archive].preflight("--release app");
    assert!(notes(&report, "configmap/archive"));
}

#[test]
fn what_another_release_has_taken_over_is_a_target_with_a_warning() {
    let taken = of_release(claim("taken"), "other", SHOP);
    let with = |status| cluster![record(status, &[&taken]), taken.clone()];
    let report = with("deployed").preflight("--release app");
    assert_eq!(report.would_delete(), ["PersistentVolumeClaim/taken"]);
    for report in [report, with("uninstalling").run("--release app")] {
        assert_eq!(report.warnings(), ["not-named PersistentVolumeClaim/taken"]);
    }
    let fix = with("uninstalling").plan("--release app --force --all-finalizers");
    assert_eq!(fix.steps(), NONE);
}

#[test]
fn another_releases_object_that_the_uninstall_left_hanging_is_a_target() {
    let taken = of_release(widget("taken"), "other", SHOP).deleted();
    let record = record("uninstalled", &[&taken]).written_by("Helm", HOUR);
    let made = |ago| cluster![record.clone(), taken.clone().created_ago(ago)].run("--release app");
    assert_eq!(made(DAY).targets(), ["stuck Widget/taken"]);
    assert_eq!(made(60).targets(), NONE);
}

#[test]
fn a_namesake_made_after_the_uninstall_is_no_target() {
    let (left, namesake) = (installed(widget("left")).deleted(), config_map("namesake"));
    let report =
        cluster![record("uninstalled", &[&left, &namesake]), left, namesake].run("--release app");
    assert_eq!(report.targets(), ["stuck Widget/left"]);
}

#[test]
fn a_forgotten_release_is_what_its_annotations_name() {
    let parent = installed(config_map("parent")).within("elsewhere");
    let cluster = cluster![
        installed(widget("orders")).deleted(),
        installed(widget("archive")).annotated(POLICY, "keep"),
        of_release(widget("twin"), "app", "staging").deleted(),
        installed(config_map("child"))
            .within("elsewhere")
            .controlled_by(&parent),
        parent,
    ];
    let report = cluster.run("--release app");
    assert_eq!(status(&report), "forgotten");
    assert_eq!(
        report.targets(),
        ["live ConfigMap/parent", "stuck Widget/orders"]
    );
    assert_eq!(kept(&report), ["archive"]);
    assert_eq!(
        cluster.plan("--release app --force").steps(),
        ["planned force remove-finalizer Widget/orders"]
    );
    assert!(cluster.run("widget/orders").quotes("release app"));
}

#[test]
fn a_release_of_another_namespace_is_pointed_to() {
    let report =
        cluster![record("deployed", &[]).within("staging"), config_map("a")].run("--release app");
    assert_eq!(
        (status(&report).as_str(), report.exit_code()),
        (Some("not-found"), 0)
    );
    assert!(notes(&report, "staging"));
}

#[test]
fn a_record_that_cannot_be_read_is_a_gap() {
    let settings = installed(config_map("settings"));
    let forbidden =
        cluster![record("deployed", &[&settings]), settings.clone()].forbidding("secrets");
    let spoilt = cluster![record("deployed", &[]).set("/record", "spoilt"), settings];
    for (cluster, gap) in [(forbidden, "secrets in shop"), (spoilt, "secret/record")] {
        let report = cluster.run("--release app");
        assert_eq!(
            (status(&report).as_str(), report.exit_code()),
            (Some("unknown"), 3)
        );
        assert_eq!(report.targets(), ["live ConfigMap/settings"]);
        assert!(report.has_gap(gap));
    }
}

#[test]
fn a_hook_that_cannot_run_or_has_failed_is_stuck_at_once() {
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "no such tag"}}}]);
    let pod = pod("drain-x")
        .labelled("job", "drain")
        .controlled_by(&job(5))
        .set("/status/containerStatuses", waiting);
    let failed = job(5).condition("Failed", "True", "too many tries");
    for (objects, quote) in [
        (vec![job(5), pod], "no such tag"),
        (vec![failed], "too many tries"),
    ] {
        let report = awaiting(&job(5)).with(objects).run("--release app");
        assert_eq!(
            report.targets(),
            ["live ConfigMap/settings", "stuck Job/drain"]
        );
        assert_eq!(report.causes(), ["hook-not-finishing Job/drain"]);
        assert_eq!(report.levels(), ["manual", "manual"]);
        assert!(report.quotes(quote));
    }
}

#[test]
fn a_running_hook_has_its_time() {
    let young = awaiting(&job(5)).with(job(5)).run("--release app");
    assert_eq!(
        young.targets(),
        ["live ConfigMap/settings", "terminating Job/drain"]
    );
    assert_eq!(young.exit_code(), 0);
    let refused = event(&job(HOUR), "FailedCreate", "no such account");
    let old = awaiting(&job(HOUR))
        .with([job(HOUR), refused])
        .run("--release app");
    assert_eq!(old.causes(), ["hook-not-finishing Job/drain"]);
    assert!(old.quotes("no such account"));
}

#[test]
fn a_hook_that_was_deleted_on_failing_is_still_the_cause() {
    let cluster = awaiting(&job(HOUR));
    assert_eq!(
        cluster.run("--release app").causes(),
        ["hook-not-finishing Job/drain likely"]
    );
    assert_eq!(
        cluster
            .plan("--release app --force --all-finalizers")
            .steps(),
        NONE
    );
}

#[test]
fn an_uninstall_that_outlived_helm_is_left_to_helm() {
    let done = job(HOUR).condition("Complete", "True", "");
    let cluster = awaiting(&done).with(done);
    assert_eq!(
        cluster.run("--release app").causes(),
        ["deletion-not-requested ConfigMap/settings"]
    );
    assert!(
        harness::run(&cluster, "--release app")
            .unwrap()
            .0
            .contains("helm uninstall app -n shop\n")
    );
}

#[test]
fn what_refuses_helms_delete_is_the_cause() {
    let settings = installed(config_map("settings"));
    let refusing = |status| {
        cluster![
            record(status, &[&settings]),
            settings.clone(),
            webhook("guard", "DELETE", "configmaps")
        ]
        .refusing(
            Verb::Delete,
            "configmaps",
            Refusal::webhook_is_down("guard"),
        )
    };
    let report = refusing("uninstalling").run("--release app");
    assert_eq!(report.targets(), ["stuck ConfigMap/settings"]);
    assert_eq!(
        report.causes(),
        ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
    );
    assert_eq!(refusing("deployed").run("--release app").exit_code(), 0);
}

#[test]
fn the_object_of_a_hooks_last_run_has_to_go_first() {
    let held = job(DAY).held_by(CLEANUP);
    let cluster = cluster![
        with_hook(record("deployed", &[]), &held, None),
        held.clone()
    ];
    assert_eq!(cluster.run("--release app").targets(), NONE);
    assert_eq!(
        cluster.preflight("--release app").targets(),
        ["would-hang Job/drain"]
    );
    assert_eq!(
        cluster.with(held.deleted()).run("--release app").targets(),
        ["stuck Job/drain"]
    );
}

#[test]
fn helm_commands_reach_the_same_cluster_and_driver() {
    let record = with_hook(
        record_in(config_map("record"), 1, "uninstalling", &[]),
        &job(HOUR),
        Some(HOUR),
    );
    let report =
        cluster![record, job(HOUR)].run("--release app --context prod --kubeconfig file --as jo");
    assert_eq!(
        report.cause()["remedies"][1]["command"],
        "HELM_DRIVER=configmap helm uninstall app -n shop --no-hooks --kubeconfig file \
         --kube-context prod --kube-as-user jo"
    );
}

#[test]
fn slips_get_the_right_words() {
    let error = |arguments| {
        harness::run(&Cluster::default(), arguments)
            .unwrap_err()
            .to_string()
    };
    assert!(error("release/app").contains("--release NAME"));
    assert!(error("--release app -A").contains("give -n"));
    assert!(error("--release a,b").contains("helm list"));
    assert!(error("--release Shop/app").contains("namespace's name"));
}

#[test]
fn a_teardown_and_a_printed_order_only_clear_the_way_for_helm() {
    let parts: Vec<Manifest> = operator().within(SHOP).into_iter().collect();
    let deployment = installed(
        parts
            .iter()
            .find(|part| part.text("/kind") == "Deployment")
            .unwrap()
            .clone(),
    );
    let (held, archive) = (
        installed(widget("a")),
        installed(widget("archive").annotated(POLICY, "keep")),
    );
    let cluster = cluster![
        parts,
        record("deployed", &[&deployment, &held, &archive]),
        deployment,
        held,
        archive
    ];
    assert_eq!(
        cluster
            .run("--teardown --release app --dry-run=client")
            .stages(),
        ["1 delete Widget/a"]
    );
    let order = cluster.preflight("--release app");
    assert_eq!(
        order.order()[0],
        "kubectl delete widget.acme.example/a --namespace=shop --ignore-not-found"
    );
    assert!(order.order()[1].starts_with("helm uninstall app") && order.order().len() == 2);
}

#[test]
fn a_teardown_does_not_clear_a_release_that_waits_for_its_hook() {
    for hook in [job(1), job(HOUR)] {
        let cluster = awaiting(&hook).with(hook);
        let refusal =
            harness::run(&cluster, "--teardown --release app --dry-run=client").unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("waiting for a hook, so nothing was deleted"),
            "{refusal}"
        );
    }
}

#[test]
fn a_prediction_for_a_release_of_another_namespace_is_no_all_clear() {
    let cluster = cluster![record("deployed", &[]).within("prod")];
    let refusal = harness::run(&cluster, "--preflight --release app").unwrap_err();
    assert!(
        refusal
            .to_string()
            .ends_with("there is one in prod; give -n"),
        "{refusal}"
    );
    assert_eq!(cluster.preflight("--release app -n shop").exit_code(), 0);
}

#[test]
fn only_force_deletes_what_helm_keeps_ahead_of_the_uninstall() {
    let mut parts: Vec<Manifest> = operator().within(SHOP).into_iter().map(installed).collect();
    parts.extend([
        installed(crd("Widget")),
        installed(widget("archive")).annotated(POLICY, "keep"),
    ]);
    let listed = parts
        .iter()
        .filter(|part| part.text("/kind") != "Pod")
        .collect::<Vec<_>>();
    let cluster = cluster![record("deployed", &listed), parts.clone()];
    let deletes_it = |flags: &str| {
        let report = cluster.run(&format!(
            "--teardown --release app --dry-run=client {flags}"
        ));
        report
            .stages()
            .contains(&"1 delete Widget/archive".to_owned())
    };
    assert_eq!((deletes_it(""), deletes_it("--force")), (false, true));
}

fn gadget() -> Manifest {
    object("gone.example/v1", "Gadget", "first")
}

#[test]
fn a_type_that_is_not_served_stops_the_whole_uninstall() {
    const CAUSE: [&str; 1] = ["prerequisite-missing Gadget/first"];
    let settings = installed(config_map("settings"));
    for others in [vec![&settings], vec![]] {
        let gadget = gadget();
        let listed = [others.clone(), vec![&gadget]].concat();
        let with = |status| cluster![record(status, &listed), settings.clone()];
        let teardown = with("deployed").run("--teardown --release app --force --dry-run=client");
        assert_eq!(teardown.stages(), NONE);
        assert!(teardown.json["teardown"]["next"].is_null());
        let preflight = with("deployed").preflight("--release app");
        assert_eq!(preflight.would_delete(), NONE);
        for report in [
            preflight,
            teardown,
            with("uninstalling").run("--release app"),
        ] {
            assert_eq!(report.causes(), CAUSE);
            assert_eq!(report.exit_code(), 1);
        }
        let untouched = with("deployed").run("--release app");
        assert!(untouched.exit_code() == 0 && notes(&untouched, "Gadget"));
    }
    let kept = record("deployed", &[&gadget().annotated(POLICY, "keep")]);
    assert_eq!(cluster![kept].preflight("--release app").exit_code(), 0);
}

#[test]
fn an_uninstall_that_may_have_removed_the_type_itself_has_its_time() {
    let record = record("uninstalling", &[&gadget()]).written_by("Helm", 1);
    assert_eq!(cluster![record].run("--release app").exit_code(), 0);
}

/// A chart whose webhook checks the delete of the chart's own ConfigMap.
fn guarded_chart(is_by_helm_4: bool) -> Cluster {
    let [service, pod] = backend("guard");
    let listed = [
        service,
        config_map("settings"),
        webhook("guard", "DELETE", "configmaps"),
    ];
    let listed = listed.map(installed);
    let record = record("deployed", &listed.each_ref())
        .set("/record/manifest/0/namespace", BACKENDS)
        .set("/record/byHelm4", is_by_helm_4);
    cluster![record, listed, pod]
}

#[test]
fn helm_3_deletes_a_webhooks_service_before_what_it_guards() {
    let cluster = guarded_chart(false);
    let report = cluster.preflight("--release app");
    let targets = [
        "would-finish Service/guard",
        "may-hang ConfigMap/settings",
        "would-finish ValidatingWebhookConfiguration/guard",
    ];
    assert_eq!(report.targets(), targets);
    assert_eq!(
        report.causes(),
        ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
    );
    let order = [
        "kubectl delete validatingwebhookconfiguration.admissionregistration.k8s.io/guard \
         --ignore-not-found",
        "helm uninstall app -n shop",
    ];
    assert_eq!(report.order(), order);
    let teardown = cluster.run("--teardown --release app --dry-run=client");
    assert_eq!(
        teardown.stages(),
        ["1 delete ValidatingWebhookConfiguration/guard"]
    );
}

#[test]
fn helm_4_deletes_a_webhook_first() {
    let cluster = guarded_chart(true);
    assert_eq!(cluster.preflight("--release app").exit_code(), 0);
    let teardown = cluster.run("--teardown --release app --dry-run=client");
    assert_eq!((teardown.stages().len(), teardown.exit_code()), (0, 0));
}

#[test]
fn a_charts_dead_webhook_has_to_go_before_helm_3_runs() {
    let [_, pod] = backend("guard");
    let cluster = guarded_chart(false).without(&[&pod]).refusing(
        Verb::Delete,
        "configmaps",
        Refusal::webhook_is_down("guard"),
    );
    let targets = cluster.preflight("--release app").targets();
    assert_eq!(targets[1], "would-hang ConfigMap/settings");
    let stages = cluster
        .run("--teardown --release app --dry-run=client")
        .stages();
    let unregisters = |step: &String| step.ends_with("ValidatingWebhookConfiguration/guard");
    assert!(stages.iter().any(unregisters), "{stages:?}");
}

#[test]
fn a_failed_hook_that_helm_does_not_replace_has_to_be_deleted() {
    const DELETE: &str = "kubectl delete job.batch/drain -n shop --ignore-not-found";
    let failed = job(HOUR).condition("Failed", "True", "");
    let record = with_hook(record("uninstalling", &[]), &failed, Some(HOUR));
    let cluster = cluster![record.clone(), failed.clone()];
    assert!(!cluster.output("--release app").contains(DELETE));
    let cluster = cluster.with(record.set("/record/hooks/0/replaces", false));
    assert!(cluster.output("--release app").trim_end().ends_with(DELETE));
    let spared = cluster.with(failed.labelled("why-stuck/protect", "true"));
    assert!(!spared.output("--release app -v 1").contains(DELETE));
}

#[test]
fn helm_3_cannot_create_a_hook_that_an_earlier_run_has_left() {
    let done = job(DAY).condition("Complete", "True", "");
    let settings = installed(config_map("settings"));
    let record = with_hook(record("deployed", &[&settings]), &done, None);
    let record = record.set("/record/hooks/0/replaces", false);
    let cluster = cluster![record.clone(), settings, done];
    assert_eq!(
        cluster.preflight("--release app").causes(),
        ["hook-not-finishing Job/drain"]
    );
    let by_helm_4 = cluster.with(record.set("/record/byHelm4", true));
    assert_eq!(by_helm_4.preflight("--release app").exit_code(), 0);
}
