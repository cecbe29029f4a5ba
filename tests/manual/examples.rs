//! The manual's commands parse, its output is the program's, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{ROOT, plugin, stdout};

const PLUGIN: &str = "kubectl why-stuck ";

fn pages() -> Vec<(PathBuf, String)> {
    let files = [Path::new(ROOT), &Path::new(ROOT).join("docs")]
        .map(|folder| fs::read_dir(folder).unwrap());
    let paths = files.into_iter().flatten().map(|file| file.unwrap().path());
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn assert_current(path: &Path, wanted: &str) {
    // A page that is current is not written, since docs/causes.md is compiled into the program.
    let is_current = fs::read_to_string(path).is_ok_and(|text| text == wanted);
    if !is_current && std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, wanted).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == wanted,
        "{} is stale; run the tests with UPDATE_DOCS=1",
        path.display()
    );
}

/// A `console` block is one command and its output.
#[test]
fn shown_output_is_real() {
    const OPENING: &str = "```console\n$ ";
    let mut blocks = 0;
    for (path, page) in pages() {
        let mut parts = page.split(OPENING);
        let mut wanted = parts.next().unwrap().to_owned();
        for part in parts {
            let (command, rest) = part.split_once('\n').unwrap();
            let output = plugin(&shlex::split(command.strip_prefix(PLUGIN).unwrap()).unwrap());
            assert!(output.stderr.is_empty(), "{command}: {output:?}");
            wanted += &format!(
                "{OPENING}{command}\n{}{}",
                stdout(&output),
                &rest[rest.find("```").unwrap()..]
            );
            blocks += 1;
        }
        assert_current(&path, &wanted);
    }
    assert!(blocks >= 2);
}

#[test]
fn the_picture_is_real() {
    let output = plugin(&[
        "application/shop",
        "-n",
        "argocd",
        "--from",
        "docs/examples/shop.jsonl",
        "--color=always",
    ]);
    let picture = anstyle_svg::Term::new().render_svg(&format!(
        "$ {PLUGIN}application/shop -n argocd\n{}",
        stdout(&output)
    ));
    assert_current(&Path::new(ROOT).join("docs/report.svg"), &picture);
}

#[test]
fn every_command_in_a_block_parses() {
    let mut commands = 0;
    for (path, page) in pages() {
        for line in page.split("```").skip(1).step_by(2).flat_map(str::lines) {
            let Some((_, command)) = line.split_once(PLUGIN) else {
                continue;
            };
            let command = [" #", " >", " |", " &&", ";"]
                .iter()
                .fold(command, |command, end| command.split(end).next().unwrap());
            // A file that an example would write is none of the checkout's.
            let mut words = shlex::split(command).unwrap();
            if words.iter().any(|word| word == "--save") {
                words.push("--save=/dev/null".to_owned());
            }
            let complaint = String::from_utf8(plugin(&words).stderr).unwrap();
            assert!(
                !complaint.contains("--help"),
                "{}: {command}: {complaint}",
                path.display()
            );
            commands += 1;
        }
    }
    assert!(commands >= 15);
    assert!(
        String::from_utf8(plugin(&["--no-such-flag"]).stderr)
            .unwrap()
            .contains("--help")
    );
}

/// Only `console` and `shell-session` blocks are compared with the program's output.
#[test]
fn no_other_block_shows_a_command_with_its_output() {
    for (path, page) in pages() {
        for block in page.split("```").skip(1).step_by(2) {
            let (language, text) = block.split_once('\n').unwrap();
            let prompts = text.lines().filter(|line| line.starts_with("$ ")).count();
            let is_compared = ["console", "shell-session"].contains(&language);
            assert_eq!(
                prompts,
                usize::from(is_compared),
                "{}: {block}",
                path.display()
            );
        }
    }
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase();
    anchor.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
    anchor.replace(' ', "-")
}

#[test]
fn links_lead_somewhere() {
    for (path, page) in pages() {
        for rest in page.split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if link.contains("://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                file => path.with_file_name(file),
            };
            assert!(target.exists(), "{}: {link}", path.display());
            if !anchor.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|heading| anchor_of(heading) == anchor),
                    "{}: {link}",
                    path.display()
                );
            }
        }
    }
}
