//! Sorts all workloads of the cluster into installations.
//!
//! Workloads are one installation if one Helm release or one of OLM's ClusterServiceVersions has
//! them. Others must be in one namespace, and share a label that names their product, or a
//! ServiceAccount. Where that is not enough to be sure they stay apart, which only leaves more.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::unionfind::UnionFind;

use super::access::is_kubernetes_own;
use super::identity::{
    self, INSTANCE, OwnLabel, PART_OF, is_a_controllers_name, is_copy, telling_words,
};
use super::naming;
use crate::analysis::{ReleaseName, Request};
use crate::api::release::{self, ReleaseRecord};
use crate::api::{Json, Name, Obj, Type};
use crate::attribution::AccountRights;
use crate::model::{Context, Scope};
use crate::snapshot::{Filter, Gap, NotAvailable, Source};

pub const CLUSTER_SERVICE_VERSION: &str = "ClusterServiceVersion";

/// The workloads of one installation.
#[derive(Default)]
pub struct WorkloadGroup<'c> {
    /// Empty only for a Helm release.
    pub workloads: Vec<Obj>,
    pub release: Option<ReleaseName>,
    /// The release's record, if it was read.
    pub record: Option<&'c ReleaseRecord>,
    pub labels: BTreeSet<OwnLabel>,
    /// The rights of each workload.
    pub rights: Vec<AccountRights>,
    /// The API groups in which a rule lets it update something. `*` stands for itself.
    written_groups: BTreeSet<String>,
    /// Whether a `helm uninstall` of it has begun, and not finished.
    pub is_uninstalling: bool,
}

/// All installations in the cluster.
pub struct Census<'c> {
    pub context: &'c Context<'c>,
    pub groups: Vec<WorkloadGroup<'c>>,
    /// The lists that could not be read.
    pub gaps: BTreeSet<Gap>,
    /// The Helm records that could not be read, and whose chart may have the name that is sought.
    pub unread_records: BTreeSet<Gap>,
}

impl WorkloadGroup<'_> {
    /// Whether some workload has an RBAC binding. A controller needs one.
    pub fn has_rights(&self) -> bool {
        self.rights
            .iter()
            .any(|rights| rights.grants().next().is_some())
    }

    /// Whether some controller has created it, as an operator creates a database's StatefulSet.
    pub fn is_operand(&self) -> bool {
        self.groups_of_owners().next().is_some()
    }

    /// The API groups of the objects that it was created for.
    fn groups_of_owners(&self) -> impl Iterator<Item = &str> {
        let owners = self.workloads.iter().flat_map(|it| it.owners.iter());
        owners
            .filter(|owner| owner.kind != CLUSTER_SERVICE_VERSION)
            .map(|owner| {
                owner
                    .api_version
                    .rsplit_once('/')
                    .map_or("", |(group, _)| group)
            })
    }

    pub fn is_in(&self, namespace: &str) -> bool {
        self.workloads
            .iter()
            .any(|workload| workload.namespace() == Some(namespace))
            || self
                .release
                .iter()
                .any(|release| release.namespace.as_deref() == Some(namespace))
    }

    pub fn has_copy_of(&self, other: &Self) -> bool {
        self.workloads
            .iter()
            .any(|own| other.workloads.iter().any(|theirs| is_copy(own, theirs)))
    }
}

impl<'c> Census<'c> {
    /// `sought` is the name of the operator, which decides which Helm records are worth reading.
    pub fn take(context: &'c Context<'c>, request: &Request, sought: &str) -> Self {
        let mut census = Self {
            context,
            groups: Vec::new(),
            gaps: BTreeSet::new(),
            unread_records: BTreeSet::new(),
        };
        if !context.sweep(&Scope::Everywhere).gaps.is_empty()
            && let Some(namespace) = &request.namespace
        {
            context.sweep(&Scope::Namespace(namespace.clone()));
        }
        let mut workloads = Vec::new();
        for kind in Type::WORKLOADS.into_iter().chain([Type::CRON_JOB]) {
            let mut listing = context.view.list(kind, None, Filter::All);
            if let Some(NotAvailable::Gap(gap)) = listing.unseen {
                census.gaps.insert(as_reported(context, gap));
                let namespace = request.namespace.as_deref();
                listing = context.view.list(kind, namespace, Filter::All);
            }
            workloads.extend(listing.items);
        }
        workloads.sort();
        workloads.dedup();

        let mut by_release: BTreeMap<ReleaseName, Vec<Obj>> = BTreeMap::new();
        let mut by_namespace: BTreeMap<Option<Name>, Vec<Obj>> = BTreeMap::new();
        for workload in workloads {
            match release_of(&workload).filter(|_| workload.owners.is_empty()) {
                Some(release) => by_release.entry(release).or_default().push(workload),
                None => by_namespace
                    .entry(workload.namespace.clone())
                    .or_default()
                    .push(workload),
            }
        }
        let records = latest_records(context);
        for release in records.keys() {
            by_release.entry(release.clone()).or_default();
        }
        for (release, workloads) in by_release {
            let storage = records.get(&release);
            for stray in census.add_release(release, workloads, storage, sought) {
                by_namespace
                    .entry(stray.namespace.clone())
                    .or_default()
                    .push(stray);
            }
        }
        for workloads in by_namespace.into_values().flat_map(in_groups) {
            let group = census.group_of(workloads);
            census.groups.push(group);
        }
        census
    }

    /// Returns the workloads that only have a copy of the release's annotations.
    fn add_release(
        &mut self,
        name: ReleaseName,
        workloads: Vec<Obj>,
        storage: Option<&Obj>,
        sought: &str,
    ) -> Vec<Obj> {
        let mut group = self.group_of(workloads);
        group.release = Some(name.clone());
        let is_uninstalling =
            storage.is_some_and(|it| it.labels.get("status") == Some("uninstalling"));
        // A record may have a megabyte, and most releases are no operators.
        let is_worth_reading =
            group.has_rights() || naming::is_called(&group, sought) || is_uninstalling;
        let record = match storage
            .filter(|_| is_worth_reading)
            .map(|it| self.context.view.release(it))
        {
            Some(Ok(record)) => record,
            Some(Err(unseen)) => {
                self.unread_records
                    .extend(unseen.into_gap().map(|gap| as_reported(self.context, gap)));
                None
            }
            None => None,
        };
        let is_its_own = |workload: &Obj| match record {
            Some(record) => record.manifest.iter().any(|entry| {
                (&entry.kind, &entry.name) == (&workload.resource.kind, &workload.name)
                    && entry.namespace.as_ref().or(name.namespace.as_ref())
                        == workload.namespace.as_ref()
            }),
            None => workload.namespace == name.namespace,
        };
        let (own, strays): (Vec<Obj>, Vec<Obj>) =
            group.workloads.iter().cloned().partition(is_its_own);
        if !own.is_empty() || storage.is_some() {
            let group = WorkloadGroup {
                release: Some(name),
                record,
                is_uninstalling,
                ..self.group_of(own)
            };
            self.groups.push(group);
        }
        strays
    }

    fn group_of(&self, workloads: Vec<Obj>) -> WorkloadGroup<'c> {
        let Context {
            attributions, view, ..
        } = self.context;
        let rights = Vec::from_iter(workloads.iter().map(|it| attributions.account_of(view, it)));
        let written_groups = rights
            .iter()
            .flat_map(rules_to_update)
            .flat_map(|rule| rule.texts("/apiGroups"));
        WorkloadGroup {
            written_groups: written_groups.map(str::to_owned).collect(),
            labels: workloads
                .iter()
                .flat_map(|workload| identity::own_labels(workload))
                .collect(),
            rights,
            workloads,
            ..WorkloadGroup::default()
        }
    }

    /// What hides whether an installation of this name has RBAC bindings, and so is an operator.
    pub fn unread_bindings(&self, name: &str) -> Vec<Gap> {
        if !self.groups.iter().any(|it| naming::is_called(it, name)) {
            return Vec::new();
        }
        let kinds = [Type::CLUSTER_ROLE_BINDING, Type::ROLE_BINDING].into_iter();
        kinds
            .filter_map(|kind| {
                self.context
                    .view
                    .list(kind, None, Filter::All)
                    .unseen?
                    .into_gap()
            })
            .map(|gap| as_reported(self.context, gap))
            .collect()
    }

    /// The installations other than this one, without those that it has created.
    pub fn rivals_of(&self, own: &WorkloadGroup<'c>) -> impl Iterator<Item = &WorkloadGroup<'c>> {
        let is_rival = move |group: &&WorkloadGroup<'c>| {
            !std::ptr::eq(*group, own) && !self.has_created(own, group)
        };
        self.groups.iter().filter(is_rival)
    }

    /// Whether `operand` is owned by an object of a type that `operator` serves. A rule for all API
    /// groups shows that only where nobody has a rule for that very group.
    fn has_created(&self, operator: &WorkloadGroup<'c>, operand: &WorkloadGroup<'c>) -> bool {
        operand.groups_of_owners().any(|api_group| {
            let names_it = |it: &WorkloadGroup<'c>| it.written_groups.contains(api_group);
            let is_anothers = || {
                self.groups
                    .iter()
                    .any(|it| !it.is_operand() && names_it(it))
            };
            names_it(operator) || (operator.written_groups.contains("*") && !is_anothers())
        })
    }
}

/// The rules that let an account update something. Kubernetes' own roles, such as `admin`,
/// aggregate the rules of every operator, so of those only the rules for all API groups count.
pub fn rules_to_update(rights: &AccountRights) -> impl Iterator<Item = &serde_json::Value> {
    let rules = rights.grants().flat_map(|(_, role)| {
        let is_aggregate = is_kubernetes_own(role);
        let rules = role.body().list("/rules").iter();
        rules.filter(move |rule| !is_aggregate || rule.texts("/apiGroups").any(|it| it == "*"))
    });
    rules.filter(|rule| {
        rule.texts("/verbs")
            .any(|verb| ["update", "patch", "*"].contains(&verb))
    })
}

/// A dump lacks most types, which is one gap and not one for each.
pub fn as_reported(context: &Context<'_>, gap: Gap) -> Gap {
    if context.view.snapshot.source == Source::Dump {
        Gap::objects_not_in_files()
    } else {
        gap
    }
}

/// The release that the object's annotations name, if Helm would accept that name.
pub fn release_of(object: &Obj) -> Option<ReleaseName> {
    let (name, namespace) = release::of(object)?;
    format!("{namespace}/{name}").parse().ok()
}

/// The Secret or ConfigMap with the latest revision of each release.
fn latest_records(context: &Context<'_>) -> BTreeMap<ReleaseName, Obj> {
    let named = |storage: &Obj| {
        let name = format!(
            "{}/{}",
            storage.namespace()?,
            release::recorded_in(storage)?
        );
        Some((name.parse().ok()?, storage.clone()))
    };
    let mut records: Vec<(ReleaseName, Obj)> =
        context.view.snapshot.objects().filter_map(named).collect();
    records.sort_by_key(|(_, it)| {
        it.labels
            .get("version")
            .and_then(|it| it.parse::<u64>().ok())
    });
    records.into_iter().collect()
}

/// Groups the workloads of one namespace.
fn in_groups(workloads: Vec<Obj>) -> Vec<Vec<Obj>> {
    // Only workloads that share one of these keys are compared.
    let mut by_key: BTreeMap<OwnLabel, Vec<(usize, &Obj)>> = BTreeMap::new();
    for (place, workload) in workloads.iter().enumerate() {
        let mut keys: Vec<OwnLabel> = Vec::new();
        if workload.owners.is_empty() {
            keys.extend(
                identity::own_labels(workload).filter(|label| !is_mere_neighbour(workload, label)),
            );
            let account = Some(AccountRights::name_in(workload)).filter(|name| *name != "default");
            keys.extend(account.map(|name| (String::new(), name.to_owned())));
        }
        let versions = workload
            .owners
            .iter()
            .filter(|it| it.kind == CLUSTER_SERVICE_VERSION);
        keys.extend(versions.map(|it| (CLUSTER_SERVICE_VERSION.to_owned(), it.uid.to_string())));
        for key in keys {
            by_key.entry(key).or_default().push((place, workload));
        }
    }
    let mut sets = UnionFind::<usize>::new(workloads.len());
    for ((key, _), sharing) in &by_key {
        for (later, (place, workload)) in sharing.iter().enumerate() {
            let is_together = |other: &Obj| match key.as_str() {
                CLUSTER_SERVICE_VERSION => true,
                "" => may_be_together(workload, other) && is_helper_of(workload, other),
                _ => may_be_together(workload, other),
            };
            for (other, _) in sharing
                .iter()
                .take(later)
                .filter(|(_, other)| is_together(other))
            {
                sets.union(*place, *other);
            }
        }
    }
    let mut groups: BTreeMap<usize, Vec<Obj>> = BTreeMap::new();
    for (set, workload) in sets.into_labeling().into_iter().zip(workloads) {
        groups.entry(set).or_default().push(workload);
    }
    groups.into_values().collect()
}

/// An application may be labelled as a part of the product that runs it. Unlike a component, it has
/// no ServiceAccount, and a name label of its own.
fn is_mere_neighbour(workload: &Obj, (key, product): &OwnLabel) -> bool {
    let has_products_word =
        |name| telling_words(name).any(|word| telling_words(product).any(|it| it == word));
    let own_name = workload.labels.get("app.kubernetes.io/name");
    key == PART_OF
        && AccountRights::name_in(workload) == "default"
        && own_name.is_some_and(|name| !has_products_word(name))
}

fn may_be_together(one: &Obj, other: &Obj) -> bool {
    match (one.labels.get(INSTANCE), other.labels.get(INSTANCE)) {
        (Some(one), Some(other)) if one != other => false,
        // The components of one instance may differ in nothing but their arguments.
        (Some(_), Some(_)) if identity::own_labels(one).any(|(key, _)| key == INSTANCE) => true,
        _ => !is_copy(one, other),
    }
}

/// Two operators may share a ServiceAccount too. So the names must begin alike, and at most one may
/// be a controller's.
fn is_helper_of(one: &Obj, other: &Obj) -> bool {
    let is_controller = |it: &Obj| is_a_controllers_name(&it.name);
    let stem = telling_words(&one.name).next();
    stem.is_some()
        && stem == telling_words(&other.name).next()
        && !(is_controller(one) && is_controller(other))
}
