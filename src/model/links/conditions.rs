//! Decides the catalogue's conditions, in the simulation's current state.
//!
//! A condition may rest on something that could not be read. It is then neither true nor false,
//! unless its other parts decide it: `any` holds as soon as one part does, and `all` fails as soon
//! as one part does.

use super::ends::readable;
use crate::api::Obj;
use crate::catalogue::{Condition, Tested};
use crate::model::Simulation;
use crate::snapshot::Seen;

/// The conditions of one catalogue entry, as they apply to one object with its finalizer.
#[derive(Clone, Copy)]
pub struct Conditions<'c> {
    simulation: &'c Simulation<'c>,
    held: &'c Obj,
    /// The simulation of the cluster that `held` is in.
    home: &'c Simulation<'c>,
}

impl<'c> Simulation<'c> {
    pub fn conditions_for(&'c self, held: &'c Obj) -> Conditions<'c> {
        Conditions {
            simulation: self,
            held,
            home: self,
        }
    }
}

impl<'c> Conditions<'c> {
    /// For testing the objects of another cluster.
    pub fn within(self, other: &'c Simulation<'c>) -> Self {
        Self {
            simulation: other,
            ..self
        }
    }

    /// The first of these conditions that holds for the object.
    pub fn first_met(
        self,
        object: &Obj,
        conditions: &'static [Condition],
    ) -> Seen<Option<&'static Condition>> {
        find_seen(conditions, |condition| self.holds(object, condition))
    }

    pub fn any_met(self, object: &Obj, conditions: &'static [Condition]) -> Seen<bool> {
        Ok(self.first_met(object, conditions)?.is_some())
    }

    pub fn all_met(self, object: &Obj, conditions: &'static [Condition]) -> Seen<bool> {
        let failed = find_seen(conditions, |condition| Ok(!self.holds(object, condition)?))?;
        Ok(failed.is_none())
    }

    /// Whether the held object meets all conditions, apart from those that say that no other object
    /// exempts it.
    pub fn all_but_exemptions_met(self, conditions: &'static [Condition]) -> bool {
        let is_exemption = |condition: &Condition| match condition {
            Condition::Not(inner) => matches!(**inner, Condition::Of(..)),
            _ => false,
        };
        conditions.iter().all(|condition| {
            is_exemption(condition) || self.holds(self.held, condition) == Ok(true)
        })
    }

    fn holds(self, object: &Obj, condition: &'static Condition) -> Seen<bool> {
        let context = self.simulation.context;
        match condition {
            Condition::Value(path, test) => {
                let read = readable(context.view, object, condition.pointers())?;
                let tested = Tested {
                    object: &read,
                    blocked: self.held,
                    is_deleting: self.simulation.is_deleting(object),
                    now: context.view.now(),
                };
                Ok(test.holds(path, &tested))
            }
            Condition::Any(parts) => self.any_met(object, parts),
            Condition::All(parts) => self.all_met(object, parts),
            Condition::Not(inner) => Ok(!self.holds(object, inner)?),
            Condition::Blocked(inner) => self.within(self.home).holds(self.held, inner),
            Condition::Of(end, inner) => {
                let ends = context.ends(object, &[end], inner.pointers());
                let met = find_seen(&ends.found, |other| self.holds(other, inner))?;
                match ends.unseen.first() {
                    Some(unseen) if met.is_none() => Err(unseen.clone()),
                    _ => Ok(met.is_some()),
                }
            }
        }
    }
}

/// The first item that passes the test. An item that cannot be tested fails the search only if no
/// other item passes.
pub fn find_seen<'i, T>(items: &'i [T], test: impl Fn(&'i T) -> Seen<bool>) -> Seen<Option<&'i T>> {
    let mut first_unseen = None;
    for item in items {
        match test(item) {
            Ok(true) => return Ok(Some(item)),
            Ok(false) => {}
            Err(unseen) => _ = first_unseen.get_or_insert(unseen),
        }
    }
    first_unseen.map_or(Ok(None), Err)
}
