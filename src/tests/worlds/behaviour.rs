//! What Kubernetes and the other controllers do by themselves, one small event at a time and in
//! random order.
//!
//! This is the oracle, so it uses nothing of the program's own model.

use fastrand::Rng;

use super::fields::*;
use super::world::{Fate, ORPHAN, World};
use crate::change::PropagationPolicy;
use crate::tests::builder::*;

const COLLECTOR: &str = "the garbage collector";

enum Event {
    /// The UID, the policy, and who does it.
    Delete(String, PropagationPolicy, &'static str),
    /// The UID and the finalizer.
    Release(String, String),
    /// The UIDs of the dependent and of the owner.
    Disown(String, String),
    StopPod(String),
    Unbind(String),
    StartPod(Manifest),
}

fn delete(object: &Manifest, policy: PropagationPolicy, by: &'static str) -> Event {
    Event::Delete(object.uid().to_owned(), policy, by)
}

impl World {
    /// Gives each object a chance of one event. False if nothing could happen.
    pub fn step(&mut self, rng: &mut Rng) -> bool {
        let mut uids: Vec<String> = self
            .objects()
            .map(|object| object.uid().to_owned())
            .collect();
        rng.shuffle(&mut uids);
        let mut is_busy = self.sync_from_git(rng);
        for uid in uids {
            let events = self
                .get(&uid)
                .map(|object| self.events_of(object))
                .unwrap_or_default();
            is_busy |= !events.is_empty();
            // Passing over some lets a long chain of events overtake a short one.
            if let Some(event) = rng.choice(events).filter(|_| rng.bool()) {
                self.apply(event);
            }
        }
        is_busy
    }

    /// Until nothing more happens at this time of the clock.
    pub fn come_to_rest(&mut self, rng: &mut Rng) {
        assert!(
            (0..1000).any(|_| !self.step(rng)),
            "the world never comes to rest"
        );
    }

    /// Until nothing more happens, even for the slowest controller.
    pub fn play_out(&mut self, rng: &mut Rng) {
        self.come_to_rest(rng);
        if let Some(last) = self
            .controllers
            .iter()
            .map(|it| it.busy_until)
            .filter(|it| *it > self.clock)
            .max()
        {
            self.clock = last;
            self.come_to_rest(rng);
        }
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Delete(uid, policy, by) => self.delete(&uid, policy, by),
            Event::Release(uid, finalizer) => {
                self.remove_finalizer(&uid, &finalizer, "its controller")
            }
            Event::Disown(uid, owner) => self.remove_owner(&uid, &owner),
            Event::StopPod(uid) => self.stop_pod(&uid),
            Event::Unbind(uid) => self.edit(&uid, |volume| volume.set("/status/phase", "Released")),
            Event::StartPod(pod) => {
                let name = self.fresh_name(pod.name());
                self.create(pod.set("/metadata/name", name), "a ReplicaSet");
            }
        }
    }

    fn events_of(&self, object: &Manifest) -> Vec<Event> {
        let mut events: Vec<Event> = self.collect_garbage(object).into_iter().collect();
        match object.kind() {
            VOLUME => events.extend(self.reclaim(object)),
            "ReplicaSet" => events.extend(self.replace_pod(object)),
            "Pod"
                if object.is_terminating()
                    && object.0["metadata"]["deletionGracePeriodSeconds"] != 0 =>
            {
                events.push(Event::StopPod(object.uid().to_owned()));
            }
            _ => {}
        }
        if object.is_terminating() {
            events.extend(
                object
                    .finalizers()
                    .flat_map(|finalizer| self.finalize(object, finalizer)),
            );
        }
        events
    }

    fn collect_garbage(&self, dependent: &Manifest) -> Option<Event> {
        let keeps = |owner: &str| {
            self.get(owner)
                .is_some_and(|owner| !owner.is_held_by(FOREGROUND))
        };
        let lost = dependent
            .owners()
            .find(|owner| !keeps(owner))
            .filter(|_| !dependent.is_terminating())?;
        if dependent.owners().any(keeps) {
            return Some(Event::Disown(dependent.uid().to_owned(), lost.to_owned()));
        }
        let is_awaited = dependent.owners().any(|owner| self.get(owner).is_some());
        let passes_it_on = is_awaited && self.objects().any(|below| below.is_owned_by(dependent));
        Some(delete(
            dependent,
            if passes_it_on {
                PropagationPolicy::Foreground
            } else {
                PropagationPolicy::Background
            },
            COLLECTOR,
        ))
    }

    fn reclaim(&self, volume: &Manifest) -> Option<Event> {
        if self.get(volume.bound_to()?).is_some() {
            return None;
        }
        if volume.text("/status/phase") == "Bound" {
            return Some(Event::Unbind(volume.uid().to_owned()));
        }
        (volume.text(RECLAIM_POLICY) == "Delete" && !volume.is_terminating()).then(|| {
            delete(
                volume,
                PropagationPolicy::Background,
                "the volume controller",
            )
        })
    }

    /// A Pod whose claim is being deleted would never be scheduled and so would hold nothing. It is
    /// left out.
    fn replace_pod(&self, set: &Manifest) -> Option<Event> {
        let is_scaled_down = set
            .owners()
            .flat_map(|uid| self.get(uid))
            .any(|it| it.0["spec"]["replicas"] == 0);
        if set.is_terminating()
            || is_scaled_down
            || self.of_kind("Pod").any(|pod| pod.is_owned_by(set))
        {
            return None;
        }
        let pod = self
            .pod_templates
            .iter()
            .find(|pod| pod.is_owned_by(set) && self.admits(pod))?;
        let claims = self
            .of_kind(CLAIM)
            .filter(|claim| pod.mounts(claim) && !claim.is_terminating());
        (claims.count() == items(&pod.0["spec"]["volumes"]).count())
            .then(|| Event::StartPod(pod.clone()))
    }

    /// What the finalizer's controller can do next for an object that is Terminating.
    fn finalize(&self, held: &Manifest, finalizer: &str) -> Vec<Event> {
        let release = || vec![Event::Release(held.uid().to_owned(), finalizer.to_owned())];
        let release_unless = |must_wait: bool| if must_wait { Vec::new() } else { release() };
        let clear_away = |is_its: &dyn Fn(&Manifest) -> bool, policy, by| {
            let left: Vec<&Manifest> = self.objects().filter(|object| is_its(object)).collect();
            let live = left.iter().filter(|object| !object.is_terminating());
            if left.is_empty() {
                release()
            } else {
                live.map(|object| delete(object, policy, by)).collect()
            }
        };
        let mut dependents = self.objects().filter(|object| object.is_owned_by(held));
        match finalizer {
            FOREGROUND => release_unless(dependents.next().is_some()),
            ORPHAN => dependents.next().map_or_else(release, |it| {
                vec![Event::Disown(it.uid().to_owned(), held.uid().to_owned())]
            }),
            CLAIM_PROTECTION => release_unless(self.of_kind("Pod").any(|pod| pod.mounts(held))),
            VOLUME_PROTECTION => release_unless(held.text("/status/phase") == "Bound"),
            "kubernetes" => clear_away(
                &|it| it.home() == held.name(),
                PropagationPolicy::Background,
                "the namespace controller",
            ),
            CRD_CLEANUP => clear_away(
                &|it| it.is_instance_of(held),
                PropagationPolicy::Background,
                "the CRD controller",
            ),
            _ if !self
                .controllers
                .iter()
                .any(|it| it.serves(held) && it.works(self)) =>
            {
                Vec::new()
            }
            _ if held.kind() == "Application" => clear_away(
                &|it| held.deploys(it) || (held.tracks(it) && it.is_terminating()),
                PropagationPolicy::Foreground,
                "Argo CD",
            ),
            // An operator does not wait for what it has deleted.
            _ => clear_away(
                &|it| held.has_marked(it) && !it.is_terminating(),
                PropagationPolicy::Background,
                "an operator",
            ),
        }
    }

    fn sync_from_git(&mut self, rng: &mut Rng) -> bool {
        let is_missing =
            |object: &Manifest| self.fate(object.uid()) == Fate::Gone && self.admits(object);
        let Some(index) = self.in_git.iter().position(is_missing) else {
            return false;
        };
        if rng.bool() {
            let object = self.in_git.remove(index);
            self.create(object, "a GitOps loop");
        }
        true
    }
}
