//! Stands in front of the API server, as Rancher or a load balancer would. It notes each request,
//! and passes it on as the administrator.

use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::case::server;
use crate::certificate::{AUTHORITY, Certificate, Key, provider};
use crate::cluster::cluster;
use crate::support::server::Server;

/// A name for the gateway that is not loopback. Only the tests' proxy knows it, and nothing looks
/// it up.
pub const REMOTE_NAME: &str = "api.cluster.test";

pub struct Gateway {
    server: Server,
    secure: bool,
    seen: Arc<Mutex<Vec<Request<Bytes>>>>,
}

pub struct Credentials {
    pub authority: Certificate,
    pub serving: Certificate,
}

/// What a gateway presents unless it is given something else.
pub fn usual() -> &'static Credentials {
    static USUAL: LazyLock<Credentials> = LazyLock::new(|| {
        let authority = Certificate::request(Key::P256)
            .subject("/CN=gateways")
            .extensions(AUTHORITY)
            .self_signed();
        let names = format!("subjectAltName=IP:127.0.0.1,DNS:{REMOTE_NAME}");
        Credentials {
            serving: Certificate::request(Key::P256)
                .extensions(&names)
                .signed_by(&authority),
            authority,
        }
    });
    &USUAL
}

impl Gateway {
    pub fn start() -> Self {
        Self::answering(pass_on)
    }

    pub fn plain() -> Self {
        Self::new(None, pass_on)
    }

    pub fn presenting(certificate: &Certificate) -> Self {
        Self::new(
            Some(certificate.server_config(rustls::ALL_VERSIONS)),
            pass_on,
        )
    }

    pub fn answering(
        handler: impl Fn(&Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            Some(usual().serving.server_config(rustls::ALL_VERSIONS)),
            handler,
        )
    }

    pub fn new(
        tls: Option<rustls::ServerConfig>,
        handler: impl Fn(&Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        let (secure, seen) = (tls.is_some(), Arc::new(Mutex::new(Vec::new())));
        let log = seen.clone();
        let server = Server::start(([127, 0, 0, 1], 0).into(), tls, move |request| {
            log.lock().unwrap().push(request.clone());
            handler(&request)
        });
        Self {
            server,
            secure,
            seen,
        }
    }

    pub fn port(&self) -> u16 {
        self.server.address.port()
    }

    pub fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.secure { "https" } else { "http" },
            self.server.address
        )
    }

    /// As a kubeconfig's cluster.
    pub fn cluster(&self) -> Value {
        if self.secure {
            server(&self.url(), &usual().authority.pem)
        } else {
            json!({"server": self.url()})
        }
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    /// The sorted `name: value` of the headers that start with `prefix`. All requests since the
    /// last call must agree.
    #[track_caller]
    pub fn take_headers(&self, prefix: &str) -> Vec<String> {
        let mut all: Vec<Vec<String>> = Vec::new();
        for request in self.take_requests() {
            let headers = request
                .headers()
                .iter()
                .filter(|(name, _)| name.as_str().starts_with(prefix));
            let mut lines: Vec<_> = headers
                .map(|(name, value)| {
                    format!("{name}: {}", String::from_utf8_lossy(value.as_bytes()))
                })
                .collect();
            lines.sort();
            all.push(lines);
        }
        all.dedup();
        assert_eq!(all.len(), 1, "{all:?}");
        all.remove(0)
    }
}

pub fn pass_on(request: &Request<Bytes>) -> Response<Bytes> {
    pass_on_to(request.uri().path_and_query().unwrap().as_str(), request)
}

pub fn pass_on_to(path: &str, request: &Request<Bytes>) -> Response<Bytes> {
    let mut onward = Request::builder()
        .method(request.method())
        .uri(format!("{}{path}", cluster().plane.url()))
        .header(AUTHORIZATION, format!("Bearer {}", cluster().token));
    for (name, value) in request
        .headers()
        .iter()
        .filter(|(name, _)| [ACCEPT, CONTENT_TYPE].contains(name))
    {
        onward = onward.header(name, value);
    }
    tokio::runtime::Handle::current().block_on(async {
        let response = client()
            .request(onward.body(Full::new(request.body().clone())).unwrap())
            .await
            .unwrap();
        let (mut head, body) = response.into_parts();
        head.headers.remove("content-length");
        head.headers.remove("transfer-encoding");
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    })
}

pub fn status(code: u16) -> Response<Bytes> {
    Response::builder().status(code).body(Bytes::new()).unwrap()
}

pub fn bearer_token(request: &Request<Bytes>) -> &str {
    let header = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    header
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

fn client() -> &'static Client<HttpsConnector<HttpConnector>, Full<Bytes>> {
    static CLIENT: LazyLock<Client<HttpsConnector<HttpConnector>, Full<Bytes>>> =
        LazyLock::new(|| {
            let mut roots = rustls::RootCertStore::empty();
            roots
                .add(CertificateDer::from_pem_slice(cluster().authority_pem.as_bytes()).unwrap())
                .unwrap();
            let tls = rustls::ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
            let connector = HttpsConnectorBuilder::new()
                .with_tls_config(tls)
                .https_only()
                .enable_http1()
                .build();
            Client::builder(TokioExecutor::new()).build(connector)
        });
    &CLIENT
}
