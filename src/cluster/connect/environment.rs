//! The environment variables and well-known files that affect the connection. They are read once
//! into plain values, so that tests can supply their own.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SERVICE_ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What the process's environment says about how to connect.
#[derive(Default)]
pub struct Environment {
    /// The entries of `KUBECONFIG`.
    pub listed_kubeconfigs: Vec<PathBuf>,
    /// `~/.kube/config`, if it exists.
    pub home_kubeconfig: Option<PathBuf>,
    pub kuberc: KubercVariables,
    pub proxies: ProxyVariables,
    pub pod: Option<Pod>,
}

/// Where the kuberc may be.
#[derive(Default)]
pub struct KubercVariables {
    /// `KUBERC=off` or `KUBECTL_KUBERC=false`.
    pub is_off: bool,
    /// The file that `KUBERC` names.
    pub named: Option<PathBuf>,
    /// `~/.kube/kuberc`, if it exists.
    pub home: Option<PathBuf>,
}

/// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
#[derive(Default)]
pub struct ProxyVariables {
    pub https: Option<String>,
    pub http: Option<String>,
    pub exceptions: Option<String>,
}

/// The Pod that this process runs in.
pub struct Pod {
    pub server: String,
    pub token_file: PathBuf,
    pub authority_file: Option<PathBuf>,
    pub namespace: Option<String>,
}

impl Environment {
    pub fn of_process() -> Self {
        let list = env::var_os("KUBECONFIG").unwrap_or_default();
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        Self {
            listed_kubeconfigs: env::split_paths(&list)
                .filter(|path| !path.as_os_str().is_empty())
                .collect(),
            home_kubeconfig: in_kube_folder("config"),
            kuberc: KubercVariables {
                is_off: variable("KUBERC").is_some_and(|value| value == "off")
                    || variable("KUBECTL_KUBERC")
                        .is_some_and(|value| value.eq_ignore_ascii_case("false")),
                named: env::var_os("KUBERC")
                    .filter(|path| !path.is_empty())
                    .map(PathBuf::from),
                home: in_kube_folder("kuberc"),
            },
            proxies: ProxyVariables {
                https: either_case("HTTPS_PROXY"),
                http: either_case("HTTP_PROXY"),
                exceptions: either_case("NO_PROXY"),
            },
            pod: Pod::detect(Path::new(SERVICE_ACCOUNT_FOLDER), variable),
        }
    }
}

impl Pod {
    /// `None` outside a Pod, or if no service account token is mounted in `folder`.
    pub fn detect(folder: &Path, variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        let file = |name: &str| Some(folder.join(name)).filter(|path| path.is_file());
        let mounted_namespace = || {
            let text = std::fs::read_to_string(file("namespace")?).ok()?;
            Some(text.trim().to_owned())
        };
        Some(Self {
            server: if host.contains(':') {
                format!("https://[{host}]:{port}")
            } else {
                format!("https://{host}:{port}")
            },
            token_file: file("token")?,
            authority_file: file("ca.crt"),
            namespace: variable("POD_NAMESPACE")
                .or_else(mounted_namespace)
                .filter(|name| !name.is_empty()),
        })
    }
}

/// The file of this name in `~/.kube`, if it exists.
fn in_kube_folder(name: &str) -> Option<PathBuf> {
    homes()
        .into_iter()
        .flatten()
        .map(|home| Path::new(&home).join(".kube").join(name))
        // A file that cannot be examined is not absent: reading it will say what is wrong.
        .find(|path| path.try_exists().unwrap_or(true))
}

/// Where client-go looks for `.kube`, in its order.
fn homes() -> Vec<Option<OsString>> {
    let mut homes = vec![env::var_os("HOME")];
    if cfg!(windows) {
        let on_drive = variable("HOMEDRIVE")
            .zip(variable("HOMEPATH"))
            .map(|(drive, path)| (drive + &path).into());
        homes.extend([on_drive, env::var_os("USERPROFILE")]);
    }
    homes
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
