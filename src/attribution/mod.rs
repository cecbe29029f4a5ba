//! Who serves a third-party finalizer. The worst error here is to call a controller missing while
//! it exists, so `Nobody` needs a complete search and no sign of life.

mod account;
mod clues;
mod conclusion;
mod fields;
pub mod health;
mod index;
pub mod lease;
mod lookalike;
mod lost_rights;
mod names;
mod possible;
mod query;
mod rbac;
mod recent_activity;
mod score;
mod search;
mod search_results;
mod signal;
#[cfg(test)]
mod tests;
mod ties;
mod workload;

use std::rc::Rc;
use std::sync::Arc;

pub use self::account::AccountRights;
pub use self::clues::FinalizerClues;
pub use self::fields::FIELDS;
use self::index::{ClusterIndex, Memo};
pub use self::names::{is_kubernetes_itself, names_a_program, owner_domain};
use self::query::ControllerQuery;
use self::search::ControllerSearch;
use crate::api::{Json, Name, Obj, Resource, Span, Type};
use crate::catalogue;
use crate::snapshot::{Gap, NotAvailable, View};

#[derive(Clone)]
pub struct Attribution {
    pub controller: Controller,
    pub identity: Rc<FinalizerClues>,
    /// Evidence that concerns no single candidate.
    pub evidence: Rc<[String]>,
    pub gaps: Rc<[Gap]>,
    /// Whether all of RBAC could be read, so that a lack of grants means something.
    pub rights_are_known: bool,
    pub looks_like_lock: bool,
    /// With no controller in sight: the workloads that nothing ties to the finalizer, and nothing
    /// rules out.
    pub possible_controllers: Rc<[Candidate]>,
    /// Why a controller with no workload is taken to work, if that rests on what it has written.
    pub sign_of_life: Option<String>,
    /// Whether the catalogue says that this cluster's control plane may run the controller.
    may_be_hosted: bool,
    /// The most recent of the controller's Leases that no workload holds, if all of those have run
    /// out.
    lapsed_lease: Option<Obj>,
}

#[derive(Clone)]
pub enum Controller {
    Pending,
    /// The candidates that fit alike, the best first; never empty. If those are all being deleted,
    /// the best of the others follow.
    Workloads(Rc<[Candidate]>),
    /// Alive, but not as a workload of this cluster.
    Outside,
    /// The controller may run in a cloud's control plane, and this Lease has run out.
    LapsedLease(Obj),
    /// Why nothing can be concluded from not finding the controller.
    OutOfSight(String),
    Nobody,
}

#[derive(Clone)]
pub struct Candidate {
    /// A Deployment, StatefulSet, DaemonSet or CronJob, or a Pod that belongs to none of them.
    pub workload: Obj,
    pub account: Name,
    /// The bindings and roles that let the workload update the object.
    pub grants: Vec<(Obj, Obj)>,
    pub leases: Vec<Obj>,
    pub evidence: Vec<String>,
    /// False for a guess, and for each of several candidates.
    pub certain: bool,
}

impl Candidate {
    /// Tells whether the roles that let the workload update the object also let it delete a type.
    pub fn may_delete(&self) -> impl Fn(&Resource) -> bool {
        let rules: Vec<_> = self
            .grants
            .iter()
            .flat_map(|(_, role)| rbac::own_rules(role))
            .collect();
        move |resource| {
            rbac::access(&rules, resource, "", &["delete", "deletecollection"])
                != rbac::Access::None
        }
    }

    /// Whether the workload has a count of replicas.
    pub fn can_be_scaled(&self) -> bool {
        self.workload.is(Type::DEPLOYMENT) || self.workload.is(Type::STATEFUL_SET)
    }

    /// A workload without `replicas` has 1.
    fn is_scaled_to_zero(&self) -> bool {
        self.can_be_scaled() && self.workload.body().number("/spec/replicas") == Some(0)
    }
}

/// A type, a finalizer, and the namespace to which the caller's rights may be confined.
type AttributionKey = (Arc<Resource>, Rc<FinalizerClues>, Option<Name>);

/// One search serves all objects of a type that have the same finalizer from the same managers.
pub struct Attributions {
    /// For how long a write is a sign of life.
    stuck_after: Span,
    index: ClusterIndex,
    searches: Memo<AttributionKey, ControllerSearch>,
}

impl Attributions {
    pub fn new(stuck_after: Span) -> Self {
        Self {
            stuck_after,
            index: ClusterIndex::default(),
            searches: Memo::default(),
        }
    }

    /// `unread` is why the held object itself could not be read in full.
    pub fn of(
        &self,
        view: &View<'_>,
        held: &Obj,
        finalizer: &str,
        unread: Option<NotAvailable>,
    ) -> Attribution {
        self.of_clues(
            view,
            held,
            FinalizerClues::new(held, finalizer, catalogue::find(finalizer, &held.resource)),
            unread,
        )
    }

    fn of_clues(
        &self,
        view: &View<'_>,
        held: &Obj,
        clues: FinalizerClues,
        unread: Option<NotAvailable>,
    ) -> Attribution {
        let (clues, only_namespace) = (
            Rc::new(clues),
            held.namespace
                .clone()
                .filter(|_| self.index.is_denied(view)),
        );
        let search = self.searches.get(
            (held.resource.clone(), clues.clone(), only_namespace.clone()),
            || {
                ControllerSearch::new(ControllerQuery::new(
                    view,
                    &self.index,
                    &held.resource,
                    clues,
                    only_namespace,
                ))
            },
        );
        let mut attribution =
            Attribution::clone(&search.answer(view, &self.index, held.namespace()));
        if !matches!(
            attribution.controller,
            Controller::Workloads(_) | Controller::Outside
        ) {
            service_type(held)
                .into_iter()
                .for_each(|line| attribution.note(line));
            recent_activity::weigh(view, held, self.stuck_after, &mut attribution, unread);
        }
        if matches!(attribution.controller, Controller::Nobody) {
            attribution.note(match &attribution.identity.driver {
                Some(driver) => format!(
                    "no workload, CSIDriver or CSINode entry is left of the driver {driver}"
                ),
                None => "no workload, grant or fresh Lease in the cluster is tied to it".to_owned(),
            });
        }
        attribution
    }
}

/// A fact of one object, which must stay out of the shared answers.
fn service_type(held: &Obj) -> Option<String> {
    let kind = held
        .body()
        .some_text("/spec/type")
        .filter(|kind| held.is(Type::SERVICE) && *kind != "LoadBalancer")?;
    Some(format!(
        "the Service is of type {kind}, but one that used to have a load balancer looks the same"
    ))
}

impl Attribution {
    /// The workloads among which the controller is, as far as any are in sight.
    pub fn workloads(&self) -> Rc<[Candidate]> {
        match &self.controller {
            Controller::Workloads(candidates) => candidates.clone(),
            _ => self.possible_controllers.clone(),
        }
    }

    fn take_as_alive(&mut self, sign: String) {
        self.controller = Controller::Outside;
        self.note(sign.clone());
        self.sign_of_life = Some(sign);
    }

    fn note(&mut self, line: String) {
        self.evidence = self.evidence.iter().cloned().chain([line]).collect();
    }

    /// After a failed read, the answer cannot be `Nobody`.
    fn add_gaps(&mut self, unseen: Vec<NotAvailable>) {
        if unseen.is_empty() {
            return;
        }
        if unseen.contains(&NotAvailable::Pending) {
            self.controller = Controller::Pending;
        } else if matches!(self.controller, Controller::Nobody) {
            self.controller = Controller::OutOfSight(
                "it may be among the workloads and rights that could not be read".to_owned(),
            );
        }
        let mut gaps = self.gaps.to_vec();
        for gap in unseen.into_iter().filter_map(NotAvailable::into_gap) {
            if !gaps.contains(&gap) {
                gaps.push(gap);
            }
        }
        self.gaps = gaps.into();
    }
}
