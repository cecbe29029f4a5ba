//! Finds the control plane's programs and Helm, and fetches them on first use.

use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;

use super::releases::Releases;

const PROGRAMS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kubectl",
];
const FOLDER_VARIABLE: &str = "WHY_STUCK_TEST_BINARIES";
const HELM_VARIABLE: &str = "WHY_STUCK_TEST_HELM";
const HELM_VERSION: &str = "4.2.0";

/// The version to fetch, such as `1.34.3`.
pub fn kubernetes_version() -> String {
    let chosen = env::var("WHY_STUCK_TEST_KUBERNETES")
        .ok()
        .filter(|version| !version.is_empty());
    let version = chosen
        .as_deref()
        .unwrap_or("1.34.3")
        .trim_start_matches('v');
    assert!(
        version.split('.').count() == 3
            && version.split('.').all(|part| part.parse::<u32>().is_ok()),
        "WHY_STUCK_TEST_KUBERNETES is `{version}`, and should look like 1.34.3"
    );
    version.to_owned()
}

/// The minor version of the API server in [`binaries`]: 34 for 1.34.3.
pub fn kubernetes_minor() -> u32 {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        let output = Command::new(binaries().join("kube-apiserver"))
            .arg("--version")
            .output()
            .unwrap();
        let version = String::from_utf8_lossy(&output.stdout);
        version
            .split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .expect("kube-apiserver prints its version")
    });
    *MINOR
}

/// The folder with etcd, kube-apiserver, kube-controller-manager and kubectl. Panics if they cannot
/// be had.
pub fn binaries() -> &'static Path {
    static FOLDER: LazyLock<Result<PathBuf>> = LazyLock::new(locate);
    FOLDER.as_deref().unwrap_or_else(|error| {
        panic!(
            "no control plane to test against: {error:#}\nset {FOLDER_VARIABLE} to a folder \
                with {PROGRAMS:?}"
        )
    })
}

fn locate() -> Result<PathBuf> {
    if let Some(folder) = env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        return complete(std::path::absolute(folder)?);
    }
    let version = kubernetes_version();
    let fetch = |prefix: &Path| {
        let packages = [
            &format!("kubernetes-server=={version}"),
            &format!("kubernetes-client=={version}"),
            "etcd",
        ];
        if let Err(conda_error) =
            install_from_conda_forge(&packages, prefix).and_then(|()| complete(prefix.join("bin")))
        {
            remove(prefix)?;
            Releases::official()
                .download(&version, &prefix.join("bin"))
                .with_context(|| format!("conda-forge: {conda_error:#}\nthe makers' releases"))?;
        }
        Ok(())
    };
    complete(cached(&version, fetch)?.join("bin"))
}

/// Helm's program. Panics if it cannot be had.
pub fn helm() -> &'static Path {
    static PROGRAM: LazyLock<Result<PathBuf>> = LazyLock::new(|| {
        if let Some(program) = env::var_os(HELM_VARIABLE).filter(|program| !program.is_empty()) {
            return Ok(std::path::absolute(program)?);
        }
        let fetch = |prefix: &Path| {
            install_from_conda_forge(&[&format!("kubernetes-helm=={HELM_VERSION}")], prefix)
        };
        Ok(cached(&format!("helm-{HELM_VERSION}"), fetch)?.join("bin/helm"))
    });
    PROGRAM.as_deref().unwrap_or_else(|error| {
        panic!("no Helm to test with: {error:#}\nset {HELM_VARIABLE} to its path")
    })
}

/// A folder of the cache, which `fetch` fills on first use.
fn cached(name: &str, fetch: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = etcetera::choose_base_strategy()?
        .cache_dir()
        .join("kubectl-why-stuck-tests");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;

    let prefix = cache.join(name);
    // Written last, so that an interrupted fetch is started afresh.
    let fetched = prefix.join("fetched");
    if !fetched.exists() {
        eprintln!("fetching into {}", prefix.display());
        remove(&prefix)?;
        fetch(&prefix)?;
        File::create(fetched)?;
    }
    Ok(prefix)
}

fn complete(folder: PathBuf) -> Result<PathBuf> {
    for program in PROGRAMS {
        ensure!(
            folder.join(program).is_file(),
            "{} has no {program}",
            folder.display()
        );
    }
    Ok(folder)
}

fn remove(folder: &Path) -> std::io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)
    } else {
        Ok(())
    }
}

fn install_from_conda_forge(packages: &[&str], prefix: &Path) -> Result<()> {
    for installer in ["micromamba", "mamba", "conda"] {
        let outcome = Command::new(installer)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix)
            .args(packages)
            .output();
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(installer),
            Ok(output) => {
                ensure!(
                    output.status.success(),
                    "{installer}: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
                return Ok(());
            }
        }
    }
    bail!("none of micromamba, mamba and conda is installed")
}
