//! What `--fix` would do about a diagnosis, so that a report recommends only a run that does
//! something.
//!
//! For a Widget whose operator is gone, the report ends in "Run again with --fix --force". If that
//! deletion is only seconds old, it says that the fix would hold the step back.

use std::collections::BTreeSet;

use super::planner::{FixPlanner, Limits};
use crate::analysis::{Analysis, Exclusions, Question, Request, Spared};
use crate::api::{Depth, Name};
use crate::causes::{CauseClass, Level};
use crate::model::{Context, Finding, Reach, Settings, Simulation};
use crate::plan::{FixPolicy, Step, Withheld};
use crate::snapshot::{Snapshot, Source, View};

/// Planning for more held objects than this would slow a diagnosis down noticeably.
const MOST_HELD_OBJECTS: usize = 500;

#[derive(Clone, Default)]
pub enum SuggestedFix {
    #[default]
    Nothing,
    /// A fix at this level, safe or force, takes steps.
    Steps { level: Level, mends_all: bool },
    /// A guard holds the steps back, for this reason.
    HeldBack(String),
    /// A fix takes steps only if these finalizers are named.
    Override(Vec<Name>),
    /// Some causes have a remedy, and there are too many to plan for.
    Unexamined,
}

impl SuggestedFix {
    /// Plans on what the diagnosis has read, and asks for nothing more.
    pub fn of(snapshot: &Snapshot, request: &Request, analysis: &Analysis) -> anyhow::Result<Self> {
        if request.question != Question::Diagnosis {
            return Ok(Self::Nothing);
        }
        let findings = analysis
            .outcomes
            .iter()
            .filter(|outcome| outcome.fails())
            .flat_map(|outcome| &outcome.findings);
        let faults: Vec<&Finding> = findings
            .filter(|finding| finding.cause.class() != CauseClass::Benign)
            .collect();
        let forced = FixPolicy {
            force: true,
            by_name: request.is_by_name(),
            ..FixPolicy::default()
        };
        let level = |finding: &Finding| {
            forced
                .choose(finding)
                .map_or(Level::Manual, |remedy| remedy.level)
        };
        let is_automatic = |finding: &&Finding| level(finding) <= Level::Force;
        let has_remedy = faults.iter().any(is_automatic);
        if faults
            .iter()
            .map(|finding| 1 + finding.path.omitted)
            .sum::<usize>()
            > MOST_HELD_OBJECTS
        {
            return Ok(if has_remedy {
                Self::Unexamined
            } else {
                Self::Nothing
            });
        }

        if has_remedy {
            let (taken, withheld) = steps(snapshot, request, analysis, &forced)?;
            if let Some(level) = taken.iter().map(|step| step.level).max() {
                return Ok(Self::Steps {
                    level,
                    mends_all: withheld.is_empty() && faults.iter().all(is_automatic),
                });
            }
            if let Some(Step {
                withheld: Some(Withheld::NeedsFlags(why) | Withheld::Refused(why)),
                level,
                ..
            }) = withheld.into_iter().next()
                && level <= Level::Force
            {
                return Ok(Self::HeldBack(why));
            }
        }
        let overridable = faults
            .iter()
            .filter(|finding| level(finding) == Level::Override);
        let names: BTreeSet<&str> = overridable
            .filter_map(|finding| finding.cause.fault.finalizer())
            .collect();
        // Files show too little of a controller to advise going past it.
        if names.is_empty() || request.is_overview() || snapshot.source == Source::Dump {
            return Ok(Self::Nothing);
        }
        let named = FixPolicy {
            finalizers: names.iter().map(ToString::to_string).collect(),
            ..forced.clone()
        };
        let (taken, _) = steps(snapshot, request, analysis, &named)?;
        Ok(if taken.is_empty() {
            Self::Nothing
        } else {
            Self::Override(names.into_iter().map(Name::from).collect())
        })
    }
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
    .mend();
    Ok((
        stages.into_iter().flat_map(|stage| stage.steps).collect(),
        withheld,
    ))
}
