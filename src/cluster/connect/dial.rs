//! Opens connections to the server: TCP, then a proxy's tunnel if there is one, then TLS.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt as _, TryFutureExt as _};
use http::header::USER_AGENT;
use http::{HeaderMap, Uri};
use http_body_util::Full;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::{Service, ServiceExt as _};

use super::address::Address;
use super::error::{DialError, Peer};
use super::headers;
use super::kubeconfig::ClusterEntry;
use super::tls::{ClientCertificate, Tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(30);
/// Below the minute after which load balancers commonly drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

pub type Client = hyper_util::client::legacy::Client<ServerRoute, Full<Bytes>>;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// hyper's connector for one API server. It connects to that server whatever URL it is asked for.
#[derive(Clone)]
pub struct ServerRoute {
    server: Address,
    proxy: Option<Address>,
    tls: Option<Tls>,
}

impl ServerRoute {
    pub fn new(
        server: &Address,
        proxy: Option<Address>,
        cluster: &ClusterEntry,
    ) -> anyhow::Result<Self> {
        let tls = match &proxy {
            _ if server.is_https() => Some(Tls::new(cluster)?),
            // kubectl ignores the cluster's TLS settings if the server is `http://`.
            Some(proxy) if proxy.is_https() => Some(Tls::new(&ClusterEntry::default())?),
            _ => None,
        };
        Ok(Self {
            server: server.clone(),
            proxy,
            tls,
        })
    }

    /// A client with a pool of connections of its own.
    pub fn client(&self, identity: Option<&ClientCertificate>) -> Client {
        let route = Self {
            tls: self.tls.as_ref().map(|tls| tls.presenting(identity)),
            ..self.clone()
        };
        hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            // By default each connection may keep 400 KB, and listing every type opens many.
            .http1_max_buf_size(128 << 10)
            .build(route)
    }

    async fn dial(&self) -> Result<ServerStream, DialError> {
        let at_server = |cause| DialError {
            peer: Peer::Server,
            cause,
        };
        let Some(proxy) = &self.proxy else {
            return Ok(ServerStream {
                stream: self.open(&self.server).await.map_err(at_server)?,
                forwarding: false,
            });
        };
        let at_proxy = |cause| DialError {
            peer: Peer::Proxy(proxy.to_string()),
            cause,
        };
        let stream = self.open(proxy).await.map_err(at_proxy)?;
        if !self.server.is_https() && !proxy.is_socks() {
            return Ok(ServerStream {
                stream,
                forwarding: true,
            });
        }
        let tunnel = self.tunnel(proxy, stream).await.map_err(at_proxy)?;
        Ok(ServerStream {
            stream: self.secure(&self.server, tunnel).await.map_err(at_server)?,
            forwarding: false,
        })
    }

    /// Connects directly to the server or the proxy, with TLS if its scheme is `https`.
    async fn open(&self, peer: &Address) -> anyhow::Result<Box<dyn Duplex>> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.enforce_http(false);
        let stream = tcp.oneshot(with_port(peer)?).await?;
        self.secure(peer, Box::new(stream.into_inner())).await
    }

    async fn secure(
        &self,
        peer: &Address,
        stream: Box<dyn Duplex>,
    ) -> anyhow::Result<Box<dyn Duplex>> {
        if !peer.is_https() {
            return Ok(stream);
        }
        let tls = self.tls.as_ref().context("there are no TLS settings")?;
        Ok(Box::new(
            tls.connector().connect(tls.name_of(peer)?, stream).await?,
        ))
    }

    /// Asks the proxy for a tunnel to the server, by SOCKS5 or HTTP CONNECT.
    async fn tunnel(
        &self,
        proxy: &Address,
        stream: Box<dyn Duplex>,
    ) -> anyhow::Result<Box<dyn Duplex>> {
        // hyper's tunnels want to open the connection themselves, so give them a connector that
        // hands over the open stream.
        let mut stream = Some(TokioIo::new(stream));
        let opened = tower::service_fn(move |_: Uri| -> Ready<io::Result<_>> {
            ready(
                stream
                    .take()
                    .ok_or_else(|| io::ErrorKind::NotConnected.into()),
            )
        });
        let target = with_port(&self.server)?;
        let tunnel = if proxy.is_socks() {
            let mut socks = SocksV5::new(proxy.origin.clone(), opened);
            if let Some(login) = proxy.login.clone() {
                socks = socks.with_auth(login.username, login.password);
            }
            socks.oneshot(target).err_into::<anyhow::Error>().boxed()
        } else {
            let agent = HeaderMap::from_iter([(USER_AGENT, headers::AGENT)]);
            let mut connect = Tunnel::new(proxy.origin.clone(), opened).with_headers(agent);
            if let Some(login) = &proxy.login {
                connect = connect.with_auth(headers::basic(login)?);
            }
            connect.oneshot(target).err_into().boxed()
        };
        Ok(tunnel.await?.into_inner())
    }
}

fn with_port(peer: &Address) -> anyhow::Result<Uri> {
    Ok(format!(
        "{}://{}:{}",
        peer.scheme,
        peer.origin.host().unwrap_or_default(),
        peer.port
    )
    .parse()?)
}

impl Service<Uri> for ServerRoute {
    type Response = TokioIo<ServerStream>;
    type Error = DialError;
    type Future = BoxFuture<'static, Result<Self::Response, DialError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let route = self.clone();
        Box::pin(async move { Ok(TokioIo::new(route.dial().await?)) })
    }
}

/// An open connection that leads to the API server.
pub struct ServerStream {
    stream: Box<dyn Duplex>,
    /// The other end is an HTTP proxy, which needs the full URL in each request.
    forwarding: bool,
}

impl Connection for ServerStream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwarding)
    }
}

impl AsyncRead for ServerStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for ServerStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
