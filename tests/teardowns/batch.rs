//! Takes designs through the whole course together: one copy of each is deleted plainly, and the
//! other is torn down.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::checks::{self, Report};
use crate::controllers::Controllers;
use crate::design::Design;
use crate::hosted::Cloud;
use crate::leftovers::{self, Listed};
use crate::site::{Fate, Site};
use crate::stage::{Stage, State};
use crate::support::*;
use crate::tally::Tally;

/// Twice the namespace controller's delay, and longer than any clean-up.
pub const QUIET: Duration = Duration::from_secs(10);
/// Spent only on what should go and does not.
const PATIENCE: Duration = Duration::from_secs(180);

pub fn run(designs: &[Design], tally: &mut Tally) {
    let stage = &Stage::build(designs, designs);
    let sites = stage.deleted_plainly.iter().chain(&stage.torn_down);
    let cloud = Cloud::start(
        sites
            .clone()
            .filter_map(|site| site.hosted.clone())
            .collect(),
    );
    let controllers = Controllers::start(
        stage.plane.api(),
        sites.flat_map(|site| site.controllers.clone()).collect(),
    );
    let before = stage.state(&stage.torn_down);
    let prediction = ask(stage, "--preflight", stage.deleted_plainly.iter());

    let tear_down = |force: bool| {
        let flags = format!(
            "--teardown --yes --timeout 15m {}",
            if force { "--force" } else { "" }
        );
        ask(
            stage,
            &flags,
            stage
                .torn_down
                .iter()
                .filter(|site| site.design.needs_force() == force),
        )
    };
    let (reports, deleted) = thread::scope(|scope| {
        let runs = [false, true].map(|force| scope.spawn(move || tear_down(force)));
        delete_plainly(stage, &controllers);
        let deleted = settle(stage, &prediction);
        (runs.map(|run| run.join().unwrap()), deleted)
    });
    let returned = stage.state(&stage.torn_down);
    // A driver that stays may reclaim a volume after the teardown has ended.
    holds_within(QUIET, || {
        let state = stage.state(&stage.torn_down);
        !stage
            .torn_down
            .iter()
            .flat_map(|site| site.with_fate(Fate::Doomed))
            .any(|doomed| state.has(doomed))
    });
    let after = stage.state(&stage.torn_down);
    let cleaned = &controllers.cleaned() | &cloud.cleaned();

    leftovers::strip_finalizers(stage);
    let listed = Listed::ask(stage);
    let mut all_leaks = Vec::new();

    for (plain, site) in stage.deleted_plainly.iter().zip(&stage.torn_down) {
        let report = &reports[usize::from(site.design.needs_force())];
        let mut findings = checks::prediction(plain, &prediction, &deleted);
        findings.extend(checks::finished(site, report, &returned));
        findings.extend(checks::cleaned_up(site, &cleaned, &after));
        findings.extend(checks::untouched(site, &before, &after));
        let leaks = [plain, site].map(|site| leftovers::leaks(stage, site));
        findings.extend(leftovers::unnamed(&leaks[1], report));
        findings.extend(listed.missed(&leaks.concat()));
        tally.record(plain, &prediction, &deleted, findings);
        tally.record_leaks(&leaks[0], &leaks[1]);
        all_leaks.extend(leaks.concat());
    }
    tally.record_findings(listed.invented(&stage.plane.api(), &all_leaks));
    for report in reports.iter().filter(|report| report.exit_code != 0) {
        tally.record_failed_run(report);
    }
}

fn ask<'s>(stage: &Stage, flags: &str, sites: impl Iterator<Item = &'s Site<'s>>) -> Report {
    let api = stage.plane.api();
    let manifests: String = sites
        .flat_map(Site::targets)
        .map(|target| api.get(target).unwrap().to_string())
        .collect();
    if manifests.is_empty() {
        return Report::default();
    }
    Report::parse(
        &stage
            .plane
            .plugin()
            .run_with_input(&format!("{flags} -f - -o json"), &manifests),
    )
}

/// Like kubectl, sends one delete after the other, and goes on after one that is refused. kubectl
/// is done before an operator acts, and a busy machine must not change that.
fn delete_plainly(stage: &Stage, controllers: &Controllers) {
    let (api, options) = (
        stage.plane.api(),
        json!({"propagationPolicy": "Background"}),
    );
    for site in &stage.deleted_plainly {
        controllers.hold_still_for(|| {
            for target in site.targets() {
                let refusal = api.try_delete(target, &options).err();
                assert!(
                    refusal
                        .as_ref()
                        .is_none_or(|it| [404, 500].contains(&it.code)),
                    "{refusal:?}"
                );
            }
        });
    }
}

/// Waits until nothing changes any more, and no target that is left merely awaits its turn.
fn settle(stage: &Stage, prediction: &Report) -> State {
    let (sites, start) = (&stage.deleted_plainly, Instant::now());
    let left = |state: &State| -> Vec<Option<Value>> {
        sites
            .iter()
            .flat_map(|site| &site.parts)
            .map(|(part, _)| state.get(part).cloned())
            .collect()
    };
    let (mut earlier, mut changed) = (Vec::new(), start);
    loop {
        thread::sleep(Duration::from_secs(2));
        let state = stage.state(sites);
        if left(&state) != earlier {
            (earlier, changed) = (left(&state), Instant::now());
        }
        let is_due = |site: &Site| {
            let is_due = |target| {
                prediction.state(target) == "would-finish"
                    || awaits_its_turn(stage, site, target, &state)
            };
            site.with_fate(Fate::Target)
                .any(|target| state.has(target) && is_due(target))
        };
        if changed.elapsed() > QUIET && (start.elapsed() > PATIENCE || !sites.iter().any(is_due)) {
            return state;
        }
    }
}

/// Whether this is a namespace that its controller has not looked at yet, or not since it became
/// empty.
fn awaits_its_turn(stage: &Stage, site: &Site, target: &Value, state: &State) -> bool {
    let is_content = |part: &Value| namespace_of(part) == name_of(target) && state.has(part);
    let is_examined = || {
        stage
            .plane
            .api()
            .get(target)
            .is_some_and(|now| now["status"]["conditions"].is_array())
    };
    target["kind"] == "Namespace"
        && !(site.with_fate(Fate::Doomed).any(is_content) && is_examined())
}
