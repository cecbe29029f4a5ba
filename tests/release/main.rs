//! The release script and the krew manifest, with the binary that is under test in place of a
//! release build.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod action;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use support::{PLUGIN, Run};
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const HOME: &str = "https://forge.example/team/why-stuck";

/// The fields of krew's that the manifest uses. Any other is a misspelling.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Manifest {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    version: String,
    homepage: String,
    short_description: String,
    description: String,
    caveats: String,
    platforms: Vec<Platform>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Platform {
    selector: Selector,
    uri: String,
    sha256: String,
    bin: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Selector {
    match_labels: Labels,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Labels {
    os: String,
    arch: String,
}

impl Platform {
    fn name(&self) -> String {
        format!(
            "{}/{}",
            self.selector.match_labels.os, self.selector.match_labels.arch
        )
    }
}

/// A folder in place of dist/.
struct Dist(TempDir);

impl Dist {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn release(&self, arguments: &[&str]) -> Run {
        Run::of(
            Command::new(Path::new(ROOT).join("scripts/release"))
                .args(arguments)
                .env("DIST", self.0.path()),
        )
    }

    fn manifest(&self) -> Manifest {
        self.release(&["manifest", HOME]).exits(0);
        serde_saphyr::from_str(&fs::read_to_string(self.0.path().join("why-stuck.yaml")).unwrap())
            .unwrap()
    }

    /// Takes the archive that the platform's URI names, checks it and unpacks it, as krew does.
    fn install(&self, platform: &Platform) -> PathBuf {
        let name = platform
            .uri
            .strip_prefix(&format!("{HOME}/releases/download/v{VERSION}/"))
            .unwrap();
        assert!(name.ends_with(".tar.gz"), "{name}");
        let archive = self.0.path().join(name);
        let digest = Sha256::digest(fs::read(&archive).unwrap());
        assert_eq!(
            platform.sha256,
            digest
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        );
        let sums = fs::read_to_string(self.0.path().join("SHA256SUMS")).unwrap();
        assert!(
            sums.lines()
                .any(|line| line == format!("{}  {name}", platform.sha256)),
            "{sums}"
        );

        let store = tempfile::tempdir_in(self.0.path()).unwrap().keep();
        Run::of(
            Command::new("tar")
                .arg("-xzf")
                .arg(&archive)
                .current_dir(&store),
        )
        .exits(0);
        assert!(
            store.join("LICENSE").is_file(),
            "krew's index wants a licence among the installed files"
        );
        store.join(&platform.bin)
    }
}

fn targets_of_the_workflow() -> Vec<String> {
    let workflow =
        fs::read_to_string(Path::new(ROOT).join(".github/workflows/release.yml")).unwrap();
    let workflow: serde_json::Value = serde_saphyr::from_str(&workflow).unwrap();
    let jobs = workflow["jobs"]["build"]["strategy"]["matrix"]["include"]
        .as_array()
        .unwrap();
    jobs.iter()
        .map(|job| job["target"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_manifest_of_a_full_release_follows_krews_rules() {
    let dist = Dist::new();
    // Each stand-in for a binary holds the name of its target.
    for target in targets_of_the_workflow() {
        let binary = dist.0.path().join(&target);
        fs::write(&binary, &target).unwrap();
        dist.release(&["pack", &target, binary.to_str().unwrap()])
            .exits(0);
    }
    let Manifest {
        api_version,
        kind,
        metadata,
        spec,
    } = dist.manifest();

    assert_eq!(
        (api_version.as_str(), kind.as_str()),
        ("krew.googlecontainertools.github.com/v1alpha2", "Plugin")
    );
    assert_eq!(
        metadata.name, "why-stuck",
        "krew wants the name of the file"
    );
    assert_eq!(spec.version, format!("v{VERSION}"));
    assert_eq!(
        dist.release(&["version"]).exits(0).stdout.trim(),
        spec.version
    );
    assert_eq!(spec.homepage, HOME);
    assert_eq!(spec.short_description.lines().count(), 1);
    assert!(
        spec.short_description.len() <= 50,
        "`krew search` cuts it off"
    );
    assert!(!spec.description.is_empty() && spec.caveats.contains("kubectl_complete-why_stuck"));

    let selected: BTreeSet<String> = spec.platforms.iter().map(Platform::name).collect();
    let expected = [
        "darwin/amd64",
        "darwin/arm64",
        "linux/amd64",
        "linux/arm64",
        "windows/amd64",
        "windows/arm64",
    ];
    assert_eq!(selected, expected.map(String::from).into());
    assert_eq!(
        spec.platforms.len(),
        selected.len(),
        "selectors must not overlap"
    );
    for platform in &spec.platforms {
        let Labels { os, arch } = &platform.selector.match_labels;
        assert_eq!(platform.bin.ends_with(".exe"), os == "windows");
        let target = fs::read_to_string(dist.install(platform)).unwrap();
        let processor = if arch == "amd64" { "x86_64" } else { "aarch64" };
        assert!(
            target.starts_with(processor) && target.contains(os),
            "{} got {target}",
            platform.name()
        );
    }
}

#[test]
fn kubectl_runs_the_plugin_as_krew_installs_it() {
    let dist = Dist::new();
    let target = Run::of(Command::new("rustc").args(["--print", "host-tuple"]))
        .exits(0)
        .stdout;
    dist.release(&["pack", target.trim(), PLUGIN]).exits(0);
    let manifest = dist.manifest();
    assert_eq!(
        manifest.spec.platforms.len(),
        1,
        "a platform without an archive is left out"
    );

    let links = tempfile::tempdir().unwrap();
    let link = links.path().join(format!(
        "kubectl-{}",
        manifest.metadata.name.replace('-', "_")
    ));
    std::os::unix::fs::symlink(dist.install(&manifest.spec.platforms[0]), link).unwrap();

    let mut kubectl = Command::new(support::binaries().join("kubectl"));
    kubectl
        .args(["why-stuck", "--version"])
        .env_clear()
        .env("PATH", links.path())
        .env("HOME", links.path());
    Run::of(&mut kubectl).exits(0).mentions(VERSION);
}

#[test]
fn cargo_binstall_looks_for_the_archives_that_are_packed() {
    let manifest: toml::Table = include_str!("../../Cargo.toml").parse().unwrap();
    let overrides = &manifest["package"]["metadata"]["binstall"]["overrides"];
    let dist = Dist::new();
    let binary = dist.0.path().join("binary");
    fs::write(&binary, "").unwrap();
    for target in targets_of_the_workflow() {
        let packed = dist
            .release(&["pack", &target, binary.to_str().unwrap()])
            .exits(0);
        let name = packed.stdout.trim().rsplit('/').next().unwrap();
        let url = overrides[&target]["pkg-url"].as_str().unwrap();
        assert_eq!(
            url.replace("{ name }", env!("CARGO_PKG_NAME"))
                .replace("{ version }", VERSION),
            format!("{{ repo }}/releases/download/v{VERSION}/{name}")
        );
    }
}

#[test]
fn the_template_has_no_address_or_checksum_of_its_own() {
    let template = fs::read_to_string(Path::new(ROOT).join("integrations/krew.yaml")).unwrap();
    assert!(!template.contains("://"));
    let template: Manifest = serde_saphyr::from_str(&template).unwrap();
    assert!(
        template
            .spec
            .platforms
            .iter()
            .all(|platform| platform.sha256 == "@SHA256@")
    );
}

#[test]
fn bad_input_is_refused_and_writes_nothing() {
    let dist = Dist::new();
    dist.release(&["manifest", HOME])
        .exits(2)
        .mentions("has no archive");
    dist.release(&["manifest", "somewhere"])
        .exits(2)
        .mentions("is not the URL of a repository");
    dist.release(&["manifest"]).exits(2).mentions("usage:");
    dist.release(&["pack", "riscv64gc-unknown-linux-gnu", PLUGIN])
        .exits(2)
        .mentions("no platform");
    dist.release(&["pack", "x86_64-apple-darwin", "absent"])
        .exits(2)
        .mentions("no binary at absent");
    assert_eq!(fs::read_dir(dist.0.path()).unwrap().count(), 0);
}
