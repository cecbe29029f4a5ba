//! The search for a controller. It widens in three steps, and stops at the first that finds a
//! certain match, so that the usual case costs few requests:
//!
//! 1. The workloads in the namespaces that RBAC and Leases point at. If only a ServiceAccount in
//!    `acme-system` has a rule for Databases, that is the one namespace to list.
//! 2. The workloads of the whole cluster.
//! 3. Pods that belong to no known workload, mirror Pods, and ServiceAccounts that nothing uses.
//!
//! Steps 2 and 3 are made once for the whole cluster. For a held object's namespace, only the
//! workloads to which that namespace's RoleBindings apply are judged again. Such bindings are
//! called *local* here.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use super::index::{ClusterIndex, Memo, Workloads, is_denied};
use super::lost_rights::is_role_of;
use super::query::ControllerQuery;
use super::rbac::{Access, Grant, Subject};
use super::score::Scorer;
use super::search_results::{SearchResults, WorkloadMatch, is_being_deleted};
use super::workload::Workload;
use super::{Attribution, conclusion};
use crate::api::{Depth, Name, Obj, Object, Type, pod};
use crate::snapshot::{Filter, Listing, View};

/// With more likely namespaces than this, one list of the whole cluster takes fewer requests.
const MAX_NAMESPACES: usize = 2;
const ACCOUNT_FIELD: &str = "spec.serviceAccountName";

/// The search for one finalizer's controller, with the steps that have been made so far.
pub struct ControllerSearch {
    query: ControllerQuery,
    /// The namespaces that cluster-wide grants and Leases point at. At most one more than
    /// `MAX_NAMESPACES` is kept, which is enough to tell that there are too many.
    likely_namespaces: BTreeSet<Name>,
    /// The results of step 2, by cluster-wide grants.
    among_workloads: OnceCell<SearchResults>,
    /// The results of step 3, by cluster-wide grants.
    beyond_workloads: OnceCell<SearchResults>,
    /// By the held object's namespace.
    answers: Memo<Option<Name>, Attribution>,
}

impl ControllerSearch {
    pub fn new(query: ControllerQuery) -> Self {
        let of_leases = query
            .leases
            .iter()
            .filter_map(|lease| lease.namespace.clone());
        let likely: BTreeSet<Name> = account_namespaces(&query, &query.writers)
            .chain(of_leases)
            .collect();
        Self {
            likely_namespaces: likely.into_iter().take(MAX_NAMESPACES + 1).collect(),
            among_workloads: OnceCell::new(),
            beyond_workloads: OnceCell::new(),
            answers: Memo::default(),
            query,
        }
    }

    /// The attribution for held objects in this namespace. All namespaces without local grants or
    /// unbound Roles share one answer.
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
            let has_roles = !self.query.unbound_roles_in(namespace).is_empty();
            if namespace.is_some() && local.is_empty() && !has_roles {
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
            has_namesake: OnceCell::new(),
            namespace,
            workloads,
        }
    }

    /// Takes the three steps for held objects in one namespace, whose own grants are `local`.
    fn search(
        &self,
        view: &View<'_>,
        index: &ClusterIndex,
        namespace: Option<&str>,
        local: &[Rc<Grant>],
    ) -> SearchResults {
        let fresh_results = || SearchResults::with_gaps(self.query.unseen.clone());
        let mut results = fresh_results();
        if results.is_pending() {
            return results;
        }

        let mut nearby = self.search_likely_namespaces(view, index, local);
        self.apply_local_grants(view, &mut nearby, namespace, local);
        results.extend(&nearby);
        if results.is_settled(view) {
            return results;
        }

        // If neither RBAC nor a Lease points anywhere, step 2 will hardly find the controller. So
        // the slowest read of step 3 is sent along with it.
        if self.likely_namespaces.is_empty() && local.is_empty() {
            view.read_ahead(Type::POD, without_account());
        }
        let everywhere = self
            .among_workloads
            .get_or_init(|| self.search_all_workloads(view, index));
        // A complete list of the cluster's workloads replaces those of single namespaces.
        if everywhere.unseen.is_empty() {
            results = fresh_results();
        }
        results.extend(everywhere);
        self.apply_local_grants(view, &mut results, namespace, local);
        if results.is_settled(view) {
            return results;
        }

        results.extend(
            self.beyond_workloads
                .get_or_init(|| self.search_beyond_workloads(view, everywhere)),
        );
        let of_local_accounts = self.search_accounts(view, &results, namespace, local);
        results.extend(&of_local_accounts);
        results
    }

    /// Step 1. It is skipped if too many namespaces are likely.
    fn search_likely_namespaces(
        &self,
        view: &View<'_>,
        index: &ClusterIndex,
        local: &[Rc<Grant>],
    ) -> SearchResults {
        let mut namespaces = self.likely_namespaces.clone();
        namespaces.extend(account_namespaces(&self.query, local));
        if namespaces.len() > MAX_NAMESPACES {
            return SearchResults::default();
        }
        let lists = namespaces
            .iter()
            .map(|namespace| index.workloads(view, Some(namespace)));
        self.judge_workloads(view, lists.collect())
    }

    /// Step 2. A user who may not list workloads everywhere may still list those in the held
    /// object's namespace.
    fn search_all_workloads(&self, view: &View<'_>, index: &ClusterIndex) -> SearchResults {
        let all = index.workloads(view, None);
        let is_forbidden = is_denied(&all.unseen);
        let mut lists = vec![all];
        if is_forbidden && let Some(namespace) = self.query.only_namespace.as_deref() {
            lists.push(index.workloads(view, Some(namespace)));
        }
        self.judge_workloads(view, lists)
    }

    /// Step 3, for cluster-wide grants.
    fn search_beyond_workloads(&self, view: &View<'_>, known: &SearchResults) -> SearchResults {
        let mut results = self.search_accounts(view, known, None, &self.query.writers);
        let mirrors = Workloads::from_iter([mirror_pods(view)]);
        self.add_pods(view, &mut results, None, mirrors);
        results
    }

    /// Judges workloads by their cluster-wide rights alone.
    fn judge_workloads(&self, view: &View<'_>, lists: Vec<Rc<Workloads>>) -> SearchResults {
        let mut results = SearchResults::default();
        for list in &lists {
            results.include(list);
        }
        let concerned = lists
            .iter()
            .flat_map(|list| &list.all)
            .filter(|workload| self.query.may_concern(workload));
        results.judge(&self.scorer(view, None, &lists), concerned);
        results
    }

    /// Judges again the workloads to which the namespace's own RoleBindings apply, and those that
    /// have an unbound Role there.
    fn apply_local_grants(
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
        let mut unbound = Vec::new();
        let roles = self.query.unbound_roles_in(namespace);
        if namespace.is_some() && !roles.is_empty() {
            let has_role = |one: &Workload| roles.iter().any(|role| is_role_of(role, one));
            // A Role belongs to the copy beside it, if there is one. That spares each namespace a
            // look at all the other copies.
            for is_beside in [true, false] {
                let matched = results
                    .matches
                    .keys()
                    .filter(|workload| (workload.namespace() == namespace) == is_beside);
                unbound.extend(
                    matched
                        .cloned()
                        .map(Workload::new)
                        .filter(has_role)
                        .map(Rc::new),
                );
                if !unbound.is_empty() {
                    break;
                }
            }
        }
        results.judge(&self.scorer(view, namespace, &lists), bound.chain(&unbound));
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

    /// Looks for what else uses the ServiceAccounts of these grants: Pods that belong to no known
    /// workload, or else something that the API does not show.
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
            for grant in specific {
                self.add_unused_account(view, &mut results, namespace, &grant.subject);
            }
        }
        results
    }

    /// Records a ServiceAccount that fits the controller and that no workload uses. A controller
    /// outside the cluster may use it, or one that is about to be reinstalled.
    fn add_unused_account(
        &self,
        view: &View<'_>,
        results: &mut SearchResults,
        namespace: Option<&str>,
        subject: &Subject,
    ) {
        let Subject::Account {
            namespace: account_namespace,
            name,
        } = subject
        else {
            return;
        };
        let Some(resource) = view.discovery().find(Type::SERVICE_ACCOUNT) else {
            return;
        };
        if results
            .running_as(subject)
            .any(|user| user.deletion.is_none())
        {
            return;
        }
        // Judge the account by its name and rights first, so that only one that fits is read.
        let account = Workload::new(Object::named(resource, Some(account_namespace), name).into());
        let scorer = self.scorer(view, namespace, &results.workloads);
        if scorer.judge(&Rc::new(account)).is_none() {
            return;
        }
        let found = view.list_at(
            Type::SERVICE_ACCOUNT,
            Some(account_namespace),
            Filter::Name(name.clone()),
            Depth::Metadata,
        );
        results.unseen.extend(found.unseen);
        for account in found.items {
            if !is_being_deleted(view, &account) {
                results
                    .matches
                    .insert(account, WorkloadMatch::UnusedAccount);
            }
        }
    }
}

/// Notes what any search reads first, and its slowest read.
pub fn read_ahead(view: &View<'_>) {
    for kind in [
        Type::CLUSTER_ROLE,
        Type::CLUSTER_ROLE_BINDING,
        Type::ROLE,
        Type::ROLE_BINDING,
        Type::LEASE,
    ] {
        view.read_ahead(kind, Filter::All);
    }
    view.read_ahead(Type::POD, without_account());
}

fn without_account() -> Filter {
    Filter::Field(ACCOUNT_FIELD.into(), Name::default())
}

/// The mirror Pods of third parties' static Pods. Admission gives a ServiceAccount to every Pod but
/// a mirror Pod, so a field selector finds them. That list may come from the API server's cache, so
/// each Pod is read again.
fn mirror_pods(view: &View<'_>) -> Listing {
    let mut pods = view.list(Type::POD, None, without_account());
    let listed = std::mem::take(&mut pods.items);
    for pod in listed.into_iter().filter(Workload::is_third_party_mirror) {
        match view.whole(&pod) {
            Ok(whole) => pods.items.push(whole),
            Err(reason) => pods.unseen = Some(reason),
        }
    }
    pods
}

/// The namespaces of the ServiceAccounts that these grants specifically allow to update the held
/// object.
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

/// The unfinished Pods that run as this subject, and belong to none of the known workloads.
fn other_pods(
    view: &View<'_>,
    known: &SearchResults,
    subject: &Subject,
    is_local_grant: bool,
) -> Listing {
    let users: Vec<&Obj> = known.running_as(subject).collect();
    let (namespace, account) = match subject {
        // An account that a known workload uses is assumed to be that workload's alone. Only
        // `default` is shared by unrelated Pods.
        Subject::Account { namespace, name } if users.is_empty() || name == "default" => {
            (namespace, Some(name))
        }
        Subject::AccountsIn(namespace) => (namespace, None),
        _ => return Listing::default(),
    };
    // Local grants can point at many namespaces. The view merges plain lists of many namespaces
    // into one request, but not lists with a field selector.
    let by_field = account
        .filter(|_| !is_local_grant)
        .map(|name| Filter::Field(ACCOUNT_FIELD.into(), name.clone()));
    let mut pods = view.list(Type::POD, Some(namespace), by_field.unwrap_or(Filter::All));
    let names: HashSet<&str> = users.iter().map(|user| user.name.as_str()).collect();
    // A Deployment's Pod is owned by a ReplicaSet, whose name has one more part.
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
