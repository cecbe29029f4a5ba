//! The only module that talks to the API server.

mod backoff;
pub mod connect;
mod discover;
mod logs;
mod mutation;
mod objects;
mod outage;
mod progress;
mod protobuf;
mod release;
mod request;
mod transport;
mod wait;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::{StreamExt, stream};

pub use self::backoff::{Backoff, deadline_in};
pub use self::mutation::WriteError;
pub use self::outage::{ClusterUnreachable, TransientFailures, is_transient};
pub use self::progress::Progress;
pub use self::wait::LockedOut;
use crate::api::Depth;
use crate::cluster::connect::Connection;
use crate::snapshot::{Answer, Failure, Provenance, Read, Snapshot, Source, View};

/// HTTP/1.1 opens a connection for each; more than this gains nothing but load.
pub const CONCURRENT_REQUESTS: usize = 32;
/// Far more than any question needs. It ends the run if the cluster keeps producing new things to
/// read.
const MOST_PASSES: usize = 200;

pub struct Cluster {
    pub connection: Arc<Connection>,
    pub progress: Progress,
    client: kube::Client,
    request_timeout: Option<Duration>,
}

impl Cluster {
    pub fn new(
        connection: Connection,
        request_timeout: Option<Duration>,
        progress: Progress,
    ) -> Self {
        let connection = Arc::new(connection);
        let client = transport::client(connection.clone(), progress.clone());
        Self {
            connection,
            progress,
            client,
            request_timeout: request_timeout.filter(|limit| !limit.is_zero()),
        }
    }

    /// A snapshot that holds discovery and the server's time, and nothing else yet.
    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let (discovery, now) = self
            .discover()
            .await
            .map_err(|failure| self.unreachable_error(&failure))?;
        let mut snapshot = Snapshot::new(Source::Cluster, Arc::new(discovery), now);
        snapshot.provenance = Some(Provenance {
            context: self.connection.context().map(str::to_owned),
            server: self.connection.server().to_owned(),
            user: self.connection.user_name.clone(),
            impersonated: self.connection.impersonated.clone(),
        });
        snapshot.default_namespace = Some(self.connection.namespace().into());
        Ok(snapshot)
    }

    /// Answers a question from a fresh snapshot.
    pub async fn analyse<T>(
        &self,
        least_depth: Depth,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Snapshot, T)> {
        let mut snapshot = self.snapshot().await?;
        let answer = self.answer(&mut snapshot, least_depth, analyse).await?;
        Ok((snapshot, answer))
    }

    /// Runs `analyse` again and again, fetching what it asked for, until it asks for nothing.
    pub async fn answer<T>(
        &self,
        snapshot: &mut Snapshot,
        least_depth: Depth,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        for _ in 0..MOST_PASSES {
            let view = View::new(snapshot, least_depth);
            let answer = analyse(&view)?;
            let needs = view.needs();
            if needs.is_empty() {
                return Ok(answer);
            }
            drop((answer, view));
            let mut answers = stream::iter(needs)
                .map(|read| self.fetch(read, least_depth))
                .buffer_unordered(CONCURRENT_REQUESTS);
            while let Some((read, answer)) = answers.next().await {
                // A log's 401 is the kubelet's answer to the API server, and says nothing of the
                // caller.
                if let (
                    Read::Objects(..),
                    Answer::Failed(
                        failure @ Failure {
                            status: Some(401), ..
                        },
                    ),
                ) = (&read, &answer)
                {
                    return Err(self.unreachable_error(failure));
                }
                snapshot.record(read, answer);
            }
        }
        bail!("the cluster changed faster than it could be read; try again, or name fewer targets")
    }

    async fn fetch(&self, read: Read, least_depth: Depth) -> (Read, Answer) {
        let answer = match &read {
            Read::Objects(query, depth) => self
                .objects(query, *depth, least_depth)
                .await
                .map(Answer::Objects),
            Read::Probe(probe) => self.probe(probe).await.map(Answer::Accepted),
            Read::Release(storage) => self.release(storage).await.map(Answer::Release),
            Read::Log(log) => self.log(log).await.map(Answer::Lines),
        };
        (read, answer.unwrap_or_else(Answer::Failed))
    }

    fn unreachable_error(&self, failure: &Failure) -> anyhow::Error {
        let server = self.connection.server();
        anyhow!(ClusterUnreachable(match failure.status {
            Some(401) => format!(
                "{server} does not accept your credentials; log in again, or run any kubectl command to renew them"
            ),
            Some(403) => format!(
                "{server} does not let you read discovery; check that you are logged in, with `kubectl auth whoami`"
            ),
            _ => format!(
                "cannot use the cluster at {server}: {failure}; check the context, and that `kubectl get --raw /api` works"
            ),
        }))
    }
}
