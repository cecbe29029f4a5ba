//! Compares what the plugin said and did with what became of a site. Nothing here uses the plugin's
//! model.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::controllers::uid_of;
use crate::site::{Fate, Site};
use crate::stage::State;
use crate::support::*;
use crate::tally::Disagreement::{self, *};

pub type Findings = Vec<(Disagreement, String)>;

/// A JSON report, with objects by UID.
#[derive(Default)]
pub struct Report {
    pub exit_code: i32,
    /// Why a teardown stopped, and what it printed on the way.
    pub account: String,
    targets: HashMap<String, Value>,
    warned_of: HashSet<String>,
    pub said_to_stay: HashSet<String>,
}

impl Report {
    pub fn parse(run: &Run) -> Self {
        let report = run.json();
        let (uid, targets) = (
            |entry: &Value| text(&entry["object"]["uid"]).to_owned(),
            items(&report["targets"]),
        );
        let warnings = targets
            .iter()
            .chain([&report])
            .flat_map(|holder| items(&holder["warnings"]));
        Self {
            exit_code: run.code.unwrap(),
            account: format!("{}\n{}", text(&report["fix"]["stopped"]), run.stderr),
            targets: targets
                .iter()
                .map(|target| (uid(target), target.clone()))
                .collect(),
            warned_of: warnings
                .filter(|warning| warning["code"] != "volume-destroyed")
                .map(uid)
                .collect(),
            said_to_stay: items(&report["teardown"]["staysBehind"])
                .iter()
                .map(uid)
                .collect(),
        }
    }

    pub fn state(&self, target: &Value) -> &str {
        self.targets
            .get(uid_of(target))
            .map_or("", |target| text(&target["state"]))
    }

    fn blames(&self, target: &Value, object: &Value) -> bool {
        let causes = self
            .targets
            .get(uid_of(target))
            .map_or(&[][..], |said| items(&said["causes"]));
        causes
            .iter()
            .any(|cause| cause["object"]["uid"] == uid_of(object))
    }

    fn describe(&self, target: &Value) -> String {
        let said = self.targets.get(uid_of(target)).unwrap_or(&Value::Null);
        let causes = items(&said["causes"]).iter().map(|cause| &cause["summary"]);
        let reasons: Vec<&str> = causes.chain(items(&said["hints"])).map(text).collect();
        format!(
            "{} was called {} {reasons:?}",
            label(target),
            self.state(target)
        )
    }
}

/// The volume that was to be destroyed with its claim, and has outlasted it.
pub fn leaked<'s>(site: &'s Site, after: &State) -> Option<&'s Value> {
    let left = |kind: &str| {
        site.with_fate(Fate::Doomed)
            .find(|part| part["kind"] == kind && after.has(part))
    };
    left("PersistentVolume").filter(|_| left("PersistentVolumeClaim").is_none())
}

pub fn prediction(site: &Site, report: &Report, after: &State) -> Findings {
    let mut found = Findings::new();
    for target in site.targets() {
        let disagreement = match (report.state(target), after.has(target)) {
            ("would-hang", true) | ("would-finish", false) | ("may-hang", _) => continue,
            ("would-finish", true) => MissedHang,
            ("would-hang", false) => FalseAlarm,
            _ => NoVerdict,
        };
        found.push((disagreement, report.describe(target)));
    }
    // A hosted controller always works, so its object is the cause of no hang, not even of one that
    // may happen.
    if let Some(hosted) = &site.hosted {
        let misjudged = site
            .targets()
            .into_iter()
            .filter(|target| report.blames(target, &hosted.held));
        found.extend(misjudged.map(|target| (FalseAlarm, report.describe(target))));
    }
    let was_cleared = site
        .targets()
        .iter()
        .all(|target| report.state(target) == "would-finish");
    let unforeseen = leaked(site, after)
        .filter(|volume| was_cleared && !report.warned_of.contains(uid_of(volume)));
    found.extend(unforeseen.map(|volume| (MissedLeak, label(volume))));
    found
}

/// `returned` is the state just after the run.
pub fn finished(site: &Site, report: &Report, returned: &State) -> Findings {
    let left = site
        .with_fate(Fate::Target)
        .filter(|target| returned.has(target) || report.state(target) != "gone");

    left.map(|target| (Unfinished, report.describe(target)))
        .collect()
}

pub fn cleaned_up(site: &Site, cleaned: &HashSet<String>, after: &State) -> Findings {
    let held = site
        .controllers
        .iter()
        .flat_map(|controller| &controller.held);
    let held = held.chain(site.hosted.as_ref().map(|controller| &controller.held));
    let skipped = held
        .filter(|held| !cleaned.contains(uid_of(held)))
        .map(|held| (SkippedCleanUp, label(held)));
    let left = site
        .with_fate(Fate::Doomed)
        .filter(|doomed| after.has(doomed));
    skipped
        .chain(left.map(|doomed| (Unfinished, format!("{} is left", label(doomed)))))
        .collect()
}

pub fn untouched(site: &Site, before: &State, after: &State) -> Findings {
    let registrations = site
        .with_fate(Fate::Stranded)
        .filter(|_| !site.design.needs_force());
    let outside = site.with_fate(Fate::Stays).chain(registrations);
    outside
        .filter(|part| before.get(part) != after.get(part))
        .map(|part| (TouchedOutside, label(part)))
        .collect()
}
