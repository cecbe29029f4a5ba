//! A sweep lists the objects of every type in a scope. Kubernetes has no query for an owner's
//! dependents or a namespace's content, so this is the only way to find them. It costs one request
//! for each type, and so is made only where a rule needs it.

use std::rc::Rc;
use std::sync::Arc;

use crate::api::{Depth, Name, Obj, Object, Resource};
use crate::model::Context;
use crate::snapshot::{Failure, Filter, Gap, NotAvailable, Query, Source, Want};

/// The part of the cluster that a sweep lists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Namespace(Name),
    ClusterScoped,
    Everywhere,
}

impl Scope {
    /// The scope that the object itself is in.
    pub fn containing(object: &Object) -> Self {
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
        *self == Self::Everywhere || *self == Self::containing(object)
    }

    /// The query for one type. `None` if the type has no objects in this scope.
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

/// How much of a scope could be listed. The objects themselves are in the snapshot.
#[derive(Default)]
pub struct Sweep {
    /// Whether some lists have yet to be fetched, for the next pass.
    pub pending: bool,
    pub gaps: Vec<Gap>,
    pub unconvertible: Vec<UnconvertibleType>,
}

/// A type that could not be listed in its preferred version, because its conversion webhook fails.
pub struct UnconvertibleType {
    pub resource: Arc<Resource>,
    pub failure: Failure,
    /// Whether its objects could be listed in another version.
    pub is_listed: bool,
}

impl Sweep {
    pub fn is_complete(&self) -> bool {
        !self.pending && self.gaps.is_empty()
    }
}

impl Context<'_> {
    /// The types whose objects can be listed and deleted. Events are left out, since they own
    /// nothing and block nothing.
    pub fn deletable_types(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let types = self.view.discovery().preferred().iter();
        types.filter(|resource| resource.listable && resource.deletable && !resource.is_event())
    }

    /// A gap for each API that did not say which types it serves. The metrics APIs are left out,
    /// since they serve nothing that can be deleted.
    pub fn unknown_types(&self) -> impl Iterator<Item = Gap> {
        let stale = self
            .view
            .discovery()
            .stale
            .iter()
            .filter(|stale| !stale.group.ends_with("metrics.k8s.io"));
        stale.map(Gap::of_unanswering_api)
    }

    /// Lists every type in the scope, at most once in a pass.
    pub fn sweep(&self, scope: &Scope) -> Rc<Sweep> {
        if let Some(known) = self.sweeps.borrow().get(scope) {
            return known.clone();
        }
        let sweep = Rc::new(self.list_every_type(scope));
        self.sweeps
            .borrow_mut()
            .insert(scope.clone(), sweep.clone());
        sweep
    }

    /// Whether this pass has asked for any sweep, which may still be pending.
    pub fn has_asked_for_a_sweep(&self) -> bool {
        !self.sweeps.borrow().is_empty()
    }

    fn list_every_type(&self, scope: &Scope) -> Sweep {
        let mut sweep = Sweep {
            gaps: self.unknown_types().collect(),
            ..Sweep::default()
        };
        if self.view.snapshot.source == Source::Dump {
            sweep.gaps.push(Gap::objects_not_in_files());
            return sweep;
        }
        for query in self
            .deletable_types()
            .filter_map(|resource| scope.query(resource))
        {
            let (listing, conversion_failure) =
                self.view
                    .query_any_version(&query, Depth::Cached, Want::Coverage);
            if let Some(failure) = conversion_failure {
                sweep.unconvertible.push(UnconvertibleType {
                    resource: query.resource,
                    failure,
                    is_listed: listing.unseen.is_none(),
                });
            }
            match listing.unseen {
                Some(NotAvailable::Pending) => sweep.pending = true,
                Some(NotAvailable::Gap(gap)) => sweep.gaps.push(gap),
                None => {}
            }
        }
        sweep
    }

    /// Sweeps the whole cluster for the targets' dependents. If that has gaps, it adds a note and
    /// sweeps each target's own scope, which RBAC may still allow.
    ///
    /// The gaps change no verdict here. A delete that waits for dependents records its own.
    pub fn search_for_dependents(&self, targets: &[Obj]) {
        if targets.is_empty()
            || self.sweep(&Scope::Everywhere).gaps.is_empty()
            || self.view.snapshot.source == Source::Dump
        {
            return;
        }
        self.note("some types could not be listed, so more objects may be deleted than are shown");
        for target in targets {
            self.sweep(&Scope::containing(target));
        }
    }

    /// The scopes that this pass has swept.
    pub fn swept(&self) -> Vec<Scope> {
        let mut scopes: Vec<Scope> = self.sweeps.borrow().keys().cloned().collect();
        scopes.sort();
        scopes
    }

    /// The objects that a sweep of the namespace finds, sorted.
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
