//! Withholds each write that could destroy an object which must survive. No flag lifts this.
//!
//! A Terminating Widget owns a claim with the label `why-stuck/protect=true`. Removing the Widget's finalizer would
//! let the garbage collector take that claim, so the step is not taken.

use foldhash::HashMap;

use crate::analysis::{Impact, Spared, Start};
use crate::api::Obj;
use crate::causes::Warning;
use crate::change::Action;
use crate::model::{Context, Simulation};
use crate::plan::step::starts_of;
use crate::plan::{StepId, Withheld};

/// Those of these writes that endanger a spared object, each with the reason.
pub fn endangering(
    context: &Context<'_>,
    spared: &Spared,
    actions: impl Iterator<Item = Action>,
) -> HashMap<StepId, Withheld> {
    if !spared.spares_anything(context) {
        return HashMap::default();
    }
    let present = Simulation::present(context);
    let starts: Vec<(Action, Vec<Start>)> = actions
        .map(|action| {
            let starts = starts_of(&present, &action);
            (action, starts)
        })
        .collect();
    let impact = Impact::of(context, starts.iter().flat_map(|(_, starts)| starts.iter().cloned()));
    let endangered = spared.endangered_by(&impact);
    let mut leads_to: HashMap<Obj, &Warning> = HashMap::default();
    for warning in &endangered {
        impact
            .all_takers_of(&warning.object)
            .into_iter()
            .for_each(|taker| _ = leads_to.entry(taker).or_insert(warning));
    }
    let reason = |(action, starts): &(Action, Vec<Start>)| {
        let warning = starts.iter().find_map(|start| leads_to.get(start.object()))?;
        Some((StepId::of(action), Withheld::Refused(format!("{} {}", warning.object, warning.summary()))))
    };
    starts.iter().filter_map(reason).collect()
}
