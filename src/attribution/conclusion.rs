//! From what a search found to the answer. `Nobody` is what is left when every other reading is
//! ruled out.

use std::rc::Rc;

use super::clues::{DomainRelation, FinalizerClues};
use super::names::has_phrase;
use super::rbac::{Access, Grant, Rights, Subject, WRITE};
use super::score::Scorer;
use super::search_results::{SearchResults, WorkloadMatch, is_being_deleted};
use super::workload::Workload;
use super::{Attribution, Candidate, Controller, lease};
use crate::api::{Json, Obj, Type};
use crate::snapshot::{Filter, NotAvailable};
use crate::text::some_of;

/// `local` holds the grants of the held object's own namespace.
pub fn conclude(scorer: &Scorer<'_>, results: &SearchResults, local: &[Rc<Grant>]) -> Attribution {
    let (query, clues) = (scorer.query, scorer.clues);
    let mut conclusion = Conclusion {
        scorer,
        results,
        local,
        evidence: Vec::new(),
        unseen: results.unseen.clone(),
        lapsed_lease: None,
    };
    let candidates = if results.is_pending() {
        Vec::new()
    } else {
        results.candidates(scorer.view)
    };
    // A mirror Pod has credentials of its own, whose rights no binding shows.
    let has_mirror = candidates
        .iter()
        .any(|candidate| Workload::is_third_party_mirror(&candidate.workload));
    let controller = if results.is_pending() {
        Controller::Pending
    } else {
        conclusion.controller(candidates)
    };
    let is_out_of_sight = matches!(controller, Controller::OutOfSight(_));
    let mut attribution = Attribution {
        controller,
        possible_controllers: if is_out_of_sight {
            conclusion.suspects()
        } else {
            Rc::default()
        },
        sign_of_life: None,
        may_be_hosted: is_out_of_sight && query.may_be_hosted(),
        lapsed_lease: conclusion.lapsed_lease,
        identity: query.clues.clone(),
        evidence: conclusion.evidence.into(),
        gaps: Rc::default(),
        rights_are_known: query.rights_are_known && !has_mirror,
        looks_like_lock: clues
            .entry()
            .map_or(clues.in_metadata && clues.came_from_manifest(), |entry| {
                entry.lock
            }),
    };
    attribution.add_gaps(conclusion.unseen);
    attribution
}

struct Conclusion<'a> {
    scorer: &'a Scorer<'a>,
    results: &'a SearchResults,
    local: &'a [Rc<Grant>],
    evidence: Vec<String>,
    unseen: Vec<NotAvailable>,
    lapsed_lease: Option<Obj>,
}

impl<'a> Conclusion<'a> {
    fn controller(&mut self, candidates: Vec<Candidate>) -> Controller {
        let (scorer, now) = (self.scorer, self.scorer.view.now());
        let staying: Vec<&Candidate> = candidates
            .iter()
            .filter(|found| !is_being_deleted(scorer.view, &found.workload))
            .collect();
        if staying.iter().any(|found| !found.is_scaled_to_zero()) {
            return Controller::Workloads(candidates.into());
        }
        // A Lease that a known workload holds has already been counted for that workload.
        let unclaimed = scorer
            .query
            .leases
            .iter()
            .filter(|held| scorer.workload_holding(held).is_none());
        let (lapsed, fresh): (Vec<&Obj>, Vec<&Obj>) =
            unclaimed.partition(|held| lease::has_run_out(held, now));
        if !staying.is_empty() && fresh.is_empty() {
            return Controller::Workloads(candidates.into());
        }
        self.evidence = background(scorer.clues);
        if let Some(fresh) = fresh
            .first()
            .copied()
            .or_else(|| self.fresh_lease_of_distribution())
        {
            self.evidence.push(format!(
                "{}, by {}",
                lease::describe(fresh, now),
                lease::holder(fresh)
            ));
            return Controller::Outside;
        }
        let lapsed = lapsed
            .into_iter()
            .max_by_key(|held| held.body().time("/spec/renewTime"));
        self.lapsed_lease = lapsed.cloned();
        if let Some(trace) = self
            .outsider()
            .or_else(|| self.distribution())
            .or_else(|| self.idle_accounts())
        {
            return Controller::OutOfSight(trace);
        }
        // Candidates that are being deleted show that the controller is not hosted, but not that it
        // is one of them.
        if !candidates.is_empty()
            && (candidates.iter().any(|found| found.certain)
                || self.possible_controllers().is_none())
        {
            self.evidence.clear();
            return Controller::Workloads(candidates.into());
        }
        match (self.hosted(), lapsed) {
            (Some(_), Some(lapsed)) => return Controller::LapsedLease(lapsed.clone()),
            (Some(reason), None) => return Controller::OutOfSight(reason),
            (None, _) => self
                .evidence
                .extend(lapsed.map(|lapsed| lease::describe(lapsed, now))),
        }
        self.possible_controllers()
            .map_or(Controller::Nobody, Controller::OutOfSight)
    }

    /// Names the objects with a standing, but for those that are being deleted.
    fn those(&self, wanted: fn(&WorkloadMatch) -> bool) -> Option<String> {
        let matches = self
            .results
            .matches
            .iter()
            .filter(|(_, matched)| wanted(matched));
        let found: Vec<&Obj> = matches
            .map(|(object, _)| object)
            .filter(|object| object.deletion.is_none())
            .collect();
        (!found.is_empty()).then(|| some_of(found, 3))
    }

    fn suspects(&self) -> Rc<[Candidate]> {
        let is_possible_controller = |(object, matched): &(&Obj, &WorkloadMatch)| {
            matches!(matched, WorkloadMatch::Possible) && object.deletion.is_none()
        };
        let candidate = |(object, _): (&Obj, &WorkloadMatch)| {
            let workload = Workload::new(object.clone());
            let rights = Rights::of(&self.scorer.query.rbac, &workload.subjects);
            Candidate {
                workload: object.clone(),
                account: workload.account().into(),
                grants: self
                    .scorer
                    .grants_to_update(&rights)
                    .map(|grant| (grant.binding.clone(), grant.role.clone()))
                    .collect(),
                leases: Vec::new(),
                evidence: Vec::new(),
                certain: false,
            }
        };
        self.results
            .matches
            .iter()
            .filter(is_possible_controller)
            .map(candidate)
            .collect()
    }

    fn possible_controllers(&self) -> Option<String> {
        let suspects = self.those(|matched| matches!(matched, WorkloadMatch::Possible))?;
        Some(format!("nothing shows whether it is served by {suspects}"))
    }

    fn idle_accounts(&self) -> Option<String> {
        let accounts = self.those(|matched| matches!(matched, WorkloadMatch::UnusedAccount))?;
        Some(format!(
            "{accounts} may still update it and is used by no workload, so the controller may run outside the cluster \
             or be about to be reinstalled"
        ))
    }

    fn distribution(&self) -> Option<String> {
        let (clues, leases) = (self.scorer.clues, &self.scorer.query.distribution_leases);
        match clues.distribution() {
            Some(manager) => Some(format!("{manager} is the Kubernetes distribution's own server, which is no workload")),
            None => leases.first().filter(|_| clues.has_no_manager() && clues.entry().is_none()).map(|held| {
                format!("nothing shows who wrote it, and the server that holds {held} runs controllers that are no workloads")
            }),
        }
    }

    fn fresh_lease_of_distribution(&self) -> Option<&'a Obj> {
        self.scorer.clues.distribution()?;
        self.scorer
            .query
            .distribution_leases
            .iter()
            .find(|held| !lease::has_run_out(held, self.scorer.view.now()))
    }

    fn outsider(&self) -> Option<String> {
        let mut writers = self.scorer.query.writers.iter().chain(self.local);
        let user = writers.find_map(|grant| tied_outsider(self.scorer, grant))?;
        Some(format!(
            "{user} may update it and is no ServiceAccount, so it may run outside the cluster"
        ))
    }

    fn hosted(&mut self) -> Option<String> {
        let clues = self.scorer.clues;
        let reason = match &clues.driver {
            Some(driver) => self.is_registered(driver).then(|| {
                format!("the CSI driver {driver} is still registered, and may run in a cloud's control plane")
            }),
            None => (self.scorer.query.may_be_hosted())
                .then(|| "it may run in a cloud's control plane, where the API cannot see it".to_owned()),
        };
        reason.or_else(|| hosted_by_domain(clues))
    }

    fn is_registered(&mut self, driver: &str) -> bool {
        let is_driver = |name: &str| name.replace('.', "-") == driver.replace('.', "-");
        let mut list = |kind| {
            let listing = self.scorer.view.list(kind, None, Filter::All);
            self.unseen.extend(listing.unseen);
            listing.items
        };
        list(Type::CSI_DRIVER)
            .iter()
            .any(|registered| is_driver(&registered.name))
            || list(Type::CSI_NODE)
                .iter()
                .flat_map(|node| node.body().list("/spec/drivers"))
                .any(|entry| is_driver(entry.text("/name")))
    }
}

/// The managed offerings' own controllers are closed source, so no catalogue can list them all.
fn hosted_by_domain(clues: &FinalizerClues) -> Option<String> {
    // Not all of k8s.aws: Karpenter and the load balancer controller use it too, and run as
    // workloads.
    const PROVIDERS: &[&str] = &[
        "eks.amazonaws.com",
        "networking.k8s.aws",
        "gke.io",
        "kubernetes.azure.com",
    ];
    let domain = clues
        .domain
        .as_deref()
        .filter(|_| clues.entry().is_none() || clues.is_named_in_spec)?;
    let provider = PROVIDERS
        .iter()
        .find(|provider| has_phrase(domain, provider))?;
    Some(format!(
        "controllers under {provider} run in the cloud's control plane, where the API cannot see them"
    ))
}

fn tied_outsider(scorer: &Scorer<'_>, grant: &Grant) -> Option<String> {
    let Subject::External { name, is_user } = &grant.subject else {
        return None;
    };
    let (clues, resource) = (scorer.clues, scorer.resource());
    // People get rights on a type too, but only a controller needs its status or finalizers.
    let acts_as_controller = *is_user
        && clues.relation_to(&resource.group) > DomainRelation::Unrelated
        && ["status", "finalizers"]
            .iter()
            .any(|subresource| grant.access(resource, subresource, WRITE) == Access::Specific);
    // A person's address carries the company's domain, which the company's finalizers do as well.
    let named = clues.is_named_by(name.split('@').next().unwrap_or_default());
    let bound_by_name = scorer.query.write_access(grant) == Access::Specific
        && *is_user
        && clues.is_named_by(&grant.binding.name);
    (acts_as_controller || named || bound_by_name)
        .then(|| format!("the {} {name}", if *is_user { "user" } else { "group" }))
}

fn background(clues: &FinalizerClues) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(
        clues
            .entry()
            .map(|entry| format!("it is normally removed by {}", entry.removed_by)),
    );
    if !clues.managers.is_empty() {
        lines.push(format!(
            "the finalizer was written by {}",
            some_of(clues.managers.iter().map(|(manager, _)| manager), 3)
        ));
    }
    lines
}
