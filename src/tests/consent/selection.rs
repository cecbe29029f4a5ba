//! The ways to choose targets: by age, by several releases, and by names that match nothing.

use super::*;

fn preview(name: &str, age: i64) -> Manifest {
    namespace(name).labelled("env", "preview").created_ago(age)
}

/// A deployed release with these objects, and its record.
pub fn release(name: &str, home: &str, objects: &[Manifest]) -> Vec<Manifest> {
    let record = record("deployed", &objects.iter().collect::<Vec<_>>());
    let record = record
        .set("/metadata/name", format!("record-{name}"))
        .within(home);
    let objects = objects
        .iter()
        .map(|object| of_release(object.clone(), name, home));
    objects.chain(record.labelled("name", name)).collect()
}

#[test]
fn only_what_is_known_to_be_old_is_a_target() {
    let undated = preview("undated", 0).set("/metadata/creationTimestamp", Value::Null);
    let cluster = cluster![
        preview("old", 7 * DAY),
        preview("young", 7 * DAY - 1),
        undated
    ];
    for targets in ["ns -l env=preview", "ns/old ns/young ns/undated"] {
        let asked = format!("{targets} --older-than 7d");
        assert_eq!(
            teardown(&cluster, &asked).stages(),
            ["1 delete Namespace/old"]
        );
        assert_eq!(cluster.run(&asked).targets(), ["live Namespace/old"]);
    }
    let stuck = cluster![
        widget("old").deleted(),
        widget("young").created_ago(DAY).deleted()
    ];
    assert_eq!(
        stuck.run("-A --older-than 2d").targets(),
        ["stuck Widget/old"]
    );
    assert!(
        stuck
            .output("-A --older-than 48h")
            .contains("--older-than 2d -A --fix")
    );
}

#[test]
fn nothing_becomes_a_target_by_growing_old_during_the_run() {
    let with = |age| {
        let settings = config_map("settings").created_ago(age);
        cluster![
            preview("old", 2 * DAY),
            preview("young", age),
            release("app", SHOP, &[settings])
        ]
    };
    let mut run = agreed(
        &with(HOUR),
        "ns -l env=preview --release app --older-than 1d --teardown",
    );
    let plan = run.replan(&with(2 * DAY));
    assert_eq!(
        Vec::from_iter(plan.targets.iter().map(|it| it.name.as_str())),
        ["old"]
    );
    assert!(!plan.ends_in_uninstall());
}

#[test]
fn releases_stand_beside_each_other_and_beside_other_targets() {
    let cluster = cluster![
        release("app", SHOP, &[config_map("a")]),
        release("books", "billing", &[config_map("b").within("billing")]),
        release("books", SHOP, &[config_map("decoy")]),
        config_map("extra"),
    ];
    let asked = "--release app --release billing/books cm/extra";
    assert_eq!(
        cluster.run(asked).targets(),
        [
            "live ConfigMap/a",
            "live ConfigMap/b",
            "live ConfigMap/extra"
        ]
    );
    let report = teardown(&cluster, asked);
    assert_eq!(report.stages(), ["1 delete ConfigMap/extra"]);
    assert_eq!(
        report.going("with-uninstall"),
        ["ConfigMap/b", "ConfigMap/a"]
    );
    let uninstalls = agreed(&cluster, &format!("{asked} --teardown"))
        .plan
        .uninstalls;
    assert_eq!(
        Vec::from_iter(uninstalls.iter().map(|command| command.render(&[]))),
        [
            "helm uninstall app -n shop",
            "helm uninstall books -n billing"
        ]
    );
    assert_eq!(report.json["releases"][1]["namespace"], "billing");
}

#[test]
fn a_printed_command_names_the_releases_and_the_default_namespace() {
    let stuck = widget("orders").within("billing").deleted();
    let cluster = cluster![
        release("books", "billing", &[stuck]),
        release("app", SHOP, &[config_map("a")])
    ];
    let printed = cluster.output("--release billing/books --release app");
    assert!(printed.contains("--release billing/books --release app -n shop --fix"));
}

#[test]
fn a_refusal_or_a_hook_stops_only_its_own_release() {
    let guarded = config_map("a").labelled(PROTECT, "true");
    let cluster = cluster![
        release("app", SHOP, &[guarded, secret("b")]),
        config_map("extra")
    ];
    let report = teardown(&cluster, "--release app cm/extra");
    assert_eq!(report.stages(), ["1 delete ConfigMap/extra"]);
    assert_eq!(report.exit_code(), 1);

    let settings = installed(config_map("a"));
    let hooked = with_hook(record("deployed", &[&settings]), &job(0), None);
    let report = teardown(
        &cluster![settings, hooked, config_map("extra")],
        "--release app cm/extra",
    );
    assert_eq!(report.stages(), ["1 delete ConfigMap/extra"]);
    assert_eq!(report.exit_code(), 0);
}

#[test]
fn no_other_target_takes_a_releases_record_before_helm_has_run() {
    let cluster = cluster![release("app", SHOP, &[cluster_role("reader")])];
    let report = teardown(&cluster, "--release app ns/shop --force");
    assert_eq!((report.stages().len(), report.exit_code()), (0, 1));
}

#[test]
fn a_name_beside_a_release_does_not_name_the_objects_of_its_crd() {
    let theirs = custom("Widget", "theirs").within("payments");
    let cluster = cluster![
        release("app", SHOP, &[crd("Widget")]),
        theirs,
        config_map("extra")
    ];
    let warnings = teardown(&cluster, "--release app cm/extra").warnings();
    assert!(warnings.contains(&"not-named Widget/theirs".to_owned()));
}

#[test]
fn a_preflight_of_nothing_says_so() {
    let cluster = cluster![config_map("settings")];
    let report = cluster.preflight("cm/typo");
    assert_eq!(report.targets(), ["gone ConfigMap/typo"]);
    assert_eq!(report.warnings(), ["target-not-found ConfigMap/typo"]);
    assert_eq!(report.exit_code(), 0);
    for targets in ["cm/typo", "cm/typo cm/other"] {
        assert!(
            cluster
                .output(&format!("{targets} --preflight"))
                .contains("nothing to check")
        );
    }
    for targets in ["cm/typo", "--release typo"] {
        assert_eq!(
            cluster
                .preflight(&format!("{targets} --fail-on warning"))
                .exit_code(),
            1
        );
    }
}
