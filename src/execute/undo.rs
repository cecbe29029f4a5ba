//! Undoes temporary changes: this run's own, and those that a killed run left.

use std::time::Duration;

use super::interrupt::Interrupt;
use super::writer::{Writer, Written};
use crate::api::{Depth, KUBERNETES, Obj, Time};
use crate::causes::Level;
use crate::change::{Change, marker};
use crate::cluster::{Cluster, Pauses, deadline_in};
use crate::execute::{Fate, FixLog};
use crate::model::{Context, Scope, Settings};
use crate::plan::{Role, Step};
use crate::snapshot::Gap;

const MOST_ATTEMPTS: u32 = 5;
/// The namespace controller starts 5 s after a delete.
const NAMESPACE_PATIENCE: Duration = Duration::from_secs(20);
const NOTHING_TO_UNDO: &str = "there was nothing to undo";

/// The step that undoes a temporary one.
pub fn of(step: &Step, expiry: Time) -> Option<Step> {
    let change = step.action.meaning().undo?(expiry);
    Some(Step::new(change.to(&step.action.object), Level::Force, Role::Undo))
}

pub struct Undoer<'a> {
    pub cluster: &'a Cluster,
    pub writer: &'a Writer<'a>,
    pub settings: Settings,
    pub interrupt: &'a Interrupt,
}

/// A temporary namespace, as it is now.
struct Sighting {
    namespace: Obj,
    content: Vec<Obj>,
    gaps: Vec<Gap>,
    has_dead_api: bool,
}

type Ending = (Fate, Option<String>);

impl Undoer<'_> {
    pub async fn undo(&self, steps: &[Step], log: &mut FixLog) {
        let (namespaces, bypasses): (Vec<&Step>, Vec<&Step>) =
            steps.iter().partition(|step| step.action.change == Change::DeleteTemporaryNamespace);
        // A bypass is the more urgent.
        for step in bypasses.into_iter().chain(namespaces.iter().copied()) {
            let mut ending = (Fate::Failed, None);
            for attempt in 0..MOST_ATTEMPTS {
                tokio::time::sleep(Duration::from_millis(200) * attempt).await;
                ending = self.attempt(step).await;
                if ending.0 != Fate::Failed {
                    break;
                }
            }
            log.settle(step, ending.0, ending.1);
        }
        for step in namespaces {
            if log.fate_of(step) == Some(Fate::Done)
                && let Some(Err(why)) = self.interrupt.unless(self.see_off(step, log)).await
            {
                log.settle(step, Fate::Failed, Some(format!("{why}; run kubectl why-stuck on it")));
            }
        }
    }

    /// Starts from a fresh read, so it is never blind.
    async fn attempt(&self, step: &Step) -> Ending {
        let step = match step.action.change {
            Change::DeleteTemporaryNamespace => match self.unused(&step.action.object).await {
                Ok(namespace) => Step::new(Change::DeleteTemporaryNamespace.to(&namespace), step.level, step.role),
                Err(ending) => return ending,
            },
            _ => step.clone(),
        };
        match self.writer.write(&step).await {
            Written::Done { .. } => (Fate::Done, None),
            Written::Needless => (Fate::Skipped, Some(NOTHING_TO_UNDO.to_owned())),
            Written::Conflict(why) | Written::Postponed(why) | Written::Failed(why) => {
                (Fate::Failed, Some(format!("{why}; a later --fix --force undoes it")))
            }
        }
    }

    async fn unused(&self, made: &Obj) -> Result<Obj, Ending> {
        let is_this_runs = made.known_uid().is_none();
        let keep = |why: String| {
            let advice = format!(
                "{why}; delete it by hand, or keep it and remove its annotation {}",
                marker::TEMPORARY_NAMESPACE
            );
            (if is_this_runs { Fate::Failed } else { Fate::Skipped }, Some(advice))
        };
        let sighting =
            self.sight(made).await.map_err(keep)?.ok_or((Fate::Skipped, Some(NOTHING_TO_UNDO.to_owned())))?;
        match (
            sighting.gaps.first(),
            sighting.content.iter().find(|object| object.deletion.is_none() && !object.comes_with_every_namespace()),
        ) {
            (Some(gap), _) => Err(keep(format!("{} could not be read, so it may be in use", gap.what))),
            (None, Some(object)) => Err(keep(format!("it has been used since, by {object}"))),
            (None, None) => Ok(sighting.namespace),
        }
    }

    /// A dead API is often why the namespace was forced away. That API holds the temporary namespace too, and forcing
    /// the empty namespace away again only restores what was.
    async fn see_off(&self, step: &Step, log: &mut FixLog) -> Result<(), String> {
        let (deadline, mut pauses) = (deadline_in(NAMESPACE_PATIENCE), Pauses::up_to(Duration::from_secs(2)));
        let made = &step.action.object;
        loop {
            // Only a namespace that its controller has looked at is worth a sweep.
            let raw = self.cluster.raw(made).await.map_err(|failure| failure.to_string())?;
            let Some(raw) = raw else { return Ok(()) };
            if !raw["status"]["conditions"].is_null() {
                let Some(sighting) = self.sight(made).await? else { return Ok(()) };
                if sighting.has_dead_api && sighting.content.is_empty() && sighting.gaps.is_empty() {
                    let action = Change::RemoveFinalizer(KUBERNETES.into()).to(&sighting.namespace);
                    let finalize = Step::new(action, Level::Force, Role::Undo);
                    if matches!(self.writer.write(&finalize).await, Written::Done { .. }) {
                        log.settle(&finalize, Fate::Done, Some("it was empty, and a dead API held it".to_owned()));
                    }
                }
            }
            if !pauses.sleep(deadline).await {
                return Err("it is still Terminating".to_owned());
            }
        }
    }

    /// `None` if there is no such namespace, or it is not the one that was made.
    async fn sight(&self, made: &Obj) -> Result<Option<Sighting>, String> {
        let is_ours = |namespace: &Obj| match made.known_uid() {
            Some(uid) => namespace.uid == uid && !marker::expiries(namespace).is_empty(),
            None => marker::expiries(namespace) == [self.writer.expiry],
        };
        let look = self.cluster.look(Depth::Metadata, |view| {
            let context = Context::new(view, self.settings);
            let (gaps, content) = (
                context.sweep(&Scope::Namespace(made.name.clone())).gaps.clone(),
                context.content(&made.name).to_vec(),
            );
            let has_dead_api = view.discovery().stale.iter().any(|stale| stale.server_agrees);
            Ok(context.namespace(&made.name).map(|found| {
                found.filter(is_ours).map(|namespace| Sighting { namespace, content, gaps, has_dead_api })
            }))
        });
        look.await.map_err(|error| format!("{error:#}"))?.1.map_err(|_| "it could not be read".to_owned())
    }
}
