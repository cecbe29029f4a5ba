//! What would leak, be destroyed, break or take long, without holding a target.

use super::builder::*;

#[test]
fn a_dependent_that_would_stay_behind_is_a_warning() {
    let owner = config_map("owner");
    let cluster = cluster![widget("a").owned_by(&owner), owner];
    let report = cluster.preflight("cm/owner");
    assert_eq!((report.state(), report.exit_code()), ("would-finish", 0));
    assert_eq!(report.warnings(), ["controller-missing Widget/a"]);
    assert_eq!(report.may_delete(), ["Widget/a"]);
    assert_eq!(
        cluster.preflight("cm/owner --fail-on warning").exit_code(),
        1
    );
}

#[test]
fn a_volume_is_destroyed_unless_it_is_known_to_be_retained() {
    let bound = |policy| cluster![claim("data"), volume(&claim("data"), policy)];
    for cluster in [
        bound("Delete"),
        bound("Retain").forbidding("persistentvolumes"),
    ] {
        assert_eq!(
            cluster.preflight("ns/shop").warnings(),
            ["volume-destroyed PersistentVolumeClaim/data"]
        );
    }
    assert_eq!(bound("Retain").preflight("ns/shop").warnings(), NONE);
}

#[test]
fn a_long_grace_period_is_a_slow_deletion() {
    let pod = |name, grace: i64| pod(name).set("/spec/terminationGracePeriodSeconds", grace);
    let cluster = cluster![
        pod("slow", 121),
        pod("quick", 120),
        pod("done", HOUR).finished()
    ];
    assert_eq!(
        cluster.preflight("ns/shop").warnings(),
        ["slow-deletion Pod/slow"]
    );
}

#[test]
fn a_dependent_in_another_namespace_goes_by_surprise() {
    let owner = config_map("owner");
    let report =
        cluster![secret("stray").within("away").owned_by(&owner), owner].preflight("cm/owner");
    assert_eq!(report.warnings(), ["collected-by-surprise Secret/stray"]);
}

#[test]
fn an_audit_warns_of_a_reference_that_misses_its_living_owner() {
    let owner = config_map("owner");
    let wrong =
        |name, field, value: &str| secret(name).owned_by(&owner).reference_says(field, value);
    let cluster = cluster![
        wrong("a", "name", "other"),
        wrong("b", "uid", "old"),
        secret("c").owned_by(&owner)
    ];
    let warnings = cluster.with(owner).preflight("").warnings();
    assert_eq!(
        warnings,
        [
            "collected-by-surprise Secret/a",
            "collected-by-surprise Secret/b"
        ]
    );
}

#[test]
fn a_registration_that_stays_and_loses_its_backend_is_a_warning() {
    let registrations = [
        (
            webhook("guard", "DELETE", "secrets"),
            "ValidatingWebhookConfiguration/guard",
        ),
        (api_service("guard"), "APIService/v1.guard.example"),
        (
            crd("Widget").converted_by("guard"),
            "CustomResourceDefinition/widgets.acme.example",
        ),
    ];
    for (registration, name) in registrations {
        let report =
            cluster![registration, backend("guard")].preflight("svc/guard pod/guard -n backends");
        assert_eq!(report.warnings(), [format!("backend-removed {name}")]);
    }
}

#[test]
fn a_held_object_older_than_its_namespace_or_crd_is_a_warning() {
    for home in [namespace(SHOP), crd("Widget")] {
        let warnings = |home| {
            cluster![home, widget("a").deleted()]
                .run("widget/a")
                .warnings()
        };
        assert_eq!(warnings(home.clone()), NONE);
        assert_eq!(
            warnings(home.created_ago(HOUR)),
            ["older-than-its-home Widget/a"]
        );
    }
}

#[test]
fn a_temporary_change_of_a_fix_is_a_leftover() {
    let cluster = cluster![
        webhook("guard", "DELETE", "pods").bypassed_until(-HOUR),
        namespace(SHOP).temporary_until(HOUR)
    ];
    assert_eq!(
        cluster.run("-A").warnings(),
        [
            "leftover Namespace/shop",
            "leftover ValidatingWebhookConfiguration/guard"
        ]
    );
}

/// The namespace is Terminating, and a Pod on a lost node keeps the namespace controller from
/// deleting anything else.
fn sweep_held_by_a_pod() -> Cluster {
    cluster![
        namespace(SHOP).deleted(),
        node("lost").silent(),
        pod("web").on_node("lost").deleted()
    ]
}

fn first_warning(report: &Report) -> &str {
    report.json["targets"][0]["warnings"][0]["summary"]
        .as_str()
        .unwrap()
}

#[test]
fn a_diagnosis_foresees_that_the_sweep_takes_a_secret_which_a_clean_up_needs() {
    let needy = widget("a").set("/spec/auth/secretRef/name", "login");
    let cluster = sweep_held_by_a_pod()
        .with(operator())
        .with(needy)
        .with(secret("login"));
    for question in ["ns/shop", "-A"] {
        let report = cluster.run(&format!("{question} --context prod"));
        assert_eq!(
            report.causes(),
            sweep_held_by_a_pod().run(question).causes()
        );
        assert_eq!(report.warnings(), ["deletion-order Widget/a"]);
        let command =
            "`kubectl delete widget.acme.example/a -n shop --ignore-not-found --context prod`";
        assert!(
            first_warning(&report).contains("the Secret login")
                && first_warning(&report).ends_with(command)
        );
    }
}

#[test]
fn a_diagnosis_foresees_that_the_sweep_takes_the_controllers_rights() {
    let report = sweep_held_by_a_pod()
        .with(operator().for_namespace(SHOP))
        .with(widget("a"))
        .run("ns/shop");
    assert_eq!(report.warnings(), ["deletion-order Widget/a"]);
    assert!(
        first_warning(&report).contains("the RBAC of its controller, deployment/acme-operator")
    );
}

#[test]
fn a_clean_up_that_needs_nothing_in_the_namespace_or_is_a_cause_already_is_no_warning() {
    let cluster = sweep_held_by_a_pod()
        .with(widget("a"))
        .with(secret("login"));
    assert_eq!(
        cluster.clone().with(operator()).run("ns/shop").warnings(),
        NONE
    );
    let report = cluster.with(operator().within(SHOP)).run("ns/shop");
    assert!(
        report
            .causes()
            .contains(&"controller-missing Widget/a latent".to_owned())
    );
    assert_eq!(report.warnings(), NONE);
}
