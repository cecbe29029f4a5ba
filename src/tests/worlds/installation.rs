//! What `--operator` stands for, worked out from how the world was drawn.

use super::fields::*;
use super::world::World;
use crate::tests::builder::*;

/// The operator that `--operator` names.
pub const OPERATOR: &str = "acme-operator";

pub struct InstalledOperator {
    pub with_crds: bool,
    /// Whether it came with [`RELEASE`].
    pub is_helms: bool,
    home: String,
}

impl InstalledOperator {
    /// `None` unless it runs in the cluster.
    pub fn find(world: &World, with_crds: bool) -> Option<Self> {
        let deployment = world
            .of_kind("Deployment")
            .find(|it| it.name() == OPERATOR)?;
        Some(Self {
            with_crds,
            is_helms: deployment.release().is_some() && world.helm_record().is_some(),
            home: deployment.home().to_owned(),
        })
    }

    pub fn has(&self, world: &World, object: &Manifest) -> bool {
        let is_its_home = || {
            let mut content = world.objects().filter(|it| it.home() == self.home);
            object.kind() == "Namespace"
                && object.name() == self.home
                && content.all(|it| self.takes_along(world, it))
        };
        self.has_part(world, object) || is_its_home()
    }

    fn has_part(&self, world: &World, object: &Manifest) -> bool {
        let is_of_its_type = object.kind() == "Widget" || object.name() == "widgets.acme.example";
        let record = world.helm_record().filter(|_| self.is_helms);
        (object.name().starts_with(OPERATOR) && !object.is_controlled())
            || (self.with_crds && is_of_its_type)
            || record.is_some_and(|it| it.uid() == object.uid() || it.uninstalls(object))
    }

    fn takes_along(&self, world: &World, object: &Manifest) -> bool {
        let goes = |uid| {
            world
                .get(uid)
                .is_none_or(|owner| self.takes_along(world, owner))
        };
        self.has_part(world, object)
            || (object.owners().next().is_some() && object.owners().all(goes))
    }

    /// Whether its release has another workload, so that the operator's name does not stand for it.
    pub fn is_part_of_larger_release(&self, world: &World) -> bool {
        let mut deployments = world.of_kind("Deployment");
        self.is_helms
            && deployments.any(|it| it.name() != OPERATOR && it.release() == Some(RELEASE))
    }

    /// Whether nothing of it is in Git, kept by Helm, or another release's.
    pub fn is_free_to_go(&self, world: &World) -> bool {
        let is_claimed = |object: &Manifest| {
            let is_in_git = world.of_kind("Application").any(|it| it.tracks(object));
            let is_in_release = object.release().is_some() && !self.is_helms;
            object.is_kept()
                || object.release().is_some_and(|it| it != RELEASE)
                || (self.has(world, object) && (is_in_git || is_in_release))
        };
        !world.objects().any(is_claimed)
    }
}
