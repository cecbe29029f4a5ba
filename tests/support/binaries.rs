//! Finds the control plane's programs, and fetches them on first use.

use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;

use super::releases::Releases;

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];
const FOLDER_VARIABLE: &str = "WHY_STUCK_TEST_BINARIES";

/// The version to fetch, such as `1.34.3`.
pub fn kubernetes_version() -> String {
    let chosen = env::var("WHY_STUCK_TEST_KUBERNETES").ok().filter(|version| !version.is_empty());
    let version = chosen.as_deref().unwrap_or("1.34.3").trim_start_matches('v');
    assert!(
        version.split('.').count() == 3 && version.split('.').all(|part| part.parse::<u32>().is_ok()),
        "WHY_STUCK_TEST_KUBERNETES is `{version}`, and should look like 1.34.3"
    );
    version.to_owned()
}

/// The minor version of the API server in [`binaries`]: 34 for 1.34.3.
pub fn kubernetes_minor() -> u32 {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        let output = Command::new(binaries().join("kube-apiserver")).arg("--version").output().unwrap();
        let version = String::from_utf8_lossy(&output.stdout);
        version.split('.').nth(1).and_then(|minor| minor.parse().ok()).expect("kube-apiserver prints its version")
    });
    *MINOR
}

/// The folder with etcd, kube-apiserver, kube-controller-manager and kubectl. Panics if they cannot be had.
pub fn binaries() -> &'static Path {
    static FOLDER: LazyLock<Result<PathBuf>> = LazyLock::new(locate);
    FOLDER.as_deref().unwrap_or_else(|error| {
        panic!("no control plane to test against: {error:#}\nset {FOLDER_VARIABLE} to a folder with {PROGRAMS:?}")
    })
}

fn locate() -> Result<PathBuf> {
    if let Some(folder) = env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        return complete(std::path::absolute(folder)?);
    }
    let version = kubernetes_version();
    let cache = etcetera::choose_base_strategy()?.cache_dir().join("kubectl-why-stuck-tests");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{version}.lock")))?;
    lock.lock()?;

    let prefix = cache.join(&version);
    // Written last, so that an interrupted fetch is started afresh.
    let fetched = prefix.join("fetched");
    if !fetched.exists() {
        eprintln!("fetching Kubernetes {version} into {}", prefix.display());
        remove(&prefix)?;
        if let Err(conda_error) = install_from_conda_forge(&version, &prefix) {
            remove(&prefix)?;
            Releases::official()
                .download(&version, &prefix.join("bin"))
                .with_context(|| format!("conda-forge: {conda_error:#}\nthe makers' releases"))?;
        }
        File::create(fetched)?;
    }
    complete(prefix.join("bin"))
}

fn complete(folder: PathBuf) -> Result<PathBuf> {
    for program in PROGRAMS {
        ensure!(folder.join(program).is_file(), "{} has no {program}", folder.display());
    }
    Ok(folder)
}

fn remove(folder: &Path) -> std::io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

fn install_from_conda_forge(version: &str, prefix: &Path) -> Result<()> {
    for installer in ["micromamba", "mamba", "conda"] {
        let outcome = Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args([&format!("kubernetes-server=={version}"), &format!("kubernetes-client=={version}"), "etcd"])
            .output();
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(installer),
            Ok(output) => {
                ensure!(output.status.success(), "{installer}: {}", String::from_utf8_lossy(&output.stderr).trim());
                return complete(prefix.join("bin")).map(drop);
            }
        }
    }
    bail!("none of micromamba, mamba and conda is installed")
}
