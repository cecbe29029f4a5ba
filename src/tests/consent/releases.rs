//! With `--release`, the stages and the uninstall after them are judged as one operation.

use super::*;

/// The release `app` has an operator with its rights, and these objects.
fn chart(objects: &[Manifest]) -> (Cluster, Manifest) {
    let parts: Vec<Manifest> = operator().within(SHOP).into_iter().collect();
    let listed = parts
        .iter()
        .filter(|part| !matches!(part.text("/kind"), "Pod" | "ReplicaSet" | "Lease"));
    let listed: Vec<Manifest> = listed.chain(objects).cloned().map(installed).collect();
    let record = record("deployed", &listed.iter().collect::<Vec<_>>());
    (cluster![parts, listed, record.clone()], record)
}

fn uninstall(cluster: &Cluster, flags: &str) -> Report {
    teardown(cluster, &format!("--release app {flags}"))
}

fn is_refused_for(report: &Report, warning: &str) -> bool {
    report.exit_code() == 1
        && report.stages().is_empty()
        && report.warnings().contains(&warning.to_owned())
}

#[test]
fn a_charts_crd_takes_no_other_teams_objects_without_force() {
    let cluster = chart(&[crd("Widget"), widget("own")])
        .0
        .with(widget("theirs").within("payments"));
    let report = uninstall(&cluster, "");
    assert!(is_refused_for(&report, "not-named Widget/theirs"));
    assert_eq!(refusals(&report).len(), report.targets().len());
    assert_eq!(cluster.preflight("--release app").order(), NONE);
    assert_eq!(
        uninstall(&cluster, "--force").stages(),
        ["1 delete Widget/theirs", "1 delete Widget/own"]
    );
}

#[test]
fn a_copy_outside_the_namespace_of_a_forgotten_release_is_never_written_to() {
    let copies = [
        installed(secret("tls")).within("production"),
        installed(widget("stuck")).within("production").deleted(),
    ];
    let cluster = cluster![installed(secret("left")), copies];
    assert_eq!(
        uninstall(&cluster, "--force").stages(),
        ["1 delete Secret/left"]
    );
    assert_eq!(cluster.plan("--release app --force").steps(), NONE);
    assert_eq!(cluster.run("--release app").targets().len(), 3);
}

#[test]
fn nothing_goes_before_a_pre_delete_hook_without_force() {
    let with_backup =
        |(cluster, record): (Cluster, Manifest)| cluster.with(with_hook(record, &job(0), None));
    let cluster = with_backup(chart(&[widget("orders")]));
    let report = uninstall(&cluster, "");
    assert!(
        is_refused_for(&report, "not-begun Widget/orders")
            && report.json["targets"].to_string().contains("job/drain")
    );
    assert_eq!(cluster.preflight("--release app").order(), NONE);
    assert!(
        uninstall(&cluster, "--force").json["fix"]["steps"][0]["loses"]
            .as_str()
            .unwrap()
            .contains("job/drain")
    );
    assert_eq!(uninstall(&with_backup(chart(&[])), "").exit_code(), 0);
}

#[test]
fn what_the_uninstall_destroys_is_in_the_plan() {
    let set = object("apps/v1", "StatefulSet", "db");
    let data = claim("data-db-0").owned_by(&set);
    let report = uninstall(&chart(&[set]).0.with([volume(&data, "Delete"), data]), "");
    assert_eq!(
        report.plan_warnings(),
        ["volume-destroyed PersistentVolumeClaim/data-db-0"]
    );
    assert!(
        report
            .going("with-uninstall")
            .contains(&"PersistentVolume/pv-data-db-0".to_owned())
    );
}

#[test]
fn a_kept_object_that_the_uninstall_would_take_needs_force_and_is_not_said_to_stay() {
    let cluster = chart(&[
        crd("Bucket"),
        custom("Bucket", "archive").annotated(POLICY, "keep"),
    ])
    .0;
    assert!(is_refused_for(
        &uninstall(&cluster, ""),
        "not-named Bucket/archive"
    ));
    assert_eq!(
        uninstall(&cluster, "--force").json["teardown"]["staysBehind"],
        json!([])
    );
}

#[test]
fn a_mark_to_keep_that_only_the_cluster_has_names_the_flag() {
    let cluster = chart(&[widget("a")])
        .0
        .with(installed(widget("a")).annotated(POLICY, "keep"));
    let report = uninstall(&cluster, "");
    assert!(
        is_refused_for(&report, "not-named Widget/a")
            && report.json["targets"].to_string().contains("--force")
    );
}

#[test]
fn a_shared_operator_is_not_uninstalled_in_silence() {
    for theirs in [
        widget("theirs").within("payments"),
        of_release(widget("theirs"), "other", SHOP),
    ] {
        assert!(is_refused_for(
            &uninstall(&chart(&[]).0.with(theirs), ""),
            "controller-removed Widget/theirs"
        ));
    }
}

#[test]
fn another_teams_deletion_that_is_under_way_is_waited_for() {
    let run = agreed(
        &chart(&[])
            .0
            .with(widget("theirs").within("payments").deleted()),
        "--teardown --release app",
    );
    assert_eq!(names(&run.approval.expected), ["Widget/theirs"]);
}

#[test]
fn an_object_that_another_release_takes_over_at_the_prompt_stays() {
    let cluster = chart(&[widget("shared")]).0;
    let taken = cluster
        .clone()
        .with(of_release(widget("shared"), "new", SHOP));
    assert_eq!(
        agreed(&cluster, "--teardown --release app").next_writes(&taken),
        NONE
    );
    let excess = agreed(&cluster, "--teardown --release app --force").excess(&taken);
    assert_eq!(
        excess,
        ["delete widget.acme.example/shared in shop, which the request no longer names"]
    );
}

#[test]
fn a_spared_object_refuses_the_whole_release() {
    let cluster = chart(&[config_map("settings"), widget("a")]).0;
    for flags in ["--except cm/settings", "--exclude configmaps"] {
        let report = uninstall(&cluster, &format!("{flags} --force"));
        assert_eq!(
            (report.stages(), report.exit_code()),
            (Vec::new(), 1),
            "{flags}"
        );
    }
}

#[test]
fn a_release_whose_record_cannot_be_read_is_not_begun() {
    let cluster = chart(&[widget("a")])
        .0
        .with(record("deployed", &[]).set("/record", "spoilt"));
    assert_eq!(
        (
            uninstall(&cluster, "").stages(),
            uninstall(&cluster, "").exit_code()
        ),
        (Vec::new(), 3)
    );
    assert_eq!(
        uninstall(&cluster, "--allow-gaps").stages(),
        ["1 delete Widget/a"]
    );
}

#[test]
fn the_uninstall_is_judged_again_after_the_stages() {
    let cluster = chart(&[crd("Widget"), config_map("top"), widget("own")]).0;
    let (mut run, after) = (
        agreed(&cluster, "--teardown --release app"),
        cluster.without(&[&widget("own")]),
    );
    let mut objection = |cluster: Cluster| {
        let fresh = run.replan(&cluster);
        run.approval.objection_to_uninstall(&fresh)
    };
    assert_eq!(objection(after.clone()), None);
    assert!(
        objection(after.clone().with(widget("theirs").within("payments")))
            .unwrap()
            .contains("payments")
    );
    assert!(
        objection(after.with(secret("keys").owned_by(&config_map("top"))))
            .unwrap()
            .contains("secret/keys")
    );
}

#[test]
fn a_dependent_of_a_target_that_has_just_gone_is_no_growth() {
    let settings = installed(config_map("settings")).within("billing");
    let theirs = of_release(widget("theirs"), "other", SHOP)
        .within("billing")
        .owned_by(&settings);
    let definition = installed(crd("Widget"));
    let record = record("deployed", &[&settings, &definition])
        .set("/record/manifest/0/namespace", "billing");
    let cluster = cluster![operator(), settings.clone(), definition, theirs, record];
    let mut run = agreed(&cluster, "--teardown --release app");
    assert_eq!(ready(&run.plan), ["delete configmap/settings in billing"]);
    assert_eq!(run.excess(&cluster.without(&[&settings])), NONE);
}
