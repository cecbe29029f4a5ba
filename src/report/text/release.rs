//! What the text report says of a Helm release as a whole.

use super::headline::reservation;
use super::page::Page;
use crate::analysis::ReleaseStatus;
use crate::report::wire::{Release, Report, ReportMode, State};
use crate::text::some_of;

/// `of_objects` is the headline that the targets would have by themselves.
pub fn headline(report: &Report, release: &Release, on_cluster: &str, of_objects: &str) -> String {
    let subject = format!(
        "Helm release {} in {}{on_cluster}",
        release.name, release.namespace
    );
    let reservation = reservation(report);
    let is_untouched = report
        .targets
        .iter()
        .all(|target| target.state == State::Live);
    let is_ready_for_helm = report
        .teardown
        .as_ref()
        .is_some_and(|teardown| teardown.next.is_some());
    let status = match &release.standing {
        ReleaseStatus::NotFound if report.targets.is_empty() => {
            return format!("There is no {subject}{reservation}.");
        }
        ReleaseStatus::Installed(_) | ReleaseStatus::Uninstalling
            if report.mode == ReportMode::Preflight =>
        {
            let worst = report
                .targets
                .iter()
                .filter(|target| !target.ignored)
                .map(|target| target.state)
                .min();
            return match worst {
                Some(State::WouldHang) => {
                    format!("Uninstalling the {subject} would hang. {of_objects}")
                }
                Some(State::MayHang) => {
                    format!("Uninstalling the {subject} may hang. {of_objects}")
                }
                Some(State::Unknown) => {
                    format!("UNKNOWN whether uninstalling the {subject} would hang. {of_objects}")
                }
                _ => format!("Deleting the objects of the {subject} would finish{reservation}."),
            };
        }
        _ if is_ready_for_helm && report.fix.as_ref().is_some_and(|fix| fix.dry_run) => {
            return format!("After this plan, nothing would block the uninstall of the {subject}.");
        }
        _ if is_ready_for_helm => {
            return format!("Nothing will block the uninstall of the {subject}.");
        }
        ReleaseStatus::Installed(_) | ReleaseStatus::Uninstalling
            if report.mode == ReportMode::Teardown =>
        {
            format!("Do not uninstall the {subject} yet.")
        }
        ReleaseStatus::Installed(status) if is_untouched => {
            return format!("The {subject} is not being uninstalled: its status is {status}.");
        }
        ReleaseStatus::Uninstalling if release.awaits_hook && is_none_terminating(report) => {
            return format!("The {subject} is being uninstalled, and waits for a hook.");
        }
        ReleaseStatus::Installed(status) => format!("The {subject} has the status {status}."),
        ReleaseStatus::Uninstalling => format!("The {subject} is being uninstalled."),
        ReleaseStatus::Uninstalled => format!("The {subject} is uninstalled."),
        ReleaseStatus::Forgotten | ReleaseStatus::NotFound => {
            format!("No record is left of the {subject}.")
        }
        ReleaseStatus::Unknown => format!("The status of the {subject} could not be read."),
    };
    if report.targets.is_empty() {
        format!("{status} Nothing of it is left to delete{reservation}.")
    } else {
        format!("{status} {of_objects}")
    }
}

fn is_none_terminating(report: &Report) -> bool {
    report
        .targets
        .iter()
        .all(|target| target.terminating_for.is_none())
}

pub fn describe(page: &mut Page, report: &Report) {
    if report.releases.is_empty() {
        return;
    }
    page.paragraph();
    // The headline tells of a release that is the only target.
    for release in report
        .releases
        .iter()
        .filter(|_| report.release.is_none() && report.teardown.is_none())
    {
        let Release {
            name,
            namespace,
            status,
            ..
        } = release;
        page.say(
            0,
            &format!("The Helm release {name} in {namespace} has the status {status}."),
        );
    }
    let kept = report.releases.iter().flat_map(|release| &release.kept);
    let kept = some_of(kept.map(|object| &object.label), page.limit(5));
    if !kept.is_empty() && report.teardown.is_none() && report.stays_behind.is_none() {
        page.say(
            0,
            &format!("Kept, as helm.sh/resource-policy asks: {kept}."),
        );
    }
}

/// The `helm uninstall` to run again, if the next move is Helm's: it has begun, and no deletion is
/// under way.
pub fn unfinished_uninstall(report: &Report) -> Option<&str> {
    let is_due = |release: &&Release| {
        release.standing == ReleaseStatus::Uninstalling && !release.awaits_hook
    };
    let release = report.releases.iter().find(is_due)?;
    (report.mode == ReportMode::Diagnosis && is_none_terminating(report))
        .then_some(&release.uninstall)
}
