//! States, exit codes, searches without a target, and the flags that bear on a verdict.

use super::builder::*;
use super::harness::Files;

#[test]
fn an_absent_target_is_gone_and_an_unreadable_one_is_unknown() {
    let (gone, unread) = (
        cluster![].run("secret/a"),
        cluster![].forbidding("secrets").run("secret/a"),
    );
    assert_eq!((gone.state(), gone.exit_code()), ("gone", 0));
    assert_eq!((unread.state(), unread.exit_code()), ("unknown", 3));
    assert_eq!(cluster![].preflight("secret/a").state(), "gone");
}

#[test]
fn a_live_target_is_not_being_deleted() {
    let report = cluster![widget("a")].run("widget/a");
    assert_eq!((report.state(), report.exit_code()), ("live", 0));
    assert_eq!(report.causes(), ["deletion-not-requested Widget/a"]);
}

#[test]
fn stuck_after_says_how_long_a_healthy_controller_may_take() {
    let state = |age, flags: &str| {
        cluster![operator(), widget("a").deleted_ago(age)]
            .run(&format!("widget/a {flags}"))
            .state()
            .to_owned()
    };
    assert_eq!([state(119, ""), state(120, "")], ["terminating", "stuck"]);
    assert_eq!(
        [
            state(5, "--stuck-after 0s"),
            state(HOUR, "--stuck-after 2h")
        ],
        ["stuck", "terminating"]
    );
}

#[test]
fn a_young_deletion_that_may_still_win_its_race_is_not_stuck() {
    let (a, b) = (
        config_map("a").held_by(FOREGROUND).deleted_ago(1),
        config_map("b"),
    );
    assert_eq!(
        cluster![a.clone().owned_by(&b), b.owned_by(&a)]
            .run("cm/a")
            .state(),
        "terminating"
    );
}

#[test]
fn a_search_lists_the_topmost_stuck_objects_of_its_scope() {
    let owner = config_map("owner").deleted_in_foreground();
    let young = config_map("young").held_by(FOREGROUND).deleted_ago(5);
    let away = [
        namespace("away").deleted(),
        widget("b").within("away").deleted(),
    ];
    let cluster = cluster![
        widget("a").owned_by(&owner).deleted(),
        owner,
        young,
        away,
        secret("fine")
    ];
    assert_eq!(cluster.run("").targets(), ["stuck ConfigMap/owner"]);
    assert_eq!(cluster.run("").terminating(), ["ConfigMap/young"]);
    assert_eq!(
        cluster.run("-A").targets(),
        ["stuck ConfigMap/owner", "stuck Namespace/away"]
    );
}

#[test]
fn a_search_with_a_gap_is_not_clear_unless_the_gap_is_allowed() {
    let cluster = cluster![config_map("a")].forbidding("secrets");
    let exit_codes =
        ["", "--allow-gaps", "--exclude secrets"].map(|flags| cluster.run(flags).exit_code());
    assert_eq!(exit_codes, [3, 0, 0]);
    assert_eq!(cluster![config_map("a")].run("-A").exit_code(), 0);
}

#[test]
fn an_ignored_cause_or_an_excluded_type_leaves_the_verdict() {
    let cluster = cluster![namespace(SHOP).deleted(), widget("a").deleted()];
    for flags in ["--ignore controller-missing", "--exclude widgets"] {
        let report = cluster.run(&format!("ns/shop {flags}"));
        assert_eq!(
            (report.exit_code(), &report.json["targets"][0]["ignored"]),
            (0, &json!(true))
        );
    }
    assert_eq!(cluster.run("ns/shop --ignore in-use").exit_code(), 1);
}

#[test]
fn exclude_refuses_what_is_no_type() {
    let cluster = cluster![widget("a").deleted()];
    for mode in [
        "-A",
        "-A --fix --force",
        "ns/shop --preflight",
        "ns/shop --teardown",
    ] {
        let refusal = |word| cluster.output(&format!("{mode} --exclude secrets,{word}"));
        for word in [
            "ns/pr-101",
            "qa-101",
            "nonsense",
            "widgets.other.example",
            "",
        ] {
            assert!(
                refusal(word).starts_with("error: --exclude takes types"),
                "{mode} {word}"
            );
        }
        assert!(refusal("ns/pr-101").ends_with("--except ns/pr-101"));
    }
}

#[test]
fn a_run_that_only_reads_may_exclude_a_type_that_discovery_could_have_missed() {
    let cluster = cluster![config_map("a")].stale_api("bolt.example/v1");
    let files = Files::holding(&cluster.objects());
    let is_refused = |flags: String| {
        cluster
            .output(&flags)
            .starts_with("error: --exclude takes types")
    };
    for word in [
        "sprockets",
        "sprockets.bolt.example",
        "Sprocket.v1.bolt.example",
    ] {
        assert!(!is_refused(format!("-A --exclude {word}")), "{word}");
        assert!(is_refused(format!("-A --fix --exclude {word}")), "{word}");
        assert!(
            files.output(&format!("-A --exclude {word}")).is_ok(),
            "{word}"
        );
    }
    for word in ["ns/shop", "two_words", "secrts"] {
        assert!(is_refused(format!("-A --exclude {word}")), "{word}");
        assert!(
            files.output(&format!("-A --exclude {word}")).is_err(),
            "{word}"
        );
    }
    assert!(is_refused(
        "-A --exclude sprockets.other.example".to_owned()
    ));
}

#[test]
fn ignoring_an_unknown_controller_also_takes_away_its_gap() {
    let cluster = cluster![config_map("a").held_by("acme.gke.io/cleanup")];
    assert_eq!(
        cluster
            .preflight("cm/a --ignore controller-unknown")
            .exit_code(),
        0
    );
}

#[test]
fn an_audit_lists_what_would_hold_a_deletion_but_no_claim_in_use() {
    let owner = config_map("owner");
    let cluster = cluster![
        widget("a"),
        secret("b").owned_by(&owner).unresolvably(),
        owner,
        [claim("data"), pod("web").mounting("data")],
        [
            webhook("guard", "DELETE", "secrets"),
            webhook("harmless", "CREATE", "secrets")
        ],
        api_service("things").failing(),
    ];
    let causes = [
        "apiservice-unavailable APIService/v1.things.example",
        "owner-ref-unresolvable Secret/b",
        "webhook-unreachable ValidatingWebhookConfiguration/guard likely",
        "controller-missing Widget/a",
    ];
    assert_eq!(cluster.preflight("-A").causes(), causes);
    assert_eq!(cluster.preflight("-n away").causes(), causes[..1]);
}

#[test]
fn a_simple_question_sweeps_nothing() {
    let report = cluster![operator(), widget("a").deleted()].run("widget/a");
    assert_eq!(
        report.reads("list configmaps") + report.reads("list secrets"),
        0
    );
}
