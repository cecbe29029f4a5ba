//! How an object holds something that would outlast the cluster, for `--cloud-resources`.

use serde_json::json;

use super::leftover::{forget, patch};
use super::{Explanation, Remedy};
use crate::api::{Name, Obj, Type, volume};
use crate::catalogue;
use crate::change::Command;

/// "It" is the object that holds something.
#[derive(Clone)]
pub enum Holding {
    /// It is a PVC or a snapshot, and this PV or content is destroyed with it.
    Stored(Obj),
    /// It is a PV or a snapshot's content that its policy keeps.
    Retained,
    /// It stands for a backup, which its deletion would destroy.
    Backup,
    /// It is set so that this finalizer's controller leaves the resource outside as it is.
    Abandons(Name),
    /// It is a PV or a content that was never bound, so no driver would destroy its storage.
    Unbound,
    /// It is a PV or a content that has lost its PVC or snapshot, and waits for its driver.
    Reclaiming,
    /// The catalogue says so of its type, with these words for what it holds.
    ByType(&'static str),
    /// It has this third party's finalizer.
    CleanUp(Name),
    /// Its deletion reaches into the cluster of this name.
    OtherCluster(Name),
}

impl Holding {
    /// Whether the advice is to delete the object.
    pub fn goes_by_teardown(&self) -> bool {
        !matches!(
            self,
            Self::Retained | Self::Backup | Self::Abandons(_) | Self::Unbound | Self::Reclaiming
        )
    }

    pub fn destroys_storage(&self) -> bool {
        matches!(self, Self::Stored(_) | Self::Reclaiming)
    }

    pub fn summary(&self, object: &Obj) -> String {
        match self {
            Self::Stored(stored) => format!("it holds the {} of {stored}", storage_of(stored)),
            Self::Retained => format!("its policy keeps the {}", storage_of(object)),
            Self::Backup => "it stands for a backup, which outlasts the cluster".to_owned(),
            Self::Abandons(finalizer) => {
                format!("its policy keeps the resource that {finalizer} guards")
            }
            Self::Unbound => {
                format!(
                    "nothing is bound to it, so no driver destroys the {}",
                    storage_of(object)
                )
            }
            Self::Reclaiming => format!("its driver has yet to destroy the {}", storage_of(object)),
            Self::ByType(held) => format!("it holds {held}"),
            Self::CleanUp(finalizer) => match catalogue::find(finalizer, &object.resource) {
                Some(entry) => format!("its finalizer {finalizer} guards {}", entry.cleans_up),
                None => {
                    format!("its finalizer {finalizer} may guard something outside the cluster")
                }
            },
            Self::OtherCluster(name) => format!("deleting it reaches into the cluster {name}"),
        }
    }

    pub(super) fn explain(&self, object: &Obj) -> Explanation {
        let tear_down = Command::on("why-stuck", object, &["--teardown"]);
        let remedy = match self {
            Self::Retained => {
                let is_volume = object.is(Type::VOLUME);
                let field = if is_volume {
                    "persistentVolumeReclaimPolicy"
                } else {
                    "deletionPolicy"
                };
                let advice = "if nobody needs the data, change the policy, so that a teardown \
                              destroys it";
                Remedy::manual(advice, patch(object, json!({field: "Delete"})))
                    .losing("the data is destroyed once its PVC or snapshot is deleted")
            }
            Self::Backup => Remedy::manual("if nobody needs the backup, tear it down", tear_down)
                .losing("the backup is destroyed"),
            Self::Abandons(_) => Remedy::manual(
                "if nobody needs the resource, change that policy, so that a teardown destroys it",
                Command::on("edit", object, &[]),
            )
            .losing("the resource is destroyed once the object is deleted"),
            Self::Unbound => forget(object),
            Self::Reclaiming => {
                let wait = Command::on("wait", object, &["--for=delete", "--timeout=10m"]);
                Remedy::manual("wait until the driver has finished", wait)
            }
            Self::OtherCluster(_) => Remedy::manual(
                "tear it down by name, which shows a plan and asks",
                tear_down,
            )
            .losing("what it made in the other cluster is deleted"),
            Self::Stored(_) | Self::ByType(_) | Self::CleanUp(_) => {
                Remedy::manual("tear it down, which shows a plan and asks", tear_down)
                    .losing("what it holds outside the cluster is destroyed")
            }
        };
        Explanation::new(self.summary(object)).remedy(remedy)
    }
}

fn storage_of(stored: &Obj) -> String {
    if !stored.is(Type::VOLUME) {
        return "stored snapshot".to_owned();
    }
    volume::capacity(stored).map_or("disk".to_owned(), |size| format!("{size} disk"))
}
