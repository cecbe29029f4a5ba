//! A clean-up in another cluster: what an Application deletes in a spoke, or a Machine's drain.
//!
//! The other cluster is asked a second question: would the controller's deletes finish there? Its
//! own simulation answers that, and each cause that it finds blocks the finalizer here.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::clean_up::{self, CleanUpStage};
use crate::api::Obj;
use crate::catalogue::{LinkSpec, Relation};
use crate::causes::{Cause, CauseClass, RemoteCause};
use crate::change::{Change, PropagationPolicy};
use crate::model::{
    CauseSearch, Context, Deleter, Finding, Hold, Race, Rule, Schedule, Simulation, VerdictBuilder,
};
use crate::snapshot::{Gap, RemoteLink, Seen};

/// One link of one finalizer, whose ends are in another cluster.
pub struct CleanUpElsewhere<'c> {
    pub finalizer: &'c str,
    pub link: &'static LinkSpec,
    pub relation: Relation,
    pub to: RemoteLink,
}

/// The other cluster's answer.
#[derive(Default)]
pub struct RemoteCleanUp {
    /// What blocks the controller as things stand.
    now: Vec<Cause>,
    /// What would block it once it has sent more deletes, or once other causes are fixed.
    later: Vec<Cause>,
    /// Whether it is waiting for some object that is Terminating.
    is_under_way: bool,
    gaps: Vec<Gap>,
    races: BTreeSet<Race>,
}

/// By the held object, the link, and whether the answer is for the worst order of events.
pub type KnownRemoteCleanUps =
    RefCell<HashMap<(Obj, *const LinkSpec, bool), Seen<Rc<RemoteCleanUp>>>>;

impl CleanUpElsewhere<'_> {
    /// `is_due` says that the controller should have sent its deletes by now.
    pub fn judge(&self, verdict: &mut VerdictBuilder<'_>, is_due: bool) {
        let simulation = verdict.simulation;
        let context = simulation.context;
        let is_worst = simulation.schedule == Schedule::WorstCase;
        let key = (
            self.to.held.clone(),
            std::ptr::from_ref(self.link),
            is_worst,
        );
        let known = context.remote_clean_ups.borrow().get(&key).cloned();
        let answer = known.unwrap_or_else(|| self.ask(context, is_worst).map(Rc::new));
        context
            .remote_clean_ups
            .borrow_mut()
            .insert(key, answer.clone());

        // What cannot be seen there may be all that the controller is waiting for.
        let Some(answer) = verdict.seen(answer) else {
            return verdict.mark_unblocked();
        };
        verdict.add_known_gaps(&answer.gaps);
        answer
            .races
            .iter()
            .for_each(|race| simulation.name_race(*race));
        verdict.blame_any(answer.now.iter().cloned());
        if !verdict.is_clear() {
            return;
        }
        // A controller that is late, and waits for nothing, is itself the cause.
        if !is_due || verdict.is_marked_unblocked() {
            verdict.blame_any(answer.later.iter().cloned());
        } else if answer.is_under_way || !answer.gaps.is_empty() {
            verdict.mark_unblocked();
        }
    }

    fn ask(&self, context: &Context<'_>, is_worst: bool) -> Seen<RemoteCleanUp> {
        let (name, other) = context.other_cluster(&self.to)?;
        let (here, there) = (Simulation::present(context), Simulation::present(other));
        let followed = here.follow_link_into(&there, &self.to, self.link, self.relation)?;

        // A drain's refusals, and the link's own gaps, come as a verdict on the held object.
        let task = Rule::RemoveHold(Hold::Finalizer(self.finalizer.into())).on(&self.to.held);
        let mut verdict = VerdictBuilder::new(&there, &task);
        let mut stages = clean_up::stages(
            &mut verdict,
            self.finalizer,
            self.link,
            self.relation,
            &followed,
        );
        let verdict = verdict.finish();

        // Even a controller that waits for nothing tries a refused delete again.
        let mut refused = BTreeSet::new();
        for stage in &mut stages {
            let is_refused =
                |end: &&Obj| !there.judge(&Rule::Delete(stage.deleter).on(end)).is_clear();
            refused.extend(stage.ends.iter().filter(is_refused).cloned());
            stage
                .ends
                .retain(|end| stage.waits || refused.contains(end));
        }
        let waits = stages.iter().any(|stage| stage.waits);
        let ends: Vec<Obj> = stages.iter().flat_map(|stage| stage.ends.clone()).collect();
        let schedule = if is_worst {
            Schedule::WorstCase
        } else {
            Schedule::BestCase
        };
        other.search_for_dependents(&ends);
        let mut search =
            CauseSearch::new(deleting(Simulation::new(other, schedule), &stages), &ends);
        let findings = search.find_all();

        let in_here = |finding: Finding| {
            let remote = RemoteCause {
                destination: self.to.to.clone(),
                context: name.clone(),
                blocked: finding.held().clone(),
                cause: finding.cause,
                path: finding.path.steps,
            };
            remote.blocking(&self.to.held)
        };
        let refusals = verdict.causes.into_iter();
        let gaps = search
            .simulation
            .gaps_under(&ends)
            .into_iter()
            .flatten()
            .chain(verdict.gaps);
        let mut answer = RemoteCleanUp {
            now: refusals
                .map(|cause| in_here(Finding::alone(cause, "")))
                .collect(),
            later: Vec::new(),
            is_under_way: ends.iter().any(|end| end.deletion.is_some()),
            gaps: gaps.map(|gap| gap.on(name)).collect(),
            races: search.simulation.races(),
        };
        for (end, findings) in ends.iter().zip(findings) {
            let has_begun = end.deletion.is_some() || refused.contains(end);
            for finding in findings
                .into_iter()
                .filter(|it| it.cause.class() != CauseClass::Benign)
            {
                if has_begun && !finding.latent {
                    answer.now.push(in_here(finding));
                } else if waits {
                    answer.later.push(in_here(finding));
                }
            }
        }
        Ok(answer)
    }
}

/// Sends each stage's deletes once the stage before it has come as far as it can.
fn deleting<'s>(mut simulation: Simulation<'s>, stages: &[CleanUpStage]) -> Simulation<'s> {
    for stage in stages {
        let policy = match stage.deleter {
            Deleter::Controller(policy) => policy,
            _ => PropagationPolicy::Background,
        };
        for end in &stage.ends {
            if end.deletion.is_some() {
                simulation.follow(end);
            } else {
                _ = simulation.apply(&Change::Delete(policy).to(end));
            }
        }
        simulation.run();
    }
    simulation
}
