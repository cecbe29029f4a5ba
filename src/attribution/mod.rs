//! Attribution: finds the controller that serves a third-party finalizer.
//!
//! Kubernetes does not record who is to remove a finalizer, so that is inferred from names, RBAC
//! and Leases. Take a Database with the finalizer `db.acme.example/cleanup`. The Deployment
//! `acme-operator` has the project's name, its ServiceAccount may update Databases, and its Pod
//! holds the Lease `1a2b.db.acme.example`. So that Deployment is the controller.
//!
//! The worst error is to call a controller missing while it exists, because `--force` then removes
//! the finalizer and skips the clean-up. So `Controller::Missing` needs a complete search, no
//! workload that could possibly be the controller, and no sign of life.
//!
//! The steps, in order:
//!
//! 1. `clues` reads what the finalizer and its object say of the controller. `names` compares and
//!    classifies names, by the lists in the catalogue.
//! 2. `query` picks the RBAC grants and Leases that concern the finalizer. `index` reads those once
//!    for all searches, with `rbac`, `lease` and `workload` to interpret them.
//! 3. `search` goes through ever more workloads, and keeps what it finds in `search_results`.
//! 4. `score` judges each workload. `lookalike` and `bystander` rule some out. `connections`, `csi`
//!    and `lost_rights` collect the signals, whose weights are in `signal`. `possible` says whether
//!    a workload that is no candidate could still be the controller.
//! 5. `conclusion` turns the results into a `Controller`, and `copies` thins out a crowd of them.
//! 6. If that is no workload, `recent_activity` looks for signs of life on the held object.
//!
//! For an object that is only a manifest, `presumed` goes by RBAC in the end.
//!
//! Beside these, `health` says whether a workload runs, `account` gives other modules the rights of
//! a ServiceAccount, and `fields` lists the fields that all of this reads.

mod account;
mod bystander;
mod clues;
mod conclusion;
mod connections;
mod copies;
mod csi;
mod fields;
pub mod health;
mod index;
pub mod lease;
mod lookalike;
mod lost_rights;
mod names;
mod possible;
mod presumed;
mod query;
mod rbac;
mod recent_activity;
mod score;
mod search;
mod search_results;
mod signal;
#[cfg(test)]
mod tests;
mod workload;

use std::rc::Rc;
use std::sync::Arc;

pub use self::account::AccountRights;
pub use self::clues::FinalizerClues;
use self::copies::Copies;
pub use self::fields::FIELDS;
use self::index::{ClusterIndex, Memo};
pub use self::names::{is_kubernetes_itself, names_a_program, owner_domain};
use self::query::ControllerQuery;
use self::rbac::{Access, Grant};
use self::search::ControllerSearch;
pub use self::search::read_ahead;
use crate::api::manifest::start_of_presumed;
use crate::api::{Json, Name, Obj, Resource, Span, Type};
use crate::catalogue;
use crate::snapshot::{Gap, NotAvailable, View};

/// Who serves one finalizer on one object, with the evidence for that.
#[derive(Clone)]
pub struct Attribution {
    pub controller: Controller,
    /// What the finalizer and its object say of the controller.
    pub clues: Rc<FinalizerClues>,
    /// Sentences for the report that concern no single candidate.
    pub evidence: Rc<[String]>,
    /// What the search needed and could not read.
    pub gaps: Rc<[Gap]>,
    /// Whether all of RBAC could be read. Only then does a candidate without grants lack the right
    /// to update the object.
    pub rights_are_known: bool,
    /// Whether the finalizer seems to be a deliberate guard against deletion. `--force` removes
    /// such a finalizer only if the user names it.
    pub looks_like_lock: bool,
    /// For `Controller::OutOfSight`: the workloads that nothing connects with the finalizer, and
    /// that nothing rules out.
    pub possible_controllers: Rc<[Candidate]>,
    /// The recent write or Event, if that is why a controller with no workload is taken to work.
    pub sign_of_life: Option<String>,
    /// Whether the catalogue says that this cluster's control plane may run the controller.
    may_be_hosted: bool,
    /// Among the controller's Leases that no known workload holds, the one that was renewed last.
    /// It is set only if all of those have expired.
    lapsed_lease: Option<Obj>,
    /// Set if the candidates are too many to weigh for each held object.
    copies: Option<Rc<Copies>>,
}

/// What the search concluded.
#[derive(Clone)]
pub enum Controller {
    /// Something has yet to be read. The analysis runs again once it has been fetched.
    Pending,
    /// The candidates that fit equally well, the best first. It is never empty. If those are all
    /// being deleted, the best of the other candidates follow.
    Workloads(Rc<[Candidate]>),
    /// The controller is alive, but is no workload of this cluster.
    Outside,
    /// The controller may run in a cloud's control plane, and its leader-election Lease has
    /// expired.
    LapsedLease(Obj),
    /// No controller was found, but that does not show that there is none. The text says why.
    OutOfSight(String),
    /// A complete search found no controller, and nothing that could be one.
    Missing,
}

/// A workload that is, or may be, the controller.
#[derive(Clone)]
pub struct Candidate {
    /// A Deployment, StatefulSet, DaemonSet or CronJob, or a Pod that belongs to none of them.
    pub workload: Obj,
    /// The name of the workload's ServiceAccount.
    pub account: Name,
    /// Each binding, with its role, that lets the workload update the held object.
    pub grants: Vec<(Obj, Obj)>,
    /// The controller's leader-election Leases that one of the workload's Pods holds.
    pub leases: Vec<Obj>,
    /// Sentences for the report that say why this workload was chosen.
    pub evidence: Vec<String>,
    /// False if the evidence only makes a guess, or if several candidates fit equally well.
    pub certain: bool,
}

impl Candidate {
    /// Returns a test of whether the roles that let the workload update the held object also let it
    /// delete objects of a given type.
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

    fn is_scaled_to_zero(&self) -> bool {
        workload::is_scaled_to_zero(&self.workload)
    }
}

/// What one search is for: a type, a finalizer, and the held object's namespace if the user may not
/// list RBAC or Leases in the whole cluster.
type AttributionKey = (Arc<Resource>, Rc<FinalizerClues>, Option<Name>);

/// Answers who serves a finalizer, and remembers its searches for one pass of the analysis. All
/// objects of a type that have the same finalizer from the same field managers share one search.
pub struct Attributions {
    /// `--stuck-after`, which is also how long a write before the deletion counts as a sign of
    /// life.
    stuck_after: Span,
    index: ClusterIndex,
    searches: Memo<AttributionKey, ControllerSearch>,
    /// For `presumed`: the ClusterRoleBindings' grants to update each type.
    cluster_wide_writes: Memo<Arc<Resource>, Vec<(Access, Rc<Grant>)>>,
    /// For `presumed`: the answer for each type, namespace and finalizer.
    presumed: Memo<(Arc<Resource>, Option<Name>, Name), Attribution>,
    /// For `presumed`: who may update each type in each namespace.
    known_writers: Memo<TypeInNamespace, Vec<(Access, Candidate)>>,
}

type TypeInNamespace = (Arc<Resource>, Option<Name>);

impl Attributions {
    pub fn new(stuck_after: Span) -> Self {
        Self {
            stuck_after,
            index: ClusterIndex::default(),
            searches: Memo::default(),
            cluster_wide_writes: Memo::default(),
            known_writers: Memo::default(),
            presumed: Memo::default(),
        }
    }

    /// Who serves this finalizer on the held object. If the held object itself could not be read in
    /// full, `unread` says why.
    pub fn of(
        &self,
        view: &View<'_>,
        held: &Obj,
        finalizer: &str,
        unread: Option<NotAvailable>,
    ) -> Attribution {
        if let Some(start) = start_of_presumed(finalizer).filter(|_| held.is_manifest()) {
            return self.of_presumed(view, held, start);
        }
        let clues =
            FinalizerClues::new(held, finalizer, catalogue::find(finalizer, &held.resource));
        let is_of_its_own_project = clues.is_related_to(&held.resource.group);
        let mut attribution = self.of_clues(view, held, clues, unread);

        let is_unseen = matches!(attribution.controller, Controller::OutOfSight(_));
        if held.is_manifest() && is_unseen && is_of_its_own_project {
            self.by_rights(view, held, &mut attribution);
        }
        attribution
    }

    fn of_clues(
        &self,
        view: &View<'_>,
        held: &Obj,
        clues: FinalizerClues,
        unread: Option<NotAvailable>,
    ) -> Attribution {
        let search = self.search_for(view, held, Rc::new(clues));
        let shared = search.answer(view, &self.index, held.namespace());
        // What follows is true of this one object, and must stay out of the shared answer.
        let mut attribution = Attribution::clone(&shared);
        if let Some(copies) = &shared.copies {
            attribution.controller = Controller::Workloads(copies.nearest_to(&held.namespace));
            attribution.note(copies.describe());
        }
        let is_found = matches!(
            attribution.controller,
            Controller::Workloads(_) | Controller::Outside
        );
        if !is_found {
            if let Some(line) = note_on_service_type(held) {
                attribution.note(line);
            }
            recent_activity::weigh(view, held, self.stuck_after, &mut attribution, unread);
        }
        if matches!(attribution.controller, Controller::Missing) {
            attribution.note(note_on_empty_search(&attribution.clues));
        }
        attribution
    }

    /// The search that this object shares with others, which is begun if there is none yet.
    fn search_for(
        &self,
        view: &View<'_>,
        held: &Obj,
        clues: Rc<FinalizerClues>,
    ) -> Rc<ControllerSearch> {
        let only_namespace = held
            .namespace
            .clone()
            .filter(|_| self.index.is_denied(view));
        let key = (held.resource.clone(), clues.clone(), only_namespace.clone());
        self.searches.get(key, || {
            let query =
                ControllerQuery::new(view, &self.index, &held.resource, clues, only_namespace);
            ControllerSearch::new(query)
        })
    }
}

/// A Service that is no LoadBalancer may seem to have nothing left to clean up, but its type does
/// not show that.
fn note_on_service_type(held: &Obj) -> Option<String> {
    let service_type = held.body().some_text("/spec/type")?;
    (held.is(Type::SERVICE) && service_type != "LoadBalancer").then(|| {
        format!("the Service is of type {service_type}, but may have had a load balancer before")
    })
}

fn note_on_empty_search(clues: &FinalizerClues) -> String {
    match &clues.driver {
        Some(driver) => format!("found no Pod, CSIDriver or CSINode entry for the driver {driver}"),
        None => "found no Pod, RBAC rule or active leader Lease for this controller".to_owned(),
    }
}

impl Attribution {
    /// The workloads that could be the controller: the candidates, or else the possible
    /// controllers.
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

    /// Records reads that failed or are pending. The controller may be in what was not read, so the
    /// answer cannot stay `Missing`.
    fn add_gaps(&mut self, unseen: Vec<NotAvailable>) {
        if unseen.is_empty() {
            return;
        }
        if unseen.contains(&NotAvailable::Pending) {
            self.controller = Controller::Pending;
        } else if matches!(self.controller, Controller::Missing) {
            self.controller = Controller::OutOfSight(
                "the search is incomplete: some objects could not be read".to_owned(),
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
