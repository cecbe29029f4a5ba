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
use super::search_results::{SearchResults, WorkloadMatch, is_leaving};
use super::workload::Workload;
use super::{Attribution, conclusion};
use crate::api::{Depth, Name, Obj, Object, Type, pod};
use crate::snapshot::{Filter, Listing, View};

/// With more namespaces than this to look in, one list of the whole cluster takes fewer requests.
const MOST_NAMESPACES: usize = 2;
const ACCOUNT_FIELD: &str = "spec.serviceAccountName";

pub struct ControllerSearch {
    question: ControllerQuery,
    /// The namespaces that cluster-wide grants and Leases point at, up to one too many.
    near: BTreeSet<Name>,
    among_workloads: OnceCell<SearchResults>,
    beyond_workloads: OnceCell<SearchResults>,
    answers: Memo<Option<Name>, Attribution>,
}

impl ControllerSearch {
    pub fn new(question: ControllerQuery) -> Self {
        let of_leases = question
            .leases
            .iter()
            .filter_map(|lease| lease.namespace.clone());
        let near: BTreeSet<Name> = homes(&question, &question.writers)
            .chain(of_leases)
            .collect();
        Self {
            near: near.into_iter().take(MOST_NAMESPACES + 1).collect(),
            among_workloads: OnceCell::new(),
            beyond_workloads: OnceCell::new(),
            answers: Memo::default(),
            question,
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
                .map(|own| self.question.writers_in(Some(own)))
                .unwrap_or_default();
            if namespace.is_some() && local.is_empty() {
                return Attribution::clone(&self.answer(view, index, None));
            }
            let survey = self.survey(view, index, namespace, &local);
            conclusion::draw(
                &self.scorer(view, namespace, &survey.workloads),
                &survey,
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
            question: &self.question,
            identity: &self.question.identity,
            namespace,
            workloads,
        }
    }

    fn survey(
        &self,
        view: &View<'_>,
        index: &ClusterIndex,
        namespace: Option<&str>,
        local: &[Rc<Grant>],
    ) -> SearchResults {
        let question = &self.question;
        let mut survey = SearchResults::lacking(question.unseen.clone());
        if survey.is_pending() {
            return survey;
        }
        let near: BTreeSet<Name> = self
            .near
            .iter()
            .cloned()
            .chain(homes(question, local))
            .collect();
        let near = if near.len() <= MOST_NAMESPACES {
            near
        } else {
            BTreeSet::new()
        };
        let mut nearby = self.survey_of(
            view,
            near.iter()
                .map(|home| index.workloads(view, Some(home)))
                .collect(),
        );
        self.add_local(view, &mut nearby, namespace, local);
        survey.extend(&nearby);
        if survey.is_settled(view) {
            return survey;
        }

        let everywhere = self.among_workloads.get_or_init(|| {
            let all = index.workloads(view, None);
            let own = question
                .within
                .as_deref()
                .filter(|_| is_denied(&all.unseen));
            self.survey_of(
                view,
                [all]
                    .into_iter()
                    .chain(own.map(|own| index.workloads(view, Some(own))))
                    .collect(),
            )
        });
        // What was read nearby is part of the whole, unless the whole could not be read.
        if everywhere.unseen.is_empty() {
            survey = SearchResults::lacking(question.unseen.clone());
        }
        survey.extend(everywhere);
        self.add_local(view, &mut survey, namespace, local);
        if survey.is_settled(view) {
            return survey;
        }

        survey.extend(self.beyond_workloads.get_or_init(|| {
            let mut beyond = self.survey_of_accounts(view, everywhere, None, &question.writers);
            self.add_pods(
                view,
                &mut beyond,
                None,
                [mirror_pods(view)].into_iter().collect(),
            );
            beyond
        }));
        let own = self.survey_of_accounts(view, &survey, namespace, local);
        survey.extend(&own);
        survey
    }

    /// Judges workloads by their cluster-wide rights alone.
    fn survey_of(&self, view: &View<'_>, lists: Vec<Rc<Workloads>>) -> SearchResults {
        let mut survey = SearchResults::default();
        lists.iter().for_each(|list| survey.include(list));
        let concerned = lists
            .iter()
            .flat_map(|list| &list.all)
            .filter(|workload| self.question.may_concern(workload));
        survey.judge(&self.scorer(view, None, &lists), concerned);
        survey
    }

    /// Judges anew the workloads to which the namespace's own bindings apply.
    fn add_local(
        &self,
        view: &View<'_>,
        survey: &mut SearchResults,
        namespace: Option<&str>,
        local: &[Rc<Grant>],
    ) {
        let lists = survey.workloads.clone();
        let bound = local.iter().flat_map(|grant| {
            lists
                .iter()
                .flat_map(|list| list.running_as(&grant.subject))
        });
        survey.judge(&self.scorer(view, namespace, &lists), bound);
    }

    fn add_pods(
        &self,
        view: &View<'_>,
        survey: &mut SearchResults,
        namespace: Option<&str>,
        pods: Workloads,
    ) {
        let pods = Rc::new(pods);
        survey.include(&pods);
        let lists = survey.workloads.clone();
        survey.judge(&self.scorer(view, namespace, &lists), &pods.all);
    }

    /// Looks for who else uses the accounts of these grants: Pods of no known workload, or
    /// something out of sight.
    fn survey_of_accounts(
        &self,
        view: &View<'_>,
        known: &SearchResults,
        namespace: Option<&str>,
        grants: &[Rc<Grant>],
    ) -> SearchResults {
        let mut survey = SearchResults::default();
        survey.workloads.clone_from(&known.workloads);
        let mut seen = HashSet::default();
        let subjects = grants
            .iter()
            .map(|grant| &grant.subject)
            .filter(|subject| seen.insert(*subject));
        let pods = subjects
            .map(|subject| other_pods(view, known, subject, namespace.is_some()))
            .collect();
        self.add_pods(view, &mut survey, namespace, pods);
        // Only complete lists show that nothing uses an account.
        if known.unseen.is_empty() && survey.unseen.is_empty() {
            let specific = grants
                .iter()
                .filter(|grant| self.question.write_access(grant) == Access::Specific);
            specific.for_each(|grant| self.add_trace(view, &mut survey, namespace, &grant.subject));
        }
        survey
    }

    fn add_trace(
        &self,
        view: &View<'_>,
        survey: &mut SearchResults,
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
        if survey
            .running_as(subject)
            .any(|user| user.deletion.is_none())
        {
            return;
        }
        let account = Workload::new(Object::named(resource, Some(home), name).into());
        if self
            .scorer(view, namespace, &survey.workloads)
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
        survey.unseen.extend(found.unseen);
        for account in found
            .items
            .into_iter()
            .filter(|account| !is_leaving(view, account))
        {
            survey.standings.insert(account, WorkloadMatch::Trace);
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
fn homes(question: &ControllerQuery, grants: &[Rc<Grant>]) -> impl Iterator<Item = Name> {
    let specific = grants
        .iter()
        .filter(|grant| question.write_access(grant) == Access::Specific);
    specific.filter_map(|grant| match &grant.subject {
        Subject::Account { namespace, .. } | Subject::AccountsIn(namespace) => {
            Some(namespace.clone())
        }
        Subject::Everyone | Subject::Outsider { .. } => None,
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
