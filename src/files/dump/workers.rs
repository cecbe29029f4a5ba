//! Parses JSON objects on other threads while the file is still being read, so that a large dump
//! loads sooner.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use super::{DumpItem, Unreadable};
use crate::api::Origin;
use crate::snapshot::KeptOfType;

/// How much JSON text one thread gets.
const BATCH_BYTES: usize = 256 * 1024;
/// The one thread that reads the file cannot keep more threads busy.
const MAX_THREADS: usize = 3;

/// Takes objects as JSON text, and returns them parsed, in the same order.
#[derive(Default)]
pub struct Workers {
    /// The batch that has not been given to a thread yet.
    filling: Batch,
    running: VecDeque<JoinHandle<Vec<DumpItem>>>,
}

#[derive(Default)]
struct Batch {
    json: String,
    /// Each object's type, the range of its text in `json`, and its origin.
    objects: Vec<(Arc<KeptOfType<'static>>, Range<usize>, Origin)>,
}

impl Workers {
    /// Queues one object. If all threads are busy, this waits for the oldest, and returns its
    /// objects.
    pub fn add(
        &mut self,
        kept: Arc<KeptOfType<'static>>,
        json: &str,
        origin: Origin,
    ) -> Vec<DumpItem> {
        let start = self.filling.json.len();
        self.filling.json.push_str(json);
        self.filling
            .objects
            .push((kept, start..start + json.len(), origin));
        if self.filling.json.len() < BATCH_BYTES {
            return Vec::new();
        }
        let done = if self.running.len() < MAX_THREADS {
            None
        } else {
            self.running.pop_front().map(join)
        };
        let batch = mem::take(&mut self.filling);
        self.running.push_back(thread::spawn(|| batch.read()));
        done.unwrap_or_default()
    }

    /// Waits for all threads, and returns every object that `add` has not returned.
    pub fn finish(&mut self) -> Vec<DumpItem> {
        let last = mem::take(&mut self.filling).read();
        self.running.drain(..).flat_map(join).chain(last).collect()
    }
}

impl Batch {
    fn read(self) -> Vec<DumpItem> {
        let mut items = Vec::with_capacity(self.objects.len());
        for (kept, range, origin) in self.objects {
            items.push(match kept.parse(&self.json[range]) {
                Ok(value) => DumpItem::of(&kept, &value, Some(origin)),
                Err(_) => DumpItem::Unreadable(Unreadable::Unparsable, Some(origin)),
            });
        }
        items
    }
}

fn join(thread: JoinHandle<Vec<DumpItem>>) -> Vec<DumpItem> {
    thread
        .join()
        .unwrap_or_else(|payload| panic::resume_unwind(payload))
}
