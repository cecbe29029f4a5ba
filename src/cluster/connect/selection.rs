//! Picks the cluster, the user and the namespace from the kubeconfig and the flags.
//!
//! If they select no server, that is an error. kubectl would fall back to `localhost:8080` or to
//! the Pod's own cluster, which could aim a teardown at the wrong cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, anyhow, bail};

use super::address::Address;
use super::environment::{Environment, Pod};
use super::flags::{ConnectionFlags, given};
use super::kubeconfig::{ClusterEntry, ContextEntry, Kubeconfig, UserEntry};

/// The selected entries of the kubeconfig, with the flags applied on top.
pub struct SelectedContext {
    pub context: Option<String>,
    pub namespace: String,
    pub server: Address,
    pub cluster: ClusterEntry,
    pub user: UserEntry,
    pub user_name: Option<String>,
}

impl SelectedContext {
    pub fn new(
        kubeconfig: &Kubeconfig,
        flags: &ConnectionFlags,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let context_name = given(&flags.context).or_else(|| kubeconfig.current_context.clone());
        let context = match &context_name {
            Some(name) => look_up(&kubeconfig.contexts, "context", name)?,
            None => ContextEntry::default(),
        };
        // As in kubectl, a cluster or user that a flag names must exist. One that the context names
        // may be missing, since flags such as `--server` can stand in for it.
        let mut cluster = match given(&flags.cluster) {
            Some(name) => look_up(&kubeconfig.clusters, "cluster", &name)?,
            None => entry_or_default(&kubeconfig.clusters, context.cluster.as_deref()),
        };
        let mut user = match given(&flags.user) {
            Some(name) => look_up(&kubeconfig.users, "user", &name)?,
            None => entry_or_default(&kubeconfig.users, context.user.as_deref()),
        };

        // A mistyped KUBECONFIG in a CI job must not aim the program at the cluster that the job
        // runs in.
        let mistyped = kubeconfig.files.is_empty() && !environment.listed_kubeconfigs.is_empty();
        if let Some(pod) = &environment.pod
            && kubeconfig.defines_nothing()
            && !mistyped
            && given(&flags.server).is_none()
        {
            (cluster, user) = service_account(pod);
        }
        override_cluster(&mut cluster, flags);
        override_user(&mut user, flags);

        let Some(server) = &cluster.server else {
            let cluster_name = given(&flags.cluster).or(context.cluster);
            bail!(why_no_server(
                kubeconfig,
                environment,
                context_name.as_deref(),
                cluster_name.as_deref()
            ));
        };
        let server = Address::parse(server, &["https", "http"])
            .context("cannot use the server's address")?;
        let user_name = given(&flags.user).or(context.user);
        let namespace = given(&flags.namespace)
            .or(context.namespace)
            .or_else(|| environment.pod.as_ref()?.namespace.clone())
            .unwrap_or_else(|| "default".to_owned());
        Ok(Self {
            context: context_name,
            namespace,
            server,
            cluster,
            user,
            user_name,
        })
    }
}

fn look_up<T: Clone>(entries: &BTreeMap<String, T>, noun: &str, name: &str) -> anyhow::Result<T> {
    entries.get(name).cloned().ok_or_else(|| {
        anyhow!(
            "the kubeconfig has no {noun} `{name}`; \
             `kubectl config get-{noun}s` lists those that it has"
        )
    })
}

fn entry_or_default<T: Clone + Default>(entries: &BTreeMap<String, T>, name: Option<&str>) -> T {
    entries
        .get(name.unwrap_or_default())
        .cloned()
        .unwrap_or_default()
}

fn service_account(pod: &Pod) -> (ClusterEntry, UserEntry) {
    let cluster = ClusterEntry {
        server: Some(pod.server.clone()),
        certificate_authority: pod.authority_file.clone(),
        ..ClusterEntry::default()
    };
    let user = UserEntry {
        token_file: Some(pod.token_file.clone()),
        ..UserEntry::default()
    };
    (cluster, user)
}

fn override_cluster(cluster: &mut ClusterEntry, flags: &ConnectionFlags) {
    if let Some(server) = given(&flags.server) {
        cluster.server = Some(server);
        cluster.tls_server_name = None;
    }
    cluster.tls_server_name = given(&flags.tls_server_name).or(cluster.tls_server_name.take());
    // Either flag replaces all that the kubeconfig says about verifying the server's certificate.
    let authority = given(&flags.certificate_authority);
    if flags.insecure_skip_tls_verify || authority.is_some() {
        cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify;
        cluster.certificate_authority = authority;
        cluster.certificate_authority_data = None;
    }
    cluster.proxy_url = given(&flags.proxy_url).or(cluster.proxy_url.take());
    cluster.disable_compression |= flags.disable_compression;
}

fn override_user(user: &mut UserEntry, flags: &ConnectionFlags) {
    if let Some(token) = given(&flags.token) {
        user.token = Some(token);
        user.token_file = None;
    }
    if let Some(path) = given(&flags.client_certificate) {
        user.client_certificate = Some(path);
        user.client_certificate_data = None;
    }
    if let Some(path) = given(&flags.client_key) {
        user.client_key = Some(path);
        user.client_key_data = None;
    }
    user.username = given(&flags.username).or(user.username.take());
    user.password = given(&flags.password).or(user.password.take());
    user.as_user = given(&flags.as_user).or(user.as_user.take());
    user.as_uid = given(&flags.as_uid).or(user.as_uid.take());
    if !flags.as_group.is_empty() {
        user.as_groups.clone_from(&flags.as_group);
    }
    // As in client-go's merge, a flag replaces the kubeconfig's values for its own key only.
    let mut extra = BTreeMap::<String, Vec<String>>::new();
    for (key, value) in &flags.as_user_extra {
        extra.entry(key.clone()).or_default().push(value.clone());
    }
    user.as_user_extra.extend(extra);
}

fn why_no_server(
    kubeconfig: &Kubeconfig,
    environment: &Environment,
    context: Option<&str>,
    cluster: Option<&str>,
) -> String {
    let list = |paths: &[PathBuf]| {
        paths
            .iter()
            .map(|path| path.display().to_string())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let files = list(&kubeconfig.files);
    match (context, cluster) {
        (_, Some(cluster)) => {
            format!("the kubeconfig {files} has no server for the cluster `{cluster}`")
        }
        (Some(context), None) => {
            format!("the context `{context}` in the kubeconfig {files} names no cluster")
        }
        _ if !kubeconfig.contexts.is_empty() => {
            format!("the kubeconfig {files} has no current context; choose one with --context")
        }
        _ if !kubeconfig.files.is_empty() => format!("the kubeconfig {files} has no context"),
        _ if !environment.listed_kubeconfigs.is_empty() => {
            format!(
                "no kubeconfig: KUBECONFIG names no file that exists ({})",
                list(&environment.listed_kubeconfigs)
            )
        }
        _ => "no kubeconfig: ~/.kube/config does not exist; \
              set KUBECONFIG, or give --kubeconfig or --server"
            .to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::flags::tests::flags;
    use super::super::kubeconfig::tests::kubeconfig;
    use super::*;

    const FILE: &str = "
        current-context: c
        contexts:
          - {name: c, context: {cluster: k, user: u, namespace: ''}}
          - {name: lost, context: {cluster: gone}}
        clusters:
          - name: k
            cluster: {server: 'https://k', tls-server-name: n, certificate-authority-data: eA==}
        users: [{name: u, user: {tokenFile: t}}]";

    fn in_a_pod() -> Environment {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("token"), "t").unwrap();
        std::fs::write(folder.path().join("namespace"), "jobs\n").unwrap();
        let variable = |name: &str| match name {
            "KUBERNETES_SERVICE_HOST" => Some("::1".to_owned()),
            "KUBERNETES_SERVICE_PORT" => Some("443".to_owned()),
            _ => None,
        };
        Environment {
            pod: Pod::detect(folder.path(), variable),
            ..Environment::default()
        }
    }

    fn refusal(files: &[&str], line: &str, environment: &Environment) -> String {
        format!(
            "{:#}",
            SelectedContext::new(&kubeconfig(files), &flags(line), environment)
                .err()
                .unwrap()
        )
    }

    #[test]
    fn flags_replace_the_fields_that_would_contradict_them() {
        let flags = flags("--server https://other --token t --insecure-skip-tls-verify");
        let selected =
            SelectedContext::new(&kubeconfig(&[FILE]), &flags, &Environment::default()).unwrap();
        assert_eq!(
            (selected.server.as_str(), selected.namespace.as_str()),
            ("https://other", "default")
        );
        assert!(
            selected.cluster.tls_server_name.is_none()
                && selected.cluster.certificate_authority_data.is_none()
        );
        assert!(selected.user.token_file.is_none());
    }

    #[test]
    fn a_pod_without_a_kubeconfig_uses_its_service_account() {
        for files in [&[][..], &[""]] {
            let selected =
                SelectedContext::new(&kubeconfig(files), &flags(""), &in_a_pod()).unwrap();
            assert_eq!(
                (selected.server.as_str(), selected.namespace.as_str()),
                ("https://[::1]:443", "jobs")
            );
            assert!(selected.user.token_file.is_some());
        }
    }

    #[test]
    fn the_pods_token_goes_to_no_other_server() {
        for (files, line) in [(&[][..], "--server https://k"), (&[FILE], "--token t")] {
            let selected =
                SelectedContext::new(&kubeconfig(files), &flags(line), &in_a_pod()).unwrap();
            assert_eq!(
                (selected.server.as_str(), selected.user.token_file),
                ("https://k", None)
            );
        }
    }

    #[test]
    fn a_kubeconfig_that_selects_nothing_is_an_error_even_in_a_pod() {
        let pod = in_a_pod();
        assert!(refusal(&[FILE], "--context typo", &pod).contains("no context `typo`"));
        assert!(refusal(&[FILE], "--user typo", &pod).contains("no user `typo`"));
        assert!(
            refusal(&[FILE], "--context lost", &pod).contains("no server for the cluster `gone`")
        );
        assert!(refusal(&["contexts: [{name: c}]"], "", &pod).contains("no current context"));
        let mistyped = Environment {
            listed_kubeconfigs: vec!["typo".into()],
            ..pod
        };
        assert!(
            refusal(&[], "", &mistyped).contains("KUBECONFIG names no file that exists (typo)")
        );
        assert!(
            refusal(&[], "", &Environment::default()).contains("~/.kube/config does not exist")
        );
    }
}
