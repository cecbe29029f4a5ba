//! Runs a credential plugin, such as `aws eks get-token`: the `exec` field of a kubeconfig's user.
//! The plugin prints an ExecCredential with a token or a client certificate.

use std::io::{ErrorKind, IsTerminal as _};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context as _, anyhow, bail};
use base64::Engine as _;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::address::Address;
use super::credentials::Credentials;
use super::kubeconfig::{ClusterEntry, Exec, first_yaml_document, text};
use super::tls::ClientCertificate;
use super::{Prompting, headers, kuberc};

const API_VERSIONS: [&str; 2] = [
    "client.authentication.k8s.io/v1",
    "client.authentication.k8s.io/v1beta1",
];
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// A credential plugin whose settings have been checked.
pub struct Plugin {
    exec: Exec,
    /// Whether the plugin gets this process's standard input.
    interactive: bool,
    /// The value of `KUBERNETES_EXEC_INFO`.
    info: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: Option<String>,
    status: Option<ExecCredentialStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExecCredentialStatus {
    #[serde(deserialize_with = "text")]
    token: Option<String>,
    #[serde(deserialize_with = "text")]
    client_certificate_data: Option<String>,
    #[serde(deserialize_with = "text")]
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    pub fn new(
        mut exec: Exec,
        server: &Address,
        cluster: &ClusterEntry,
        prompting: Prompting,
        kuberc: Option<&Path>,
    ) -> anyhow::Result<Self> {
        if exec.command.as_os_str().is_empty() {
            bail!("the user's `exec` has no `command`");
        }
        if !API_VERSIONS.contains(&exec.api_version.as_str()) {
            bail!(
                "the user's `exec` has the apiVersion `{}`; it must be {}",
                exec.api_version,
                API_VERSIONS.join(" or ")
            );
        }
        if let Some(kuberc) = kuberc {
            exec.command = kuberc::permit(kuberc, &exec.command)?;
        }
        let interactive = is_interactive(&exec, prompting)?;
        let mut spec = json!({"interactive": interactive});
        if exec.provide_cluster_info {
            spec["cluster"] = cluster_info(server, cluster)?;
        }
        let info = json!({"kind": "ExecCredential", "apiVersion": exec.api_version, "spec": spec})
            .to_string();
        Ok(Self {
            exec,
            interactive,
            info,
        })
    }

    /// Runs the plugin. Its standard error reaches the user, since it may carry a sign-in link. Its
    /// standard output holds credentials, and is never shown.
    pub async fn run(&self) -> anyhow::Result<Credentials> {
        // There is one terminal, however many clusters are asked.
        static TERMINAL: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = if self.interactive {
            Some(TERMINAL.lock().await)
        } else {
            None
        };

        let name = self.exec.command.display();
        // Like Go, and unlike Rust's own search, this finds a `.cmd` or `.bat` file on Windows.
        let found = cfg!(windows)
            .then(|| kuberc::find(&self.exec.command))
            .flatten();
        let child = tokio::process::Command::new(found.as_ref().unwrap_or(&self.exec.command))
            .args(&self.exec.args)
            .envs(
                self.exec
                    .env
                    .iter()
                    .map(|variable| (&variable.name, &variable.value)),
            )
            .env("KUBERNETES_EXEC_INFO", &self.info)
            .stdin(if self.interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| match (error.kind(), &self.exec.install_hint) {
                (ErrorKind::NotFound, Some(hint)) => {
                    let hint = hint.split_whitespace().collect::<Vec<_>>().join(" ");
                    anyhow!("the credential plugin `{name}` is not installed: {hint}")
                }
                (ErrorKind::NotFound, None) => {
                    anyhow!("the credential plugin `{name}` is not installed, or not on PATH")
                }
                _ => anyhow!("cannot run the credential plugin `{name}`: {error}"),
            })?;
        let output = child
            .wait_with_output()
            .await
            .with_context(|| format!("lost the credential plugin `{name}`"))?;
        if !output.status.success() {
            bail!(
                "the credential plugin `{name}` failed ({}); \
                 sign in again with your provider's tool",
                output.status
            );
        }
        self.read(&output.stdout)
            .with_context(|| format!("cannot use the output of the credential plugin `{name}`"))
    }

    fn read(&self, output: &[u8]) -> anyhow::Result<Credentials> {
        let credential: ExecCredential = first_yaml_document(output)?.context("it is empty")?;
        if credential
            .api_version
            .is_some_and(|version| version != self.exec.api_version)
        {
            bail!(
                "its apiVersion is not the kubeconfig's, {}",
                self.exec.api_version
            );
        }
        let status = credential.status.unwrap_or_default();
        let identity = match (status.client_certificate_data, status.client_key_data) {
            (Some(certificate), Some(key)) => Some(ClientCertificate::from_pem(
                certificate.as_bytes(),
                key.as_bytes(),
            )?),
            (None, None) if status.token.is_some() => None,
            (None, None) => bail!("it has neither a token nor a client certificate"),
            _ => bail!("it has only one of a client certificate and its key"),
        };
        let authorization = status.token.as_deref().map(headers::bearer).transpose()?;
        Ok(Credentials {
            authorization,
            identity,
            expiry: status.expiration_timestamp,
        })
    }
}

fn is_interactive(exec: &Exec, prompting: Prompting) -> anyhow::Result<bool> {
    let available = matches!(prompting, Prompting::Allowed) && std::io::stdin().is_terminal();
    match exec.interactive_mode.as_deref() {
        Some("Never") => Ok(false),
        Some("Always") if !available => bail!(
            "the credential plugin `{}` has `interactiveMode: Always`, \
             and standard input is not a terminal or is in use",
            exec.command.display()
        ),
        None | Some("IfAvailable" | "Always") => Ok(available),
        Some(other) => {
            bail!(
                "the user's `exec` has the interactiveMode `{other}`; \
                 it must be Never, IfAvailable or Always"
            )
        }
    }
}

/// The `spec.cluster` that a plugin with `provideClusterInfo` is given.
fn cluster_info(server: &Address, cluster: &ClusterEntry) -> anyhow::Result<Value> {
    let authority = cluster
        .authority_pem()?
        .map(|pem| base64::engine::general_purpose::STANDARD.encode(pem));
    let extension = cluster
        .extensions
        .iter()
        .find(|extension| extension.name == CLUSTER_EXTENSION);
    // Pass the server exactly as the kubeconfig has it, because plugins key their caches by it.
    let server = cluster.server.as_deref().unwrap_or(server.as_str());
    let optional = [
        ("tls-server-name", json!(cluster.tls_server_name)),
        (
            "insecure-skip-tls-verify",
            json!(cluster.insecure_skip_tls_verify),
        ),
        ("certificate-authority-data", json!(authority)),
        ("proxy-url", json!(cluster.proxy_url)),
        ("disable-compression", json!(cluster.disable_compression)),
    ];
    Ok(optional
        .into_iter()
        .filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)))
        .chain([
            ("server", json!(server)),
            ("config", json!(extension.map(|extension| &extension.value))),
        ])
        .collect())
}
