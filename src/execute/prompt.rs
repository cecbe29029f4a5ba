//! Asking the person at the terminal.
//!
//! A plan of safe and forced steps takes `y`. One that deletes a target or overrides a controller
//! asks, for instance, "Type the name shop to go on".

use std::io::{IsTerminal, Write};

use crate::api::Obj;
use crate::causes::Level;
use crate::plan::{Plan, StepKind};
use crate::text::inert;

pub fn is_possible() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// An override or a teardown takes the target's name, so that it cannot be agreed to by habit.
pub async fn ask(plan: &Plan, targets: &[Obj]) -> bool {
    let name = targets
        .first()
        .filter(|_| {
            plan.taken()
                .any(|step| step.level == Level::Override || step.kind == StepKind::Delete)
        })
        .map(|target| inert(&target.name));
    let question = name.as_ref().map_or_else(
        || "Proceed? [y/N]".to_owned(),
        |name| format!("Type the name {name} to go on:"),
    );
    drop(write!(std::io::stderr(), "{question} "));
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    let Ok(Some(Ok(answer))) = line else {
        return false;
    };
    match name {
        Some(name) => answer.trim() == name,
        None => ["y", "yes"]
            .iter()
            .any(|yes| answer.trim().eq_ignore_ascii_case(yes)),
    }
}
