//! The leftovers as CSV, with one row for each.

use super::wire::{LeftoverItem, Report};
use crate::text::inert;

/// Scripts rely on the order, so a new column goes last.
const HEADER: [&str; 12] = [
    "code",
    "apiVersion",
    "kind",
    "namespace",
    "name",
    "certainty",
    "id",
    "external",
    "summary",
    "command",
    "loses",
    "context",
];

pub fn render(report: &Report) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER)?;
    for leftover in report.all_leftovers() {
        let LeftoverItem {
            code,
            object,
            certainty,
            summary,
            external,
            remedies,
            ..
        } = leftover;
        let ids: Vec<String> = external.iter().map(ToString::to_string).collect();
        let remedy = remedies.first();
        let row: [&str; HEADER.len()] = [
            code,
            &object.api_version,
            &object.kind,
            object.namespace.as_deref().unwrap_or_default(),
            &object.name,
            certainty,
            external.first().map_or("", |id| &id.value),
            &ids.join("; "),
            summary,
            remedy
                .and_then(|remedy| remedy.command.as_deref())
                .unwrap_or_default(),
            remedy
                .and_then(|remedy| remedy.loses.as_deref())
                .unwrap_or_default(),
            object
                .context
                .as_ref()
                .or(report.context.as_ref())
                .map_or("", String::as_str),
        ];
        writer.write_record(row.map(as_text))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Puts an apostrophe before what a spreadsheet would run as a formula, or turn into a number, a
/// date or a truth value. It would round a long ID, and drop leading zeros.
fn as_text(cell: &str) -> String {
    let cell = inert(cell);
    let bare = cell.trim();
    let is_formula = bare.starts_with(['=', '+', '-', '@']);
    let is_number_or_date = bare.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && bare
            .chars()
            .all(|letter| letter.is_ascii_digit() || " .,:/-+%eE".contains(letter))
        && bare.parse::<std::net::IpAddr>().is_err();
    let is_truth = ["true", "false"]
        .iter()
        .any(|word| bare.eq_ignore_ascii_case(word));
    if is_formula || is_number_or_date || is_truth {
        format!("'{cell}")
    } else {
        cell
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_change_gets_an_apostrophe() {
        for cell in [
            "=1+1",
            " @SUM(A1)",
            "-2",
            "+x",
            "007",
            "12e4567",
            "2026-01-02",
            "TRUE",
        ] {
            assert_eq!(as_text(cell), format!("'{cell}"));
        }
        for cell in ["vol-0a1b", "10.0.0.1", "1st", ""] {
            assert_eq!(as_text(cell), cell);
        }
        assert_eq!(as_text("\t=1\r"), "\\t=1\\r");
    }
}
