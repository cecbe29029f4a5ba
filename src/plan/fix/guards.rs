//! What the flags allow, and the guards that no flag lifts.
//!
//! Removing the finalizer of a controller that is shown to be gone needs `--force`, and a deletion
//! that is older than `--stuck-after`. Removing `orphan` is never allowed.

use crate::analysis::{Impact, Start};
use crate::api::{ORPHAN, Obj, Time, Type, volume};
use crate::causes::{Level, Remedy};
use crate::change::{Action, Change, PropagationPolicy, quote};
use crate::model::{Context, Finding, Scope, is_third_party, is_vital};
use crate::plan::{Step, Withheld};

#[derive(Clone, Default)]
pub struct FixPolicy {
    pub force: bool,
    pub finalizers: Vec<String>,
    pub all_finalizers: bool,
    /// With `--yes`, nobody reads what else a step sets off.
    pub unattended: bool,
    /// Whether the targets were asked for one by one, and not found by a search.
    pub by_name: bool,
    /// A teardown waits until a deletion is old enough for a step, where a fix withholds that step.
    pub is_teardown: bool,
}

impl FixPolicy {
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

    pub fn override_flags(&self) -> Vec<String> {
        let named = self
            .finalizers
            .iter()
            .map(|name| format!("--finalizer {name}"));
        named
            .chain(self.all_finalizers.then(|| "--all-finalizers".to_owned()))
            .collect()
    }

    pub fn needs_force(&self) -> Option<Withheld> {
        (!self.force).then(|| Withheld::NeedsFlags("needs --force".to_owned()))
    }

    pub fn overrides(&self, object: &Obj, finalizer: &str) -> bool {
        self.names(finalizer) || (self.all_finalizers && is_third_party(object, finalizer))
    }

    /// A finalizer that the user named goes first: they asked for that, and not for a controller to
    /// be scaled up.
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
        step.action.change == Change::ScaleUp || (step.skips_clean_up() && !is_named)
    }

    /// Whether the step is taken only if its object is still held after `--stuck-after`. A
    /// controller that may be alive gets that long for a clean-up which the run itself sets going,
    /// whichever flags are given.
    pub fn makes_wait(
        &self,
        context: &Context<'_>,
        target: &Obj,
        finding: &Finding,
        step: &Step,
    ) -> bool {
        let held = finding.held();
        let may_be_alive = finding.cause.code().controller_may_be_working();
        let is_untried = may_be_alive && step.skips_clean_up();
        if self.is_teardown {
            is_untried || self.needs_age(step)
        } else {
            is_untried
                && (held != target || held.deletion.is_none())
                && is_recent(context, held.deletion_requested())
        }
    }

    /// Why a remedy's main step may not be taken for this target.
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
        let is_leak = finding.cause.fault.is_leaked_dependent();
        let needs = |flags: String| Some(Withheld::NeedsFlags(flags));
        match finalizer {
            Some(ORPHAN) => Some(Withheld::Refused(
                "removing orphan would delete the dependents that were to be kept".to_owned(),
            )),
            Some(name) if step.level == Level::Override && !self.overrides(object, name) => {
                needs(format!("needs --force --finalizer {}", quote(name)))
            }
            _ if step.level > Level::Safe && !self.force => self.needs_force(),
            _ if is_too_soon => {
                let by_name = finalizer
                    .map(|name| format!(", or name it with --finalizer {}", quote(name)))
                    .unwrap_or_default();
                needs(format!(
                    "the deletion is younger than --stuck-after; wait, or lower that flag{by_name}"
                ))
            }
            _ if step.action.change == Change::ScaleUp && self.unattended && !self.by_name => {
                needs(
                    "a count of 0 is somebody's decision; name the target, or run it without --yes"
                        .into(),
                )
            }
            _ if is_leak && !(self.by_name && object == target) => needs(format!(
                "needs to be asked for by name, as {}",
                quote(&object.handle())
            )),
            _ if is_leak => too_much_would_go(context, object).map(Withheld::Refused),
            _ => None,
        }
    }
}

/// A live target is as old as the deletion that has reached it, and a volume's deletion began when
/// it was released.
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

/// `None` stands for a deletion that has yet to be asked for.
fn is_recent(context: &Context<'_>, requested: Option<Time>) -> bool {
    requested.map_or(0, |requested| context.view.now().since(requested).0.max(0))
        < context.settings.stuck_after.0
}

fn too_much_would_go(context: &Context<'_>, leaked: &Obj) -> Option<String> {
    let home = Scope::below(leaked);
    if let Some(gap) = context.sweep(&home).gaps.first() {
        return Some(format!(
            "what would go with it is not known, as {} could not be read",
            gap.what
        ));
    }
    let impact = Impact::of(
        context,
        [Start::Delete(leaked.clone(), PropagationPolicy::Background)],
    );
    let (precious, _) = impact
        .losses()
        .into_iter()
        .find(|(object, _)| is_vital(object))?;
    Some(format!(
        "{precious} would go with it; check that, and delete it by hand"
    ))
}
