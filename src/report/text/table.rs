//! Many stuck objects at a glance: one row for each cause.

use std::collections::BTreeSet;

use comfy_table::{Table, presets};
use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::groups::{CauseGroup, key};
use super::page::{FAINT, PLAIN, Page};
use crate::api::Span;
use crate::report::wire::{Level, Report};
use crate::text::inert;

const MOST_ROWS: usize = 12;
const NONE: &str = "<none>";

pub fn draw(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    let shown = if page.look.wide {
        usize::MAX
    } else {
        page.limit(MOST_ROWS)
    };
    let mut rows = vec![
        ["", "CAUSE", "FIX", "OBJECTS", "NAMESPACES"]
            .map(str::to_owned)
            .to_vec(),
    ];
    rows.extend(
        (1..)
            .zip(groups)
            .take(shown)
            .map(|(number, group)| row(number, group)),
    );
    if page.look.wide {
        let ages = ages(report);
        let details = groups.iter().map(|CauseGroup { first, .. }| {
            let age = ages
                .get(&key(first))
                .map(|seconds| Span(*seconds).to_string());
            let controller = first
                .controller
                .as_ref()
                .map(|controller| controller.label.clone());
            [age, first.finalizer.clone(), controller]
                .map(|cell| inert(cell.as_deref().unwrap_or(NONE)))
        });
        let header = ["AGE", "FINALIZER", "CONTROLLER"].map(str::to_owned);
        rows.iter_mut()
            .zip([header].into_iter().chain(details))
            .for_each(|(row, cells)| row.extend(cells));
    }
    let examples = groups.iter().map(|group| {
        group
            .held
            .first()
            .map(|object| inert(&object.label))
            .unwrap_or_default()
    });
    let lines: Vec<(String, String)> = aligned(rows)
        .zip(["SUCH AS".to_owned()].into_iter().chain(examples))
        .collect();

    // A name is never broken. If one does not fit its row, each gets a line of its own.
    let fits = |(line, example): &(String, String)| {
        page.look.wide
            || page
                .look
                .width
                .is_none_or(|width| line.width() + example.width() <= width)
    };
    let all_fit = lines.iter().all(fits);
    for (index, (line, example)) in lines.iter().enumerate() {
        let style = if index == 0 { FAINT } else { PLAIN };
        if all_fit {
            page.row(&[(line, style), (example, style)]);
        } else {
            page.row(&[(line.trim_end(), style)]);
            if index > 0 {
                page.prose(7, &[(example, FAINT)]);
            }
        }
    }
    page.more(0, groups.len(), shown, "cause");
}

fn row(number: usize, group: &CauseGroup<'_>) -> Vec<String> {
    let namespaces: BTreeSet<_> = group
        .held
        .iter()
        .filter_map(|object| object.own_namespace())
        .collect();
    let fix = match group.first.remedies.iter().map(|remedy| remedy.level).min() {
        Some(Level::Safe) => "--fix",
        Some(Level::Force) => "--fix --force",
        Some(Level::Override | Level::Manual) | None => "by hand",
    };
    let (objects, namespaces) = (group.held.len().to_string(), namespaces.len().to_string());
    vec![
        format!("[{number}]"),
        group.first.code.clone(),
        fix.to_owned(),
        objects,
        namespaces,
    ]
}

/// For each cause, the age of the oldest deletion that it holds.
fn ages(report: &Report) -> HashMap<super::groups::GroupKey<'_>, i64> {
    let mut ages = HashMap::default();
    for (target, age) in report
        .targets
        .iter()
        .filter_map(|target| Some((target, target.terminating_for?)))
    {
        for cause in &target.causes {
            let oldest = ages.entry(key(cause)).or_insert(age);
            *oldest = age.max(*oldest);
        }
    }
    ages
}

/// Lines of equal width.
fn aligned(rows: Vec<Vec<String>>) -> impl Iterator<Item = String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().collect::<Vec<_>>().into_iter()
}
