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
        let repair = match progress {
            HookProgress::Absent => Remedy::manual(
                "uninstall again, which reruns the hook and prints its error",
                self.uninstall.clone(),
            ),
            HookProgress::CannotRun => Remedy::manual(
                "fix what stops the hook, then run helm uninstall again",
                Command::on("describe", hook, &[]),
            ),
            HookProgress::Unfinished | HookProgress::Failed => Remedy::manual(
                "find out what stops the hook, then run helm uninstall again",
                Command::on("logs", hook, &["--tail=100"]),
            ),
        };
        let skip = Remedy::manual(
            "uninstall with --no-hooks",
            self.uninstall_without_hooks.clone(),
        )
        .losing("no delete hook runs, so their backups and clean-ups are skipped");
        Explanation::new(format!(
            "the {} hook of the Helm release {release} {state}",
            events.join(" and ")
        ))
        .because(format!(
            "Helm started it {age} ago, and goes no further until it succeeds"
        ))
        .remedy(repair)
        .remedy(skip)
    }
}
