//! A loopback proxy that speaks plain HTTP to the plugin, and signs in to the API server as an
//! administrator.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{future, io};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, JoinSet};

use crate::support::{Api, Plugin};

const BACKLOG: u32 = 1024;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// What the plugin gets.
pub enum Reply {
    Whole(Response<Bytes>),
    /// The connection breaks after half of the body.
    Cut(Response<Bytes>),
    /// Half of the body comes, and then nothing.
    Stalled(Response<Bytes>),
    Streamed(Response<Incoming>),
    Silence,
    HangUp,
}

impl Reply {
    pub fn of(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self::Whole(
            Response::builder()
                .status(status)
                .header(CONTENT_TYPE, content_type)
                .body(body.into())
                .unwrap(),
        )
    }

    /// A refusal in the API server's own form.
    pub fn status(code: u16, reason: &str, message: &str) -> Self {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message,
        });
        Self::of(code, "application/json", status.to_string())
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        if let Self::Whole(response) = &mut self {
            response.headers_mut().insert(name, value.parse().unwrap());
        }
        self
    }
}

/// One request of the plugin, which a test may change before it forwards it.
pub struct Exchange {
    pub request: Request<Bytes>,
    upstream: Api,
    outages: mpsc::UnboundedSender<Outage>,
}

/// How long the proxy stops listening, and whom it tells once it has stopped.
type Outage = (Duration, oneshot::Sender<()>);

impl Exchange {
    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let query = self.request.uri().query().unwrap_or_default();
        form_urlencoded::parse(query.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
    }

    /// `None` takes the parameter away.
    pub fn set_parameter(&mut self, name: &str, value: Option<&str>) {
        let query = self.request.uri().query().unwrap_or_default();
        let others = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        query
            .extend_pairs(others)
            .extend_pairs(value.map(|value| (name, value)));
        *self.request.uri_mut() = format!("{}?{}", self.path(), query.finish())
            .parse()
            .unwrap();
    }

    /// Whether it concerns objects, as opposed to discovery.
    pub fn is_for_objects(&self) -> bool {
        self.path().split('/').count()
            > if self.path().starts_with("/apis/") {
                4
            } else {
                3
            }
    }

    pub fn is_for(&self, plural: &str) -> bool {
        self.path().split('/').any(|segment| segment == plural)
    }

    pub fn is_list_of(&self, plural: &str) -> bool {
        self.request.method() == "GET" && self.path().rsplit('/').next() == Some(plural)
    }

    pub fn is_write(&self) -> bool {
        self.request.method() != "GET"
            && self.parameter("dryRun").is_none()
            && !self.path().ends_with("reviews")
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }

    /// Asks for whole objects in JSON, whatever the plugin preferred.
    pub fn accept_plain_json(&mut self) {
        self.request
            .headers_mut()
            .insert(ACCEPT, "application/json".parse().unwrap());
    }

    pub fn forward(&self) -> Response<Bytes> {
        let mut request = self.request.clone();
        request.headers_mut().remove(ACCEPT_ENCODING);
        self.upstream.try_exchange(request).unwrap()
    }

    pub fn pass(&self) -> Reply {
        if self.is_watch() {
            Reply::Streamed(self.upstream.open(self.request.clone()))
        } else {
            Reply::Whole(self.forward())
        }
    }

    /// From now on, new connections are refused for a while, as when the API server restarts.
    pub fn refuse_connections_for(&self, duration: Duration) {
        let (stopped, has_stopped) = oneshot::channel();
        self.outages.send((duration, stopped)).unwrap();
        has_stopped.blocking_recv().unwrap();
    }

    /// Forwards it, and changes the answer if that is JSON.
    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Response<Bytes> {
        self.forward().map(|body| {
            let Ok(mut answer) = serde_json::from_slice(&body) else {
                return body;
            };
            edit(&mut answer);
            answer.to_string().into()
        })
    }
}

type Handler = Arc<dyn Fn(Exchange) -> Reply + Send + Sync>;

/// Stops listening, and closes its connections, when dropped.
pub struct Proxy {
    pub url: String,
    task: JoinHandle<()>,
}

impl Proxy {
    /// For the runs of `plugin`. `handler` may block.
    pub fn start(
        plugin: &Plugin,
        handler: impl Fn(Exchange) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let socket = bound(([127, 0, 0, 1], 0).into()).unwrap();
        let upstream = plugin.relay();
        let address = socket.local_addr().unwrap();
        let mut listener = RUNTIME.block_on(async { socket.listen(BACKLOG) }).unwrap();
        let handler: Handler = Arc::new(handler);
        let task = RUNTIME.spawn(async move {
            let (mut connections, (outages, mut next_outage)) = (JoinSet::new(), mpsc::unbounded_channel::<Outage>());
            loop {
                tokio::select! {
                    Ok((stream, _)) = listener.accept() => {
                        let (handler, upstream, outages) = (handler.clone(), upstream.clone(), outages.clone());
                        let _ = stream.set_nodelay(true);
                        let service =
                            service_fn(move |request| serve(request, upstream.clone(), outages.clone(), handler.clone()));
                        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                    }
                    Some((duration, stopped)) = next_outage.recv() => {
                        drop(listener);
                        // Bound and not listening, so that nothing else takes the port.
                        let socket = bound_again(address).await;
                        stopped.send(()).unwrap();
                        tokio::time::sleep(duration).await;
                        listener = socket.listen(BACKLOG).unwrap();
                    }
                }
            }
        });
        let url = format!("http://{address}");
        Self { url, task }
    }
}

fn bound(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

/// A process that another test is starting holds a copy of every socket until it execs, and so
/// keeps ours listening.
async fn bound_again(address: SocketAddr) -> TcpSocket {
    loop {
        match bound(address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                tokio::time::sleep(Duration::from_millis(1)).await
            }
            other => return other.unwrap(),
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

type Frames = stream::BoxStream<'static, io::Result<Frame<Bytes>>>;

async fn serve(
    request: Request<Incoming>,
    upstream: Api,
    outages: mpsc::UnboundedSender<Outage>,
    handler: Handler,
) -> anyhow::Result<Response<StreamBody<Frames>>> {
    let (head, body) = request.into_parts();
    let exchange = Exchange {
        request: Request::from_parts(head, body.collect().await?.to_bytes()),
        upstream,
        outages,
    };
    let halved = |response: Response<Bytes>| response.map(|body| body.slice(..body.len() / 2));
    let (mut response, rest): (_, Frames) =
        match tokio::task::spawn_blocking(move || handler(exchange)).await? {
            Reply::Whole(response) => (response, stream::empty().boxed()),
            Reply::Cut(response) => (halved(response), stream::once(break_off()).boxed()),
            Reply::Stalled(response) => (halved(response), stream::pending().boxed()),
            Reply::Streamed(response) => {
                let (head, body) = response.into_parts();
                (
                    Response::from_parts(head, Bytes::new()),
                    StreamExt::boxed(BodyStream::new(body.map_err(io::Error::other))),
                )
            }
            Reply::Silence => future::pending().await,
            Reply::HangUp => anyhow::bail!("hanging up"),
        };
    for framing in [CONTENT_LENGTH, TRANSFER_ENCODING] {
        response.headers_mut().remove(framing);
    }
    Ok(response
        .map(|body| StreamBody::new(stream::iter([Ok(Frame::data(body))]).chain(rest).boxed())))
}

/// The pause lets what came before it be sent.
async fn break_off() -> io::Result<Frame<Bytes>> {
    tokio::time::sleep(Duration::from_millis(10)).await;
    Err(io::ErrorKind::ConnectionReset.into())
}
