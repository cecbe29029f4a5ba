//! Finds the objects that `helm uninstall` would delete, or has left behind.
//!
//! The targets come from the manifest in the release's latest record. Helm deletes that record at
//! the end of an uninstall, even if objects are still Terminating. Without a record, the targets
//! are the objects whose `meta.helm.sh/release-name` and `meta.helm.sh/release-namespace`
//! annotations name the release.

use std::collections::BTreeSet;

use anyhow::Context as _;

use super::{Release, ReleaseStatus, note, order};
use crate::analysis::targets::{self, Presence, ResolvedTarget, ResolvedTargets};
use crate::analysis::{Question, ReleaseName, Request};
use crate::api::release::{self, Driver, ReleaseRecord};
use crate::api::{Obj, is_kept_by_helm};
use crate::change::PropagationPolicy;
use crate::model::{Context, Scope};
use crate::snapshot::{Gap, NotAvailable, Source};

/// A release, with the targets and the gaps that the search for its objects has found so far.
struct ReleaseSearch {
    release: Release,
    targets: Vec<ResolvedTarget>,
    gaps: BTreeSet<Gap>,
}

/// The release's objects as targets, in the order in which Helm deletes them.
pub fn resolve(
    context: &Context<'_>,
    request: &Request,
    asked: &ReleaseName,
) -> anyhow::Result<ResolvedTargets> {
    let view = context.view;
    let scope = targets::scope(view, request);
    let name = &asked.name;
    let given_namespace = asked.namespace.as_deref().or(request.namespace.as_deref());
    let namespace = given_namespace.or(scope.namespace());
    let release = Release {
        name: name.clone(),
        namespace: namespace
            .with_context(|| format!("give -n with the namespace of the release {name}"))?
            .into(),
        status: ReleaseStatus::Unknown,
        members: BTreeSet::new(),
        records: Vec::new(),
        kept: Vec::new(),
        awaits_hook: false,
        obstacles: Vec::new(),
        written: None,
        is_torn_down: request.is_teardown(),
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
            found.set_status_without_record(context, request, given_namespace.is_some())?;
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
    // Where Helm is run as a step of the plan, the records are among what the plan deletes.
    if request.operator().is_some() && found.release.can_be_uninstalled() {
        let records = found.release.records.iter();
        found
            .targets
            .extend(records.map(|record| targets::find_again(view, record)));
    }
    found.release.members = found
        .targets
        .iter()
        .map(|target| target.object.clone())
        .collect();
    Ok(ResolvedTargets {
        targets: found.targets,
        gaps: found.gaps,
        releases: vec![found.release],
        ..ResolvedTargets::default()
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
        let mut kept_in_vain = Vec::new();
        for entry in order::sorted(record) {
            let target = release.find(view, entry);
            let object = &target.object;
            let is_live = object.deletion.is_none();
            match target.presence {
                Presence::Gone => {}
                _ if entry.keep => release.kept.push(target.object),
                Presence::Unreadable(_) => self.targets.push(target),
                // Helm's delete did not reach this object, which is not the release's own.
                Presence::Present
                    if is_uninstalled
                        && !release.is_named_by(object)
                        && (is_live || object.created > release.written) => {}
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
        release.obstacles = release.find_obstacles(view, record, question);
        note(
            context,
            "Helm deletes these, as it reads resource-policy only at the top of a document in its \
             manifest",
            kept_in_vain,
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
        is_namespace_given: bool,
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
            && !is_namespace_given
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
