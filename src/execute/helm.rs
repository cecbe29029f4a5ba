//! Runs the `helm` on PATH, against the run's own cluster and as the run's own user.
//!
//! Helm has environment variables for the context, the server and the user, which kubectl does not
//! read. They are removed, so that only the run's flags and kubeconfig count.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::time::{Instant, timeout};

use crate::api::release::Driver;
use crate::change::{Command, in_helms_spelling};
use crate::cluster::connect::{self, Connection, ConnectionFlags, Prompting};
use crate::plan::Step;
use crate::text::{clip, masked};

/// How long Helm may take to read a release, and to report after its own `--timeout`.
const HELM_GRACE: Duration = Duration::from_secs(30);
const LONGEST_MESSAGE: usize = 600;

/// Helm, with the connection of this run.
pub struct Helm<'h> {
    /// The run's flags, with the context that it has used: the kubeconfig's current context may
    /// change meanwhile.
    flags: ConnectionFlags,
    server: &'h str,
}

impl<'h> Helm<'h> {
    pub fn new(flags: &ConnectionFlags, connection: &'h Connection) -> Self {
        let context = connection.context().map(str::to_owned);
        Self {
            flags: ConnectionFlags {
                context,
                ..flags.clone()
            },
            server: connection.server(),
        }
    }

    /// Fails unless Helm can be run, and finds the release of each uninstall among these steps. It
    /// changes nothing.
    pub async fn require(&self, steps: impl Iterator<Item = &Step>) -> anyhow::Result<()> {
        for uninstall in steps.filter_map(|step| step.action.change.by_helm()) {
            let tried = self.run(&uninstall.command, "--dry-run", HELM_GRACE).await;
            tried.with_context(|| {
                format!(
                    "nothing was changed, as Helm has to uninstall {}",
                    uninstall.release
                )
            })?;
        }
        Ok(())
    }

    /// Returns once Helm has run the release's hooks, and sent its deletes.
    pub async fn uninstall(&self, command: &Command, deadline: Instant) -> anyhow::Result<()> {
        // Helm reads the kubeconfig anew, and somebody may have rewritten that.
        let now = connect::connect(&self.flags, Prompting::Never).await?;
        ensure!(
            now.server() == self.server,
            "the kubeconfig has changed, and leads to {}",
            now.server()
        );
        let left = deadline.saturating_duration_since(Instant::now());
        let limit = format!("--timeout={}s", left.as_secs().max(1));
        self.run(command, &limit, left + HELM_GRACE).await
    }

    async fn run(&self, command: &Command, flag: &str, limit: Duration) -> anyhow::Result<()> {
        let (driver, arguments) = command.as_helm().context("this is no command for Helm")?;
        let mut helm = tokio::process::Command::new("helm");
        helm.args(arguments)
            .arg(flag)
            .args(connection_arguments(&self.flags)?);
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"HELM_KUBE") {
                helm.env_remove(name);
            }
        }
        let driver = match driver {
            Driver::Secret => "secret",
            Driver::ConfigMap => "configmap",
        };
        helm.env("HELM_DRIVER", driver).env_remove("HELM_DEBUG");
        // Anybody on the host can read a process's arguments.
        helm.envs(
            self.flags
                .token
                .iter()
                .map(|token| ("HELM_KUBETOKEN", token)),
        );
        helm.stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(limit, helm.output())
            .await
            .ok()
            .context("helm did not finish in time, and was stopped")?
            .context("cannot run `helm`; put it on your PATH")?;
        let said = String::from_utf8_lossy(&output.stderr);
        // Warnings come first, and the reason last.
        let reason = said
            .find("Error: ")
            .and_then(|start| said.get(start..))
            .unwrap_or(&said);
        ensure!(
            output.status.success(),
            "helm failed: {}",
            clip(&masked(reason), LONGEST_MESSAGE)
        );
        Ok(())
    }
}

/// The run's connection flags in Helm's spelling. Fails if Helm has no such flag, since it would
/// then reach another cluster, or act as somebody else.
fn connection_arguments(flags: &ConnectionFlags) -> anyhow::Result<Vec<String>> {
    let has_password = [&flags.username, &flags.password]
        .into_iter()
        .flatten()
        .any(|it| !it.is_empty());
    let mut given = ConnectionFlags {
        kuberc: None,
        ..flags.clone()
    }
    .for_printed_commands();
    given.extend(has_password.then(|| "--username".to_owned()));
    let (mut given, mut arguments) = (given.into_iter(), Vec::new());
    while let Some(flag) = given.next() {
        let spelt = in_helms_spelling(&flag);
        if !spelt.starts_with("--kube") {
            bail!("Helm has no flag for {flag}; put that setting in a kubeconfig context");
        }
        let value = (flag != "--insecure-skip-tls-verify")
            .then(|| given.next())
            .flatten();
        arguments.push(value.map_or(spelt.to_owned(), |value| format!("{spelt}={value}")));
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: ConnectionFlags,
    }

    fn arguments(line: &str) -> anyhow::Result<String> {
        let flags = Line::parse_from(["test"].into_iter().chain(line.split(' '))).flags;
        connection_arguments(&flags).map(|arguments| arguments.join(" "))
    }

    #[test]
    fn helm_gets_the_same_cluster_and_user_or_is_not_run() {
        assert_eq!(
            arguments("--kubeconfig=k --kuberc=r --context=c --as=jo --as-group=--user --token=t")
                .unwrap(),
            "--kubeconfig=k --kube-context=c --kube-as-user=jo --kube-as-group=--user"
        );
        for flag in [
            "cluster",
            "user",
            "as-uid",
            "client-key",
            "proxy-url",
            "username",
        ] {
            let error = arguments(&format!("--{flag}=x")).unwrap_err();
            assert!(error.to_string().contains(flag), "{error}");
        }
    }
}
