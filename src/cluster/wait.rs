//! Waits for objects to go. A read shows what has gone so far, and watches show what goes after it.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::watch::WatchScope;
use super::{Backoff, CONCURRENT_REQUESTS, Cluster};
use crate::analysis::{Presence, find_again};
use crate::api::{Depth, Name, Obj};
use crate::snapshot::Snapshot;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A watch can fall silent without closing, so none is relied on for longer than this.
const LONGEST_WATCH: Duration = Duration::from_secs(30);
/// Deletions that arrive together are counted together.
const LARGEST_BATCH: usize = 1024;

struct DeletionWait<'a, F> {
    cluster: &'a Cluster,
    earlier: &'a Snapshot,
    groups: &'a [Vec<Obj>],
    on_change: F,
    remaining: Vec<Obj>,
    gone: HashSet<Name>,
    /// The watches that the server has refused for good.
    refused_watches: Vec<WatchScope>,
    /// Whether the last read was forbidden for all that is left.
    is_locked_out: bool,
}

/// What a wait does once the caller may read none of the objects that are left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockedOut {
    KeepsTrying,
    /// For a run that may have deleted its own rights.
    GivesUp,
}

impl Cluster {
    /// Returns the objects that are not seen to be gone, as soon as all of one group are gone, or
    /// at `until`.
    ///
    /// `earlier` lends its discovery. `on_change` is given those objects at the start, and whenever
    /// they become fewer.
    pub async fn await_gone(
        &self,
        earlier: &Snapshot,
        groups: &[Vec<Obj>],
        (until, locked_out): (Instant, LockedOut),
        mut on_change: impl FnMut(&[Obj]),
    ) -> anyhow::Result<Vec<Obj>> {
        let mut seen = HashSet::new();
        let remaining: Vec<Obj> = groups
            .iter()
            .flatten()
            .filter(|object| seen.insert(&object.uid))
            .cloned()
            .collect();
        on_change(&remaining);
        let mut wait = DeletionWait {
            cluster: self,
            earlier,
            groups,
            on_change,
            remaining,
            gone: HashSet::new(),
            refused_watches: Vec::new(),
            is_locked_out: false,
        };
        timeout_at(until, wait.run(until, locked_out))
            .await
            .unwrap_or(Ok(()))?;
        Ok(wait.remaining)
    }
}

impl<F: FnMut(&[Obj])> DeletionWait<'_, F> {
    /// However a watch ends, the next round reads again. A round without watches is a poll.
    async fn run(&mut self, until: Instant, locked_out: LockedOut) -> anyhow::Result<()> {
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        while !self.is_over() {
            // The watches start from before the read, so that no deletion falls between the two.
            let starts = self.starts().await;
            let has_read_all = self.read().await?;
            if let Some(starts) = starts.filter(|_| has_read_all && !self.is_over()) {
                drop(timeout_at(Instant::now() + LONGEST_WATCH, self.follow(&starts)).await);
            }
            if self.is_over()
                || !backoff.sleep(until).await
                || (self.is_locked_out && locked_out == LockedOut::GivesUp)
            {
                break;
            }
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.remaining.is_empty()
            || self
                .groups
                .iter()
                .any(|group| group.iter().all(|it| self.gone.contains(&it.uid)))
    }

    fn note_gone(&mut self, uids: impl IntoIterator<Item = Name>) {
        let (uids, before): (HashSet<Name>, _) = (uids.into_iter().collect(), self.remaining.len());
        self.gone.extend(
            self.remaining
                .extract_if(.., |object| uids.contains(&object.uid))
                .map(|it| it.uid.clone()),
        );
        if self.remaining.len() < before {
            (self.on_change)(&self.remaining);
        }
    }

    /// Each watch with the resourceVersion to start from. `None` unless they cover all that is
    /// left.
    async fn starts(&mut self) -> Option<Vec<(WatchScope, String)>> {
        let scopes = WatchScope::covering(&self.remaining, &self.earlier.discovery)?;
        if scopes.len() > CONCURRENT_REQUESTS
            || scopes
                .iter()
                .any(|scope| self.refused_watches.contains(scope))
        {
            return None;
        }
        let start = async |scope: WatchScope| match self.cluster.current_version(&scope).await {
            Ok(version) => Ok((scope, version)),
            Err(failure) => Err((scope, failure)),
        };
        let starts = try_join_all(scopes.into_iter().map(start)).await;
        starts
            .map_err(|(scope, failure)| self.note_failure(scope, failure.status))
            .ok()
    }

    fn note_failure(&mut self, scope: WatchScope, status: Option<u16>) {
        // The caller lacks the right, or the type's server lacks watches or their metadata form.
        if matches!(status, Some(403 | 405 | 406)) {
            self.refused_watches.push(scope);
        }
    }

    /// False if some object could not be read.
    async fn read(&mut self) -> anyhow::Result<bool> {
        let mut snapshot = Snapshot::new(
            self.earlier.source,
            self.earlier.discovery.clone(),
            self.earlier.now,
        );
        let found = self.cluster.answer(&mut snapshot, Depth::Metadata, |view| {
            Ok(self
                .remaining
                .iter()
                .map(|object| (object.uid.clone(), find_again(view, object).presence))
                .collect())
        });
        let found: Vec<(Name, Presence)> = found.await?;
        let has_read_all = !found
            .iter()
            .any(|(_, presence)| matches!(presence, Presence::Unreadable(_)));
        self.is_locked_out = found.iter().all(|(_, presence)| match presence {
            Presence::Unreadable(gap) => gap.is_forbidden(),
            Presence::Gone => true,
            Presence::Present => false,
        });
        self.note_gone(
            found
                .into_iter()
                .filter(|(_, presence)| matches!(presence, Presence::Gone))
                .map(|(uid, _)| uid),
        );
        Ok(has_read_all)
    }

    /// Returns when the wait is over, or when any watch ends.
    async fn follow(&mut self, starts: &[(WatchScope, String)]) {
        let cluster = self.cluster;
        let open = async |(scope, version): &(WatchScope, String)| {
            cluster
                .deletions(scope.clone(), version)
                .await
                .map_err(|status| (scope.clone(), status))
        };
        let watches = match try_join_all(starts.iter().map(open)).await {
            Ok(watches) => watches,
            Err((scope, status)) => return self.note_failure(scope, status),
        };
        let with_ends = watches
            .into_iter()
            .map(|watch| watch.map(Some).chain(stream::iter([None])));
        let mut batches = stream::select_all(with_ends).ready_chunks(LARGEST_BATCH);
        while let Some(batch) = batches.next().await {
            let has_ended = batch.contains(&None);
            self.note_gone(batch.into_iter().flatten());
            if has_ended || self.is_over() {
                return;
            }
        }
    }
}
