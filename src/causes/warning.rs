//! Warnings: what the reader should know about a deletion, though it blocks no target. Data may be
//! destroyed, an object may be left behind or deleted by surprise, or the deletion may take long.

use std::fmt;

use crate::api::volume::{self, reclaim_policy};
use crate::api::{Name, Obj, OwnerRef, Span, Type};
use crate::causes::{Cause, Code, Remedy};
use crate::change::Command;
use crate::text::{count, some_of};

/// The codes that only warnings have. A cause that blocks some other object than a target is a
/// warning too, under the code of that cause.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumIter,
)]
#[strum(serialize_all = "kebab-case")]
pub enum WarningKind {
    VolumeDestroyed,
    ObjectsDestroyed,
    SlowDeletion,
    CollectedBySurprise,
    BackendRemoved,
    ControllerRemoved,
    DeletionOrder,
    OlderThanItsHome,
    Leftover,
    Protected,
    NotNamed,
    NotBegun,
    TargetNotFound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WarningCode {
    Cause(Code),
    Notice(WarningKind),
}

impl fmt::Display for WarningCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cause(code) => code.fmt(f),
            Self::Notice(notice) => notice.fmt(f),
        }
    }
}

/// A mark that comes with the removal is too late, since the tools read it from the cluster.
const KEEP_MANIFEST: &str = "to keep the data, first release the object with \
    helm.sh/resource-policy=keep or Prune=false, or give its volume the policy Retain";

#[derive(Clone)]
pub struct Warning {
    pub object: Obj,
    pub concern: WarningDetail,
    /// If the object is in another cluster: its context, and the object in this cluster whose
    /// clean-up deletes it.
    pub remote: Option<(Name, Obj)>,
}

/// The facts of a warning. "It" is the object that the warning is about.
#[derive(Clone)]
pub enum WarningDetail {
    /// This cause would keep it Terminating, though no target waits for it.
    StaysBehind(Cause),
    /// Its ownerReferences are such that the garbage collector will never delete it.
    NeverCollected(Cause),
    /// About a claim, with its volume if that could be read; or about a Released volume, with
    /// itself.
    VolumeDestroyed(Option<Obj>),
    /// It is a CRD, and these objects of its type are no targets, and go with it.
    ObjectsDestroyed(Vec<Obj>),
    LongGracePeriod(Span),
    /// Its owner is in another namespace.
    GoesWith(Obj),
    /// The garbage collector takes an owner for gone. `is_only_owner` says that it then deletes the
    /// object.
    Misnamed {
        reference: OwnerRef,
        mistake: OwnerRefMistake,
        is_only_owner: bool,
    },
    /// It is a webhook configuration, an APIService or a CRD, and will become this cause.
    LosesBackend(Cause),
    /// A deletion that is under way may take this before the object, which is still live, has been
    /// cleaned up.
    Overtaken(CleanUpNeed),
    /// It stays, and this workload, which serves its finalizer, does not.
    LosesController(Obj),
    /// It is older than its namespace or its CRD, which is this object.
    OlderThan(Obj),
    /// A temporary change, with the time until it expires.
    Leftover(Span),
    /// What a namespace that was removed by force left behind.
    OrphanedObjects(Vec<Obj>),
    /// It must survive, and the deletion would take it.
    Protected(Protection),
    /// The deletion would take it, and nobody named it.
    NotNamed(UnnamedReason),
    /// Why a teardown leaves this target, where no cause and no other warning says so.
    NotBegun(String),
    /// A preflight was asked about it, and it does not exist.
    TargetNotFound,
}

/// Why an object must survive.
#[derive(Clone, Copy)]
pub enum Protection {
    Label,
    Excepted,
    Excluded,
    /// One of the four namespaces that Kubernetes relies on.
    KubernetesOwn,
}

/// Why an object does not count as named by the request that takes it.
#[derive(Clone)]
pub enum UnnamedReason {
    /// It goes with this CRD, and no target is in its namespace.
    OfCrd(Obj),
    KeptByHelm,
    /// The name and the namespace of its Helm release.
    OfRelease(Name, Name),
    /// A selector or `--all` found it in one of Kubernetes' own namespaces.
    OfKubernetes,
    /// This workload of another installation uses or serves it too.
    Shared(Obj),
    /// The manifests still have it after the change.
    StillInManifests,
}

#[derive(Clone)]
pub enum OwnerRefMistake {
    OtherNamespace(Obj),
    OtherObject(Obj),
    EarlierUid,
}

/// What an object's clean-up cannot do without.
#[derive(Clone)]
pub enum CleanUpNeed {
    /// A Secret, or another object that its spec names.
    Named {
        kind: Name,
        name: String,
    },
    Controller(Obj),
    /// The ServiceAccount, role or binding of this workload.
    RightsOf(Obj),
}

impl WarningDetail {
    pub fn about(self, object: &Obj) -> Warning {
        Warning {
            object: object.clone(),
            concern: self,
            remote: None,
        }
    }
}

impl Warning {
    pub fn code(&self) -> WarningCode {
        WarningCode::Notice(match &self.concern {
            WarningDetail::StaysBehind(cause) | WarningDetail::NeverCollected(cause) => {
                return WarningCode::Cause(cause.code());
            }
            WarningDetail::OrphanedObjects(_) => {
                return WarningCode::Cause(Code::OrphanedByNamespace);
            }
            WarningDetail::VolumeDestroyed(_) => WarningKind::VolumeDestroyed,
            WarningDetail::LongGracePeriod(_) => WarningKind::SlowDeletion,
            WarningDetail::GoesWith(_) | WarningDetail::Misnamed { .. } => {
                WarningKind::CollectedBySurprise
            }
            WarningDetail::LosesBackend(_) => WarningKind::BackendRemoved,
            WarningDetail::Overtaken(_) => WarningKind::DeletionOrder,
            WarningDetail::ObjectsDestroyed(_) => WarningKind::ObjectsDestroyed,
            WarningDetail::LosesController(_) => WarningKind::ControllerRemoved,
            WarningDetail::OlderThan(_) => WarningKind::OlderThanItsHome,
            WarningDetail::Leftover(_) => WarningKind::Leftover,
            WarningDetail::Protected(_) => WarningKind::Protected,
            WarningDetail::NotNamed(_) => WarningKind::NotNamed,
            WarningDetail::NotBegun(_) => WarningKind::NotBegun,
            WarningDetail::TargetNotFound => WarningKind::TargetNotFound,
        })
    }

    /// Its object, or the one in this cluster that leads to it.
    pub fn local_object(&self) -> &Obj {
        self.remote.as_ref().map_or(&self.object, |(_, held)| held)
    }

    pub fn is(&self, notice: WarningKind) -> bool {
        self.code() == WarningCode::Notice(notice)
    }

    /// Whether `--fail-on data-loss` counts it.
    pub fn is_of_lost_data(&self) -> bool {
        self.is(WarningKind::VolumeDestroyed) || self.is(WarningKind::ObjectsDestroyed)
    }

    /// Sorts them, and leaves one for each code and object.
    pub fn tidy(warnings: &mut Vec<Self>) {
        warnings.sort_by_cached_key(|warning| (warning.code().to_string(), warning.object.clone()));
        warnings.dedup_by(|a, b| a.code() == b.code() && a.object == b.object);
    }

    /// What to do about it, before anything lets the deletion go on.
    pub fn precaution(&self) -> Option<Remedy> {
        if let WarningDetail::Overtaken(_) = self.concern {
            let delete = Command::on("delete", &self.object, &["--ignore-not-found"]);
            return Some(Remedy::manual(
                format!("delete {} while its clean-up can still run", self.object),
                delete,
            ));
        }
        if self.is(WarningKind::VolumeDestroyed) && self.object.is_manifest() {
            return Some(Remedy::advice(KEEP_MANIFEST));
        }
        let WarningDetail::VolumeDestroyed(Some(stored)) = &self.concern else {
            return None;
        };
        let field = if stored.is_any(&Type::STORED_SNAPSHOTS) {
            "deletionPolicy"
        } else {
            "persistentVolumeReclaimPolicy"
        };
        let patch = serde_json::json!({"spec": {field: "Retain"}}).to_string();
        Some(Remedy::manual(
            "keep the data at risk, unless you want it destroyed",
            Command::on("patch", stored, &["--type=merge", "-p", &patch]),
        ))
    }

    /// The object that the precaution deletes, if it deletes one.
    pub fn deleted_by_hand(&self) -> Option<Obj> {
        matches!(self.concern, WarningDetail::Overtaken(_)).then(|| self.object.clone())
    }

    /// The data that is destroyed, such as `volume pv-1 (100Gi) of PVC data in shop`.
    pub fn data_at_risk(&self) -> Option<String> {
        let WarningDetail::VolumeDestroyed(stored) = &self.concern else {
            return None;
        };
        let claim = format!(
            "PVC {} in {}",
            self.object.name,
            self.object.namespace().unwrap_or_default()
        );
        let Some(stored) = stored else {
            return Some(if self.object.is(Type::CLAIM) {
                format!("probably the volume of {claim}")
            } else {
                format!("probably the data of {}", self.object)
            });
        };
        if stored.is_any(&Type::STORED_SNAPSHOTS) {
            return Some(format!("snapshot {}", stored.name));
        }
        let size = volume::capacity(stored)
            .map(|size| format!(" ({size})"))
            .unwrap_or_default();
        let user = if self.object.is(Type::CLAIM) {
            format!(" of {claim}")
        } else {
            String::new()
        };
        Some(format!("volume {}{size}{user}", stored.name))
    }

    pub fn summary(&self) -> String {
        match &self.concern {
            WarningDetail::StaysBehind(cause) => {
                format!("would stay Terminating: {}", cause.explain().summary)
            }
            WarningDetail::NeverCollected(cause) => {
                format!(
                    "will never be garbage collected: {}",
                    cause.explain().summary
                )
            }
            WarningDetail::VolumeDestroyed(Some(stored))
                if stored.is_any(&Type::STORED_SNAPSHOTS) =>
            {
                "its deletionPolicy is Delete, so the snapshot is destroyed; Retain would keep it"
                    .into()
            }
            WarningDetail::VolumeDestroyed(Some(volume)) if *volume == self.object => {
                "its reclaim policy is Delete, so the data is destroyed; Retain would keep it"
                    .into()
            }
            WarningDetail::VolumeDestroyed(Some(volume)) => {
                let policy = reclaim_policy(volume);
                format!(
                    "{volume} has the reclaim policy {policy}, so the data is destroyed; Retain \
                     would keep it"
                )
            }
            WarningDetail::VolumeDestroyed(None) if self.object.is_manifest() => {
                format!("with the usual policy, Delete, its data is destroyed; {KEEP_MANIFEST}")
            }
            WarningDetail::ObjectsDestroyed(objects) => format!(
                "takes {} along that you did not name: {}",
                count(objects.len(), "object"),
                some_of(objects, 3)
            ),
            WarningDetail::VolumeDestroyed(None) => {
                "its volume could not be read; with the usual reclaim policy, the data is destroyed"
                    .into()
            }
            WarningDetail::LongGracePeriod(grace) => {
                format!("may take its whole grace period, {grace}, to stop")
            }
            WarningDetail::GoesWith(owner) => format!("is deleted too, as its owner is {owner}"),
            WarningDetail::Misnamed {
                reference: OwnerRef { kind, name, .. },
                mistake,
                is_only_owner,
            } => {
                let mistake = match mistake {
                    OwnerRefMistake::OtherNamespace(owner) => {
                        format!("names {owner}, in another namespace")
                    }
                    OwnerRefMistake::OtherObject(owner) => {
                        format!("says {kind} {name}, and that UID belongs to {owner}")
                    }
                    OwnerRefMistake::EarlierUid => {
                        format!("has the UID of an earlier {kind} {name}")
                    }
                };
                let fate = if *is_only_owner {
                    "delete the object"
                } else {
                    "drop the reference"
                };
                format!("its ownerReference {mistake}, so the garbage collector will {fate}")
            }
            WarningDetail::LosesBackend(cause) => {
                format!(
                    "stays, but its backend is deleted; then {}",
                    cause.explain().summary
                )
            }
            WarningDetail::Overtaken(need) => {
                let need = match need {
                    CleanUpNeed::Named { kind, name } => format!("the {kind} {name}"),
                    CleanUpNeed::Controller(workload) => format!("its controller, {workload}"),
                    CleanUpNeed::RightsOf(workload) => {
                        format!("the RBAC of its controller, {workload}")
                    }
                };
                format!("its clean-up needs {need}, which may be deleted first")
            }
            WarningDetail::LosesController(workload) => {
                let verb = if self.object.is_manifest() {
                    "may"
                } else {
                    "would"
                };
                format!(
                    "stays, but loses its controller, {workload}; deleting it later {verb} hang"
                )
            }
            WarningDetail::OlderThan(container) => {
                format!(
                    "is older than {container}: it was left behind when an earlier one was \
                     removed by force"
                )
            }
            WarningDetail::Leftover(left) => {
                let what = if self.object.is(Type::NAMESPACE) {
                    "was created by --fix"
                } else {
                    "has a bypass that --fix added"
                };
                let next = match left {
                    Span(1..) => format!("that run may still be going, for {left} at most"),
                    _ => "that run was killed, and -A --fix --force undoes the change".to_owned(),
                };
                format!("{what} for a short while; {next}")
            }
            WarningDetail::Protected(protection) => {
                let why = match protection {
                    Protection::Label => "it has the label why-stuck/protect=true",
                    Protection::Excepted => "--except spares it",
                    Protection::Excluded => "--exclude names its type",
                    Protection::KubernetesOwn => "the cluster relies on it",
                };
                format!("would be deleted, but must stay: {why}")
            }
            WarningDetail::NotNamed(stranger) => {
                let why = match stranger {
                    UnnamedReason::OfCrd(crd) => format!("it is an object of {crd}"),
                    UnnamedReason::KeptByHelm => {
                        "it is marked with helm.sh/resource-policy to be kept".to_owned()
                    }
                    UnnamedReason::OfRelease(name, namespace) => {
                        format!("it belongs to the release {name} in {namespace}")
                    }
                    UnnamedReason::Shared(other) => format!("{other} uses or serves it too"),
                    UnnamedReason::StillInManifests => "the manifests still have it".to_owned(),
                    UnnamedReason::OfKubernetes => {
                        "it is in one of Kubernetes' own namespaces".to_owned()
                    }
                };
                format!("would be deleted, though you did not name it: {why}")
            }
            WarningDetail::NotBegun(why) => why.clone(),
            WarningDetail::TargetNotFound => {
                "does not exist; check the name, -n and the context".to_owned()
            }
            WarningDetail::OrphanedObjects(orphans) => {
                format!(
                    "was removed by force, and left {} behind: {}",
                    count(orphans.len(), "object"),
                    some_of(orphans, 3)
                )
            }
        }
    }
}
