//! Manifests as the targets: `-f`, `-k` and `--chart`, with or without `--after` and a cluster.
//!
//! They go through the same model as any other targets. This folder adds what a manifest does not
//! show, and what the tool that deletes it would do:
//!
//! | File | Job |
//! | --- | --- |
//! | `presumed` | Adds the finalizers that the operators among the manifests would add |
//! | `revision` | Makes the snapshot show what stays as it will be after a change |
//! | `targets` | Finds the objects, less those that the change keeps or the tool leaves |
//! | `stages` | Lets pre-delete hooks and sync waves delete some targets before others |
//! | `verdict` | Softens what rests on a presumption, and says how to mend the manifests |

mod presumed;
mod revision;
mod stages;
mod targets;
mod verdict;

pub use self::revision::Revision;
pub(super) use self::stages::stages;
pub(super) use self::targets::resolve;
pub(super) use self::verdict::{assume_the_rest_healthy, conclude};
use super::{Question, Request};
use crate::snapshot::{Snapshot, Source};

/// Adds to a snapshot what the request's manifests imply. For a live cluster, call it before each
/// pass of the analysis.
pub fn prepare(snapshot: &mut Snapshot, request: &Request) {
    // The finalizers come first, as they were added before the change.
    if snapshot.source == Source::Dump && request.question != Question::Diagnosis {
        presumed::add_finalizers(snapshot, request.settings);
    }
    if let Some(revision) = &request.revision {
        let namespace = targets::default_namespace(snapshot, request);
        revision.apply(snapshot, &namespace);
    }
}
