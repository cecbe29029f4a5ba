//! `--release`: a Helm release as the target. `search` finds its objects, and this file adds to
//! their outcomes what follows from the state of the release as a whole. `uninstall` knows what
//! stops Helm, and `order` what follows from the order of its deletes.

mod order;
mod search;
mod uninstall;

use std::collections::BTreeSet;

pub(super) use self::order::{note_refusals_in_helm_3, predict_refusals, sort_as_helm};
pub use self::search::resolve;
use super::targets::{self, ResolvedTarget};
use super::{Analysis, Outcome, Question, ReleaseName, State, hook};
use crate::api::release::{self, Driver, HelmHook, ManifestEntry, ReleaseRecord};
use crate::api::{Depth, Name, Obj, Object, Resource, Selector, Time, Type};
use crate::causes::{Cause, UnnamedReason, WarningDetail};
use crate::change::{Command, PropagationPolicy};
use crate::model::Context;
use crate::snapshot::{Filter, NotAvailable, Seen, View};
use crate::text::some_of;

/// What is known of a release that `--release` names.
#[derive(Clone)]
pub struct Release {
    pub name: Name,
    pub namespace: Name,
    pub status: ReleaseStatus,
    /// The objects that are targets for its sake.
    pub members: BTreeSet<Obj>,
    /// The Secrets or ConfigMaps that hold its revisions, the latest last.
    pub records: Vec<Obj>,
    /// The objects that exist, and that Helm is told to leave. They are not targets.
    pub kept: Vec<Obj>,
    /// Whether an uninstall has started a hook that has not succeeded.
    pub awaits_hook: bool,
    /// What would make the next uninstall fail before its first delete.
    obstacles: Vec<Cause>,
    /// When Helm last wrote the record.
    written: Option<Time>,
    /// Whether the request is a teardown, whose plan judges the objects.
    is_torn_down: bool,
    driver: Driver,
    hooks: Vec<HelmHook>,
    /// What `--cascade` asks for. A prediction holds only for an uninstall that does the same.
    policy: PropagationPolicy,
}

/// How far the release is from being uninstalled.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ReleaseStatus {
    /// Helm's word for a release that nobody has begun to uninstall, such as `deployed` or
    /// `failed`.
    #[strum(to_string = "{0}")]
    Installed(Name),
    Uninstalling,
    /// The uninstall has finished, and `--keep-history` has kept the record.
    Uninstalled,
    /// There is no record, and objects still name the release.
    Forgotten,
    /// There is no record, and no object names the release.
    NotFound,
    /// The record could not be read, or does not say.
    Unknown,
}

impl ReleaseStatus {
    fn recorded(word: &str) -> Self {
        match word {
            "uninstalling" => Self::Uninstalling,
            "uninstalled" => Self::Uninstalled,
            "" | "unknown" => Self::Unknown,
            other => Self::Installed(other.into()),
        }
    }
}

/// Adds the note "text: a, b, c", unless there are no items.
fn note(
    context: &Context<'_>,
    text: &str,
    items: impl IntoIterator<Item = impl std::fmt::Display>,
) {
    let items = some_of(items, 3);
    if !items.is_empty() {
        context.note(format!("{text}: {items}"));
    }
}

impl Release {
    pub fn full_name(&self) -> ReleaseName {
        ReleaseName {
            namespace: Some(self.namespace.clone()),
            name: self.name.clone(),
        }
    }

    pub fn has(&self, object: &Obj) -> bool {
        self.members.contains(object)
    }

    /// The outcomes of its own objects.
    fn own<'o>(&self, outcomes: &'o mut [Outcome]) -> impl Iterator<Item = &'o mut Outcome> {
        outcomes
            .iter_mut()
            .filter(|outcome| self.has(&outcome.object))
    }

    /// The `helm uninstall` command for this release.
    pub fn uninstall(&self) -> Command {
        self.uninstall_with(&[])
    }

    pub fn uninstall_with(&self, flags: &[&str]) -> Command {
        let cascade = (self.policy != PropagationPolicy::Background)
            .then(|| format!("--cascade={}", self.policy));
        let words = [&["uninstall", &self.name, "-n", &self.namespace], flags].concat();
        Command::helm(self.driver, words.into_iter().chain(cascade.as_deref()))
    }

    /// Whether `helm uninstall` would still accept this release.
    pub fn can_be_uninstalled(&self) -> bool {
        !matches!(
            self.status,
            ReleaseStatus::Uninstalled | ReleaseStatus::Forgotten | ReleaseStatus::NotFound
        )
    }

    /// The hooks that an uninstall has yet to run before it deletes anything.
    pub fn pre_delete_hooks(&self) -> impl Iterator<Item = &ManifestEntry> {
        let is_due =
            |hook: &&HelmHook| self.status != ReleaseStatus::Uninstalling && hook.is_pre_delete();
        self.hooks.iter().filter(is_due).map(|hook| &hook.object)
    }

    /// The objects that an uninstall creates for its hooks, each by its name alone.
    pub fn hook_objects(&self, view: &View<'_>) -> Vec<Obj> {
        let by_name = |hook: &HelmHook| {
            let found = self.find(view, &hook.object).object;
            Object::named(&found.resource, found.namespace(), &found.name).into()
        };
        self.hooks.iter().map(by_name).collect()
    }

    /// Whether the object's annotations name this release.
    pub fn is_named_by(&self, object: &Object) -> bool {
        release::of(object) == Some((&self.name, &self.namespace))
    }

    /// The record of the latest revision, which is the one that Helm uninstalls. Also sets the
    /// driver, the status and the time from the Secret or ConfigMap that has the record.
    fn read_record<'s>(&mut self, view: &View<'s>) -> Seen<Option<&'s ReleaseRecord>> {
        let selector = Selector::from_map(&serde_json::json!({"name": self.name, "owner": "helm"}));
        let revision = |storage: &Obj| {
            storage
                .labels
                .get("version")
                .and_then(|version| version.parse::<u64>().ok())
        };
        let mut unseen = None;
        for driver in Driver::ALL {
            let filter = Filter::Labels(selector.clone());
            let mut stored = view.list_at(
                driver.stores_in(),
                Some(&self.namespace),
                filter,
                Depth::Metadata,
            );
            stored.items.sort_by_key(revision);
            if let Some(storage) = stored.items.last() {
                self.records.clone_from(&stored.items);
                self.driver = driver;
                let writes = storage.managed_fields.iter().map(|entry| entry.time);
                self.written = writes.max().flatten().or(storage.created);
                self.status =
                    ReleaseStatus::recorded(storage.labels.get("status").unwrap_or_default());
                return view.release(storage);
            }
            if stored.unseen == Some(NotAvailable::Pending) {
                return Err(NotAvailable::Pending);
            }
            unseen = unseen.or(stored.unseen);
        }
        unseen.map_or(Ok(None), Err)
    }

    /// The object in the cluster that an entry of the manifest names.
    pub(super) fn find(&self, view: &View<'_>, entry: &ManifestEntry) -> ResolvedTarget {
        let served = view
            .discovery()
            .by_kind(&entry.api_version, &entry.kind)
            .cloned();
        let resource = served
            .unwrap_or_else(|| Resource::guessed(&entry.api_version, &entry.kind, true).into());
        let named = Object::named(
            &resource,
            Some(entry.namespace.as_ref().unwrap_or(&self.namespace)),
            &entry.name,
        );
        targets::find_again(view, &named.into())
    }

    /// Adds to the objects' outcomes what follows from the state of the release as a whole.
    pub(super) fn conclude(mut self, context: &Context<'_>, analysis: &mut Analysis) {
        let is_prediction = analysis.question != Question::Diagnosis && !self.is_torn_down;
        if is_prediction && self.can_be_uninstalled() {
            predict_refusals(context, analysis, self.policy, |object| self.has(object));
        }
        if is_prediction && self.status == ReleaseStatus::NotFound {
            let record = self.first_record(context.view);
            analysis
                .warnings
                .extend(record.map(|it| WarningDetail::TargetNotFound.about(&it)));
        }
        if !self.is_torn_down {
            self.warn_of_other_releases(&mut analysis.outcomes);
        }
        self.judge_hooks(context, analysis);
        // Helm has sent no delete yet, so it is no finding that an object is not being deleted.
        if self.awaits_hook || matches!(self.status, ReleaseStatus::Installed(_)) {
            for outcome in self
                .own(&mut analysis.outcomes)
                .filter(|outcome| outcome.state == State::Live)
            {
                outcome
                    .findings
                    .retain(|finding| finding.cause.code().is_about_a_deletion());
            }
        }
        if self.status == ReleaseStatus::Uninstalling
            && !self.awaits_hook
            && analysis.question == Question::Diagnosis
        {
            uninstall::blame_refusals(context, self.own(&mut analysis.outcomes));
        }
        if !self.awaits_hook {
            self.blame_obstacles(context, analysis);
        }
        self.note_kept_but_deleted(context, analysis);
        analysis.releases.push(self);
    }

    /// The Secret that Helm would create for the release's first revision, by its name alone.
    fn first_record(&self, view: &View<'_>) -> Option<Obj> {
        let name = format!("sh.helm.release.v1.{}.v1", self.name);
        let secrets = view.discovery().find(Type::SECRET)?;
        Some(Object::named(secrets, Some(&self.namespace), &name).into())
    }

    /// Warns of each target that another release has taken over. Helm deletes by name.
    fn warn_of_other_releases(&self, outcomes: &mut [Outcome]) {
        for outcome in self.own(outcomes) {
            let object = &outcome.object;
            if let Some((name, namespace)) = release::of(object)
                && !self.is_named_by(object)
                && outcome.state != State::Gone
            {
                let why = UnnamedReason::OfRelease(name.into(), namespace.into());
                outcome
                    .warnings
                    .push(WarningDetail::NotNamed(why).about(object));
            }
        }
    }

    /// Adds the outcomes of the hooks that a running uninstall waits for, and sets `awaits_hook`.
    fn judge_hooks(&mut self, context: &Context<'_>, analysis: &mut Analysis) {
        let hooks = self
            .hooks
            .iter()
            .filter(|_| self.status == ReleaseStatus::Uninstalling);
        let awaited: Vec<Outcome> = hooks
            .filter_map(|helm_hook| hook::judge(context, self, helm_hook, analysis.question))
            .collect();
        self.awaits_hook = awaited
            .iter()
            .any(|outcome| outcome.state != State::Unknown);
        self.members
            .extend(awaited.iter().map(|outcome| outcome.object.clone()));
        // A hook that is still within its time is nothing to predict.
        let is_diagnosis = analysis.question == Question::Diagnosis;
        for outcome in awaited
            .into_iter()
            .filter(|outcome| is_diagnosis || outcome.state != State::Terminating)
        {
            match analysis
                .outcomes
                .iter_mut()
                .find(|known| known.object == outcome.object)
            {
                Some(known) if known.object.deletion.is_some() || known.fails() => {}
                Some(known) => {
                    *known = Outcome {
                        warnings: std::mem::take(&mut known.warnings),
                        ..outcome
                    }
                }
                None => analysis.outcomes.push(outcome),
            }
        }
    }

    /// Notes the objects that Helm is told to keep, and that are deleted all the same.
    fn note_kept_but_deleted(&self, context: &Context<'_>, analysis: &Analysis) {
        let to_be_deleted: BTreeSet<&Obj> = analysis
            .would_delete
            .iter()
            .chain(&analysis.may_delete)
            .collect();
        let lost = self.kept.iter().filter(|kept| to_be_deleted.contains(kept));
        note(
            context,
            "Helm keeps these, but they are deleted with their namespace, CRD or owner",
            lost,
        );
        let terminating = self.kept.iter().filter(|kept| kept.deletion.is_some());
        note(
            context,
            "Helm keeps these, but they are Terminating; ask about them by name",
            terminating,
        );
    }
}
