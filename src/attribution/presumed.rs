//! The controller of a finalizer that a manifest is presumed to get.
//!
//! A manifest has no field managers, and no Lease is held beside it. So it goes by RBAC: a workload
//! that may update Databases may put a finalizer on one. The usual search only chooses among
//! several such workloads, and recognises those that the catalogue names. Where a chart leaves
//! its RBAC to an administrator, a name such as `database-operator` has to do.

use std::rc::Rc;

use super::rbac::{Access, Grant, WRITE};
use super::workload::Workload;
use super::{Attribution, Attributions, Candidate, Controller, FinalizerClues};
use crate::api::{Obj, Type};
use crate::catalogue;
use crate::snapshot::View;

impl Attributions {
    /// `start` is how the presumed finalizer's name begins.
    pub(super) fn of_presumed(&self, view: &View<'_>, held: &Obj, start: &str) -> Attribution {
        let key = (held.resource.clone(), held.namespace.clone(), start.into());
        let known = self.presumed.get(key, || {
            let clues = FinalizerClues::new(held, start, catalogue::find(start, &held.resource));
            // With one such workload there is nothing for the usual search to choose among.
            if let [(Access::Specific, only)] = self.writers(view, held).as_slice() {
                return Attribution::of_only(only.clone(), clues);
            }
            let mut attribution = self.of_clues(view, held, clues, None);
            self.by_rights(view, held, &mut attribution);
            attribution
        });
        Attribution::clone(&known)
    }

    /// Replaces the controller that the usual search has found for a manifest.
    pub(super) fn by_rights(&self, view: &View<'_>, held: &Obj, found: &mut Attribution) {
        let named: &[Candidate] = match &found.controller {
            Controller::Workloads(candidates) => candidates,
            _ => &[],
        };
        let is_named = |workload: &Obj| named.iter().any(|it| it.workload == *workload);
        // Being cluster-admin singles a workload out only if the type is its own.
        let has_crd = || {
            let crd = view.get(Type::CRD, None, &held.resource.qualified());
            crd.is_ok_and(|crd| crd.is_some())
        };
        let writers = self.writers(view, held);
        let with_access = |wanted: Access| -> Vec<Candidate> {
            let fitting = writers.iter().filter(|(access, _)| *access == wanted);
            fitting.map(|(_, writer)| writer.clone()).collect()
        };
        // If the files have a workload's RBAC, they would show a right to update a custom type.
        let has_rbac = |workload: &Obj| self.account_of(view, workload).grants().next().is_some();
        let is_catalogued = |candidate: &&Candidate| {
            let workload = Workload::new(candidate.workload.clone());
            let mut names = found.clues.known_workloads().iter();
            names.any(|name| workload.is_called(name))
                && (held.resource.is_built_in() || !has_rbac(&candidate.workload))
        };
        let kind = held.resource.kind.to_lowercase();
        let is_named_after_the_type = |workload: &&Rc<Workload>| {
            let mut names = found.clues.project_names().chain([kind.as_str()]);
            workload.is_named_like_controller()
                && names.any(|name| workload.is_called(name))
                && !has_rbac(&workload.object)
        };

        let both = writers.iter().map(|(_, writer)| writer);
        let mut chosen: Vec<Candidate> =
            both.filter(|it| is_named(&it.workload)).cloned().collect();
        if chosen.is_empty() {
            chosen = with_access(Access::Specific);
        }
        if chosen.is_empty() {
            chosen = named.iter().filter(is_catalogued).cloned().collect();
        }
        if chosen.is_empty() && has_crd() {
            chosen = with_access(Access::Blanket);
            if chosen.is_empty() {
                let workloads = self.index.workloads(view, None);
                let namesakes = workloads.all.iter().filter(is_named_after_the_type);
                chosen = namesakes.map(|it| as_namesake(it, held)).collect();
            }
        }
        found.controller = if chosen.is_empty() {
            Controller::OutOfSight("no workload in the files may update its type".to_owned())
        } else {
            found.evidence = Rc::default();
            Controller::Workloads(chosen.into())
        };
    }

    /// The workloads that may update this custom resource, each with its best access. Most
    /// applications may update some built-in type, so that says nothing.
    fn writers(&self, view: &View<'_>, held: &Obj) -> Rc<Vec<(Access, Candidate)>> {
        let resource = &held.resource;
        let (rbac, workloads) = (
            self.index.rbac(view, None),
            self.index.workloads(view, None),
        );
        let allowing = |namespace: Option<&str>| -> Vec<(Access, Rc<Grant>)> {
            let grants = rbac
                .bound_in(namespace)
                .iter()
                .filter(|_| !resource.is_built_in());
            let graded = grants.map(|grant| (grant.access(resource, "", WRITE), grant.clone()));
            graded
                .filter(|(access, _)| *access > Access::None)
                .collect()
        };
        let everywhere = self
            .cluster_wide_writes
            .get(resource.clone(), || allowing(None));
        self.known_writers
            .get((resource.clone(), held.namespace.clone()), || {
                let local = held.namespace().map(|namespace| allowing(Some(namespace)));
                let mut writers = std::collections::BTreeMap::new();
                for (access, grant) in everywhere.iter().chain(local.iter().flatten()) {
                    for workload in workloads.running_as(&grant.subject) {
                        let (best, writer) = writers
                            .entry(workload.object.clone())
                            .or_insert_with(|| (*access, as_writer(workload, held)));
                        *best = (*access).max(*best);
                        writer
                            .grants
                            .push((grant.binding.clone(), grant.role.clone()));
                    }
                }
                writers.into_values().collect()
            })
    }
}

impl Attribution {
    fn of_only(candidate: Candidate, clues: FinalizerClues) -> Self {
        Self {
            controller: Controller::Workloads([candidate].into()),
            clues: clues.into(),
            evidence: Rc::default(),
            gaps: Rc::default(),
            rights_are_known: false,
            looks_like_lock: false,
            possible_controllers: Rc::default(),
            sign_of_life: None,
            may_be_hosted: false,
            lapsed_lease: None,
            copies: None,
        }
    }
}

fn as_writer(workload: &Workload, held: &Obj) -> Candidate {
    let (account, types) = (workload.account(), held.resource.qualified());
    Candidate {
        workload: workload.object.clone(),
        account: account.into(),
        grants: Vec::new(),
        leases: Vec::new(),
        evidence: vec![format!("its ServiceAccount {account} may update {types}")],
        certain: false,
    }
}

fn as_namesake(workload: &Workload, held: &Obj) -> Candidate {
    let types = held.resource.qualified();
    let evidence = format!("it is named like the controller of {types}, and its RBAC is elsewhere");
    Candidate {
        evidence: vec![evidence],
        ..as_writer(workload, held)
    }
}
