//! A claim takes its volume along, if the volume's reclaim policy is Delete.

use super::Provider;
use crate::api::{Obj, Type, volume};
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
    /// The volume that is deleted with this claim. `None` for any other object.
    pub fn volume_destroyed_by(&self, claim: &Obj) -> Seen<Option<Obj>> {
        Ok(self
            .volume_bound_to(claim)?
            .filter(|bound| volume::is_destroyed_on_release(bound)))
    }

    /// `None` for what is no claim.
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

    fn claim_destroying(&self, object: &Obj) -> Option<Obj> {
        let whole = object
            .is(Type::VOLUME)
            .then(|| self.view.whole(object).ok())??;
        let named =
            Some(volume::claim_ref(&whole)).filter(|_| volume::is_destroyed_on_release(&whole))?;
        let claim = self
            .view
            .get(Type::CLAIM, Some(&named.namespace?), &named.name?)
            .ok()??;
        volume::is_bound_to(&whole, &claim).then_some(claim)
    }
}
