//! The journal: the file that records a run, with one JSON record on each line. Users rely on its
//! format, which docs/fixing.md describes.
//!
//! A run that deletes a namespace first writes the header, then an `Approval` that lists every
//! object that may be deleted, and a `Backup` of each of those that no controller would recreate.
//! After that it writes a `Step` before each write to the cluster, and a `Result` after it.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Value, json};

use super::redaction::without_secrets;
use crate::api::{Obj, Time, Type};
use crate::execute::RunLog;
use crate::plan::{Approval, Step};

const API_VERSION: &str = "why-stuck/v1";
const FORMAT: u32 = 2;

/// The open journal file of this run.
pub struct Journal {
    file: File,
    pub path: PathBuf,
    /// Whether the values of Secrets are written too (`--journal-secrets`).
    keeps_secrets: bool,
    /// How many `Step` records have been written.
    pub steps: usize,
    pub contents: Contents,
}

/// How complete and how sensitive the backup is. The report tells the user both.
#[derive(Clone, Default)]
pub struct Contents {
    /// The file has the values of a Secret.
    pub holds_secrets: bool,
    /// Secret values were left out, so those objects cannot be restored from the file.
    pub lacks_secrets: bool,
    /// The objects that could not be read.
    pub missing: Vec<Obj>,
}

impl Journal {
    /// Creates the file, readable by its owner alone, and writes the header.
    pub fn create(log: &RunLog, keeps_secrets: bool) -> anyhow::Result<Self> {
        let folder = crate::files::journal_folder()?;
        let now = Time::of_this_machine().to_string();
        let path = folder.join(format!(
            "{}-{:08x}.jsonl",
            now.replace(':', ""),
            fastrand::u32(..)
        ));
        let header = json!({
            "kind": "Journal",
            "format": FORMAT,
            "time": now,
            "context": log.context,
            "server": log.server,
            "cluster": log.cluster_uid,
            "user": log.user,
            "plan": log.approval.hash,
        });
        let start = || -> std::io::Result<Self> {
            let file = create_privately(&folder, &path)?;
            let mut journal = Self {
                file,
                path: path.clone(),
                keeps_secrets,
                steps: 0,
                contents: Contents::default(),
            };
            journal.append(header)?;
            Ok(journal)
        };
        start().with_context(|| {
            format!(
                "cannot write the journal {}, so nothing was changed; \
                 set XDG_STATE_HOME to a folder that you can write to",
                path.display()
            )
        })
    }

    /// Records the plan's hash, and every object that the user has agreed may be deleted.
    pub fn approval(&mut self, approval: &Approval) -> std::io::Result<()> {
        let objects: Vec<Value> = approval.losses.keys().map(reference).collect();
        self.append(json!({"kind": "Approval", "plan": approval.hash, "objects": objects}))
    }

    /// Records the backup of one object, or why there is none. The record reaches the disk with the
    /// next call of `before`, so ahead of any write to the cluster.
    pub fn object(&mut self, object: &Obj, read: Result<&Value, String>) -> std::io::Result<()> {
        match read {
            Ok(raw) => self.append_with_object(json!({"kind": "Backup"}), object, raw),
            Err(reason) => {
                self.contents.missing.push(object.clone());
                self.append(json!({"kind": "Missing", "of": reference(object), "reason": reason}))
            }
        }
    }

    /// Records a step that is about to be sent, with its object, and syncs the file to disk.
    /// Returns the step's number, to be passed to `after`.
    pub fn before(&mut self, step: &Step, raw: &Value) -> std::io::Result<usize> {
        let action = &step.action;
        self.steps += 1;
        let record = json!({
            "kind": "Step",
            "number": self.steps,
            "time": Time::of_this_machine().to_string(),
            "level": step.level.to_string(),
            "action": action.change.name(),
            "finalizer": action.removed_finalizer(),
            "summary": action.details().summary,
            "loses": step.losses(),
        });
        self.append_with_object(record, &action.object, raw)?;
        self.file.sync_data().map(|()| self.steps)
    }

    /// Records the result of a step. The write to the cluster has already happened, so a failure to
    /// record it stops nothing.
    pub fn after(&mut self, number: usize, error: Option<&str>) {
        drop(self.append(json!({"kind": "Result", "number": number, "error": error})));
    }

    fn append_with_object(
        &mut self,
        mut record: Value,
        object: &Obj,
        raw: &Value,
    ) -> std::io::Result<()> {
        record["object"] = raw.clone();
        if self.keeps_secrets {
            self.contents.holds_secrets |= object.is(Type::SECRET);
        } else {
            let omitted = without_secrets(object, &mut record["object"]);
            if !omitted.is_empty() {
                self.contents.lacks_secrets = true;
                record["omitted"] = json!(omitted);
            }
        }
        self.append(record)
    }

    fn append(&mut self, mut record: Value) -> std::io::Result<()> {
        record["apiVersion"] = API_VERSION.into();
        self.file.write_all(format!("{record}\n").as_bytes())
    }
}

fn reference(object: &Obj) -> Value {
    json!({
        "apiVersion": object.resource.api_version(),
        "kind": object.resource.kind,
        "namespace": object.namespace,
        "name": object.name,
        "uid": object.uid,
    })
}

fn create_privately(folder: &Path, path: &Path) -> std::io::Result<File> {
    let mut folders = DirBuilder::new();
    let mut options = File::options();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(folder)?;
    let file = options.append(true).create_new(true).open(path)?;
    // Sync the folder too, or a crash could lose the file's directory entry.
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(file)
}
