//! Connects to the API server as kubectl would, given the same kubeconfig, flags and environment.
//!
//! `connect` goes through the files in this order:
//!
//! 1. `flags`, `environment` and `kubeconfig` are the input, from which `selection` picks a cluster
//!    and a user.
//! 2. `proxy` picks the proxy, and `headers` builds the headers that every request has.
//! 3. `dial` sets up how connections are opened, with `tls` and `verify` for TLS.
//! 4. `credentials` and `exec` fetch the credentials, and `session` renews them later. `kuberc`
//!    says which credential plugins may run.
//!
//! `contexts` finds the other contexts that a run may use.
//! `address` and `duration` parse URLs and durations, and `error` describes a failed request.
//!
//! This module knows nothing of Kubernetes objects, and sets no deadline on a request. No message
//! from it contains a credential.

mod address;
pub mod contexts;
mod credentials;
mod dial;
mod duration;
mod environment;
mod error;
mod exec;
mod flags;
mod headers;
mod kubeconfig;
mod kuberc;
mod proxy;
mod selection;
mod session;
mod tls;
mod verify;

use anyhow::Context as _;
use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use tower::ServiceExt as _;
use tower_http::decompression::{Decompression, DecompressionBody};

use address::Address;
use credentials::CredentialSource;
use dial::ServerRoute;
pub use duration::parse_duration;
use environment::Environment;
pub use error::SendError;
pub use flags::ConnectionFlags;
use kubeconfig::Kubeconfig;
use selection::SelectedContext;
use session::{Session, Sessions};

/// A response body. It streams, and is already decompressed.
type ResponseBody = DecompressionBody<hyper::body::Incoming>;

const MAX_REDIRECTS: usize = 10;

/// Whether a credential plugin may have standard input.
#[derive(Clone, Copy)]
pub enum Prompting {
    Allowed,
    Never,
}

/// One API server and one identity.
pub struct Connection {
    server: Address,
    context: Option<String>,
    /// The user's name in the kubeconfig.
    pub user_name: Option<String>,
    /// The user name given with `--as`, or with `as` in the kubeconfig.
    pub impersonated: Option<String>,
    namespace: String,
    headers: HeaderMap,
    gzip: bool,
    sessions: Sessions,
}

/// Reads the kubeconfig and runs its credential plugin, if it has one. Sends no request.
pub async fn connect(flags: &ConnectionFlags, prompting: Prompting) -> anyhow::Result<Connection> {
    let environment = Environment::of_process();
    let kubeconfig = Kubeconfig::load(flags.kubeconfig_file(), &environment)?;
    let SelectedContext {
        context,
        namespace,
        server,
        cluster,
        user,
        user_name,
    } = SelectedContext::new(&kubeconfig, flags, &environment)?;
    let proxy = proxy::choose(cluster.proxy_url.as_deref(), &server, &environment.proxies)?;
    // Over loopback, compressing takes longer than sending.
    let gzip = !cluster.disable_compression && (proxy.is_some() || !server.is_loopback());
    let headers = headers::for_every_request(&user, &server, proxy.as_ref())?;
    let route = ServerRoute::new(&server, proxy, &cluster)?;
    let impersonated = user.as_user.clone();
    let kuberc = kuberc::locate(flags::given(&flags.kuberc), &environment.kuberc)?;
    let source = CredentialSource::new(user, &server, &cluster, prompting, kuberc.as_deref())?;
    let sessions = Sessions::start(source, route)
        .await
        .with_context(|| format!("cannot sign in to {server}"))?;
    Ok(Connection {
        server,
        context,
        user_name,
        impersonated,
        namespace,
        headers,
        gzip,
        sessions,
    })
}

/// The names that a kubeconfig defines, sorted.
pub struct Names {
    pub contexts: Vec<String>,
    pub clusters: Vec<String>,
    pub users: Vec<String>,
}

/// The names for shell completion. A kubeconfig that cannot be read has none.
pub fn names(flags: &ConnectionFlags) -> Names {
    let Kubeconfig {
        contexts,
        clusters,
        users,
        ..
    } = Kubeconfig::load(flags.kubeconfig_file(), &Environment::of_process()).unwrap_or_default();
    Names {
        contexts: contexts.into_keys().collect(),
        clusters: clusters.into_keys().collect(),
        users: users.into_keys().collect(),
    }
}

/// For the fuzzer: merges the kubeconfigs that NULs separate, and goes as far as `connect` does
/// before it opens a file or runs a credential plugin.
#[cfg(any(test, feature = "fuzz"))]
pub fn merge_and_select(files: &[u8]) -> anyhow::Result<()> {
    let (mut kubeconfig, environment) = (Kubeconfig::default(), Environment::default());
    for file in files.split(|byte| *byte == 0) {
        kubeconfig.add("/kube/config".as_ref(), file)?;
    }
    let SelectedContext {
        server,
        cluster,
        user,
        ..
    } = SelectedContext::new(&kubeconfig, &ConnectionFlags::default(), &environment)?;
    let proxy = proxy::choose(cluster.proxy_url.as_deref(), &server, &environment.proxies)?;
    headers::for_every_request(&user, &server, proxy.as_ref()).map(drop)
}

impl Connection {
    /// The server's URL, without a user name or password.
    pub fn server(&self) -> &str {
        self.server.as_str()
    }

    pub fn is_loopback(&self) -> bool {
        self.server.is_loopback()
    }

    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// From `--namespace`, else the context, else the Pod that this runs in, else `default`.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Sends a request whose URI is a path and query. Any HTTP status is `Ok`.
    ///
    /// A request goes out again in two cases only: a GET that is redirected within the same server,
    /// and once after a 401 if the credentials could be renewed. The server acted on neither, so no
    /// write happens twice.
    pub async fn send(
        &self,
        mut request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, SendError> {
        *request.uri_mut() = self
            .server
            .join(request.uri())
            .ok_or_else(|| SendError::bad_path(request.uri()))?;

        let session = self.sessions.current().await?;
        let response = self.follow_redirects(&session, request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.sessions.after_refusal_of(&session).await? {
            Some(renewed) => self.follow_redirects(&renewed, request).await,
            None => Ok(response),
        }
    }

    async fn follow_redirects(
        &self,
        session: &Session,
        mut request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, SendError> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange(session, request.clone()).await?;
            match self.redirect_target(&response) {
                Some(target) if request.method() == Method::GET => *request.uri_mut() = target,
                _ => return Ok(response),
            }
        }
        Err(SendError::endless_redirects(&self.server))
    }

    fn redirect_target(&self, response: &Response<ResponseBody>) -> Option<Uri> {
        if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
            return None;
        }
        self.server
            .resolve_within(response.headers().get(LOCATION)?.to_str().ok()?)
    }

    async fn exchange(
        &self,
        session: &Session,
        request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, SendError> {
        let mut request = request.map(Full::new);
        request.headers_mut().extend(self.headers.clone());
        if let Some(authorization) = &session.credentials.authorization {
            request
                .headers_mut()
                .entry(AUTHORIZATION)
                .or_insert_with(|| authorization.clone());
        }
        Decompression::new(&session.client)
            .gzip(self.gzip)
            .oneshot(request)
            .await
            .map_err(|error| SendError::transport(&self.server, &error))
    }
}
