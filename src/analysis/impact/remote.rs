//! What a clean-up can destroy in another cluster. That has an impact of its own, which hangs on
//! the object whose finalizer leads there.

use super::{Impact, Start};
use crate::api::{Name, Obj};
use crate::catalogue::{self, LinkSpec, Relation};
use crate::causes::Warning;
use crate::change::PropagationPolicy;
use crate::model::{Context, Simulation};
use crate::snapshot::{Destination, Gap, NotAvailable, RemoteLink, Seen};

pub struct RemoteImpact {
    /// The object in this cluster whose clean-up it is.
    pub held: Obj,
    pub destination: Destination,
    pub context: Name,
    pub impact: Impact,
}

impl RemoteImpact {
    /// Also returns what could not be read there.
    pub(super) fn of(
        context: &Context<'_>,
        remote: &RemoteLink,
        link: &'static LinkSpec,
        relation: Relation,
    ) -> Seen<(Self, Vec<Gap>)> {
        let (name, other) = context.other_cluster(remote)?;
        let (here, there) = (Simulation::present(context), Simulation::present(other));
        let followed = here.follow_link_into(&there, remote, link, relation)?;
        let (mut ends, mut unseen) = (
            [followed.found, followed.possible].concat(),
            followed.unseen,
        );
        if relation == Relation::Drains {
            for node in std::mem::take(&mut ends) {
                let pods = other.pods_on(&node);
                let is_evicted = |pod: &Obj| there.evicts(&remote.held, link, pod) != Ok(false);
                ends.extend(pods.items.into_iter().filter(is_evicted));
                unseen.extend(pods.unseen);
            }
        }

        other.search_for_dependents(&ends);
        let policy = here
            .policy_of_link(&remote.held, link)
            .unwrap_or(PropagationPolicy::Background);
        let impact = Impact::of(
            other,
            ends.into_iter().map(|end| Start::Delete(end, policy)),
        );
        let gaps = unseen
            .into_iter()
            .filter_map(NotAvailable::into_gap)
            .chain(impact.all_gaps());
        let gaps = gaps.map(|gap| gap.on(name)).collect();
        let (held, destination) = (remote.held.clone(), remote.to.clone());
        Ok((
            Self {
                held,
                destination,
                context: name.clone(),
                impact,
            },
            gaps,
        ))
    }

    /// The impacts in other clusters of this object's clean-ups, as far as they can be read.
    pub fn all_of(context: &Context<'_>, held: &Obj) -> Vec<Self> {
        let mut all = Vec::new();
        for relation in [Relation::Drains, Relation::Deletes] {
            let links = held
                .finalizers
                .iter()
                .flat_map(|name| catalogue::links(name, &held.resource, relation));
            for link in links.filter(|link| !link.elsewhere.is_empty()) {
                let remote = Simulation::present(context)
                    .follow_link(held, link, relation)
                    .take_remote_link();
                let found =
                    remote.and_then(|remote| Self::of(context, &remote, link, relation).ok());
                all.extend(found.map(|(impact, _)| impact));
            }
        }
        all
    }

    /// Marks a warning about one of its objects as being about the other cluster.
    pub fn claim(&self, warning: Warning) -> Warning {
        Warning {
            remote: Some((self.context.clone(), self.held.clone())),
            ..warning
        }
    }
}
