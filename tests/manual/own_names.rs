//! A team's `[names]` decide whether `--force` may remove a finalizer. The catalogue is set once
//! for a process, so these tests run the program.

use std::fs;

use serde_json::{Value, json};

use crate::{ROOT, plugin, stdout};

const EXAMPLE: &str = "--catalogue=docs/examples/catalogue.toml";

/// A saved snapshot in which every type was listed, and whose only object is a Terminating
/// ConfigMap. Only such a complete search can find that a controller is missing.
fn snapshot(finalizer: &str, manager: &str) -> String {
    let sample = fs::read_to_string(format!("{ROOT}/tests/manual/formats/snapshot-2.jsonl"));
    let header: Value = serde_json::from_str(sample.unwrap().lines().next().unwrap()).unwrap();
    let owned = json!({"f:metadata": {"f:finalizers": {format!("v:\"{finalizer}\""): {}}}});
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
        "name": "held", "namespace": "shop", "uid": "held", "finalizers": [finalizer],
        "deletionTimestamp": "2020-01-01T00:00:00Z",
        "managedFields": [{"manager": manager, "fieldsV1": owned}]}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace",
        "metadata": {"name": "shop", "uid": "shop"}});
    let objects = [("v1/configmaps", config_map), ("v1/namespaces", namespace)];

    let mut records = vec![header.clone()];
    for (path, object) in &objects {
        records.push(json!({"kind": "Object", "type": path, "depth": "full", "object": object}));
    }
    for served in header["types"].as_array().unwrap() {
        let path = ["apiVersion", "plural"]
            .map(|key| served[key].as_str().unwrap())
            .join("/");
        let of_type = objects.iter().filter(|(own, _)| *own == path);
        let uids: Vec<&Value> = of_type
            .map(|(_, object)| &object["metadata"]["uid"])
            .collect();
        records.push(
            json!({"kind": "Read", "type": path, "namespace": null, "filter": "all",
            "depth": "full", "outcome": {"complete": uids}}),
        );
    }
    records.push(json!({"kind": "End"}));
    let line = |mut record: Value| {
        record["apiVersion"] = header["apiVersion"].clone();
        format!("{record}\n")
    };
    records.into_iter().map(line).collect()
}

/// The code of the ConfigMap's cause, and the level of the remedy that removes the finalizer.
fn code_and_level(finalizer: &str, manager: &str, flags: &[&str]) -> [String; 2] {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, snapshot(finalizer, manager)).unwrap();
    let from = format!("--from={}", file.path().display());
    let output = plugin(&[&["configmap/held", "-nshop", "-ojson", &from], flags].concat());
    let report: Value =
        serde_json::from_str(stdout(&output)).unwrap_or_else(|_| panic!("{output:?}"));
    let cause = &report["targets"][0]["causes"][0];
    let removal = cause["remedies"].as_array().unwrap().last().unwrap();
    [&cause["code"], &removal["level"]].map(|value| value.as_str().unwrap().to_owned())
}

#[test]
fn a_teams_hosted_domain_makes_a_missing_controller_unknown() {
    let hosted = "dns.cloud.acme.example/record";
    assert_eq!(
        code_and_level(hosted, "manager", &[]),
        ["controller-missing", "force"]
    );
    assert_eq!(
        code_and_level(hosted, "manager", &[EXAMPLE]),
        ["controller-unknown", "override"]
    );
    assert_eq!(
        code_and_level("dns.acme.example/record", "manager", &[EXAMPLE]),
        ["controller-missing", "force"]
    );
}

#[test]
fn a_finalizer_that_a_teams_deploy_tool_wrote_needs_an_override() {
    let finalizer = "acme.example/keep";
    assert_eq!(
        code_and_level(finalizer, "shipit", &[]),
        ["controller-missing", "force"]
    );
    assert_eq!(
        code_and_level(finalizer, "shipit", &[EXAMPLE]),
        ["controller-missing", "override"]
    );
}

#[test]
fn the_built_in_names_still_count_beside_a_teams() {
    assert_eq!(
        code_and_level("dns.gke.io/record", "manager", &[EXAMPLE]),
        ["controller-unknown", "override"]
    );
}
