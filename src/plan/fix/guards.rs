//! Decides which remedies the flags allow, and has the guards that no flag overrides.
//!
//! Removing the finalizer of a controller that is shown to be gone needs `--force`, and a deletion
//! that is older than `--stuck-after`. Removing the finalizer `orphan` is never allowed.

use crate::analysis::{Impact, Start};
use crate::api::{ORPHAN, Obj, Time, Type, volume};
use crate::causes::{Level, Remedy};
use crate::change::{Action, PropagationPolicy, quote};
use crate::model::{Context, Finding, Scope, is_third_party, is_vital};
use crate::plan::{Step, Withheld};

/// What the command line allows a fix or a teardown to do about a cause.
#[derive(Clone, Default)]
pub struct FixPolicy {
    pub force: bool,
    /// The names given with `--finalizer`.
    pub finalizers: Vec<String>,
    pub all_finalizers: bool,
    /// True with `--yes`, when nobody reads what else a step sets off.
    pub unattended: bool,
    /// Whether the targets were asked for one by one, and not found by a search.
    pub by_name: bool,
    /// A teardown waits until a deletion is old enough for a step, where a fix withholds that step.
    pub is_teardown: bool,
}

impl FixPolicy {
    /// Whether `--finalizer` names this finalizer. Naming `orphan` has no effect.
    pub fn names(&self, finalizer: &str) -> bool {
        finalizer != ORPHAN && self.finalizers.iter().any(|named| named == finalizer)
    }

    /// Whether the user has said not to wait for this finalizer's controller.
    pub fn is_overridden(&self, finalizer: &str) -> bool {
        self.all_finalizers || self.names(finalizer)
    }

    pub fn overrides_any(&self) -> bool {
        self.all_finalizers || !self.finalizers.is_empty()
    }

    /// The flags that override finalizers, as they go into a plan's hash.
    pub fn override_flags(&self) -> Vec<String> {
        let named = self
            .finalizers
            .iter()
            .map(|name| format!("--finalizer {name}"));
        named
            .chain(self.all_finalizers.then(|| "--all-finalizers".to_owned()))
            .collect()
    }

    /// The reason to withhold a step that needs `--force`, unless that flag was given.
    pub fn needs_force(&self) -> Option<Withheld> {
        (!self.force).then(|| Withheld::NeedsFlags("needs --force".to_owned()))
    }

    /// Whether the flags allow removing this finalizer from this object. `--all-finalizers` covers
    /// only third parties' finalizers.
    pub fn overrides(&self, object: &Obj, finalizer: &str) -> bool {
        self.names(finalizer) || (self.all_finalizers && is_third_party(object, finalizer))
    }

    /// The remedy that a fix would use for this finding: the least risky one that has writes. A
    /// remedy that removes a finalizer which the flags cover goes first, since the user asked for
    /// that, and not for a controller to be scaled up.
    pub fn choose(&self, finding: &Finding) -> Option<Remedy> {
        let is_named = |action: &Action| {
            action
                .removed_finalizer()
                .is_some_and(|name| self.overrides(&action.object, name))
        };
        let remedies = finding.cause.explain().remedies.into_iter();
        let possible =
            remedies.filter(|remedy| remedy.level < Level::Manual && !remedy.actions.is_empty());
        possible.min_by_key(|remedy| (!remedy.actions.last().is_some_and(is_named), remedy.level))
    }

    /// Whether the deletion must be older than `--stuck-after` for this step.
    fn needs_age(&self, step: &Step) -> bool {
        let is_named = step
            .action
            .removed_finalizer()
            .is_some_and(|name| self.names(name));
        step.action.change.starts_a_controller() || (step.skips_clean_up() && !is_named)
    }

    /// Whether the run waits for `--stuck-after`, and takes the step only if the object is still
    /// blocked then. When the run itself starts a clean-up, a controller that may be alive gets
    /// that long to do it, whichever flags are given.
    pub fn waits_for_stuck_after(
        &self,
        context: &Context<'_>,
        target: &Obj,
        finding: &Finding,
        step: &Step,
    ) -> bool {
        let may_skip_a_working_controller =
            finding.cause.code().controller_may_be_working() && step.skips_clean_up();
        if self.is_teardown {
            return may_skip_a_working_controller || self.needs_age(step);
        }
        // A target that is Terminating was deleted before this run. `withholds` judges its age.
        let held = finding.held();
        let is_terminating_target = held == target && held.deletion.is_some();
        may_skip_a_working_controller
            && !is_terminating_target
            && is_recent(context, held.deletion_requested())
    }

    /// Why a remedy's main step may not be taken for this target. The first reason that applies
    /// counts.
    pub fn withholds(
        &self,
        context: &Context<'_>,
        target: &Obj,
        finding: &Finding,
        step: &Step,
    ) -> Option<Withheld> {
        let object = &step.action.object;
        let finalizer = step.action.removed_finalizer();
        let is_too_soon =
            !self.is_teardown && self.needs_age(step) && is_young(context, target, finding.held());
        let needs = |flags: String| Some(Withheld::NeedsFlags(flags));

        if finalizer == Some(ORPHAN) {
            let why =
                "removing the finalizer orphan would delete dependents that are meant to stay";
            return Some(Withheld::Refused(why.to_owned()));
        }
        if let Some(name) = finalizer
            && step.level == Level::Override
            && !self.overrides(object, name)
        {
            return needs(format!("needs --force --finalizer {}", quote(name)));
        }
        if step.level > Level::Safe && !self.force {
            return self.needs_force();
        }
        if is_too_soon {
            let stuck_after = context.settings.stuck_after;
            let or_name_it = finalizer
                .map(|name| format!(" or --finalizer {}", quote(name)))
                .unwrap_or_default();
            return needs(format!(
                "the deletion is younger than --stuck-after ({stuck_after}); \
                 wait, or add --stuck-after=0s{or_name_it}"
            ));
        }
        if step.action.change.starts_a_controller() && self.unattended && !self.by_name {
            let why = "somebody may have scaled the controller to 0 on purpose; \
                       name the stuck object, or run without --yes";
            return needs(why.into());
        }
        // Nobody has asked to delete a dependent that outlived its owner.
        if finding.cause.fault.is_leaked_dependent() {
            if !(self.by_name && object == target) {
                let handle = quote(&object.handle());
                return needs(format!("deleted only if you name it: {handle}"));
            }
            return too_much_would_go(context, object).map(Withheld::Refused);
        }
        None
    }
}

/// Whether the deletion is younger than `--stuck-after`. A target that is not Terminating counts
/// from the deletion of the held object, or else of its namespace. A PV counts from its release, if
/// that was earlier.
fn is_young(context: &Context<'_>, target: &Obj, held: &Obj) -> bool {
    let requested = target
        .deletion_requested()
        .or(held.deletion_requested())
        .or_else(|| context.namespace_of(target)?.deletion);
    let released = held
        .is(Type::VOLUME)
        .then(|| volume::released_at(&*context.view.whole(held).ok()?))
        .flatten();
    is_recent(context, requested.into_iter().chain(released).min())
}

/// Whether this time is less than `--stuck-after` ago. `None` stands for a deletion that has yet to
/// be asked for, whose age is 0.
fn is_recent(context: &Context<'_>, requested: Option<Time>) -> bool {
    let age = requested.map_or(0, |requested| context.view.now().since(requested).0.max(0));
    age < context.settings.stuck_after.0
}

/// Why a fix must not delete this dependent that outlived its owner: a PVC, a PV, a Namespace or a
/// CRD would go with it, or that cannot be ruled out.
fn too_much_would_go(context: &Context<'_>, leaked: &Obj) -> Option<String> {
    let scope = Scope::below(leaked);
    if let Some(gap) = context.sweep(&scope).gaps.first() {
        return Some(format!(
            "could not read {}, so it is unknown what else would be deleted",
            gap.what
        ));
    }
    let impact = Impact::of(
        context,
        [Start::Delete(leaked.clone(), PropagationPolicy::Background)],
    );
    let (vital, _) = impact
        .losses()
        .into_iter()
        .find(|(object, _)| is_vital(object))?;
    Some(format!(
        "this would also delete {vital}; check that, then delete the object by hand"
    ))
}
