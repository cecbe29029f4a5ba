//! The objects that must survive: those that `--except` names, those with the label
//! `why-stuck/protect=true`, and in a run that writes, those of the types that `--exclude` names.

use std::cell::OnceCell;

use anyhow::{Context as _, bail, ensure};

use super::targets::{self, Presence};
use super::{Exclusions, Impact, Request, Selection};
use crate::api::{Depth, Obj, Object, Type};
use crate::causes::{Protection, Warning, WarningDetail};
use crate::model::Context;
use crate::snapshot::{Filter, NotAvailable, Query};
use crate::text::some_of;

pub const PROTECT_LABEL: &str = "why-stuck/protect";

pub struct Spared {
    /// Known by name, so that an object stays spared if it is made anew during the run.
    excepted: Vec<Obj>,
    /// With no target, a namespace stands for all that is stuck in it.
    covers_content: bool,
    excluded: Option<Exclusions>,
    spares_anything: OnceCell<bool>,
}

impl Spared {
    pub fn new(context: &Context<'_>, request: &Request) -> anyhow::Result<Self> {
        let mut excepted = Vec::new();
        for (word, name) in &request.except {
            let value = format!("--except {word}/{name}");
            let found = match targets::wherever_named(context, request, word, name) {
                Ok(found) => found,
                Err(_) if request.is_replanning => continue,
                Err(error) => return Err(error).context(value),
            };
            let is_absent = found
                .iter()
                .all(|target| matches!(target.presence, Presence::Gone));
            if is_absent && !request.is_replanning && context.view.is_settled() {
                let place = found
                    .iter()
                    .find_map(|target| target.object.namespace())
                    .and(request.namespace.as_ref());
                let place = place
                    .map(|namespace| format!(" in {namespace}"))
                    .unwrap_or_default();
                bail!(
                    "{value} names no object{place}, so it would spare nothing; check the name, and -n"
                );
            }
            let is_read = found
                .iter()
                .any(|target| matches!(target.presence, Presence::Present));
            if !is_read && !is_absent {
                require_sight(context, request, &value)?;
            }
            excepted.extend(found.into_iter().map(|target| target.object));
        }
        let excluded = request
            .writes
            .then(|| Exclusions::new(context.view, request))
            .transpose()?;
        let scope = targets::scope(context.view, request);
        for resource in excluded.iter().flat_map(Exclusions::types) {
            let listing = context.view.query(
                &Query::new(resource, scope.namespace(), Filter::All),
                Depth::Cached,
            );
            if listing
                .unseen
                .and_then(NotAvailable::into_gap)
                .is_some_and(|gap| gap.is_forbidden())
            {
                require_sight(
                    context,
                    request,
                    &format!("--exclude {}", resource.qualified()),
                )?;
            }
        }
        Ok(Self {
            excepted,
            covers_content: request.is_overview(),
            excluded,
            spares_anything: OnceCell::new(),
        })
    }

    /// False for most runs, which can then skip every check.
    pub fn spares_anything(&self, context: &Context<'_>) -> bool {
        *self.spares_anything.get_or_init(|| {
            !self.excepted.is_empty()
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

    /// `None` for an object that may go.
    pub fn protection_of(&self, object: &Object) -> Option<Protection> {
        if object
            .labels
            .get(PROTECT_LABEL)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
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
        self.excepted.iter().any(|named| {
            let is_it = named.resource.same_type(&object.resource)
                && named.name == object.name
                && named.namespace == object.namespace;
            is_it
                || (self.covers_content
                    && named.is(Type::NAMESPACE)
                    && object.namespace() == Some(&named.name))
        })
    }

    /// Whether an object that the request selects is no target after all. The label takes an object
    /// only out of what a teardown has searched for. One that is typed out, or is stuck, has to be
    /// answered for.
    pub fn leaves_out(&self, context: &Context<'_>, request: &Request, object: &Obj) -> bool {
        let heeds_label =
            request.is_teardown() && !matches!(request.selection, Selection::Named(_));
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

    pub fn note_left_out<'o>(context: &Context<'_>, objects: impl IntoIterator<Item = &'o Obj>) {
        let names = some_of(objects, 6);
        if !names.is_empty() {
            context.note(format!(
                "spared by --except or by the label {PROTECT_LABEL}, and so no target: {names}"
            ));
        }
    }

    /// One warning for each object that must survive, and that the impact holds.
    pub fn endangered_by(&self, impact: &Impact) -> Vec<Warning> {
        let warning = |object: &Obj| {
            Some(WarningDetail::Protected(self.protection_of(object)?).about(object))
        };
        let mut warnings: Vec<Warning> = impact.objects().filter_map(warning).collect();
        Warning::tidy(&mut warnings);
        warnings
    }
}

/// An object that cannot be read may be a dependent of any target, so nothing shows that it would
/// survive.
fn require_sight(context: &Context<'_>, request: &Request, flag: &str) -> anyhow::Result<()> {
    ensure!(
        !request.writes
            || request.allow_gaps
            || request.is_replanning
            || !context.view.is_settled(),
        "nothing was changed: what {flag} names could not be read, so it is not known to survive; --allow-gaps goes ahead \
         all the same"
    );
    Ok(())
}

/// How far up a chain of controllers is followed. The limit ends the walk in a ring of owners.
const MOST_CONTROLLERS: usize = 8;
