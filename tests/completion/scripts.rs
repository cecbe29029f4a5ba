//! The files in completions/.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::support::{PLUGIN, Run};
use crate::user::User;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/completions");

#[test]
fn the_flag_prints_exactly_the_files() {
    let user = User::new();
    let files = [
        ("kubectl", "kubectl_complete-why_stuck"),
        ("bash", "kubectl-why_stuck.bash"),
        ("zsh", "_kubectl-why_stuck"),
        ("fish", "kubectl-why_stuck.fish"),
        ("powershell", "kubectl-why_stuck.ps1"),
    ];
    user.is_offered("--completion ", &files.map(|(shell, _)| shell));
    let present: BTreeSet<_> = fs::read_dir(FOLDER)
        .unwrap()
        .map(|file| file.unwrap().file_name())
        .collect();
    assert_eq!(present, files.map(|(_, file)| file.into()).into());
    for (shell, file) in files {
        let printed = Run::of(user.command(PLUGIN).args(["--completion", shell]))
            .exits(0)
            .stdout;
        assert_eq!(
            printed,
            fs::read_to_string(format!("{FOLDER}/{file}")).unwrap(),
            "{shell}"
        );
    }
}

#[test]
fn a_tab_in_bash_completes_the_word() {
    let user =
        User::with(&json!({"contexts": [{"name": "arn:aws:eks/dev"}, {"name": "two words"}]}));
    fs::write(user.path("manifest.yaml"), "").unwrap();
    // Return shows the line's words in place of running it.
    let setup = format!(
        r#"source '{FOLDER}/kubectl-why_stuck.bash'; PS1='ready> '
           show() {{ shift; printf '<%s>' "$@"; echo ' end'; }}; bind '"\C-j": "\C-ashow \C-m"'"#
    );
    fs::write(user.path("bashrc"), setup).unwrap();
    let mut bash = user.command("bash");
    bash.args(["--rcfile", "bashrc", "-i"]).env("TERM", "dumb");
    let mut bash = rexpect::session::spawn_command(bash, Some(60_000)).unwrap();
    for (typed, completed) in [
        ("--prefl", "<--preflight>"),
        ("-o js", "<-o><json>"),
        ("--output=js", "<--output=json>"),
        ("--context arn:aws:e", "<--context><arn:aws:eks/dev>"),
        ("--context=tw", "<--context=two words>"),
        ("--ignore a,controller-dow", "<--ignore><a,controller-down>"),
        ("-f mani", "<-f><manifest.yaml>"),
        ("--timeout mani", "<--timeout><mani>"),
    ] {
        bash.exp_string("ready> ").unwrap();
        bash.send_line(&format!("kubectl-why_stuck {typed}\t"))
            .unwrap();
        let shown = bash.exp_string("> end").unwrap() + ">";
        assert_eq!(shown.lines().last(), Some(completed), "{shown}");
    }
    // An interactive bash ignores the signal that would otherwise end it.
    bash.send_control('d').unwrap();
    bash.exp_eof().unwrap();
}
