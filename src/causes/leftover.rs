//! What past deletions have left behind, as `--leftovers` lists it.
//!
//! A remedy's words name no object, so that the text report can give them once for many objects.

use std::path::PathBuf;

use serde_json::json;

use super::{Cause, Certainty, DeadBackend, Explanation, Holding, Remedy};
use crate::api::{Name, Obj, Time, Type, stored_snapshot, volume};
use crate::catalogue::{self, ExternalId};
use crate::change::Command;

/// Each code has a section in docs/causes.md. Some are the code of a cause or a warning too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum LeftoverCode {
    VolumeReleased,
    ClaimAbandoned,
    SnapshotRetained,
    CleanUpSkipped,
    ControllerMissing,
    ReleaseRemains,
    BackendRemoved,
    OrphanedByNamespace,
    OwnerRefUnresolvable,
    CloudResource,
}

#[derive(Clone)]
pub struct Leftover {
    pub object: Obj,
    pub detail: LeftoverDetail,
    pub certainty: Certainty,
    /// What the object stands for outside the cluster.
    pub external: Vec<ExternalId>,
    /// The namespace that it is in, or that it refers to.
    pub home: Option<Name>,
}

/// The facts of a leftover. "It" is the object that is left.
#[derive(Clone)]
pub enum LeftoverDetail {
    /// It is a PV whose PVC is gone, with another PV that still holds the same disk.
    Released(Option<Obj>),
    /// It is a PVC that nothing uses, with its size.
    Abandoned(Option<String>),
    /// It is the content of a snapshot that is gone.
    SnapshotGone,
    Skipped(Box<SkippedCleanUp>),
    ControllerMissing(Cause),
    /// The name of the Helm release that it came in, and the namespace if that is known.
    ReleaseGone(String, Option<String>),
    BackendGone(DeadBackend),
    NamespaceGone(Cause),
    OwnerGone(Cause),
    /// It is not left yet, but what it holds would be if the cluster were destroyed.
    Cloud(Holding),
}

/// A finalizer that a run removed, as its journal has it.
#[derive(Clone)]
pub struct SkippedCleanUp {
    /// As it was just before the write.
    pub object: Obj,
    /// `None` if the journal does not say which of several it was.
    pub finalizer: Option<Name>,
    pub time: Time,
    pub user: Option<String>,
    /// False if the run ended before the API server's answer was recorded.
    pub is_confirmed: bool,
    pub journal: PathBuf,
    /// The step's number in the journal.
    pub number: i64,
}

impl LeftoverDetail {
    pub fn of(self, object: &Obj) -> Leftover {
        Leftover {
            object: object.clone(),
            detail: self,
            certainty: Certainty::Certain,
            external: catalogue::external_ids(object),
            home: object.namespace.clone(),
        }
    }
}

impl Leftover {
    pub fn code(&self) -> LeftoverCode {
        match self.detail {
            LeftoverDetail::Released(_) => LeftoverCode::VolumeReleased,
            LeftoverDetail::Abandoned(_) => LeftoverCode::ClaimAbandoned,
            LeftoverDetail::SnapshotGone => LeftoverCode::SnapshotRetained,
            LeftoverDetail::Skipped(_) => LeftoverCode::CleanUpSkipped,
            LeftoverDetail::ControllerMissing(_) => LeftoverCode::ControllerMissing,
            LeftoverDetail::ReleaseGone(..) => LeftoverCode::ReleaseRemains,
            LeftoverDetail::BackendGone(_) => LeftoverCode::BackendRemoved,
            LeftoverDetail::NamespaceGone(_) => LeftoverCode::OrphanedByNamespace,
            LeftoverDetail::OwnerGone(_) => LeftoverCode::OwnerRefUnresolvable,
            LeftoverDetail::Cloud(_) => LeftoverCode::CloudResource,
        }
    }

    pub fn certain_if(self, is_certain: bool) -> Self {
        let certainty = if is_certain {
            self.certainty
        } else {
            Certainty::Likely
        };
        Self { certainty, ..self }
    }

    pub fn finalizer(&self) -> Option<&str> {
        match &self.detail {
            LeftoverDetail::Skipped(skipped) => skipped.finalizer.as_deref(),
            LeftoverDetail::ControllerMissing(cause) => cause.fault.finalizer(),
            _ => None,
        }
    }

    /// The object, if the remedies that can lose something make it go.
    pub fn deleted_by_hand(&self) -> Option<Obj> {
        let goes = match &self.detail {
            LeftoverDetail::Skipped(_) => false,
            LeftoverDetail::Cloud(holding) => holding.goes_by_teardown(),
            LeftoverDetail::ControllerMissing(_) => self.object.deletion.is_some(),
            LeftoverDetail::BackendGone(_) => !self.object.is(Type::CRD),
            _ => true,
        };
        goes.then(|| self.object.clone())
    }

    pub fn explain(&self) -> Explanation {
        let object = &self.object;
        match &self.detail {
            LeftoverDetail::Released(other) => explain_released(object, other.as_ref()),
            LeftoverDetail::Abandoned(size) => {
                let size = size
                    .as_ref()
                    .map(|size| format!(" of {size}"))
                    .unwrap_or_default();
                Explanation::new(format!(
                    "no Pod mounts this PVC{size}, and nothing owns or names it"
                ))
                .remedy(delete(object, "delete the PVC, if nobody needs its data"))
            }
            LeftoverDetail::SnapshotGone => explain_snapshot(object),
            LeftoverDetail::Skipped(skipped) => skipped.explain(),
            LeftoverDetail::Cloud(holding) => holding.explain(object),
            LeftoverDetail::ReleaseGone(name, namespace) => {
                let place = namespace
                    .as_ref()
                    .map(|name| format!(" in {name}"))
                    .unwrap_or_default();
                Explanation::new(format!(
                    "it came in the Helm release {name}{place}, which is gone"
                ))
                .remedy(delete(
                    object,
                    "check that nothing still uses the object, then delete it",
                ))
            }
            LeftoverDetail::BackendGone(backend) => explain_backend(object, backend),
            LeftoverDetail::ControllerMissing(cause)
            | LeftoverDetail::NamespaceGone(cause)
            | LeftoverDetail::OwnerGone(cause) => explain_cause(cause),
        }
    }
}

/// A remedy that deletes the object. The report adds the volumes and snapshots that go with it.
fn delete(object: &Obj, advice: &str) -> Remedy {
    Remedy::manual(advice, Command::on("delete", object, &[])).losing(what_a_delete_takes(object))
}

fn what_a_delete_takes(object: &Obj) -> &'static str {
    if object.is(Type::CRD) {
        "every object of the CRD's type is deleted too, in all namespaces"
    } else if object.is(Type::NAMESPACE) {
        "everything in the namespace is deleted too"
    } else {
        "the object is deleted, with all that it owns"
    }
}

pub(super) fn patch(object: &Obj, spec: serde_json::Value) -> Command {
    Command::on(
        "patch",
        object,
        &["--type=merge", "-p", &json!({"spec": spec}).to_string()],
    )
}

fn diagnose(object: &Obj, advice: &str) -> Remedy {
    Remedy::manual(advice, Command::on("why-stuck", object, &[]))
}

/// For a PV or a snapshot's content, whose deletion leaves the storage as it is.
pub(super) fn forget(object: &Obj) -> Remedy {
    let advice = "delete the storage at its provider, by the ID above, and then the object";
    Remedy::manual(advice, Command::on("delete", object, &[]))
        .losing("the cluster's only record of that storage is lost")
}

fn explain_released(volume: &Obj, same_disk: Option<&Obj>) -> Explanation {
    let disk = volume::capacity(volume).map_or("disk".to_owned(), |size| format!("{size} disk"));
    let claim = volume::claim_named_by(volume).map_or("PVC".to_owned(), |(namespace, name)| {
        format!("PVC {name} in {namespace}")
    });
    if let Some(other) = same_disk {
        let keep = patch(volume, json!({"persistentVolumeReclaimPolicy": "Retain"}));
        let advice = "delete only the object, and leave the disk to the other PV";
        return Explanation::new(format!(
            "its {claim} is gone, and its {disk} is also that of {other}"
        ))
        .remedy(Remedy::manual(
            advice,
            keep.and(Command::on("delete", volume, &[])),
        ));
    }
    let (fate, remedy) = if volume::reclaim_policy(volume) == "Retain" {
        let destroy = patch(volume, json!({"persistentVolumeReclaimPolicy": "Delete"}));
        let remedy = Remedy::manual(
            "have the driver destroy the disk, if nobody needs its data",
            destroy,
        )
        .losing("the data on the disk is destroyed");
        // A driver destroys only the disks that it has provisioned.
        let is_provisioned = volume
            .annotation("pv.kubernetes.io/provisioned-by")
            .is_some();
        (
            format!("the reclaim policy Retain keeps the {disk}"),
            is_provisioned.then_some(remedy),
        )
    } else {
        let look = Command::on("describe", volume, &[]);
        let remedy = Remedy::manual("find out why the disk is not reclaimed, and fix that", look);
        (format!("the {disk} has not been reclaimed"), Some(remedy))
    };
    Explanation::new(format!("its {claim} is gone, and {fate}"))
        .remedy(remedy)
        .remedy(forget(volume))
}

fn explain_snapshot(content: &Obj) -> Explanation {
    let named = stored_snapshot::snapshot_ref(content);
    let (name, namespace) = (
        named.name.unwrap_or_default(),
        named.namespace.unwrap_or_default(),
    );
    let (fate, remedy) = if stored_snapshot::is_destroyed_with_its_snapshot(content) {
        let advice = "delete the content, so that the driver destroys the stored snapshot";
        (
            "the stored snapshot has not been destroyed",
            delete(content, advice),
        )
    } else {
        let destroy = patch(content, json!({"deletionPolicy": "Delete"})).and(Command::on(
            "delete",
            content,
            &[],
        ));
        let remedy = Remedy::manual(
            "have the driver destroy the snapshot, if nobody needs it",
            destroy,
        )
        .losing("the stored snapshot is destroyed");
        ("the policy Retain keeps the stored snapshot", remedy)
    };
    Explanation::new(format!(
        "its snapshot {name} in {namespace} is gone, and {fate}"
    ))
    .remedy(remedy)
}

fn explain_backend(registration: &Obj, backend: &DeadBackend) -> Explanation {
    let (subject, advice, command, loss) = if registration.is(Type::CRD) {
        (
            "its conversion webhook",
            "turn conversion off, if the webhook is gone for good",
            patch(
                registration,
                json!({"conversion": {"strategy": "None", "webhook": null}}),
            ),
            "objects that are stored in another version are served unconverted",
        )
    } else if registration.is(Type::API_SERVICE) {
        (
            "the API",
            "delete the APIService, if its backend is gone for good",
            Command::on("delete", registration, &[]),
            "whatever that API stored is not cleaned up",
        )
    } else {
        (
            "a webhook",
            "delete the configuration, if its backend is gone for good",
            Command::on("delete", registration, &[]),
            "none of the configuration's webhooks is called any more",
        )
    };
    Explanation::new(format!("{subject} is still registered, though {backend}"))
        .remedy(Remedy::manual(advice, command).losing(loss))
}

/// A cause's own words, with those of its remedies that are commands.
fn explain_cause(cause: &Cause) -> Explanation {
    let object = &cause.object;
    let mut explanation = cause.explain();
    explanation
        .remedies
        .retain(|remedy| remedy.command().is_some());
    if cause.deleted_by_hand().is_some() {
        for remedy in &mut explanation.remedies {
            remedy
                .loses
                .get_or_insert_with(|| what_a_delete_takes(object).to_owned());
        }
    }
    if cause.fault.finalizer().is_some() && object.deletion.is_none() {
        for remedy in &mut explanation.remedies {
            remedy.summary += ", unless you reinstall its controller";
        }
    }
    // Only a diagnosis finds all that blocks a deletion, such as a webhook that refuses the remedy.
    if object.deletion.is_some() {
        let advice = "see all that blocks the object's deletion, and how to finish it";
        explanation.remedies.insert(0, diagnose(object, advice));
    }
    explanation
}

impl SkippedCleanUp {
    fn explain(&self) -> Explanation {
        let Self {
            object,
            finalizer,
            time,
            journal,
            number,
            ..
        } = self;
        let user = self.user.as_deref().unwrap_or("somebody");
        let verb = if self.is_confirmed {
            "removed"
        } else {
            "probably removed"
        };
        let named = finalizer
            .as_ref()
            .map_or("a finalizer".to_owned(), |it| format!("the finalizer {it}"));
        let entry = finalizer
            .as_ref()
            .and_then(|name| catalogue::find(name, &object.resource));
        let guarded = entry.map_or("its controller's clean-up", |entry| &entry.cleans_up);
        let filter = format!("select(.kind == \"Step\" and .number == {number}).object");
        let show = Command::program(["jq".to_owned(), filter, journal.display().to_string()]);
        Explanation::new(format!(
            "{user} {verb} {named} at {time}, which guarded {guarded}"
        ))
        .because_of(entry.map(|entry| &entry.loses))
        .remedy(Remedy::manual(
            "clean up by hand. The journal has the object as it was",
            show,
        ))
    }
}
