//! A finalizer that its controller does not remove. `ControllerState` says why not.

use crate::api::manifest::is_presumed;
use crate::api::{Json, Name, Obj, Span, Time, Type, release, volume};
use crate::attribution::health::Down;
use crate::attribution::{Candidate, lease, owner_domain};
use crate::catalogue;
use crate::causes::{
    CleanUpNeed, Code, Evidence, EvidenceKind, Explanation, Fault, Halted, Level, Pause, Remedy,
};
use crate::change::{Change, Command, PropagationPolicy};
use crate::snapshot::Gap;
use crate::text::{clip_middle, some_of};

const LOOKS_LIKE_LOCK: &str = "the finalizer looks like a deliberate lock against deletion";
const ASK_ABOUT_LOCK: &str =
    "ask whoever put the finalizer there whether the object may be deleted";
const PRESUMED: &str =
    "a manifest shows no finalizers, and most operators put one on their objects";
const OVERRIDES_LOCK: &str = "you override a lock that somebody may have set on purpose";

/// The object at fault is the blocked object, which has the finalizer.
pub struct ControllerFault {
    pub finalizer: Name,
    pub state: ControllerState,
    /// The workloads that fit equally well, the chosen one first.
    pub candidates: Vec<Candidate>,
    /// What attribution saw that is not about any one candidate.
    pub background: Vec<String>,
    /// Whether the object that the controller lacks was in a namespace that is Terminating, and so
    /// takes no new one.
    pub cannot_be_recreated: bool,
    /// Whether the object shows that the catalogue's way out is in force already, or cannot help.
    pub way_out_is_ruled_out: bool,
}

/// Why the controller does not remove the finalizer.
#[derive(strum::IntoStaticStr)]
pub enum ControllerState {
    /// A complete search has found no controller.
    Missing(Absence),
    /// The deletion takes the controller away before it has cleaned up.
    GoesWithDeletion(Absence),
    Unserved(Unserved),
    Down {
        down: Down,
        may_scale_up: bool,
    },
    /// No workload was found, and its leader-election Lease has run out. With the present time.
    LapsedLease(Obj, Time),
    Forbidden(LostRight),
    Paused(Pause),
    Halted(Halted),
    /// The object is live, and an operation at this field of its status has long been running.
    Busy {
        field: String,
        running_for: Span,
        message: Option<String>,
    },
    /// It waits for an object that no longer exists.
    WaitsInVain {
        /// The words for that object, such as "the Backup nightly".
        awaited: String,
        /// Why it is taken to wait for that object.
        grounds: String,
        is_proven: bool,
    },
    /// Since its last rollout it writes another finalizer in place of this one.
    Renamed {
        new_name: Name,
        rolled_out_ago: Span,
    },
    /// The clean-up needs another object, which `field` names, and which is gone or goes with the
    /// deletion.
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
    /// It runs, nothing is seen to be wrong with it, and the deletion is overdue.
    NotFinishing,
    /// Why it was not found, and what could not be read.
    Unknown(String, Vec<Gap>),
}

/// What is known of a controller that is not there.
pub struct Absence {
    /// False where the workload that goes is only a guess, or may come back.
    pub is_proven: bool,
    /// Whether a person seems to have added the finalizer, to keep the object from being deleted.
    pub looks_like_lock: bool,
    /// The blocked object's CRD, if that is being deleted too.
    pub dying_crd: Option<Obj>,
}

/// Why, by Kubernetes' own rules, nobody removes one of its finalizers.
pub enum Unserved {
    OtherKind,
    /// As `OtherKind`, where a person seems to have added it to keep the object from being deleted.
    Lock,
    InSpec,
    NotAJobsPod,
}

/// Why a running controller may not remove its finalizer.
pub enum LostRight {
    NoBinding,
    GoesWithDeletion,
    /// The deletion takes its right to renew its Lease.
    LeaderElection,
}

impl ControllerFault {
    pub fn knows_the_controller(&self) -> bool {
        matches!(self.candidates.as_slice(), [only] if only.certain)
    }

    /// Names the workload that was taken for the controller. The grounds matter to the reader only
    /// if that is a guess.
    fn identification(&self) -> Vec<Evidence> {
        let Some((chosen, others)) = self.candidates.split_first() else {
            return Vec::new();
        };
        let (verb, kind) = if self.knows_the_controller() {
            ("is", EvidenceKind::Fact)
        } else {
            ("is probably", EvidenceKind::Guess)
        };
        let fact = |statement, grounds| Evidence {
            statement,
            grounds,
            kind,
        };
        let mut lines = vec![fact(
            format!("the controller {verb} {}", chosen.workload),
            chosen.evidence.clone(),
        )];
        if !others.is_empty() {
            let others = some_of(others.iter().map(|other| &other.workload), 3);
            lines.push(fact(format!("it could also be {others}"), Vec::new()));
        }
        lines
    }

    fn controller_that(&self, predicate: &str) -> Explanation {
        Explanation::new(format!(
            "the controller for {} {predicate}",
            self.finalizer_in_words()
        ))
    }

    fn finalizer_in_words(&self) -> &str {
        self.finalizer().unwrap_or("its likely finalizer")
    }

    /// Advice with a `kubectl VERB` on the controller's workload, if that is known.
    fn inspect_controller(&self, advice: &str, verb: &str, flags: &[&str]) -> Option<Remedy> {
        let workload = &self.candidates.first()?.workload;
        let mut flags = flags.to_vec();
        // The finalizer may be a sidecar's, and kubectl shows only the first container's log.
        if verb == "logs" && workload.body().list("/spec/template/spec/containers").len() > 1 {
            flags.push("--all-containers");
        }
        Some(Remedy::manual(advice, Command::on(verb, workload, &flags)))
    }

    fn explain_state(&self, blocked: &Obj) -> Explanation {
        let finalizer = self.finalizer_in_words();
        match &self.state {
            ControllerState::Missing(absence) => {
                let summary = format!("nothing removes the finalizer {finalizer}");
                let beforehand = if absence.looks_like_lock {
                    ASK_ABOUT_LOCK
                } else {
                    "reinstall the controller before you delete the object, so that it can clean up"
                };
                self.explain_absence(blocked, absence, summary, beforehand)
            }
            ControllerState::GoesWithDeletion(absence) => {
                let summary =
                    format!("the same deletion takes away the controller for {finalizer}");
                self.explain_absence(
                    blocked,
                    absence,
                    summary,
                    "delete the object first, while its controller still runs",
                )
            }
            ControllerState::Unserved(why) => self.explain_unserved(blocked, why),
            ControllerState::Down { down, may_scale_up } => {
                let remedy = match self.candidates.first().filter(|_| *may_scale_up) {
                    Some(chosen) => Some(Remedy::new(
                        Level::Force,
                        "scale the controller up, so that it can clean up",
                        vec![Change::ScaleUp.to(&chosen.workload)],
                    )),
                    None => self.inspect_controller(
                        "get the controller running again, so that it can clean up",
                        "describe",
                        &[],
                    ),
                };
                self.controller_that(&down.state)
                    .because_of(&down.evidence)
                    .remedy(remedy)
            }
            ControllerState::LapsedLease(lapsed, now) => {
                let advice = "reinstall the controller if it was uninstalled, which leaves its \
                              Lease behind. If it runs in the control plane, ask whoever runs \
                              the cluster to restart it";
                self.controller_that("has stopped renewing its leader lease")
                    .because(lease::describe(lapsed, *now))
                    .remedy(Remedy::advice(advice))
            }
            ControllerState::Forbidden(lost) => self.explain_lost_right(blocked, lost),
            ControllerState::Paused(pause) => {
                let (mark, resume) = pause.mark_and_resume(blocked);
                self.controller_that(&format!("skips objects that are paused by {mark}"))
                    .remedy(Remedy::manual(
                        "ask why it was paused, then unpause it, which starts the clean-up",
                        resume,
                    ))
            }
            ControllerState::Halted(halted) => self
                .controller_that(&halted.predicate())
                .because_of(halted.evidence())
                .remedy(halted.remedy(blocked)),
            ControllerState::Busy {
                field,
                running_for,
                message,
            } => self
                .controller_that("may not begin the deletion while an operation runs")
                .because(format!(
                    "{field} shows an operation that has run for {running_for}"
                ))
                .quoting(
                    message
                        .iter()
                        .map(|message| format!("its {field} says: {}", clip_middle(message, 300))),
                )
                .remedy(Remedy::advice(
                    "let that operation finish, or end it, before you delete \
                                        the object",
                )),
            ControllerState::WaitsInVain {
                awaited,
                grounds,
                is_proven,
            } => {
                let verb = if *is_proven { "waits" } else { "seems to wait" };
                let check = "check that in the controller's log, as it may only be slow or failing";
                self.controller_that(&format!("{verb} for {awaited}, which is gone"))
                    .because(grounds)
                    .remedy(
                        self.inspect_controller(check, "logs", &["--tail=100"])
                            .filter(|_| !is_proven),
                    )
            }
            ControllerState::Renamed {
                new_name,
                rolled_out_ago,
            } => self
                .controller_that("runs, but has probably stopped using that name")
                .because(format!(
                    "the finalizer is older than the controller's rollout \
                                  {rolled_out_ago} ago"
                ))
                .because(format!(
                    "objects that were made since then have {new_name} in its place"
                ))
                .remedy(self.inspect_controller(
                    "see whether the controller still works on the \
                    object. If not, only removing the finalizer helps",
                    "logs",
                    &["--tail=100"],
                )),
            ControllerState::Lacks {
                kind,
                name,
                namespace,
                field,
                goes_with_it,
            } => {
                let fate = if *goes_with_it {
                    "is deleted too"
                } else {
                    "does not exist"
                };
                let advice = if *goes_with_it && blocked.deletion.is_none() {
                    format!("delete the {kind} {name} only once the object that needs it is gone")
                } else if !self.cannot_be_recreated || !field.starts_with("spec") {
                    format!("recreate the {kind} {name}, so that the controller can clean up")
                } else {
                    format!(
                        "create the {kind} in another namespace, and point {field} at it. It \
                         cannot be recreated in {namespace}, which is Terminating"
                    )
                };
                let place = if namespace.is_empty() {
                    String::new()
                } else {
                    format!(" in {namespace}")
                };
                self.controller_that(&format!("needs the {kind} {name}, which {fate}"))
                    .because(format!("{field} names that {kind}{place}"))
                    .remedy(Remedy::advice(advice))
            }
            ControllerState::AccountLacksRights {
                account,
                go_with_it,
            } => {
                let fate = if *go_with_it {
                    "are deleted too"
                } else {
                    "are gone"
                };
                let advice = if !go_with_it {
                    "bind that ServiceAccount to a role that may delete what it deployed"
                } else if blocked.deletion.is_none() {
                    "delete that ServiceAccount's RBAC only once the object is gone"
                } else {
                    "restore that ServiceAccount's RBAC, so that the controller can clean up"
                };
                self.controller_that(&format!(
                    "cleans up as {account}, whose RBAC bindings {fate}"
                ))
                .remedy(Remedy::advice(advice))
            }
            ControllerState::NotFinishing => self.explain_not_finishing(),
            ControllerState::Unknown(reason, gaps) => {
                let remedy = match Command::fetching(gaps) {
                    Some(fetch) => Remedy::manual(
                        "run why-stuck against the cluster, or add the output of this to --from",
                        fetch,
                    ),
                    None if gaps.iter().any(Gap::is_offline) => {
                        Remedy::advice("run why-stuck against the cluster")
                    }
                    None if gaps.is_empty() => Remedy::advice(
                        "ask whoever runs the cluster whether that controller exists",
                    ),
                    None => Remedy::advice(
                        "run why-stuck with wider RBAC, or ask whoever runs the cluster about \
                         that controller",
                    ),
                };
                self.controller_that("was not found, but may exist")
                    .because(reason)
                    .remedy(remedy)
            }
        }
    }

    /// `beforehand` is the advice for an object that nobody has deleted yet, for which nothing need
    /// be lost.
    fn explain_absence(
        &self,
        blocked: &Obj,
        absence: &Absence,
        summary: String,
        beforehand: &str,
    ) -> Explanation {
        let mut explanation = Explanation::new(summary);
        if absence.looks_like_lock {
            explanation = explanation.because(LOOKS_LIKE_LOCK);
        }
        let level = if absence.is_proven && !absence.looks_like_lock {
            Level::Force
        } else {
            Level::Override
        };
        let mut removal = strip(blocked, &self.finalizer, level);
        if absence.looks_like_lock && catalogue::find(&self.finalizer, &blocked.resource).is_none()
        {
            removal = removal.losing(OVERRIDES_LOCK);
        }
        if let Some(crd) = &absence.dying_crd {
            explanation = explanation.because(format!(
                "do not reinstall the controller yet: \
                {crd} is being deleted too, and it needs that CRD"
            ));
        } else if blocked.deletion.is_none() || absence.looks_like_lock {
            explanation = explanation.remedy(Remedy::advice(beforehand));
        } else {
            removal.summary += ", if you cannot reinstall its controller";
        }
        explanation.remedy(removal)
    }

    fn explain_unserved(&self, blocked: &Obj, why: &Unserved) -> Explanation {
        let reason = match why {
            Unserved::OtherKind | Unserved::Lock => {
                "Kubernetes removes that finalizer only from another kind of object, or from \
                 another field"
            }
            Unserved::InSpec => {
                "it is in spec.finalizers, from which Kubernetes removes only the finalizer \
                 kubernetes"
            }
            Unserved::NotAJobsPod => {
                "the Job controller ignores a Pod whose controller is not a batch/v1 Job"
            }
        };
        let beforehand =
            Remedy::advice("take the finalizer out of the manifest or tool that adds it");
        let summary = format!(
            "nothing removes the finalizer {} from this object",
            self.finalizer
        );
        let explanation = Explanation::new(summary).because(reason);
        if matches!(why, Unserved::Lock) {
            return explanation
                .because(LOOKS_LIKE_LOCK)
                .remedy(Remedy::advice(ASK_ABOUT_LOCK))
                .remedy(strip(blocked, &self.finalizer, Level::Override).losing(OVERRIDES_LOCK));
        }
        explanation
            .remedy(blocked.deletion.is_none().then_some(beforehand))
            .remedy(strip(blocked, &self.finalizer, Level::Force))
    }

    fn explain_lost_right(&self, blocked: &Obj, lost: &LostRight) -> Explanation {
        let explanation = self.controller_that("lacks the RBAC to remove it");
        let Some(Candidate {
            workload, account, ..
        }) = self.candidates.first()
        else {
            return explanation;
        };
        let own_namespace = workload.namespace().unwrap_or_default();
        let namespace = format!(
            "--namespace={}",
            blocked.namespace().unwrap_or(own_namespace)
        );
        let user = format!("--as=system:serviceaccount:{own_namespace}:{account}");
        let check = Command::kubectl(["auth", "can-i", "--list", &namespace, &user]);
        let reason = match lost {
            LostRight::NoBinding => format!(
                "no binding lets its ServiceAccount {account} update {}",
                blocked.resource.qualified()
            ),
            LostRight::GoesWithDeletion => format!(
                "the same deletion takes its ServiceAccount {account}, or that account's RBAC"
            ),
            LostRight::LeaderElection => {
                "the same deletion takes its right to renew its leader lease, so it exits"
                    .to_owned()
            }
        };
        explanation.because(reason).remedy(Remedy::manual(
            "restore the controller's role and binding. To see what it may do now",
            check,
        ))
    }

    fn explain_not_finishing(&self) -> Explanation {
        match self.candidates.first() {
            None => self.controller_that("runs outside the cluster, and is not done"),
            // kubectl reads no logs of a CronJob.
            Some(chosen) if chosen.workload.is(Type::CRON_JOB) => self
                .controller_that("runs on a schedule, and is not done")
                .remedy(self.inspect_controller(
                    "see when the controller runs next",
                    "describe",
                    &[],
                )),
            Some(_) => {
                self.controller_that("runs, but is not done")
                    .remedy(self.inspect_controller(
                        "fix what the controller is waiting for. Its log may say more",
                        "logs",
                        &["--tail=100"],
                    ))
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
            ControllerState::Halted(ref halted) => halted.code(),
            ControllerState::Lacks { .. }
            | ControllerState::AccountLacksRights { .. }
            | ControllerState::WaitsInVain { .. } => Code::PrerequisiteMissing,
            ControllerState::NotFinishing
            | ControllerState::Busy { .. }
            | ControllerState::Renamed { .. } => Code::ControllerNotFinishing,
            ControllerState::Unknown(..) => Code::ControllerUnknown,
        }
    }

    fn subject(&self, _: &Obj) -> Name {
        match &self.state {
            ControllerState::Down { down, .. } => down.state.as_str(),
            ControllerState::Paused(Pause::Annotation(name) | Pause::Label(name))
            | ControllerState::Lacks { name, .. } => name,
            ControllerState::AccountLacksRights { account, .. } => &account.uid,
            ControllerState::WaitsInVain { awaited, .. } => awaited,
            ControllerState::Halted(halted) => return halted.predicate().into(),
            ControllerState::NotFinishing if self.candidates.is_empty() => "",
            other => <&str>::from(other),
        }
        .into()
    }

    fn finalizer(&self) -> Option<&str> {
        Some(self.finalizer.as_str()).filter(|name| !is_presumed(name))
    }

    fn status(&self) -> String {
        match &self.state {
            ControllerState::GoesWithDeletion(_) => "its controller is deleted first".to_owned(),
            ControllerState::Lacks { kind, .. } => format!("its controller lacks its {kind}"),
            ControllerState::WaitsInVain { .. } => "it waits for an object that is gone".to_owned(),
            ControllerState::Busy { .. } => "its controller is busy".to_owned(),
            _ => self.code().status().to_owned(),
        }
    }

    fn controllers(&self) -> Vec<Obj> {
        self.candidates
            .iter()
            .map(|candidate| candidate.workload.clone())
            .collect()
    }

    fn workload_to_start(&self) -> Option<&Obj> {
        let chosen = self.candidates.first().map(|chosen| &chosen.workload);
        chosen.filter(|_| matches!(self.state, ControllerState::Down { .. }))
    }

    /// Ending a pause or a halt lets the deletion destroy all that goes with the object.
    fn deleted_by_hand(&self, blocked: &Obj) -> Option<Obj> {
        let ends_the_wait = match &self.state {
            ControllerState::Halted(halted) => halted.command_ends_it(),
            other => matches!(other, ControllerState::Paused(_)),
        };
        (ends_the_wait && blocked.deletion.is_some()).then(|| blocked.clone())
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

    /// One controller often has several finalizers, under one domain.
    fn finalizer_group(&self, blocked: &Obj) -> Option<Name> {
        let is_a_librarys = || {
            catalogue::find(&self.finalizer, &blocked.resource).is_some_and(|entry| entry.framework)
        };
        let prefix = self.finalizer.split('/').next().unwrap_or_default();
        Some(match (self.candidates.first(), &self.state) {
            (Some(chosen), _) => chosen.workload.uid.clone(),
            (None, ControllerState::Missing(_)) if prefix.contains('.') && !is_a_librarys() => {
                owner_domain(prefix).into()
            }
            (None, _) => self.finalizer.clone(),
        })
    }

    fn explain(&self, blocked: &Obj) -> Explanation {
        // Where the controller has been found, the notes on the search add little.
        let kind = if self.candidates.is_empty() {
            EvidenceKind::Fact
        } else {
            EvidenceKind::Detail
        };
        let mut explanation = self.explain_state(blocked).with(kind, &self.background);
        explanation.evidence.splice(..0, self.identification());
        if is_presumed(&self.finalizer) {
            return Explanation {
                remedies: Vec::new(),
                ..explanation.because(PRESUMED)
            };
        }
        let is_missing = matches!(self.state, ControllerState::Missing(_));
        if let Some((name, namespace)) = release::of(blocked).filter(|_| is_missing) {
            explanation = explanation.because(format!(
                "the object came in the Helm release {name} in {namespace}"
            ));
        }
        // `explain_state` has offered the removal for a missing controller, at the level that its
        // proof allows.
        if self.code() != Code::ControllerMissing {
            explanation = explanation.remedy(strip(blocked, &self.finalizer, Level::Override));
        }
        explanation.remedy(self.way_out_of_its_project(blocked))
    }
}

impl ControllerFault {
    /// The catalogue's own advice for this finalizer, unless it is in force already, or takes a
    /// controller that would not get as far as reading it.
    fn way_out_of_its_project(&self, blocked: &Obj) -> Option<Remedy> {
        let entry = catalogue::find(&self.finalizer, &blocked.resource)?;
        let controller_would_follow_it = match self.state {
            ControllerState::Unserved(_) => return None,
            ControllerState::Lacks { .. }
            | ControllerState::AccountLacksRights { .. }
            | ControllerState::NotFinishing => true,
            ControllerState::Missing(_)
            | ControllerState::GoesWithDeletion(_)
            | ControllerState::Down { .. }
            | ControllerState::LapsedLease(..)
            | ControllerState::Forbidden(_)
            | ControllerState::Paused(_)
            | ControllerState::Halted(_)
            | ControllerState::Busy { .. }
            | ControllerState::WaitsInVain { .. }
            | ControllerState::Renamed { .. }
            | ControllerState::Unknown(..) => false,
        };
        if self.way_out_is_ruled_out
            || (entry.way_out_needs_controller && !controller_would_follow_it)
        {
            return None;
        }
        Some(Remedy::advice(format!(
            "use {}'s own way out: {}",
            entry.project,
            entry.way_out.as_ref()?
        )))
    }
}

/// The remedy of removing a finalizer, with what that leaves behind.
pub fn strip(blocked: &Obj, finalizer: &str, level: Level) -> Remedy {
    let loss = match catalogue::find(finalizer, &blocked.resource) {
        Some(entry) => match entry.leaked_by(blocked) {
            leaks if leaks.is_empty() => entry.loses.clone(),
            leaks => format!("{} ({})", entry.loses, some_of(leaks, 3)),
        },
        None => "its controller does not clean up, so cloud resources may leak".to_owned(),
    };
    let removal = Change::RemoveFinalizer(finalizer.into()).to(blocked);
    // It is the provisioner that deletes a Released volume, so without it nobody does.
    if finalizer == volume::PROVISIONER
        && blocked.deletion.is_none()
        && volume::awaits_destruction(blocked)
    {
        let steps = vec![
            Change::Delete(PropagationPolicy::Background).to(blocked),
            removal,
        ];
        return Remedy::new(level, "delete the volume, and remove the finalizer", steps)
            .losing(loss);
    }
    Remedy::new(level, "remove the finalizer", vec![removal]).losing(loss)
}
