//! Shell completion. It never prompts, and offers nothing when something goes wrong.
//!
//! For `kubectl why-stuck ns/sh<TAB>`, the shell has `kubectl-why_stuck __complete ns/sh` run. The
//! answer is in cobra's protocol: one candidate on each line, and then `:` and a number with
//! directives for the shell.
//!
//! `line` parses the words, `candidates` finds what may come next, and `scripts` has the shell
//! scripts that make the call.

mod candidates;
mod line;
mod scripts;

use std::ffi::OsString;
use std::time::Duration;

use self::candidates::{CompletionWord, Offer};
use self::line::CommandLine;
pub use self::scripts::Shell;
use crate::analysis::Exit;
use crate::text::{inert, steers};

/// The first argument of a request for completions.
pub const VERB: &str = "__complete";
/// How long the user waits after Tab, at most.
const TIMEOUT: Duration = Duration::from_millis(1700);

// The directives of cobra, which kubectl passes on to the shell.
const FILES: u8 = 0;
const NO_SPACE: u8 = 2;
const NO_FILES: u8 = 4;
const KEEP_ORDER: u8 = 32;

/// `words` follow the plugin's name. The last is the one being typed, and may be empty.
pub async fn complete(words: Vec<OsString>) -> anyhow::Result<Exit> {
    let words: Vec<String> = words
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let line = CommandLine::new(&words);
    let offer = tokio::time::timeout(TIMEOUT, candidates::offer(&line))
        .await
        .unwrap_or(Offer::Words(Vec::new()));
    let (candidates, directive) = match offer {
        Offer::Files => (Vec::new(), FILES),
        Offer::Words(candidates) => (candidates, NO_FILES | KEEP_ORDER),
        Offer::Prefixes(candidates) => (candidates, NO_FILES | KEEP_ORDER | NO_SPACE),
    };
    let mut output = String::new();
    for CompletionWord { word, note } in candidates {
        // A control character would break the protocol's lines, or reach the terminal.
        if !word.starts_with(line.partial) || word.contains(steers) {
            continue;
        }
        output += &match note {
            Some(note) => format!("{word}\t{}\n", inert(&note)),
            None => format!("{word}\n"),
        };
    }
    crate::report::print(&format!("{output}:{directive}\n"))?;
    Ok(Exit::Clear)
}
