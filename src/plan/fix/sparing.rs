//! Withholds each write that could destroy an object which must survive. No flag overrides this.
//!
//! Say that a Terminating Widget owns a PVC with the label `why-stuck/protect=true`. Removing the
//! Widget's finalizer would let the garbage collector delete that PVC, so the step is not taken.

use foldhash::HashMap;

use crate::analysis::Spared;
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
    let endangering = spared.endangering(context, actions.map(with_starts).collect());
    endangering
        .into_iter()
        .map(|(step, warning)| {
            let why = format!("{} {}", warning.object, warning.summary());
            (step, Withheld::Refused(why))
        })
        .collect()
}
