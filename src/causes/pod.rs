//! Pods whose containers are not known to have stopped.

use crate::api::pod::{self, OUT_OF_SERVICE};
use crate::api::{Name, Obj, Span, Time};
use crate::attribution::lease;
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command};

/// The object at fault is the Pod.
pub enum PodFault {
    NodeSilent {
        node: Obj,
        silence: NodeSilence,
        singleton: Option<ForceDeleteObstacle>,
    },
    /// With the time that is left.
    GracePeriod(Span),
    KubeletSlow,
}

/// How it shows that a Node is not responding.
pub enum NodeSilence {
    ReadyUnknown(Option<Span>),
    LapsedLease(Obj, Time),
    NeverReported,
}

/// Why a forced delete of the Pod is no way out, so that its Node has to be shut down instead.
pub enum ForceDeleteObstacle {
    /// Its Job would keep it all the same.
    Job,
    StatefulSet,
    /// It mounts this ReadWriteOnce PVC.
    Claim(String),
}

impl Fault for PodFault {
    fn code(&self) -> Code {
        match self {
            Self::NodeSilent { .. } => Code::NodeUnreachable,
            Self::GracePeriod(_) => Code::GracePeriodRunning,
            Self::KubeletSlow => Code::KubeletNotFinishing,
        }
    }

    fn subject(&self, pod: &Obj) -> Name {
        pod::node(pod)
            .filter(|_| !matches!(self, Self::GracePeriod(_)))
            .unwrap_or_default()
            .into()
    }

    fn deleted_by_hand(&self, _: &Obj) -> Option<Obj> {
        match self {
            Self::NodeSilent {
                node, singleton, ..
            } => singleton.as_ref().map(|_| node.clone()),
            Self::GracePeriod(_) | Self::KubeletSlow => None,
        }
    }

    fn rests_on_age(&self) -> bool {
        matches!(self, Self::KubeletSlow)
    }

    fn explain(&self, pod: &Obj) -> Explanation {
        match self {
            Self::NodeSilent {
                node,
                silence,
                singleton,
            } => Explanation::new(format!(
                "{node} is not responding, so the Pod may still run"
            ))
            .because(match silence {
                NodeSilence::ReadyUnknown(Some(span)) => {
                    format!("its Ready condition has been Unknown for {span}")
                }
                NodeSilence::ReadyUnknown(None) => "its Ready condition is Unknown".into(),
                NodeSilence::LapsedLease(heartbeat, now) => lease::describe(heartbeat, *now),
                NodeSilence::NeverReported => "it has never reported a status".into(),
            })
            .because_of(singleton.as_ref().map(ForceDeleteObstacle::describe))
            .remedy(if singleton.is_some() {
                mark_out_of_service(node)
            } else {
                force_delete(pod)
            }),
            Self::GracePeriod(left) => {
                let (grace, cut) = (
                    Span(pod::grace_seconds(pod)),
                    Command::on("delete", pod, &["--grace-period=1"]),
                );
                Explanation::new("the Pod's containers still have time to stop")
                    .because(format!(
                        "the grace period is {grace}, with {left} left; a Pod's \
                                      deletionTimestamp is that deadline"
                    ))
                    .remedy(
                        Remedy::manual(
                            "wait, or shorten the grace period if the Pod's owner \
                        agrees",
                            cut,
                        )
                        .losing("its containers are killed before they have shut down"),
                    )
            }
            Self::KubeletSlow => {
                let (node, look) = (self.subject(pod), Command::on("describe", pod, &[]));
                Explanation::new(format!(
                    "the kubelet on node/{node} has not stopped the Pod, \
                    though its grace period is over"
                ))
                .because("a forced delete would only hide containers that still run")
                .remedy(Remedy::manual(
                    "check the kubelet, the container runtime and hung \
                        mounts on that node",
                    look,
                ))
            }
        }
    }
}

fn force_delete(pod: &Obj) -> Remedy {
    Remedy::new(
        Level::Force,
        "force-delete the Pod",
        vec![Change::ForceDelete.to(pod)],
    )
    .losing("its containers may still be running on that node")
}

impl ForceDeleteObstacle {
    fn describe(&self) -> String {
        match self {
            Self::Job => "the Pod's Job would keep it even after a forced delete".to_owned(),
            Self::StatefulSet => {
                "after a forced delete, its StatefulSet could run the Pod twice".to_owned()
            }
            Self::Claim(claim) => {
                format!("the Pod may still be writing to the PVC {claim}")
            }
        }
    }
}

fn mark_out_of_service(node: &Obj) -> Remedy {
    // `kubectl taint` does not take TYPE/NAME.
    let taint = Command::kubectl([
        "taint",
        "node",
        &node.name,
        &format!("{OUT_OF_SERVICE}=nodeshutdown:NoExecute"),
    ]);
    Remedy::manual(
        format!("make sure that {node} is powered off, and only then mark it as out of service"),
        taint,
    )
    .losing("every Pod on that node is deleted, and its volumes are detached")
}
