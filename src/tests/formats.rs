//! The formats that other programs read, and what those programs keep of them.

use std::collections::HashSet;

use super::builder::*;

fn abandoned(namespace: &str, name: &str) -> Manifest {
    widget(name).within(namespace).deleted()
}

/// Deleting `shop` takes the operator along with its objects, so there is an order that works.
fn release(objects: usize) -> Cluster {
    let held =
        (0..objects).map(|number| widget(&format!("a-widget-with-quite-a-long-name-{number}")));
    cluster![operator().within(SHOP), held]
}

/// The messages of one severity that GitHub shows.
fn shown(annotations: &str, severity: &str) -> Vec<String> {
    let lines = annotations
        .lines()
        .filter_map(|line| line.strip_prefix(&format!("::{severity} ")));
    let message = |line: &str| {
        line.split_once("::")
            .unwrap()
            .1
            .replace("%0A", "\n")
            .chars()
            .take(4096)
            .collect()
    };
    lines.take(10).map(message).collect()
}

#[test]
fn names_have_their_namespace_only_where_it_is_needed() {
    let cluster = cluster![
        abandoned(SHOP, "a"),
        abandoned("blog", "a"),
        cluster_role("b").held_by(CLEANUP).deleted()
    ];
    for question in ["", "-n blog", "widgets", "widget/a -n shop -A"] {
        assert_eq!(
            cluster.output(&format!("{question} -o name")),
            "widget.acme.example/a\n"
        );
    }
    let everywhere = cluster.output("-A -o name");
    assert_eq!(
        everywhere.lines().collect::<HashSet<_>>(),
        [
            "clusterrole.rbac.authorization.k8s.io/b",
            "widget.acme.example/a -n blog",
            "widget.acme.example/a -n shop"
        ]
        .into()
    );
}

#[test]
fn metrics_count_by_namespace_and_cause() {
    let cluster = cluster![
        abandoned(SHOP, "a"),
        widget("b").deleted_ago(HOUR),
        namespace("blog").deleted(),
        abandoned("blog", "a")
    ];
    let metrics = cluster.output("-A -o prometheus");
    assert_eq!(
        metrics
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect::<Vec<_>>(),
        [
            "why_stuck_targets 3",
            r#"why_stuck_objects{namespace="blog",cause="controller-missing"} 1"#,
            r#"why_stuck_objects{namespace="shop",cause="controller-missing"} 2"#,
            r#"why_stuck_oldest_deletion_age_seconds{namespace="blog",cause="controller-missing"} 10800"#,
            r#"why_stuck_oldest_deletion_age_seconds{namespace="shop",cause="controller-missing"} 10800"#,
            "why_stuck_gaps 0",
            "why_stuck_report_timestamp_seconds 1767236400",
        ]
    );
}

#[test]
fn metrics_show_a_clean_cluster_and_an_unseen_cause() {
    assert!(
        cluster![widget("a")]
            .output("-A -o prometheus")
            .contains("\nwhy_stuck_targets 0\n")
    );
    let unseen = cluster![namespace(SHOP).deleted()]
        .forbidding("secrets")
        .output("ns/shop -o prometheus");
    assert!(
        unseen.contains("why_stuck_objects{namespace=\"shop\",cause=\"unknown\"} 1\n")
            && unseen.contains("_gaps 1\n")
    );
}

#[test]
fn a_label_stays_one_value() {
    let metrics = cluster![abandoned("a\"b\\\nc", "a")].output("-A -o prometheus");
    assert!(metrics.contains(r#"{namespace="a\"b\\\\nc",cause="#));
}

#[test]
fn github_shows_the_verdict_and_every_command_of_the_order() {
    let cluster = release(120);
    let notices = shown(&cluster.output("ns/shop --preflight -o github"), "notice");
    assert!(
        notices[0].starts_with("Deleting namespace/shop") && notices.len() > 2,
        "{notices:?}"
    );
    let commands: Vec<&str> = notices[1..]
        .iter()
        .flat_map(|notice| notice.lines())
        .collect();
    assert_eq!(commands, cluster.preflight("ns/shop").order());
}

#[test]
fn github_never_shows_half_a_command_or_what_follows_one() {
    let held = (0..25).map(|number| widget(&format!("{}{number}", "long".repeat(50))));
    let notices = shown(
        &cluster![operator().within(SHOP), held].output("ns/shop --preflight -o github"),
        "notice",
    );
    assert!(
        notices.iter().all(|notice| !notice.contains("kubectl")) && notices[1].contains("-o text"),
        "{notices:?}"
    );
}

#[test]
fn github_shows_each_code_and_counts_what_it_hides() {
    let many = (0..12).map(|number| abandoned("blog", &format!("a{number}")));
    let annotations = cluster![
        many,
        node("worker").silent(),
        pod("web").within("zoo").deleted()
    ]
    .output("-A -o github");
    let errors = shown(&annotations, "error");
    assert!(
        errors
            .iter()
            .any(|error| error.starts_with("pod/web in zoo")),
        "{errors:?}"
    );
    assert_eq!(errors[9], "the step's log has 4 controller-missing");
    assert_eq!(annotations.matches("title=controller-missing").count(), 12);
}

#[test]
fn gitlab_shows_the_verdict_and_the_order_in_a_cases_own_text() {
    let cluster = release(2);
    let xml = cluster.output("ns/shop --preflight -o junit");
    let first_case = xml.split("<testcase ").nth(1).unwrap();
    let text = first_case
        .split_once("<failure")
        .unwrap()
        .1
        .split_once('>')
        .unwrap()
        .1
        .split_once("</failure>")
        .unwrap()
        .0;
    let report = cluster.preflight("ns/shop");
    assert!(text.starts_with("Deleting namespace/shop") && report.order().len() > 1);
    assert!(report.order().iter().all(|command| text.contains(command)));
}
