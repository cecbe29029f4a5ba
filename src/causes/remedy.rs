//! What can be done about a cause, and at which level.

use crate::api::Obj;
use crate::change::{Action, Command};

/// What `--fix` needs in order to apply a remedy. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    /// `--fix` alone. It skips no clean-up, and deletes only what was already being deleted.
    Safe,
    /// `--fix --force`.
    Force,
    /// `--fix --force --finalizer NAME`: the last resort.
    Override,
    /// No flag makes `--fix` do it.
    Manual,
}

#[derive(Clone, Debug)]
pub struct Remedy {
    pub level: Level,
    /// An order, such as "scale the controller up".
    pub summary: String,
    /// What can be lost, as a whole clause. The report prints it after "Risk:".
    pub loses: Option<String>,
    /// What `--fix` does for it; nothing at the manual level.
    pub actions: Vec<Action>,
    /// Writes that do at once what a controller that is backing off would do later.
    pub wake: Vec<Action>,
    /// Whether it has to be done after the remedy before it, and is no alternative to that.
    pub is_next_step: bool,
    manual_command: Option<Command>,
}

impl Remedy {
    pub fn new(level: Level, summary: impl Into<String>, actions: Vec<Action>) -> Self {
        Self {
            level,
            summary: summary.into(),
            loses: None,
            actions,
            wake: Vec::new(),
            is_next_step: false,
            manual_command: None,
        }
    }

    /// A remedy that the reader carries out with this command.
    pub fn manual(summary: impl Into<String>, command: Command) -> Self {
        Self {
            manual_command: Some(command),
            ..Self::advice(summary)
        }
    }

    /// A remedy for which there is no command.
    pub fn advice(summary: impl Into<String>) -> Self {
        Self::new(Level::Manual, summary, Vec::new())
    }

    pub fn losing(self, loss: impl Into<String>) -> Self {
        Self {
            loses: Some(loss.into()),
            ..self
        }
    }

    /// The same advice with no command, since that would delete this object, which must stay.
    pub fn forbidden_by(self, spared: &Obj) -> Self {
        let summary = format!(
            "you would have to {}. But that takes {spared}, which must stay",
            self.summary
        );
        Self {
            is_next_step: self.is_next_step,
            ..Self::advice(summary)
        }
    }

    pub fn for_afterwards(self) -> Self {
        Self {
            is_next_step: true,
            ..self
        }
    }

    pub fn waking(self, wake: &[Action]) -> Self {
        Self {
            wake: wake.to_vec(),
            ..self
        }
    }

    /// How to apply it by hand. `None` where that would leave something to undo.
    pub fn command(&self) -> Option<Command> {
        let commands = self
            .actions
            .iter()
            .map(|action| action.details().edit.command(&action.object));
        self.manual_command.clone().or_else(|| {
            commands
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(Command::and)
        })
    }
}
