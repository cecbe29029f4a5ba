//! Sends one request to the API server, with its timeouts and retries, and describes a failure in
//! plain words.
//!
//! `Cluster::read` retries as client-go does, and is for requests that change nothing.
//! `Cluster::send_once` never retries. A `RequestFailure` says how far the request got, from which
//! the caller can tell whether a write may have been applied.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tower::BoxError;

use super::connect::{Connection, SendError};
use super::request::{HttpRequest, unbuildable};
use super::{Cluster, Progress};
use crate::api::{Json, Time};
use crate::snapshot::Failure;
use crate::text::masked;

pub const JSON: &str = "application/json";

/// How long the API server may stay silent on a GET.
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// The same for any other request. It goes through admission, and a webhook may take 30 s to fail.
const WRITE_TIMEOUT: Duration = Duration::from_secs(35);
/// How long a response may take in all, even if its bytes keep arriving.
const LONGEST_ANSWER: Duration = Duration::from_secs(300);
/// As in client-go's `Request.maxRetries`.
const MOST_RETRIES: u32 = 10;
const LONGEST_RETRYING: Duration = Duration::from_secs(30);
/// Without a `Retry-After` header, each pause before a retry is this much longer than the last.
const PAUSE_STEP: Duration = Duration::from_millis(50);
const LARGEST_BUFFERED_BODY: usize = 1 << 30;
const LARGEST_ERROR_BODY: usize = 1 << 20;

/// kube's client, on the connection that kubectl would make.
pub fn client(connection: Arc<Connection>, progress: Progress) -> kube::Client {
    let namespace = connection.namespace().to_owned();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (connection, progress) = (connection.clone(), progress.clone());
        async move {
            let (head, body) = request.into_parts();
            let line = format!("{} {}", head.method, head.uri);
            let started = Instant::now();
            let response = connection
                .send(http::Request::from_parts(head, body.collect_bytes().await?))
                .await?;
            progress.request_done(&format!(
                "{line} {} in {:?}",
                response.status().as_u16(),
                started.elapsed()
            ));
            Ok::<_, BoxError>(response)
        }
    });
    kube::Client::new(service, namespace)
}

/// Unwraps the connection's own error. kube's message would start with the name of its variant.
fn cause(error: kube::Error) -> BoxError {
    match error {
        kube::Error::Service(cause) => cause,
        other => other.into(),
    }
}

/// The two time limits of one request.
#[derive(Clone, Copy)]
struct Deadline {
    /// How long the API server may stay silent.
    idle_timeout: Duration,
    /// When the whole response must have arrived.
    end: Instant,
}

impl Deadline {
    /// Runs one wait for the API server, and fails when either limit is reached.
    async fn bound<T>(self, work: impl Future<Output = T>) -> Result<T, Failure> {
        timeout_at(self.end.min(Instant::now() + self.idle_timeout), work)
            .await
            .map_err(|_| {
                Failure::new(format!(
                    "no answer within {:?}; --request-timeout changes the limit",
                    self.idle_timeout
                ))
            })
    }
}

/// A successful answer whose body is still arriving.
pub struct Reply {
    pub content_type: String,
    /// The API server's time, from the `Date` header.
    pub date: Option<Time>,
    body: Body,
    deadline: Deadline,
}

impl Reply {
    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = self.deadline.bound(self.body.frame()).await? {
            let frame = frame.map_err(|error| {
                Failure::new(format!("the answer was cut short: {}", cause(error)))
            })?;
            if let Ok(data) = frame.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// Reads until the body ends or has passed `limit`.
    pub async fn up_to(mut self, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub async fn bytes(self) -> Result<Vec<u8>, Failure> {
        self.up_to(LARGEST_BUFFERED_BODY).await
    }

    pub async fn json(self) -> Result<Value, Failure> {
        serde_json::from_slice(&self.bytes().await?).map_err(|_| garbled())
    }
}

/// The failure for a response that cannot be parsed, such as a proxy's HTML page.
pub fn garbled() -> Failure {
    Failure::new("the answer is not what a Kubernetes API server sends")
}

/// A request that did not succeed.
pub struct RequestFailure {
    pub failure: Failure,
    /// The Kubernetes Status object in the response, or null if there was none.
    pub status: Value,
    pub delivery: Delivery,
}

/// How far a request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// No connection could be made, or no credentials obtained.
    Unsent,
    /// The connection closed before the answer began.
    Lost,
    /// The answer is late, or cannot be read.
    Unanswered,
    /// The response had an HTTP error status.
    Answered { retry_after: Option<Duration> },
}

impl RequestFailure {
    fn of_sending(error: kube::Error) -> Self {
        let cause = cause(error);
        let was_under_way = cause
            .downcast_ref::<SendError>()
            .is_none_or(|error| error.was_under_way);
        let delivery = if was_under_way {
            Delivery::Lost
        } else {
            Delivery::Unsent
        };
        Self {
            delivery,
            ..Failure::new(cause.to_string()).into()
        }
    }

    /// How long to wait before retry number `retry`, or `None` if retrying would not help. Mirrors
    /// client-go's `withRetry.IsNextRetry` and `checkWait`.
    fn pause_before(&self, retry: u32) -> Option<Duration> {
        match (self.delivery, self.failure.status) {
            // If a dead conversion webhook or an unreadable object keeps the API server's cache
            // from filling, the answer is 429 every time.
            _ if self.failure.is_conversion() || self.failure.is_of_storage() => None,
            (Delivery::Lost, _) => Some(PAUSE_STEP * retry),
            (Delivery::Answered { retry_after }, Some(429)) => {
                retry_after.or(Some(PAUSE_STEP * retry))
            }
            (Delivery::Answered { retry_after }, Some(500..)) => retry_after,
            _ => None,
        }
    }
}

impl From<Failure> for RequestFailure {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            status: Value::Null,
            delivery: Delivery::Unanswered,
        }
    }
}

impl From<RequestFailure> for Failure {
    fn from(error: RequestFailure) -> Self {
        error.failure
    }
}

impl Cluster {
    /// Sends a request, with retries. Only for requests that change nothing: reads, reviews and dry
    /// runs.
    pub(super) async fn read(
        &self,
        request: HttpRequest,
        accept: &str,
    ) -> Result<Reply, RequestFailure> {
        let deadline = self.deadline_for(&request);
        let last_try = deadline.end.min(Instant::now() + LONGEST_RETRYING);
        let mut retries = 1..=MOST_RETRIES;
        loop {
            let error = match self.exchange(request.clone(), accept, deadline).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match retries.next().and_then(|retry| error.pause_before(retry)) {
                Some(pause) if Instant::now() + pause < last_try => tokio::time::sleep(pause).await,
                _ => return Err(error),
            }
        }
    }

    /// Sends a request without retrying it.
    pub(super) async fn send_once(
        &self,
        request: HttpRequest,
        accept: &str,
    ) -> Result<Reply, RequestFailure> {
        let deadline = self.deadline_for(&request);
        self.exchange(request, accept, deadline).await
    }

    fn deadline_for(&self, request: &HttpRequest) -> Deadline {
        let idle_timeout = if request.method() == Method::GET {
            READ_TIMEOUT
        } else {
            WRITE_TIMEOUT
        };
        let limit = self
            .request_timeout
            .map(|limit| limit.min(Duration::from_secs(86_400)));
        Deadline {
            idle_timeout: limit.unwrap_or(idle_timeout),
            end: Instant::now() + limit.unwrap_or(LONGEST_ANSWER),
        }
    }

    /// Goes through `Client::send`, since kube's other calls lose the HTTP status and the `Date`,
    /// and buffer the body.
    async fn exchange(
        &self,
        mut request: HttpRequest,
        accept: &str,
        deadline: Deadline,
    ) -> Result<Reply, RequestFailure> {
        request
            .headers_mut()
            .insert(ACCEPT, accept.parse().map_err(unbuildable)?);
        let response = deadline
            .bound(self.client.send(request.map(Body::from)))
            .await?;
        let (head, body) = response.map_err(RequestFailure::of_sending)?.into_parts();
        let header = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(header(DATE))
            .ok();
        let date = date.map(|date| Time::from_unix(date.as_second()));
        let reply = Reply {
            content_type: header(CONTENT_TYPE).to_owned(),
            date,
            body,
            deadline,
        };
        if head.status.is_success() {
            return Ok(reply);
        }
        let body = reply.up_to(LARGEST_ERROR_BODY).await.unwrap_or_default();
        let status = serde_json::from_slice::<Value>(&body)
            .ok()
            .filter(|status| status.text("/kind") == "Status")
            .unwrap_or_default();
        let mut message = status.some_text("/message").map_or_else(
            || format!("the server answered {}", head.status),
            |message| masked(message).into_owned(),
        );
        if status.text("/reason") == "StorageReadError" {
            // Only the causes name the objects.
            for cause in status.list("/details/causes") {
                message = format!("{message}\n{}", masked(cause.text("/message")));
            }
        }
        let retry_after = header(RETRY_AFTER)
            .parse::<u32>()
            .ok()
            .map(|seconds| Duration::from_secs(seconds.into()));
        let failure = Failure {
            status: Some(head.status.as_u16()),
            message,
        };
        Err(RequestFailure {
            failure,
            status,
            delivery: Delivery::Answered { retry_after },
        })
    }
}
