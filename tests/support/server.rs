//! A small HTTP server on loopback, for the stand-ins.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::runtime;

type Handler = Arc<dyn Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync>;

/// Stops listening, and closes its connections, when dropped.
pub struct Server {
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Server {
    /// Port 0 takes a free one. `handler` may block, and may call the API server.
    pub fn start(
        address: SocketAddr,
        tls: Option<rustls::ServerConfig>,
        handler: impl Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        assert!(
            address.ip().is_loopback(),
            "{address} is not a loopback address"
        );
        let listener = runtime().block_on(TcpListener::bind(address)).unwrap();
        let address = listener.local_addr().unwrap();
        let acceptor = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
        let handler: Handler = Arc::new(handler);
        let task = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, handler) = (acceptor.clone(), handler.clone());
                let _ = stream.set_nodelay(true);
                connections.spawn(async move {
                    match acceptor {
                        None => serve(stream, handler).await,
                        Some(acceptor) => serve(acceptor.accept(stream).await.ok()?, handler).await,
                    }
                });
            }
        });
        Self { address, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        let _ = runtime().block_on(&mut self.task);
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, handler: Handler) -> Option<()> {
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect().await?.to_bytes());
            anyhow::Ok(
                tokio::task::spawn_blocking(move || handler(request))
                    .await?
                    .map(Full::new),
            )
        }
    });
    hyper::server::conn::http1::Builder::new()
        // As Go's server does, it answers a client that has closed its side, such as netcat.
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok()
}

pub fn json_response(body: &serde_json::Value) -> Response<Bytes> {
    Response::builder()
        .header("Content-Type", "application/json")
        .body(body.to_string().into())
        .unwrap()
}

pub fn not_found() -> Response<Bytes> {
    Response::builder()
        .status(StatusCode::NOT_FOUND)
        .body(Bytes::new())
        .unwrap()
}
