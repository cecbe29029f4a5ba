//! Follows the links that the catalogue declares for a finalizer: what its controller deletes,
//! needs, drains or waits for.
//!
//! For example, the entry for Argo CD's finalizer says that it deletes what an Application's
//! `status.resources` lists. `ends` finds those objects, and this file applies the link's
//! conditions to them.

use std::rc::Rc;

use super::Provider;
use super::conditions::Conditions;
use super::ends::{Ends, readable, references};
use crate::api::{Obj, Type};
use crate::catalogue::{self, Condition, LinkSpec, Relation};
use crate::change::PropagationPolicy;
use crate::model::{Context, Hold, Rule, Simulation};
use crate::snapshot::{
    Destination, GapReason, GapSubject, NotAvailable, OtherCluster, RemoteLink, Seen,
};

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

impl Followed {
    /// Applies the link's exceptions to its ends.
    fn among(
        ends: Rc<Ends>,
        conditions: Conditions<'_>,
        link: &'static LinkSpec,
        relation: Relation,
    ) -> Self {
        let mut followed = Self {
            unseen: ends.unseen.clone(),
            ends: ends.clone(),
            ..Self::default()
        };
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
        followed
    }

    /// Takes out the gap which says that the link leads into another cluster, if there is one.
    pub fn take_remote_link(&mut self) -> Option<RemoteLink> {
        let link_of = |unseen: &NotAvailable| match unseen {
            NotAvailable::Gap(gap) if gap.why == GapReason::NoContext => gap.remote_link().cloned(),
            NotAvailable::Gap(_) | NotAvailable::Pending => None,
        };
        let link = self.unseen.iter().find_map(link_of)?;
        self.unseen.retain(|unseen| link_of(unseen).is_none());
        Some(link)
    }
}

impl Simulation<'_> {
    /// Follows a link of this cluster to its ends in the cluster of `there`.
    pub fn follow_link_into(
        &self,
        there: &Simulation<'_>,
        remote: &RemoteLink,
        link: &'static LinkSpec,
        relation: Relation,
    ) -> Seen<Followed> {
        let held = &remote.held;
        let ends = there
            .context
            .ends(held, &Vec::from_iter(link.ends()), link.tests_of_ends());
        self.check_that_it_is_the_cluster(remote, &ends, self.context.view.context_for(remote)?)?;
        Ok(Followed::among(
            ends,
            self.conditions_for(held).within(there),
            link,
            relation,
        ))
    }

    /// Two clusters may have one address, such as 127.0.0.1, and `--remote` may be mistaken. So it
    /// is a gap if the place lacks all that a live object names, or one of its PVCs. Any cluster
    /// may have a Namespace or a CRD of the same name.
    fn check_that_it_is_the_cluster(
        &self,
        remote: &RemoteLink,
        ends: &Ends,
        place: &str,
    ) -> Seen<()> {
        let is_telling = |end: &Obj| !end.is_any(&[Type::NAMESPACE, Type::CRD]);
        let is_expected =
            !ends.absent.is_empty() || (ends.found.is_empty() && !remote.references.is_empty());
        let has_none = is_expected && ends.unseen.is_empty() && !ends.found.iter().any(is_telling);
        let claim = ends
            .absent
            .iter()
            .find(|named| named.kind() == "PersistentVolumeClaim");

        let held = &remote.held;
        let lack = match claim {
            _ if has_none => format!("{place} has none of the objects of {held}"),
            Some(claim) if held.deletion.is_none() => {
                format!("{place} lacks the PVC {} of {held}", claim.name)
            }
            _ => return Ok(()),
        };
        if held.deletion.is_some() {
            self.context.note(format!(
                "{lack}; they are gone, unless that is the wrong cluster"
            ));
            return Ok(());
        }
        let why = GapReason::OutOfSight(format!("{lack}, so it may be the wrong cluster"));
        Err(GapSubject::Cluster(remote.clone().into())
            .because(why)
            .into())
    }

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
        let ends_here = || {
            self.context
                .ends(held, &Vec::from_iter(link.ends()), link.tests_of_ends())
        };
        if let Some(remote) = self.other_cluster(held, link)? {
            match self.context.view.look_up(&remote.to)? {
                OtherCluster::This => {
                    self.check_that_it_is_the_cluster(&remote, &ends_here(), "this cluster")?
                }
                // A management cluster may manage itself. With no context to say otherwise, finding
                // the Node here shows that it does.
                OtherCluster::NoContext
                    if relation == Relation::Drains && ends_here().absent.is_empty() => {}
                _ => {
                    return Err(GapSubject::Cluster(remote.into())
                        .because(GapReason::NoContext)
                        .into());
                }
            }
        }
        let ends = ends_here();
        let mut followed = Followed::among(ends, conditions, link, relation);
        followed.unseen.extend(unseen_exemption);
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

    /// The way to the link's ends, if the held object names a cluster for them.
    fn other_cluster(&self, held: &Obj, link: &'static LinkSpec) -> Seen<Option<RemoteLink>> {
        let Some(condition) = self.conditions_for(held).first_met(held, &link.elsewhere)? else {
            return Ok(None);
        };
        let view = self.context.view;
        let held = readable(view, &view.whole(held)?, condition.pointers())?;
        let mut pointers = condition.pointers().into_iter();
        let named = pointers.find_map(|pointer| Some((pointer.texts(&held).next()?, pointer)));
        let to = Destination {
            namespace: held.namespace.clone(),
            is_reference: named
                .as_ref()
                .is_some_and(|(_, it)| it.as_str().ends_with("Ref/name")),
            name: named
                .map_or_else(|| format!("of {held}"), |(name, _)| name)
                .into(),
        };
        let references = link
            .ends()
            .next()
            .map(|end| references(&held, end))
            .unwrap_or_default();
        Ok(Some(RemoteLink {
            to,
            held,
            references,
        }))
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
