//! `--release`: finds the objects that `helm uninstall` would delete, or has left behind.
//!
//! The targets come from the manifest in the release's latest record. Helm deletes that record at
//! the end of an uninstall, even if objects are still Terminating. Without a record, the targets
//! are the objects whose `meta.helm.sh/release-name` and `meta.helm.sh/release-namespace`
//! annotations name the release.

use std::collections::BTreeSet;

use anyhow::Context as _;

use super::targets::{self, Presence, ResolvedTarget, ResolvedTargets};
use super::{Analysis, Outcome, Question, Request, State, has_fault, hook};
use crate::api::release::{self, Driver, HelmHook, ManifestEntry, ReleaseRecord};
use crate::api::{Depth, Mapping, Name, Obj, Object, Resource, Selector, is_kept_by_helm};
use crate::change::{Change, Command, PropagationPolicy};
use crate::model::{CauseSearch, Context, Rule, Schedule, Scope, Simulation, Task};
use crate::snapshot::{Filter, Gap, NotAvailable, Seen, Source, View};
use crate::text::some_of;

/// What is known of the release that `--release` names.
#[derive(Clone)]
pub struct Release {
    pub name: Name,
    pub namespace: Name,
    pub status: ReleaseStatus,
    /// The objects that exist, and that Helm is told to leave. They are not targets.
    pub kept: Vec<Obj>,
    /// Whether an uninstall has started a hook that has not succeeded.
    pub awaits_hook: bool,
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

/// A release, with the targets and the gaps that the search for its objects has found so far.
struct ReleaseSearch {
    release: Release,
    targets: Vec<ResolvedTarget>,
    gaps: BTreeSet<Gap>,
}

/// The release's objects as targets. With `pinned`, the targets are those objects, and only the
/// release itself is read again.
pub fn resolve(
    context: &Context<'_>,
    request: &Request,
    name: &Name,
    pinned: Option<&[Obj]>,
) -> anyhow::Result<ResolvedTargets> {
    let view = context.view;
    let scope = targets::scope(view, request);
    let namespace = request.namespace.as_deref().or(scope.namespace());
    let release = Release {
        name: name.clone(),
        namespace: namespace
            .with_context(|| format!("give -n with the namespace of the release {name}"))?
            .into(),
        status: ReleaseStatus::Unknown,
        kept: Vec::new(),
        awaits_hook: false,
        driver: Driver::Secret,
        hooks: Vec::new(),
        policy: match request.question {
            Question::Preflight(policy) => policy,
            Question::Diagnosis => PropagationPolicy::Background,
        },
    };
    let mut found = ReleaseSearch {
        release,
        targets: Vec::new(),
        gaps: BTreeSet::new(),
    };
    match found.release.read_record(view) {
        Ok(Some(record)) => found.add_recorded(context, record, request.question),
        Ok(None) => {
            found.add_annotated(context, request);
            found.set_status_without_record(context, request)?;
        }
        Err(NotAvailable::Gap(gap)) => {
            found.gaps.insert(if view.snapshot.source == Source::Dump {
                Gap::objects_not_in_files()
            } else {
                gap
            });
            found.add_annotated(context, request);
            context.note(
                "the release's record could not be read, so its objects were found by their \
                 annotations",
            );
        }
        Err(NotAvailable::Pending) => {}
    }
    found.release.kept.sort();
    found.release.kept.dedup();
    if let Some(pinned) = pinned {
        // The analysis that found the pinned objects has reported the gaps of its own search.
        found.gaps.clear();
        found.targets = pinned
            .iter()
            .map(|object| targets::find_again(view, object))
            .collect();
    }
    Ok(ResolvedTargets {
        targets: found.targets,
        gaps: found.gaps,
        release: Some(found.release),
    })
}

impl ReleaseSearch {
    /// Adds the objects of the record's manifest, and those that earlier runs of its hooks left.
    fn add_recorded(&mut self, context: &Context<'_>, record: &ReleaseRecord, question: Question) {
        let view = context.view;
        let release = &mut self.release;
        release.status = ReleaseStatus::recorded(&record.status);
        release.hooks = record.hooks.clone();
        let is_uninstalled = release.status == ReleaseStatus::Uninstalled;
        let mut taken_over = Vec::new();
        let mut kept_in_vain = Vec::new();
        for entry in &record.manifest {
            let target = release.find(view, entry);
            let object = &target.object;
            let is_live = object.deletion.is_none();
            match target.presence {
                Presence::Gone => {}
                _ if entry.keep => release.kept.push(target.object),
                Presence::Unreadable(_) => self.targets.push(target),
                // Somebody has created an object of that name since the uninstall.
                Presence::Present if is_uninstalled && !release.is_named_by(object) => {}
                Presence::Present
                    if is_live && release::of(object).is_some() && !release.is_named_by(object) =>
                {
                    taken_over.push(target.object.clone());
                    // Helm deletes by name, so a prediction has to count on it.
                    if question != Question::Diagnosis {
                        self.targets.push(target);
                    }
                }
                Presence::Present => {
                    if is_live && is_kept_by_helm(object) {
                        kept_in_vain.push(object.clone());
                    }
                    self.targets.push(target);
                }
            }
        }
        if is_uninstalled {
            return;
        }
        // Before it runs a hook, Helm deletes the object of the hook's last run, and waits until
        // that is gone.
        let leftovers = record
            .hooks
            .iter()
            .filter(|hook| hook.replaces)
            .map(|hook| release.find(view, &hook.object));
        self.targets.extend(leftovers.filter(|target| {
            matches!(target.presence, Presence::Present)
                && (question != Question::Diagnosis || target.object.deletion.is_some())
        }));
        note(
            context,
            "these belong to another release now, but Helm may still delete them",
            taken_over,
        );
        note(
            context,
            "Helm deletes these, as their resource-policy annotation is not in its manifest",
            kept_in_vain,
        );
        note(
            context,
            "`helm uninstall` fails while its manifest has types that are not served",
            unserved(view, record),
        );
        if question != Question::Diagnosis {
            let hooks = record
                .hooks
                .iter()
                .map(|hook| release.find(view, &hook.object).object);
            note(
                context,
                "whether these delete hooks succeed is not predicted",
                hooks,
            );
        }
    }

    /// Adds the objects whose annotations name the release, which takes a list of every type.
    fn add_annotated(&mut self, context: &Context<'_>, request: &Request) {
        let snapshot = context.view.snapshot;
        let release = &mut self.release;
        let sweep = context.sweep(&Scope::Everywhere);
        self.gaps.extend(sweep.gaps.iter().cloned());
        let is_pending = sweep.pending
            || (!sweep.gaps.is_empty()
                && context
                    .sweep(&Scope::Namespace(release.namespace.clone()))
                    .pending);
        if is_pending {
            return;
        }
        // Leave out objects that only inherit the annotations: a Deployment, for one, copies its
        // annotations to its ReplicaSets.
        let inherits = |object: &Obj| {
            let controller = object
                .controller()
                .and_then(|owner| snapshot.object(&owner.uid));
            controller
                .is_some_and(|controller| controller != object && release.is_named_by(controller))
        };
        let named = snapshot
            .objects()
            .filter(|object| release.is_named_by(object) && !object.resource.is_event());
        let mut members: Vec<Obj> = named.filter(|object| !inherits(object)).cloned().collect();
        members.sort();
        // Anybody can copy an object with its annotations. So outside the release's namespace,
        // annotations are enough to explain a hang, but never to justify a delete.
        if request.writes || request.question != Question::Diagnosis {
            let elsewhere =
                members.extract_if(.., |member| member.namespace() != Some(&release.namespace));
            let text = "left out, as they are outside the release's namespace and only \
                        annotations tie them to it";
            note(context, text, elsewhere.collect::<Vec<_>>());
        }
        // The sweep may have come from a cache that lags.
        for target in members
            .iter()
            .map(|member| targets::find_again(context.view, member))
        {
            match target.presence {
                Presence::Gone => {}
                _ if is_kept_by_helm(&target.object) => release.kept.push(target.object),
                _ => self.targets.push(target),
            }
        }
    }

    /// Sets the status of a release that has no record. If nothing of it is found, points to
    /// releases of that name in other namespaces.
    fn set_status_without_record(
        &mut self,
        context: &Context<'_>,
        request: &Request,
    ) -> anyhow::Result<()> {
        let release = &mut self.release;
        if !self.targets.is_empty() || !release.kept.is_empty() {
            release.status = ReleaseStatus::Forgotten;
            return Ok(());
        }
        release.status = ReleaseStatus::NotFound;
        let records = context
            .view
            .snapshot
            .objects()
            .filter(|object| release::recorded_in(object) == Some(&release.name));
        let mut namespaces: BTreeSet<&str> =
            records.filter_map(|record| record.namespace()).collect();
        namespaces.remove(release.namespace.as_str());
        // A prediction about nothing would be a false all-clear.
        if request.question != Question::Diagnosis
            && request.namespace.is_none()
            && !namespaces.is_empty()
            && context.view.is_settled()
        {
            anyhow::bail!(
                "there is no Helm release {} in {}, but there is one in {}; give -n",
                release.name,
                release.namespace,
                crate::text::some_of(namespaces, 3)
            );
        }
        note(
            context,
            "did you mean to give -n? A release of that name exists in",
            namespaces,
        );
        Ok(())
    }
}

/// An uninstall that is past its hooks has sent every delete. If an object is still live, and
/// something would refuse its delete, that refusal is reported as the cause.
fn blame_refusals(context: &Context<'_>, outcomes: &mut [Outcome]) {
    let live: Vec<&mut Outcome> = outcomes
        .iter_mut()
        .filter(|outcome| outcome.state == State::Live)
        .collect();
    let objects: Vec<Obj> = live.iter().map(|outcome| outcome.object.clone()).collect();
    let mut simulation = Simulation::new(context, Schedule::BestCase);
    for object in &objects {
        _ = simulation.apply(&Change::Delete(PropagationPolicy::Background).to(object));
    }
    for (outcome, mut findings) in live
        .into_iter()
        .zip(CauseSearch::new(simulation, &objects).findings())
    {
        let is_its_delete =
            |task: &Task| task.object == outcome.object && matches!(task.rule, Rule::Delete(_));
        findings.retain(|finding| finding.task.as_ref().is_some_and(is_its_delete));
        if has_fault(&findings) {
            outcome.state = State::Stuck;
            outcome.findings = findings;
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

/// The manifest's types that the cluster does not serve. Before Helm deletes anything, it looks
/// each type up in exactly the version that the manifest has.
fn unserved(view: &View<'_>, record: &ReleaseRecord) -> BTreeSet<String> {
    let is_unserved = |entry: &&ManifestEntry| {
        matches!(
            view.discovery().map(&entry.api_version, &entry.kind),
            Mapping::Unserved
        )
    };
    let entries = record
        .manifest
        .iter()
        .filter(|entry| !entry.keep)
        .filter(is_unserved);
    entries
        .map(|entry| format!("{} {}", entry.api_version, entry.kind))
        .collect()
}

impl Release {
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
        let is_due = |hook: &&HelmHook| {
            self.status != ReleaseStatus::Uninstalling
                && hook.events.iter().any(|event| event == "pre-delete")
        };
        self.hooks.iter().filter(is_due).map(|hook| &hook.object)
    }

    /// Whether the object's annotations name this release.
    pub fn is_named_by(&self, object: &Object) -> bool {
        release::of(object) == Some((&self.name, &self.namespace))
    }

    /// The record of the latest revision, which is the one that Helm uninstalls. Also sets the
    /// driver and the status from the Secret or ConfigMap that has the record.
    fn read_record<'s>(&mut self, view: &View<'s>) -> Seen<Option<&'s ReleaseRecord>> {
        let selector = Selector::from_map(&serde_json::json!({"name": self.name, "owner": "helm"}));
        let revision = |storage: &&Obj| {
            storage
                .labels
                .get("version")
                .and_then(|version| version.parse::<u64>().ok())
        };
        let mut unseen = None;
        for driver in Driver::ALL {
            let filter = Filter::Labels(selector.clone());
            let stored = view.list_at(
                driver.stores_in(),
                Some(&self.namespace),
                filter,
                Depth::Metadata,
            );
            if let Some(storage) = stored.items.iter().max_by_key(revision) {
                self.driver = driver;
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
        self.judge_hooks(context, analysis);
        // Helm has sent no delete yet, so it is no finding that an object is not being deleted.
        if self.awaits_hook || matches!(self.status, ReleaseStatus::Installed(_)) {
            for outcome in analysis
                .outcomes
                .iter_mut()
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
            blame_refusals(context, &mut analysis.outcomes);
        }
        self.note_kept_but_deleted(context, analysis);
        analysis.release = Some(self);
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
