use super::*;

fn held(name: &str, finalizer: &str, owners: Value) -> Value {
    config_map(name, json!({"deletionTimestamp": DELETED, "finalizers": [finalizer], "ownerReferences": owners}))
}

#[test]
fn a_chain_ten_thousand_deep_fits_a_screen() {
    const LINKS: usize = 10_000;
    let link = |depth: usize| {
        let owners = if depth == 0 { json!([]) } else { json!([blocking(&format!("c{}", depth - 1))]) };
        held(&format!("c{depth}"), if depth + 1 == LINKS { "shop.example/keep" } else { "foregroundDeletion" }, owners)
    };
    let snapshot = snapshot(&(0..LINKS).map(link).collect::<Vec<_>>());
    for arguments in ["cm/c0", "-A"] {
        let text = output(&snapshot, arguments).unwrap();
        assert!(text.contains("configmap/c9999") && text.lines().count() <= 45, "{text}");
    }
    let path = report(&snapshot, "cm/c0")["targets"][0]["causes"][0]["path"].take();
    let omitted: u64 = path.as_array().unwrap().iter().filter_map(|link| link["omittedBefore"].as_u64()).sum();
    assert_eq!(path.as_array().unwrap().len() + omitted as usize, LINKS);
}

#[test]
fn ten_thousand_objects_with_one_cause_are_told_once() {
    let objects: Vec<Value> =
        (0..10_000).map(|index| held(&format!("c{index}"), "shop.example/keep", json!([]))).collect();
    let text = output(&snapshot(&objects), "-A").unwrap();
    assert!(
        text.starts_with("10000 objects in the cluster are stuck: 1 cause.") && text.lines().count() <= 24,
        "{text}"
    );
}

#[test]
fn a_dump_never_shows_that_a_controller_is_missing() {
    let report = report(&snapshot(&[held("a", "shop.example/keep", json!([]))]), "cm/a");
    assert_eq!(report["targets"][0]["causes"][0]["code"], "controller-unknown");
}

#[test]
fn a_dump_never_shows_that_something_is_gone() {
    let snapshot = snapshot(&[config_map("a", json!({}))]);
    for arguments in ["cm/b", "secrets", "-l app=x", "-A", "-A --preflight"] {
        assert_eq!(report(&snapshot, arguments)["exitCode"], 3, "{arguments}");
    }
}

#[test]
fn a_drain_is_explained_by_its_pods_and_their_budgets() {
    let meta = |name| json!({"name": name, "uid": name, "namespace": "shop", "labels": {"app": "db"}});
    let snapshot = snapshot(&[
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "uid": "n", "deletionTimestamp": DELETED, "finalizers": ["karpenter.sh/termination"]}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta("db-0"), "spec": {"nodeName": "n"}}),
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta("db"),
               "spec": {"selector": {"matchLabels": {"app": "db"}}}, "status": {"disruptionsAllowed": 0}}),
    ]);
    assert!(
        output(&snapshot, "node/n").unwrap().contains("poddisruptionbudget/db in shop allows no eviction of pod/db-0")
    );
}

#[test]
fn the_audit_says_what_each_wrong_reference_leads_to() {
    let wrong = |name: &str, field: &str, value: &str| {
        let mut reference = blocking("owner");
        reference[field] = value.into();
        config_map(name, json!({"ownerReferences": [reference]}))
    };
    let mut stranger = wrong("stranger", "name", "owner");
    stranger["metadata"]["namespace"] = "elsewhere".into();
    let objects = [
        config_map("owner", json!({})),
        wrong("group", "apiVersion", "apps/v1"),
        wrong("kind", "kind", "Secret"),
        wrong("name", "name", "other"),
        wrong("uid", "uid", "old"),
        stranger,
    ];
    let report = report(&snapshot(&objects), "-A --preflight");
    assert_eq!(report["targets"][0]["causes"][0]["code"], "owner-ref-unresolvable");
    let warned: Vec<&str> = report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning["object"]["name"].as_str().unwrap())
        .collect();
    assert_eq!(warned, ["stranger", "kind", "name", "uid"]);
}
