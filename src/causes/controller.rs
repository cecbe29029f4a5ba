//! A finalizer whose controller does not let go.

use crate::api::{Name, Obj, Time, Type, volume};
use crate::attribution::health::Down;
use crate::attribution::{Candidate, lease};
use crate::catalogue;
use crate::causes::{CleanUpNeed, Code, Explanation, Fault, Level, Remedy};
use crate::change::{Change, Command, PropagationPolicy};
use crate::snapshot::Gap;
use crate::text::some_of;

/// At the held object.
pub struct ControllerFault {
    pub finalizer: Name,
    pub state: ControllerState,
    /// The workloads that fit equally well, the chosen one first.
    pub candidates: Vec<Candidate>,
    /// What attribution saw that is not about any one candidate.
    pub background: Vec<String>,
}

#[derive(strum::IntoStaticStr)]
pub enum ControllerState {
    Missing(Absence),
    GoesWithDeletion(Absence),
    Unserved(Unserved),
    Down {
        down: Down,
        may_scale_up: bool,
    },
    LapsedLease(Obj, Time),
    Forbidden(LostRight),
    Paused(Pause),
    Lacks {
        kind: Name,
        name: String,
        namespace: String,
        field: String,
        goes_with_it: bool,
    },
    /// The clean-up runs as this ServiceAccount, which has no binding, or whose bindings go with
    /// the deletion.
    AccountLacksRights {
        account: Obj,
        go_with_it: bool,
    },
    NotFinishing,
    /// Why it was not found, and what could not be read.
    Unknown(String, Vec<Gap>),
}

pub struct Absence {
    /// False where the workload that goes is only a guess, or may come back.
    pub is_proven: bool,
    pub looks_like_lock: bool,
    /// The held object's CRD, if that is being deleted too.
    pub dying_crd: Option<Obj>,
}

/// Why, by Kubernetes' own rules, nobody removes one of its finalizers.
pub enum Unserved {
    OtherKind,
    InSpec,
    NotAJobsPod,
}

pub enum LostRight {
    NoBinding,
    GoesWithDeletion,
    /// The deletion takes its right to renew its Lease.
    LeaderElection,
}

pub enum Pause {
    Annotation(String),
    Label(String),
    Spec(&'static str),
}

impl ControllerFault {
    pub fn knows_the_controller(&self) -> bool {
        matches!(self.candidates.as_slice(), [only] if only.certain)
    }

    fn identification(&self) -> Vec<String> {
        let Some((chosen, others)) = self.candidates.split_first() else {
            return Vec::new();
        };
        let verb = if self.knows_the_controller() {
            "is"
        } else {
            "is probably"
        };
        let mut lines = vec![format!("{} {verb} that controller", chosen.workload)];
        if !others.is_empty() {
            lines.push(format!(
                "{} fits as well",
                some_of(others.iter().map(|other| &other.workload), 3)
            ));
        }
        lines
    }

    fn of_ailment(&self, held: &Obj) -> Explanation {
        let (finalizer, chosen) = (&self.finalizer, self.candidates.first());
        let controller =
            |state: &str| Explanation::new(format!("the controller for {finalizer} {state}"));
        let on_workload = |advice, verb, rest: &[&str]| {
            chosen.map(|chosen| Remedy::manual(advice, Command::on(verb, &chosen.workload, rest)))
        };
        let missing = |start: &str, absence: &Absence, instead: &str| {
            let level = if absence.is_proven && !absence.looks_like_lock {
                Level::Force
            } else {
                Level::Override
            };
            let dying = absence.dying_crd.as_ref().map(|crd| {
                format!("{crd} is being deleted too, so do not reinstall the controller yet: it would be left without its CRD")
            });
            Explanation::new(format!("{start} the finalizer {finalizer}"))
                .because_of(
                    absence
                        .looks_like_lock
                        .then_some("it looks like a deliberate lock against deletion"),
                )
                .because_of(dying)
                // While nobody has deleted the object, there is a way that loses nothing.
                .remedy(
                    (held.deletion.is_none() && absence.dying_crd.is_none())
                        .then(|| Remedy::advice(instead)),
                )
                .remedy(strip(held, finalizer, level))
        };
        match &self.state {
            ControllerState::Missing(absence) => {
                let instead = if absence.looks_like_lock {
                    "ask whoever set the lock"
                } else {
                    "bring its controller back first, so that it can clean up"
                };
                missing("nothing in the cluster serves", absence, instead)
            }
            ControllerState::GoesWithDeletion(absence) => missing(
                "the deletion takes away the controller that removes",
                absence,
                "have the object cleaned up first, while its controller still runs",
            ),
            ControllerState::Unserved(why) => {
                Explanation::new(format!("nothing removes the finalizer {finalizer} here"))
                    .because(match why {
                        Unserved::OtherKind => "Kubernetes removes it only from another kind of object or list",
                        Unserved::InSpec => {
                            "it is in spec.finalizers, where Kubernetes serves only the name kubernetes"
                        }
                        Unserved::NotAJobsPod => {
                            "the Job controller ignores a Pod whose controller is not a batch/v1 Job"
                        }
                    })
                    .remedy(
                        held.deletion
                            .is_none()
                            .then(|| Remedy::advice("find out what put it there, and take it out of that")),
                    )
                    .remedy(strip(held, finalizer, Level::Force))
            }
            ControllerState::Down { down, may_scale_up } => {
                let scale_up = chosen.filter(|_| *may_scale_up).map(|chosen| {
                    Remedy::new(
                        Level::Force,
                        "scale it up, and let it clean up",
                        vec![Change::ScaleUp.to(&chosen.workload)],
                    )
                });
                controller(&down.state).because_of(&down.evidence).remedy(
                    scale_up.or_else(|| on_workload("get it running again, and it will clean up", "describe", &[])),
                )
            }
            ControllerState::LapsedLease(lapsed, now) => controller("has stopped renewing its Lease")
                .because(lease::describe(lapsed, *now))
                .remedy(Remedy::advice(
                    "it may run in the control plane, out of sight: restart it, or ask whoever runs the cluster",
                )),
            ControllerState::Forbidden(lost) => {
                let explanation = controller("runs, but has lost the right to remove it");
                let Some(Candidate { workload, account, .. }) = chosen else { return explanation };
                let home = workload.namespace().unwrap_or_default();
                let flags = [
                    format!("--namespace={}", held.namespace().unwrap_or(home)),
                    format!("--as=system:serviceaccount:{home}:{account}"),
                ];
                let check = Command::kubectl(["auth", "can-i", "--list", &flags[0], &flags[1]]);
                explanation
                    .because(match lost {
                        LostRight::NoBinding => {
                            format!(
                                "no binding lets its ServiceAccount, {account}, update {}",
                                held.resource.qualified()
                            )
                        }
                        LostRight::GoesWithDeletion => {
                            format!("the deletion takes away its ServiceAccount, {account}, or that account's rights")
                        }
                        LostRight::LeaderElection => {
                            "the deletion takes away its right to renew its leader-election Lease, so it exits"
                                .to_owned()
                        }
                    })
                    .remedy(Remedy::manual("restore its role and binding, and it will clean up", check))
            }
            ControllerState::Paused(pause) => {
                let (mark, resume) = pause.mark_and_resume(held);
                controller(&format!("skips the object, which is paused by {mark}"))
                    .remedy(Remedy::manual("ask why it was paused; resuming starts the clean-up", resume))
            }
            ControllerState::Lacks { kind, name, namespace, field, goes_with_it } => {
                let fate = if *goes_with_it { "is deleted along with it" } else { "does not exist" };
                let advice = if *goes_with_it && held.deletion.is_none() {
                    format!("delete the {kind} only once this object is gone")
                } else if namespace.is_empty() {
                    format!("restore the {kind}, and it will clean up")
                } else {
                    format!(
                        "restore the {kind}; if its namespace is Terminating and so refuses that, make the spec name another"
                    )
                };
                let home = if namespace.is_empty() { String::new() } else { format!(", in {namespace}") };
                controller(&format!("needs the {kind} {name}, which {fate}"))
                    .because(format!("{field} names it{home}"))
                    .remedy(Remedy::advice(advice))
            }
            ControllerState::AccountLacksRights { account, go_with_it } => {
                let (state, advice) = if *go_with_it && held.deletion.is_none() {
                    ("are deleted along with it", "delete that account's RBAC only once this object is gone")
                } else if *go_with_it {
                    ("are deleted along with it", "restore that account's RBAC, and it will clean up")
                } else {
                    ("are gone", "bind that account to a role that may delete what was deployed, and it will clean up")
                };
                controller(&format!("cleans up as {account}, whose RBAC bindings {state}"))
                    .remedy(Remedy::advice(advice))
            }
            ControllerState::NotFinishing if chosen.is_none() => {
                controller("is alive outside the cluster, and has not let go")
            }
            // kubectl reads no logs of a CronJob.
            ControllerState::NotFinishing if chosen.is_some_and(|chosen| chosen.workload.is(Type::CRON_JOB)) => {
                controller("runs on a schedule, and has not let go").remedy(on_workload(
                    "see when it runs next",
                    "describe",
                    &[],
                ))
            }
            ControllerState::NotFinishing => controller("runs, and has not let go").remedy(on_workload(
                "find out what it waits for",
                "logs",
                &["--tail=100"],
            )),
            ControllerState::Unknown(reason, gaps) => {
                let remedy = match Command::fetching(gaps) {
                    Some(fetch) => {
                        Remedy::manual("run this against the cluster, or give --from these objects too", fetch)
                    }
                    None if gaps.iter().any(Gap::is_offline) => Remedy::advice("run this against the cluster"),
                    None => Remedy::advice(
                        "run this with wider rights, or ask whoever runs the cluster whether that controller exists",
                    ),
                };
                controller("was not found, which does not show that it is gone").because(reason).remedy(remedy)
            }
        }
    }
}

impl Pause {
    fn mark_and_resume(&self, held: &Obj) -> (String, Command) {
        match self {
            Self::Annotation(key) => (
                format!("the annotation {key}"),
                Command::on("annotate", held, &[&format!("{key}-")]),
            ),
            Self::Label(key) => (
                format!("the label {key}"),
                Command::on("label", held, &[&format!("{key}-")]),
            ),
            Self::Spec(field) => {
                let patch = serde_json::json!({"spec": {*field: false}}).to_string();
                (
                    format!("spec.{field}"),
                    Command::on("patch", held, &["--type=merge", "-p", &patch]),
                )
            }
        }
    }
}

impl Fault for ControllerFault {
    fn code(&self) -> Code {
        match self.state {
            ControllerState::Missing(_)
            | ControllerState::GoesWithDeletion(_)
            | ControllerState::Unserved(_) => Code::ControllerMissing,
            ControllerState::Down { .. } | ControllerState::LapsedLease(..) => Code::ControllerDown,
            ControllerState::Forbidden(_) => Code::ControllerForbidden,
            ControllerState::Paused(_) => Code::ControllerPaused,
            ControllerState::Lacks { .. } | ControllerState::AccountLacksRights { .. } => {
                Code::PrerequisiteMissing
            }
            ControllerState::NotFinishing => Code::ControllerNotFinishing,
            ControllerState::Unknown(..) => Code::ControllerUnknown,
        }
    }

    fn subject(&self, _: &Obj) -> Name {
        match &self.state {
            ControllerState::Down { down, .. } => down.state.as_str(),
            ControllerState::Paused(Pause::Annotation(name) | Pause::Label(name))
            | ControllerState::Lacks { name, .. } => name,
            ControllerState::AccountLacksRights { account, .. } => &account.uid,
            ControllerState::NotFinishing if self.candidates.is_empty() => "",
            other => <&str>::from(other),
        }
        .into()
    }

    fn finalizer(&self) -> Option<&str> {
        Some(&self.finalizer)
    }

    fn controllers(&self) -> Vec<Obj> {
        self.candidates
            .iter()
            .map(|candidate| candidate.workload.clone())
            .collect()
    }

    fn missing_prerequisite(&self) -> Option<&str> {
        if let ControllerState::Lacks { name, .. } = &self.state {
            Some(name)
        } else {
            None
        }
    }

    fn need_deleted_too_early(&self) -> Option<CleanUpNeed> {
        let controller = self
            .candidates
            .first()
            .map(|candidate| candidate.workload.clone());
        match &self.state {
            ControllerState::Lacks {
                kind,
                name,
                goes_with_it: true,
                ..
            } => Some(CleanUpNeed::Named {
                kind: kind.clone(),
                name: name.clone(),
            }),
            ControllerState::GoesWithDeletion(_) => controller.map(CleanUpNeed::Controller),
            ControllerState::Forbidden(LostRight::GoesWithDeletion) => {
                controller.map(CleanUpNeed::RightsOf)
            }
            _ => None,
        }
    }

    fn explain(&self, held: &Obj) -> Explanation {
        let mut explanation = self.of_ailment(held).because_of(&self.background);
        if let (ControllerState::Missing { .. }, Some((name, namespace))) =
            (&self.state, crate::api::release::of(held))
        {
            explanation.evidence.push(format!(
                "the object came in the Helm release {name}, in {namespace}"
            ));
        }
        explanation.evidence.splice(..0, self.identification());
        explanation.grounds = self
            .candidates
            .first()
            .map(|chosen| chosen.evidence.clone())
            .unwrap_or_default();
        let may_not_run = matches!(
            self.code(),
            Code::ControllerMissing | Code::ControllerDown | Code::ControllerUnknown
        );
        let entry = catalogue::find(&self.finalizer, &held.resource).filter(|entry| {
            !(matches!(self.state, ControllerState::Unserved(_))
                || (may_not_run && entry.way_out_needs_controller))
        });
        let way_out = entry.and_then(|entry| {
            Some(format!(
                "{}'s own way out: {}",
                entry.project,
                entry.way_out.as_ref()?
            ))
        });
        explanation
            .remedy(
                (self.code() != Code::ControllerMissing)
                    .then(|| strip(held, &self.finalizer, Level::Override)),
            )
            .remedy(way_out.map(Remedy::advice))
    }
}

/// Removing a finalizer by hand, with what that leaves behind.
pub fn strip(held: &Obj, finalizer: &str, level: Level) -> Remedy {
    let loss = match catalogue::find(finalizer, &held.resource) {
        Some(entry) => match entry.leaked_by(held) {
            leaks if leaks.is_empty() => entry.loses.clone(),
            leaks => format!("{} ({})", entry.loses, some_of(leaks, 3)),
        },
        None => {
            "its controller's clean-up is skipped, and whatever it made outside the cluster stays"
                .to_owned()
        }
    };
    let removal = Change::RemoveFinalizer(finalizer.into()).to(held);
    // It is the provisioner that deletes a Released volume, so without it nobody does.
    if finalizer == volume::PROVISIONER
        && held.deletion.is_none()
        && volume::awaits_destruction(held)
    {
        let steps = vec![
            Change::Delete(PropagationPolicy::Background).to(held),
            removal,
        ];
        return Remedy::new(level, "delete the volume, and remove the finalizer", steps)
            .losing(loss);
    }
    Remedy::new(level, "remove the finalizer", vec![removal]).losing(loss)
}
