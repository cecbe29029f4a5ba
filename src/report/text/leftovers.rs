//! The text report of `--leftovers`.
//!
//! ```text
//! 1 leftover on prod.
//!
//! volume-released
//!   persistentvolume/pv-1: its PVC data in shop is gone, and the reclaim policy Retain keeps …
//!     volume handle: vol-0a1b
//!   Have the driver destroy the disk, if nobody needs its data:
//!     kubectl patch …
//!     Risk: the data on the disk is destroyed.
//! ```

use super::headline::reservation;
use super::page::{CAUTION, FAINT, PLAIN, Page, STRONG};
use super::small_print;
use crate::causes::Certainty;
use crate::change::Command;
use crate::report::wire::{LeftoverItem, Remedy, Report};
use crate::text::{capitalised, count};

const MOST_OF_A_CODE: usize = 10;

pub fn headline(report: &Report, on_cluster: &str) -> String {
    let place = report
        .only_namespace()
        .map(|name| format!(" in namespace {name}"));
    let place = place.unwrap_or_default() + on_cluster;
    match report.all_leftovers().len() {
        0 => format!("No leftovers{place}{}.", reservation(report)),
        number => format!("{}{place}.", count(number, "leftover")),
    }
}

pub fn write(page: &mut Page, report: &Report) {
    page.headline(&super::headline(report));
    list(page, report);
}

pub fn list(page: &mut Page, report: &Report) {
    let most = if page.style.wide {
        usize::MAX
    } else {
        page.limit(MOST_OF_A_CODE)
    };
    for alike in report
        .all_leftovers()
        .chunk_by(|one, next| one.code == next.code)
    {
        let shown = &alike[..alike.len().min(most)];
        page.section();
        page.prose(0, &[(&alike[0].code, STRONG)]);
        for leftover in shown {
            describe(page, leftover);
        }
        page.more(2, alike.len(), most, "object");
        remedies(page, shown, &report.connection_flags);
    }
    small_print::gaps_and_notes(page, report, &[]);
}

fn describe(page: &mut Page, leftover: &LeftoverItem) {
    let is_certain = leftover.certainty == Certainty::Certain.to_string();
    let doubt = if is_certain { "" } else { " (likely)" };
    page.say(
        2,
        &format!("{}{doubt}: {}", leftover.object.label, leftover.summary),
    );
    for id in &leftover.external {
        page.row(&[("    ", PLAIN), (&id.to_string(), PLAIN)]);
    }
    if page.style.everything {
        for line in &leftover.evidence {
            page.prose(4, &[(&format!("- {line}"), FAINT)]);
        }
    }
}

/// Each remedy once, with as few commands as do it for all these objects.
fn remedies(page: &mut Page, leftovers: &[LeftoverItem], connection_flags: &[String]) {
    let mut groups: Vec<(usize, &Remedy, Vec<&Command>)> = Vec::new();
    for (rank, remedy) in leftovers
        .iter()
        .flat_map(|it| it.remedies.iter().enumerate())
    {
        let is_alike =
            |other: &Remedy| (&other.summary, &other.loses) == (&remedy.summary, &remedy.loses);
        match groups.iter_mut().find(|(_, other, _)| is_alike(other)) {
            Some((least_rank, _, commands)) => {
                *least_rank = rank.min(*least_rank);
                commands.extend(&remedy.command_words);
            }
            None => groups.push((rank, remedy, remedy.command_words.iter().collect())),
        }
    }
    for (rank, remedy, commands) in groups {
        let advice = match rank {
            0 => capitalised(&remedy.summary),
            _ => format!("Or {}", remedy.summary),
        };
        page.say(
            2,
            &format!("{advice}{}", if commands.is_empty() { "." } else { ":" }),
        );
        for command in Command::merged(commands) {
            page.command(4, &command.render(connection_flags));
        }
        if let Some(loss) = &remedy.loses {
            page.prose(4, &[("Risk: ", CAUTION), (&format!("{loss}."), PLAIN)]);
        }
    }
}
