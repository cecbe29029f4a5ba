//! etcd, kube-apiserver and kube-controller-manager on loopback. There is no scheduler and no
//! kubelet.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::*;
use serde_json::{Value, json};

use super::pki::{Authority, new_key};
use super::process::{Scratch, Supervised};
use super::{Api, Cascade, Plugin, audit, binaries, config_map, holds_within, object};

pub(super) const ADMINISTRATORS: &str = "system:masters";
pub(super) const HARNESS_USER: &str = "harness";
const TOKEN_USER: &str = "token-holder";
pub(super) const CONTROLLERS_USER: &str = "system:kube-controller-manager";

/// What the API server dials for a webhook or an aggregated API stays on this machine.
const SERVICE_RANGE: &str = "127.77.0.0/16";

/// Ends when it is dropped or the test process ends, so it may live in a static.
pub struct ControlPlane {
    // Dropped in this order.
    controllers: Mutex<Option<Supervised>>,
    api_server: Supervised,
    etcd: Supervised,
    etcd_port: u16,
    scratch: Scratch,
    pub(super) authority: Authority,
    url: String,
    api: Api,
}

impl ControlPlane {
    /// Returns once the controllers work.
    pub fn start() -> Self {
        // Another process can take a port between its choice and its use.
        let plane = Self::start_servers().or_else(|_| Self::start_servers());
        let plane = plane.unwrap_or_else(|logs| panic!("the control plane did not start:\n{logs}"));
        fs::write(
            plane.kubeconfig(),
            plane.kubeconfig_for("admin", Some(ADMINISTRATORS)),
        )
        .unwrap();
        let for_controllers = plane.kubeconfig_for(CONTROLLERS_USER, Some(ADMINISTRATORS));
        fs::write(
            plane.folder().join("controllers.kubeconfig"),
            for_controllers,
        )
        .unwrap();
        plane.restart_controllers();
        plane
    }

    /// An administrator's client. Its requests are in no [`Plugin::requests`].
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    /// The plugin, as an administrator of its own.
    pub fn plugin(&self) -> Plugin {
        Plugin::new(
            self,
            &format!("admin-{:016x}", fastrand::u64(..)),
            Some(ADMINISTRATORS),
        )
    }

    /// The plugin, as the one administrator who signs in with a token, as on a managed cluster.
    pub fn plugin_with_token(&self) -> Plugin {
        let plugin = Plugin::new(self, TOKEN_USER, None);
        let mut config: Value = serde_json::from_str(&self.kubeconfig_for("", None)).unwrap();
        config["users"][0]["user"] = json!({"token": self.token()});
        fs::write(plugin.home().join("kubeconfig"), config.to_string()).unwrap();
        plugin
    }

    pub fn token(&self) -> String {
        let line = fs::read_to_string(self.folder().join("tokens.csv")).unwrap();
        line.split(',').next().unwrap().to_owned()
    }

    /// The plugin, as a user who may do only what RBAC grants to that name.
    pub fn plugin_as(&self, user: &str) -> Plugin {
        Plugin::new(self, user, None)
    }

    /// An administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("kubeconfig")
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Holds the logs, `audit.log` among them.
    pub fn folder(&self) -> &Path {
        &self.scratch.path
    }

    /// Writes to etcd directly, through its JSON gateway.
    pub fn put_in_etcd(&self, key: &str, value: &str) {
        let [key, value] = [key, value].map(|text| BASE64_STANDARD.encode(text));
        let body = json!({"key": key, "value": value}).to_string();
        let head = format!("POST /v3/kv/put HTTP/1.0\r\nContent-Length: {}", body.len());
        let mut etcd = TcpStream::connect(("127.0.0.1", self.etcd_port)).unwrap();
        etcd.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut answer = String::new();
        etcd.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("revision"), "{answer}");
    }

    /// Kills kube-controller-manager. Its Lease stays, and runs out after 15 s.
    pub fn stop_controllers(&self) {
        self.controllers.lock().unwrap().take();
    }

    /// Starts a new kube-controller-manager, and returns once its garbage collector works. That one
    /// knows every CRD, whereas a running one looks for new types only every 30 s.
    pub fn restart_controllers(&self) {
        self.restart_controllers_with(&[]);
    }

    /// For a long run on a busy machine: a late heartbeat then ends neither kube-controller-manager
    /// nor a Node.
    pub fn restart_controllers_for_load(&self) {
        self.restart_controllers_with(&[
            "--leader-elect-lease-duration=10m",
            "--leader-elect-renew-deadline=9m",
            "--node-monitor-grace-period=10m",
        ]);
    }

    fn restart_controllers_with(&self, further_flags: &[&str]) {
        self.stop_controllers();
        let lease = object(
            "coordination.k8s.io/v1",
            "Lease",
            "kube-system",
            "kube-controller-manager",
        );
        let _ = self.api.try_delete(&lease, &json!({}));
        let folder = self.folder().display();
        let mut flags = vec![
            format!("--kubeconfig={folder}/controllers.kubeconfig"),
            format!("--service-account-private-key-file={folder}/accounts.key"),
            format!("--flex-volume-plugin-dir={folder}/volume-plugins"),
            "--secure-port=0".into(),
            "--kube-api-qps=500".into(),
            "--kube-api-burst=1000".into(),
        ];
        flags.extend(further_flags.iter().map(ToString::to_string));
        *self.controllers.lock().unwrap() =
            Some(spawn("kube-controller-manager", &flags, self.folder()));

        // Only the collector can finish a foreground delete.
        let probe = self.api.create(&config_map(
            "kube-system",
            &format!("probe-{:x}", fastrand::u64(..)),
        ));
        self.api.delete(&probe, Cascade::Foreground);
        let works = holds_within(Duration::from_secs(120), || self.api.is_gone(&probe));
        assert!(
            works,
            "the controllers did not start:\n{}",
            log_tail("kube-controller-manager", self.folder())
        );
    }

    pub(super) fn administrator(&self, user: &str) -> Api {
        Api::new(
            &self.url,
            self.authority
                .client_config(&self.authority.user(user, Some(ADMINISTRATORS))),
        )
    }

    pub(super) fn kubeconfig_for(&self, user: &str, group: Option<&str>) -> String {
        let identity = self.authority.user(user, group);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {
                "server": self.url, "certificate-authority-data": self.authority.bundle(),
            }}],
            "users": [{"name": "test", "user": {
                "client-certificate-data": BASE64_STANDARD.encode(identity.certificate.pem()),
                "client-key-data": BASE64_STANDARD.encode(identity.key.serialize_pem()),
            }}],
        });
        config.to_string()
    }

    /// On failure, returns the end of the logs.
    fn start_servers() -> Result<Self, String> {
        // Fetched before the ports are chosen, as that can take minutes.
        binaries();
        let scratch = Scratch::new();
        let authority = Authority::new();
        write_server_files(&scratch.path, &authority);
        let [etcd_port, peer_port, api_port] = free_ports();
        let url = format!("https://127.0.0.1:{api_port}");
        let mut plane = Self {
            controllers: Mutex::default(),
            etcd: spawn_etcd(&scratch.path, etcd_port, peer_port),
            etcd_port,
            api_server: spawn_api_server(&scratch.path, etcd_port, api_port),
            api: Api::new(
                &url,
                authority.client_config(&authority.user(HARNESS_USER, Some(ADMINISTRATORS))),
            ),
            scratch,
            authority,
            url,
        };
        let is_ready = |api: &Api| {
            [
                "/readyz",
                "/api/v1/namespaces/kube-system",
                "/api/v1/namespaces/default",
            ]
            .iter()
            .all(|path| api.try_request("GET", path, None).is_ok())
        };
        holds_within(Duration::from_secs(180), || {
            plane.etcd.has_ended() || plane.api_server.has_ended() || is_ready(&plane.api)
        });
        if is_ready(&plane.api) {
            return Ok(plane);
        }
        Err(["etcd", "kube-apiserver"]
            .map(|program| log_tail(program, plane.folder()))
            .join("\n"))
    }
}

fn write_server_files(folder: &Path, authority: &Authority) {
    let serving = authority.server("127.0.0.1");
    let accounts = new_key();
    for (name, content) in [
        ("ca.crt", authority.pem()),
        ("server.crt", serving.certificate.pem()),
        ("server.key", serving.key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        (
            "tokens.csv",
            format!(
                "{:032x},{TOKEN_USER},1,{ADMINISTRATORS}",
                fastrand::u128(..)
            ),
        ),
        ("audit-policy.json", audit::policy().to_string()),
    ] {
        fs::write(folder.join(name), content).unwrap();
    }
}

fn spawn_etcd(folder: &Path, port: u16, peer_port: u16) -> Supervised {
    let flags = [
        format!("--data-dir={}/etcd", folder.display()),
        format!("--listen-client-urls=http://127.0.0.1:{port}"),
        format!("--advertise-client-urls=http://127.0.0.1:{port}"),
        format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"),
        format!("--initial-advertise-peer-urls=http://127.0.0.1:{peer_port}"),
        format!("--initial-cluster=default=http://127.0.0.1:{peer_port}"),
        "--quota-backend-bytes=8000000000".into(),
        "--unsafe-no-fsync".into(),
    ];
    spawn("etcd", &flags, folder)
}

fn spawn_api_server(folder: &Path, etcd_port: u16, port: u16) -> Supervised {
    let files = folder.display();
    let flags = [
        format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        format!("--secure-port={port}"),
        format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        format!("--client-ca-file={files}/ca.crt"),
        format!("--token-auth-file={files}/tokens.csv"),
        format!("--tls-cert-file={files}/server.crt"),
        format!("--tls-private-key-file={files}/server.key"),
        format!("--service-account-key-file={files}/accounts.pub"),
        format!("--service-account-signing-key-file={files}/accounts.key"),
        format!("--audit-policy-file={files}/audit-policy.json"),
        format!("--audit-log-path={files}/audit.log"),
        // In megabytes: the log is never rotated away under its readers.
        "--audit-log-maxsize=100000".into(),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        // A loopback address is not a valid endpoint.
        "--endpoint-reconciler-type=none".into(),
        "--kubelet-preferred-address-types=InternalIP".into(),
        "--service-account-issuer=https://127.0.0.1".into(),
        "--authorization-mode=RBAC".into(),
        // So that a Pod need not wait for its namespace's default ServiceAccount.
        "--disable-admission-plugins=ServiceAccount".into(),
    ];
    spawn("kube-apiserver", &flags, folder)
}

fn spawn(program: &str, flags: &[String], folder: &Path) -> Supervised {
    Supervised::spawn(
        &binaries().join(program),
        flags,
        &folder.join(format!("{program}.log")),
    )
}

fn log_tail(program: &str, folder: &Path) -> String {
    let log = fs::read_to_string(folder.join(format!("{program}.log"))).unwrap_or_default();
    let lines: Vec<&str> = log.lines().collect();
    format!(
        "{program}:\n{}",
        lines[lines.len().saturating_sub(15)..].join("\n")
    )
}

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners: [_; N] = std::array::from_fn(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}
