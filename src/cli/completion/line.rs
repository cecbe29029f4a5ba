//! A command line that is still being typed.

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches};

use super::VERB;
use crate::cli::Cli;
use crate::cluster::connect::ConnectionFlags;

pub struct CommandLine<'a> {
    pub command: Command,
    /// The flag whose value is being typed.
    pub flag: Option<Arg>,
    /// The word being typed, without its `--flag=`.
    pub partial: &'a str,
    /// The words before it. `None` if they do not parse.
    earlier: Option<ArgMatches>,
}

impl<'a> CommandLine<'a> {
    pub fn new(words: &'a [String]) -> Self {
        let mut command = Cli::command();
        command.build();
        let (last, earlier) = words
            .split_last()
            .map_or(("", words), |(last, earlier)| (last, earlier));
        let joined = last
            .split_once('=')
            .and_then(|(flag, value)| Some((find(&command, flag)?, value, earlier)));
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

    pub fn connection(&self) -> Option<ConnectionFlags> {
        ConnectionFlags::from_arg_matches(self.earlier.as_ref()?).ok()
    }

    pub fn targets(&self) -> Vec<&str> {
        let targets = self
            .earlier
            .as_ref()
            .and_then(|matches| matches.get_many::<String>("targets"));
        targets.into_iter().flatten().map(String::as_str).collect()
    }

    pub fn is_offline(&self) -> bool {
        self.earlier
            .as_ref()
            .is_some_and(|matches| matches.contains_id("from"))
    }
}

/// `--name`, `-n`, or the last flag of `-An`.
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

/// clap stops at a bad word, and a `--context` after it would be lost. So only a bad combination is
/// forgiven.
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
