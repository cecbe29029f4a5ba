//! The third parties' controllers: when each one works, and what shows of that in the cluster.

use super::world::{Fate, World};
use crate::tests::builder::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runs {
    /// As a Deployment in the cluster.
    Inside,
    /// With no workload. It shows only in the status that it writes to its objects.
    Hosted,
    /// With no workload. It shows in the Lease that it renews.
    Outside,
}

#[derive(Clone, Debug)]
pub struct Controller {
    pub name: String,
    pub finalizer: String,
    pub runs: Runs,
    /// The only namespace that it has rights in, if it is confined to one.
    pub confined_to: Option<String>,
    /// The UIDs of its account, its role and its binding.
    pub rights: Vec<String>,
    /// It is scaled to zero, or its Pod crashes.
    pub is_down: bool,
    /// A slow controller gets to no clean-up before the world's clock shows this.
    pub busy_until: i64,
    /// It works whatever is deleted. Only a world that is played for comparison has such a
    /// controller.
    pub is_immortal: bool,
}

impl Controller {
    pub fn serves(&self, object: &Manifest) -> bool {
        object.is_held_by(&self.finalizer)
            && self
                .confined_to
                .as_ref()
                .is_none_or(|home| home == object.home())
    }

    fn pod<'w>(&self, world: &'w World) -> Option<&'w Manifest> {
        world
            .of_kind("Pod")
            .find(|pod| pod.label("app") == Some(&self.name))
    }

    fn deployment<'w>(&self, world: &'w World) -> Option<&'w Manifest> {
        world
            .of_kind("Deployment")
            .find(|deployment| deployment.name() == self.name)
    }

    fn has_rights(&self, world: &World) -> bool {
        self.rights.iter().all(|uid| world.get(uid).is_some())
    }

    /// Whether it works, or can come back without being installed again.
    pub fn is_installed(&self, world: &World) -> bool {
        self.runs != Runs::Inside
            || (self.has_rights(world) && self.deployment(world).or(self.pod(world)).is_some())
    }

    fn is_running(&self, world: &World) -> bool {
        self.runs != Runs::Inside
            || (!self.is_down && self.has_rights(world) && self.pod(world).is_some())
    }

    pub fn works(&self, world: &World) -> bool {
        world.clock >= self.busy_until && (self.is_immortal || self.is_running(world))
    }
}

impl World {
    /// Brings back each controller that is down and is `chosen`, if its Deployment is still there.
    pub fn revive(&mut self, chosen: impl Fn(&Controller) -> bool) {
        for index in 0..self.controllers.len() {
            let controller = &self.controllers[index];
            let deployment = controller
                .deployment(self)
                .filter(|_| controller.is_down && chosen(controller));
            let Some(uid) = deployment
                .map(|it| it.uid().to_owned())
                .filter(|uid| self.fate(uid) == Fate::Live)
            else {
                continue;
            };
            self.tell(format!("{uid} comes back"));
            self.edit(&uid, |deployment| deployment.set("/spec/replicas", 1));
            self.controllers[index].is_down = false;
        }
    }

    /// Lets time pass, in which each controller that runs leaves its signs of life.
    pub fn wait(&mut self, seconds: i64) {
        self.clock += seconds;
        for controller in self.controllers.clone() {
            let pod = controller.pod(self).cloned();
            if let Some(pod) = &pod {
                let crash = json!([{"restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
                let (ready, statuses) = if controller.is_down {
                    ("False", crash)
                } else {
                    ("True", json!([]))
                };
                let status = json!({"type": "Ready", "status": ready});
                self.add(
                    pod.clone()
                        .set("/status/conditions/0", status)
                        .set("/status/containerStatuses", statuses),
                );
            }
            if !controller.is_running(self) {
                continue;
            }
            let (now, holder) = (
                self.now(),
                format!("{}_0", pod.as_ref().map_or("laptop", Manifest::name)),
            );
            let leases = self
                .of_kind("Lease")
                .filter(|lease| lease.name().starts_with(&controller.name));
            let renewed = leases.map(|it| {
                it.clone()
                    .set("/spec/renewTime", &*now)
                    .set("/spec/holderIdentity", &*holder)
            });
            let served = self
                .objects()
                .filter(|it| controller.runs == Runs::Hosted && controller.serves(it));
            let written = served.map(|object| {
                let object = object.clone().set("/metadata/managedFields", json!([]));
                object
                    .written_by(&controller.name, -self.clock)
                    .set("/metadata/managedFields/0/fieldsV1/f:status", json!({}))
            });
            let signs: Vec<Manifest> = renewed.chain(written).collect();
            self.add(signs);
        }
    }
}
