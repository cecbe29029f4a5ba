//! A home folder and an environment in which to run kubectl and the plugin.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::certificate::Certificate;
use crate::cluster::cluster;
use crate::support::{PLUGIN, Run, binaries};

pub const KUBECTL_QUESTION: &str = "get ns/default -o name";
pub const PLUGIN_QUESTION: &str = "ns/default -o json";

pub struct Case {
    home: TempDir,
    variables: BTreeMap<String, String>,
}

pub fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// `base` with the fields of `more`.
pub fn plus(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

/// A kubeconfig's cluster.
pub fn server(url: &str, authority_pem: &str) -> Value {
    json!({"server": url, "certificate-authority-data": base64(authority_pem)})
}

pub fn real_server() -> Value {
    server(cluster().plane.url(), &cluster().authority_pem)
}

/// A kubeconfig's user.
pub fn with_token() -> Value {
    json!({"token": cluster().token})
}

pub fn with_certificate(certificate: &Certificate) -> Value {
    json!({"client-certificate-data": base64(&certificate.pem), "client-key-data": base64(&certificate.key)})
}

pub fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "clusters": [{"name": "main", "cluster": cluster}],
        "users": [{"name": "main", "user": user}],
    })
}

impl Case {
    /// With no kubeconfig.
    pub fn empty() -> Self {
        // Where kubectl goes in place of localhost:8080 when it finds no server.
        let variables = [(
            "KUBERNETES_MASTER".to_owned(),
            cluster().plane.url().to_owned(),
        )]
        .into();
        Self {
            home: tempfile::tempdir().unwrap(),
            variables,
        }
    }

    /// With one context in `~/.kube/config`.
    pub fn new(cluster: Value, user: Value) -> Self {
        Self::empty().file(".kube/config", kubeconfig(cluster, user).to_string())
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn script(self, name: &str, body: &str) -> Self {
        let case = self.file(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(case.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        case
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// The lines of a file that a script appends to. The file is removed.
    pub fn take_lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        let _ = fs::remove_file(self.path(name));
        text.lines().map(String::from).collect()
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.home.path())
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("HOME", self.home.path())
            .envs(&self.variables);
        command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", self.path("bin").display()),
        );
        command
    }

    pub fn kubectl(&self, flags: &str) -> Run {
        Run::of(&mut self.command(
            binaries().join("kubectl"),
            &format!("{KUBECTL_QUESTION} {flags}"),
        ))
    }

    /// Whatever the case, the plugin must not show the token.
    #[track_caller]
    pub fn plugin(&self, flags: &str) -> Run {
        let run = Run::of(&mut self.command(PLUGIN, &format!("{PLUGIN_QUESTION} {flags}")));
        assert!(
            !run.has_words(&cluster().token[..40]) && !run.has_words("s3cret"),
            "a credential is shown: {run}"
        );
        run
    }

    #[track_caller]
    pub fn plugin_connects(&self, flags: &str) {
        assert_eq!(
            self.plugin(flags).exits(0).states(),
            ["live Namespace/default"]
        );
    }

    #[track_caller]
    pub fn both_connect(&self, flags: &str) {
        self.kubectl(flags).exits(0).mentions("namespace/default");
        self.plugin_connects(flags);
    }

    /// `cause` is what the plugin must say.
    #[track_caller]
    pub fn both_refuse(&self, flags: &str, cause: &str) {
        self.kubectl(flags).exits(1);
        self.plugin(flags).exits(2).mentions(cause);
    }
}
