//! `--exclude` (types) and `--ignore` (codes): takes the causes, warnings and gaps that they cover
//! out of the answer, and so out of the exit status.

use std::sync::Arc;

use anyhow::{Context as _, bail};

use super::{Analysis, Outcome, State, has_fault, type_names};
use crate::analysis::Request;
use crate::api::{Discovery, Resource};
use crate::causes::{Code, LeftoverCode, Warning};
use crate::model::{Context, Finding};
use crate::snapshot::{Gap, GapSubject, View};
use crate::text::{count, some_of};

/// The types and the codes that the user wants left out.
pub struct Exclusions {
    types: Vec<Arc<Resource>>,
    codes: Vec<String>,
}

impl Exclusions {
    /// Fails if `--exclude` names no type. A word that can mean several types excludes them all.
    pub fn new(view: &View<'_>, request: &Request) -> anyhow::Result<Self> {
        let mut types = Vec::new();
        for word in &request.exclude {
            let meant = [
                view.discovery().meanings(word),
                view.discovery().category(word),
            ]
            .concat();
            if meant.is_empty() {
                refuse_unknown_type(view, request, word)?;
            }
            types.extend(meant.into_iter().cloned());
        }
        Ok(Self {
            types,
            codes: request.ignore.clone(),
        })
    }

    pub fn types(&self) -> &[Arc<Resource>] {
        &self.types
    }

    pub fn covers(&self, resource: &Resource) -> bool {
        self.types
            .iter()
            .any(|excluded| excluded.same_type(resource))
    }

    pub fn ignores(&self, code: LeftoverCode) -> bool {
        !self.codes.is_empty() && self.codes.contains(&code.to_string())
    }

    pub fn covers_gap(&self, gap: &Gap) -> bool {
        gap.resource().is_some_and(|resource| self.covers(resource))
            || (matches!(gap.what, GapSubject::Controller(_))
                && self.codes.contains(&Code::ControllerUnknown.to_string()))
    }

    pub fn covers_finding(&self, finding: &Finding) -> bool {
        (!self.codes.is_empty() && self.codes.contains(&finding.cause.code().to_string()))
            || self.covers(&finding.held().resource)
            || self.covers(&finding.cause.root().object.resource)
    }

    /// Removes what is covered from a finished analysis, and adds a note that says so.
    pub(super) fn apply(&self, context: &Context<'_>, analysis: &mut Analysis) {
        if self.types.is_empty() && self.codes.is_empty() {
            return;
        }
        let keeps = |warning: &Warning| {
            !self.codes.contains(&warning.code().to_string())
                && !self.covers(&warning.object.resource)
        };
        let mut dropped = 0;
        for outcome in &mut analysis.outcomes {
            let before = outcome.findings.len();
            outcome
                .findings
                .retain(|finding| !self.covers_finding(finding));
            dropped += before - outcome.findings.len();
            outcome.ignored =
                outcome.fails() && outcome.findings.len() < before && !has_fault(&outcome.findings);
            outcome.warnings.retain(keeps);
            outcome.gaps.retain(|gap| !self.covers_gap(gap));
        }
        if analysis.overview.is_some() {
            let has_nothing_to_report = |outcome: &Outcome| {
                outcome.ignored || (outcome.state == State::Unknown && outcome.findings.is_empty())
            };
            let gaps: Vec<Gap> = analysis
                .outcomes
                .extract_if(.., |outcome| has_nothing_to_report(outcome))
                .flat_map(|outcome| outcome.gaps)
                .collect();
            analysis.gaps.extend(gaps);
        }
        let mut noun = "cause";
        if let Some(leftovers) = &mut analysis.leftovers {
            let covered = leftovers.extract_if(.., |leftover| {
                self.ignores(leftover.code()) || self.covers(&leftover.object.resource)
            });
            (dropped, noun) = (dropped + covered.count(), "leftover");
        }
        analysis.warnings.retain(keeps);
        analysis.gaps.retain(|gap| !self.covers_gap(gap));
        let named = self
            .types
            .iter()
            .map(|resource| resource.qualified())
            .chain(self.codes.iter().cloned());
        context.note(format!(
            "left out of the verdict, as asked: {} ({} found)",
            some_of(named, 12),
            count(dropped, noun)
        ));
    }
}

/// Refuses a value of `--exclude` that is not a served type. Such a value would spare nothing,
/// while the user believes that something is spared. A run that only reads accepts a type that may
/// exist unseen.
fn refuse_unknown_type(view: &View<'_>, request: &Request, word: &str) -> anyhow::Result<()> {
    if word
        .split_once('/')
        .is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty())
    {
        bail!(
            "--exclude takes types, and {word:?} names an object; to spare that, give \
             --except {word}"
        );
    }
    if request.is_replanning || (!request.writes && may_be_an_unlisted_type(view.discovery(), word))
    {
        return Ok(());
    }
    Err(type_names::unknown_type(view, word)).context("--exclude takes types")
}

/// Whether the word can name a type that a dump does not show, or one of an API that did not answer
/// discovery.
fn may_be_an_unlisted_type(discovery: &Discovery, word: &str) -> bool {
    let is_label = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
    };
    if !word.starts_with(|first: char| first.is_ascii_alphabetic())
        || !word.split('.').all(is_label)
    {
        return false;
    }
    match word.to_lowercase().split_once('.') {
        Some((_, qualifier)) => {
            // As for kubectl, the start of a group will do, and a version may come before the
            // group.
            let mut silent = discovery.stale.iter();
            !discovery.complete
                || silent.any(|api| {
                    api.group.starts_with(qualifier)
                        || qualifier == format!("{}.{}", api.version, api.group)
                })
        }
        // With no group to tell them apart, a near miss of a served type is a typo.
        None => {
            (!discovery.complete || !discovery.stale.is_empty())
                && discovery.suggest(word).is_none()
        }
    }
}
