//! A working controller that does not go on with a deletion, because of a pause or of another state
//! that the catalogue describes.

use crate::api::{Name, Obj, Time};
use crate::catalogue::{Halt, HaltCause};
use crate::causes::{Code, Remedy};
use crate::change::Command;
use crate::text::fill_in;

/// The mark on an object that tells its controller to leave it alone.
pub enum Pause {
    Annotation(String),
    Label(String),
    Spec(&'static str),
}

impl Pause {
    pub(super) fn mark_and_resume(&self, blocked: &Obj) -> (String, Command) {
        match self {
            Self::Annotation(key) => (
                format!("the annotation {key}"),
                Command::on("annotate", blocked, &[&format!("{key}-")]),
            ),
            Self::Label(key) => (
                format!("the label {key}"),
                Command::on("label", blocked, &[&format!("{key}-")]),
            ),
            Self::Spec(field) => {
                let patch = serde_json::json!({"spec": {*field: false}}).to_string();
                (
                    format!("spec.{field}"),
                    Command::on("patch", blocked, &["--type=merge", "-p", &patch]),
                )
            }
        }
    }
}

/// One of the catalogue's halts, as it was found.
pub struct Halted {
    pub halt: &'static Halt,
    /// The object that holds the controller up, which may be the blocked one.
    pub object: Obj,
    /// The key and the value of the annotation that the halt looks for.
    pub annotation: Option<(Name, String)>,
    pub now: Time,
}

impl Halted {
    pub(super) fn code(&self) -> Code {
        match self.halt.cause {
            HaltCause::Paused => Code::ControllerPaused,
            HaltCause::PrerequisiteMissing => Code::PrerequisiteMissing,
            HaltCause::NotFinishing => Code::ControllerNotFinishing,
        }
    }

    /// Completes "the controller for FINALIZER …".
    pub(super) fn predicate(&self) -> String {
        self.filled_in(&self.halt.because)
    }

    /// An annotation of a deletion hook has its owner's name as the value.
    pub(super) fn evidence(&self) -> Option<String> {
        let (key, value) = self
            .annotation
            .as_ref()
            .filter(|(_, value)| !value.is_empty())?;
        Some(format!(
            "the annotation {key} says: {}",
            crate::text::clip(value, 100)
        ))
    }

    /// Whether the command changes something, and so lets the deletion go on.
    pub(super) fn command_ends_it(&self) -> bool {
        let verb = self.halt.command.first().map(String::as_str);
        matches!(verb, Some("annotate" | "label" | "patch"))
    }

    pub(super) fn remedy(&self, blocked: &Obj) -> Remedy {
        let advice = self.filled_in(&self.halt.advice);
        let words: Vec<String> = self
            .halt
            .command
            .iter()
            .map(|word| self.filled_in(word))
            .collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        // The time in such a command has to be later than a deletion that is yet to come.
        let is_too_early = blocked.deletion.is_none()
            && self.halt.command.iter().any(|word| word.contains("{now}"));
        let remedy = match words.split_first().filter(|_| !is_too_early) {
            Some((verb, rest)) => Remedy::manual(advice, Command::on(verb, &self.object, rest)),
            None => Remedy::advice(advice),
        };
        match &self.halt.risk {
            Some(risk) => remedy.losing(risk),
            None => remedy,
        }
    }

    fn filled_in(&self, template: &str) -> String {
        let key = self.annotation.as_ref().map_or("", |(key, _)| key);
        let values = [
            ("{object}", &*self.object.to_string()),
            ("{key}", key),
            ("{now}", &self.now.to_string()),
        ];
        fill_in(template, &values)
    }
}
