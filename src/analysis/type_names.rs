//! Turns the types that the user wrote, on the command line or in a manifest, into served types.
//! Where there is no such type, the error says what the user probably meant.

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};

use super::Manifest;
use crate::api::{Discovery, Resource, is_built_in_group, split_api_version};
use crate::model::Context;
use crate::snapshot::{NotAvailable, Source, View};
use crate::text::some_of;

/// The type that a word means, or the types of a category such as `all`. If the word can mean
/// several types, the first is taken, unless `refuses_to_guess` makes that an error.
pub fn types(
    context: &Context<'_>,
    word: &str,
    refuses_to_guess: bool,
) -> anyhow::Result<Vec<Arc<Resource>>> {
    let discovery = context.view.discovery();
    let meanings = discovery.meanings(word);
    if let Some(first) = meanings.first() {
        // Events are one type under two names.
        if meanings.len() > 1 && !meanings.iter().all(|meaning| meaning.is_event()) {
            let all = some_of(meanings.iter().map(|meaning| meaning.qualified()), 6);
            ensure!(
                !refuses_to_guess,
                "{word:?} can mean {all}; a fix does not guess, so name the group"
            );
            context.note(format!(
                "{word:?} can mean {all}; used the first, as kubectl does"
            ));
        }
        return Ok(vec![Arc::clone(first)]);
    }
    match discovery.category(word) {
        category if category.is_empty() => Err(unknown_type(context.view, word)),
        category => Ok(category.into_iter().cloned().collect()),
    }
}

pub fn is_unknown_type(view: &View<'_>, word: &str) -> bool {
    view.discovery().meanings(word).is_empty() && view.discovery().category(word).is_empty()
}

/// The error for a lone word that is not a type, which is most often an object's name. Returns `Ok`
/// only while the read of a Namespace of that name is pending.
pub fn refuse_bare_name(context: &Context<'_>, word: &str) -> anyhow::Result<()> {
    let could_be_a_namespace = !word.is_empty()
        && word
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    let error = unknown_type(context.view, word);
    match could_be_a_namespace.then(|| context.namespace(word)) {
        Some(Err(NotAvailable::Pending)) => Ok(()),
        Some(Ok(Some(_))) => {
            bail!("{word:?} is a namespace, and not a resource type; did you mean ns/{word}?")
        }
        Some(_) if context.view.discovery().suggest(word).is_none() => {
            bail!("{error}. If it is a name, put its type first, as in ns/{word} or pod/{word}")
        }
        _ => Err(error),
    }
}

/// The error for a word that is not a type, with the best hint that there is.
pub fn unknown_type(view: &View<'_>, word: &str) -> anyhow::Error {
    let discovery = view.discovery();
    let subject = if view.snapshot.source == Source::Dump {
        "the files have"
    } else {
        "the server has"
    };
    let silent = some_of(
        discovery
            .stale
            .iter()
            .map(|stale| format!("{}/{}", stale.group, stale.version)),
        3,
    );
    match discovery.suggest(word) {
        _ if matches!(word.to_lowercase().as_str(), "release" | "releases") => {
            anyhow!("{subject} no resource type {word:?}; for a Helm release, give --release NAME")
        }
        Some(suggestion) => {
            anyhow!("{subject} no resource type {word:?}; did you mean {suggestion}?")
        }
        None if !silent.is_empty() => {
            anyhow!(
                "{subject} no resource type {word:?}, unless it belongs to {silent}, which did \
                 not answer"
            )
        }
        None => {
            anyhow!("{subject} no resource type {word:?}; `kubectl api-resources` lists them")
        }
    }
}

/// Fails if a manifest's type is unserved because the manifest is wrong. A custom type may be
/// missing because its CRD is gone, which is no error. A built-in type cannot be.
pub fn refuse_misspelt_type(discovery: &Discovery, manifest: &Manifest) -> anyhow::Result<()> {
    let Manifest {
        api_version,
        kind,
        origin,
        ..
    } = manifest;
    let (group, version) = split_api_version(api_version);
    if discovery.stale.iter().any(|stale| stale.group == group) {
        return Ok(());
    }
    let is_built_in = is_built_in_group(group);
    let distance = |resource: &&Arc<Resource>| strsim::damerau_levenshtein(&resource.kind, kind);
    let in_group = || discovery.in_group(group).iter();
    let misspelt = in_group().find(|resource| resource.is_spelt_like(kind));
    // A short kind allows fewer edits: `Pod` is not a typo for `Job`.
    let near = || {
        in_group()
            .min_by_key(distance)
            .filter(|nearest| distance(nearest) <= (kind.len() / 3).min(2))
    };
    let has_kind = |resource: &&Arc<Resource>| resource.kind == *kind;
    let in_other_group = discovery
        .preferred()
        .iter()
        .filter(has_kind)
        .find(|resource| {
            is_built_in
                || (strsim::damerau_levenshtein(&resource.group, group) <= 1
                    && resource.is_built_in())
        });
    if let Some(meant) = in_other_group.filter(|_| misspelt.is_none()) {
        bail!(
            "{origin}: {api_version} has no kind {kind}; did you mean the apiVersion {}?",
            meant.api_version()
        );
    }
    if let Some(meant) = misspelt.or_else(|| near().filter(|_| is_built_in)) {
        bail!(
            "{origin}: {api_version} has no kind {kind}; did you mean {}?",
            meant.kind
        );
    }
    // Retired types, such as PodSecurityPolicy, were all alpha or beta.
    let is_retired = version.contains("alpha") || version.contains("beta");
    ensure!(
        group.contains('.') || (is_retired && !group.is_empty()) || !discovery.complete,
        "{origin}: {api_version} has no kind {kind}, and no CRD can add it; \
         `kubectl api-resources` lists the types"
    );
    Ok(())
}
