//! Parses a command line that is still being typed.
//!
//! In `--context prod -n sh`, the word being typed is `sh`, it is the value of `--namespace`, and
//! the earlier words say which cluster to ask.

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches};

use super::VERB;
use crate::cli::Cli;
use crate::cluster::connect::ConnectionFlags;

/// A command line, split at the word being typed.
pub struct CommandLine<'a> {
    /// The definition of all flags.
    pub command: Command,
    /// The flag whose value is being typed.
    pub flag: Option<Arg>,
    /// The word being typed, without its `--flag=`.
    pub partial: &'a str,
    /// The words before the one being typed, and before its flag. `None` if they do not parse.
    earlier: Option<ArgMatches>,
}

impl<'a> CommandLine<'a> {
    /// The last of `words` is the one being typed.
    pub fn new(words: &'a [String]) -> Self {
        let mut command = Cli::command();
        command.build();
        let (last, earlier) = words
            .split_last()
            .map_or(("", words), |(last, earlier)| (last, earlier));
        // `--flag=value`
        let joined = last
            .split_once('=')
            .and_then(|(flag, value)| Some((find(&command, flag)?, value, earlier)));
        // `--flag value`
        let apart = earlier.split_last().and_then(|(flag, earlier)| {
            Some((
                find(&command, flag).filter(|arg| takes_next_word(arg))?,
                last,
                earlier,
            ))
        });
        let (flag, partial, earlier) = apart
            .or(joined)
            .map_or((None, last, earlier), |(arg, value, earlier)| {
                (Some(arg.clone()), value, earlier)
            });
        Self {
            command,
            flag,
            partial,
            earlier: parse(earlier),
        }
    }

    /// The connection flags among the earlier words. `None` if those words do not parse.
    pub fn connection(&self) -> Option<ConnectionFlags> {
        ConnectionFlags::from_arg_matches(self.earlier.as_ref()?).ok()
    }

    /// The targets that have already been typed.
    pub fn targets(&self) -> Vec<&str> {
        let targets = self
            .earlier
            .as_ref()
            .and_then(|matches| matches.get_many::<String>("targets"));
        targets.into_iter().flatten().map(String::as_str).collect()
    }

    /// Whether the line has `--from`, so that no cluster may be asked.
    pub fn is_offline(&self) -> bool {
        self.earlier
            .as_ref()
            .is_some_and(|matches| matches.contains_id("from"))
    }
}

/// The flag that a word names: `--name`, `-n`, or the last flag of `-An`.
fn find<'c>(command: &'c Command, word: &str) -> Option<&'c Arg> {
    if let Some(long) = word.strip_prefix("--") {
        return command
            .get_arguments()
            .find(|arg| arg.get_long() == Some(long));
    }
    let short = |letter| {
        command
            .get_arguments()
            .find(|arg| arg.get_short() == Some(letter))
    };
    let mut letters = word.strip_prefix('-')?.chars();
    let last = short(letters.next_back()?)?;
    letters
        .all(|letter| short(letter).is_some_and(|arg| !takes_next_word(arg)))
        .then_some(last)
}

fn takes_next_word(arg: &Arg) -> bool {
    arg.get_action().takes_values() && !arg.is_require_equals_set()
}

/// Parses the earlier words, and tolerates only a missing or conflicting flag. After any other
/// error clap stops, so a later `--context` would be lost and the wrong cluster would be asked.
fn parse(words: &[String]) -> Option<ArgMatches> {
    let line = || [VERB].into_iter().chain(words.iter().map(String::as_str));
    match Cli::command().try_get_matches_from(line()) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::MissingRequiredArgument | ErrorKind::ArgumentConflict
            ) =>
        {
            Cli::command()
                .ignore_errors(true)
                .try_get_matches_from(line())
                .ok()
        }
        outcome => outcome.ok(),
    }
}
