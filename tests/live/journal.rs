//! The record that is kept of every write.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::case::*;
use crate::scene::*;
use crate::support::*;

fn only_journal(plugin: &Plugin) -> PathBuf {
    let folder = fs::read_dir(plugin.journal_folder()).unwrap();
    let [journal] = <[_; 1]>::try_from(
        folder
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>(),
    )
    .unwrap();
    journal
}

fn holds(value: &Value, wanted: &Value) -> bool {
    value == wanted
        || value
            .as_object()
            .is_some_and(|fields| fields.values().any(|field| holds(field, wanted)))
}

#[test]
fn the_whole_object_is_in_a_private_journal_before_it_is_written_to() {
    let scene = Scene::shared("dahlia");
    let data = json!({"data": {"password": BASE64_STANDARD.encode("swordfish")}});
    let secret = scene.hold(
        &scene
            .api
            .create(&with(object("v1", "Secret", scene.name, "token"), data)),
    );
    scene.delete(&secret);
    let before = scene.api.get(&secret).unwrap();

    let plugin = scene.plane.plugin();
    let mut run = Stepped::start(
        &plugin,
        &format!("secret/token -n dahlia {FORCE} --yes --journal-secrets"),
    );
    let write = run.next_write().expect("the plugin writes");
    let journal = only_journal(&plugin);
    assert_eq!(journal.extension().unwrap(), "jsonl");
    assert_eq!(
        fs::metadata(&journal).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let content = fs::read_to_string(&journal).unwrap();
    assert!(
        content
            .lines()
            .any(|line| holds(&serde_json::from_str(line).unwrap(), &before)),
        "{content}"
    );

    write.pass();
    run.finish()
        .exits(0)
        .mentions(journal.to_str().unwrap())
        .mentions("Secret");
}

#[test]
fn nothing_is_written_if_the_journal_cannot_be() {
    let scene = Scene::shared("daisy");
    let case = Case::of(&scene, &scene.abandoned("settings"));
    // A file in the folder's place stops root too, whom permissions do not.
    fs::write(case.plugin.state_home(), "").unwrap();
    let run = case.run(&format!("{FORCE} --yes")).mentions("journal");
    assert!(matches!(run.code, Some(1 | 2)), "{run}");
    assert_read_only(&case.plugin);

    fs::remove_file(case.plugin.state_home()).unwrap();
    let report = case.run(&format!("{FORCE} --yes -o json")).exits(0).json();
    assert_eq!(report["fix"]["journal"], json!(only_journal(&case.plugin)));
}

#[test]
fn the_manuals_command_restores_a_namespace() {
    let scene = Scene::shared("delphinium");
    let owner = scene.config_map("owner");
    let settings = scene.api.create(&with(
        config_map(scene.name, "settings"),
        json!({"data": {"colour": "green"}}),
    ));
    scene.own(&owner, &settings, json!({}));
    let plugin = scene.plane.plugin();
    plugin.run("--teardown ns/delphinium --yes").exits(0);

    let manual = include_str!("../../docs/fixing.md");
    let restore = manual
        .split("```sh\n")
        .filter_map(|rest| rest.split("```").next())
        .find(|it| it.contains("restore.json"));
    let (folder, journal) = (plugin.home().display(), only_journal(&plugin));
    plugin
        .shell(&format!(
            "cd {folder} && JOURNAL={} && {}",
            journal.display(),
            restore.unwrap()
        ))
        .exits(0);
    let restored = scene.api.list("v1", "ConfigMap", scene.name);
    assert!(
        restored.iter().any(
            |it| it["data"]["colour"] == "green" && it["metadata"]["ownerReferences"].is_null()
        )
    );
}

#[test]
fn a_namespaces_content_is_backed_up_without_the_values_of_its_secrets() {
    let scene = Scene::shared("dianthus");
    let (value, encoded) = ("swordfish", BASE64_STANDARD.encode("swordfish"));
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"stringData": {"key": value}}).to_string()});
    let secret = json!({"metadata": {"annotations": applied}, "data": {"key": encoded}});
    scene
        .api
        .create(&with(object("v1", "Secret", scene.name, "login"), secret));
    // Enough of one type for them to be listed, and not read one by one.
    let settings: Vec<Value> = (0..12)
        .map(|number| scene.config_map(&format!("settings-{number}")))
        .collect();

    let plugin = scene.plane.plugin();
    plugin
        .run("--teardown ns/dianthus --yes")
        .exits(0)
        .mentions("except those that Kubernetes recreates and the values of Secrets");
    let content = fs::read_to_string(only_journal(&plugin)).unwrap();
    assert!(
        !content.contains(value) && !content.contains(&encoded),
        "{content}"
    );
    let records: Vec<Value> = content
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        records[0]["format"] == 2 && !text(&records[0]["user"]).is_empty(),
        "{}",
        records[0]
    );
    assert!(
        settings
            .iter()
            .all(|object| records.iter().any(|record| record["object"] == *object)),
        "{content}"
    );
    let login = records
        .iter()
        .find(|record| record["object"]["kind"] == "Secret")
        .unwrap();
    assert_eq!(login["omitted"][0], "data.key");
}
