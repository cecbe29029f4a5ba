//! A hook that `helm uninstall` waits for.

use crate::api::{Name, Obj, Span};
use crate::causes::{Code, Explanation, Fault, Remedy};
use crate::change::Command;

/// The object at fault is the hook's Job or Pod.
pub struct HookFault {
    pub release: Name,
    pub events: Vec<Name>,
    pub progress: HookProgress,
    pub age: Span,
    /// Whether the next uninstall would meet this object, as Helm does not delete it first.
    pub is_in_the_way: bool,
    pub uninstall: Command,
    pub uninstall_without_hooks: Command,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HookProgress {
    Unfinished,
    CannotRun,
    Failed,
    /// Helm could not create the hook's object, or deleted it when it failed.
    Absent,
}

impl Fault for HookFault {
    fn code(&self) -> Code {
        Code::HookNotFinishing
    }

    fn explain(&self, hook: &Obj) -> Explanation {
        let Self {
            release,
            events,
            progress,
            age,
            ..
        } = self;
        let state = match progress {
            HookProgress::Unfinished => "has not finished",
            HookProgress::CannotRun => "cannot run",
            HookProgress::Failed => "has failed",
            HookProgress::Absent => "is gone, and may not have succeeded",
        };
        let then = if self.is_in_the_way {
            ""
        } else {
            ", then run helm uninstall again"
        };
        let repair = match progress {
            HookProgress::Absent => Remedy::manual(
                "uninstall again, which reruns the hook and prints its error",
                self.uninstall.clone(),
            ),
            HookProgress::CannotRun => Remedy::manual(
                format!("fix what stops the hook{then}"),
                Command::on("describe", hook, &[]),
            ),
            HookProgress::Unfinished | HookProgress::Failed => Remedy::manual(
                format!("find out what stops the hook{then}"),
                Command::on("logs", hook, &["--tail=100"]),
            ),
        };
        let clear_the_way = self
            .is_in_the_way
            .then(|| delete_old_hook(hook).for_afterwards());
        Explanation::new(format!(
            "the {} hook of the Helm release {release} {state}",
            events.join(" and ")
        ))
        .because(format!(
            "Helm started it {age} ago, and goes no further until it succeeds"
        ))
        .remedy(repair)
        .remedy(clear_the_way)
        .remedy(skip_hooks(&self.uninstall_without_hooks))
    }

    fn deleted_by_hand(&self, hook: &Obj) -> Option<Obj> {
        self.is_in_the_way.then(|| hook.clone())
    }
}

/// For a hook whose delete policy lacks `before-hook-creation`. Helm 3 fails to create it a second
/// time, and Helm 4 takes the old run's result for the new one's.
pub(super) fn delete_old_hook(hook: &Obj) -> Remedy {
    Remedy::manual(
        "delete the old hook, which Helm does not replace, and run helm uninstall",
        Command::on("delete", hook, &["--ignore-not-found"]),
    )
    .losing("a hook that still runs is stopped, and its log is lost")
}

pub(super) fn skip_hooks(uninstall_without_hooks: &Command) -> Remedy {
    Remedy::manual("uninstall with --no-hooks", uninstall_without_hooks.clone())
        .losing("no delete hook runs, so their backups and clean-ups are skipped")
}
