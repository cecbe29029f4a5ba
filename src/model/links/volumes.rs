//! Once a PVC is gone, its PV is deleted too, if the PV's reclaim policy is Delete. This is the
//! link by which a deletion destroys data.

use super::Provider;
use crate::api::{Obj, Type, volume};
use crate::attribution::Attribution;
use crate::model::{Context, Deleter, Rule};
use crate::snapshot::Seen;

pub(super) const PROVIDER: Provider = Provider {
    above: |context, object| context.claim_destroying(object).into_iter().collect(),
    below: |context, object| {
        context
            .volume_destroyed_by(object)
            .into_iter()
            .flatten()
            .collect()
    },
    removal: |simulation, object| {
        let context = simulation.context;
        let is_released = || {
            context
                .view
                .whole(object)
                .is_ok_and(|whole| volume::awaits_destruction(&whole))
        };
        let is_due = context
            .claim_destroying(object)
            .is_some_and(|claim| simulation.is_gone(&claim))
            || (object.has_finalizer(volume::PROVISIONER) && is_released());
        is_due.then_some(Rule::Delete(Deleter::Reclaim))
    },
};

impl Context<'_> {
    /// The PV that is deleted with this PVC. `None` if the object is not a PVC, or its PV is
    /// retained.
    pub fn volume_destroyed_by(&self, claim: &Obj) -> Seen<Option<Obj>> {
        Ok(self
            .volume_bound_to(claim)?
            .filter(|bound| volume::is_destroyed_on_release(bound)))
    }

    /// The PV that is bound to this PVC. `None` if the object is not a PVC, or is not bound.
    pub fn volume_bound_to(&self, claim: &Obj) -> Seen<Option<Obj>> {
        if !claim.is(Type::CLAIM) {
            return Ok(None);
        }
        let claim = self.view.whole(claim)?;
        let Some(name) = volume::name_in(&claim) else {
            return Ok(None);
        };
        let found = self.view.get(Type::VOLUME, None, name)?;
        Ok(found.filter(|found| volume::is_bound_to(found, &claim)))
    }

    /// Who destroys this PV's disk, whether or not the PV has that provisioner's finalizer. `None`
    /// if Kubernetes does it, or if the PV cannot be read.
    pub fn provisioner_of(&self, object: &Obj) -> Option<Attribution> {
        let whole = self.view.whole(object).ok()?;
        let search = || {
            self.attributions
                .of(self.view, &whole, volume::PROVISIONER, None)
        };
        volume::has_external_provisioner(&whole).then(search)
    }

    /// The PVC whose deletion would delete this PV.
    fn claim_destroying(&self, object: &Obj) -> Option<Obj> {
        if !object.is(Type::VOLUME) {
            return None;
        }
        let whole = self.view.whole(object).ok()?;
        if !volume::is_destroyed_on_release(&whole) {
            return None;
        }
        let (namespace, name) = volume::claim_named_by(&whole)?;
        let claim = self.view.get(Type::CLAIM, Some(&namespace), &name).ok()??;
        volume::is_bound_to(&whole, &claim).then_some(claim)
    }
}
