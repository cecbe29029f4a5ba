//! The search for a controller: from RBAC and Leases to the workloads near them, and only then to all the rest.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::identity::{Identity, Kinship, has_phrase, is_kubernetes_itself};
use super::rbac::{Access, Grant, Rbac, Subject, WRITE};
use super::score::Scorer;
use super::workload::Workload;
use super::{Attribution, Candidate, Controller, lease};
use crate::api::{Depth, Json, Obj, Type};
use crate::catalogue::Runs;
use crate::snapshot::{Filter, Listing, Unseen, View};
use crate::text::some_of;

/// With more namespaces than this to look in, one list of the whole cluster takes fewer requests.
const MOST_NAMESPACES: usize = 2;

pub fn search(view: &View<'_>, everywhere: &Rbac, held: &Obj, identity: Rc<Identity>) -> Attribution {
    let mut search = Search { view, held, unseen: everywhere.unseen.clone() };
    let denied = everywhere.unseen.iter().any(|unseen| matches!(unseen, Unseen::Gap(gap) if gap.is_forbidden()));
    let local = held.namespace().filter(|_| denied).map(|namespace| Rbac::read_in(view, Some(namespace)));
    let rbac = local.as_ref().filter(|local| local.grants.len() > everywhere.grants.len()).unwrap_or(everywhere);
    let mut leases = search.list(Type::LEASE, None);
    leases.retain(|lease| is_tied(&identity, lease));
    let definition = (!held.resource.is_built_in())
        .then(|| {
            view.list_at(Type::CRD, None, Filter::Name(held.resource.qualified().into()), Depth::Metadata).items.pop()
        })
        .flatten();
    let scorer = Scorer {
        view,
        identity: &identity,
        held,
        rbac,
        leases: &leases,
        definition: definition.as_ref(),
        workloads: &[],
    };

    let mut attribution = Attribution {
        controller: Controller::Pending,
        identity: identity.clone(),
        evidence: Vec::new(),
        gaps: Vec::new(),
        rights_are_known: everywhere.unseen.is_empty(),
        looks_like_lock: identity
            .entry()
            .map_or(identity.in_metadata && identity.written_by_hand(), |entry| entry.lock),
    };
    if search.is_pending() {
        return attribution;
    }
    let writers: Vec<&Grant> = rbac
        .grants
        .iter()
        .filter(|grant| grant.reaches(held.namespace()) && scorer.write_access(grant) > Access::None)
        .collect();
    let specific = writers.iter().filter(|grant| scorer.write_access(grant) == Access::Specific);
    let near: BTreeSet<&str> = specific
        .filter_map(|grant| home_of(&grant.subject))
        .chain(leases.iter().filter_map(|lease| lease.namespace()))
        .collect();
    let mut workloads = Vec::new();
    let mut candidates = Vec::new();
    if (1..=MOST_NAMESPACES).contains(&near.len()) {
        workloads = near.into_iter().flat_map(|namespace| search.workloads(Some(namespace))).collect();
        candidates = best(&Scorer { workloads: &workloads, ..scorer });
    }
    if !search.is_pending() && !candidates.iter().any(|candidate| candidate.certain && !candidate.grants.is_empty()) {
        workloads = search.workloads(None);
        if !search.is_pending()
            && best(&Scorer { workloads: &workloads, ..scorer }).iter().all(|candidate| candidate.grants.is_empty())
        {
            workloads.extend(search.bare_pods(&writers, &workloads));
        }
        candidates = best(&Scorer { workloads: &workloads, ..scorer });
    }
    let scorer = Scorer { workloads: &workloads, ..scorer };
    attribution.controller = conclude(&mut search, &scorer, &writers, candidates, &mut attribution.evidence);
    search.unseen.into_iter().for_each(|unseen| attribution.lacking(unseen));
    attribution
}

fn is_tied(identity: &Identity, lease: &Obj) -> bool {
    lease.namespace() != Some("kube-node-lease")
        && !is_kubernetes_itself(&lease.name)
        && (identity.is_named_by(&lease.name)
            || (identity.driver.is_none()
                && identity.telling_managers().any(|(manager, created)| {
                    !created && lease.managed_fields.iter().any(|writer| writer.manager == *manager)
                })))
}

fn home_of(subject: &Subject) -> Option<&str> {
    match subject {
        Subject::Account { namespace, .. } | Subject::AccountsIn(namespace) => Some(namespace),
        Subject::Everyone | Subject::Outsider { .. } => None,
    }
}

fn best(scorer: &Scorer<'_>) -> Vec<Candidate> {
    let weighed: Vec<(i32, Candidate)> =
        scorer.workloads.iter().filter_map(|workload| scorer.weigh(workload)).collect();
    let top = weighed.iter().map(|(points, _)| *points).max();
    weighed.into_iter().filter(|(points, _)| Some(*points) == top).map(|(_, candidate)| candidate).collect()
}

fn conclude(
    search: &mut Search<'_>,
    scorer: &Scorer<'_>,
    writers: &[&Grant],
    candidates: Vec<Candidate>,
    evidence: &mut Vec<String>,
) -> Controller {
    let (identity, now) = (scorer.identity, search.view.now());
    // A Lease that a known workload holds has already been counted for that workload.
    let (lapsed, fresh): (Vec<&Obj>, Vec<&Obj>) = scorer
        .leases
        .iter()
        .filter(|lease| scorer.holder_of(lease).is_none())
        .partition(|lease| lease::has_run_out(lease, now));
    let runs_here = candidates.iter().any(|candidate| candidate.workload.body().number("/spec/replicas") != Some(0));
    if !candidates.is_empty() && (runs_here || fresh.is_empty()) {
        return Controller::Workloads(candidates.into());
    }
    evidence.extend(background(identity));
    if let Some(fresh) = fresh.first() {
        evidence.push(format!("{}, by {}", lease::describe(fresh, now), lease::holder(fresh)));
        return Controller::Outside;
    }
    if let Some(user) = writers.iter().find_map(|grant| tied_outsider(scorer, grant)) {
        return Controller::OutOfSight(format!(
            "{user} may update it and is no ServiceAccount, so it may run outside the cluster"
        ));
    }
    let lapsed = lapsed.into_iter().max_by_key(|lease| lease.body().time("/spec/renewTime"));
    let hosted = match &identity.driver {
        Some(driver) => search
            .is_registered(driver)
            .then(|| format!("the CSI driver {driver} is still registered, and may run in a cloud's control plane")),
        None => identity
            .entry()
            .filter(|entry| entry.runs == Runs::MaybeHosted)
            .map(|_| "it may run in a cloud's control plane, where the API cannot see it".to_owned()),
    };
    match (hosted.or_else(|| hosted_by_domain(identity)), lapsed) {
        (Some(_), Some(lapsed)) => return Controller::LapsedLease(lapsed.clone()),
        (Some(reason), None) => return Controller::OutOfSight(reason),
        (None, _) => evidence.extend(lapsed.map(|lapsed| lease::describe(lapsed, now))),
    }
    if let Some(doubt) = scorer.doubt() {
        return Controller::OutOfSight(doubt);
    }
    Controller::Nobody
}

/// The managed offerings' own controllers are closed source, so no catalogue can list them all.
fn hosted_by_domain(identity: &Identity) -> Option<String> {
    const PROVIDERS: &[&str] = &["eks.amazonaws.com", "gke.io", "kubernetes.azure.com"];
    let domain = identity.domain.as_deref().filter(|_| identity.entry().is_none())?;
    let provider = PROVIDERS.iter().find(|provider| has_phrase(domain, provider))?;
    Some(format!("controllers under {provider} run in the cloud's control plane, where the API cannot see them"))
}

fn tied_outsider(scorer: &Scorer<'_>, grant: &Grant) -> Option<String> {
    let Subject::Outsider { name, is_user } = &grant.subject else { return None };
    let (identity, resource) = (scorer.identity, &scorer.held.resource);
    // People get rights on a type too, but only a controller needs its status or finalizers.
    let acts_as_controller = *is_user
        && identity.kinship(&resource.group) > Kinship::Unrelated
        && ["status", "finalizers"]
            .iter()
            .any(|subresource| grant.access(resource, subresource, WRITE) == Access::Specific);
    // A person's address carries the company's domain, which the company's finalizers do as well.
    let named = identity.is_named_by(name.split('@').next().unwrap_or_default());
    let bound_by_name =
        scorer.write_access(grant) == Access::Specific && *is_user && identity.is_named_by(&grant.binding.name);
    (acts_as_controller || named || bound_by_name)
        .then(|| format!("the {} {name}", if *is_user { "user" } else { "group" }))
}

fn background(identity: &Identity) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(identity.entry().map(|entry| format!("it is normally removed by {}", entry.removed_by)));
    if !identity.managers.is_empty() {
        lines.push(format!(
            "the finalizer was written by {}",
            some_of(identity.managers.iter().map(|(manager, _)| manager), 3)
        ));
    }
    lines
}

struct Search<'a> {
    view: &'a View<'a>,
    held: &'a Obj,
    unseen: Vec<Unseen>,
}

impl Search<'_> {
    fn is_pending(&self) -> bool {
        self.unseen.contains(&Unseen::Pending)
    }

    fn take(&mut self, listing: Listing) -> Vec<Obj> {
        self.unseen.extend(listing.unseen);
        listing.items
    }

    /// Falls back on the held object's namespace for a caller who may not list everywhere.
    fn list(&mut self, kind: Type, namespace: Option<&str>) -> Vec<Obj> {
        let listing = self.view.list(kind, namespace, Filter::All);
        let denied = matches!(&listing.unseen, Some(Unseen::Gap(gap)) if gap.is_forbidden());
        let found = self.take(listing);
        match self.held.namespace().filter(|_| denied && namespace.is_none()) {
            Some(own) => self.list(kind, Some(own)),
            None => found,
        }
    }

    fn workloads(&mut self, namespace: Option<&str>) -> Vec<Workload> {
        Type::WORKLOADS
            .into_iter()
            .flat_map(|kind| self.list(kind, namespace))
            .map(|object| Workload { object })
            .collect()
    }

    /// The Pods of the accounts that may write the object and that no workload uses.
    fn bare_pods(&mut self, writers: &[&Grant], workloads: &[Workload]) -> Vec<Workload> {
        let idle = writers.iter().filter(|grant| {
            !workloads.iter().any(|workload| grant.subject.includes(workload.namespace(), workload.account()))
        });
        let queries: BTreeSet<(&str, Filter)> = idle
            .filter_map(|grant| match &grant.subject {
                Subject::Account { namespace, name } => {
                    Some((namespace.as_str(), Filter::Field("spec.serviceAccountName".into(), name.clone())))
                }
                Subject::AccountsIn(namespace) => Some((namespace.as_str(), Filter::All)),
                Subject::Everyone | Subject::Outsider { .. } => None,
            })
            .collect();
        let pods = queries
            .into_iter()
            .flat_map(|(namespace, filter)| self.take(self.view.list(Type::POD, Some(namespace), filter)));
        pods.filter(|pod| !crate::api::pod::is_finished(pod)).map(|object| Workload { object }).collect()
    }

    fn is_registered(&mut self, driver: &str) -> bool {
        let is_driver = |name: &str| name.replace('.', "-") == driver.replace('.', "-");
        self.list(Type::CSI_DRIVER, None).iter().any(|registered| is_driver(&registered.name))
            || self
                .list(Type::CSI_NODE, None)
                .iter()
                .flat_map(|node| node.body().list("/spec/drivers"))
                .any(|entry| is_driver(entry.text("/name")))
    }
}
