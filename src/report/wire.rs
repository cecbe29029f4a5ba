//! The JSON report. It is a promise: fields and values are only ever added. The comments go into
//! its JSON Schema.

use std::fmt;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::analysis::ReleaseStatus;
use crate::api::Time;
use crate::causes::{CauseClass, CauseKey, Certainty, EvidenceKind, Removal};
use crate::change::Command;
use crate::model::Scope;
use crate::snapshot::Source;

/// The report of kubectl why-stuck. Later releases may add fields and values.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Always `why-stuck/v1`.
    pub api_version: &'static str,
    /// Always `Report`.
    pub kind: &'static str,
    pub mode: ReportMode,
    /// The exit status of this run.
    pub exit_code: u8,
    /// The API server's time when the reading began. Ages count up to it.
    pub time: String,
    /// The kubeconfig context that was read, also where a snapshot is replayed. A dump has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// With --contexts: each context that was asked. The report then has no `context` of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub clusters: Vec<ClusterAnswer>,
    /// The API server that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// Who read it: the user's name in the kubeconfig, or the one that --as gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip)]
    pub source: Source,
    /// The flags with which a printed command reaches the same cluster.
    #[serde(skip)]
    pub connection_flags: Vec<String>,
    #[serde(skip)]
    pub now: Time,
    /// Where it looked, if no target was given: `namespace NAME`, or `the cluster`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// That scope, as a value.
    #[serde(skip)]
    pub overview: Option<Scope>,
    /// With one --release, and no other target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// Every Helm release among the targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub releases: Vec<Release>,
    /// With --operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<Operator>,
    /// Preflight: what would stay, though one might expect it to go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stays_behind: Option<Vec<ObjectNote>>,
    #[serde(skip)]
    pub removal: Removal,
    #[serde(skip)]
    pub is_gate: bool,
    /// The namespace of the names that were given without one.
    #[serde(skip)]
    pub default_namespace: Option<String>,
    pub targets: Vec<Target>,
    /// With no target: the deletions that are under way and not stuck.
    pub terminating: Vec<Object>,
    /// With --leftovers: what past deletions left behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leftovers: Option<Vec<LeftoverItem>>,
    /// How many cloud resources a teardown leaves against the user's wish.
    #[serde(skip)]
    pub still_holding: usize,
    /// Warnings that concern no one target.
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide a cause.
    pub gaps: Vec<Gap>,
    /// One command for all the gaps that have one.
    #[serde(skip)]
    pub command_for_gaps: Option<String>,
    /// Whether the gaps could only hide more causes.
    #[serde(skip)]
    pub stands_despite_gaps: bool,
    /// What the reader should know, and changes no verdict.
    #[schemars(with = "Vec<String>")]
    pub notes: Vec<Note>,
    /// The scopes in which every type was listed.
    pub searched: Vec<String>,
    /// Whether dependents were looked for in some scopes, and not everywhere.
    #[serde(skip)]
    pub searched_near_owners: bool,
    /// Preflight: what would go in every order of events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_delete: Option<Vec<Object>>,
    /// Preflight: what would go in some orders of events, or once the causes are fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_delete: Option<Vec<Object>>,
    /// What it costs to lose each object of those two lists.
    #[serde(skip)]
    pub predicted_losses: HashMap<Object, LossKind>,
    /// The targets for which no order works.
    #[serde(skip)]
    pub left_out_of_order: HashSet<Object>,
    /// Preflight: deletes in an order that works. Empty unless order is the trouble.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Vec<OrderStage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<FixReport>,
    /// How a teardown ended. Its plan and steps are in `fix`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teardown: Option<Account>,
    /// How a fix ended, if it wrote anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Account>,
}

/// One cluster of a fleet.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAnswer {
    pub context: String,
    /// The exit status that it has by itself.
    pub exit_code: u8,
    /// Its API server's time when the reading began. Absent if it gave no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(skip)]
    pub now: Option<Time>,
    /// Asks it alone the same question.
    #[serde(skip)]
    pub command: Option<String>,
}

/// An operator's installation.
#[derive(Serialize, JsonSchema)]
pub struct Operator {
    /// As it was asked for.
    pub name: String,
    /// Whether an installation has that name.
    pub found: bool,
    pub workloads: Vec<Object>,
}

/// A Helm release.
#[derive(Serialize, JsonSchema)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    /// Helm's own, such as `deployed` or `uninstalling`. With no record: `forgotten` if objects
    /// still name the release, and else `not-found`. `unknown` if the record could not be read.
    pub status: String,
    /// The objects that Helm is told to keep. They are no targets.
    pub kept: Vec<Object>,
    #[serde(skip)]
    pub standing: ReleaseStatus,
    #[serde(skip)]
    pub awaits_hook: bool,
    /// The command that uninstalls it.
    #[serde(skip)]
    pub uninstall: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReportMode {
    Diagnosis,
    Preflight,
    Fix,
    Teardown,
    Leftovers,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    /// Absent for an object that is known by name alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// With --contexts, and for an object in a cluster that a deletion was followed into.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The file that it was read from, or the template or kustomization that it was rendered from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// As kubectl prints it: `deployment.apps/web`.
    #[serde(skip)]
    pub handle: String,
    /// As a person reads it: `deployment/web in shop`.
    #[serde(skip)]
    pub label: String,
    /// Such as `kube-root-ca.crt`, or the default ServiceAccount.
    #[serde(skip)]
    pub comes_with_every_namespace: bool,
}

impl Object {
    /// `FILE:LINE`, or the name of a template.
    pub fn place(&self) -> Option<String> {
        let line = self.line.map(|line| format!(":{line}"));
        Some(self.file.clone()? + &line.unwrap_or_default())
    }

    /// Its namespace, or the one that it is.
    pub fn own_namespace(&self) -> Option<&str> {
        self.namespace
            .as_deref()
            .or((self.kind == "Namespace" && self.api_version == "v1").then_some(&self.name))
    }
}

pub struct Note {
    pub text: String,
    /// Whether it cannot change the answer.
    pub is_aside: bool,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One line in every format but text, which lists the grounds.
pub struct Evidence {
    pub statement: String,
    pub grounds: Vec<String>,
    pub kind: EvidenceKind,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.grounds.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.statement, self.grounds.join("; "))
    }
}

impl Serialize for Evidence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// With --contexts: its cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub object: Object,
    pub state: State,
    /// Seconds since its deletion was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating_for: Option<i64>,
    /// Whether --ignore or --exclude took away all that blocks it, so that it does not count for
    /// the exit status.
    pub ignored: bool,
    /// Whether a teardown has refused it, and left it as it is. Its causes or warnings say why, and
    /// its hints how to go on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(default)]
    pub not_begun: bool,
    pub causes: Vec<Cause>,
    /// For a deletion with no cause in its way: the paths to the steps that are due next.
    pub waits_for: Vec<Vec<PathStep>>,
    /// What else was seen of it.
    pub hints: Vec<String>,
    #[serde(skip)]
    pub exists_elsewhere: bool,
    /// For `may-hang`: what races. Any of `controller`, `prerequisite`, `backend`,
    /// `operation`, `collector` and `collector-memory`.
    pub races: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Target {
    pub fn is_helm_hook(&self) -> bool {
        self.causes
            .iter()
            .any(|cause| cause.key.code.is_about_a_helm_hook())
    }

    /// Whether it makes the exit status 1.
    pub fn fails(&self) -> bool {
        let is_refused_for_a_cause = self.not_begun && !self.causes.is_empty();
        !self.ignored
            && (is_refused_for_a_cause
                || matches!(self.state, State::Stuck | State::WouldHang | State::MayHang))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Stuck,
    WouldHang,
    MayHang,
    Unknown,
    Terminating,
    Live,
    WouldFinish,
    Gone,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// The cluster that it is in: with --contexts, and if the deletion was followed into another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// `--explain CODE` describes it.
    pub code: String,
    /// The one object at fault.
    pub object: Object,
    pub summary: String,
    /// Whether it blocks the target only once other causes are fixed.
    pub latent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    /// The workload that serves the finalizer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<Object>,
    /// Workloads that fit just as well.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_controllers: Vec<Object>,
    /// `certain` or `likely`.
    pub certainty: String,
    /// From the target to the object that is blocked.
    pub path: Vec<PathStep>,
    #[schemars(with = "Vec<String>")]
    pub evidence: Vec<Evidence>,
    /// The least harmful first.
    pub remedies: Vec<Remedy>,
    /// Equal for causes that are told as one.
    #[serde(skip)]
    pub key: CauseKey,
    /// The few words beside the blocked object in the tree.
    #[serde(skip)]
    pub status: String,
}

impl Cause {
    /// Whether it only explains why the object is still there, and nothing is wrong.
    pub fn is_benign(&self) -> bool {
        self.key.code.class() == CauseClass::Benign
    }

    pub fn is_certain(&self) -> bool {
        self.certainty == Certainty::Certain.to_string()
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PathStep {
    #[serde(flatten)]
    pub object: Object,
    /// What it is waiting for.
    pub status: String,
    /// In a very long path, how many objects are left out before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_before: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Remedy {
    pub level: Level,
    pub summary: String,
    /// Runs as it stands, against the same cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loses: Option<String>,
    /// The command before it is made into text, so that the commands for many objects can be
    /// merged.
    #[serde(skip)]
    pub command_words: Option<Command>,
    /// Whether it follows the remedy before it, and is no alternative to that.
    #[serde(skip)]
    pub is_next_step: bool,
}

#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    Safe,
    Force,
    Override,
    Manual,
}

#[derive(Serialize, JsonSchema)]
pub struct Warning {
    pub code: String,
    pub object: Object,
    pub summary: String,
    /// The summary without the advice, which the text report gives in its list of things to do.
    #[serde(skip)]
    pub statement: String,
    #[serde(skip)]
    pub precaution: Option<Remedy>,
    /// The volume or snapshot that is destroyed, in words.
    #[serde(skip)]
    pub data_at_risk: Option<String>,
    #[serde(skip)]
    pub is_of_lost_data: bool,
    /// Whether `--fail-on` makes it count in the exit status.
    #[serde(skip)]
    pub fails: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Gap {
    /// With --contexts: the cluster whose answer has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub what: String,
    pub reason: String,
    /// Those two as one sentence.
    #[serde(skip)]
    pub sentence: String,
    #[serde(skip)]
    pub is_of_other_cluster: bool,
    /// With --from: prints what the files lack. For another cluster: asks that about the objects,
    /// once CONTEXT is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct OrderStage {
    pub summary: String,
    pub commands: Vec<String>,
}

/// What the cluster showed when it was read at the end of a run.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// All that was seen to be gone at the end.
    pub deleted: Vec<Object>,
    /// What the plan said would go, and is still there.
    pub unfinished: Vec<Object>,
    /// The objects that something has recreated, under the names of those that went.
    pub came_back: Vec<Object>,
    /// What went as a result of the run, and was in no plan that was agreed to.
    pub unannounced: Vec<Object>,
    /// The objects whose clean-up was skipped, each with what that costs.
    pub skipped_clean_up: Vec<ObjectNote>,
    /// Volumes and claims that are left, objects that Helm keeps, and objects that have lost their
    /// controller.
    pub stays_behind: Vec<ObjectNote>,
    /// With --release: the command that finishes the uninstall.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ObjectNote {
    pub object: Object,
    pub summary: String,
    /// For an object that stays behind: what it stands for outside the cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub external: Vec<ExternalItem>,
}

#[derive(Serialize, JsonSchema)]
pub struct LeftoverItem {
    /// With --contexts: its cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// `--explain CODE` describes it.
    pub code: String,
    pub object: Object,
    pub summary: String,
    /// `certain` or `likely`.
    pub certainty: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    /// What the object stands for outside the cluster.
    pub external: Vec<ExternalItem>,
    pub evidence: Vec<String>,
    /// Alternatives. The program runs none of them.
    pub remedies: Vec<Remedy>,
    /// The namespace that it is in, or that it refers to.
    #[serde(skip)]
    pub home: Option<String>,
}

/// The name by which a provider knows something.
#[derive(Serialize, JsonSchema)]
pub struct ExternalItem {
    /// What the value is, such as `volume handle`.
    pub label: String,
    pub value: String,
}

impl fmt::Display for ExternalItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.value)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FixReport {
    /// What --plan takes.
    pub hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub server: String,
    pub dry_run: bool,
    pub steps: Vec<Step>,
    /// In a teardown: what each stage is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<String>,
    /// All that can go as a result, besides the targets.
    pub also_deleted: Vec<Object>,
    /// The most that the plan can destroy, the targets included.
    pub impact: Vec<ImpactItem>,
    /// The objects whose controller may destroy more than `impact` lists, each with its finalizer.
    pub may_destroy_more: Vec<ObjectNote>,
    /// What is known beforehand to stay.
    #[serde(skip)]
    pub will_stay: Vec<ObjectNote>,
    /// What else the steps lead to, such as a volume that is destroyed.
    pub warnings: Vec<Warning>,
    /// What could not be read, and could hide more that goes.
    pub gaps: Vec<Gap>,
    /// The journal's path, once something has been written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
    pub journal_holds_secrets: bool,
    /// Whether the values of Secrets were left out of the journal.
    pub journal_lacks_secrets: bool,
    /// The objects that could not be read for the journal.
    pub journal_lacks: Vec<Object>,
    /// Why the plan was not carried out to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ImpactItem {
    pub object: Object,
    pub loses: LossKind,
    pub goes: LossCertainty,
    /// Whether it is one of the targets.
    pub target: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LossKind {
    /// Kubernetes makes and replaces it by itself, as it does a Deployment's Pods.
    Replaceable,
    Ordinary,
    /// A Namespace, a CRD, or a claim or volume whose data is kept.
    Vital,
    /// It has a third party's finalizer, so something outside the cluster may go with it.
    CleanUp,
    /// A disk or a stored snapshot is destroyed.
    Data,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LossCertainty {
    /// The run waits until it is gone.
    Surely,
    /// The `helm uninstall` after the run deletes it.
    WithUninstall,
    /// It goes only on a guess, or if a controller that seems broken does its work.
    Possibly,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// In a teardown: the number of its stage, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<usize>,
    /// Whether it is taken only if its object is still held after --stuck-after.
    pub only_if_still_held: bool,
    pub level: Level,
    /// Such as `remove-finalizer`, `set-owners`, `delete`, `scale-up` or `bypass`.
    pub action: String,
    pub object: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    pub summary: String,
    /// The same step by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loses: Option<String>,
    pub outcome: StepOutcome,
    /// The flags that it needs, why it was skipped, or what the server said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The command that reverses it, if any can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse: Option<String>,
    #[serde(skip)]
    pub is_delete: bool,
    /// Whether a plan that was shown had it.
    #[serde(skip)]
    pub was_in_plan: bool,
}

impl Step {
    pub fn is_teardowns_delete(&self) -> bool {
        self.is_delete && self.stage.is_some()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StepOutcome {
    Planned,
    NeedsFlags,
    Done,
    Failed,
    Skipped,
}

impl Report {
    /// The namespace that was searched, if no target was given and no other was.
    pub fn only_namespace(&self) -> Option<&str> {
        match &self.overview {
            Some(Scope::Namespace(name)) => Some(name),
            _ => None,
        }
    }

    /// Whether `--preflight` has found an order in which the deletes work.
    pub fn has_order(&self) -> bool {
        self.order.as_ref().is_some_and(|order| !order.is_empty())
    }

    /// Whether the headline is about one target that could not be judged, and gives the first gap
    /// as the reason.
    pub fn is_unknown(&self) -> bool {
        matches!(self.targets.as_slice(), [only] if only.state == State::Unknown && !only.not_begun)
            && self.scope.is_none()
    }

    /// That of a teardown or of a fix.
    pub fn any_account(&self) -> Option<&Account> {
        self.teardown.as_ref().or(self.account.as_ref())
    }

    /// Sorted by code. Empty unless leftovers were asked for.
    pub fn all_leftovers(&self) -> &[LeftoverItem] {
        self.leftovers.as_deref().unwrap_or_default()
    }

    pub fn all_warnings(&self) -> impl Iterator<Item = &Warning> {
        self.targets
            .iter()
            .flat_map(|target| &target.warnings)
            .chain(&self.warnings)
    }
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;

    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/report.schema.json");
        let schema = SchemaSettings::draft2020_12()
            .for_serialize()
            .into_generator()
            .into_root_schema_for::<super::Report>();
        let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == current,
            "run the tests with UPDATE_DOCS=1"
        );
    }
}
