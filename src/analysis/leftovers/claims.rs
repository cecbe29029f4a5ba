//! `claim-abandoned`: a bound PVC that nothing mounts, owns or names.
//!
//! The questions are asked in the order of their cost. Most PVCs are mounted, and then only the
//! Pods are read. Whole custom resources are read only for a PVC that nothing else accounts for.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};

use super::being_deleted;
use super::releases::Records;
use crate::api::{Depth, Json, Name, Obj, Span, Type, claim_names, volume};
use crate::causes::{Leftover, LeftoverDetail};
use crate::model::{ClaimUsers, Context, Deployers, Scope};
use crate::snapshot::{Filter, GapSubject, Listing, NotAvailable, Query, Seen};

pub struct ClaimSearch<'c> {
    context: &'c Context<'c>,
    scope: &'c Scope,
    users: ClaimUsers<'c>,
    releases: Records<'c>,
    /// For each namespace, the names of PVCs that its other objects have.
    named: RefCell<HashMap<Name, Seen<HashSet<String>>>>,
}

impl<'c> ClaimSearch<'c> {
    pub fn new(context: &'c Context<'c>, scope: &'c Scope) -> Self {
        let users = ClaimUsers::new(context, scope);
        Self {
            context,
            scope,
            users,
            releases: Records::new(context),
            named: RefCell::default(),
        }
    }

    pub fn abandoned<'d>(
        &self,
        object: &Obj,
        deployers: impl FnOnce() -> &'d Deployers,
    ) -> Seen<Option<Leftover>> {
        let Self { context, users, .. } = self;
        let view = context.view;
        if !object.is(Type::CLAIM) || being_deleted(context, object).is_some() {
            return Ok(None);
        }
        let age = object
            .created
            .map(|created| view.now().since(created).max(Span(0)));
        let is_young = age.is_some_and(|age| age < context.settings.stuck_after);
        if is_young || context.owners_of(object).next().is_some() {
            return Ok(None);
        }
        let claim = &view.whole(object)?;
        let is_deployed = || {
            let deployers = deployers();
            let unseen = deployers.unseen.first().cloned();
            let items = deployers
                .of(claim)
                .into_iter()
                .map(|(deployer, _)| deployer)
                .collect();
            has_any(Listing { items, unseen })
        };
        if claim.body().text("/status/phase") != "Bound"
            || has_any(users.pods(claim))?
            || has_any(users.templates(claim))?
            || self.releases.is_in_a_live_release(claim)?
            || self.is_named(claim)?
            || is_deployed()?
        {
            return Ok(None);
        }
        // A snapshot that lacks this field is from before custom resources kept the names of PVCs.
        view.require(claim, [volume::CLAIMED_SIZE])?;
        let size = claim
            .body()
            .some_text(volume::CLAIMED_SIZE)
            .map(str::to_owned);
        Ok(Some(
            LeftoverDetail::Abandoned(size).of(claim).certain_if(false),
        ))
    }

    fn is_named(&self, claim: &Obj) -> Seen<bool> {
        let namespace = claim.namespace.clone().unwrap_or_default();
        let mut named = self.named.borrow_mut();
        let names = named
            .entry(namespace.clone())
            .or_insert_with(|| self.names_in(&namespace));
        Ok(names
            .as_ref()
            .map_err(Clone::clone)?
            .contains(claim.name.as_str()))
    }

    /// The PVCs that the namespace's live custom resources name, and those that a PVC is being
    /// cloned from.
    fn names_in(&self, namespace: &Name) -> Seen<HashSet<String>> {
        let Self { context, scope, .. } = self;
        let view = context.view;
        let sweep = context.sweep(scope);
        // An API that does not answer is a gap of the report. It hides nothing here that a
        // controller could read either.
        let could_name_one = |subject: &GapSubject| match subject {
            GapSubject::Objects(query) => {
                query.resource.namespaced && !query.resource.is_built_in()
            }
            other => !matches!(other, GapSubject::Api(..)),
        };
        if let Some(gap) = sweep.gaps.iter().find(|gap| could_name_one(&gap.what)) {
            return Err(gap.clone().into());
        }
        let mut names = HashSet::default();
        let mut unseen = None;
        let types = context
            .deletable_types()
            .filter(|it| it.namespaced && !it.is_built_in());
        for query in types.map(|resource| Query::new(resource, Some(namespace), Filter::All)) {
            let swept = view.query(&query, Depth::Cached);
            if swept.items.is_empty() && swept.unseen.is_none() {
                continue;
            }
            let listing = context.list_within(scope, &query);
            unseen = unseen.or(listing.unseen);
            // A report about a PVC, which that PVC owns, does not use it.
            let is_about_a_claim =
                |it: &Obj| context.owners_of(it).any(|owner| owner.is(Type::CLAIM));
            for object in listing
                .items
                .iter()
                .filter(|it| it.deletion.is_none() && !is_about_a_claim(it))
            {
                names.extend(
                    claim_names(object.body())
                        .into_iter()
                        .map(|found| found.name),
                );
            }
        }
        for clone in view
            .list(Type::CLAIM, Some(namespace), Filter::All)
            .complete()?
        {
            let body = clone.body();
            if body.text("/spec/dataSource/kind") == "PersistentVolumeClaim"
                && body.text("/status/phase") != "Bound"
            {
                names.insert(body.text("/spec/dataSource/name").to_owned());
            }
        }
        unseen.map_or(Ok(names), Err::<_, NotAvailable>)
    }
}

/// One object settles the question, even if the list is incomplete.
fn has_any(listing: Listing) -> Seen<bool> {
    match listing.unseen {
        Some(unseen) if listing.items.is_empty() => Err(unseen),
        _ => Ok(!listing.items.is_empty()),
    }
}
