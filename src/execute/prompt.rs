//! Asks the person at the terminal to confirm a plan.
//!
//! A plan of safe and forced steps takes `y`. One that deletes a target or overrides a controller
//! asks, for instance, "Type the name shop to go on".

use std::io::{IsTerminal, Write};

use crate::causes::Level;
use crate::plan::{Plan, StepKind};
use crate::text::inert;

/// Whether there is a terminal to show the question on and to read the answer from.
pub fn is_possible() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Returns whether the user agreed. For an override or a teardown the user must type `name`,
/// so that nobody agrees out of habit.
pub async fn ask(plan: &Plan, name: Option<&str>) -> bool {
    let needs_name = plan
        .taken()
        .any(|step| step.level == Level::Override || step.kind == StepKind::Delete);
    let name = name.filter(|_| needs_name).map(inert);
    let question = match &name {
        Some(name) => format!("Type the name {name} to go on:"),
        None => "Proceed? [y/N]".to_owned(),
    };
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
