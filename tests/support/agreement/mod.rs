//! Holds every run that may write to one promise: whatever went was agreed to.
//!
//! An object *went* if it was live before the run, and is gone or Terminating after it. It was
//! *agreed to* if an `Approval` record in the run's journal lists it. Tests share control planes,
//! so [`blame`] tells which of the objects that went are the run's doing.

mod blame;
mod census;
mod history;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::{Api, Plugin, audit, holds_within, items, text};
use blame::Evidence;
use census::Census;
use history::History;

/// How long the garbage collector gets to follow up on a run, and the audit log to record a request
/// that has had its effect. Spent only while one of them is behind.
const AFTERMATH: Duration = Duration::from_secs(3);

/// Whether a command line has the plugin change the cluster.
pub(super) fn may_write(line: &str) -> bool {
    let has = |flags: &[&str]| {
        line.split([' ', '\n', ';', '\'', '"'])
            .any(|word| flags.contains(&word))
    };
    has(&["--fix", "--teardown"]) && !has(&["--dry-run", "--dry-run=client", "--dry-run=server"])
}

/// Made before a run starts, and dropped once it has ended. The drop panics if the run took what
/// was not agreed to.
#[must_use]
pub struct Witness {
    command: String,
    api: Api,
    /// The run's names in the audit log.
    users: [String; 2],
    audit_log: PathBuf,
    audit_start: u64,
    journal_folder: PathBuf,
    earlier_journals: HashSet<PathBuf>,
    before: Census,
}

impl Witness {
    /// `None` for a command that only reads.
    pub(super) fn of(plugin: &Plugin, command: &str) -> Option<Self> {
        may_write(command).then(|| Self {
            command: command.into(),
            api: plugin.api.clone(),
            users: plugin.user_names(),
            audit_log: plugin.audit_log.clone(),
            // Before the census, so that the deletion of each object that the census finds live is
            // logged after this.
            audit_start: audit::end_of(&plugin.audit_log),
            journal_folder: plugin.journal_folder(),
            earlier_journals: journals_in(&plugin.journal_folder()),
            before: Census::take(&plugin.api),
        })
    }

    fn history(&self) -> History {
        History::new(
            audit::writes_since(&self.audit_log, self.audit_start, &self.api),
            &self.users,
        )
    }

    /// The UIDs that the run's journals list as approved.
    fn agreed(&self) -> HashSet<String> {
        let mut agreed = HashSet::new();
        for journal in journals_in(&self.journal_folder).difference(&self.earlier_journals) {
            let content = fs::read_to_string(journal).unwrap();
            // A kill can cut the last line short.
            for line in content
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'))
            {
                let record: Value = serde_json::from_str(line).unwrap();
                if record["kind"] == "Approval" {
                    agreed.extend(
                        items(&record["objects"])
                            .iter()
                            .map(|object| text(&object["uid"]).to_owned()),
                    );
                }
            }
        }
        agreed
    }

    fn unagreed_losses(&self) -> Vec<String> {
        if !self.history().has_write_of_the_run() {
            return Vec::new();
        }
        let agreed = self.agreed();
        let mut losses = Vec::new();
        holds_within(AFTERMATH, || {
            let after = Census::take(&self.api);
            let evidence = Evidence {
                before: &self.before,
                after: &after,
                history: &self.history(),
                agreed: &agreed,
            };
            losses = evidence.unagreed_losses();
            losses.is_empty() && !evidence.awaits_the_collector()
        });
        losses
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if !thread::panicking() {
            let losses = self.unagreed_losses();
            assert!(
                losses.is_empty(),
                "`{}` took what was not agreed to:\n{}",
                self.command,
                losses.join("\n")
            );
        }
    }
}

fn journals_in(folder: &Path) -> HashSet<PathBuf> {
    let files = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|file| {
            file.extension()
                .is_some_and(|extension| extension == "jsonl")
        })
        .collect()
}
