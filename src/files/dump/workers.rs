//! Parses objects on other threads, while the file is still being read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use super::DumpItem;
use crate::api::Origin;
use crate::snapshot::KeptOfType;

const BATCH_BYTES: usize = 256 * 1024;
/// One reading thread feeds no more than these.
const MOST_THREADS: usize = 3;

/// Gives the readings back in the order of their texts.
#[derive(Default)]
pub struct Workers {
    filling: Batch,
    running: VecDeque<JoinHandle<Vec<DumpItem>>>,
}

#[derive(Default)]
struct Batch {
    json: String,
    objects: Vec<(Arc<KeptOfType<'static>>, Range<usize>, Origin)>,
}

impl Workers {
    /// Returns some of the earlier objects.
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
        let done = if self.running.len() < MOST_THREADS {
            None
        } else {
            self.running.pop_front().map(join)
        };
        let batch = mem::take(&mut self.filling);
        self.running.push_back(thread::spawn(|| batch.read()));
        done.unwrap_or_default()
    }

    pub fn finish(&mut self) -> Vec<DumpItem> {
        let last = mem::take(&mut self.filling).read();
        self.running.drain(..).flat_map(join).chain(last).collect()
    }
}

impl Batch {
    fn read(self) -> Vec<DumpItem> {
        let read = |(kept, range, origin): (Arc<KeptOfType<'_>>, _, _)| match kept
            .parse(&self.json[range])
        {
            Ok(value) => DumpItem::of(&kept, &value, Some(origin)),
            Err(_) => DumpItem::Lost(super::Unreadable::Unparsable, Some(origin)),
        };
        self.objects.into_iter().map(read).collect()
    }
}

fn join(thread: JoinHandle<Vec<DumpItem>>) -> Vec<DumpItem> {
    thread
        .join()
        .unwrap_or_else(|payload| panic::resume_unwind(payload))
}
