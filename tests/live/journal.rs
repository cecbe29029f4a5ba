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
    let [journal] = <[_; 1]>::try_from(folder.map(|entry| entry.unwrap().path()).collect::<Vec<_>>()).unwrap();
    journal
}

fn holds(value: &Value, wanted: &Value) -> bool {
    value == wanted || value.as_object().is_some_and(|fields| fields.values().any(|field| holds(field, wanted)))
}

#[test]
fn the_whole_object_is_in_a_private_journal_before_it_is_written_to() {
    let scene = Scene::shared("dahlia");
    let data = json!({"data": {"password": BASE64_STANDARD.encode("swordfish")}});
    let secret = scene.hold(&scene.api.create(&with(object("v1", "Secret", scene.name, "token"), data)));
    scene.delete(&secret);
    let before = scene.api.get(&secret).unwrap();

    let plugin = scene.plane.plugin();
    let mut run = Stepped::start(&plugin, &format!("secret/token -n dahlia {FORCE} --yes"));
    let write = run.next_write().expect("the plugin writes");
    let journal = only_journal(&plugin);
    assert_eq!(journal.extension().unwrap(), "jsonl");
    assert_eq!(fs::metadata(&journal).unwrap().permissions().mode() & 0o777, 0o600);
    let content = fs::read_to_string(&journal).unwrap();
    assert!(content.lines().any(|line| holds(&serde_json::from_str(line).unwrap(), &before)), "{content}");

    write.pass();
    run.finish().exits(0).mentions(journal.to_str().unwrap()).mentions("Secret");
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
