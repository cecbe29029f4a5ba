//! Shell completion, in the protocol that kubectl speaks to a plugin's completer. It never prompts
//! and never fails.

mod candidates;
mod line;
mod scripts;

use std::ffi::OsString;
use std::time::Duration;

use self::candidates::Offer;
use self::line::CommandLine;
pub use self::scripts::Shell;
use crate::analysis::Exit;
use crate::text::{inert, steers};

/// The first argument of a request for completions.
pub const VERB: &str = "__complete";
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
    let lines = candidates
        .into_iter()
        .filter(|candidate| {
            candidate.word.starts_with(line.partial) && !candidate.word.contains(steers)
        })
        .map(|candidate| match candidate.note {
            Some(note) => format!("{}\t{}\n", candidate.word, inert(&note)),
            None => format!("{}\n", candidate.word),
        });
    crate::report::print(&lines.chain([format!(":{directive}\n")]).collect::<String>())?;
    Ok(Exit::Clear)
}
