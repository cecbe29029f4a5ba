//! Finds the words that could complete a command line: flags, their values, types and object names.
//!
//! Types, names and Helm releases are read from the cluster. If that fails, nothing is offered.

use std::collections::BTreeSet;

use clap::{Arg, ValueHint};

use super::line::CommandLine;
use crate::api::release::{self, Driver};
use crate::api::{Depth, Selector};
use crate::causes::all_codes;
use crate::cluster::connect::{self, Prompting};
use crate::cluster::{Cluster, Progress};
use crate::snapshot::{Filter, Query, View};

/// What the shell should offer.
pub enum Offer {
    /// File names, which the shell completes by itself.
    Files,
    Words(Vec<CompletionWord>),
    /// Starts of words, such as `pods/`. The shell must not add a space after them.
    Prefixes(Vec<CompletionWord>),
}

/// One candidate.
pub struct CompletionWord {
    pub word: String,
    /// A description that the shell shows beside the word.
    pub note: Option<String>,
}

/// The candidates for the word being typed. The caller drops those that do not start with what has
/// been typed.
pub async fn offer(line: &CommandLine<'_>) -> Offer {
    match &line.flag {
        Some(flag)
            if matches!(
                flag.get_value_hint(),
                ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath
            ) =>
        {
            Offer::Files
        }
        Some(flag) if flag.get_value_delimiter().is_some() => {
            Offer::Words(in_list(line, values(line, flag).await))
        }
        Some(flag) => Offer::Words(values(line, flag).await),
        None if line.partial.starts_with('-') => {
            Offer::Words(line.command.get_arguments().filter_map(flag).collect())
        }
        None => targets(line).await,
    }
}

fn flag(arg: &Arg) -> Option<CompletionWord> {
    Some(CompletionWord {
        word: format!("--{}", arg.get_long()?),
        note: arg.get_help().map(ToString::to_string),
    })
}

/// The candidates for a flag's value.
async fn values(line: &CommandLine<'_>, flag: &Arg) -> Vec<CompletionWord> {
    let defined = || {
        line.connection()
            .map(|flags| connect::names(&flags))
            .into_iter()
    };
    match flag.get_id().as_str() {
        "context" => without_notes(defined().flat_map(|names| names.contexts)),
        "cluster" => without_notes(defined().flat_map(|names| names.clusters)),
        "user" => without_notes(defined().flat_map(|names| names.users)),
        "explain" => without_notes(all_codes().chain(known_finalizers())),
        "finalizer" => without_notes(known_finalizers()),
        "namespace" => ask_cluster(line, |view| names(view, "namespaces")).await,
        "release" => ask_cluster(line, releases).await,
        "exclude" => ask_cluster(line, types).await,
        _ => without_notes(
            flag.get_possible_values()
                .iter()
                .map(|value| value.get_name().to_owned()),
        ),
    }
}

/// The candidates for a target. The forms `TYPE/NAME...` and `TYPE NAME...` cannot be mixed, so the
/// first target on the line decides which is offered.
async fn targets(line: &CommandLine<'_>) -> Offer {
    let typed = line.targets();
    let mut candidates = match (typed.first(), line.partial.split_once('/')) {
        (Some(word), _) if !word.contains('/') => ask_cluster(line, |view| names(view, word)).await,
        (_, Some((word, _))) => with_affixes(
            &format!("{word}/"),
            ask_cluster(line, |view| names(view, word)).await,
            "",
        ),
        (Some(_), None) => {
            return Offer::Prefixes(with_affixes("", ask_cluster(line, types).await, "/"));
        }
        (None, None) => in_list(line, ask_cluster(line, types).await),
    };
    candidates.retain(|candidate| !typed.contains(&candidate.word.as_str()));
    Offer::Words(candidates)
}

/// Makes each candidate the last item of a comma-separated list: after `cm,se`, the candidate
/// `secrets` becomes `cm,secrets`.
fn in_list(line: &CommandLine<'_>, candidates: Vec<CompletionWord>) -> Vec<CompletionWord> {
    with_affixes(
        line.partial.trim_end_matches(|character| character != ','),
        candidates,
        "",
    )
}

fn with_affixes(before: &str, candidates: Vec<CompletionWord>, after: &str) -> Vec<CompletionWord> {
    candidates
        .into_iter()
        .map(|candidate| CompletionWord {
            word: format!("{before}{}{after}", candidate.word),
            ..candidate
        })
        .collect()
}

fn without_notes(words: impl IntoIterator<Item = String>) -> Vec<CompletionWord> {
    words
        .into_iter()
        .map(|word| CompletionWord { word, note: None })
        .collect()
}

fn known_finalizers() -> impl Iterator<Item = String> {
    crate::catalogue::entries()
        .iter()
        .flat_map(|entry| entry.names.clone())
        .filter(|name| !name.contains('*'))
}

/// Runs `question` on the cluster that the line's flags select. Gives no candidates on any error,
/// or after `--from`.
async fn ask_cluster(
    line: &CommandLine<'_>,
    question: impl Fn(&View<'_>) -> Vec<CompletionWord>,
) -> Vec<CompletionWord> {
    let Some(flags) = line.connection().filter(|_| !line.is_offline()) else {
        return Vec::new();
    };
    let Ok(connection) = connect::connect(&flags, Prompting::Never).await else {
        return Vec::new();
    };
    let cluster = Cluster::new(connection, None, Progress::new(0));
    let Ok((_, mut candidates)) = cluster
        .analyse(Depth::Cached, |view| Ok(question(view)))
        .await
    else {
        return Vec::new();
    };
    candidates.retain(|candidate| is_shell_safe(&candidate.word));
    candidates
}

/// Whether a shell would take the word literally. A Role may be named `$(reboot)` or `:0`, and
/// kubectl's completion scripts pass candidates through the shell.
fn is_shell_safe(word: &str) -> bool {
    word.starts_with(char::is_alphanumeric)
        && word
            .chars()
            .all(|character| character.is_alphanumeric() || "-_.:@+".contains(character))
}

fn types(view: &View<'_>) -> Vec<CompletionWord> {
    let deletable = view
        .discovery()
        .preferred()
        .iter()
        .filter(|resource| resource.deletable);
    let mut types: Vec<String> = deletable.map(|resource| resource.qualified()).collect();
    types.sort();
    without_notes(types)
}

/// The Helm releases in the namespace, from the labels of Helm's release records.
fn releases(view: &View<'_>) -> Vec<CompletionWord> {
    let namespace = view.snapshot.default_namespace.as_deref();
    let filter = Filter::Labels(Selector::equal("owner", "helm"));
    let records = Driver::ALL.map(|driver| {
        view.list_at(driver.stores_in(), namespace, filter.clone(), Depth::Cached)
            .items
    });
    let names: BTreeSet<&str> = records
        .iter()
        .flatten()
        .filter_map(|record| release::recorded_in(record))
        .collect();
    without_notes(names.into_iter().map(str::to_owned))
}

/// The names of the objects of the type that `word` names, Terminating objects first.
fn names(view: &View<'_>, word: &str) -> Vec<CompletionWord> {
    let Some(resource) = view.discovery().meanings(word).first().copied() else {
        return Vec::new();
    };
    let query = Query::new(
        resource,
        view.snapshot.default_namespace.as_deref(),
        Filter::All,
    );
    let mut objects = view.query(&query, Depth::Cached).items;
    objects.sort_by_key(|object| object.deletion.is_none());
    objects
        .iter()
        .map(|object| CompletionWord {
            word: object.name.to_string(),
            note: object.deletion.is_some().then(|| "Terminating".to_owned()),
        })
        .collect()
}
