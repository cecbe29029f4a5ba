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
use crate::change::PropagationPolicy;
use crate::model::{Context, Hold, Rule, Simulation};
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
    /// The ends that the controller leaves as they are now, and deletes if that changes.
    pub possible: Vec<Obj>,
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
        let conditions = self.conditions_for(held);
        let unseen_exemption = match conditions.all_met(held, &link.when) {
            Ok(true) => None,
            Ok(false) => return Ok(Followed::default()),
            // An exemption that cannot be seen, such as a deadline on a NodeClaim that is not in
            // the files, is not assumed.
            Err(unseen @ NotAvailable::Gap(_)) if conditions.all_but_exemptions_met(&link.when) => {
                Some(unseen)
            }
            Err(unseen) => return Err(unseen),
        };
        let elsewhere = self
            .other_cluster(held, link)?
            .map(|name| GapSubject::Cluster(name).because(GapReason::OtherCluster));
        // A management cluster may manage itself. For a drain, finding the Node here shows that it
        // does, so the gap stands only if the Node is absent.
        if let Some(gap) = elsewhere.clone().filter(|_| relation != Relation::Drains) {
            return Err(gap.into());
        }
        let ends = self
            .context
            .ends(held, &Vec::from_iter(link.ends()), link.tests_of_ends());
        if let Some(gap) = elsewhere.filter(|_| !ends.absent.is_empty()) {
            return Err(gap.into());
        }
        let mut followed = Followed {
            found: Vec::new(),
            possible: Vec::new(),
            unseen: ends.unseen.clone(),
            ends: ends.clone(),
        };
        followed.unseen.extend(unseen_exemption);
        // A drain's exceptions are about Pods, and its ends are Nodes.
        let exceptions: &[Condition] = if relation == Relation::Drains {
            &[]
        } else {
            &link.except
        };
        for end in &ends.found {
            match conditions.any_met(end, exceptions) {
                Ok(false) if conditions.any_met(end, &link.may_leave) == Ok(true) => {
                    followed.possible.push(end.clone())
                }
                Ok(false) => followed.found.push(end.clone()),
                Ok(true) => {}
                Err(unseen) => followed.unseen.push(unseen),
            }
        }
        if relation == Relation::Deletes {
            self.context.note_deleter(held, &followed.found);
        }
        Ok(followed)
    }

    /// Whether the clean-up of an object that has gone has turned off this CRD's conversion
    /// webhook.
    pub fn has_stopped_conversion(&self, crd: &Obj) -> bool {
        self.gone().any(|held| {
            held.finalizers.iter().any(|name| {
                let mut links = catalogue::links(name, &held.resource, Relation::StopsConversion);
                links.any(|link| {
                    self.follow_link(held, link, Relation::StopsConversion)
                        .found
                        .contains(crd)
                }) && !self.is_waived(&Rule::RemoveHold(Hold::Finalizer(name.clone())).on(held))
            })
        })
    }

    /// The propagation policy with which the controller of `held` deletes the link's ends.
    pub fn policy_of_link(&self, held: &Obj, link: &'static LinkSpec) -> Seen<PropagationPolicy> {
        let conditions = self.conditions_for(held);
        Ok(if conditions.any_met(held, &link.orphan_if)? {
            PropagationPolicy::Orphan
        } else if link.foreground || conditions.any_met(held, &link.foreground_if)? {
            PropagationPolicy::Foreground
        } else {
            PropagationPolicy::Background
        })
    }

    /// The name of the cluster that the link's ends are in, if that is not this cluster.
    fn other_cluster(&self, held: &Obj, link: &'static LinkSpec) -> Seen<Option<Name>> {
        let Some(condition) = self.conditions_for(held).first_met(held, &link.elsewhere)? else {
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
    /// The wave in which a link's controller deletes this end. It is 0 unless the end says
    /// otherwise.
    pub fn wave_of(&self, end: &Obj, link: &'static LinkSpec) -> Seen<i64> {
        let read = readable(self.view, end, &link.waves)?;
        let mut written = link.waves.iter().flat_map(|pointer| pointer.texts(&read));
        Ok(written.find_map(|wave| wave.parse().ok()).unwrap_or(0))
    }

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
