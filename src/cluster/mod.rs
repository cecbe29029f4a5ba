//! The only module that talks to the API server.
//!
//! The analysis itself does no I/O. `Cluster::analyse` runs it on a snapshot, fetches whatever it
//! asked for and did not find there, and runs it again. For `ns/shop`, one pass asks for the
//! Namespace, a later one for the objects in it, and a later one for the controller of a finalizer.
//! The first pass that lacks nothing gives the answer.
//!
//! - `connect` makes the connection that kubectl would make. `request` builds URLs, and `transport`
//!   sends one request with its timeouts and retries. `batch` sends several at once.
//! - `discover`, `objects` (with `protobuf`), `logs` and `release` each do one kind of read.
//! - `mutation` sends writes and dry runs. `identity` tells one cluster from another.
//! - `following` reads the clusters that a deletion is followed into. It never writes.
//! - `wait` waits for objects to be deleted, with the watches of `watch`.
//! - `outage` and `backoff` deal with an API server that is busy or unreachable.
//! - `progress` shows on stderr what is going on.

mod backoff;
mod batch;
pub mod connect;
mod discover;
mod following;
mod identity;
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

#[cfg(any(test, feature = "fuzz"))]
pub use protobuf::decode_in_any_chunks;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{anyhow, bail};

pub use self::backoff::{Backoff, deadline_in};
pub use self::batch::CONCURRENT_REQUESTS;
pub use self::following::Following;
pub use self::mutation::WriteError;
pub use self::outage::{ClusterUnreachable, TransientFailures, is_transient};
pub use self::progress::Progress;
pub use self::wait::LockedOut;
use crate::api::Depth;
use crate::cluster::connect::Connection;
use crate::snapshot::{Answer, Failure, OtherCluster, Provenance, Read, Snapshot, Source, View};

/// How often an analysis is run again, at most. This is far more than any needs. It ends the run if
/// the cluster keeps producing new things to read.
const MOST_PASSES: usize = 200;

/// A client for one cluster.
pub struct Cluster {
    pub connection: Arc<Connection>,
    pub progress: Progress,
    client: kube::Client,
    following: Option<Following>,
    request_timeout: Option<Duration>,
    /// Whether discovery has shown that the API server runs on this machine.
    is_local: AtomicBool,
}

impl Cluster {
    /// A `request_timeout` of `None` or zero keeps the built-in timeouts.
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
            following: None,
            is_local: AtomicBool::new(false),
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

    /// Like `snapshot`, but gives up after one request timeout, retries included. It is for a
    /// cluster whose silence is only a gap in a report that somebody is waiting for.
    pub async fn snapshot_in_time(&self) -> anyhow::Result<Snapshot> {
        let limit = self.request_timeout.unwrap_or(transport::READ_TIMEOUT);
        let server = self.connection.server();
        let snapshot = tokio::time::timeout(limit, self.snapshot()).await;
        snapshot.unwrap_or_else(|_| bail!("{server} did not answer within {limit:?}"))
    }

    /// Runs an analysis on a fresh snapshot, and returns the snapshot and the result.
    ///
    /// Every read is made at `least_depth` or deeper: `Depth::Cached` allows reads from the API
    /// server's cache, and `Depth::Metadata` makes all of them consistent.
    pub async fn analyse<T>(
        &self,
        least_depth: Depth,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Snapshot, T)> {
        let mut snapshot = self.snapshot().await?;
        let answer = self.answer(&mut snapshot, least_depth, analyse).await?;
        Ok((snapshot, answer))
    }

    /// Like `analyse`, on an existing snapshot. Runs the analysis again and again, adding what it
    /// asked for to the snapshot, until it asks for nothing more.
    pub async fn answer<T>(
        &self,
        snapshot: &mut Snapshot,
        least_depth: Depth,
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.answer_amended(snapshot, least_depth, |_| {}, analyse)
            .await
    }

    /// Like `answer`, and lets `amend` change the snapshot before each pass.
    pub async fn answer_amended<T>(
        &self,
        snapshot: &mut Snapshot,
        least_depth: Depth,
        amend: impl Fn(&mut Snapshot),
        analyse: impl Fn(&View<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut sent_ahead = BTreeSet::new();
        for _ in 0..MOST_PASSES {
            amend(snapshot);
            let view = View::new(snapshot, least_depth);
            let answer = analyse(&view)?;
            let needs = view.needs();
            if needs.is_empty() {
                return Ok(answer);
            }
            let mut ahead = view.reads_ahead();
            ahead.retain(|read| !needs.contains(read) && sent_ahead.insert(read.clone()));
            drop((answer, view));
            let is_local = self.is_local.load(Ordering::Relaxed)
                && !needs.iter().any(|read| matches!(read, Read::Elsewhere(..)));
            let requests = ahead.iter().cloned().chain(needs).map(|read| async move {
                let answer = self.fetch_anywhere(&read, least_depth).await;
                (read, answer)
            });
            batch::send_all(requests, is_local, |(read, answer)| {
                if matches!(answer, Answer::Failed(_)) && ahead.contains(&read) {
                    return Ok(());
                }
                // A 401 on objects means that the caller's credentials are bad. A 401 on a log is
                // the kubelet's answer to the API server, and says nothing about the caller.
                if let Read::Objects(..) = &read
                    && let Answer::Failed(failure) = &answer
                    && failure.status == Some(401)
                {
                    return Err(self.unreachable_error(failure));
                }
                snapshot.record(read, answer);
                Ok(())
            })
            .await?;
        }
        bail!("the cluster changed faster than it could be read; try again, or name fewer targets")
    }

    async fn fetch(&self, read: &Read, least_depth: Depth) -> Answer {
        let answer = match read {
            Read::Context(_) | Read::Discovery(..) | Read::Elsewhere(..) => {
                Ok(Answer::Cluster(OtherCluster::NoContext))
            }
            Read::Objects(query, depth) => self
                .objects(query, *depth, least_depth)
                .await
                .map(Answer::Objects),
            Read::Probe(probe) => self.probe(probe).await.map(Answer::Accepted),
            Read::Release(storage) => self.release(storage).await.map(Answer::Release),
            Read::Log(log) => self.log(log).await.map(Answer::Lines),
        };
        answer.unwrap_or_else(Answer::Failed)
    }

    /// The error for a cluster that cannot be used at all, with advice on what to check.
    fn unreachable_error(&self, failure: &Failure) -> anyhow::Error {
        let server = self.connection.server();
        anyhow!(ClusterUnreachable(match failure.status {
            Some(401) => format!(
                "{server} does not accept your credentials; \
                 log in again, or run any kubectl command to renew them"
            ),
            Some(403) => format!(
                "{server} does not let you read discovery; \
                 check that you are logged in, with `kubectl auth whoami`"
            ),
            _ => format!(
                "cannot use the cluster at {server}: {failure}; \
                 check the context, and that `kubectl get --raw /api` works"
            ),
        }))
    }
}
