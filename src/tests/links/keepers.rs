//! Objects that are kept for another's clean-up, with no entry in the catalogue.

use super::*;

const PROTECTION: &str = "acme.example/protection";

fn acme() -> Vec<Manifest> {
    serving(operator(), &[GROUP, "", "rbac.authorization.k8s.io"])
}

fn login() -> Manifest {
    secret("login").held_by(PROTECTION)
}

fn user() -> Manifest {
    widget("a").set("/spec/auth/secretRef/name", "login")
}

#[test]
fn a_secret_that_is_kept_for_its_owner_is_path_and_the_owner_is_the_cause() {
    let owner = widget("a")
        .deleted()
        .condition("Ready", "False", "quota exceeded");
    let cluster = cluster![acme(), login().owned_by(&owner).deleted(), owner];
    for target in ["widget/a", "secret/login", "-A"] {
        let report = cluster.run(target);
        assert_eq!(
            causes(&report),
            ["controller-not-finishing Widget/a"],
            "{target}"
        );
        assert!(report.quotes("quota exceeded"));
    }
    let plan = cluster.plan("secret/login --force --all-finalizers");
    assert_eq!(
        plan.steps()[0],
        "planned override remove-finalizer Widget/a"
    );
}

#[test]
fn a_foreground_owner_and_what_is_kept_for_it_are_no_cycle() {
    let owner = widget("a").deleted_in_foreground();
    let report = cluster![acme(), login().owned_by(&owner).deleted(), owner].run("widget/a");
    assert_eq!(causes(&report), ["controller-not-finishing Widget/a"]);
}

#[test]
fn a_dependent_that_the_spec_names_is_kept_unless_one_of_the_two_says_otherwise() {
    let owner = widget("a").set("/spec/configRef/name", "config").deleted();
    let part = custom("Part", "config")
        .held_by(PROTECTION)
        .owned_by(&owner)
        .deleted();
    let blamed = |owner: &Manifest, part: &Manifest| {
        causes(&cluster![acme(), owner.clone(), part.clone()].run("widget/a"))
    };
    assert_eq!(blamed(&owner, &part), ["controller-not-finishing Widget/a"]);
    let waiting = owner
        .clone()
        .condition("Ready", "False", "waiting for the Part to go");
    assert_eq!(
        blamed(&waiting, &part),
        ["controller-not-finishing Part/config"]
    );
    let failing = part.push("/status/conditions", json!({"type": "Ready", "status": "False", "message": "delete failed", "lastTransitionTime": ago(60)}));
    assert_eq!(
        blamed(&owner, &failing),
        ["controller-not-finishing Part/config"]
    );
}

#[test]
fn where_the_direction_is_unknown_both_are_causes() {
    let complaint = json!({"type": "Ready", "status": "False", "message": "cannot reach the cloud", "lastTransitionTime": ago(60)});
    let owner = widget("a").deleted().push("/status/conditions", complaint);
    let part = custom("Part", "p")
        .held_by("gone.example/hold")
        .owned_by(&owner)
        .deleted();
    let report = cluster![operator(), owner, part].run("widget/a");
    assert_eq!(causes(&report).len(), 2);
    assert!(report.quotes("cannot reach the cloud"));
}

#[test]
fn a_protected_secret_outlives_the_clean_up_that_needs_it() {
    let cluster = cluster![acme(), user(), login()];
    assert_eq!(cluster.preflight("ns/shop").state(), "would-finish");
    let plan = cluster.run("--teardown --dry-run=client secret/login widget/a");
    assert_eq!(
        plan.stages(),
        ["1 delete Widget/a", "2 delete Secret/login"]
    );
    let unprotected = cluster![acme(), user(), secret("login")];
    assert_eq!(unprotected.preflight("ns/shop").state(), "may-hang");
}

#[test]
fn a_role_that_a_finalizer_protects_still_gives_its_rights() {
    let in_release = |object: Manifest| {
        object
            .annotated("meta.helm.sh/release-name", "r")
            .annotated("meta.helm.sh/release-namespace", SHOP)
    };
    let rule =
        json!({"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["*"], "verbs": ["*"]});
    let protect = |part: Manifest| match part.text("/kind") {
        "Role" => in_release(part.push("/rules", rule.clone()).held_by(PROTECTION)),
        "RoleBinding" => in_release(part.held_by(PROTECTION)),
        _ => part,
    };
    let cluster = cluster![
        operator().for_namespace(SHOP).into_iter().map(protect),
        in_release(widget("a"))
    ];
    assert_eq!(cluster.preflight("ns/shop").state(), "would-finish");
}

#[test]
fn a_guess_blames_a_live_user_only_once_the_deletion_is_overdue() {
    assert_eq!(
        cluster![acme(), user(), login()]
            .preflight("secret/login")
            .causes(),
        NONE
    );
    let report = cluster![acme(), user(), login().deleted()].run("secret/login");
    assert_eq!(report.causes(), ["in-use Widget/a likely"]);
}

#[test]
fn nothing_removes_the_finalizer_once_its_keeper_is_gone() {
    let cluster = cluster![acme(), widget("other")];
    let orphan = login().owned_by(&widget("a")).deleted();
    let report = cluster.clone().with(orphan).run("secret/login");
    assert_eq!(
        report.causes(),
        ["prerequisite-missing Secret/login likely"]
    );
    assert!(summary(&report).contains("the Widget a"));
    let report = cluster.with(login().deleted()).run("secret/login");
    assert_eq!(causes(&report), ["controller-not-finishing Secret/login"]);
}

#[test]
fn a_finalizer_that_names_a_gone_object_is_the_only_one_to_remove() {
    let run = |mark: &str, others: &[Manifest]| {
        cluster![
            operator(),
            widget("a").held_by(mark).deleted(),
            others.to_vec()
        ]
        .run("widget/a")
    };
    let report = run("acme.example/used-by-orders-db", &[]);
    assert_eq!(report.causes(), ["prerequisite-missing Widget/a likely"]);
    assert_eq!(
        report.cause()["finalizer"],
        "acme.example/used-by-orders-db"
    );
    assert_eq!(
        run("acme.example/used-by-orders-db", &[widget("orders-db")]).causes(),
        ["in-use Widget/orders-db likely"]
    );
    for mark in ["acme.example/used-by-pods", "acme.example/final-backup"] {
        assert_eq!(
            run(mark, &[]).cause()["code"],
            "controller-not-finishing",
            "{mark}"
        );
    }
}

#[test]
fn a_namesake_of_another_kind_is_no_keeper() {
    let other = widget("a").set("/spec/clusterRef/name", "login");
    let report = cluster![acme(), other, login().deleted()].run("secret/login");
    assert_eq!(causes(&report), ["controller-not-finishing Secret/login"]);
}

#[test]
fn a_charts_finalizer_has_lost_its_keeper_only_if_the_project_has_no_object_left() {
    let protected = login().written_by("helm", DAY).deleted();
    let blamed = |others: Vec<Manifest>| {
        causes(&cluster![acme(), crd("Widget"), protected.clone(), others].run("secret/login"))
    };
    assert_eq!(blamed(vec![]), ["prerequisite-missing Secret/login"]);
    assert_eq!(
        blamed(vec![widget("a").within("far")]),
        ["controller-not-finishing Secret/login"]
    );
    assert_eq!(
        blamed(vec![widget("a").deleted()]),
        ["controller-not-finishing Widget/a"]
    );
}

#[test]
fn a_name_in_a_finalizer_may_be_a_workloads() {
    let held = widget("a").held_by("acme.example/used-by-web").deleted();
    let report = cluster![operator(), held, object("apps/v1", "Deployment", "web")].run("widget/a");
    assert_eq!(report.cause()["code"], "controller-not-finishing");
}
