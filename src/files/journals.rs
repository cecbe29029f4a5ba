//! Reads which finalizers the runs of the last 30 days removed, from their journals. `execute`
//! writes those, and docs/fixing.md describes their records.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use etcetera::BaseStrategy;
use serde_json::Value;

use crate::analysis::{PastRun, PastRuns};
use crate::api::{Depth, Json, Name, Obj, Resource, Span, Time};
use crate::causes::SkippedCleanUp;
use crate::model::{KEPT, is_third_party};
use crate::snapshot::{Failure, GapReason, GapSubject};

const DAY: i64 = 24 * 60 * 60;
const HORIZON: i64 = 30 * DAY;
const NEWEST_FORMAT: i64 = 2;

pub fn journal_folder() -> anyhow::Result<PathBuf> {
    let xdg = etcetera::base_strategy::Xdg::new()
        .context("cannot find a folder for the journal; set XDG_STATE_HOME")?;
    let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
    // Put together anew, the path has only this platform's separator.
    let state: PathBuf = state.components().collect();
    Ok(state.join("kubectl-why-stuck").join("journals"))
}

/// A journal that cannot be read is a gap. `now` is by this machine's clock, as a journal's times
/// are.
pub fn read_journals(folder: &Path, now: Time) -> PastRuns {
    let mut past = PastRuns::default();
    let gap = |path: &Path, error: String| {
        GapSubject::Journal(path.display().to_string())
            .because(GapReason::Failed(Failure::new(error)))
    };
    let listed = std::fs::read_dir(folder).and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>, _>>()
    });
    let mut paths = listed.unwrap_or_else(|error| {
        past.gaps
            .extend((error.kind() != ErrorKind::NotFound).then(|| gap(folder, error.to_string())));
        Vec::new()
    });
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "jsonl")
    });
    paths.sort();
    for path in &paths {
        match read_journal(path, now.plus(Span(-HORIZON))) {
            Ok(run) => past.runs.extend(run),
            Err(error) => past.gaps.push(gap(path, format!("{error:#}"))),
        }
    }
    past
}

/// `None` if the run removed no finalizer since that time.
fn read_journal(path: &Path, since: Time) -> anyhow::Result<Option<PastRun>> {
    let mut records = JournalLines(BufReader::new(File::open(path)?));
    let Some(header) = records.next()? else {
        return Ok(None);
    };
    ensure!(header.text("/kind") == "Journal", "it is not a journal");
    // No run lasts a day, so the rest of such a file need not be read.
    if header
        .time("/time")
        .is_some_and(|began| began < since.plus(Span(-DAY)))
    {
        return Ok(None);
    }
    ensure!(
        header.number("/format") <= Some(NEWEST_FORMAT),
        "it needs a newer kubectl why-stuck"
    );
    let mut steps: BTreeMap<i64, SkippedCleanUp> = BTreeMap::new();
    while let Some(record) = records.next()? {
        let number = record.number("/number").unwrap_or_default();
        match record.text("/kind") {
            "Step"
                if record.text("/action") == "remove-finalizer"
                    && record.text("/level") != "safe" =>
            {
                let object = object_of(record.at("/object")).context("a step has no object")?;
                let time = record.time("/time").or(header.time("/time"));
                let skipped = SkippedCleanUp {
                    finalizer: record
                        .some_text("/finalizer")
                        .map(Name::from)
                        .or(only_finalizer(&object)),
                    object,
                    time: time.context("a step has no time")?,
                    user: header.some_text("/user").map(str::to_owned),
                    is_confirmed: false,
                    journal: path.to_owned(),
                    number,
                };
                steps.insert(number, skipped);
            }
            "Result" if record.at("/error").is_null() => {
                steps
                    .entry(number)
                    .and_modify(|step| step.is_confirmed = true);
            }
            "Result" => drop(steps.remove(&number)),
            _ => {}
        }
    }
    // A step whose answer was lost is sent again, so the last try counts.
    let mut tried = foldhash::HashSet::default();
    let mut skipped: Vec<SkippedCleanUp> = steps.into_values().rev().collect();
    skipped.retain(|step| {
        let is_last_try = tried.insert((step.object.clone(), step.finalizer.clone()));
        step.time >= since && (is_last_try || step.finalizer.is_none())
    });
    skipped.reverse();
    Ok((!skipped.is_empty()).then(|| PastRun {
        cluster: header.some_text("/cluster").map(str::to_owned),
        server: header.text("/server").to_owned(),
        skipped,
    }))
}

struct JournalLines(BufReader<File>);

impl JournalLines {
    /// A last line without its end is one that a run is writing, or was killed in. Its step has not
    /// been sent.
    fn next(&mut self) -> anyhow::Result<Option<Value>> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        match serde_json::from_slice(&line) {
            Ok(record) => Ok(Some(record)),
            Err(_) if !line.ends_with(b"\n") => Ok(None),
            Err(_) => anyhow::bail!("one of its lines is damaged"),
        }
    }
}

fn object_of(raw: &Value) -> Option<Obj> {
    let is_namespaced = raw.some_text("/metadata/namespace").is_some();
    let resource = Resource::guessed(raw.text("/apiVersion"), raw.text("/kind"), is_namespaced);
    KEPT.object(&resource.into(), raw, Depth::Full)
        .map(Obj::from)
}

/// Older journals name the finalizer only in a sentence.
fn only_finalizer(object: &Obj) -> Option<Name> {
    let all = object
        .finalizers
        .iter()
        .map(Name::as_str)
        .chain(object.spec_finalizers());
    let (of_third_parties, built_in): (Vec<&str>, Vec<&str>) =
        all.partition(|name| is_third_party(object, name));
    match (of_third_parties.as_slice(), built_in.as_slice()) {
        ([only], _) | ([], [only]) => Some((*only).into()),
        _ => None,
    }
}
