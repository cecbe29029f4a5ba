//! The plan as a person reads it.

use super::*;

fn plan(cluster: &Cluster, arguments: &str) -> String {
    let text = cluster.output(&format!("--teardown --dry-run=client {arguments}"));
    text.split("Nothing was written")
        .next()
        .unwrap()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_plan_opens_with_the_cluster_then_the_data_and_then_each_namespace() {
    let (data, top) = (claim("data").within("payments"), cluster_role("top"));
    let text = plan(
        &cluster![
            volume(&data, "Delete"),
            data.owned_by(&top),
            secret("a").owned_by(&top),
            top
        ],
        "clusterrole/top",
    );
    let places = [
        "server",
        "Data at risk",
        "1 object in payments, 1 object in shop",
        "will:",
    ]
    .map(|it| text.find(it).unwrap());
    assert!(places.is_sorted(), "{text}");
}

#[test]
fn every_target_volume_and_held_object_is_named_however_many_there_are() {
    let numbered = |name: &'static str| (10..40).map(move |number| format!("{name}-{number}"));
    let top = config_map("top").labelled("env", "old");
    let cluster = cluster![
        operator(),
        numbered("key").map(|name| secret(&name).labelled("env", "old")),
        numbered("data").map(|name| claim(&name).owned_by(&top)),
        numbered("held").map(|name| widget(&name).owned_by(&top)),
        numbered("plain").map(|name| config_map(&name).owned_by(&top)),
        top.clone(),
    ];
    let text = plan(&cluster, "-l env=old");
    assert!(
        ["key", "data", "held"]
            .into_iter()
            .flat_map(numbered)
            .all(|name| text.contains(&name)),
        "{text}"
    );
    assert!(text.contains("; also 20 ConfigMaps."), "{text}");
}

#[test]
fn steps_that_are_alike_still_name_each_namespace() {
    let homes = ["demo", "payments", "search", "stock", "zoo"];
    let text = plan(
        &cluster![
            operator(),
            crd("Widget"),
            homes.map(|home| widget("a").within(home))
        ],
        "crd/widgets.acme.example",
    );
    assert!(
        homes
            .iter()
            .all(|home| text.contains(&format!("/a in {home}"))),
        "{text}"
    );
}

#[test]
fn the_pods_that_go_with_a_node_are_named() {
    let database = pod("db-0").controlled_by(&object("apps/v1", "StatefulSet", "db"));
    let text = plan(&cluster![node("worker"), database], "node/worker");
    assert!(text.contains("pod/db-0 in shop"), "{text}");
}
