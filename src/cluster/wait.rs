//! Waits for objects to be deleted.
//!
//! Each round notes the current resourceVersion of each type, reads the objects to see which are
//! already gone, and then watches from that resourceVersion. If watching is not possible, for
//! instance because RBAC forbids it, the rounds are a poll.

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

/// The state of one call of `await_gone`.
struct DeletionWait<'a, F> {
    cluster: &'a Cluster,
    earlier: &'a Snapshot,
    groups: &'a [Vec<Obj>],
    on_change: F,
    remaining: Vec<Obj>,
    /// The UIDs of the objects that were seen to be gone.
    gone: HashSet<Name>,
    /// The watches that the API server will never allow, so they are not tried again.
    refused_watches: Vec<WatchScope>,
    /// Whether the last read got a 403 for every remaining object.
    is_locked_out: bool,
}

/// What a wait does once the caller may read none of the objects that are left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockedOut {
    KeepsTrying,
    /// For a run that may have deleted the caller's own RBAC.
    GivesUp,
}

impl Cluster {
    /// Waits until all objects of any one group are gone, or until `until`. Returns the objects of
    /// all groups that were not seen to be gone.
    ///
    /// Only the discovery, source and time of `earlier` are used. `on_change` is called with the
    /// remaining objects at the start, and whenever some have gone.
    pub async fn await_gone(
        &self,
        earlier: &Snapshot,
        groups: &[Vec<Obj>],
        until: Instant,
        locked_out: LockedOut,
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
            let starts = self.watch_starts().await;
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
                .any(|group| group.iter().all(|object| self.gone.contains(&object.uid)))
    }

    fn note_gone(&mut self, uids: impl IntoIterator<Item = Name>) {
        let uids: HashSet<Name> = uids.into_iter().collect();
        let before = self.remaining.len();
        for object in self
            .remaining
            .extract_if(.., |object| uids.contains(&object.uid))
        {
            self.gone.insert(object.uid.clone());
        }
        if self.remaining.len() < before {
            (self.on_change)(&self.remaining);
        }
    }

    /// The watches to open, each with the resourceVersion to start from. `None` if not all
    /// remaining objects can be watched.
    async fn watch_starts(&mut self) -> Option<Vec<(WatchScope, String)>> {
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
        // RBAC forbids the request (403), or the type's server supports no watches (405) or no
        // metadata-only responses (406).
        if matches!(status, Some(403 | 405 | 406)) {
            self.refused_watches.push(scope);
        }
    }

    /// Reads the remaining objects, and notes those that are gone. Returns false if some could not
    /// be read.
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

    /// Opens the watches, and notes each deletion. Returns when the wait is over, or when any watch
    /// ends.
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
        // Append `None` to each watch, so that its end shows in the merged stream.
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
