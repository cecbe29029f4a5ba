//! Downloads the control plane from its makers, and checks it against the checksums published
//! beside each release.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

pub const ETCD_VERSION: &str = "3.5.21";

/// Where the releases are.
pub struct Releases {
    pub kubernetes: String,
    pub etcd: String,
    /// As Go names it, such as `linux`.
    pub os: &'static str,
    /// As Go names it, such as `amd64`.
    pub architecture: &'static str,
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            os: std::env::consts::OS,
            architecture: match std::env::consts::ARCH {
                "x86_64" => "amd64",
                "aarch64" => "arm64",
                "powerpc64" => "ppc64le",
                other => other,
            },
        }
    }

    /// Puts the four programs into `folder`. Nothing is written before its checksum has matched.
    pub fn download(&self, kubernetes_version: &str, folder: &Path) -> Result<()> {
        let Self {
            kubernetes,
            etcd,
            os,
            architecture,
        } = self;
        ensure!(
            *os == "linux",
            "Kubernetes publishes its servers for Linux alone"
        );
        fs::create_dir_all(folder)?;

        for program in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            let url =
                format!("{kubernetes}/v{kubernetes_version}/bin/{os}/{architecture}/{program}");
            let checksum = String::from_utf8(fetch(&format!("{url}.sha256"))?)?;
            let path = folder.join(program);
            fs::write(&path, fetch_verified(&url, &checksum)?)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        }

        let release = format!("etcd-v{ETCD_VERSION}-{os}-{architecture}");
        let archive = format!("{release}.tar.gz");
        let checksums = String::from_utf8(fetch(&format!("{etcd}/v{ETCD_VERSION}/SHA256SUMS"))?)?;
        let checksum = checksums
            .lines()
            .find(|line| line.trim_end().ends_with(&archive))
            .with_context(|| format!("SHA256SUMS does not list {archive}"))?;
        fs::write(
            folder.join(&archive),
            fetch_verified(&format!("{etcd}/v{ETCD_VERSION}/{archive}"), checksum)?,
        )?;
        let member = format!("{release}/etcd");
        output_of(Command::new("tar").current_dir(folder).args([
            "-xzf",
            &archive,
            "--strip-components=1",
            &member,
        ]))?;
        Ok(fs::remove_file(folder.join(archive))?)
    }
}

pub fn sha256(content: &[u8]) -> String {
    Sha256::digest(content)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// `checksum_line` starts with the digest.
fn fetch_verified(url: &str, checksum_line: &str) -> Result<Vec<u8>> {
    let content = fetch(url)?;
    let (actual, published) = (
        sha256(&content),
        checksum_line.split_whitespace().next().unwrap_or_default(),
    );
    ensure!(
        actual == published,
        "the checksum of {url} is {actual}, but the published one is {published}"
    );
    Ok(content)
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let mut curl = Command::new("curl");
    curl.args([
        "--fail",
        "--silent",
        "--show-error",
        "--location",
        "--proto-redir",
        "=https",
        "--retry",
        "2",
    ]);
    output_of(curl.args(["--connect-timeout", "30", url]))
        .with_context(|| format!("cannot download {url}"))
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
