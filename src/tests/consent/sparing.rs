//! `--except`, the label `why-stuck/protect`, and `--exclude` in a run that writes.

use super::*;

fn previews() -> Cluster {
    cluster![
        ["pr-1", "pr-2"].map(|name| namespace(name).labelled("env", "preview")),
        secret("keys").within("pr-2")
    ]
}

#[test]
fn an_excepted_or_labelled_object_is_no_target() {
    let excepted = teardown(&previews(), "ns -l env=preview --except ns/pr-2");
    let labelled = previews().with(
        namespace("pr-2")
            .labelled("env", "preview")
            .labelled(PROTECT, "true"),
    );
    for report in [excepted, teardown(&labelled, "ns -l env=preview --force")] {
        assert_eq!(
            (report.stages(), report.exit_code()),
            (vec!["1 delete Namespace/pr-1".to_owned()], 0)
        );
        assert!(report.json["notes"].to_string().contains("namespace/pr-2"));
    }
}

#[test]
fn a_target_that_would_take_a_spared_object_is_not_begun_whatever_the_flags() {
    let labelled = previews().with(secret("keys").within("pr-2").labelled(PROTECT, "true"));
    for (cluster, flags) in [
        (previews(), "--except secret/keys"),
        (previews(), "--exclude secrets"),
        (labelled.clone(), ""),
    ] {
        let report = teardown(
            &cluster,
            &format!("ns -l env=preview --force --all-finalizers --allow-gaps {flags}"),
        );
        assert_eq!(refusals(&report), ["Namespace/pr-2: protected"], "{flags}");
        assert_eq!(
            (report.stages(), report.exit_code()),
            (vec!["1 delete Namespace/pr-1".to_owned()], 1)
        );
    }
    assert_eq!(
        labelled.preflight("ns/pr-2").warnings(),
        ["protected Secret/keys"]
    );
}

#[test]
fn a_labelled_object_that_is_typed_out_or_stuck_is_no_success() {
    let cluster = cluster![
        config_map("a").labelled(PROTECT, "true"),
        widget("b").labelled(PROTECT, "true").deleted()
    ];
    assert_eq!(
        refusals(&teardown(&cluster, "cm/a --force")),
        ["ConfigMap/a: protected"]
    );
    let fix = cluster.plan("-A --force");
    assert_eq!(
        (fix.steps(), fix.exit_code()),
        (
            vec!["skipped force remove-finalizer Widget/b".to_owned()],
            1
        )
    );
}

#[test]
fn an_exception_that_names_nothing_is_an_error() {
    for value in ["ns/pr-9", "pr-2", "nonsense/pr-2", "secret/keys -n pr-1"] {
        let output = previews().output(&format!(
            "--teardown ns -l env=preview --dry-run --except {value}"
        ));
        assert!(output.starts_with("error: --except"), "{output}");
    }
}

#[test]
fn an_excepted_workload_keeps_the_pods_that_a_selector_finds() {
    let cluster = cluster![
        workload("web-1-a").map(|part| part.labelled("app", "x")),
        config_map("a").labelled("app", "x")
    ];
    assert_eq!(
        teardown(&cluster, "-l app=x --except deploy/web").stages(),
        ["1 delete ConfigMap/a"]
    );
}

#[test]
fn a_label_that_is_added_at_the_prompt_counts() {
    let mut run = agreed(&previews(), "--teardown ns -l env=preview");
    let inside = previews().with(secret("keys").within("pr-2").labelled(PROTECT, "true"));
    let itself = previews().with(
        namespace("pr-2")
            .labelled("env", "preview")
            .labelled(PROTECT, "true"),
    );
    for cluster in [inside, itself] {
        assert_eq!(run.next_writes(&cluster), ["delete namespace/pr-1"]);
    }
}

#[test]
fn a_fix_takes_no_step_that_could_destroy_a_spared_object() {
    let (top, other) = (widget("top").deleted(), widget("other").deleted());
    let cluster = cluster![
        claim("data").owned_by(&top).labelled(PROTECT, "true"),
        top,
        other
    ];
    for flags in ["", "--all-finalizers"] {
        let steps = cluster
            .plan(&format!("widget/top widget/other --force {flags}"))
            .steps();
        assert_eq!(
            steps,
            [
                "planned force remove-finalizer Widget/other",
                "skipped force remove-finalizer Widget/top"
            ]
        );
    }
    let data = claim("data").deleted();
    let in_use = cluster![
        volume(&data, "Delete").labelled(PROTECT, "true"),
        data,
        pod("web").mounting("data")
    ];
    let steps = in_use
        .plan("pvc/data --force --finalizer kubernetes.io/pvc-protection")
        .steps();
    assert_eq!(
        steps,
        ["skipped override remove-finalizer PersistentVolumeClaim/data"]
    );
}

#[test]
fn a_spared_object_keeps_its_finalizer_and_its_neighbour_is_freed() {
    let cluster = cluster![
        namespace(SHOP).deleted(),
        widget("a").deleted(),
        widget("b").deleted().labelled(PROTECT, "true")
    ];
    let steps = cluster.plan("ns/shop --force").steps();
    assert!(
        steps.contains(&"planned force remove-finalizer Widget/a".into()),
        "{steps:?}"
    );
    assert!(
        steps.contains(&"skipped force remove-finalizer Widget/b".into()),
        "{steps:?}"
    );
}

#[test]
fn with_no_target_an_excepted_namespace_stands_for_its_content() {
    let cluster = cluster![
        widget("a").deleted(),
        widget("b").within("legacy").deleted()
    ];
    assert_eq!(
        cluster.plan("-A --force --except ns/legacy").steps(),
        ["planned force remove-finalizer Widget/a"]
    );
}

#[test]
fn a_run_keeps_out_of_an_excepted_namespace() {
    let of_app = |object: Manifest| object.labelled("app", "web");
    let cluster = cluster![
        [namespace("legacy"), crd("Widget")],
        of_app(custom("Widget", "a")),
        of_app(custom("Widget", "b").within("legacy"))
    ];
    for targets in ["widgets -A -l app=web", "-A -l app=web"] {
        let report = teardown(&cluster, &format!("{targets} --except ns/legacy"));
        assert_eq!(
            (report.stages(), report.exit_code()),
            (vec!["1 delete Widget/a".to_owned()], 0),
            "{targets}"
        );
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, crd("Widget").0.to_string()).unwrap();
    for target in [
        "crd/widgets.acme.example".to_owned(),
        "crd/widgets.acme.example -n legacy".to_owned(),
        format!("-f {} -n legacy", file.path().display()),
    ] {
        let command = format!("{target} --force --except ns/legacy");
        assert_eq!(
            refusals(&teardown(&cluster, &command)),
            ["CustomResourceDefinition/widgets.acme.example: protected"]
        );
    }
}

#[test]
fn an_excepted_namespace_does_not_spare_what_is_asked_for_in_it() {
    let inside = custom("Widget", "b").labelled("app", "web");
    let cluster = cluster![[namespace("legacy"), inside.within("legacy")]];
    for targets in ["widget/b", "widgets -l app=web", "-l app=web"] {
        let report = teardown(&cluster, &format!("{targets} -n legacy --except ns/legacy"));
        assert_eq!(report.stages(), ["1 delete Widget/b"], "{targets}");
        assert!(
            report.json["notes"]
                .to_string()
                .contains("only the Namespace")
        );
    }
}

#[test]
fn what_is_spared_and_cannot_be_read_stops_the_run() {
    let cluster = cluster![
        secret("keys").owned_by(&config_map("top")),
        config_map("top")
    ]
    .forbidding("secrets");
    for flags in ["--except secret/keys", "--exclude secrets"] {
        let output = cluster.output(&format!("--teardown cm/top --dry-run {flags}"));
        assert!(
            output.starts_with("error: nothing was changed") && output.contains("--allow-gaps"),
            "{output}"
        );
        assert_eq!(
            teardown(&cluster, &format!("cm/top {flags} --allow-gaps")).stages(),
            ["1 delete ConfigMap/top"]
        );
    }
}

#[test]
fn a_foreground_delete_reaches_past_an_orphan_finalizer() {
    let middle = config_map("middle")
        .held_by("orphan")
        .owned_by(&config_map("top"));
    let cluster = cluster![
        claim("data").owned_by(&middle).labelled(PROTECT, "true"),
        middle,
        config_map("top")
    ];
    assert_eq!(
        refusals(&teardown(&cluster, "cm/top --cascade=foreground")),
        ["ConfigMap/top: protected"]
    );
}

#[test]
fn a_spared_owner_is_not_let_go_by_freeing_the_dependent_that_it_waits_for() {
    let owner = config_map("top").held_by(FOREGROUND).deleted();
    let app = application("app", &[&owner]).deleted();
    let cluster = cluster![
        argo_cd(),
        widget("held").owned_by(&owner).deleted(),
        owner,
        app
    ];
    let steps = cluster
        .plan("widget/held application/app --except cm/top --force --all-finalizers")
        .steps();
    assert!(
        steps.iter().all(|step| step.starts_with("skipped")) && !steps.is_empty(),
        "{steps:?}"
    );
}

#[test]
fn a_label_on_a_claim_that_the_run_has_set_going_keeps_the_pod_that_mounts_it() {
    let data = claim("data").owned_by(&widget("a"));
    let user = pod("web").mounting("data");
    let mut run = agreed(
        &cluster![operator(), widget("a"), data.clone(), user.clone()],
        "--teardown widget/a pod/web",
    );
    let later = |data: Manifest| cluster![operator(), data.deleted_ago(5), user.clone()];
    assert_eq!(
        run.next_writes(&later(data.clone())),
        ["delete pod/web in shop"]
    );
    assert_eq!(
        run.next_writes(&later(data.labelled(PROTECT, "true"))),
        NONE
    );
}

#[test]
fn nothing_is_deleted_for_a_deletion_that_is_merely_under_way() {
    let app = application("app", &[&widget("a")]).deleted_ago(5);
    let cluster = cluster![argo_cd(), operator(), namespace(SHOP), app, widget("a")];
    let mut run = agreed(&cluster, "--teardown ns/shop --force");
    assert_eq!(
        run.next_writes(&cluster.with(widget("a").labelled(PROTECT, "true"))),
        NONE
    );
}

#[test]
fn no_printed_command_takes_a_spared_object_by_a_second_way() {
    let (owner, user) = (pod("owner").mounting("data"), pod("user").mounting("data"));
    let data = claim("data").owned_by(&owner).deleted();
    let with = |volume: Manifest| cluster![volume, data.clone(), owner.clone(), user.clone()];
    let of_each_pod = |cluster: Cluster, field: &str| -> Vec<String> {
        let report = cluster.run("pvc/data");
        let causes = report.json["targets"][0]["causes"].as_array().unwrap();
        assert_eq!(causes.len(), 2);
        causes
            .iter()
            .map(|cause| cause["remedies"][0][field].to_string())
            .collect()
    };
    let spared = with(volume(&data, "Delete").labelled(PROTECT, "true"));
    assert_eq!(of_each_pod(spared, "command"), ["null", "null"]);
    let risks = of_each_pod(with(volume(&data, "Delete")), "loses");
    assert!(
        risks.iter().all(|risk| risk.contains("pv-data")),
        "{risks:?}"
    );
}
