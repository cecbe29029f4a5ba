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
    hanging()
        .with(guard())
        .refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard"))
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
    assert_eq!(
        behind_a_dead_webhook().version(27).run("ns/shop").levels(),
        ["manual"]
    );
}

#[test]
fn a_webhook_whose_service_is_only_down_is_left_to_a_person() {
    let report = behind_a_dead_webhook()
        .with(service("guard"))
        .run("ns/shop");
    assert_eq!(report.causes(), [UNREACHABLE]);
    assert_eq!(report.levels(), ["manual"]);
}

#[test]
fn a_webhook_is_met_only_where_its_rules_and_selectors_match() {
    let with =
        |field: &str, value: Value| is_met(guard().set(&format!("/webhooks/0/{field}"), value));
    assert!(is_met(guard()) && is_met(webhook("guard", "*", "*")));
    assert!(
        !is_met(webhook("guard", "CREATE", "secrets"))
            && !is_met(webhook("guard", "DELETE", "pods"))
    );
    assert!(!is_met(webhook("guard", "DELETE", "secrets/status")));
    assert!(!with("failurePolicy", json!("Ignore")));
    assert!(!with("rules/0/apiGroups", json!(["apps"])));
    assert!(!with("rules/0/scope", json!("Cluster")) && with("rules/0/scope", json!("Namespaced")));
    assert!(with("objectSelector/matchLabels/tier", json!("db")));
    assert!(!with("objectSelector/matchLabels/tier", json!("web")));
    assert!(with(
        "namespaceSelector/matchLabels/kubernetes.io~1metadata.name",
        json!(SHOP)
    ));
    assert!(!with(
        "namespaceSelector/matchLabels/kubernetes.io~1metadata.name",
        json!("away")
    ));
}

#[test]
fn a_rules_versions_count_only_if_the_match_is_exact() {
    let other_version = guard().set("/webhooks/0/rules/0/apiVersions", json!(["v2"]));
    assert!(is_met(other_version.clone()));
    assert!(!is_met(
        other_version.set("/webhooks/0/matchPolicy", "Exact")
    ));
}

#[test]
fn no_webhook_guards_a_webhook_configuration() {
    let report = cluster![webhook("guard", "*", "*")]
        .preflight("validatingwebhookconfiguration/guard --no-probe");
    assert_eq!(report.state(), "would-finish");
}

#[test]
fn a_backend_is_up_by_a_ready_pod_a_ready_endpoint_or_an_external_name() {
    let slice = object("discovery.k8s.io/v1", "EndpointSlice", "guard-1").within(BACKENDS);
    let slice = slice.labelled("kubernetes.io/service-name", "guard");
    let endpoint = |ready: bool| {
        slice
            .clone()
            .push("/endpoints", json!({"conditions": {"ready": ready}}))
    };
    let hangs = |backend: Cluster| {
        backend
            .with([guard(), secret("a")])
            .preflight("secret/a --no-probe")
            .exit_code()
            == 1
    };
    assert!(
        !hangs(cluster![backend("guard")]) && !hangs(cluster![service("guard"), endpoint(true)])
    );
    assert!(!hangs(cluster![
        service("guard").set("/spec/type", "ExternalName")
    ]));
    assert!(hangs(cluster![service("guard"), endpoint(false)]));
}

#[test]
fn a_dry_run_that_passes_clears_a_webhook_that_looks_dead() {
    let cluster = cluster![guard(), secret("a")];
    assert_eq!(cluster.preflight("secret/a").state(), "would-finish");
    assert_eq!(
        cluster.preflight("secret/a --no-probe").causes(),
        [format!("{UNREACHABLE} likely")]
    );
}

#[test]
fn a_second_dead_webhook_is_found_though_a_dry_run_names_only_the_first() {
    let report = behind_a_dead_webhook()
        .with(webhook("second", "DELETE", "secrets"))
        .run("ns/shop");
    assert_eq!(
        report.causes(),
        [
            UNREACHABLE,
            "webhook-unreachable ValidatingWebhookConfiguration/second likely"
        ]
    );
}

#[test]
fn a_backend_that_goes_with_the_namespace_is_a_race_until_pods_go_first() {
    let cluster = cluster![
        webhook("guard", "DELETE", "configmaps"),
        backend("guard"),
        config_map("a").within(BACKENDS)
    ];
    let [before, after] =
        [32, 33].map(|minor| cluster.clone().version(minor).preflight("ns/backends"));
    assert_eq!(
        (before.state(), before.races()),
        ("may-hang", vec!["backend"])
    );
    assert_eq!(after.state(), "would-hang");
    assert_eq!([before.causes(), after.causes()], [[UNREACHABLE]; 2]);
}

#[test]
fn a_webhook_that_is_deleted_first_is_out_of_the_way() {
    let cluster = cluster![guard(), secret("a")].refusing(
        Verb::Delete,
        "secrets",
        Refusal::webhook_is_down("guard"),
    );
    assert_eq!(cluster.preflight("secret/a").causes(), [UNREACHABLE]);
    assert_eq!(
        cluster
            .preflight("validatingwebhookconfiguration/guard secret/a")
            .exit_code(),
        0
    );
}

#[test]
fn a_live_webhook_that_refuses_is_somebodys_decision() {
    let cluster = cluster![guard(), backend("guard"), secret("a")];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::by_webhook("guard"));
    assert_eq!(cluster.preflight("secret/a").causes(), [DENIED]);
    assert_eq!(cluster.preflight("secret/a").levels(), ["manual"]);
    // The namespace controller may fare better than the caller did.
    assert_eq!(
        cluster.preflight("ns/shop").causes(),
        [format!("{DENIED} likely")]
    );
}

#[test]
fn a_policy_that_refuses_is_named_with_the_one_object_that_it_refuses() {
    let cluster = cluster![
        policy("keep", "DELETE", "secrets", "false"),
        secret("a"),
        secret("b"),
        secret("c")
    ];
    let report = cluster
        .refusing(Verb::Delete, "secrets/b", Refusal::by_policy("keep"))
        .preflight("ns/shop");
    assert_eq!(
        report.causes(),
        ["admission-denied ValidatingAdmissionPolicy/keep likely"]
    );
    assert_eq!(report.path(), ["Namespace/shop", "Secret/b"]);
}

#[test]
fn a_policy_counts_only_where_a_binding_denies() {
    let [policy, binding] = policy("keep", "DELETE", "secrets", "false");
    let dry_runs = |binding| {
        cluster![policy.clone(), binding, secret("a")]
            .preflight("secret/a")
            .reads("dry-run")
    };
    assert_eq!(dry_runs(binding.clone()), 1);
    assert_eq!(
        dry_runs(binding.clone().set("/spec/validationActions/0", "Warn")),
        0
    );
    assert_eq!(
        dry_runs(binding.set("/spec/matchResources/objectSelector/matchLabels/tier", "db")),
        0
    );
}

#[test]
fn a_policy_that_may_exempt_controllers_is_a_gap_and_no_cause() {
    let exempting = policy(
        "keep",
        "DELETE",
        "secrets",
        "request.userInfo.username.matches('^system:')",
    );
    let cluster = cluster![exempting, secret("a")].refusing(
        Verb::Delete,
        "secrets",
        Refusal::by_policy("keep"),
    );
    let report = cluster.preflight("ns/shop");
    assert_eq!((report.state(), report.exit_code()), ("unknown", 3));
    assert_eq!(cluster.preflight("secret/a").state(), "would-hang");
}

#[test]
fn plain_cel_is_judged_for_the_user_that_sends_the_request() {
    let account = object("v1", "ServiceAccount", "namespace-controller").within("kube-system");
    let state = |expression: &str, account: Option<&Manifest>| {
        let policy = policy(
            "keep",
            "DELETE",
            "secrets",
            &format!("request.userInfo.username{expression}"),
        );
        let cluster = cluster![policy, secret("a"), account.cloned()];
        cluster
            .refusing(Verb::Delete, "secrets", Refusal::by_policy("keep"))
            .preflight("ns/shop")
            .state()
            .to_owned()
    };
    assert_eq!(state(".startsWith('system:')", None), "would-finish");
    assert_eq!(
        state(
            ".startsWith('system:serviceaccount:kube-system:')",
            Some(&account)
        ),
        "would-finish"
    );
    assert_eq!(
        state(".startsWith('system:serviceaccount:kube-system:')", None),
        "would-hang"
    );
    assert_eq!(
        state(
            " == 'system:serviceaccount:kube-system:generic-garbage-collector'",
            Some(&account)
        ),
        "would-hang"
    );
}

#[test]
fn a_dead_webhook_that_exempts_controllers_holds_no_namespace() {
    let condition =
        json!({"name": "people", "expression": "!request.userInfo.username.startsWith('system:')"});
    let cluster = cluster![
        guard().push("/webhooks/0/matchConditions", condition),
        secret("a")
    ];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::webhook_is_down("guard"));
    assert_eq!(cluster.preflight("ns/shop").state(), "would-finish");
    assert_eq!(cluster.preflight("secret/a").causes(), [UNREACHABLE]);
}

#[test]
fn a_policy_that_lets_only_the_caller_through_is_foreseen() {
    let cluster = cluster![
        policy(
            "keep",
            "DELETE",
            "secrets",
            "request.userInfo.username == 'me'"
        ),
        secret("a")
    ];
    assert_eq!(
        cluster.preflight("ns/shop").causes(),
        ["admission-denied ValidatingAdmissionPolicy/keep likely"]
    );
    assert_eq!(cluster.preflight("secret/a").state(), "would-finish");
}

#[test]
fn the_namespaces_own_complaint_outweighs_a_dry_run_that_passes() {
    let complaint = Refusal::by_webhook("guard").message;
    let namespace =
        namespace(SHOP)
            .deleted()
            .condition("NamespaceDeletionContentFailure", "True", &complaint);
    let report = cluster![namespace, secret("a"), guard(), backend("guard")].run("ns/shop");
    assert_eq!(report.causes(), [format!("{DENIED} likely")]);
}

#[test]
fn a_webhook_can_stop_a_healthy_controller_from_letting_go() {
    let cluster = cluster![
        operator(),
        widget("a").deleted(),
        webhook("guard", "UPDATE", "widgets")
    ];
    let report = cluster
        .refusing(Verb::Update, "widgets", Refusal::webhook_is_down("guard"))
        .run("widget/a");
    assert_eq!(report.causes(), [UNREACHABLE]);
}

#[test]
fn a_webhook_behind_a_missing_controller_is_latent() {
    let cluster = cluster![widget("a").deleted(), webhook("guard", "UPDATE", "widgets")];
    let report = cluster
        .refusing(Verb::Update, "widgets", Refusal::webhook_is_down("guard"))
        .run("widget/a");
    assert_eq!(
        report.causes(),
        [
            "controller-missing Widget/a".to_owned(),
            format!("{UNREACHABLE} latent")
        ]
    );
}

#[test]
fn the_collectors_and_the_protection_controllers_writes_meet_admission() {
    let orphaning = config_map("owner").held_by("orphan").deleted();
    let cases = [
        (
            cluster![config_map("owner").deleted_in_foreground()],
            "cm/owner",
            "configmaps",
        ),
        (cluster![orphaning.clone()], "cm/owner", "configmaps"),
        (
            cluster![secret("a").owned_by(&orphaning), orphaning],
            "cm/owner",
            "secrets",
        ),
        (
            cluster![claim("data").deleted()],
            "pvc/data",
            "persistentvolumeclaims",
        ),
    ];
    for (cluster, target, plural) in cases {
        let cluster = cluster.with(webhook("guard", "UPDATE", plural));
        let report = cluster
            .refusing(Verb::Update, plural, Refusal::webhook_is_down("guard"))
            .run(target);
        assert_eq!(report.causes(), [UNREACHABLE], "{plural}");
    }
}

#[test]
fn a_refusal_that_names_no_webhook_is_a_rejected_update() {
    let invalid = Refusal::new(422, "spec.size: must be positive");
    let cluster =
        cluster![operator(), widget("a").deleted()].refusing(Verb::Update, "widgets", invalid);
    let report = cluster.run("widget/a");
    assert_eq!(report.causes(), ["update-rejected Widget/a"]);
    assert!(report.quotes("must be positive"));

    let spoiler =
        webhook("guard", "UPDATE", "widgets").set("/kind", "MutatingWebhookConfiguration");
    let report = cluster.with(spoiler).with(backend("guard")).run("widget/a");
    assert_eq!(
        report.causes(),
        ["admission-denied MutatingWebhookConfiguration/guard likely"]
    );
}

#[test]
fn without_a_dry_run_a_live_webhook_is_a_suspect_or_a_gap() {
    let owner = config_map("owner");
    let cluster = cluster![
        guard(),
        backend("guard"),
        secret("a").owned_by(&owner),
        owner.clone()
    ];
    let cluster = cluster.refusing(Verb::Delete, "secrets", Refusal::forbidden("secrets"));
    assert_eq!(cluster.preflight("ns/shop").state(), "unknown");
    let report = cluster.with(owner.deleted_in_foreground()).run("cm/owner");
    assert_eq!(report.causes(), [format!("{DENIED} likely")]);
}

#[test]
fn an_unreadable_configuration_goes_by_the_name_in_the_refusal() {
    let report = behind_a_dead_webhook()
        .forbidding("validatingwebhookconfigurations")
        .run("ns/shop");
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
    let cluster = cluster![
        api_service("things"),
        backend("things"),
        webhook("guard", "*", "*"),
        backend("guard")
    ];
    assert_eq!(cluster.with(thing).preflight("thing/a").reads("dry-run"), 0);
}

#[test]
fn a_namespace_meets_a_namespace_selector_by_its_own_labels() {
    let guard = webhook("guard", "DELETE", "namespaces")
        .set("/webhooks/0/namespaceSelector/matchLabels/tier", "db");
    let state = |tier| {
        let cluster = cluster![guard.clone(), namespace(SHOP).labelled("tier", tier)];
        cluster.preflight("ns/shop --no-probe").state().to_owned()
    };
    assert_eq!([state("db"), state("web")], ["would-hang", "would-finish"]);
}

#[test]
fn a_dry_run_that_fails_in_conversion_blames_the_converter() {
    let failure = Refusal::new(500, "conversion webhook for widgets failed: no endpoints");
    let cluster = cluster![crd("Widget"), operator(), widget("a").deleted()].refusing(
        Verb::Update,
        "widgets",
        failure,
    );
    let cause = "conversion-webhook-unreachable CustomResourceDefinition/widgets.acme.example";
    assert_eq!(cluster.run("widget/a").causes(), [cause]);
}

#[test]
fn an_update_that_a_live_object_is_refused_may_pass_once_it_is_deleted() {
    let cluster = cluster![
        operator(),
        widget("a"),
        webhook("guard", "UPDATE", "widgets"),
        backend("guard")
    ];
    let cluster = cluster.refusing(
        Verb::Update,
        "widgets",
        Refusal::new(422, "spec.size: must be positive"),
    );
    assert_eq!(cluster.preflight("widget/a").state(), "would-finish");
}

#[test]
fn a_dry_run_that_meets_a_conflict_is_no_gap() {
    let cluster = cluster![
        operator(),
        widget("a"),
        webhook("guard", "UPDATE", "widgets"),
        backend("guard")
    ];
    let state = |status| {
        let cluster =
            cluster
                .clone()
                .refusing(Verb::Update, "widgets", Refusal::new(status, "try again"));
        cluster.preflight("widget/a").state().to_owned()
    };
    assert_eq!([state(409), state(503)], ["would-finish", "unknown"]);
}

#[test]
fn a_policy_that_tells_callers_apart_is_suspected_though_a_dry_run_passes() {
    let owner = config_map("owner").deleted_in_foreground();
    let only_admins = policy(
        "keep",
        "DELETE",
        "secrets",
        "'admins' in request.userInfo.groups",
    );
    let report = cluster![only_admins, secret("a").owned_by(&owner), owner].run("cm/owner");
    assert_eq!(
        report.causes(),
        ["admission-denied ValidatingAdmissionPolicy/keep likely"]
    );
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
fn a_backend_is_lost_only_with_both_its_service_and_its_pods() {
    let cluster = cluster![
        webhook("guard", "UPDATE", "widgets"),
        backend("guard"),
        operator()
    ];
    let cluster = cluster.with(widget("a").within(BACKENDS));
    let cases = [
        ("svc/guard pod/guard", &["force", "manual"][..]),
        ("svc/guard", &["manual"]),
        ("pod/guard", &["manual"]),
    ];
    for (parts, levels) in cases {
        let report = cluster.preflight(&format!("{parts} widget/a -n backends"));
        assert_eq!(report.causes(), [UNREACHABLE]);
        assert_eq!(report.levels(), levels, "{parts}");
    }
}

#[test]
fn a_webhook_is_not_bypassed_while_a_workload_of_it_stays() {
    let deployment = |name| {
        object("apps/v1", "Deployment", name)
            .within(BACKENDS)
            .set("/spec/replicas", 0)
    };
    let released = |object: Manifest, release| {
        object
            .annotated("meta.helm.sh/release-name", release)
            .annotated("meta.helm.sh/release-namespace", BACKENDS)
    };
    let cluster = behind_a_dead_webhook().with(released(guard(), "law").labelled("app", "keeper"));
    let may_bypass = |cluster: Cluster| cluster.run("ns/shop").levels().contains(&"force");
    for own in [
        deployment("guard-manager"),
        deployment("a").labelled("app", "keeper"),
        released(deployment("a"), "law"),
    ] {
        assert!(!may_bypass(cluster.clone().with(own.clone())));
        assert!(may_bypass(
            cluster.clone().with(own.held_by(CLEANUP).deleted())
        ));
    }
    let cluster = cluster.with(released(deployment("guardian"), "other"));
    assert!(may_bypass(cluster.clone()));
    assert!(!may_bypass(cluster.forbidding("statefulsets")));
}

fn keeper() -> Manifest {
    webhook("keeper", "UPDATE", "persistentvolumeclaims")
        .set("/kind", "MutatingWebhookConfiguration")
}

#[test]
fn an_answer_that_still_has_the_finalizer_is_a_refusal() {
    let cause = "admission-denied MutatingWebhookConfiguration/keeper";
    let cluster = cluster![keeper(), backend("keeper"), claim("data")];
    assert_eq!(cluster.preflight("pvc/data").state(), "would-finish");
    let cluster = cluster.restoring(CLAIM_PROTECTION);
    assert_eq!(
        cluster.preflight("pvc/data").causes(),
        [format!("{cause} likely")]
    );
    assert_eq!(
        cluster
            .with(claim("data").deleted())
            .run("pvc/data")
            .causes(),
        [cause]
    );
}

#[test]
fn parameters_that_go_with_the_namespace_are_a_race() {
    let [policy, binding] = policy("limits", "UPDATE", "widgets", "has(params.data.most)");
    let policy = policy.set(
        "/spec/paramKind",
        json!({"apiVersion": "v1", "kind": "ConfigMap"}),
    );
    let preflight = |reference: Value| {
        let parameters = [config_map("limits"), config_map("limits").within("away")];
        let binding = binding.clone().set("/spec/paramRef", reference);
        cluster![policy.clone(), binding, parameters, operator(), widget("a")].preflight("ns/shop")
    };
    let report = preflight(json!({"name": "limits", "parameterNotFoundAction": "Deny"}));
    assert_eq!(
        (report.state(), report.races()),
        ("may-hang", vec!["prerequisite"])
    );
    assert_eq!(
        report.causes(),
        ["admission-denied ValidatingAdmissionPolicy/limits"]
    );
    assert_eq!(
        preflight(json!({"name": "limits", "parameterNotFoundAction": "Allow"})).state(),
        "would-finish"
    );
    let elsewhere =
        json!({"name": "limits", "namespace": "away", "parameterNotFoundAction": "Deny"});
    assert_eq!(preflight(elsewhere).state(), "would-finish");
}

#[test]
fn a_mutating_policy_is_named_for_what_it_refuses_or_undoes() {
    let mutating = policy("stamp", "*", "persistentvolumeclaims", "true").map(|object| {
        let kind = object.text("/kind").replace("Validating", "Mutating");
        object
            .set("/kind", kind)
            .set("/apiVersion", NEWER_ADMISSION)
    });
    let cluster = cluster![mutating, claim("data").deleted()];
    let refusal = Refusal::new(
        422,
        "data is forbidden: policy 'stamp' with binding 'stamp' denied request: no such key",
    );
    let refusing = cluster
        .clone()
        .refusing(Verb::Update, "persistentvolumeclaims", refusal);
    for cluster in [refusing, cluster.restoring(CLAIM_PROTECTION)] {
        assert_eq!(
            cluster.run("pvc/data").causes(),
            ["admission-denied MutatingAdmissionPolicy/stamp"]
        );
    }
}

#[test]
fn a_match_condition_that_fails_is_traced_to_its_webhook() {
    let asking = |name, expression| {
        webhook(name, "DELETE", "secrets").push(
            "/webhooks/0/matchConditions",
            json!({"expression": expression}),
        )
    };
    let refusal = Refusal::new(
        403,
        "secrets \"a\" is forbidden: expression 'object.locked' resulted in error: no such key",
    );
    let cluster = cluster![
        asking("fine", "true"),
        asking("guard", "object.locked"),
        backend("fine"),
        backend("guard")
    ];
    let report = cluster
        .with(secret("a"))
        .refusing(Verb::Delete, "secrets", refusal)
        .preflight("secret/a");
    assert_eq!(report.causes(), [DENIED]);
}

#[test]
fn from_1_37_a_hook_that_the_api_does_not_list_is_found_by_dry_run() {
    let cluster =
        cluster![secret("a")].refusing(Verb::Delete, "secrets", Refusal::by_policy("static"));
    assert_eq!(
        cluster
            .clone()
            .version(36)
            .preflight("secret/a")
            .reads("dry-run"),
        0
    );
    let report = cluster.version(37).preflight("secret/a");
    assert_eq!(
        report.causes(),
        ["admission-denied ValidatingAdmissionPolicy/static likely"]
    );
    assert!(report.cause()["remedies"][0]["command"].is_null());
}

#[test]
fn a_dry_run_that_is_turned_away_before_it_is_judged_is_a_gap() {
    let side_effects = Refusal::new(
        400,
        "admission webhook \"guard.example\" does not support dry run",
    );
    for refusal in [Refusal::new(403, "Forbidden"), side_effects] {
        let cluster = cluster![guard(), backend("guard"), secret("a")].refusing(
            Verb::Delete,
            "secrets",
            refusal,
        );
        let report = cluster.preflight("ns/shop");
        assert_eq!(
            (report.state(), report.gaps()),
            ("unknown", vec!["a dry run on secrets"])
        );
    }
}

#[test]
fn a_volume_is_marked_as_released_before_it_is_let_go() {
    let cluster = cluster![
        volume(&claim("data"), "Retain").deleted(),
        webhook("guard", "UPDATE", "*/status")
    ];
    let cluster = cluster.refusing(
        Verb::UpdateStatus,
        "persistentvolumes",
        Refusal::webhook_is_down("guard"),
    );
    assert_eq!(cluster.run("pv/pv-data").causes(), [UNREACHABLE]);
}

#[test]
fn a_webhook_that_spoils_every_update_is_foreseen() {
    let invalid = Refusal::new(422, "spec is immutable after creation");
    let cluster = cluster![keeper(), backend("keeper"), claim("data")];
    let report = cluster
        .refusing(Verb::Update, "persistentvolumeclaims", invalid)
        .preflight("pvc/data");
    assert_eq!(
        report.causes(),
        ["admission-denied MutatingWebhookConfiguration/keeper likely"]
    );
}

#[test]
fn a_webhook_also_stands_behind_a_finalizer_that_nobody_serves() {
    let cluster = cluster![
        secret("a").held_by(CLAIM_PROTECTION).deleted(),
        webhook("guard", "UPDATE", "secrets")
    ];
    let report = cluster
        .refusing(Verb::Update, "secrets", Refusal::webhook_is_down("guard"))
        .run("secret/a");
    assert_eq!(
        report.causes(),
        [
            "controller-missing Secret/a".to_owned(),
            format!("{UNREACHABLE} latent")
        ]
    );
}
