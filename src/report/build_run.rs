//! From the log of a fix or a teardown to the wire's types.

use super::build::{Builder, level, loss_kind, stage_summary};
use super::build_leftovers::external;
use super::wire;
use crate::analysis::{Loss, Remainder};
use crate::api::Obj;
use crate::catalogue;
use crate::change::Change;
use crate::execute::{LoggedStep, RunLog, StepStatus};
use crate::plan::{Approval, StepKind};

impl Builder<'_> {
    pub fn fix(&self, log: &RunLog) -> wire::FixReport {
        let approval = &log.approval;
        let journal = log.journal.as_ref();
        let results = approval
            .losses
            .keys()
            .filter(|object| !approval.targets.contains(*object));
        let open_ended = approval
            .open_ended
            .iter()
            .map(|(object, finalizer)| self.note(object, finalizer.to_string()));
        let remote = approval
            .remote_losses
            .iter()
            .map(|((context, object), loss)| wire::ImpactItem {
                object: self.elsewhere(context).object(object),
                loses: loss_kind(*loss),
                goes: wire::LossCertainty::Possibly,
                target: false,
            });
        wire::FixReport {
            hash: approval.hash.clone(),
            context: log.context.clone(),
            server: log.server.clone(),
            dry_run: log.dry_run,
            steps: log
                .entries
                .iter()
                .map(|entry| self.step(approval, entry))
                .collect(),
            stages: log
                .stages
                .iter()
                .zip(1..)
                .map(|(purpose, number)| stage_summary(*purpose, deleted_in(log, number)))
                .collect(),
            also_deleted: results
                .map(|object| self.object(object))
                .chain(remote.clone().map(|item| item.object))
                .collect(),
            impact: approval
                .losses
                .iter()
                .map(|(object, loss)| self.loss(approval, object, *loss))
                .chain(remote)
                .collect(),
            may_destroy_more: open_ended.collect(),
            will_stay: self.remainders(&approval.remainders),
            warnings: self.warnings(&log.warnings),
            gaps: self.gaps(&log.gaps),
            journal: journal.map(|(path, _)| path.display().to_string()),
            journal_holds_secrets: journal.is_some_and(|(_, contents)| contents.holds_secrets),
            journal_lacks_secrets: journal.is_some_and(|(_, contents)| contents.lacks_secrets),
            journal_lacks: journal
                .map(|(_, contents)| self.objects(&contents.missing))
                .unwrap_or_default(),
            stopped: log.stopped.clone(),
        }
    }

    pub(super) fn account(&self, log: &RunLog) -> Option<wire::Account> {
        let account = log.account.as_ref()?;
        let skipped = log.done().filter(|step| step.skips_clean_up());
        Some(wire::Account {
            deleted: self.objects(&account.went),
            unfinished: self.objects(&account.unfinished),
            came_back: self.objects(&account.came_back),
            unannounced: self.objects(&account.unannounced),
            skipped_clean_up: skipped
                .map(|step| self.note(&step.action.object, step.loses.clone().unwrap_or_default()))
                .collect(),
            stays_behind: self.remainders(&account.remainders),
            next: log.next.as_ref().map(|command| self.command(command)),
        })
    }

    fn note(&self, object: &Obj, summary: String) -> wire::ObjectNote {
        wire::ObjectNote {
            object: self.object(object),
            summary,
            external: Vec::new(),
        }
    }

    pub(super) fn remainders(&self, remainders: &[Remainder]) -> Vec<wire::ObjectNote> {
        remainders
            .iter()
            .map(|Remainder { object, why }| wire::ObjectNote {
                external: external(catalogue::external_ids(object)),
                ..self.note(object, why.to_string())
            })
            .collect()
    }

    fn loss(&self, approval: &Approval, object: &Obj, loss: Loss) -> wire::ImpactItem {
        wire::ImpactItem {
            object: self.object(object),
            loses: loss_kind(loss),
            goes: if approval.expected.contains(object) {
                wire::LossCertainty::Surely
            } else if approval.left_to_helm.contains(object) {
                wire::LossCertainty::WithUninstall
            } else {
                wire::LossCertainty::Possibly
            },
            target: approval.targets.contains(object),
        }
    }

    fn step(
        &self,
        approval: &Approval,
        LoggedStep {
            step,
            stage,
            status,
            detail,
            reverse,
        }: &LoggedStep,
    ) -> wire::Step {
        let action = &step.action;
        let details = action.details();
        wire::Step {
            stage: *stage,
            only_if_still_held: step.waits_for_stuck_after,
            level: level(step.level),
            action: action.change.name().to_owned(),
            object: self.object(&action.object),
            finalizer: action.removed_finalizer().map(str::to_owned),
            summary: details.summary,
            command: details
                .edit
                .command(&action.object)
                .map(|command| self.command(&command)),
            loses: step.loses.clone(),
            outcome: match status {
                StepStatus::Planned => wire::StepOutcome::Planned,
                StepStatus::NeedsFlags => wire::StepOutcome::NeedsFlags,
                StepStatus::Done => wire::StepOutcome::Done,
                StepStatus::Failed => wire::StepOutcome::Failed,
                StepStatus::Skipped => wire::StepOutcome::Skipped,
            },
            detail: detail.clone(),
            reverse: reverse.as_ref().map(|command| self.command(command)),
            is_delete: matches!(action.change, Change::Delete(_) | Change::Uninstall(_)),
            was_in_plan: approval.has_step(step),
        }
    }
}

/// The objects of a teardown's own deletes in the stage with this number.
fn deleted_in(log: &RunLog, stage: usize) -> impl Iterator<Item = &Obj> {
    let steps = log
        .entries
        .iter()
        .filter(move |entry| entry.stage == Some(stage))
        .map(|entry| &entry.step);
    steps
        .filter(|step| step.kind == StepKind::Delete)
        .map(|step| &step.action.object)
}
