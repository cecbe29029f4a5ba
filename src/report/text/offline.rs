//! How to get at what the files or the kubeconfig lack, and where a snapshot came from.

use super::groups::CauseGroup;
use super::page::{FAINT, Page};
use crate::report::wire::Report;
use crate::snapshot::Source;

const MOST_COMMANDS: usize = 2;

pub fn describe(page: &mut Page, report: &Report, groups: &[CauseGroup<'_>]) {
    let is_a_remedy = |command: &&String| {
        groups
            .iter()
            .flat_map(|group| &group.first.remedies)
            .any(|remedy| remedy.command.as_ref() == Some(command))
    };
    if let Some(command) = report
        .command_for_gaps
        .as_ref()
        .filter(|command| !is_a_remedy(command))
    {
        page.say(0, "To see more, add the output of this to --from:");
        page.command(2, command);
    }
    let of_other_clusters = report.gaps.iter().filter(|gap| gap.is_of_other_cluster);
    let commands: Vec<&String> = of_other_clusters
        .filter_map(|gap| gap.command.as_ref())
        .collect();
    if !commands.is_empty() {
        page.say(
            0,
            "To ask that cluster yourself, put its context in place of CONTEXT:",
        );
    }
    let shown = page.limit(MOST_COMMANDS);
    commands
        .iter()
        .take(shown)
        .for_each(|command| page.command(2, command));
    page.more(2, commands.len(), shown, "command");

    if report.source == Source::Saved {
        let parts = [
            ("in the context", &report.context),
            ("from", &report.server),
            ("as", &report.user),
        ];
        let known = parts
            .into_iter()
            .filter_map(|(words, name)| Some(format!(" {words} {}", name.as_ref()?)));
        page.prose(
            0,
            &[(
                &format!(
                    "Note: this snapshot was taken at {}{}",
                    report.time,
                    known.collect::<String>()
                ),
                FAINT,
            )],
        );
    }
}
