//! Shell completion, in the protocol that kubectl speaks to a plugin's completer. It never prompts and never fails.

use std::ffi::OsString;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};

use crate::Exit;
use crate::cause::all_codes;
use crate::cli::Cli;
use crate::cluster::Cluster;
use crate::connect::{self, ConnectionFlags, Prompting};
use crate::object::Depth;
use crate::phrase::steers;
use crate::progress::Progress;
use crate::snapshot::{Filter, Query, View};

/// The first argument of a request for completions.
pub const VERB: &str = "__complete";
const PATIENCE: Duration = Duration::from_millis(1700);

// The directives of cobra, which kubectl passes on to the shell.
const FILES: u8 = 0;
const NO_FILES: u8 = 4;
const KEEP_ORDER: u8 = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    /// The file kubectl_complete-why_stuck, which makes `kubectl why-stuck` complete in every shell
    Kubectl,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl Shell {
    pub fn script(self) -> &'static str {
        match self {
            Self::Kubectl => include_str!("../completions/kubectl_complete-why_stuck"),
            Self::Bash => include_str!("../completions/kubectl-why_stuck.bash"),
            Self::Zsh => include_str!("../completions/_kubectl-why_stuck"),
            Self::Fish => include_str!("../completions/kubectl-why_stuck.fish"),
            Self::Powershell => include_str!("../completions/kubectl-why_stuck.ps1"),
        }
    }
}

pub async fn complete(words: Vec<OsString>) -> anyhow::Result<Exit> {
    let mut words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let partial = words.pop().unwrap_or_default();
    let (candidates, directive) =
        tokio::time::timeout(PATIENCE, candidates(&words, &partial)).await.unwrap_or((Vec::new(), NO_FILES));
    let harmless = candidates
        .into_iter()
        .filter(|candidate| !candidate.contains(|character| character != '\t' && steers(character)));
    crate::report::print(
        &(harmless.map(|candidate| candidate + "\n").collect::<String>() + &format!(":{directive}\n")),
    )?;
    Ok(Exit::Clear)
}

async fn candidates(words: &[String], partial: &str) -> (Vec<String>, u8) {
    let mut command = Cli::command().ignore_errors(true);
    command.build();
    let find = |flag: &str| {
        command.get_arguments().find(|arg| {
            arg.get_long().is_some_and(|long| flag.strip_prefix("--") == Some(long))
                || arg.get_short().is_some_and(|short| flag == format!("-{short}"))
        })
    };
    let awaits_value = |arg: &&clap::Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
    let (flag, partial, earlier) =
        match (partial.split_once('=').filter(|_| partial.starts_with('-')), words.split_last()) {
            (Some((flag, value)), _) => (find(flag), value, words),
            (None, Some((last, earlier))) if find(last).filter(awaits_value).is_some() => {
                (find(last), partial, earlier)
            }
            _ => (None, partial, words),
        };
    let typed = command
        .clone()
        .try_get_matches_from([VERB].into_iter().chain(earlier.iter().map(String::as_str)))
        .unwrap_or_default();
    let connection = ConnectionFlags::from_arg_matches(&typed).unwrap_or_default();
    let first_target = typed.try_get_one::<String>("targets").ok().flatten().filter(|target| !target.contains('/'));

    let mut candidates: Vec<String> = match (flag, flag.map(|arg| arg.get_id().as_str())) {
        (_, Some("context")) => connect::context_names(&connection),
        (_, Some("explain")) => all_codes()
            .chain(
                crate::catalogue::entries()
                    .iter()
                    .flat_map(|entry| entry.names.clone())
                    .filter(|name| !name.contains('*')),
            )
            .collect(),
        (_, Some("namespace")) => ask(&connection, |view| names(view, "namespaces", "")).await,
        (_, Some("exclude")) => ask(&connection, types).await,
        (Some(arg), _) if arg.get_value_hint() != clap::ValueHint::Unknown => return (Vec::new(), FILES),
        (Some(arg), _) => arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
        (None, _) if partial.starts_with('-') => command
            .get_arguments()
            .filter_map(|arg| {
                Some(format!("--{}\t{}", arg.get_long()?, arg.get_help().map(ToString::to_string).unwrap_or_default()))
            })
            .collect(),
        (None, _) => match (partial.split_once('/'), first_target) {
            (Some((word, _)), _) => ask(&connection, |view| names(view, word, &format!("{word}/"))).await,
            (None, Some(word)) => ask(&connection, |view| names(view, word, "")).await,
            (None, None) => ask(&connection, types).await,
        },
    };
    candidates.retain(|candidate| candidate.starts_with(partial));
    (candidates, NO_FILES | KEEP_ORDER)
}

async fn ask(flags: &ConnectionFlags, question: impl Fn(&View<'_>) -> Vec<String>) -> Vec<String> {
    let Ok(connection) = connect::connect(flags, Prompting::Never).await else { return Vec::new() };
    let cluster = Cluster::new(connection, Some(PATIENCE), Progress::new(0));
    cluster.look(Depth::Cached, |view| Ok(question(view))).await.map(|(_, answer)| answer).unwrap_or_default()
}

fn types(view: &View<'_>) -> Vec<String> {
    let mut types: Vec<String> = view
        .discovery()
        .preferred()
        .iter()
        .filter(|resource| resource.deletable)
        .map(|resource| resource.qualified())
        .collect();
    types.sort();
    types
}

/// Terminating objects first.
fn names(view: &View<'_>, word: &str, prefix: &str) -> Vec<String> {
    let Some(resource) = view.discovery().meanings(word).first().copied() else { return Vec::new() };
    let mut objects =
        view.query(&Query::new(resource, view.snapshot.default_namespace.as_deref(), Filter::All), Depth::Cached).items;
    objects.sort_by_key(|object| object.deletion.is_none());
    objects
        .iter()
        .map(|object| {
            format!("{prefix}{}{}", object.name, if object.deletion.is_some() { "\tTerminating" } else { "" })
        })
        .collect()
}
