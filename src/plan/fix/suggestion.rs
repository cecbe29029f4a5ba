//! What `--fix` would do about a diagnosis, so that a report recommends only a run that does
//! something.
//!
//! For a Widget whose operator is gone, the report ends in `kubectl why-stuck widget/a --fix
//! --force`. If that deletion is only seconds old, `--fix` would refuse, and the report gives the
//! reason in place of the command.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::planner::{FixPlanner, Limits};
use crate::analysis::{Analysis, Exclusions, Question, Request, Spared};
use crate::api::{Depth, Name};
use crate::causes::{CauseClass, CauseKey, Level};
use crate::model::{Context, Finding, Reach, Settings, Simulation};
use crate::plan::{FixPolicy, Step, Withheld};
use crate::snapshot::{Snapshot, Source, View};

/// Planning for more blocked objects than this would slow a diagnosis down noticeably.
const MOST_BLOCKED_OBJECTS: usize = 500;

#[derive(Clone, Default)]
pub struct SuggestedFix {
    /// The causes for which `--fix` takes a step.
    pub fixes: HashSet<CauseKey>,
    /// Whether one of those steps needs `--force`.
    pub needs_force: bool,
    /// The causes for which it would not, even with `--force`, each with the reason.
    pub withheld: HashMap<CauseKey, String>,
    /// The finalizers that `--finalizer` could remove as a last resort, if nothing else can be
    /// done.
    pub last_resort: Vec<Name>,
}

impl SuggestedFix {
    /// Plans on what the diagnosis has read, and sends no further request.
    pub fn of(snapshot: &Snapshot, request: &Request, analysis: &Analysis) -> anyhow::Result<Self> {
        if request.question != Question::Diagnosis {
            return Ok(Self::default());
        }
        let faults = faults(analysis);
        let blocked_objects: usize = faults.iter().map(|finding| 1 + finding.path.omitted).sum();
        if blocked_objects > MOST_BLOCKED_OBJECTS {
            return Ok(Self::without_planning(analysis));
        }
        let forced = FixPolicy {
            force: true,
            by_name: request.is_by_name(),
            ..FixPolicy::default()
        };
        let mut suggestion = Self::default();
        let fixable: Vec<&Finding> = faults
            .iter()
            .copied()
            .filter(|finding| level(finding) <= Level::Force)
            .collect();
        if !fixable.is_empty() {
            let (taken, withheld) = steps(snapshot, request, analysis, &forced)?;
            suggestion.needs_force = taken.iter().any(|step| step.level > Level::Safe);
            for finding in fixable {
                let is_for_it = |step: &&Step| {
                    step.task == finding.task
                        && (step.task.is_some() || step.action.object == finding.cause.object)
                };
                match withheld
                    .iter()
                    .find(is_for_it)
                    .and_then(|step| step.withheld.clone())
                {
                    // Such a guard, as for a deletion that is too young, may have lifted since a
                    // snapshot was saved.
                    Some(Withheld::NeedsFlags(_)) if snapshot.source == Source::Saved => {
                        suggestion.fixes.insert(finding.cause.key());
                        suggestion.needs_force |= level(finding) == Level::Force;
                    }
                    Some(Withheld::NeedsFlags(why) | Withheld::Refused(why)) => {
                        _ = suggestion.withheld.insert(finding.cause.key(), why)
                    }
                    None if taken.is_empty() => {}
                    None => _ = suggestion.fixes.insert(finding.cause.key()),
                }
            }
        }

        let overridable = faults
            .iter()
            .filter(|finding| level(finding) == Level::Override);
        let names: BTreeSet<&str> = overridable
            .filter_map(|finding| finding.cause.fault.finalizer())
            .collect();
        // `--finalizer` needs named targets. And a dump shows too little of a controller to advise
        // going past it.
        if !names.is_empty() && !request.is_overview() && snapshot.source != Source::Dump {
            let overriding = FixPolicy {
                finalizers: names.iter().map(ToString::to_string).collect(),
                ..forced
            };
            let (taken, _) = steps(snapshot, request, analysis, &overriding)?;
            if taken.iter().any(|step| step.level == Level::Override) {
                suggestion.last_resort = names.into_iter().map(Name::from).collect();
            }
        }
        Ok(suggestion)
    }

    /// Goes by the causes' remedies alone, and so does not know what the guards of `--fix` would
    /// withhold.
    pub fn without_planning(analysis: &Analysis) -> Self {
        let mut suggestion = Self::default();
        for finding in faults(analysis) {
            let level = level(finding);
            if level <= Level::Force {
                suggestion.fixes.insert(finding.cause.key());
                suggestion.needs_force |= level == Level::Force;
            }
        }
        suggestion
    }
}

/// What blocks the targets that count against the exit status.
fn faults(analysis: &Analysis) -> Vec<&Finding> {
    let failing = analysis.outcomes.iter().filter(|outcome| outcome.fails());
    failing
        .flat_map(|outcome| &outcome.findings)
        .filter(|finding| finding.cause.class() != CauseClass::Benign)
        .collect()
}

/// The level of the remedy that `--fix` would choose.
fn level(finding: &Finding) -> Level {
    FixPolicy::default()
        .choose(finding)
        .map_or(Level::Manual, |remedy| remedy.level)
}

/// The steps that are taken, and those that are withheld.
fn steps(
    snapshot: &Snapshot,
    request: &Request,
    analysis: &Analysis,
    fix_policy: &FixPolicy,
) -> anyhow::Result<(Vec<Step>, Vec<Step>)> {
    // The reads that this view asks for are dropped with it.
    let view = View::new(snapshot, Depth::Cached);
    let context = Context::new(
        &view,
        Settings {
            reach: Reach::AsNeeded,
            logs: false,
            ..request.settings
        },
    );
    let (request, targets) = (&request.for_replanning(), analysis.failing());
    let (exclusions, spared) = (
        &Exclusions::new(&view, request)?,
        &Spared::new(&context, request)?,
    );
    let is_overridden = |finalizer: &str| fix_policy.is_overridden(finalizer);
    let mut simulation = Simulation::present(&context).overriding(&is_overridden);
    targets.iter().for_each(|target| simulation.follow(target));
    let (stages, withheld) = FixPlanner::new(
        simulation,
        &targets,
        Limits {
            fix_policy,
            exclusions,
            spared,
        },
    )
    .plan();
    Ok((
        stages.into_iter().flat_map(|stage| stage.steps).collect(),
        withheld,
    ))
}
