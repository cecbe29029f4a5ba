//! Turns an analysis into the types of `wire`. Every sentence about a cause or a warning is made
//! here, at the end.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::wire;
use crate::analysis::{
    Analysis, FailingWarnings, Loss, LossByHand, Outcome, Question, Release, State,
};
use crate::api::{Obj, Origin, Time, Type};
use crate::causes::{Evidence, Explanation, Level, Remedy, Warning, WarningKind};
use crate::change::Command;
use crate::execute::RunLog;
use crate::model::{Finding, Path, Scope};
use crate::plan::{Gate, Plan, Stage, StagePurpose};
use crate::snapshot::Gap;
use crate::text::{count, some_of};

pub struct Builder<'a> {
    connection_flags: Vec<String>,
    /// The flags to which `--context` is added for a cluster that a deletion was followed into.
    kubeconfig_flags: &'a [String],
    /// Set if the report is on several clusters, and so has to say of each object where it is.
    pub(super) context: Option<String>,
    /// Where `-f` named the objects that were then read from the cluster.
    origins: HashMap<&'a Obj, &'a Origin>,
    losses_by_hand: Option<&'a HashMap<Obj, LossByHand>>,
    fail_on: FailingWarnings,
}

impl<'a> Builder<'a> {
    pub fn new(connection_flags: Vec<String>, kubeconfig_flags: &'a [String]) -> Self {
        Self {
            connection_flags,
            kubeconfig_flags,
            context: None,
            origins: HashMap::default(),
            losses_by_hand: None,
            fail_on: FailingWarnings::default(),
        }
    }

    /// For one cluster among several.
    pub fn on(mut self, context: &str) -> Self {
        self.connection_flags
            .extend(["--context".to_owned(), context.to_owned()]);
        Self {
            context: Some(context.to_owned()),
            ..self
        }
    }

    /// For what lies in a cluster that a deletion was followed into.
    pub(super) fn elsewhere(&self, context: &str) -> Self {
        let builder = Self::new(self.kubeconfig_flags.to_vec(), self.kubeconfig_flags);
        Self {
            fail_on: self.fail_on,
            ..builder.on(context)
        }
    }

    /// ` on prod`, or nothing in a report on one cluster.
    fn place(&self) -> String {
        self.context
            .as_ref()
            .map(|context| format!(" on {context}"))
            .unwrap_or_default()
    }

    pub fn report(
        mut self,
        analysis: &'a Analysis,
        order: &Plan,
        log: Option<&RunLog>,
    ) -> wire::Report {
        self.origins = analysis
            .outcomes
            .iter()
            .filter_map(|outcome| Some((&outcome.object, outcome.origin.as_ref()?)))
            .collect();
        self.losses_by_hand = Some(&analysis.losses_by_hand);
        self.fail_on = analysis.fail_on;
        let mode = match (analysis.question, log) {
            (Question::Preflight(_), Some(_)) => wire::ReportMode::Teardown,
            (Question::Diagnosis, Some(_)) => wire::ReportMode::Fix,
            (Question::Diagnosis, None) if analysis.leftovers.is_some() => {
                wire::ReportMode::Leftovers
            }
            (Question::Diagnosis, None) => wire::ReportMode::Diagnosis,
            (Question::Preflight(_), None) => wire::ReportMode::Preflight,
        };
        let predicts = mode == wire::ReportMode::Preflight;

        let taken = analysis.provenance.as_ref();
        let everywhere = analysis.swept.contains(&Scope::Everywhere);
        wire::Report {
            api_version: "why-stuck/v1",
            kind: "Report",
            mode,
            exit_code: analysis.exit as u8,
            time: analysis.now.to_string(),
            context: taken.and_then(|taken| taken.context.clone()),
            server: taken.map(|taken| taken.server.clone()),
            user: taken.and_then(|taken| taken.impersonated.clone().or(taken.user.clone())),
            source: analysis.source,
            connection_flags: self.connection_flags.clone(),
            clusters: Vec::new(),
            now: analysis.now,
            overview: analysis.overview.clone(),
            scope: analysis.overview.as_ref().map(scope),
            release: match analysis.releases.as_slice() {
                [only] if analysis.has_only_releases => Some(self.release(only)),
                _ => None,
            },
            releases: analysis
                .releases
                .iter()
                .map(|it| self.release(it))
                .collect(),
            operator: analysis.installation.as_ref().map(|found| wire::Operator {
                name: found.name.clone(),
                found: found.is_found,
                workloads: self.objects(&found.workloads),
            }),
            stays_behind: predicts.then(|| self.remainders(&analysis.remainders)),
            removal: analysis.removal,
            is_gate: analysis.is_gate,
            default_namespace: analysis.default_namespace.as_deref().map(str::to_owned),
            targets: analysis
                .outcomes
                .iter()
                .map(|outcome| self.target(outcome, analysis.now))
                .collect(),
            terminating: self.objects(&analysis.passing),
            leftovers: analysis
                .leftovers
                .as_ref()
                .map(|all| all.iter().map(|it| self.leftover(it)).collect()),
            still_holding: analysis.staying.iter().filter(|stay| stay.fails).count(),
            warnings: self.warnings(&analysis.warnings),
            gaps: self.gaps(&analysis.gaps),
            command_for_gaps: Command::fetching(&analysis.gaps)
                .map(|command| self.command(&command)),
            stands_despite_gaps: mode == wire::ReportMode::Diagnosis
                && analysis.stands_despite_gaps(),
            notes: notes(&analysis.notes, false)
                .chain(notes(&analysis.asides, true))
                .collect(),
            searched_near_owners: analysis.overview.is_none()
                && !everywhere
                && analysis.swept.contains(&Scope::ClusterScoped),
            searched: analysis
                .swept
                .iter()
                .filter(|swept| !everywhere || **swept == Scope::Everywhere)
                .map(scope)
                .collect(),
            would_delete: predicts.then(|| self.objects(&analysis.would_delete)),
            may_delete: predicts.then(|| {
                let remote = analysis.may_delete_elsewhere.iter();
                let remote = remote.map(|(context, object)| self.elsewhere(context).object(object));
                self.objects(&analysis.may_delete)
                    .into_iter()
                    .chain(remote)
                    .collect()
            }),
            predicted_losses: self.predicted_losses(analysis),
            left_out_of_order: order
                .refused
                .keys()
                .map(|target| self.object(target))
                .collect(),
            order: predicts.then(|| self.order(order)),
            fix: log.map(|log| self.fix(log)),
            teardown: log
                .filter(|_| mode == wire::ReportMode::Teardown)
                .and_then(|log| self.account(log)),
            account: log
                .filter(|_| mode == wire::ReportMode::Fix)
                .and_then(|log| self.account(log)),
        }
    }

    pub(super) fn command(&self, command: &Command) -> String {
        command.render(&self.connection_flags)
    }

    pub(super) fn object(&self, object: &Obj) -> wire::Object {
        let origin = self.origins.get(object).copied().or(object.origin.as_ref());
        wire::Object {
            api_version: object.resource.api_version(),
            kind: object.resource.kind.to_string(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name.to_string(),
            uid: object.known_uid().map(str::to_owned),
            file: origin.map(|origin| origin.file.to_string()),
            line: origin.and_then(|origin| origin.line).map(usize::from),
            handle: object.handle(),
            label: format!("{object}{}", self.place()),
            context: self.context.clone(),
            comes_with_every_namespace: object.comes_with_every_namespace(),
        }
    }

    pub(super) fn objects(&self, objects: &[Obj]) -> Vec<wire::Object> {
        objects.iter().map(|object| self.object(object)).collect()
    }

    /// A prediction has no impact to say what each loss costs, so this goes by the warnings and the
    /// objects alone.
    fn predicted_losses(&self, analysis: &Analysis) -> HashMap<wire::Object, wire::LossKind> {
        let warnings = analysis
            .outcomes
            .iter()
            .flat_map(|outcome| &outcome.warnings);
        let with_data: HashSet<&Obj> = warnings
            .filter(|warning| warning.is(WarningKind::VolumeDestroyed))
            .map(|warning| &warning.object)
            .collect();
        let loss = |object: &Obj| {
            if with_data.contains(object) {
                Loss::Data
            } else {
                Loss::without_data(object)
            }
        };
        let objects = analysis.would_delete.iter().chain(&analysis.may_delete);
        objects
            .map(|object| (self.object(object), loss_kind(loss(object))))
            .collect()
    }

    fn release(&self, release: &Release) -> wire::Release {
        wire::Release {
            name: release.name.to_string(),
            namespace: release.namespace.to_string(),
            status: release.status.to_string(),
            kept: self.objects(&release.kept),
            standing: release.status.clone(),
            awaits_hook: release.awaits_hook,
            uninstall: self.command(&release.uninstall()),
        }
    }

    pub(super) fn gaps(&self, gaps: &BTreeSet<Gap>) -> Vec<wire::Gap> {
        let told = gaps.iter().map(|gap| wire::Gap {
            what: gap.what.to_string(),
            reason: gap.why.to_string(),
            sentence: gap.sentence(),
            context: self.context.clone(),
            is_of_other_cluster: gap.remote_link().is_some(),
            command: match gap.remote_link() {
                Some(link) => {
                    Command::asking_elsewhere(link).map(|it| self.elsewhere("CONTEXT").command(&it))
                }
                None => Command::fetching([gap]).map(|command| self.command(&command)),
            },
        });
        told.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) fn warnings(&self, warnings: &[Warning]) -> Vec<wire::Warning> {
        warnings
            .iter()
            .map(|warning| self.warning(warning))
            .collect()
    }

    fn warning(&self, warning: &Warning) -> wire::Warning {
        match &warning.remote {
            Some((context, _)) => self.elsewhere(context).warning_here(warning),
            None => self.warning_here(warning),
        }
    }

    fn warning_here(&self, warning: &Warning) -> wire::Warning {
        let statement = warning.summary();
        let precaution = warning
            .precaution()
            .map(|remedy| self.remedy(&self.with_losses(remedy, warning.deleted_by_hand())));
        let data_at_risk = warning.data_at_risk().map(|data| {
            let file = self
                .object(&warning.object)
                .place()
                .filter(|_| warning.object.is_manifest());
            data + &self.place() + &file.map(|file| format!(" ({file})")).unwrap_or_default()
        });
        // The statement about lost data says itself how to keep it.
        let summary = match precaution.as_ref().filter(|_| data_at_risk.is_none()) {
            Some(wire::Remedy {
                summary,
                command: Some(command),
                ..
            }) => format!("{statement}; {summary}: `{command}`"),
            _ => statement.clone(),
        };
        wire::Warning {
            code: warning.code().to_string(),
            object: self.object(&warning.object),
            summary,
            statement,
            precaution,
            data_at_risk,
            fails: self.fail_on.includes(warning),
            is_of_lost_data: warning.is_of_lost_data(),
        }
    }

    fn target(&self, outcome: &Outcome, now: Time) -> wire::Target {
        wire::Target {
            context: self.context.clone(),
            object: self.object(&outcome.object),
            state: match outcome.state {
                State::Stuck => wire::State::Stuck,
                State::Terminating => wire::State::Terminating,
                State::Live => wire::State::Live,
                State::Gone => wire::State::Gone,
                State::WouldHang => wire::State::WouldHang,
                State::MayHang => wire::State::MayHang,
                State::WouldFinish => wire::State::WouldFinish,
                State::Unknown => wire::State::Unknown,
            },
            terminating_for: outcome
                .object
                .deletion_requested()
                .filter(|_| outcome.state != State::Gone)
                .map(|requested| now.since(requested).0.max(0)),
            ignored: outcome.ignored,
            not_begun: outcome.not_begun,
            causes: outcome
                .findings
                .iter()
                .map(|finding| self.cause(finding))
                .collect(),
            waits_for: outcome.waits.iter().map(|path| self.path(path)).collect(),
            hints: outcome.hints.clone(),
            exists_elsewhere: outcome.exists_elsewhere,
            races: outcome.races.iter().map(ToString::to_string).collect(),
            warnings: self.warnings(&outcome.warnings),
        }
    }

    fn cause(
        &self,
        Finding {
            cause,
            path,
            latent,
            ..
        }: &Finding,
    ) -> wire::Cause {
        let Explanation {
            summary,
            evidence,
            mut remedies,
        } = cause.explain();
        let next_step = remedies.iter().position(|remedy| remedy.is_next_step);
        if let Some(deleting) = remedies.get_mut(next_step.unwrap_or(0)) {
            *deleting = self.with_losses(deleting.clone(), cause.deleted_by_hand());
        }
        let root = cause.root();
        let controllers = root.controllers();
        let mut steps = self.path(path);
        let elsewhere = cause.remote.as_ref().map(|remote| {
            let there = self.elsewhere(&remote.context);
            if let Some(held) = steps.last_mut() {
                held.status = format!("waits for its clean-up on {}", remote.context);
            }
            let path = Path {
                steps: remote.path.clone(),
                omitted: 0,
                omitted_after: 0,
            };
            steps.extend(there.path(&path));
            there
        });
        let there = elsewhere.as_ref().unwrap_or(self);
        let line = |Evidence {
                        statement,
                        grounds,
                        kind,
                    }| wire::Evidence {
            statement,
            grounds,
            kind,
        };
        wire::Cause {
            context: there.context.clone(),
            code: cause.code().to_string(),
            object: there.object(&root.object),
            summary,
            latent: *latent,
            finalizer: root.fault.finalizer().map(ToString::to_string),
            controller: controllers
                .first()
                .map(|controller| there.object(controller)),
            other_controllers: there.objects(controllers.get(1..).unwrap_or_default()),
            certainty: cause.certainty.to_string(),
            path: steps,
            evidence: evidence.into_iter().map(line).collect(),
            remedies: remedies.iter().map(|remedy| there.remedy(remedy)).collect(),
            key: cause.key(),
            status: cause.fault.status(),
        }
    }

    fn path(&self, path: &Path) -> Vec<wire::PathStep> {
        let link = |(index, (object, status)): (usize, &(Obj, String))| wire::PathStep {
            object: self.object(object),
            status: status.clone(),
            omitted_before: (path.omitted > 0 && index == path.omitted_after)
                .then_some(path.omitted),
        };
        path.steps.iter().enumerate().map(link).collect()
    }

    /// Adds to a remedy's risk the data that its command destroys, or takes the command away if
    /// that would delete a spared object. `deleted` is the object that the command deletes.
    pub(super) fn with_losses(&self, remedy: Remedy, deleted: Option<Obj>) -> Remedy {
        let Some(loss) = deleted.and_then(|object| self.losses_by_hand?.get(&object)) else {
            return remedy;
        };
        if let Some(spared) = &loss.spared {
            return remedy.forbidden_by(spared);
        }
        let data = format!(
            "unless you kept it, you lose {}",
            some_of(&loss.data, usize::MAX)
        );
        let risk = remedy
            .loses
            .as_ref()
            .map_or(data.clone(), |loses| format!("{loses}; {data}"));
        remedy.losing(risk)
    }

    pub(super) fn remedy(&self, remedy: &Remedy) -> wire::Remedy {
        let command_words = remedy.command().map(|command| match self.context {
            Some(_) => command.through(&self.connection_flags),
            None => command,
        });
        wire::Remedy {
            level: level(remedy.level),
            summary: remedy.summary.clone(),
            command: command_words.as_ref().map(|command| self.command(command)),
            loses: remedy.loses.clone(),
            command_words,
            is_next_step: remedy.is_next_step,
        }
    }

    /// A delete returns once its own objects are gone, so each stage first waits for those that go
    /// as a result.
    fn order(&self, order: &Plan) -> Vec<wire::OrderStage> {
        let deleted: BTreeSet<&Obj> = order.taken().map(|step| &step.action.object).collect();
        let stage = |summary: String, awaited: BTreeSet<&Obj>, commands: Vec<Command>| {
            let commands = [
                Command::awaiting(awaited.difference(&deleted).copied()),
                commands,
            ]
            .concat();
            wire::OrderStage {
                summary,
                commands: commands
                    .iter()
                    .map(|command| self.command(command))
                    .collect(),
            }
        };
        let stages = order.stages.iter().map(|Stage { purpose, steps }| {
            let deletes = Command::deleting(steps.iter().map(|step| &step.action));
            stage(
                stage_summary(*purpose, steps.iter().map(|step| &step.action.object)),
                Gate::awaited_by(steps.iter().map(|step| &step.after)),
                deletes,
            )
        });
        let is_awaited = |object: &&Obj| {
            order
                .impact
                .loss(object)
                .is_none_or(|loss| loss >= Loss::CleanUp)
        };
        let before_uninstall = order.expected.iter().filter(is_awaited).collect();
        let by_helm = order.ends_in_uninstall().then(|| {
            stage(
                "the rest with Helm".into(),
                before_uninstall,
                order.uninstalls.clone(),
            )
        });
        stages.chain(by_helm).collect()
    }
}

fn notes(texts: &[String], is_aside: bool) -> impl Iterator<Item = wire::Note> {
    texts.iter().map(move |text| wire::Note {
        text: text.clone(),
        is_aside,
    })
}

pub(super) fn loss_kind(loss: Loss) -> wire::LossKind {
    match loss {
        Loss::Replaceable => wire::LossKind::Replaceable,
        Loss::Ordinary => wire::LossKind::Ordinary,
        Loss::Vital => wire::LossKind::Vital,
        Loss::CleanUp => wire::LossKind::CleanUp,
        Loss::Data => wire::LossKind::Data,
    }
}

/// What a stage of a teardown deletes, and why then. It counts the kinds, since a stage may also
/// have deletes that need not wait for anything.
pub(super) fn stage_summary<'o>(
    purpose: StagePurpose,
    objects: impl Iterator<Item = &'o Obj>,
) -> String {
    let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
    for object in objects {
        let kind = if object.resource.group == Type::ROLE.group {
            "RBAC object"
        } else {
            &object.resource.kind
        };
        *kinds.entry(kind).or_default() += 1;
    }
    let kinds = some_of(kinds.iter().map(|(kind, number)| count(*number, kind)), 4);
    match purpose {
        StagePurpose::Uninstall => purpose.to_string(),
        _ if kinds.is_empty() => purpose.to_string(),
        StagePurpose::CleanUp => format!("{kinds}, while the controllers still run"),
        StagePurpose::Registrations => format!("{kinds}, before their backends go"),
        StagePurpose::Rest | StagePurpose::NamespacesAndCrds => kinds,
        StagePurpose::Fix | StagePurpose::OwnRights => purpose.to_string(),
    }
}

pub(super) fn level(level: Level) -> wire::Level {
    match level {
        Level::Safe => wire::Level::Safe,
        Level::Force => wire::Level::Force,
        Level::Override => wire::Level::Override,
        Level::Manual => wire::Level::Manual,
    }
}

fn scope(scope: &Scope) -> String {
    match scope {
        Scope::Namespace(name) => format!("namespace {name}"),
        Scope::ClusterScoped => "cluster-scoped objects".to_owned(),
        Scope::Everywhere => "the cluster".to_owned(),
    }
}
