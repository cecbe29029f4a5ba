//! What the analysis concludes: causes, their remedies, and warnings.

use crate::api::{Name, Obj};
use crate::change::{Action, Change, Command};

/// Each has a section in docs/causes.md and a live test of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    ControllerMissing,
    ControllerDown,
    ControllerForbidden,
    ControllerPaused,
    PrerequisiteMissing,
    ControllerNotFinishing,
    ControllerUnknown,
    OwnerRefUnresolvable,
    OwnerRefInvalidScope,
    OwnershipCycle,
    DependentsRecreated,
    ControlPlaneStalled,
    ApiserviceUnavailable,
    WebhookUnreachable,
    AdmissionDenied,
    UpdateRejected,
    ConversionWebhookUnreachable,
    InUse,
    NodeUnreachable,
    KubeletNotFinishing,
    NamespaceFinalizerMissing,
    OrphanedByNamespace,
    GracePeriodRunning,
    DeletionNotRequested,
}

impl Code {
    /// Whether it says why a finalizer's controller has not let go.
    pub fn is_about_a_controller(self) -> bool {
        self <= Self::ControllerUnknown
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    Safe,
    Force,
    Override,
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Certainty {
    Certain,
    Likely,
}

/// What a cause means for the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// It will not pass by itself.
    Fault,
    /// It may or may not; the analysis could not see.
    Open,
    /// It explains the wait, and nothing is wrong.
    Answer,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub code: Code,
    /// The one object at fault.
    pub object: Obj,
    /// Does not name the held object, so that all objects with one cause share it.
    pub summary: String,
    pub weight: Weight,
    pub certainty: Certainty,
    pub finalizer: Option<Name>,
    /// The best candidate first.
    pub controllers: Vec<Obj>,
    pub evidence: Vec<String>,
    /// The least harmful first.
    pub remedies: Vec<Remedy>,
    /// Whether it stops every deletion of its kind, so that lifting it once lifts it for all.
    pub everywhere: bool,
}

impl Cause {
    pub fn new(code: Code, object: &Obj, summary: impl Into<String>) -> Self {
        Self {
            code,
            object: object.clone(),
            summary: summary.into(),
            weight: match code {
                Code::GracePeriodRunning | Code::DeletionNotRequested => Weight::Answer,
                Code::ControllerUnknown => Weight::Open,
                _ => Weight::Fault,
            },
            certainty: Certainty::Certain,
            finalizer: None,
            controllers: Vec::new(),
            evidence: Vec::new(),
            remedies: Vec::new(),
            everywhere: false,
        }
    }

    pub fn likely(self) -> Self {
        self.certain_if(false)
    }

    pub fn certain_if(mut self, certain: bool) -> Self {
        if !certain {
            self.certainty = Certainty::Likely;
        }
        self
    }

    pub fn on_finalizer(self, finalizer: &str) -> Self {
        Self { finalizer: Some(finalizer.into()), ..self }
    }

    pub fn because(self, evidence: impl Into<String>) -> Self {
        self.because_of([evidence.into()])
    }

    pub fn because_of(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }
}

#[derive(Clone, Debug)]
pub struct Remedy {
    pub level: Level,
    pub summary: String,
    pub loses: Option<String>,
    /// What `--fix` does for it; nothing at the manual level.
    pub actions: Vec<Action>,
    manual_command: Option<Command>,
}

impl Remedy {
    pub fn new(level: Level, summary: impl Into<String>, actions: Vec<Action>) -> Self {
        Self { level, summary: summary.into(), loses: None, actions, manual_command: None }
    }

    pub fn manual(summary: impl Into<String>, command: Command) -> Self {
        Self { manual_command: Some(command), ..Self::advice(summary) }
    }

    pub fn advice(summary: impl Into<String>) -> Self {
        Self::new(Level::Manual, summary, Vec::new())
    }

    pub fn losing(self, loss: impl Into<String>) -> Self {
        Self { loses: Some(loss.into()), ..self }
    }

    pub fn command(&self) -> Option<Command> {
        let steps = self.actions.iter().filter(|action| action.change != Change::Nudge);
        let commands = || steps.map(Action::command).collect::<Option<Vec<_>>>()?.into_iter().reduce(Command::and);
        self.manual_command.clone().or_else(commands)
    }
}

/// Warnings that are not a cause met off a target's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Notice {
    VolumeDestroyed,
    SlowDeletion,
    CollectedBySurprise,
    BackendRemoved,
    DeletionOrder,
    OlderThanItsHome,
    Leftover,
}

/// What would hang or leak without holding a target, be collected by surprise, or take long.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub code: String,
    pub object: Obj,
    pub summary: String,
}

impl Warning {
    pub fn new(code: impl ToString, object: &Obj, summary: impl Into<String>) -> Self {
        Self { code: code.to_string(), object: object.clone(), summary: summary.into() }
    }
}

/// Every code that `--ignore` and `--explain` take.
pub fn all_codes() -> impl Iterator<Item = String> {
    use strum::IntoEnumIterator;
    Code::iter().map(|code| code.to_string()).chain(Notice::iter().map(|notice| notice.to_string()))
}
