//! Turns the results of a search into the answer. `Controller::Missing` is what is left when every
//! other explanation has been ruled out.
//!
//! The first of these that applies is the answer:
//!
//! 1. A candidate that is not being deleted: `Workloads`. If all such candidates are scaled to 0,
//!    an active Lease that something else holds goes first.
//! 2. An active Lease that no known workload holds: `Outside`.
//! 3. A user, a distribution's server or an unused ServiceAccount that fits: `OutOfSight`.
//! 4. Candidates that are being deleted: `Workloads`, unless none of them is certain and there is a
//!    possible controller too.
//! 5. A controller that a cloud may host: `LapsedLease` if its Lease has expired, or else
//!    `OutOfSight`.
//! 6. A workload that nothing rules out: `OutOfSight`.
//! 7. `Missing`, or `OutOfSight` if something could not be read.

use std::rc::Rc;

use super::clues::FinalizerClues;
use super::copies::Copies;
use super::names::has_phrase;
use super::rbac::{Access, Grant, Rights, Subject, WRITE};
use super::score::Scorer;
use super::search_results::{SearchResults, WorkloadMatch, is_being_deleted};
use super::workload::Workload;
use super::{Attribution, Candidate, Controller, lease};
use crate::api::{Json, Obj};
use crate::catalogue::{self, NameList};
use crate::snapshot::NotAvailable;
use crate::text::some_of;

/// The attribution that follows from a search. `local` has the grants of the RoleBindings in the
/// held object's namespace.
pub fn conclude(scorer: &Scorer<'_>, results: &SearchResults, local: &[Rc<Grant>]) -> Attribution {
    let query = scorer.query;
    let mut conclusion = Conclusion {
        scorer,
        results,
        local,
        evidence: Vec::new(),
        unseen: results.unseen.clone(),
        lapsed_lease: None,
    };
    let mut rights_are_known = query.rights_are_known;
    let controller = if results.is_pending() {
        Controller::Pending
    } else {
        let mut candidates = results.candidates(scorer.view);
        if scorer.all_serve_rivals(&results.candidate_workloads()) {
            candidates.clear();
        }
        // A mirror Pod has credentials of its own, whose rights no binding shows.
        if candidates
            .iter()
            .any(|candidate| Workload::is_third_party_mirror(&candidate.workload))
        {
            rights_are_known = false;
        }
        conclusion.controller(candidates)
    };
    let is_out_of_sight = matches!(controller, Controller::OutOfSight(_));
    let possible_controllers = if is_out_of_sight {
        conclusion.possible_controllers()
    } else {
        Rc::default()
    };
    let mut attribution = Attribution {
        copies: match &controller {
            Controller::Workloads(candidates)
                if !conclusion.unseen.contains(&NotAvailable::Pending) =>
            {
                Copies::among(scorer.view, candidates)
            }
            _ => None,
        },
        controller,
        possible_controllers,
        sign_of_life: None,
        may_be_hosted: is_out_of_sight && query.may_be_hosted(),
        lapsed_lease: conclusion.lapsed_lease,
        clues: query.clues.clone(),
        evidence: conclusion.evidence.into(),
        gaps: Rc::default(),
        rights_are_known,
        looks_like_lock: looks_like_lock(scorer),
    };
    attribution.add_gaps(conclusion.unseen);
    attribution
}

/// Unless the catalogue says otherwise, a finalizer that only people or their deploy tools wrote
/// was probably put there to prevent deletion.
fn looks_like_lock(scorer: &Scorer<'_>) -> bool {
    let clues = scorer.clues;
    catalogue::is_lock(&clues.finalizer, scorer.resource())
        .unwrap_or_else(|| clues.in_metadata && clues.came_from_manifest())
}

/// What is collected on the way to the answer. Each `reason_…` method gives a sentence that says
/// why the controller may exist although it was not found.
struct Conclusion<'a> {
    scorer: &'a Scorer<'a>,
    results: &'a SearchResults,
    local: &'a [Rc<Grant>],
    evidence: Vec<String>,
    unseen: Vec<NotAvailable>,
    lapsed_lease: Option<Obj>,
}

impl<'a> Conclusion<'a> {
    /// Goes through the list at the top of this file.
    fn controller(&mut self, candidates: Vec<Candidate>) -> Controller {
        let scorer = self.scorer;
        let now = scorer.view.now();
        let staying: Vec<&Candidate> = candidates
            .iter()
            .filter(|found| !is_being_deleted(scorer.view, &found.workload))
            .collect();
        if staying.iter().any(|found| !found.is_scaled_to_zero()) {
            return Controller::Workloads(candidates.into());
        }
        // A Lease that a known workload holds has already been counted for that workload.
        let (expired, active): (Vec<&Obj>, Vec<&Obj>) = scorer
            .query
            .leases
            .iter()
            .filter(|lease| scorer.workload_holding(lease).is_none())
            .partition(|lease| lease::has_expired(lease, now) || lease::is_released(lease));
        if !staying.is_empty() && active.is_empty() {
            return Controller::Workloads(candidates.into());
        }

        self.evidence = background(scorer.clues);
        let active = active.first().copied();
        if let Some(active) = active.or_else(|| self.active_lease_of_distribution()) {
            let renewed = lease::describe(active, now);
            self.evidence
                .push(format!("{renewed}, by {}", lease::holder(active)));
            return Controller::Outside;
        }

        let expired = expired
            .into_iter()
            .max_by_key(|lease| lease.body().time("/spec/renewTime"));
        self.lapsed_lease = expired.cloned();
        let reason = self
            .reason_from_external_user()
            .or_else(|| self.reason_from_distribution())
            .or_else(|| self.reason_from_unused_accounts());
        if let Some(reason) = reason {
            return Controller::OutOfSight(reason);
        }

        // Candidates that are being deleted show that the controller is not hosted, but not that it
        // is one of them.
        let has_certain = candidates.iter().any(|found| found.certain);
        if !candidates.is_empty()
            && (has_certain || self.reason_from_possible_controllers().is_none())
        {
            self.evidence.clear();
            return Controller::Workloads(candidates.into());
        }

        if let Some(reason) = self.reason_from_hosting() {
            return match expired {
                Some(lease) => Controller::LapsedLease(lease.clone()),
                None => Controller::OutOfSight(reason),
            };
        }
        if let Some(lease) = expired {
            self.evidence.push(lease::describe(lease, now));
        }
        self.reason_from_possible_controllers()
            .map_or(Controller::Missing, Controller::OutOfSight)
    }

    /// The objects that match in the wanted way, except those that are being deleted.
    fn matching(&self, wanted: fn(&WorkloadMatch) -> bool) -> Vec<&'a Obj> {
        self.results
            .matches
            .iter()
            .filter(|(object, matched)| wanted(matched) && object.deletion.is_none())
            .map(|(object, _)| object)
            .collect()
    }

    fn possible_workloads(&self) -> Vec<&'a Obj> {
        self.matching(|matched| matches!(matched, WorkloadMatch::Possible))
    }

    /// The workloads that nothing rules out, each as a candidate without evidence.
    fn possible_controllers(&self) -> Rc<[Candidate]> {
        let as_candidate = |object: &Obj| {
            let workload = Workload::new(object.clone());
            let rights = Rights::of(&self.scorer.query.rbac, &workload.subjects);
            Candidate {
                workload: object.clone(),
                account: workload.account().into(),
                grants: self.scorer.bindings_and_roles(&rights),
                leases: Vec::new(),
                evidence: Vec::new(),
                certain: false,
            }
        };
        self.possible_workloads()
            .into_iter()
            .map(as_candidate)
            .collect()
    }

    fn reason_from_possible_controllers(&self) -> Option<String> {
        let workloads = self.possible_workloads();
        if workloads.is_empty() {
            return None;
        }
        let workloads = some_of(workloads, 3);
        Some(format!("could not rule out {workloads} as the controller"))
    }

    fn reason_from_unused_accounts(&self) -> Option<String> {
        let accounts = self.matching(|matched| matches!(matched, WorkloadMatch::UnusedAccount));
        if accounts.is_empty() {
            return None;
        }
        let accounts = some_of(accounts, 3);
        Some(format!(
            "RBAC still lets {accounts} update the object, but no workload uses that account: the \
             controller may run outside the cluster, or be about to be reinstalled"
        ))
    }

    /// The server process of k3s or RKE2 runs controllers that have no Pods.
    fn reason_from_distribution(&self) -> Option<String> {
        let clues = self.scorer.clues;
        if let Some(manager) = clues.distribution() {
            return Some(format!(
                "{manager} is the Kubernetes distribution's own server, which has no Pod"
            ));
        }
        let lease = self.scorer.query.distribution_leases.first()?;
        (clues.has_no_manager() && clues.entry().is_none()).then(|| {
            format!(
                "nothing shows who added the finalizer, and the server that holds {lease} runs \
                 controllers without Pods"
            )
        })
    }

    /// An active Lease of the distribution's server, if that server wrote the finalizer.
    fn active_lease_of_distribution(&self) -> Option<&'a Obj> {
        self.scorer.clues.distribution()?;
        let mut leases = self.scorer.query.distribution_leases.iter();
        leases.find(|lease| !lease::has_expired(lease, self.scorer.view.now()))
    }

    fn reason_from_external_user(&self) -> Option<String> {
        let mut writers = self.scorer.query.writers.iter().chain(self.local);
        let user = writers.find_map(|grant| external_controller(self.scorer, grant))?;
        Some(format!(
            "RBAC lets {user} update the object, so the controller may run outside the cluster"
        ))
    }

    fn reason_from_hosting(&mut self) -> Option<String> {
        let clues = self.scorer.clues;
        let driver = self.scorer.query.driver.as_ref();
        if let Some(driver) = driver.filter(|driver| !driver.is_registered) {
            self.unseen.extend(driver.unseen.iter().cloned());
        }
        match driver {
            Some(driver) if driver.is_registered => Some(format!(
                "the CSI driver {} is still registered, and may run in a cloud's control plane",
                driver.name
            )),
            None if self.scorer.query.may_be_hosted() => Some(
                "the controller may run in a cloud's control plane, where kubectl cannot see it"
                    .to_owned(),
            ),
            _ => reason_from_hosted_domain(clues),
        }
    }
}

/// The controllers of managed Kubernetes services are closed source, so the catalogue cannot have
/// an entry for each. They are recognised by their domain.
fn reason_from_hosted_domain(clues: &FinalizerClues) -> Option<String> {
    // An entry says itself where the controller runs, unless the object's spec names the
    // controller.
    if clues.entry().is_some() && !clues.is_named_in_spec {
        return None;
    }
    let domain = clues.domain.as_deref()?;
    let hosted = NameList::HostedDomains
        .names()
        .find(|hosted| has_phrase(domain, hosted))?;
    Some(format!(
        "controllers under {hosted} run in the cloud's control plane, where kubectl cannot see \
         them"
    ))
}

/// The grant's subject in words, if it is a user or group that looks like the finalizer's
/// controller.
fn external_controller(scorer: &Scorer<'_>, grant: &Grant) -> Option<String> {
    let Subject::External { name, is_user } = &grant.subject else {
        return None;
    };
    let clues = scorer.clues;
    let resource = scorer.resource();
    // People get rights on a type too, but only a controller needs its status or finalizers.
    let may_write = |subresource| grant.access(resource, subresource, WRITE) == Access::Specific;
    let acts_as_controller = *is_user
        && clues.is_related_to(&resource.group)
        && (may_write("status") || may_write("finalizers"));
    // A person's email address has the company's domain, as the company's finalizers do. So only
    // the part before the `@` is compared.
    let has_controllers_name = clues.is_named_by(name.split('@').next().unwrap_or_default());
    let binding_has_controllers_name = *is_user
        && scorer.query.write_access(grant) == Access::Specific
        && clues.is_named_by(&grant.binding.name);
    let kind = if *is_user { "user" } else { "group" };
    (acts_as_controller || has_controllers_name || binding_has_controllers_name)
        .then(|| format!("the {kind} {name}"))
}

/// What the report can say of the controller when no workload was found for it.
fn background(clues: &FinalizerClues) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(entry) = clues.entry() {
        lines.push(format!(
            "the finalizer is normally removed by {}",
            entry.removed_by
        ));
    }
    if !clues.managers.is_empty() {
        let managers = some_of(clues.manager_names(), 3);
        lines.push(format!(
            "managedFields say that {managers} wrote the finalizer"
        ));
    }
    lines
}
