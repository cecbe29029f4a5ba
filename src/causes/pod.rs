//! Pods whose containers are not known to have stopped.

use crate::api::pod::{self, OUT_OF_SERVICE};
use crate::api::{Name, Obj, Span, Time};
use crate::attribution::lease;
use crate::causes::{Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command};

/// At the Pod.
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

pub enum NodeSilence {
    ReadyUnknown(Option<Span>),
    LapsedLease(Obj, Time),
    NeverReported,
}

/// Why a forced delete is no way out.
pub enum ForceDeleteObstacle {
    /// Its Job would keep it all the same.
    Job,
    StatefulSet,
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
                "{node} is silent, so no kubelet confirms that the containers have stopped"
            ))
            .because(match silence {
                NodeSilence::ReadyUnknown(Some(span)) => {
                    format!("its Ready condition has been Unknown for {span}")
                }
                NodeSilence::ReadyUnknown(None) => "its Ready condition is Unknown".into(),
                NodeSilence::LapsedLease(heartbeat, now) => lease::describe(heartbeat, *now),
                NodeSilence::NeverReported => "it has never reported a status".into(),
            })
            .remedy(
                singleton
                    .as_ref()
                    .map_or_else(|| force_delete(pod), |why| fence(node, why)),
            ),
            Self::GracePeriod(left) => {
                let (grace, cut) = (
                    Span(pod::grace_seconds(pod)),
                    Command::on("delete", pod, &["--grace-period=1"]),
                );
                Explanation::new("its containers still have time to stop")
                    .because(format!(
                        "the grace period is {grace}, with {left} left; a Pod's deletionTimestamp is that deadline"
                    ))
                    .remedy(Remedy::manual("wait, or cut the time short if the Pod's owner agrees", cut))
            }
            Self::KubeletSlow => {
                let (node, look) = (self.subject(pod), Command::on("describe", pod, &[]));
                Explanation::new(format!(
                    "the kubelet on node/{node} has not stopped the containers, though their time is up"
                ))
                .because("a forced delete would only hide containers that still run")
                .remedy(Remedy::manual("look at the kubelet, the container runtime and hung mounts on that node", look))
            }
        }
    }
}

fn force_delete(pod: &Obj) -> Remedy {
    Remedy::new(
        Level::Force,
        "delete the Pod without the kubelet's word",
        vec![Change::ForceDelete.to(pod)],
    )
    .losing("its containers may still be running on that machine")
}

fn fence(node: &Obj, singleton: &ForceDeleteObstacle) -> Remedy {
    let reason = match singleton {
        ForceDeleteObstacle::Job => {
            "its Job keeps it until it is known to have ended, also after a forced delete"
                .to_owned()
        }
        ForceDeleteObstacle::StatefulSet => {
            "its StatefulSet would start a second Pod under the same identity".to_owned()
        }
        ForceDeleteObstacle::Claim(claim) => {
            format!("it may still be writing to the claim {claim}")
        }
    };
    // `kubectl taint` does not take TYPE/NAME.
    let taint = Command::kubectl([
        "taint",
        "node",
        &node.name,
        &format!("{OUT_OF_SERVICE}=nodeshutdown:NoExecute"),
    ]);
    Remedy::manual(
        format!("make sure that the machine is off, as {reason}; then mark it as out of service"),
        taint,
    )
    .losing("every Pod on that node is deleted, and its volumes are detached")
}
