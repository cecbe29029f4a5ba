//! The `helm uninstall` that a teardown ends in does what was judged.

use super::builder::*;

/// The release `app`, which has these objects.
fn release(objects: impl IntoIterator<Item = Manifest>) -> Vec<Manifest> {
    let record = secret("record")
        .labelled("owner", "helm")
        .labelled("name", "app")
        .labelled("version", "1");
    let mut record = record.set(
        "/record",
        json!({"status": "deployed", "manifest": [], "hooks": []}),
    );
    let mut installed = Vec::new();
    for object in objects {
        let (api_version, kind) = (object.text("/apiVersion"), object.text("/kind"));
        let entry =
            json!({"apiVersion": api_version, "kind": kind, "name": object.name(), "keep": false});
        record = record.push("/record/manifest", entry);
        let object = object.annotated("meta.helm.sh/release-name", "app");
        installed.push(object.annotated("meta.helm.sh/release-namespace", SHOP));
    }
    installed.push(record);
    installed
}

fn deployment() -> impl Iterator<Item = Manifest> {
    operator()
        .within(SHOP)
        .into_iter()
        .filter(|part| part.text("/kind") == "Deployment")
}

#[test]
fn helm_is_given_the_cascade_that_was_judged() {
    let cluster = cluster![
        operator().within(SHOP),
        release(deployment().chain(widget("a")))
    ];
    let uninstall = |flags: &str| {
        cluster
            .preflight(&format!("--release app {flags}"))
            .order()
            .pop()
            .unwrap()
            .to_owned()
    };
    assert_eq!(uninstall(""), "helm uninstall app -n shop");
    assert_eq!(
        uninstall("--cascade=foreground"),
        "helm uninstall app -n shop --cascade=foreground"
    );
}

#[test]
fn an_earlier_deletion_that_the_uninstall_waits_for_is_in_the_impact() {
    let cluster = cluster![
        operator().within(SHOP),
        release(deployment()),
        widget("leaving").deleted_ago(5)
    ];
    let report = cluster.run("--teardown --release app --dry-run=client");
    assert_eq!(report.going("surely"), ["Widget/leaving"]);
}
