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
fn what_another_release_has_taken_over_is_a_target_only_of_a_prediction() {
    let taken = of_release(config_map("taken"), "other", SHOP);
    let cluster = cluster![record("deployed", &[&taken]), taken];
    assert_eq!(cluster.run("--release app").targets(), NONE);
    let report = cluster.preflight("--release app");
    assert_eq!(report.would_delete(), ["ConfigMap/taken"]);
    assert!(notes(&report, "configmap/taken"));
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
    assert!(error("--release app cm/a").contains("cannot be used with"));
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
