//! One request to the API server: its deadline, its retries, and its failure in plain words.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Cluster;
use crate::api::{Json, Time};
use crate::cluster::connect::Body;
use crate::snapshot::Failure;

pub const JSON: &str = "application/json";

/// How long the server may stay silent. Admission gets longer, as a webhook may take 30 s to fail.
const READ_PATIENCE: Duration = Duration::from_secs(15);
const WRITE_PATIENCE: Duration = Duration::from_secs(35);
/// How long an answer that keeps arriving may take.
const LONGEST_ANSWER: Duration = Duration::from_secs(300);
const MOST_RETRIES: u32 = 3;
const LARGEST_BUFFERED_BODY: usize = 1 << 30;
const LARGEST_ERROR_BODY: usize = 1 << 20;

pub struct Call<'a> {
    pub method: Method,
    pub path: String,
    pub accept: &'a str,
    pub body: Option<(&'static str, &'a Value)>,
    /// Whether 429 is answered by asking again.
    pub retries: bool,
}

impl<'a> Call<'a> {
    pub fn get(path: String, accept: &'a str) -> Self {
        Self { method: Method::GET, path, accept, body: None, retries: true }
    }
}

#[derive(Clone, Copy)]
struct Deadline {
    patience: Duration,
    end: Instant,
}

impl Deadline {
    async fn bound<T>(self, work: impl Future<Output = T>) -> Result<T, Failure> {
        timeout_at(self.end.min(Instant::now() + self.patience), work).await.map_err(|_| {
            Failure::new(format!("no answer within {:?}; --request-timeout changes the limit", self.patience))
        })
    }
}

/// A successful answer whose body is still arriving.
pub struct Reply {
    pub content_type: String,
    pub date: Option<Time>,
    body: Body,
    deadline: Deadline,
}

impl Reply {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = self.deadline.bound(self.body.frame()).await? {
            let frame = frame.map_err(|error| Failure::new(format!("the answer was cut short: {error}")))?;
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

pub fn garbled() -> Failure {
    Failure::new("the answer is not what a Kubernetes API server sends")
}

/// A refusal, with the Status that came with it.
pub struct Refusal {
    pub failure: Failure,
    pub status: Value,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, status: Value::Null }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

impl Cluster {
    pub(super) async fn call(&self, call: &Call<'_>) -> Result<Reply, Refusal> {
        let patience = if call.method == Method::GET { READ_PATIENCE } else { WRITE_PATIENCE };
        let limit = self.request_timeout.map(|limit| limit.min(Duration::from_secs(86_400)));
        let deadline =
            Deadline { patience: limit.unwrap_or(patience), end: Instant::now() + limit.unwrap_or(LONGEST_ANSWER) };
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let response = deadline.bound(self.connection.send(request(call)?)).await?;
            let (head, body) = response.map_err(|error| Failure::new(error.to_string()))?.into_parts();
            self.progress.request_done(&format!(
                "{} {} {} in {:?}",
                call.method,
                call.path,
                head.status.as_u16(),
                started.elapsed()
            ));
            let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header(DATE)).ok();
            let date = date.map(|date| Time::from_unix(date.as_second()));
            let reply = Reply { content_type: header(CONTENT_TYPE).to_owned(), date, body, deadline };
            if head.status.is_success() {
                return Ok(reply);
            }
            let pause = Duration::from_secs(header(RETRY_AFTER).parse::<u16>().unwrap_or(1).into());
            let has_time = pause < deadline.patience && Instant::now() + pause < deadline.end;
            if head.status == StatusCode::TOO_MANY_REQUESTS && call.retries && retries < MOST_RETRIES && has_time {
                retries += 1;
                tokio::time::sleep(pause).await;
                continue;
            }
            let body = reply.up_to(LARGEST_ERROR_BODY).await.unwrap_or_default();
            let status = serde_json::from_slice::<Value>(&body)
                .ok()
                .filter(|status| status.text("/kind") == "Status")
                .unwrap_or_default();
            let message = status
                .some_text("/message")
                .map_or_else(|| format!("the server answered {}", head.status), str::to_owned);
            return Err(Refusal { failure: Failure { status: Some(head.status.as_u16()), message }, status });
        }
    }
}

fn request(call: &Call<'_>) -> Result<http::Request<Vec<u8>>, Failure> {
    let builder = http::Request::builder().method(&call.method).uri(&call.path).header(ACCEPT, call.accept);
    let built = match call.body {
        Some((content_type, body)) => builder.header(CONTENT_TYPE, content_type).body(body.to_string().into_bytes()),
        None => builder.body(Vec::new()),
    };
    built.map_err(|error| Failure::new(format!("the request cannot be built: {error}")))
}
