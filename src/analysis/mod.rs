//! Answers a request from a snapshot, by running the model. There is no I/O and no clock here.
//!
//! [`analyse`] turns a `request` into `targets` (or those of a Helm `release`), and gives each
//! target an [`Outcome`]:
//!
//! | Question | With targets | With no target |
//! | --- | --- | --- |
//! | Why is it stuck? | `diagnosis` | `overview` |
//! | Would a delete hang? | `preflight` | `audit` |
//!
//! `not_deleting` answers for targets that are live or gone, `hook` for the hook of a Helm
//! uninstall, and `at_timeout` when `--timeout` has run out. The other files add to the outcomes,
//! or take from them:
//!
//! - `evidence` and `drain` quote what the cluster says about each cause.
//! - `impact` finds the most that a deletion can destroy, and `remainder` what it leaves behind.
//! - `consequences`, `deletion_order` and `temporary_changes` add warnings.
//! - `exclusions` applies `--exclude` and `--ignore`, and `spared` knows what must survive.
//!
//! `leftovers` answers the one question that has no targets: what have past deletions left behind?
//! `cloud` chooses the objects for `--cloud-resources`, and `manifests` those of files and charts.

mod at_timeout;
mod audit;
mod by_hand;
mod cloud;
mod consequences;
mod deletion_order;
mod diagnosis;
mod drain;
mod evidence;
mod exclusions;
mod hook;
mod impact;
mod leftovers;
mod manifests;
mod not_deleting;
mod operator;
mod overview;
mod preflight;
mod release;
pub mod remainder;
mod request;
mod selection;
mod shared_disks;
mod spared;
mod targets;
mod temporary_changes;
mod type_names;

use std::collections::BTreeSet;

use foldhash::HashSet;

pub use self::at_timeout::diagnose_at_timeout;
pub use self::by_hand::LossByHand;
pub use self::cloud::{Stay, is_for_nodes, kept_with_retained_volumes, named_beside, still_held};
pub use self::consequences::{long_grace_period, of_deletion as consequences};
pub use self::exclusions::Exclusions;
pub use self::impact::{Impact, Loss, Route, Start, is_replaceable};
pub use self::leftovers::{PastRun, PastRuns, find_leftovers, is_released, left_by};
pub use self::manifests::{Revision, prepare};
pub use self::not_deleting::ABSENT;
pub use self::operator::{Installation, put_back, resolve as resolve_operator};
pub use self::release::{Release, ReleaseStatus, resolve as resolve_release};
pub use self::remainder::{Remainder, RemainderReason};
pub use self::request::{
    FailingWarnings, Manifest, OperatorName, Question, ReleaseName, Request, Selection,
};
use self::selection::{is_too_young, select_targets};
pub use self::spared::Spared;
use self::targets::ResolvedTargets;
pub use self::targets::{Presence, ResolvedTarget, find_again, is_typed, scope};
pub use self::temporary_changes::marked;
use crate::api::{Name, Obj, Origin, Time};
use crate::causes::{CauseClass, Certainty, Leftover, Removal, Warning};
use crate::model::{Context, Finding, Path, Race, Scope};
use crate::snapshot::{Gap, Provenance, Source, View};

/// The exit status. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Nothing is stuck, and nothing would hang.
    Clear = 0,
    /// A target is stuck, would hang or may hang, or there is a warning that is to count as a
    /// failure.
    Stuck = 1,
    /// The run ended in an error.
    Unusable = 2,
    /// No problem was found, but something could not be read.
    Unseen = 3,
}

/// The answer for one target. The first four answer a diagnosis, and the next three a preflight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Stuck,
    /// Being deleted, and not stuck so far.
    Terminating,
    /// Nobody has deleted it.
    Live,
    Gone,
    WouldHang,
    /// The delete hangs in some orders of events, and finishes in others.
    MayHang,
    WouldFinish,
    /// There is no answer, usually because of a gap.
    Unknown,
}

/// What the analysis has found for one target.
#[derive(Clone)]
pub struct Outcome {
    pub object: Obj,
    /// The manifest or dump that names the target.
    pub origin: Option<Origin>,
    pub state: State,
    /// The causes, each with the path that leads to it from the target.
    pub findings: Vec<Finding>,
    /// For a deletion that is under way, the steps that are due next.
    pub waits: Vec<Path>,
    /// Lines for the report where no cause was found, such as the target's own status messages.
    pub hints: Vec<String>,
    /// Whether the target does not exist, but another namespace has an object of that name.
    pub exists_elsewhere: bool,
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    /// For [`State::MayHang`], the places where the order of events matters.
    pub races: BTreeSet<Race>,
    /// Whether `--ignore` or `--exclude` has removed every cause that made the target fail.
    pub ignored: bool,
    /// Whether a teardown has refused this target, and so does not delete it.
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

    /// Whether this target makes the exit status [`Exit::Stuck`].
    pub fn fails(&self) -> bool {
        let is_refused_for_a_cause = self.not_begun && !self.findings.is_empty();
        !self.ignored
            && (is_refused_for_a_cause
                || matches!(self.state, State::Stuck | State::WouldHang | State::MayHang))
    }
}

/// The whole answer to a request, from which every format of report is made.
pub struct Analysis {
    pub question: Question,
    pub now: Time,
    pub provenance: Option<Provenance>,
    pub source: Source,
    /// The scope that was searched, if no target was given.
    pub overview: Option<Scope>,
    pub releases: Vec<Release>,
    pub installation: Option<Installation>,
    /// Whether releases are all that was asked about.
    pub has_only_releases: bool,
    /// The namespace of the names that were given without one.
    pub default_namespace: Option<Name>,
    pub outcomes: Vec<Outcome>,
    /// In an overview, the deletions that are under way and not stuck.
    pub passing: Vec<Obj>,
    /// What past deletions left behind, if that was asked.
    pub leftovers: Option<Vec<Leftover>>,
    /// What a teardown of cloud resources leaves alone, or would.
    pub staying: Vec<Stay>,
    /// The warnings that belong to no single target.
    pub warnings: Vec<Warning>,
    pub gaps: BTreeSet<Gap>,
    /// The gaps that could hide a whole target. They are in `gaps` too.
    pub search_gaps: BTreeSet<Gap>,
    pub notes: Vec<String>,
    /// Notes that cannot change the answer.
    pub asides: Vec<String>,
    /// The scopes in which every type was listed.
    pub swept: Vec<Scope>,
    /// In a preflight, the objects that go in every order of events that was tried.
    pub would_delete: Vec<Obj>,
    /// In a preflight, the rest of the impact.
    pub may_delete: Vec<Obj>,
    /// In a preflight, the impact in other clusters, each object with its context.
    pub may_delete_elsewhere: Vec<(Name, Obj)>,
    /// In a preflight, what stays although the user might expect it to go.
    pub remainders: Vec<Remainder>,
    pub removal: Removal,
    /// Whether the question is about manifests that somebody can still change.
    pub is_gate: bool,
    pub fail_on: FailingWarnings,
    /// Whether deleting the targets in some order might go better than deleting them at once.
    pub order_matters: bool,
    /// What the printed commands would destroy, by the object that each deletes.
    pub losses_by_hand: foldhash::HashMap<Obj, LossByHand>,
    pub exit: Exit,
}

/// One pass of the analysis. The result counts only if the view needs no further reads.
pub fn analyse(view: &View<'_>, request: &Request) -> anyhow::Result<Analysis> {
    analyse_in(&Context::new(view, request.settings), request)
}

/// Like [`analyse`], for a caller that goes on to use the context, as a planner does.
pub fn analyse_in(context: &Context<'_>, request: &Request) -> anyhow::Result<Analysis> {
    let view = context.view;
    let exclusions = Exclusions::new(view, request)?;
    let spared = Spared::new(context, request)?;
    let mut analysis = Analysis::new(view, request);
    analysis.staying = cloud::staying(context, request)?;

    if request.is_overview() {
        let scope = targets::scope(view, request);
        match request.question {
            Question::Diagnosis => overview::survey(context, &scope, &exclusions, &mut analysis),
            Question::Preflight(_) => audit::audit(context, &scope, &mut analysis),
        }
        analysis.overview = Some(scope);
        let is_old_enough = |object: &Obj| !is_too_young(context, request, object);
        analysis
            .outcomes
            .retain(|outcome| is_old_enough(&outcome.object));
        analysis.passing.retain(is_old_enough);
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
            releases,
            installation,
            left,
        } = select_targets(context, request, &exclusions, &spared)?;
        analysis.gaps.extend(gaps);
        analysis.remainders = left;
        judge_targets(context, request, &targets, &spared, &mut analysis);
        for release in releases {
            release.conclude(context, &mut analysis);
        }
        if let Some(installation) = installation {
            installation.conclude(context, request, &mut analysis);
        }
        if let Question::Preflight(policy) = request.question
            && !request.is_teardown()
        {
            manifests::conclude(context, request, policy, &mut analysis);
            remainder::complete(context, &mut analysis);
        }
    }
    warn_of_temporary_changes(context, &mut analysis);
    analysis.finish(context, request, &exclusions);
    Ok(analysis)
}

/// Warns of temporary changes that an earlier fix left behind. If all targets are gone this is
/// skipped, as it would cost reads that nothing else needs.
fn warn_of_temporary_changes(context: &Context<'_>, analysis: &mut Analysis) {
    let outcomes = &analysis.outcomes;
    let are_all_gone = outcomes.iter().all(|outcome| outcome.state == State::Gone);
    if analysis.overview.is_none() && are_all_gone {
        return;
    }
    let targets: Vec<Obj> = outcomes
        .iter()
        .map(|outcome| outcome.object.clone())
        .collect();
    let warnings = temporary_changes::warnings(context, analysis.overview.as_ref(), &targets);
    analysis.warnings.extend(warnings);
}

/// The objects that `--wait` waits for, and the gaps that could hide more of them.
pub fn awaited(view: &View<'_>, request: &Request) -> anyhow::Result<(Vec<Obj>, BTreeSet<Gap>)> {
    let context = &Context::new(view, request.settings);
    let exclusions = Exclusions::new(view, request)?;
    let spared = Spared::new(context, request)?;
    let (mut objects, mut gaps): (Vec<Obj>, _) = if request.is_overview() {
        overview::members(context, &targets::scope(view, request), |object| {
            object.deletion.is_some() && !is_too_young(context, request, object)
        })
    } else {
        let ResolvedTargets { targets, gaps, .. } =
            select_targets(context, request, &exclusions, &spared)?;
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

/// Adds an outcome for each target to the analysis, in the targets' order.
fn judge_targets(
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
        // A teardown deletes in stages and not all at once, so its plan replaces these outcomes.
        Question::Preflight(_) if request.is_teardown() => present
            .iter()
            .map(|target| Outcome::new(target, State::WouldFinish))
            .collect(),
        Question::Preflight(policy) => {
            let stages = manifests::stages(context, request, &present);
            preflight::predict(context, &present, &stages, policy, spared, analysis)
        }
    }
    .into_iter();
    for target in targets {
        let outcome = match &target.presence {
            Presence::Present => judged.next(),
            Presence::Gone => Some(not_deleting::gone(context, &target.object, request)),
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

/// Sorts the findings, and keeps one for each code, object and finalizer. Also asks for a
/// consistent read of each object on their paths, so that no cause rests on a stale cache.
fn tidy(view: &View<'_>, outcome: &mut Outcome) {
    let mut seen = HashSet::default();
    outcome
        .findings
        .sort_by_key(|finding| (finding.latent, finding.cause.class() != CauseClass::Fault));
    outcome.findings.retain(|finding| {
        seen.insert((
            finding.cause.code(),
            finding.cause.root().object.clone(),
            finding.cause.root().fault.finalizer().map(Name::from),
        ))
    });
    Warning::tidy(&mut outcome.warnings);
    for finding in &outcome.findings {
        for (object, _) in &finding.path.steps {
            view.confirm(object);
        }
    }
}

/// Whether any finding is a fault, and not a benign or an undecided cause.
fn has_fault(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.cause.class() == CauseClass::Fault)
}

impl Analysis {
    /// An answer with nothing in it yet.
    pub fn new(view: &View<'_>, request: &Request) -> Self {
        Self {
            question: request.question,
            now: view.now(),
            provenance: view.snapshot.provenance.clone(),
            source: view.snapshot.source,
            overview: None,
            releases: Vec::new(),
            installation: None,
            has_only_releases: request.has_only_releases(),
            default_namespace: view.snapshot.default_namespace.clone(),
            outcomes: Vec::new(),
            passing: Vec::new(),
            leftovers: None,
            staying: Vec::new(),
            warnings: Vec::new(),
            gaps: BTreeSet::new(),
            search_gaps: BTreeSet::new(),
            notes: Vec::new(),
            asides: Vec::new(),
            swept: Vec::new(),
            would_delete: Vec::new(),
            may_delete: Vec::new(),
            may_delete_elsewhere: Vec::new(),
            remainders: Vec::new(),
            removal: request.removal,
            is_gate: request.is_gate(),
            fail_on: request.fail_on,
            order_matters: false,
            losses_by_hand: foldhash::HashMap::default(),
            exit: Exit::Clear,
        }
    }

    /// Takes out what is excluded, concludes, and adds the notes.
    fn finish(&mut self, context: &Context<'_>, request: &Request, exclusions: &Exclusions) {
        let view = context.view;
        for note in crate::catalogue::misspelt_types(view.discovery()) {
            context.note(note);
        }
        if request.settings.is_offline {
            manifests::assume_the_rest_healthy(context, self);
        }
        exclusions.apply(context, self);
        self.search_gaps = self.gaps.clone();
        self.conclude(context, request);
        Warning::tidy(&mut self.warnings);
        self.notes.splice(..0, view.snapshot.notes.clone());
        if view.snapshot.source == Source::Dump && !request.settings.is_offline {
            // Saved snapshots may have these very words among their notes: see `take_notes`.
            context.verbose_note(
                "these files have no discovery: served types are taken to be the built-in ones and \
             those in them",
            );
        }
        self.take_notes(context);
    }

    /// Tidies the outcomes, gathers their evidence, and works out the gaps and the exit status.
    /// Call it again after replacing outcomes.
    pub fn conclude(&mut self, context: &Context<'_>, request: &Request) {
        for outcome in &mut self.outcomes {
            tidy(context.view, outcome);
        }
        evidence::gather(context, &mut self.outcomes);
        self.losses_by_hand = by_hand::losses(context, request, self);
        self.gaps = self.search_gaps.clone();
        let gaps: Vec<Gap> = self
            .outcomes
            .iter()
            .flat_map(|outcome| outcome.gaps.iter().cloned())
            .collect();
        let fetched = &context.view.snapshot.fetched;
        self.add_gaps(gaps.into_iter().map(|gap| fetched.judge(gap)), request);
    }

    /// Adds the notes and the swept scopes that the context has gathered since the last call.
    pub fn take_notes(&mut self, context: &Context<'_>) {
        let new_notes: Vec<String> = context
            .notes()
            .into_iter()
            .filter(|note| !self.notes.contains(note))
            .collect();
        self.notes.extend(new_notes);
        self.asides.extend(context.asides());
        self.asides.sort();
        self.asides.dedup();
        // A snapshot from an earlier version of the program may have an aside among its notes.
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

    /// Whether the gaps could only hide further causes: each belongs to a target that is shown to
    /// be stuck, and whose causes are all certain. Only reads that RBAC forbids or that the files
    /// lack qualify. Any other failed read may be a symptom itself.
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
        let is_no_symptom = |gap: &Gap| gap.is_forbidden() || gap.is_offline();
        self.search_gaps.is_empty()
            && self.gaps.iter().all(is_no_symptom)
            && self
                .outcomes
                .iter()
                .all(|outcome| outcome.gaps.is_empty() || is_explained(&outcome))
    }

    /// Adds gaps, and sets the exit status, which depends on them.
    pub fn add_gaps(&mut self, gaps: impl IntoIterator<Item = Gap>, request: &Request) {
        self.gaps.extend(gaps);
        let allowed = "--allow-gaps leaves what could not be read out of the verdict".to_owned();
        if request.allow_gaps && !self.gaps.is_empty() && !self.notes.contains(&allowed) {
            self.notes.push(allowed);
        }
        let of_targets = self.outcomes.iter().flat_map(|outcome| &outcome.warnings);
        let warns = of_targets
            .chain(&self.warnings)
            .any(|it| request.fail_on.includes(it));
        let has_leftovers = self.leftovers.iter().flatten().next().is_some()
            || self.staying.iter().any(|stay| stay.fails);
        let fails = self.outcomes.iter().any(Outcome::fails) || has_leftovers || warns;
        self.exit = if fails {
            Exit::Stuck
        } else if !self.gaps.is_empty() && !request.allow_gaps {
            Exit::Unseen
        } else {
            Exit::Clear
        };
    }
}
