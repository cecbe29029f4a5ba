//! Many stuck objects at a glance: one row for each cause.

use std::collections::BTreeSet;

use comfy_table::{Table, presets};
use unicode_width::UnicodeWidthStr;

use super::causes::MOST_CAUSES;
use super::groups::CauseGroup;
use super::page::{FAINT, PLAIN, Page};
use crate::api::Span;
use crate::report::wire::Level;
use crate::text::inert;

const MOST_ROWS: usize = 12;
const NONE: &str = "<none>";
const HEADER: [&str; 5] = ["", "CAUSE", "AGE", "OBJECTS", "NAMESPACES"];
const WIDE_HEADER: [&str; 3] = ["FIX", "FINALIZER", "CONTROLLER"];

pub fn draw(page: &mut Page, groups: &[CauseGroup<'_>]) {
    let wide = page.style.wide;
    let shown = if wide {
        usize::MAX
    } else {
        page.limit(MOST_ROWS)
    };
    let header = HEADER.iter().chain(WIDE_HEADER.iter().filter(|_| wide));
    let mut rows: Vec<Vec<String>> = vec![header.map(ToString::to_string).collect()];
    rows.extend(groups.iter().take(shown).map(|group| row(group, wide)));
    let example = |group: &CauseGroup<'_>| {
        group
            .blocked
            .first()
            .map(|object| inert(&object.label))
            .unwrap_or_default()
    };
    let examples = ["SUCH AS".to_owned()]
        .into_iter()
        .chain(groups.iter().map(example));
    let lines: Vec<(String, String)> = aligned(rows).into_iter().zip(examples).collect();

    // A name is never cut or broken. The causes that are explained below the table name their
    // objects there.
    let fits = |(line, example): &(String, String)| {
        page.style
            .width
            .is_none_or(|width| line.width() + example.width() <= width)
    };
    let has_examples = wide || lines.iter().all(fits);
    for (index, (line, example)) in lines.iter().enumerate() {
        let style = if index == 0 { FAINT } else { PLAIN };
        if has_examples {
            page.row(&[(line, style), (example, style)]);
        } else {
            page.row(&[(line.trim_end(), style)]);
            if index > page.limit(MOST_CAUSES) {
                page.prose(5, &[(example, FAINT)]);
            }
        }
    }
    page.more(0, groups.len(), shown, "cause");
}

fn row(group: &CauseGroup<'_>, wide: bool) -> Vec<String> {
    let cause = group.first;
    let namespaces: BTreeSet<&str> = group
        .blocked
        .iter()
        .filter_map(|object| object.own_namespace())
        .collect();
    let age = group
        .age
        .map_or(NONE.to_owned(), |seconds| Span(seconds).to_string());
    let mut cells = vec![
        group.mark(),
        cause.code.clone(),
        age,
        group.blocked.len().to_string(),
        namespaces.len().to_string(),
    ];
    if wide {
        let fix = match cause.remedies.iter().map(|remedy| remedy.level).min() {
            Some(Level::Safe) => "--fix",
            Some(Level::Force) => "--fix --force",
            Some(Level::Override | Level::Manual) | None => "by hand",
        };
        let controller = cause
            .controller
            .as_ref()
            .map(|controller| controller.label.as_str());
        cells.extend(
            [
                fix,
                cause.finalizer.as_deref().unwrap_or(NONE),
                controller.unwrap_or(NONE),
            ]
            .map(inert),
        );
    }
    cells
}

/// Lines of equal width.
pub fn aligned(rows: Vec<Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().collect()
}
