//! The text report of `--contexts`: a row for each cluster that has something to report, and then
//! each cause once.
//!
//! ```text
//! 3 objects are stuck in 2 of 3 clusters. 1 cluster gave no answer.
//!
//! CLUSTER    ANSWER   OBJECTS  AGE     CAUSES
//! prod-asia  UNKNOWN  <none>   <none>  <none>
//! prod-eu    stuck    2        3h      [1] controller-missing
//! prod-us    stuck    1        5m      [1] controller-missing
//! ```

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::groups::{CauseGroup, GroupKey, key};
use super::page::{FAINT, PLAIN, Page, STRONG};
use super::room::Room;
use super::{Sources, causes, leftovers, losses, small_print, table};
use crate::analysis::Exit;
use crate::api::Span;
use crate::report::wire::{ClusterAnswer, Level, Report, ReportMode, State};
use crate::text::{count, inert, some_of};

const NONE: &str = "<none>";
const MOST_COMMANDS: usize = 3;
const MOST_CLEAR: usize = 12;

fn has(cluster: &ClusterAnswer, exit: Exit) -> bool {
    cluster.exit_code == exit as u8
}

pub fn headline(report: &Report) -> String {
    let clusters = &report.clusters;
    let silent = clusters
        .iter()
        .filter(|cluster| cluster.time.is_none())
        .count();
    let answered = count(clusters.len() - silent, "cluster");
    let failing = clusters
        .iter()
        .filter(|cluster| has(cluster, Exit::Stuck))
        .count();
    let among = format!("in {failing} of {}", count(clusters.len(), "cluster"));
    let objects = report
        .targets
        .iter()
        .filter(|target| target.fails())
        .count();
    let doubt = if report.gaps.len() > silent {
        ", as far as could be read"
    } else {
        ""
    };

    let answer = match report.mode {
        _ if silent == clusters.len() => {
            return format!("UNKNOWN: {} gave no answer.", count(silent, "cluster"));
        }
        ReportMode::Leftovers if failing == 0 => format!("No leftovers in {answered}{doubt}"),
        ReportMode::Leftovers => format!(
            "{} {among}",
            count(report.all_leftovers().len(), "leftover")
        ),
        _ if failing > 0 && objects == 0 => format!("There are warnings {among}"),
        ReportMode::Preflight if failing > 0 => format!("A deletion would or may hang {among}"),
        ReportMode::Preflight => format!("Nothing would block a deletion in {answered}{doubt}"),
        _ if objects == 0 => format!("Nothing is stuck in {answered}{doubt}"),
        _ if objects == 1 => format!("1 object is stuck {among}"),
        _ => format!("{objects} objects are stuck {among}"),
    };
    match silent {
        0 => format!("{answer}."),
        _ => format!("{answer}. {} gave no answer.", count(silent, "cluster")),
    }
}

pub(super) fn write(page: &mut Page, sources: &Sources<'_>, room: Room) {
    let (report, groups) = (sources.report, sources.groups.as_slice());
    page.headline(&headline(report));
    draw_table(page, report, groups);
    if report.mode == ReportMode::Leftovers {
        return leftovers::list(page, report);
    }

    causes::write(page, sources, room, false);
    let warnings = small_print::warnings_in_order(report);
    losses::data_at_risk(page, &warnings, report.mode, room.warnings);
    small_print::warnings(page, &warnings, room.warnings);
    small_print::gaps_and_notes(page, report, groups);
    what_to_do(page, report, groups);
}

fn draw_table(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    let is_clear = |cluster: &&ClusterAnswer| has(cluster, Exit::Clear) && cluster.time.is_some();
    let (clear, others): (Vec<_>, Vec<_>) = report.clusters.iter().partition(is_clear);
    let last = if report.mode == ReportMode::Leftovers {
        "CODES"
    } else {
        "CAUSES"
    };
    let mut rows = vec![
        ["CLUSTER", "ANSWER", "OBJECTS", "AGE", last]
            .map(str::to_owned)
            .to_vec(),
    ];
    let numbered = groups
        .iter()
        .map(|group| (key(group.first), group))
        .collect();
    rows.extend(others.iter().map(|cluster| row(report, cluster, &numbered)));

    page.section();
    if !others.is_empty() {
        for (place, line) in table::aligned(rows).iter().enumerate() {
            page.row(&[(line.trim_end(), if place == 0 { FAINT } else { PLAIN })]);
        }
    }
    if !clear.is_empty() {
        let names = some_of(clear.iter().map(|it| &it.context), page.limit(MOST_CLEAR));
        let nothing = if report.mode == ReportMode::Leftovers {
            "No leftovers"
        } else {
            "Nothing is blocked"
        };
        page.say(0, &format!("{nothing} on {names}."));
    }
}

fn row(
    report: &Report,
    cluster: &ClusterAnswer,
    groups: &HashMap<GroupKey<'_>, &CauseGroup<'_>>,
) -> Vec<String> {
    let is_here = |context: &Option<String>| context.as_ref() == Some(&cluster.context);
    let targets = Vec::from_iter(
        report
            .targets
            .iter()
            .filter(|it| is_here(&it.context) && it.fails()),
    );
    let leftovers = Vec::from_iter(
        report
            .all_leftovers()
            .iter()
            .filter(|it| is_here(&it.context)),
    );
    let causes = targets.iter().flat_map(|target| &target.causes);
    let numbered = causes.filter_map(|cause| Some((groups.get(&key(cause))?.number, &cause.code)));
    let codes = BTreeSet::from_iter(numbered)
        .into_iter()
        .map(|(number, code)| format!("[{number}] {code}"));
    let codes: Vec<String> = codes
        .chain(BTreeSet::from_iter(
            leftovers.iter().map(|it| it.code.clone()),
        ))
        .collect();

    let answer = match targets.iter().map(|target| target.state).min() {
        Some(state) => state.to_string(),
        None if !leftovers.is_empty() => "leftovers".to_owned(),
        None if has(cluster, Exit::Stuck) => "warnings".to_owned(),
        None => State::Unknown.to_string().to_uppercase(),
    };
    let or_none = |text: Option<String>| text.unwrap_or_else(|| NONE.to_owned());
    let age = targets
        .iter()
        .filter_map(|target| target.terminating_for)
        .max();
    vec![
        inert(&cluster.context),
        answer,
        or_none(
            cluster
                .time
                .as_ref()
                .map(|_| (targets.len() + leftovers.len()).to_string()),
        ),
        or_none(age.map(|seconds| Span(seconds).to_string())),
        or_none((!codes.is_empty()).then(|| some_of(&codes, 2))),
    ]
}

/// A fix is for one cluster, and so is the list of precautions that goes before it.
fn what_to_do(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    let failing = report
        .clusters
        .iter()
        .filter(|cluster| has(cluster, Exit::Stuck));
    let commands: Vec<&String> = failing
        .filter_map(|cluster| cluster.command.as_ref())
        .collect();
    page.section();
    for group in groups.iter().take(page.limit(causes::MOST_CAUSES)) {
        if let Some(remedy) = group
            .first
            .remedies
            .iter()
            .find(|it| it.level != Level::Override)
        {
            page.say(0, &format!("For {}, {}.", group.mark(), remedy.summary));
        }
    }
    if !commands.is_empty() {
        page.prose(
            0,
            &[(
                "Each cluster's own report has the commands, and their risks:",
                STRONG,
            )],
        );
    }
    let shown = page.limit(MOST_COMMANDS);
    commands
        .iter()
        .take(shown)
        .for_each(|command| page.command(2, command));
    page.more(2, commands.len(), shown, "cluster");
}
