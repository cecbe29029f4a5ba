//! The objects that must survive: those that `--except` names, those with the label
//! `why-stuck/protect=true`, and in a run that writes, those of the types that `--exclude` names.

use std::cell::OnceCell;

use anyhow::{Context as _, bail, ensure};
use foldhash::HashMap;

use super::targets::{self, Presence};
use super::{Exclusions, Impact, Request, Selection, Start, operator, type_names};
use crate::api::{Depth, Name, Obj, Object, Type};
use crate::causes::{Protection, Warning, WarningDetail};
use crate::model::{Context, Scope};
use crate::snapshot::{Filter, NotAvailable, Query};
use crate::text::some_of;

pub const PROTECT_LABEL: &str = "why-stuck/protect";

/// Says which objects must survive, and why.
pub struct Spared {
    /// The objects of `--except`. They are matched by name and not by UID, so that an object stays
    /// spared if it is recreated during the run.
    excepted: Vec<Obj>,
    /// The excepted Namespaces that spare the objects in them too.
    excepted_namespaces: Vec<Name>,
    /// The namespaces with the label, where that spares the objects in them too.
    protected_namespaces: Vec<Name>,
    /// `None` in a run that does not write.
    excluded: Option<Exclusions>,
    spares_anything: OnceCell<bool>,
}

impl Spared {
    /// Fails if `--except` names nothing, or if a run that writes cannot read what it is to spare.
    pub fn new(context: &Context<'_>, request: &Request) -> anyhow::Result<Self> {
        let mut excepted = Vec::new();
        for (word, name) in &request.except {
            excepted.extend(find_excepted(context, request, word, name)?);
        }
        let excluded = if request.writes {
            Some(Exclusions::new(context.view, request)?)
        } else {
            None
        };
        let scope = targets::scope(context.view, request);
        for resource in excluded.iter().flat_map(Exclusions::types) {
            let query = Query::new(resource, scope.namespace(), Filter::All);
            let listing = context.view.query(&query, Depth::Cached);
            let gap = listing.unseen.and_then(NotAvailable::into_gap);
            if gap.is_some_and(|gap| gap.is_forbidden()) {
                let flag = format!("--exclude {}", resource.qualified());
                refuse_unreadable(context, request, &flag)?;
            }
        }
        let (alone, excepted_namespaces): (Vec<Name>, Vec<Name>) = excepted
            .iter()
            .filter(|object| object.is(Type::NAMESPACE))
            .map(|namespace| namespace.name.clone())
            .partition(|name| asks_for_content(context, request, name));
        for name in alone.iter().filter(|_| !request.is_replanning) {
            context.note(format!(
                "--except ns/{name} spares only the Namespace, since you ask for objects in it"
            ));
        }
        let is_survey = request.is_overview() || request.is_for_cloud_resources();
        let heeds_label = request.writes || request.is_cloud_prediction();
        Ok(Self {
            excepted,
            excepted_namespaces,
            protected_namespaces: if is_survey && heeds_label {
                protected_namespaces(context, &scope)
            } else {
                Vec::new()
            },
            excluded,
            spares_anything: OnceCell::new(),
        })
    }

    /// False for most runs, which can then skip every check.
    pub fn spares_anything(&self, context: &Context<'_>) -> bool {
        *self.spares_anything.get_or_init(|| {
            !self.excepted.is_empty()
                || !context.view.others.is_empty()
                || self
                    .excluded
                    .as_ref()
                    .is_some_and(|excluded| !excluded.types().is_empty())
                || context
                    .view
                    .snapshot
                    .objects()
                    .any(|object| self.protection_of(object).is_some())
        })
    }

    /// Why the object must survive. `None` if it may be deleted.
    pub fn protection_of(&self, object: &Object) -> Option<Protection> {
        let is_protected = |name: &Name| self.protected_namespaces.contains(name);
        if has_protect_label(object) || object.namespace.as_ref().is_some_and(is_protected) {
            Some(Protection::Label)
        } else if self.excepts(object) {
            Some(Protection::Excepted)
        } else {
            self.excluded
                .as_ref()
                .filter(|types| types.covers(&object.resource))
                .map(|_| Protection::Excluded)
        }
    }

    fn excepts(&self, object: &Object) -> bool {
        let is_same_object = |named: &Obj| {
            named.resource.same_type(&object.resource)
                && named.name == object.name
                && named.namespace == object.namespace
        };
        let is_excepted = |namespace: &Name| self.excepted_namespaces.contains(namespace);
        self.excepted.iter().any(is_same_object)
            || object.namespace.as_ref().is_some_and(is_excepted)
    }

    /// Whether an object that the request selects is dropped from the targets. `--except` always
    /// drops it. The label and `--exclude` do so only in a teardown whose targets were not typed as
    /// `TYPE/NAME`: an object that the user typed, or that is stuck, has to get an answer.
    pub fn leaves_out(&self, context: &Context<'_>, request: &Request, object: &Obj) -> bool {
        let heeds_label = (request.is_teardown() || request.is_cloud_prediction())
            && !matches!(request.selection, Selection::Named(_));
        let is_spared = |object: &Obj| {
            if heeds_label {
                self.protection_of(object).is_some()
            } else {
                self.excepts(object)
            }
        };
        // A selector finds a Deployment's ReplicaSets and Pods too, and sparing the Deployment
        // means sparing those.
        let controller_of = |below: &Obj| {
            context
                .view
                .snapshot
                .object(&below.controller()?.uid)
                .cloned()
        };
        let depth = if request.is_by_name() {
            1
        } else {
            MOST_CONTROLLERS
        };
        std::iter::successors(Some(object.clone()), controller_of)
            .take(depth)
            .any(|above| is_spared(&above))
    }

    /// Adds a note that names the objects which were dropped from the targets.
    pub fn note_left_out<'o>(context: &Context<'_>, objects: impl IntoIterator<Item = &'o Obj>) {
        let names = some_of(objects, 6);
        if !names.is_empty() {
            context.note(format!(
                "skipped, as spared by --except or by the label {PROTECT_LABEL}: {names}"
            ));
        }
    }

    /// The writes that could destroy an object which must survive, each with a warning about one
    /// such object. A write is a key and the starts of its impact.
    pub fn endangering<K>(
        &self,
        context: &Context<'_>,
        writes: Vec<(K, Vec<Start>)>,
    ) -> Vec<(K, Warning)> {
        if !self.spares_anything(context) {
            return Vec::new();
        }
        harmful_writes(context, writes, |impact| self.endangered_by(impact))
            .into_iter()
            .filter_map(|(key, warnings)| Some((key, warnings.into_iter().next()?)))
            .collect()
    }

    /// One warning for each object that must survive, and that is in the impact.
    pub fn endangered_by(&self, impact: &Impact) -> Vec<Warning> {
        let warning = |object: &Obj| {
            Some(WarningDetail::Protected(self.protection_of(object)?).about(object))
        };
        let mut warnings: Vec<Warning> = impact.objects().filter_map(warning).collect();
        for remote in &impact.remote {
            warnings.extend(
                remote
                    .impact
                    .objects()
                    .filter_map(warning)
                    .map(|it| remote.claim(it)),
            );
        }
        Warning::tidy(&mut warnings);
        warnings
    }
}

/// Whether the request asks for objects in this very namespace. Then `--except ns/NAME` means that
/// those go and the Namespace stays. Otherwise it means that the run keeps out of the namespace.
///
/// A type or an operator that the run has deleted counts as being there, so that the answer never
/// turns against a plan that is under way.
fn asks_for_content(context: &Context<'_>, request: &Request, namespace: &str) -> bool {
    let scope = targets::scope(context.view, request);
    let default = request.namespace.as_deref().or(scope.namespace());
    let is_namespaced = |word: &String| {
        let types = type_names::types(context, word, false).ok();
        types.is_none_or(|types| types.iter().any(|resource| resource.namespaced))
    };
    let is_selected = match &request.selection {
        Selection::Overview | Selection::CloudResources(_) => false,
        Selection::Named(names) => {
            default == Some(namespace) && names.iter().any(|(word, _)| is_namespaced(word))
        }
        Selection::Types(words, _) => {
            scope.namespace() == Some(namespace) && words.iter().any(is_namespaced)
        }
        Selection::Labelled(_) => scope.namespace() == Some(namespace),
        Selection::Manifests(manifests) => manifests.iter().any(|manifest| {
            let own = manifest.namespace.as_deref();
            let discovery = context.view.discovery();
            match discovery.by_kind(&manifest.api_version, &manifest.kind) {
                Some(resource) => resource.namespaced && own.or(default) == Some(namespace),
                None => own == Some(namespace),
            }
        }),
        Selection::Operator(asked) => !operator::runs_outside(context, request, asked, namespace),
        Selection::Pinned(objects) => objects
            .iter()
            .any(|object| object.namespace() == Some(namespace)),
    };
    let mut releases = request.releases.iter();
    is_selected || releases.any(|it| it.namespace.as_deref().or(default) == Some(namespace))
}

fn has_protect_label(object: &Object) -> bool {
    let value = object.labels.get(PROTECT_LABEL);
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn protected_namespaces(context: &Context<'_>, scope: &Scope) -> Vec<Name> {
    let namespaces = match scope.namespace() {
        Some(name) => Vec::from_iter(context.namespace(name).ok().flatten()),
        None => context.view.list(Type::NAMESPACE, None, Filter::All).items,
    };
    let protected = namespaces.iter().filter(|it| has_protect_label(it));
    protected.map(|it| it.name.clone()).collect()
}

/// Which of these writes lead to harm, each with its warnings. A write is a key and the starts of
/// its impact, and `harms` gives the warnings about an impact's objects.
///
/// One impact serves all the writes, but it may record only one of several ways to an object. So
/// the writes that seem harmless are searched again, until no more are found.
pub fn harmful_writes<K>(
    context: &Context<'_>,
    mut writes: Vec<(K, Vec<Start>)>,
    harms: impl Fn(&Impact) -> Vec<Warning>,
) -> Vec<(K, Vec<Warning>)> {
    let mut harmful = Vec::new();
    while !writes.is_empty() {
        let starts = writes.iter().flat_map(|(_, starts)| starts.iter().cloned());
        let impact = Impact::of(context, starts);
        let mut leads_to: HashMap<Obj, Vec<&Warning>> = HashMap::default();
        let warnings = harms(&impact);
        for warning in &warnings {
            for ancestor in impact.cascades_from_transitively(warning.local_object()) {
                leads_to.entry(ancestor).or_default().push(warning);
            }
        }
        let warnings_of = |starts: &[Start]| -> Vec<Warning> {
            let found = starts
                .iter()
                .filter_map(|start| leads_to.get(start.object()));
            found.flatten().copied().cloned().collect()
        };
        let does_harm = |start: &Start| leads_to.contains_key(start.object());
        let known = harmful.len();
        let found = writes.extract_if(.., |(_, starts)| starts.iter().any(does_harm));
        harmful.extend(found.map(|(key, starts)| (key, warnings_of(&starts))));
        if harmful.len() == known {
            break;
        }
    }
    harmful
}

/// The objects that `--except word/name` names. Fails if it names none.
fn find_excepted(
    context: &Context<'_>,
    request: &Request,
    word: &str,
    name: &str,
) -> anyhow::Result<Vec<Obj>> {
    let flag = format!("--except {word}/{name}");
    let found = match targets::wherever_named(context, request, word, name) {
        Ok(found) => found,
        Err(_) if request.is_replanning => return Ok(Vec::new()),
        Err(error) => return Err(error).context(flag),
    };
    let is_absent = found
        .iter()
        .all(|target| matches!(target.presence, Presence::Gone));
    if is_absent && !request.is_replanning && context.view.is_settled() {
        let is_namespaced = found.iter().any(|target| target.object.namespace.is_some());
        let place = match &request.namespace {
            Some(namespace) if is_namespaced => format!(" in {namespace}"),
            _ => String::new(),
        };
        bail!("{flag} names no object{place}, so it would spare nothing; check the name, and -n");
    }
    let is_read = found
        .iter()
        .any(|target| matches!(target.presence, Presence::Present));
    if !is_read && !is_absent {
        refuse_unreadable(context, request, &flag)?;
    }
    Ok(found.into_iter().map(|target| target.object).collect())
}

/// Stops a run that writes, because what `flag` names could not be read. Such an object may be a
/// dependent of any target, so nothing shows that it would survive.
fn refuse_unreadable(context: &Context<'_>, request: &Request, flag: &str) -> anyhow::Result<()> {
    ensure!(
        !request.writes
            || request.allow_gaps
            || request.is_replanning
            || !context.view.is_settled(),
        "nothing was changed: what {flag} names could not be read, so it is not known to survive; \
         to go ahead anyway, add --allow-gaps"
    );
    Ok(())
}

/// How far up a chain of controlling owners is followed. The limit ends the walk in a cycle.
const MOST_CONTROLLERS: usize = 8;
