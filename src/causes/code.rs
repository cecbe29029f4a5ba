//! The code of each cause, and everything that the rest of the program needs to know about a code.
//!
//! Other modules never compare a code with a particular value. They ask one of the questions below,
//! and all the answers stand in the one `match` of `Code::properties`. So a new code does not
//! compile until it has answered them.

#![deny(clippy::wildcard_enum_match_arm)]

/// Each code has a section in docs/causes.md, and a live test of the same name.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumIter,
)]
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
    HookNotFinishing,
    GracePeriodRunning,
    DeletionNotRequested,
}

/// What a cause means for the state of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CauseClass {
    /// The deletion will not finish until somebody acts.
    Fault,
    /// The deletion may or may not finish: its controller could not be seen.
    Undecided,
    /// The cause explains why the object is still there, and nothing is wrong.
    Benign,
}

/// Whose conditions, Events and logs the report quotes for a cause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QuoteSource {
    Nobody,
    /// The object whose deletion is blocked.
    BlockedObject,
    /// The blocked object, whose controller works on it. Each object may then have an error of its
    /// own, and a Pod below it that cannot start may be what the controller waits for.
    WorkingController,
    /// The object that still uses the blocked one.
    User,
}

struct CodeProperties {
    class: CauseClass,
    status: &'static str,
    quotes: QuoteSource,
    blames_controller: bool,
    controller_may_be_working: bool,
    may_depend_on_caller: bool,
    is_about_a_deletion: bool,
    is_about_a_helm_hook: bool,
    reminder: Option<&'static str>,
}

const ABOUT_FINALIZERS: &str = "a finalizer keeps an object until its controller has cleaned up; \
                                `kubectl delete --force` does not remove it";
const ABOUT_OWNERS: &str = "blockOwnerDeletion blocks an owner only in a foreground delete";

impl CodeProperties {
    const fn fault(status: &'static str) -> Self {
        Self {
            class: CauseClass::Fault,
            status,
            quotes: QuoteSource::Nobody,
            blames_controller: false,
            controller_may_be_working: false,
            may_depend_on_caller: false,
            is_about_a_deletion: true,
            is_about_a_helm_hook: false,
            reminder: None,
        }
    }

    const fn of_controller(status: &'static str) -> Self {
        Self {
            quotes: QuoteSource::BlockedObject,
            blames_controller: true,
            reminder: Some(ABOUT_FINALIZERS),
            ..Self::fault(status)
        }
    }

    const fn of_owners(status: &'static str) -> Self {
        Self {
            reminder: Some(ABOUT_OWNERS),
            ..Self::fault(status)
        }
    }
}

impl Code {
    const fn properties(self) -> CodeProperties {
        use CodeProperties as Is;
        match self {
            Self::ControllerMissing => Is::of_controller("no controller for its finalizer"),
            Self::ControllerDown => Is::of_controller("its controller is down"),
            Self::ControllerForbidden => Is::of_controller("its controller lacks RBAC"),
            Self::ControllerPaused => Is::of_controller("it is paused"),
            Self::PrerequisiteMissing => Is::of_controller("its controller lacks something"),
            Self::ControllerNotFinishing => Is {
                quotes: QuoteSource::WorkingController,
                controller_may_be_working: true,
                ..Is::of_controller("its controller is not finishing")
            },
            Self::ControllerUnknown => Is {
                class: CauseClass::Undecided,
                controller_may_be_working: true,
                ..Is::of_controller("its controller was not found")
            },
            Self::OwnerRefUnresolvable | Self::OwnerRefInvalidScope => {
                Is::of_owners("it has a bad ownerReference")
            }
            Self::OwnershipCycle => Is::of_owners("it waits in a cycle"),
            Self::DependentsRecreated => Is::fault("its dependents keep coming back"),
            Self::ControlPlaneStalled => Is {
                quotes: QuoteSource::BlockedObject,
                ..Is::fault("the control plane has not acted")
            },
            Self::ApiserviceUnavailable => Is::fault("blocked by a dead API"),
            Self::WebhookUnreachable => Is::fault("blocked by a dead webhook"),
            Self::AdmissionDenied => Is {
                may_depend_on_caller: true,
                ..Is::fault("blocked by admission")
            },
            Self::UpdateRejected => Is::fault("blocked by the API server"),
            Self::ConversionWebhookUnreachable => Is::fault("blocked by a dead conversion webhook"),
            Self::InUse => Is {
                quotes: QuoteSource::User,
                reminder: Some(ABOUT_FINALIZERS),
                ..Is::fault("it is still in use")
            },
            Self::NodeUnreachable => Is::fault("its node is not responding"),
            Self::KubeletNotFinishing => Is {
                quotes: QuoteSource::BlockedObject,
                ..Is::fault("its containers do not stop")
            },
            Self::NamespaceFinalizerMissing => Is::fault("nothing deletes the objects in it"),
            Self::OrphanedByNamespace => Is::fault("its namespace is gone"),
            Self::HookNotFinishing => Is {
                is_about_a_helm_hook: true,
                ..Is::fault("Helm waits for this hook")
            },
            Self::GracePeriodRunning => Is {
                class: CauseClass::Benign,
                ..Is::fault("its containers are stopping")
            },
            Self::DeletionNotRequested => Is {
                class: CauseClass::Benign,
                is_about_a_deletion: false,
                ..Is::fault("nobody is deleting it")
            },
        }
    }

    pub fn class(self) -> CauseClass {
        self.properties().class
    }

    /// The few words that stand beside the blocked object in the report's tree.
    pub fn status(self) -> &'static str {
        self.properties().status
    }

    pub fn quotes(self) -> QuoteSource {
        self.properties().quotes
    }

    /// Whether the cause is the controller of one of the object's finalizers.
    pub fn blames_controller(self) -> bool {
        self.properties().blames_controller
    }

    /// Whether that controller may be cleaning up right now, so that it gets `--stuck-after` before
    /// it is overridden.
    pub fn controller_may_be_working(self) -> bool {
        self.properties().controller_may_be_working
    }

    /// Whether the cause's object is a live user of the blocked one, as a Pod is of its PVC.
    /// Nothing is broken then.
    pub fn names_a_live_user(self) -> bool {
        self.quotes() == QuoteSource::User
    }

    /// Whether the same request might pass if another user sent it.
    pub fn may_depend_on_caller(self) -> bool {
        self.properties().may_depend_on_caller
    }

    /// False for the answer that nobody is deleting the object.
    pub fn is_about_a_deletion(self) -> bool {
        self.properties().is_about_a_deletion
    }

    /// Whether the cause's object is a hook that `helm uninstall` waits for, and that nobody is
    /// deleting.
    pub fn is_about_a_helm_hook(self) -> bool {
        self.properties().is_about_a_helm_hook
    }

    /// A note for `-v 1`, on something about this cause that people often get wrong.
    pub fn reminder(self) -> Option<&'static str> {
        self.properties().reminder
    }
}
