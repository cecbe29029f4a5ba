//! Webhooks and policies in the way of a request that a deletion needs.

use super::builder::*;

const UNREACHABLE: &str = "webhook-unreachable ValidatingWebhookConfiguration/guard";
const DENIED: &str = "admission-denied ValidatingWebhookConfiguration/guard";

fn guard() -> Manifest {
    webhook("guard", "DELETE", "secrets")
}

/// A namespace that hangs with one Secret left in it.
fn hanging() -> Cluster {
    cluster![namespace(SHOP).deleted(), secret("a")]
}

fn behind_a_dead_webhook() -> Cluster {
    hanging().with(guard()).refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard"))
}

/// Whether a webhook without a backend is found in the way, going by its rules alone.
fn is_met(webhook: Manifest) -> bool {
    let cluster = cluster![webhook, secret("a").labelled("tier", "db")];
    cluster.preflight("secret/a --no-probe").state() == "would-hang"
}

#[test]
fn a_webhook_whose_service_is_gone_can_be_bypassed_from_1_28() {
    let report = behind_a_dead_webhook().version(28).run("ns/shop");
    assert_eq!(report.causes(), [UNREACHABLE]);
    assert_eq!(report.path(), ["Namespace/shop", "Secret/a"]);
    assert_eq!(report.levels(), ["force", "manual"]);
    assert_eq!(behind_a_dead_webhook().version(27).run("ns/shop").levels(), ["manual"]);
}

#[test]
fn a_webhook_whose_service_is_only_down_is_left_to_a_person() {
    let report = behind_a_dead_webhook().with(service("guard")).run("ns/shop");
    assert_eq!(report.causes(), [UNREACHABLE]);
    assert_eq!(report.levels(), ["manual"]);
}

#[test]
fn a_webhook_is_met_only_where_its_rules_and_selectors_match() {
    let with = |field: &str, value: Value| is_met(guard().set(&format!("/webhooks/0/{field}"), value));
    assert!(is_met(guard()) && is_met(webhook("guard", "*", "*")));
    assert!(!is_met(webhook("guard", "CREATE", "secrets")) && !is_met(webhook("guard", "DELETE", "pods")));
    assert!(!is_met(webhook("guard", "DELETE", "secrets/status")));
    assert!(!with("failurePolicy", json!("Ignore")));
    assert!(!with("rules/0/apiGroups", json!(["apps"])));
    assert!(!with("rules/0/scope", json!("Cluster")) && with("rules/0/scope", json!("Namespaced")));
    assert!(with("objectSelector/matchLabels/tier", json!("db")));
    assert!(!with("objectSelector/matchLabels/tier", json!("web")));
    assert!(with("namespaceSelector/matchLabels/kubernetes.io~1metadata.name", json!(SHOP)));
    assert!(!with("namespaceSelector/matchLabels/kubernetes.io~1metadata.name", json!("away")));
}

#[test]
fn a_rules_versions_count_only_if_the_match_is_exact() {
    let other_version = guard().set("/webhooks/0/rules/0/apiVersions", json!(["v2"]));
    assert!(is_met(other_version.clone()));
    assert!(!is_met(other_version.set("/webhooks/0/matchPolicy", "Exact")));
}

#[test]
fn no_webhook_guards_a_webhook_configuration() {
    let report = cluster![webhook("guard", "*", "*")].preflight("validatingwebhookconfiguration/guard --no-probe");
    assert_eq!(report.state(), "would-finish");
}

#[test]
fn a_backend_is_up_by_a_ready_pod_a_ready_endpoint_or_an_external_name() {
    let slice = object("discovery.k8s.io/v1", "EndpointSlice", "guard-1").within(BACKENDS);
    let slice = slice.labelled("kubernetes.io/service-name", "guard");
    let endpoint = |ready: bool| slice.clone().push("/endpoints", json!({"conditions": {"ready": ready}}));
    let hangs =
        |backend: Cluster| backend.with([guard(), secret("a")]).preflight("secret/a --no-probe").exit_code() == 1;
    assert!(!hangs(cluster![backend("guard")]) && !hangs(cluster![service("guard"), endpoint(true)]));
    assert!(!hangs(cluster![service("guard").set("/spec/type", "ExternalName")]));
    assert!(hangs(cluster![service("guard"), endpoint(false)]));
}

#[test]
fn a_dry_run_that_passes_clears_a_webhook_that_looks_dead() {
    let cluster = cluster![guard(), secret("a")];
    assert_eq!(cluster.preflight("secret/a").state(), "would-finish");
    assert_eq!(cluster.preflight("secret/a --no-probe").causes(), [format!("{UNREACHABLE} likely")]);
}

#[test]
fn a_second_dead_webhook_is_found_though_a_dry_run_names_only_the_first() {
    let report = behind_a_dead_webhook().with(webhook("second", "DELETE", "secrets")).run("ns/shop");
    assert_eq!(report.causes(), [UNREACHABLE, "webhook-unreachable ValidatingWebhookConfiguration/second likely"]);
}

#[test]
fn a_backend_that_goes_with_the_namespace_is_a_race_until_pods_go_first() {
    let cluster =
        cluster![webhook("guard", "DELETE", "configmaps"), backend("guard"), config_map("a").within(BACKENDS)];
    let [before, after] = [32, 33].map(|minor| cluster.clone().version(minor).preflight("ns/backends"));
    assert_eq!((before.state(), before.races()), ("may-hang", vec!["backend"]));
    assert_eq!(after.state(), "would-hang");
    assert_eq!([before.causes(), after.causes()], [[UNREACHABLE]; 2]);
}

#[test]
fn a_webhook_that_is_deleted_first_is_out_of_the_way() {
    let cluster = cluster![guard(), secret("a")].refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard"));
    assert_eq!(cluster.preflight("secret/a").causes(), [UNREACHABLE]);
    assert_eq!(cluster.preflight("validatingwebhookconfiguration/guard secret/a").exit_code(), 0);
}

#[test]
fn a_live_webhook_that_refuses_is_somebodys_decision() {
    let cluster = cluster![guard(), backend("guard"), secret("a")];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::by_webhook("guard"));
    assert_eq!(cluster.preflight("secret/a").causes(), [DENIED]);
    assert_eq!(cluster.preflight("secret/a").levels(), ["manual"]);
    // The namespace controller may fare better than the caller did.
    assert_eq!(cluster.preflight("ns/shop").causes(), [format!("{DENIED} likely")]);
}

#[test]
fn a_policy_that_refuses_is_named_with_the_one_object_that_it_refuses() {
    let cluster = cluster![policy("keep", "DELETE", "secrets", "false"), secret("a"), secret("b"), secret("c")];
    let report = cluster.refusing(Verb::Delete, "secrets/b", Refusal::by_policy("keep")).preflight("ns/shop");
    assert_eq!(report.causes(), ["admission-denied ValidatingAdmissionPolicy/keep likely"]);
    assert_eq!(report.path(), ["Namespace/shop", "Secret/b"]);
}

#[test]
fn a_policy_counts_only_where_a_binding_denies() {
    let [policy, binding] = policy("keep", "DELETE", "secrets", "false");
    let dry_runs = |binding| cluster![policy.clone(), binding, secret("a")].preflight("secret/a").reads("dry-run");
    assert_eq!(dry_runs(binding.clone()), 1);
    assert_eq!(dry_runs(binding.clone().set("/spec/validationActions/0", "Warn")), 0);
    assert_eq!(dry_runs(binding.set("/spec/matchResources/objectSelector/matchLabels/tier", "db")), 0);
}

#[test]
fn a_policy_that_may_exempt_controllers_is_a_gap_and_no_cause() {
    let exempting = policy("keep", "DELETE", "secrets", "request.userInfo.username.startsWith('system:')");
    let cluster = cluster![exempting, secret("a")].refusing(Verb::Delete, "secrets", Refusal::by_policy("keep"));
    let report = cluster.preflight("ns/shop");
    assert_eq!((report.state(), report.exit_code()), ("unknown", 3));
    assert_eq!(cluster.preflight("secret/a").state(), "would-hang");
}

#[test]
fn the_namespaces_own_complaint_outweighs_a_dry_run_that_passes() {
    let complaint = Refusal::by_webhook("guard").message;
    let namespace = namespace(SHOP).deleted().condition("NamespaceDeletionContentFailure", "True", &complaint);
    let report = cluster![namespace, secret("a"), guard(), backend("guard")].run("ns/shop");
    assert_eq!(report.causes(), [format!("{DENIED} likely")]);
}

#[test]
fn a_webhook_can_stop_a_healthy_controller_from_letting_go() {
    let cluster = cluster![operator(), widget("a").deleted(), webhook("guard", "UPDATE", "widgets")];
    let report = cluster.refusing(Verb::Update, "widgets", Refusal::webhook_is_down("guard")).run("widget/a");
    assert_eq!(report.causes(), [UNREACHABLE]);
}

#[test]
fn a_webhook_behind_a_missing_controller_is_latent() {
    let cluster = cluster![widget("a").deleted(), webhook("guard", "UPDATE", "widgets")];
    let report = cluster.refusing(Verb::Update, "widgets", Refusal::webhook_is_down("guard")).run("widget/a");
    assert_eq!(report.causes(), ["controller-missing Widget/a".to_owned(), format!("{UNREACHABLE} latent")]);
}

#[test]
fn the_collectors_and_the_protection_controllers_writes_meet_admission() {
    let orphaning = config_map("owner").held_by("orphan").deleted();
    let cases = [
        (cluster![config_map("owner").deleted_in_foreground()], "cm/owner", "configmaps"),
        (cluster![orphaning.clone()], "cm/owner", "configmaps"),
        (cluster![secret("a").owned_by(&orphaning), orphaning], "cm/owner", "secrets"),
        (cluster![claim("data").deleted()], "pvc/data", "persistentvolumeclaims"),
    ];
    for (cluster, target, plural) in cases {
        let cluster = cluster.with(webhook("guard", "UPDATE", plural));
        let report = cluster.refusing(Verb::Update, plural, Refusal::webhook_is_down("guard")).run(target);
        assert_eq!(report.causes(), [UNREACHABLE], "{plural}");
    }
}

#[test]
fn a_refusal_that_names_no_webhook_is_a_rejected_update() {
    let invalid = Refusal::new(422, "spec.size: must be positive");
    let cluster = cluster![operator(), widget("a").deleted()].refusing(Verb::Update, "widgets", invalid);
    let report = cluster.run("widget/a");
    assert_eq!(report.causes(), ["update-rejected Widget/a"]);
    assert!(report.quotes("must be positive"));

    let spoiler = webhook("guard", "UPDATE", "widgets").set("/kind", "MutatingWebhookConfiguration");
    let report = cluster.with(spoiler).with(backend("guard")).run("widget/a");
    assert_eq!(report.causes(), ["admission-denied MutatingWebhookConfiguration/guard likely"]);
}

#[test]
fn without_a_dry_run_a_live_webhook_is_a_suspect_or_a_gap() {
    let owner = config_map("owner");
    let cluster = cluster![guard(), backend("guard"), secret("a").owned_by(&owner), owner.clone()];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::forbidden("secrets"));
    assert_eq!(cluster.preflight("ns/shop").state(), "unknown");
    let report = cluster.with(owner.deleted_in_foreground()).run("cm/owner");
    assert_eq!(report.causes(), [format!("{DENIED} likely")]);
}

#[test]
fn an_unreadable_configuration_goes_by_the_name_in_the_refusal() {
    let report = behind_a_dead_webhook().forbidding("validatingwebhookconfigurations").run("ns/shop");
    assert_eq!(report.causes(), [format!("{UNREACHABLE}.example likely")]);
    assert_eq!(report.levels(), ["manual"]);
}

#[test]
fn dry_runs_are_few_and_can_be_turned_off() {
    let cluster = behind_a_dead_webhook().with((0..100).map(|index| secret(&format!("s{index}"))));
    assert!((1..=4).contains(&cluster.run("ns/shop").reads("dry-run secrets")));
    assert_eq!(cluster.run("ns/shop --no-probe").reads("dry-run"), 0);
}

#[test]
fn no_dry_run_is_sent_to_an_aggregated_api() {
    let thing = object("things.example/v1", "Thing", "a");
    let cluster = cluster![api_service("things"), backend("things"), webhook("guard", "*", "*"), backend("guard")];
    assert_eq!(cluster.with(thing).preflight("thing/a").reads("dry-run"), 0);
}

#[test]
fn a_namespace_meets_a_namespace_selector_by_its_own_labels() {
    let guard = webhook("guard", "DELETE", "namespaces").set("/webhooks/0/namespaceSelector/matchLabels/tier", "db");
    let state = |tier| {
        let cluster = cluster![guard.clone(), namespace(SHOP).labelled("tier", tier)];
        cluster.preflight("ns/shop --no-probe").state().to_owned()
    };
    assert_eq!([state("db"), state("web")], ["would-hang", "would-finish"]);
}

#[test]
fn a_dry_run_that_fails_in_conversion_blames_the_converter() {
    let failure = Refusal::new(500, "conversion webhook for widgets failed: no endpoints");
    let cluster = cluster![crd("Widget"), operator(), widget("a").deleted()].refusing(Verb::Update, "widgets", failure);
    let cause = "conversion-webhook-unreachable CustomResourceDefinition/widgets.acme.example";
    assert_eq!(cluster.run("widget/a").causes(), [cause]);
}

#[test]
fn an_update_that_a_live_object_is_refused_may_pass_once_it_is_deleted() {
    let cluster = cluster![operator(), widget("a"), webhook("guard", "UPDATE", "widgets"), backend("guard")];
    let cluster = cluster.refusing(Verb::Update, "widgets", Refusal::new(422, "spec.size: must be positive"));
    assert_eq!(cluster.preflight("widget/a").state(), "would-finish");
}

#[test]
fn a_dry_run_that_meets_a_conflict_is_no_gap() {
    let cluster = cluster![operator(), widget("a"), webhook("guard", "UPDATE", "widgets"), backend("guard")];
    let state = |status| {
        let cluster = cluster.clone().refusing(Verb::Update, "widgets", Refusal::new(status, "try again"));
        cluster.preflight("widget/a").state().to_owned()
    };
    assert_eq!([state(409), state(503)], ["would-finish", "unknown"]);
}

#[test]
fn a_policy_that_tells_callers_apart_is_suspected_though_a_dry_run_passes() {
    let owner = config_map("owner").deleted_in_foreground();
    let only_admins = policy("keep", "DELETE", "secrets", "'admins' in request.userInfo.groups");
    let report = cluster![only_admins, secret("a").owned_by(&owner), owner].run("cm/owner");
    assert_eq!(report.causes(), ["admission-denied ValidatingAdmissionPolicy/keep likely"]);
}

#[test]
fn a_refused_object_among_more_than_can_be_tried_is_not_overlooked() {
    let crowd = (10..60).map(|index| secret(&format!("s{index}")));
    let cluster = cluster![crowd, policy("keep", "DELETE", "secrets", "false")];
    let cluster = cluster.refusing(Verb::Delete, "secrets/s59", Refusal::by_policy("keep"));
    assert_eq!(cluster.preflight("ns/shop").state(), "would-hang");
    assert_eq!(cluster.preflight("secret/s59").state(), "would-hang");
}

#[test]
fn a_backend_is_lost_with_its_service_and_only_down_without_its_pods() {
    let cluster = cluster![webhook("guard", "UPDATE", "widgets"), backend("guard"), operator()];
    let cluster = cluster.with(widget("a").within(BACKENDS));
    for (part, levels) in [("svc", &["force", "manual"][..]), ("pod", &["manual"])] {
        let report = cluster.preflight(&format!("{part}/guard widget/a -n backends"));
        assert_eq!(report.causes(), [UNREACHABLE]);
        assert_eq!(report.levels(), levels);
    }
}
