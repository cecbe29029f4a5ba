//! Reading every type in a scope, which is the only way to find dependents and a namespace's
//! content.

use std::rc::Rc;
use std::sync::Arc;

use crate::api::{Depth, Name, Obj, Object, Resource};
use crate::model::Context;
use crate::snapshot::{Failure, Filter, Gap, NotAvailable, Query, Source, Want};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Namespace(Name),
    ClusterScoped,
    Everywhere,
}

impl Scope {
    pub fn home_of(object: &Object) -> Self {
        object
            .namespace
            .clone()
            .map_or(Self::ClusterScoped, Self::Namespace)
    }

    /// Where an owner's valid dependents can be.
    pub fn below(owner: &Object) -> Self {
        owner
            .namespace
            .clone()
            .map_or(Self::Everywhere, Self::Namespace)
    }

    pub fn namespace(&self) -> Option<&str> {
        if let Self::Namespace(name) = self {
            Some(name)
        } else {
            None
        }
    }

    pub fn contains(&self, object: &Object) -> bool {
        *self == Self::Everywhere || *self == Self::home_of(object)
    }

    fn query(&self, resource: &Arc<Resource>) -> Option<Query> {
        match self {
            Self::Namespace(name) => resource
                .namespaced
                .then(|| Query::new(resource, Some(name), Filter::All)),
            Self::ClusterScoped if resource.namespaced => None,
            Self::ClusterScoped | Self::Everywhere => Some(Query::new(resource, None, Filter::All)),
        }
    }
}

/// How far a scope could be read. Its objects are in the snapshot.
#[derive(Default)]
pub struct Sweep {
    pub pending: bool,
    pub gaps: Vec<Gap>,
    /// Types whose conversion webhook fails, and whether another version could name their objects.
    pub unconvertible: Vec<(Arc<Resource>, Failure, bool)>,
}

impl Sweep {
    pub fn is_complete(&self) -> bool {
        !self.pending && self.gaps.is_empty()
    }
}

impl Context<'_> {
    /// The types whose objects can be deleted. Events own nothing and hold nothing.
    pub fn deletable_types(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let types = self.view.discovery().preferred().iter();
        types.filter(|resource| resource.listable && resource.deletable && !resource.is_event())
    }

    /// The APIs that did not say which types they serve. The metrics APIs serve nothing that can be
    /// deleted.
    pub fn unknown_types(&self) -> impl Iterator<Item = Gap> {
        let stale = self
            .view
            .discovery()
            .stale
            .iter()
            .filter(|stale| !stale.group.ends_with("metrics.k8s.io"));
        stale.map(Gap::of_silent)
    }

    pub fn sweep(&self, scope: &Scope) -> Rc<Sweep> {
        if let Some(known) = self.sweeps.borrow().get(scope) {
            return known.clone();
        }
        let mut sweep = Sweep {
            gaps: self.unknown_types().collect(),
            ..Sweep::default()
        };
        if self.view.snapshot.source == Source::Dump {
            sweep.gaps.push(Gap::beyond_the_dump());
        } else {
            for query in self
                .deletable_types()
                .filter_map(|resource| scope.query(resource))
            {
                let (listing, unconvertible) =
                    self.view
                        .query_any_version(&query, Depth::Cached, Want::Coverage);
                sweep.unconvertible.extend(
                    unconvertible
                        .map(|failure| (query.resource, failure, listing.unseen.is_none())),
                );
                match listing.unseen {
                    Some(NotAvailable::Pending) => sweep.pending = true,
                    Some(NotAvailable::Gap(gap)) => sweep.gaps.push(gap),
                    None => {}
                }
            }
        }
        self.sweeps
            .borrow_mut()
            .entry(scope.clone())
            .insert_entry(Rc::new(sweep))
            .get()
            .clone()
    }

    /// Dependents that cannot be seen change no verdict here: a delete that waits for them notes
    /// its own gaps.
    pub fn search_for_dependents(&self, targets: &[Obj]) {
        if targets.is_empty()
            || self.sweep(&Scope::Everywhere).gaps.is_empty()
            || self.view.snapshot.source == Source::Dump
        {
            return;
        }
        self.note("not everything could be searched for dependents, so more may be deleted than is listed");
        for target in targets {
            self.sweep(&Scope::home_of(target));
        }
    }

    /// The scopes that this pass has swept.
    pub fn swept(&self) -> Vec<Scope> {
        let mut scopes: Vec<Scope> = self.sweeps.borrow().keys().cloned().collect();
        scopes.sort();
        scopes
    }

    /// What a sweep of the namespace found, in order.
    pub fn content(&self, namespace: &Name) -> Rc<[Obj]> {
        let list = || {
            let queries = self
                .deletable_types()
                .filter_map(|resource| Scope::Namespace(namespace.clone()).query(resource));
            let mut content: Vec<Obj> = queries
                .flat_map(|query| {
                    self.view
                        .query_any_version(&query, Depth::Cached, Want::Objects)
                        .0
                        .items
                })
                .collect();
            content.sort();
            content.dedup();
            content.into()
        };
        self.contents
            .borrow_mut()
            .entry(namespace.clone())
            .or_insert_with(list)
            .clone()
    }
}
