//! Builds the `kubectl get` command that prints what a dump lacks.
//!
//! If a dump has a stuck PVC and not the Pods of its namespace, the report suggests
//! `kubectl get pods -n shop -o yaml --show-managed-fields`.

use std::collections::{BTreeMap, BTreeSet};

use super::Command;
use crate::api::{Type, is_built_in_group, split_api_version};
use crate::snapshot::{Filter, Gap, GapReason, GapSubject, Query, RemoteLink};

/// What one gap needs fetched.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Wanted<'a> {
    resource: String,
    name: Option<&'a str>,
    scope: FetchScope<'a>,
}

/// Where to fetch. The narrowest scope sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FetchScope<'a> {
    ClusterScoped,
    Namespace(&'a str),
    AllNamespaces,
}

impl Command {
    /// Asks another cluster about the objects of a clean-up that could not be followed into it.
    pub fn asking_elsewhere(link: &RemoteLink) -> Option<Self> {
        let mut by_namespace: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
        for (namespace, word) in &link.references {
            by_namespace
                .entry(namespace.as_deref())
                .or_default()
                .push(word);
        }
        let commands = by_namespace.into_iter().map(|(namespace, targets)| {
            let mode = link.held.deletion.is_none().then_some("--preflight");
            let scope = namespace.map_or(vec!["-A"], |namespace| vec!["-n", namespace]);
            Self::kubectl(
                ["why-stuck"]
                    .into_iter()
                    .chain(mode)
                    .chain(targets)
                    .chain(scope),
            )
        });
        commands.reduce(Self::then)
    }

    /// One command for all of these gaps, which may print more than they need. `None` if no gap can
    /// be filled with `kubectl get`.
    pub fn fetching<'a>(gaps: impl IntoIterator<Item = &'a Gap>) -> Option<Self> {
        let wanted: BTreeSet<_> = gaps
            .into_iter()
            .filter(|gap| gap.is_offline() && gap.why != GapReason::BeyondFiles)
            .filter_map(wanted)
            .collect();
        let scopes: BTreeSet<_> = wanted.iter().map(|each| each.scope).collect();
        let namespaced_scopes = scopes
            .iter()
            .filter(|scope| **scope != FetchScope::ClusterScoped)
            .count();
        let scope = if namespaced_scopes > 1 {
            FetchScope::AllNamespaces
        } else {
            *scopes.last()?
        };
        let types: BTreeSet<&str> = wanted.iter().map(|each| each.resource.as_str()).collect();
        let mut words = vec!["get".to_owned(), Vec::from_iter(types).join(",")];
        // kubectl takes no name together with `-A`, and would read a name like `-x` as a flag.
        let can_name_it = wanted.len() == 1 && scope != FetchScope::AllNamespaces;
        if let Some(name) = wanted.first()?.name
            && can_name_it
            && !name.starts_with('-')
        {
            words.push(name.to_owned());
        }
        match scope {
            FetchScope::ClusterScoped => {}
            FetchScope::Namespace(namespace) => {
                words.extend(["-n".to_owned(), namespace.to_owned()])
            }
            FetchScope::AllNamespaces => words.push("-A".to_owned()),
        }
        words.extend(["-o", "yaml", "--show-managed-fields"].map(str::to_owned));
        Some(Self::kubectl(words))
    }
}

/// `None` if `kubectl get` cannot fill this gap, or should not.
fn wanted(gap: &Gap) -> Option<Wanted<'_>> {
    let (resource, namespace, name) = match &gap.what {
        GapSubject::Objects(query) => {
            let Query {
                resource,
                namespace,
                filter,
            } = &**query;
            let name = if let Filter::Name(name) = filter {
                Some(name.as_str())
            } else {
                None
            };
            (resource, namespace.as_deref(), name)
        }
        GapSubject::Object(object) => (
            &object.resource,
            object.namespace(),
            Some(object.name.as_str()),
        ),
        GapSubject::Served(api_version, _)
            if !is_built_in_group(split_api_version(api_version).0) =>
        {
            let resource = Type::CRD.plural.to_owned();
            return Some(Wanted {
                resource,
                name: None,
                scope: FetchScope::ClusterScoped,
            });
        }
        // A link names a custom type as `Kind.group`, which kubectl takes too.
        GapSubject::Type(name)
            if name.contains('.') && !name.contains('*') && !name.starts_with('-') =>
        {
            return Some(Wanted {
                resource: name.to_lowercase(),
                name: None,
                scope: FetchScope::AllNamespaces,
            });
        }
        GapSubject::OtherObjects
        | GapSubject::Type(_)
        | GapSubject::Api(..)
        | GapSubject::Served(..)
        | GapSubject::Field(..)
        | GapSubject::DryRun(_)
        | GapSubject::Refused(_)
        | GapSubject::Admission
        | GapSubject::Exemptions(_)
        | GapSubject::Log(_)
        | GapSubject::Release(_)
        | GapSubject::Controller(_)
        | GapSubject::Cluster(_)
        | GapSubject::Elsewhere(..)
        | GapSubject::Journal(_)
        | GapSubject::Blocker(_) => return None,
    };
    let everywhere = if resource.namespaced {
        FetchScope::AllNamespaces
    } else {
        FetchScope::ClusterScoped
    };
    let word = if resource.is_built_in() {
        resource.plural.to_string()
    } else {
        resource.qualified()
    };
    let wanted = Wanted {
        resource: word,
        name,
        scope: namespace.map_or(everywhere, FetchScope::Namespace),
    };
    // A dump gets handed around, so nobody is told to put Secrets into one.
    (!resource.is(Type::SECRET) && !wanted.resource.starts_with('-')).then_some(wanted)
}
