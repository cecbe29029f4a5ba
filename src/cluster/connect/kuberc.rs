//! The policy on credential plugins in the user's kuberc. It guards against a kubeconfig that names
//! a harmful program. The kuberc's aliases and defaults are for kubectl's own commands.
//!
//! Mirrors kubectl's `LoadKuberc` and `decodePreference`, and client-go's `ValidatePluginPolicy`
//! and `checkAllowlistLocked`. There is one difference: kubectl only warns of a `~/.kube/kuberc`
//! that it cannot read, and then runs any plugin.

use std::env;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::environment::KubercVariables;
use super::kubeconfig::{text, yaml_documents};

const API_VERSIONS: [&str; 2] = [
    "kubectl.config.k8s.io/v1beta1",
    "kubectl.config.k8s.io/v1alpha1",
];
const POLICY_KEYS: [&str; 2] = ["credentialPluginPolicy", "credentialPluginAllowlist"];

/// Which credential plugins may run.
#[derive(Debug, PartialEq)]
enum PluginPolicy {
    AllowAll,
    DenyAll,
    Allowlist(Vec<PathBuf>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    #[serde(deserialize_with = "text")]
    credential_plugin_policy: Option<String>,
    credential_plugin_allowlist: Option<Vec<AllowlistEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AllowlistEntry {
    #[serde(deserialize_with = "text")]
    command: Option<PathBuf>,
    /// What kubectl 1.35 calls `command`.
    #[serde(deserialize_with = "text")]
    name: Option<PathBuf>,
}

/// The kuberc that applies: that of `--kuberc`, else that of `KUBERC`, else `~/.kube/kuberc`.
pub fn locate(
    flag: Option<PathBuf>,
    variables: &KubercVariables,
) -> anyhow::Result<Option<PathBuf>> {
    if variables.is_off {
        ensure!(
            flag.is_none(),
            "--kuberc cannot be given with KUBERC=off or KUBECTL_KUBERC=false"
        );
        return Ok(None);
    }
    Ok(flag.or(variables.named.clone()).or(variables.home.clone()))
}

/// The program to run for a kubeconfig's `command`, if the kuberc allows it.
pub fn permit(kuberc: &Path, command: &Path) -> anyhow::Result<PathBuf> {
    let (name, file) = (command.display(), kuberc.display());
    let policy = std::fs::read(kuberc)
        .map_err(anyhow::Error::from)
        .and_then(|bytes| PluginPolicy::parse(&bytes))
        .with_context(|| {
            format!("the credential plugin `{name}` was not run: cannot read the kuberc {file}")
        })?;
    let allowed = match policy {
        PluginPolicy::AllowAll => return Ok(command.to_owned()),
        PluginPolicy::DenyAll => bail!(
            "the credential plugin `{name}` is not allowed: \
             {file} has `credentialPluginPolicy: DenyAll`"
        ),
        PluginPolicy::Allowlist(allowed) => allowed,
    };
    // The path that was checked is the one to run. A bare name would be looked up again, on a PATH
    // that the kubeconfig's `env` can set.
    let program = find(&normalised(command)).with_context(|| {
        format!("the credential plugin `{name}` is not installed, or not on PATH")
    })?;
    ensure!(
        allowed
            .iter()
            .any(|entry| find(entry).as_ref() == Some(&program)),
        "the credential plugin `{name}` is not allowed: \
         {} is not in the `credentialPluginAllowlist` of {file}",
        program.display()
    );
    Ok(program)
}

/// Where a program is. Like Go's `LookPath`, this trusts no relative entry of PATH.
pub fn find(command: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::join_paths(env::split_paths(&path).filter(|folder| folder.is_absolute()));
    which::which_in(
        command,
        folders.ok(),
        env::current_dir().unwrap_or_default(),
    )
    .ok()
}

/// The path without `.`, `..` and repeated separators, as Go's `filepath.Clean` gives it.
fn normalised(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if clean.file_name().is_some() => _ = clean.pop(),
            part => clean.push(part),
        }
    }
    clean
}

impl PluginPolicy {
    /// Reads the first document that is a `Preference` of a known version.
    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let mut documents: Vec<Value> = yaml_documents(bytes, usize::MAX)?;
        documents.retain(|document| !document.is_null());
        if documents.is_empty() {
            return Ok(Self::AllowAll);
        }
        let is_preference = |document: &&Value| {
            document["kind"] == "Preference"
                && API_VERSIONS.iter().any(|it| document["apiVersion"] == *it)
        };
        let document = documents
            .iter()
            .find(is_preference)
            .with_context(|| format!("it has no `Preference` of {}", API_VERSIONS[0]))?;
        let mut keys = document.as_object().into_iter().flatten();
        let is_misspelt =
            |key: &str| key.to_lowercase().starts_with("credential") && !POLICY_KEYS.contains(&key);
        ensure!(
            !keys.any(|(key, _)| is_misspelt(key)),
            "it has a misspelt key; the policy's keys are {}",
            POLICY_KEYS.join(" and ")
        );
        let preference = Preference::deserialize(document)
            .map_err(|_| anyhow!("a value of its policy has the wrong type"))?;
        match (
            preference.credential_plugin_policy.as_deref(),
            preference.credential_plugin_allowlist,
        ) {
            (None | Some("AllowAll"), None) => Ok(Self::AllowAll),
            (Some("DenyAll"), None) => Ok(Self::DenyAll),
            (Some("Allowlist"), Some(entries)) if !entries.is_empty() => {
                let commands = entries.into_iter().map(AllowlistEntry::into_command);
                commands.collect::<Result<_, _>>().map(Self::Allowlist)
            }
            (Some("Allowlist"), _) => bail!("its `credentialPluginAllowlist` is missing or empty"),
            (None | Some("AllowAll" | "DenyAll"), Some(_)) => {
                bail!("its `credentialPluginAllowlist` needs `credentialPluginPolicy: Allowlist`")
            }
            (Some(_), _) => {
                bail!("its `credentialPluginPolicy` must be AllowAll, DenyAll or Allowlist")
            }
        }
    }
}

impl AllowlistEntry {
    fn into_command(self) -> anyhow::Result<PathBuf> {
        let command = match (self.command, self.name) {
            (Some(command), Some(name)) if command != name => {
                bail!("an entry of its allowlist has both `command` and `name`; remove `name`")
            }
            (command, name) => command
                .or(name)
                .context("an entry of its allowlist has no `command`")?,
        };
        ensure!(
            normalised(&command).as_os_str() == command.as_os_str(),
            "a path in its allowlist has a needless `.`, `..` or separator"
        );
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n";
    const LIST: &str = "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:";

    #[test]
    fn the_first_preference_of_a_known_version_counts() {
        let later = "apiVersion: kubectl.config.k8s.io/v9\nkind: Preference\n---\n";
        for (kuberc, policy) in [
            ("# nothing\n".to_owned(), PluginPolicy::AllowAll),
            (format!("{HEAD}aliases: []"), PluginPolicy::AllowAll),
            (
                format!("{later}{HEAD}credentialPluginPolicy: DenyAll\n---\n{HEAD}"),
                PluginPolicy::DenyAll,
            ),
            (
                format!("{HEAD}{LIST} [{{name: a}}, {{command: b}}, {{name: c, command: c}}]"),
                PluginPolicy::Allowlist(["a", "b", "c"].map(PathBuf::from).into()),
            ),
        ] {
            assert_eq!(PluginPolicy::parse(kuberc.as_bytes()).unwrap(), policy);
        }
    }

    #[test]
    fn a_policy_that_is_not_understood_allows_nothing() {
        for (policy, cause) in [
            ("credentialPluginPolicy: denyall", "must be AllowAll"),
            ("credentialPluginPolicy: [DenyAll]", "wrong type"),
            ("credentialPluginPolicy: DenyAll: x", "bad YAML"),
            ("credentialPluginsPolicy: DenyAll", "misspelt key"),
            ("credentialPluginAllowlist: [{name: a}]", "needs"),
            ("kind: Preferences", "no `Preference`"),
            (LIST, "missing or empty"),
            (&format!("{LIST} [{{}}]"), "no `command`"),
            (&format!("{LIST} [{{name: a, command: b}}]"), "both"),
            (&format!("{LIST} [{{command: /a/../b}}]"), "needless"),
        ] {
            let error = PluginPolicy::parse(format!("{HEAD}{policy}").as_bytes()).unwrap_err();
            assert!(error.to_string().contains(cause), "{policy}: {error}");
        }
    }
}
