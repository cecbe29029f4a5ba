//! A link from a team's own catalogue, followed through a running operator.

use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

/// Deletes the Database that the spec names, and lets go once that is gone.
fn delete_replica(api: &Api, database: &Value) -> CleanUp {
    let mut replica = database.clone();
    replica["metadata"] =
        json!({"namespace": namespace_of(database), "name": database["spec"]["replica"]});
    match api.try_delete(&replica, &json!({})) {
        Err(refusal) if refusal.code == 404 => CleanUp::Done,
        _ => CleanUp::Skipped,
    }
}

#[test]
fn a_link_of_ones_own_leads_to_the_cause_and_the_fix_works_there() {
    let scene = Scene::shared("tamarack");
    let operator = scene.operator_that(delete_replica);
    let may_delete =
        json!([{"apiGroups": [scene.group], "resources": ["databases"], "verbs": ["delete"]}]);
    let account = json!({"kind": "ServiceAccount", "namespace": operator.spec.namespace, "name": operator.spec.name});
    let role = scene.api.create(&role(scene.name, "deleter", may_delete));
    scene
        .api
        .create(&binding(scene.name, "deleter", &role, account));
    let replica = scene
        .api
        .as_manager("retired")
        .hold(&scene.database("replica"), "retired.example/hold");
    let primary = scene.api.patch(
        &operator.hold(&scene.database("primary")),
        json!({"spec": {"replica": "replica"}}),
    );

    let entry = format!(
        "[[linked]]\nfinalizers = ['{}']\n\
         deletes = [{{ to = {{ ref = '/spec/replica', types = ['Database.{{group}}'] }}, waits = \
         true }}]\n",
        scene.finalizer
    );
    let case = Case::of(&scene, &primary);
    let folder = case.plugin.home().join(".config/kubectl-why-stuck");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("bad.toml"), entry.replace("waits", "wait")).unwrap();
    case.run("--catalogue .config/kubectl-why-stuck/bad.toml")
        .exits(2)
        .mentions("bad.toml:3");
    case.run("--preflight").exits(0);
    std::fs::write(folder.join("catalogue.toml"), entry).unwrap();

    let case = case.caused_by("controller-missing", &replica);
    scene.delete(&primary);
    scene.api.await_terminating(&replica);
    case.is_diagnosed();
    let report = case.is_freed_at(Level::Force);
    assert_eq!(outcomes(&report), ["done"]);
}
