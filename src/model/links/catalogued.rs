//! Follows the links that the catalogue declares for a finalizer: what its controller deletes,
//! needs, drains or waits for.
//!
//! For example, the entry for Argo CD's finalizer says that it deletes what an Application's
//! `status.resources` lists. `ends` finds those objects, and this file applies the link's
//! conditions to them.

use std::rc::Rc;

use super::Provider;
use super::ends::{Ends, readable};
use crate::api::{Name, Obj};
use crate::catalogue::{self, Condition, LinkSpec, Relation};
use crate::model::{Context, Simulation};
use crate::snapshot::{GapReason, GapSubject, NotAvailable, Seen};

pub(super) const PROVIDER: Provider = Provider {
    // Nothing on an object says which controller deletes it, so this knows only the links that have
    // been followed.
    above: |context, object| {
        context
            .deleters
            .borrow()
            .get(object)
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    },
    below: |context, object| {
        let links = object
            .finalizers
            .iter()
            .flat_map(|name| catalogue::links(name, &object.resource, Relation::Deletes));
        links
            .flat_map(|link| {
                Simulation::present(context)
                    .follow_link(object, link, Relation::Deletes)
                    .found
            })
            .collect()
    },
    // Whether the controller gets as far as this delete is decided by the rule for its finalizer.
    removal: |_, _| None,
};

/// Where a link leads, in the simulation's current state.
#[derive(Default)]
pub struct Followed {
    /// The ends that meet the link's conditions, including those that are gone in the simulation.
    pub found: Vec<Obj>,
    /// The ends before the conditions were applied.
    pub ends: Rc<Ends>,
    /// What could not be read, and so may hide more ends.
    pub unseen: Vec<NotAvailable>,
}

impl Simulation<'_> {
    /// Follows a link from `held`, the object with the finalizer. A drain's link leads to the Node,
    /// and not to its Pods.
    pub fn follow_link(&self, held: &Obj, link: &'static LinkSpec, relation: Relation) -> Followed {
        self.try_link(held, link, relation)
            .unwrap_or_else(|unseen| Followed {
                unseen: vec![unseen],
                ..Followed::default()
            })
    }

    fn try_link(&self, held: &Obj, link: &'static LinkSpec, relation: Relation) -> Seen<Followed> {
        for condition in &link.when {
            if self
                .first_met(held, std::slice::from_ref(condition))?
                .is_none()
            {
                return Ok(Followed::default());
            }
        }
        let elsewhere = self
            .other_cluster(held, link)?
            .map(|name| GapSubject::Cluster(name).because(GapReason::OtherCluster));
        // A management cluster may manage itself. For a drain, finding the Node here shows that it
        // does, so the gap stands only if the Node is absent.
        if let Some(gap) = elsewhere.clone().filter(|_| relation != Relation::Drains) {
            return Err(gap.into());
        }
        let ends = self.context.ends(held, link);
        if let Some(gap) = elsewhere.filter(|_| !ends.absent.is_empty()) {
            return Err(gap.into());
        }
        let mut followed = Followed {
            found: Vec::new(),
            unseen: ends.unseen.clone(),
            ends: ends.clone(),
        };
        // A drain's exceptions are about Pods, and its ends are Nodes.
        let exceptions: &[Condition] = if relation == Relation::Drains {
            &[]
        } else {
            &link.except
        };
        for end in &ends.found {
            match self.first_met(end, exceptions) {
                Ok(None) => followed.found.push(end.clone()),
                Ok(Some(_)) => {}
                Err(unseen) => followed.unseen.push(unseen),
            }
        }
        if relation == Relation::Deletes {
            self.context.note_deleter(held, &followed.found);
        }
        Ok(followed)
    }

    /// The first of these conditions that holds for the object.
    pub fn first_met(
        &self,
        object: &Obj,
        conditions: &'static [Condition],
    ) -> Seen<Option<&'static Condition>> {
        for condition in conditions {
            let read = readable(self.context.view, object, condition.pointers())?;
            if condition.holds(&read, self.is_deleting(object)) {
                return Ok(Some(condition));
            }
        }
        Ok(None)
    }

    /// The name of the cluster that the link's ends are in, if that is not this cluster.
    fn other_cluster(&self, held: &Obj, link: &'static LinkSpec) -> Seen<Option<Name>> {
        let Some(condition) = self.first_met(held, &link.elsewhere)? else {
            return Ok(None);
        };
        let read = readable(self.context.view, held, condition.pointers())?;
        let name = condition
            .pointers()
            .into_iter()
            .find_map(|pointer| pointer.texts(&read).next());
        Ok(Some(name.unwrap_or_else(|| format!("of {held}")).into()))
    }
}

impl Context<'_> {
    fn note_deleter(&self, held: &Obj, ends: &[Obj]) {
        let mut deleters = self.deleters.borrow_mut();
        for end in ends {
            deleters
                .entry(end.clone())
                .or_default()
                .insert(held.clone());
        }
    }
}
