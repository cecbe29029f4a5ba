//! Answers a request from a snapshot, by running the model. No I/O and no clock.

mod at_timeout;
mod audit;
mod consequences;
mod deletion_order;
mod diagnosis;
mod drain;
mod evidence;
mod exclusions;
mod hook;
mod impact;
mod leftovers;
mod not_deleting;
mod overview;
mod preflight;
mod release;
mod request;
mod spared;
mod targets;

use std::collections::BTreeSet;

pub use self::at_timeout::diagnose_at_timeout;
pub use self::consequences::{
    long_grace_period, of_deletion as consequences, operator_deleted_with,
};
pub use self::exclusions::Exclusions;
pub use self::impact::{Impact, Loss, Route, Start, is_replaceable};
pub use self::leftovers::marked;
pub use self::not_deleting::ABSENT;
pub use self::spared::Spared;

pub use self::release::{Release, ReleaseStatus, resolve as resolve_release};
pub use self::request::{Manifest, Question, Request, Selection};
use foldhash::HashSet;

use self::targets::ResolvedTargets;
pub use self::targets::{Presence, ResolvedTarget, find_again, scope};

use crate::api::{Name, Obj, Origin, Time};
use crate::causes::{CauseClass, Certainty, Warning};
use crate::model::{Context, Finding, Path, Race, Scope};
use crate::snapshot::{Gap, GapReason, Provenance, Source, View};

/// The exit status. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clear = 0,
    Stuck = 1,
    Unusable = 2,
    Unseen = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Stuck,
    Terminating,
    Live,
    Gone,
    WouldHang,
    MayHang,
    WouldFinish,
    Unknown,
}

/// The verdict on one target.
#[derive(Clone)]
pub struct Outcome {
    pub object: Obj,
    pub origin: Option<Origin>,
    pub state: State,
    pub findings: Vec<Finding>,
    /// For a deletion that is under way, the steps that are due next.
    pub waits: Vec<Path>,
    /// What the target itself reports, where no cause could be seen.
    pub hints: Vec<String>,
    /// Whether it is gone, and another namespace has one of its name.
    pub exists_elsewhere: bool,
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    pub races: BTreeSet<Race>,
    /// Whether `--ignore` or `--exclude` took away all that holds it.
    pub ignored: bool,
    /// Whether a teardown has refused it, and so leaves it as it is.
    pub not_begun: bool,
}

impl Outcome {
    pub fn new(object: &Obj, state: State) -> Self {
        Self {
            object: object.clone(),
            origin: object.origin.clone(),
            state,
            findings: Vec::new(),
            waits: Vec::new(),
            hints: Vec::new(),
            exists_elsewhere: false,
            warnings: Vec::new(),
            gaps: BTreeSet::new(),
            races: BTreeSet::new(),
            ignored: false,
            not_begun: false,
        }
    }

    pub fn fails(&self) -> bool {
        let is_refused_for_a_cause = self.not_begun && !self.findings.is_empty();
        !self.ignored
            && (is_refused_for_a_cause
                || matches!(self.state, State::Stuck | State::WouldHang | State::MayHang))
    }
}

pub struct Analysis {
    pub question: Question,
    pub now: Time,
    pub provenance: Option<Provenance>,
    pub source: Source,
    /// Where it looked, if no target was given.
    pub overview: Option<Scope>,
    pub release: Option<Release>,
    pub outcomes: Vec<Outcome>,
    /// In an overview, the deletions that are under way and not stuck.
    pub passing: Vec<Obj>,
    /// Those that concern no one target.
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    /// Those of the gaps that could hide a whole target.
    pub search_gaps: BTreeSet<Gap>,
    pub notes: Vec<String>,
    /// Notes that cannot change the answer.
    pub asides: Vec<String>,
    pub swept: Vec<Scope>,
    pub would_delete: Vec<Obj>,
    pub may_delete: Vec<Obj>,
    /// Whether deleting the targets in some order might go better than deleting them at once.
    pub order_matters: bool,
    pub exit: Exit,
}

pub fn analyse(view: &View<'_>, request: &Request) -> anyhow::Result<Analysis> {
    analyse_in(&Context::new(view, request.settings), request)
}

pub fn analyse_in(context: &Context<'_>, request: &Request) -> anyhow::Result<Analysis> {
    let view = context.view;
    let (exclusions, spared) = (
        Exclusions::new(view, request)?,
        Spared::new(context, request)?,
    );
    let mut analysis = Analysis::new(view, request);
    if request.is_overview() {
        let scope = targets::scope(view, request);
        match request.question {
            Question::Diagnosis => overview::survey(context, &scope, &exclusions, &mut analysis),
            Question::Preflight(_) => audit::audit(context, &scope, &mut analysis),
        }
        analysis.overview = Some(scope);
        let left_out = analysis.outcomes.extract_if(.., |outcome| {
            spared.leaves_out(context, request, &outcome.object)
        });
        Spared::note_left_out(
            context,
            &left_out.map(|outcome| outcome.object).collect::<Vec<_>>(),
        );
    } else {
        let ResolvedTargets {
            targets,
            gaps,
            release,
        } = select(context, request, &exclusions, &spared)?;
        analysis.gaps.extend(gaps);
        judge(context, request, &targets, &spared, &mut analysis);
        if let Some(release) = release {
            release.conclude(context, &mut analysis);
        }
    }
    // Anything but a gone target needs these reads anyway.
    if analysis.overview.is_some()
        || analysis
            .outcomes
            .iter()
            .any(|outcome| outcome.state != State::Gone)
    {
        let objects: Vec<Obj> = analysis
            .outcomes
            .iter()
            .map(|outcome| outcome.object.clone())
            .collect();
        analysis.warnings.extend(leftovers::warnings(
            context,
            analysis.overview.as_ref(),
            &objects,
        ));
    }
    crate::catalogue::misspelt_types(view.discovery())
        .into_iter()
        .for_each(|note| context.note(note));
    exclusions.apply(context, &mut analysis);
    analysis.search_gaps = analysis.gaps.clone();
    analysis.conclude_again(context, request);
    Warning::tidy(&mut analysis.warnings);
    analysis.notes.splice(..0, view.snapshot.notes.clone());
    if view.snapshot.source == Source::Dump {
        context
            .aside("these files have no discovery: served types are taken to be the built-in ones and those in them");
    }
    analysis.take_notes(context);
    Ok(analysis)
}

/// The targets of a request, without those that are excluded or spared.
fn select(
    context: &Context<'_>,
    request: &Request,
    exclusions: &Exclusions,
    spared: &Spared,
) -> anyhow::Result<ResolvedTargets> {
    let mut found = targets::resolve(context, request)?;
    // Helm knows nothing of what is spared, so a teardown has to judge all that the uninstall would
    // delete.
    if found.release.is_some() && request.is_teardown() {
        return Ok(found);
    }
    found
        .targets
        .retain(|target| !exclusions.covers(&target.object.resource));
    if found.release.is_none() || request.question == Question::Diagnosis {
        let left_out = found.targets.extract_if(.., |target| {
            spared.leaves_out(context, request, &target.object)
        });
        Spared::note_left_out(
            context,
            &left_out.map(|target| target.object).collect::<Vec<_>>(),
        );
    }
    Ok(found)
}

/// What `--wait` follows, and the gaps that could hide more of it.
pub fn awaited(view: &View<'_>, request: &Request) -> anyhow::Result<(Vec<Obj>, BTreeSet<Gap>)> {
    let context = &Context::new(view, request.settings);
    let (exclusions, spared) = (
        Exclusions::new(view, request)?,
        Spared::new(context, request)?,
    );
    let (mut objects, mut gaps): (Vec<Obj>, _) = if request.is_overview() {
        overview::members(context, &targets::scope(view, request), |object| {
            object.deletion.is_some()
        })
    } else {
        let ResolvedTargets { targets, gaps, .. } = targets::resolve(context, request)?;
        (
            targets.into_iter().map(|target| target.object).collect(),
            gaps,
        )
    };
    objects.retain(|object| {
        !exclusions.covers(&object.resource) && !spared.leaves_out(context, request, object)
    });
    gaps.retain(|gap| !exclusions.covers_gap(gap));
    Ok((objects, gaps))
}

fn judge(
    context: &Context<'_>,
    request: &Request,
    targets: &[ResolvedTarget],
    spared: &Spared,
    analysis: &mut Analysis,
) {
    let question = request.question;
    let present = targets
        .iter()
        .filter(|target| matches!(target.presence, Presence::Present));
    let present: Vec<Obj> = present.map(|target| target.object.clone()).collect();
    let mut judged = match question {
        Question::Diagnosis => diagnosis::diagnose(context, &present),
        // A teardown is no plain delete, so its plan gives the verdicts.
        Question::Preflight(_) if request.is_teardown() => present
            .iter()
            .map(|target| Outcome::new(target, State::WouldFinish))
            .collect(),
        Question::Preflight(policy) => {
            preflight::predict(context, &present, policy, spared, analysis)
        }
    }
    .into_iter();
    for target in targets {
        let outcome = match &target.presence {
            Presence::Present => judged.next(),
            Presence::Gone => Some(not_deleting::gone(context, &target.object, question)),
            Presence::Unreadable(gap) => Some(Outcome {
                gaps: [gap.clone()].into(),
                ..Outcome::new(&target.object, State::Unknown)
            }),
        };
        analysis.outcomes.extend(outcome.map(|outcome| Outcome {
            origin: target.origin.clone().or(outcome.origin.clone()),
            ..outcome
        }));
    }
}

/// Leaves one cause for each code, object and finalizer, and has what the causes rest on read
/// consistently.
fn tidy(view: &View<'_>, outcome: &mut Outcome) {
    let mut seen = HashSet::default();
    outcome
        .findings
        .sort_by_key(|finding| (finding.latent, finding.cause.class() != CauseClass::Fault));
    outcome.findings.retain(|finding| {
        seen.insert((
            finding.cause.code(),
            finding.cause.object.clone(),
            finding.cause.fault.finalizer().map(Name::from),
        ))
    });
    Warning::tidy(&mut outcome.warnings);
    let paths = outcome
        .findings
        .iter()
        .flat_map(|finding| &finding.path.steps);

    paths.for_each(|(object, _)| view.confirm(object));
}

fn has_fault(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.cause.class() == CauseClass::Fault)
}

impl Analysis {
    fn new(view: &View<'_>, request: &Request) -> Self {
        Self {
            question: request.question,
            now: view.now(),
            provenance: view.snapshot.provenance.clone(),
            source: view.snapshot.source,
            overview: None,
            release: None,
            outcomes: Vec::new(),
            passing: Vec::new(),
            warnings: Vec::new(),
            gaps: BTreeSet::new(),
            search_gaps: BTreeSet::new(),
            notes: Vec::new(),
            asides: Vec::new(),
            swept: Vec::new(),
            would_delete: Vec::new(),
            may_delete: Vec::new(),
            order_matters: false,
            exit: Exit::Clear,
        }
    }

    /// For after the outcomes have been replaced.
    pub fn conclude_again(&mut self, context: &Context<'_>, request: &Request) {
        self.outcomes
            .iter_mut()
            .for_each(|outcome| tidy(context.view, outcome));
        evidence::gather(context, &mut self.outcomes);
        self.gaps = self.search_gaps.clone();
        let gaps: Vec<Gap> = self
            .outcomes
            .iter()
            .flat_map(|outcome| outcome.gaps.iter().cloned())
            .collect();
        self.add_gaps(gaps, request);
    }

    /// Adds what the context has noted and searched since the last call.
    pub fn take_notes(&mut self, context: &Context<'_>) {
        let news: Vec<String> = context
            .notes()
            .into_iter()
            .filter(|note| !self.notes.contains(note))
            .collect();
        self.notes.extend(news);
        self.asides.extend(context.asides());
        self.asides.sort();
        self.asides.dedup();
        // A snapshot that an earlier release saved may have an aside among its notes.
        self.notes.retain(|note| !self.asides.contains(note));
        self.swept.extend(context.swept());
        self.swept.sort();
        self.swept.dedup();
    }

    /// The targets that count against the exit status.
    pub fn failing(&self) -> Vec<Obj> {
        self.outcomes
            .iter()
            .filter(|outcome| outcome.fails())
            .map(|outcome| outcome.object.clone())
            .collect()
    }

    /// Whether the gaps could only hide more causes: each concerns a target that is shown to be
    /// stuck, with no doubt about why. A read that failed is a symptom in itself, and so does not
    /// count.
    pub fn stands_despite_gaps(&self) -> bool {
        let is_sure = |finding: &Finding| {
            finding.cause.certainty == Certainty::Certain
                && finding.cause.class() != CauseClass::Undecided
        };
        let is_explained = |outcome: &&Outcome| {
            outcome.state == State::Stuck
                && has_fault(&outcome.findings)
                && outcome.findings.iter().all(is_sure)
        };
        let is_mere_lack = |gap: &Gap| {
            gap.is_forbidden()
                || matches!(
                    gap.why,
                    GapReason::NotInFiles | GapReason::PartlyInFiles | GapReason::NotInSnapshot
                )
        };
        self.search_gaps.is_empty()
            && self.gaps.iter().all(is_mere_lack)
            && self
                .outcomes
                .iter()
                .all(|outcome| outcome.gaps.is_empty() || is_explained(&outcome))
    }

    /// Also settles the exit status, which gaps bear on.
    pub fn add_gaps(&mut self, gaps: impl IntoIterator<Item = Gap>, request: &Request) {
        self.gaps.extend(gaps);
        let allowed = "--allow-gaps leaves what could not be read out of the verdict".to_owned();
        if request.allow_gaps && !self.gaps.is_empty() && !self.notes.contains(&allowed) {
            self.notes.push(allowed);
        }
        let warns = !self.warnings.is_empty()
            || self
                .outcomes
                .iter()
                .any(|outcome| !outcome.warnings.is_empty());
        self.exit =
            if self.outcomes.iter().any(Outcome::fails) || (request.fail_on_warning && warns) {
                Exit::Stuck
            } else if !self.gaps.is_empty() && !request.allow_gaps {
                Exit::Unseen
            } else {
                Exit::Clear
            };
    }
}
