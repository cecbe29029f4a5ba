//! The search for a controller, in widening steps: the namespaces that RBAC and Leases point at,
//! then all workloads, then Pods and idle ServiceAccounts. It stops at the first step that finds a
//! certain match.
//!
//! Each step is made once for the whole cluster. A namespace adds only what its own RoleBindings
//! change.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use super::index::{ClusterIndex, Memo, Workloads, is_denied};
use super::query::ControllerQuery;
use super::rbac::{Access, Grant, Subject};
use super::score::Scorer;
use super::search_results::{SearchResults, WorkloadMatch, is_being_deleted};
use super::workload::Workload;
use super::{Attribution, conclusion};
use crate::api::{Depth, Name, Obj, Object, Type, pod};
use crate::snapshot::{Filter, Listing, View};

/// With more namespaces than this to look in, one list of the whole cluster takes fewer requests.
const MAX_NAMESPACES: usize = 2;
const ACCOUNT_FIELD: &str = "spec.serviceAccountName";

pub struct ControllerSearch {
    query: ControllerQuery,
    /// The namespaces that cluster-wide grants and Leases point at, up to one too many.
    near: BTreeSet<Name>,
    among_workloads: OnceCell<SearchResults>,
    beyond_workloads: OnceCell<SearchResults>,
    answers: Memo<Option<Name>, Attribution>,
}

impl ControllerSearch {
    pub fn new(query: ControllerQuery) -> Self {
        let of_leases = query
            .leases
            .iter()
            .filter_map(|lease| lease.namespace.clone());
        let near: BTreeSet<Name> = account_namespaces(&query, &query.writers)
            .chain(of_leases)
            .collect();
        Self {
            near: near.into_iter().take(MAX_NAMESPACES + 1).collect(),
            among_workloads: OnceCell::new(),
            beyond_workloads: OnceCell::new(),
            answers: Memo::default(),
            query,
        }
    }

    pub fn answer(
        &self,
        view: &View<'_>,
        index: &ClusterIndex,
        namespace: Option<&str>,
    ) -> Rc<Attribution> {
        self.answers.get(namespace.map(Name::from), || {
            let local = namespace
                .map(|own| self.query.writers_in(Some(own)))
                .unwrap_or_default();
            if namespace.is_some() && local.is_empty() {
                return Attribution::clone(&self.answer(view, index, None));
            }
            let results = self.search(view, index, namespace, &local);
            conclusion::conclude(
                &self.scorer(view, namespace, &results.workloads),
                &results,
                &local,
            )
        })
    }

    fn scorer<'a>(
        &'a self,
        view: &'a View<'a>,
        namespace: Option<&'a str>,
        workloads: &'a [Rc<Workloads>],
    ) -> Scorer<'a> {
        Scorer {
            view,
            query: &self.query,
            clues: &self.query.clues,
            namespace,
            workloads,
        }
    }

    fn search(
        &self,
        view: &View<'_>,
        index: &ClusterIndex,
        namespace: Option<&str>,
        local: &[Rc<Grant>],
    ) -> SearchResults {
        let query = &self.query;
        let mut results = SearchResults::with_gaps(query.unseen.clone());
        if results.is_pending() {
            return results;
        }
        let near: BTreeSet<Name> = self
            .near
            .iter()
            .cloned()
            .chain(account_namespaces(query, local))
            .collect();
        let near = if near.len() <= MAX_NAMESPACES {
            near
        } else {
            BTreeSet::new()
        };
        let mut nearby = self.judge_workloads(
            view,
            near.iter()
                .map(|home| index.workloads(view, Some(home)))
                .collect(),
        );
        self.add_local(view, &mut nearby, namespace, local);
        results.extend(&nearby);
        if results.is_settled(view) {
            return results;
        }

        let everywhere = self.among_workloads.get_or_init(|| {
            let all = index.workloads(view, None);
            let own = query
                .only_namespace
                .as_deref()
                .filter(|_| is_denied(&all.unseen));
            self.judge_workloads(
                view,
                [all]
                    .into_iter()
                    .chain(own.map(|own| index.workloads(view, Some(own))))
                    .collect(),
            )
        });
        // What was read nearby is part of the whole, unless the whole could not be read.
        if everywhere.unseen.is_empty() {
            results = SearchResults::with_gaps(query.unseen.clone());
        }
        results.extend(everywhere);
        self.add_local(view, &mut results, namespace, local);
        if results.is_settled(view) {
            return results;
        }

        results.extend(self.beyond_workloads.get_or_init(|| {
            let mut beyond = self.search_accounts(view, everywhere, None, &query.writers);
            self.add_pods(
                view,
                &mut beyond,
                None,
                [mirror_pods(view)].into_iter().collect(),
            );
            beyond
        }));
        let own = self.search_accounts(view, &results, namespace, local);
        results.extend(&own);
        results
    }

    /// Judges workloads by their cluster-wide rights alone.
    fn judge_workloads(&self, view: &View<'_>, lists: Vec<Rc<Workloads>>) -> SearchResults {
        let mut results = SearchResults::default();
        lists.iter().for_each(|list| results.include(list));
        let concerned = lists
            .iter()
            .flat_map(|list| &list.all)
            .filter(|workload| self.query.may_concern(workload));
        results.judge(&self.scorer(view, None, &lists), concerned);
        results
    }

    /// Judges anew the workloads to which the namespace's own bindings apply.
    fn add_local(
        &self,
        view: &View<'_>,
        results: &mut SearchResults,
        namespace: Option<&str>,
        local: &[Rc<Grant>],
    ) {
        let lists = results.workloads.clone();
        let bound = local.iter().flat_map(|grant| {
            lists
                .iter()
                .flat_map(|list| list.running_as(&grant.subject))
        });
        results.judge(&self.scorer(view, namespace, &lists), bound);
    }

    fn add_pods(
        &self,
        view: &View<'_>,
        results: &mut SearchResults,
        namespace: Option<&str>,
        pods: Workloads,
    ) {
        let pods = Rc::new(pods);
        results.include(&pods);
        let lists = results.workloads.clone();
        results.judge(&self.scorer(view, namespace, &lists), &pods.all);
    }

    /// Looks for who else uses the accounts of these grants: Pods of no known workload, or
    /// something out of sight.
    fn search_accounts(
        &self,
        view: &View<'_>,
        known: &SearchResults,
        namespace: Option<&str>,
        grants: &[Rc<Grant>],
    ) -> SearchResults {
        let mut results = SearchResults::default();
        results.workloads.clone_from(&known.workloads);
        let mut seen = HashSet::default();
        let subjects = grants
            .iter()
            .map(|grant| &grant.subject)
            .filter(|subject| seen.insert(*subject));
        let pods = subjects
            .map(|subject| other_pods(view, known, subject, namespace.is_some()))
            .collect();
        self.add_pods(view, &mut results, namespace, pods);
        // Only complete lists show that nothing uses an account.
        if known.unseen.is_empty() && results.unseen.is_empty() {
            let specific = grants
                .iter()
                .filter(|grant| self.query.write_access(grant) == Access::Specific);
            specific.for_each(|grant| {
                self.add_unused_account(view, &mut results, namespace, &grant.subject)
            });
        }
        results
    }

    fn add_unused_account(
        &self,
        view: &View<'_>,
        results: &mut SearchResults,
        namespace: Option<&str>,
        subject: &Subject,
    ) {
        let (
            Subject::Account {
                namespace: home,
                name,
            },
            Some(resource),
        ) = (subject, view.discovery().find(Type::SERVICE_ACCOUNT))
        else {
            return;
        };
        if results
            .running_as(subject)
            .any(|user| user.deletion.is_none())
        {
            return;
        }
        let account = Workload::new(Object::named(resource, Some(home), name).into());
        if self
            .scorer(view, namespace, &results.workloads)
            .judge(&Rc::new(account))
            .is_none()
        {
            return;
        }
        let found = view.list_at(
            Type::SERVICE_ACCOUNT,
            Some(home),
            Filter::Name(name.clone()),
            Depth::Metadata,
        );
        results.unseen.extend(found.unseen);
        for account in found
            .items
            .into_iter()
            .filter(|account| !is_being_deleted(view, account))
        {
            results
                .matches
                .insert(account, WorkloadMatch::UnusedAccount);
        }
    }
}

/// Admission gives a ServiceAccount to every Pod but a mirror Pod. The search may come from a
/// cache, so each is read again.
fn mirror_pods(view: &View<'_>) -> Listing {
    let Listing { items, mut unseen } = view.list(
        Type::POD,
        None,
        Filter::Field(ACCOUNT_FIELD.into(), Name::default()),
    );
    let mirrors = items.into_iter().filter(Workload::is_third_party_mirror);
    let items = mirrors
        .filter_map(|pod| view.whole(&pod).map_err(|why| unseen = Some(why)).ok())
        .collect();
    Listing { items, unseen }
}

/// The namespaces of the accounts to which a specific right is granted.
fn account_namespaces(query: &ControllerQuery, grants: &[Rc<Grant>]) -> impl Iterator<Item = Name> {
    let specific = grants
        .iter()
        .filter(|grant| query.write_access(grant) == Access::Specific);
    specific.filter_map(|grant| match &grant.subject {
        Subject::Account { namespace, .. } | Subject::AccountsIn(namespace) => {
            Some(namespace.clone())
        }
        Subject::Everyone | Subject::External { .. } => None,
    })
}

/// The running Pods of a subject that belong to none of the known workloads.
fn other_pods(
    view: &View<'_>,
    known: &SearchResults,
    subject: &Subject,
    is_local: bool,
) -> Listing {
    let users: Vec<&Obj> = known.running_as(subject).collect();
    let (home, account) = match subject {
        // An account that was made for one workload is not shared with strangers, as `default` is.
        Subject::Account { namespace, name } if users.is_empty() || name == "default" => {
            (namespace, Some(name))
        }
        Subject::AccountsIn(namespace) => (namespace, None),
        _ => return Listing::default(),
    };
    // The view merges the plain lists of many namespaces into one request, but not the lists by
    // field.
    let by_field = account
        .filter(|_| !is_local)
        .map(|name| Filter::Field(ACCOUNT_FIELD.into(), name.clone()));
    let mut pods = view.list(Type::POD, Some(home), by_field.unwrap_or(Filter::All));
    let names: HashSet<&str> = users.iter().map(|user| user.name.as_str()).collect();
    let is_known = |owner: &str| {
        names.contains(owner)
            || owner
                .rsplit_once('-')
                .is_some_and(|(stem, _)| names.contains(stem))
    };
    pods.items.retain(|found| {
        account.is_none_or(|name| name == Workload::account_of(found))
            && !pod::is_finished(found)
            && !found
                .controller()
                .is_some_and(|owner| is_known(&owner.name))
    });
    pods
}
