//! Which objects a teardown may take without `--force`, worked out from the world alone.

use std::collections::BTreeSet;

use super::command::{Command, Targets};
use super::fields::*;
use super::world::World;
use crate::tests::builder::*;

/// It only grows, since a target that has gone still stands for what it has left behind.
#[derive(Default)]
pub struct Naming {
    targets: Vec<Manifest>,
    /// The UIDs of the targets, of what was being deleted anyway, and of all that those stand for.
    reached: BTreeSet<String>,
    /// The UIDs of what an owner or a controller among those takes along.
    taken_along: BTreeSet<String>,
    /// The UIDs of what goes through a mark or through an earlier deletion, which is shown and
    /// takes no `--force`.
    only_shown: BTreeSet<String>,
}

impl Naming {
    pub fn take_in(&mut self, world: &World, command: &Command) {
        let is_new = |it: &&Manifest| {
            command.selects(world, it) && !self.targets.iter().any(|t| t.uid() == it.uid())
        };
        self.targets
            .extend(world.objects().filter(is_new).cloned().collect::<Vec<_>>());
        let deleted = world
            .objects()
            .filter(|it| it.is_terminating() && !self.reached.contains(it.uid()));
        self.only_shown
            .extend(deleted.map(|it| it.uid().to_owned()).collect::<Vec<_>>());
        self.reached.extend(
            self.targets
                .iter()
                .map(|it| it.uid().to_owned())
                .chain(self.only_shown.iter().cloned()),
        );
        let size = |naming: &Self| {
            naming.reached.len() + naming.only_shown.len() + naming.taken_along.len()
        };
        loop {
            let before = size(self);
            for taker in world
                .objects()
                .filter(|it| self.reached.contains(it.uid()))
                .collect::<Vec<_>>()
            {
                world
                    .objects()
                    .for_each(|object| self.follow(world, taker, object, command));
            }
            if size(self) == before {
                return;
            }
        }
    }

    fn follow(&mut self, world: &World, taker: &Manifest, object: &Manifest, command: &Command) {
        let is_marked = taker.has_marked(object);
        let is_taken_along = object.is_owned_by(taker) || taker.deploys(object);
        let is_inside = match taker.kind() {
            "Namespace" => object.home() == taker.name(),
            CLAIM => object.bound_to() == Some(taker.uid()),
            CRD => object.is_instance_of(taker) && self.stands_for(taker, object, command),
            _ => false,
        };
        if is_marked || is_taken_along || is_inside {
            let keeps_it =
                |owner: &str| world.get(owner).is_some() && !self.reached.contains(owner);
            let is_taken_along =
                taker.deploys(object) || (is_taken_along && !object.owners().any(keeps_it));
            let uid = || object.uid().to_owned();
            self.reached.insert(uid());
            self.taken_along.extend(is_taken_along.then(uid));
            self.only_shown
                .extend((is_marked || self.only_shown.contains(taker.uid())).then(uid));
        }
    }

    fn stands_for(&self, crd: &Manifest, instance: &Manifest, command: &Command) -> bool {
        let is_typed_out = matches!(&command.targets, Targets::Named(all) if all.iter().any(|it| it.uid() == crd.uid()));
        let is_akin = |target: &Manifest| match instance.release() {
            Some(release) => target.release() == Some(release),
            None if matches!(command.targets, Targets::Operator(_)) => false,
            None => {
                instance.home()
                    == if target.kind() == "Namespace" {
                        target.name()
                    } else {
                        target.home()
                    }
            }
        };
        let is_operators = command.takes_crds() && instance.kind() == "Widget";
        is_typed_out || is_operators || (!instance.is_kept() && self.targets.iter().any(is_akin))
    }

    pub fn names(&self, object: &Manifest, command: &Command) -> bool {
        let is_anothers = object.release().is_some_and(|it| it != RELEASE)
            && !self.taken_along.contains(object.uid());
        let is_stranger = command.uninstalls_release()
            && !command.takes_crds()
            && (object.is_kept() || is_anothers);
        object.is_terminating()
            || self.only_shown.contains(object.uid())
            || (self.reached.contains(object.uid()) && !is_stranger)
    }
}
