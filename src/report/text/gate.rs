//! The headline for a chart or a change as a whole.

use super::headline::reservation;
use crate::causes::Removal;
use crate::report::wire::{Report, State};
use crate::text::count;

/// `of_objects` is the headline that the targets would have by themselves. `None` for a plain
/// delete, for which that is the headline.
pub fn headline(
    report: &Report,
    on_cluster: &str,
    of_objects: impl Fn() -> String,
) -> Option<String> {
    let objects = count(report.targets.len(), "object");
    let subject = match report.removal {
        Removal::Delete => return None,
        Removal::Uninstall => "Uninstalling the chart".to_owned(),
        Removal::Prune | Removal::Upgrade if report.targets.is_empty() => {
            return Some(format!("The change deletes nothing{on_cluster}."));
        }
        Removal::Prune | Removal::Upgrade => {
            format!("The change deletes {objects}{on_cluster}, and that")
        }
    };
    let counted = report.targets.iter().filter(|target| !target.ignored);
    Some(match counted.map(|target| target.state).min() {
        Some(State::WouldHang) => format!("{subject} would hang. {}", of_objects()),
        Some(State::MayHang) => format!("{subject} may hang. {}", of_objects()),
        Some(State::Unknown) => format!("{subject} has an UNKNOWN outcome. {}", of_objects()),
        _ => format!("{subject} would finish{}.", reservation(report)),
    })
}
