//! What the flags allow, and the guards that no flag lifts.

use std::collections::HashSet;

use super::step::{Step, Withheld};
use crate::api::{ORPHAN, Obj};
use crate::causes::{Code, Level, Remedy};
use crate::change::{Change, quote};
use crate::model::{Context, Finding, Scope, is_precious, is_third_party};

#[derive(Clone, Default)]
pub struct Allowance {
    pub force: bool,
    pub finalizers: Vec<String>,
    pub all_finalizers: bool,
    /// With `--yes`, nobody reads what else a step sets off.
    pub unattended: bool,
    /// Whether the targets were asked for one by one, and not found by a search.
    pub by_name: bool,
    pub mends_leftovers_in: Option<Scope>,
}

impl Allowance {
    pub fn names(&self, finalizer: &str) -> bool {
        finalizer != ORPHAN && self.finalizers.iter().any(|named| named == finalizer)
    }

    pub fn overrides(&self, object: &Obj, finalizer: &str) -> bool {
        self.names(finalizer) || (self.all_finalizers && is_third_party(object, finalizer))
    }

    /// A finalizer that the user named goes first: they asked for that, and not for a controller to be revived.
    pub fn choose<'f>(&self, finding: &'f Finding) -> Option<&'f Remedy> {
        let possible = || {
            finding.cause.remedies.iter().filter(|remedy| remedy.level < Level::Manual && !remedy.actions.is_empty())
        };
        let named = possible()
            .find(|remedy| stripped_by(remedy).is_some_and(|(object, finalizer)| self.overrides(object, finalizer)));
        named.or_else(|| possible().min_by_key(|remedy| remedy.level))
    }

    /// Why a remedy's main step may not be taken for this target.
    pub fn withholds(&self, context: &Context<'_>, target: &Obj, finding: &Finding, step: &Step) -> Option<Withheld> {
        let object = &step.action.object;
        let finalizer =
            if let Change::RemoveFinalizer(name) = &step.action.change { Some(name.as_str()) } else { None };
        let named = finalizer.is_some_and(|name| self.names(name));
        let is_leak = finding.cause.code == Code::OwnerRefUnresolvable
            && step.level == Level::Force
            && matches!(step.action.change, Change::Delete(_));
        let needs = |flags: String| Some(Withheld::NeedsFlags(flags));
        match finalizer {
            Some(ORPHAN) => {
                Some(Withheld::Refused("removing orphan would delete the dependents that were to be kept".to_owned()))
            }
            Some(name) if step.level == Level::Override && !self.overrides(object, name) => {
                needs(format!("needs --force --finalizer {}", quote(name)))
            }
            _ if step.level > Level::Safe && !self.force => needs("needs --force".to_owned()),
            _ if step.skips_clean_up() && !named && is_young(context, target, &finding.task.object) => {
                let by_name =
                    finalizer.map(|name| format!(", or name it with --finalizer {}", quote(name))).unwrap_or_default();
                needs(format!("the deletion is younger than --stuck-after; wait, lower that{by_name}"))
            }
            _ if is_leak && !(self.by_name && object == target) => {
                needs(format!("needs to be asked for by name, as {}", quote(&object.handle())))
            }
            _ if is_leak => too_much_would_go(context, object).map(Withheld::Refused),
            _ => None,
        }
    }
}

/// The object and the finalizer, if that is all that a remedy removes.
pub fn stripped_by(remedy: &Remedy) -> Option<(&Obj, &str)> {
    match remedy.actions.as_slice() {
        [only] => {
            if let Change::RemoveFinalizer(name) = &only.change {
                Some((&only.object, name))
            } else {
                None
            }
        }
        _ => None,
    }
}

/// A live target is as old as the deletion that has reached it.
fn is_young(context: &Context<'_>, target: &Obj, held: &Obj) -> bool {
    let requested =
        target.deletion_requested().or(held.deletion_requested()).or_else(|| context.namespace_of(target)?.deletion);
    requested.map_or(0, |requested| context.view.now().since(requested).0.max(0)) < context.settings.stuck_after.0
}

fn too_much_would_go(context: &Context<'_>, leaked: &Obj) -> Option<String> {
    let home = Scope::below(leaked);
    if let Some(gap) = context.sweep(&home).gaps.first() {
        return Some(format!("what would go with it is not known, as {} could not be read", gap.what));
    }
    let (mut open, mut seen) = (vec![leaked.clone()], HashSet::new());
    while let Some(object) = open.pop() {
        if is_precious(&object) {
            return Some(format!("{object} would go with it; check that, and delete it by hand"));
        }
        open.extend(
            context
                .view
                .snapshot
                .dependents(&object.uid)
                .into_iter()
                .filter(|dependent| seen.insert(dependent.clone())),
        );
    }
    None
}
