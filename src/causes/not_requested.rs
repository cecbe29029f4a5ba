//! A target that nobody is deleting.

use crate::api::{Name, Obj, Span};
use crate::causes::{Code, Explanation, Fault, Remedy};
use crate::text::some_of;

/// The object at fault is the target. Nothing is wrong with it.
pub struct NotRequested {
    pub age: Option<Span>,
    /// Whether Events tell of an earlier object of this name.
    pub was_made_anew: bool,
}

impl Fault for NotRequested {
    fn code(&self) -> Code {
        Code::DeletionNotRequested
    }

    fn subject(&self, _: &Obj) -> Name {
        Name::default()
    }

    fn explain(&self, object: &Obj) -> Explanation {
        let age = self.age.map(|age| format!(" {age} ago"));
        let history = if self.was_made_anew {
            Some(format!(
                "it was recreated{}: Events mention an earlier object of this name",
                age.unwrap_or_default()
            ))
        } else {
            age.map(|age| format!("it was created{age}, and has no deletionTimestamp"))
        };
        let managers: std::collections::BTreeSet<&Name> = object
            .managed_fields
            .iter()
            .map(|entry| &entry.manager)
            .collect();
        let explanation = Explanation::new("nobody is deleting it")
            .because_of(history)
            .because_of(
                (!managers.is_empty())
                    .then(|| format!("it is written by {}", some_of(managers, 4))),
            );
        match object.controller().or(object.owners.first()) {
            Some(owner) => {
                let named = format!("{}/{}", owner.kind.to_lowercase(), owner.name);
                let remakes = if owner.controller == Some(true) {
                    ", which recreates it each time it is deleted"
                } else {
                    ""
                };
                explanation
                    .because(format!("it is owned by {named}{remakes}"))
                    .remedy(Remedy::advice(format!("if it should go, delete {named}")))
            }
            None => explanation.remedy(Remedy::advice(
                "if a tool is waiting for it to go, find out why that tool has not deleted it",
            )),
        }
    }
}
