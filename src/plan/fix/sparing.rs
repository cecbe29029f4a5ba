//! Withholds each write that could destroy an object which must survive. No flag overrides this.
//!
//! Say that a Terminating Widget owns a PVC with the label `why-stuck/protect=true`. Removing the
//! Widget's finalizer would let the garbage collector delete that PVC, so the step is not taken.

use foldhash::HashMap;

use crate::analysis::{Impact, Spared, Start};
use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Action;
use crate::model::{Context, Simulation};
use crate::plan::step::starts_of;
use crate::plan::{StepId, Withheld};

/// The writes among `actions` that could destroy a spared object, each with the reason.
pub fn endangering(
    context: &Context<'_>,
    spared: &Spared,
    actions: impl Iterator<Item = Action>,
) -> HashMap<StepId, Withheld> {
    if !spared.spares_anything(context) {
        return HashMap::default();
    }
    let present = Simulation::present(context);
    let with_starts = |action: Action| (StepId::of(&action), starts_of(&present, &action));
    let mut allowed: Vec<(StepId, Vec<Start>)> = actions.map(with_starts).collect();
    let mut withheld = HashMap::default();
    // An impact may record only one of several ways to a spared object. So the remaining writes are
    // checked again, until none is withheld.
    loop {
        let impact = Impact::of(
            context,
            allowed
                .iter()
                .flat_map(|(_, starts)| starts.iter().cloned()),
        );
        let endangered = spared.endangered_by(&impact);
        let mut leads_to: HashMap<Obj, &Warning> = HashMap::default();
        for warning in &endangered {
            for ancestor in impact.cascades_from_transitively(&warning.object) {
                leads_to.entry(ancestor).or_insert(warning);
            }
        }
        let allowed_before = allowed.len();
        allowed.retain(|(step, starts)| {
            let Some(warning) = starts.iter().find_map(|start| leads_to.get(start.object())) else {
                return true;
            };
            withheld.insert(
                step.clone(),
                Withheld::Refused(format!("{} {}", warning.object, warning.summary())),
            );
            false
        });
        if allowed.len() == allowed_before {
            return withheld;
        }
    }
}
