//! The record on disk of every write, one JSON record a line. Its format is a promise, described in docs/fixing.md.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;
use serde_json::{Value, json};

use crate::api::{Time, Type};
use crate::execute::RunLog;
use crate::plan::Step;

const API_VERSION: &str = "why-stuck/v1";
const FORMAT: u32 = 1;

pub struct Journal {
    file: File,
    pub path: PathBuf,
    pub steps: usize,
    pub holds_secrets: bool,
}

impl Journal {
    pub fn create(log: &RunLog) -> anyhow::Result<Self> {
        let home =
            etcetera::base_strategy::Xdg::new().context("cannot find a folder for the journal; set XDG_STATE_HOME")?;
        let folder = home.state_dir().unwrap_or_else(|| home.data_dir()).join("kubectl-why-stuck").join("journals");
        let now = Time::of_this_machine().to_string();
        let path = folder.join(format!("{}-{:08x}.jsonl", now.replace(':', ""), fastrand::u32(..)));
        let header = json!({"kind": "Journal", "format": FORMAT, "time": now, "context": log.context, "server": log.server, "plan": log.hash});
        let start = || -> std::io::Result<Self> {
            let mut journal =
                Self { file: create_privately(&folder, &path)?, path: path.clone(), steps: 0, holds_secrets: false };
            journal.append(header)?;
            Ok(journal)
        };
        start().with_context(|| {
            format!("cannot write the journal {}, so nothing was changed; XDG_STATE_HOME moves it", path.display())
        })
    }

    /// On disk when it returns. The number ties a result to its step.
    pub fn before(&mut self, step: &Step, raw: &Value) -> std::io::Result<usize> {
        let action = &step.action;
        self.steps += 1;
        self.holds_secrets |= action.object.is(Type::SECRET);
        self.append(json!({
            "kind": "Step",
            "number": self.steps,
            "time": Time::of_this_machine().to_string(),
            "level": step.level.to_string(),
            "action": action.change.name(),
            "summary": action.meaning().summary,
            "object": raw,
        }))?;
        self.file.sync_data().map(|()| self.steps)
    }

    /// The write has happened by now, so a failure to note that stops nothing.
    pub fn after(&mut self, number: usize, error: Option<&str>) {
        drop(self.append(json!({"kind": "Result", "number": number, "error": error})));
    }

    fn append(&mut self, mut record: Value) -> std::io::Result<()> {
        record["apiVersion"] = API_VERSION.into();
        self.file.write_all(format!("{record}\n").as_bytes())
    }
}

fn create_privately(folder: &Path, path: &Path) -> std::io::Result<File> {
    let (mut folders, mut options) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(folder)?;
    let file = options.append(true).create_new(true).open(path)?;
    // Or a crash could lose the file's name.
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(file)
}
