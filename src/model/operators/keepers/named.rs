//! Finds the keepers that the catalogue, or the finalizer itself, names.

use std::sync::Arc;

use super::{GoneKeeper, Keepers, MOST_TYPES, ONLY_ITS_CLEAN_UP};
use crate::api::{Depth, Resource, Type, is_object_name};
use crate::catalogue::{self, NameList, Relation};
use crate::model::operators::complaints::Complaints;
use crate::model::operators::controller::HeldObject;
use crate::model::rules::finalizer::is_third_party;
use crate::snapshot::{Filter, Query};

/// In a finalizer, an object's name follows one of these pairs of words.
const BEFORE_A_NAME: [(&str, &str); 7] = [
    ("dependency", "of"),
    ("used", "by"),
    ("use", "by"),
    ("referenced", "by"),
    ("required", "by"),
    ("needed", "by"),
    ("kept", "for"),
];

impl HeldObject<'_> {
    pub(super) fn keepers_in_catalogue(&self) -> Option<Keepers> {
        let links: Vec<_> =
            catalogue::links(self.finalizer, &self.held.resource, Relation::KeptFor).collect();
        let kind = links.first()?.ends().last()?.kind();
        let mut keepers = Keepers {
            is_known: true,
            ..Keepers::default()
        };
        for &link in &links {
            let followed = self
                .simulation
                .follow_link(self.held, link, Relation::KeptFor);
            keepers.found.extend(followed.found);
            keepers.unseen.extend(followed.unseen);
        }
        let name = name_in(self.finalizer);
        keepers
            .found
            .retain(|keeper| name.is_none_or(|name| keeper.name == name));
        let mut in_object = links
            .iter()
            .flat_map(|link| &link.named_at)
            .flat_map(|pointer| pointer.texts(self.held));
        let name = name.map(str::to_owned).or_else(|| in_object.next());
        let is_gone = keepers.found.is_empty() && keepers.unseen.is_empty();
        keepers.gone = name.filter(|_| is_gone).map(|name| GoneKeeper {
            name: format!("the {kind} {name}"),
            grounds: ONLY_ITS_CLEAN_UP.to_owned(),
        });
        Some(keepers)
    }

    /// `reader` in `dbuser.reader`, if DbUser is another kind in the held object's API group.
    fn name_after_sibling_kind(&self) -> Option<&str> {
        let (kind, name) = self.finalizer.split_once(['.', '/'])?;
        let own = &self.held.resource;
        let types = self.simulation.context.view.discovery().meanings(kind);
        let is_sibling = |other: &&Arc<Resource>| {
            other.group == own.group && other.kind != own.kind && other.is_spelt_like(kind)
        };
        (types.iter().any(is_sibling) && is_object_name(name) && !name.contains('.'))
            .then_some(name)
    }

    /// Looks in the held object's API group for the name at the end of the finalizer. The name
    /// counts if words such as `used-by`, or a kind, lead up to it, or if the controller says it
    /// waits for it.
    pub(super) fn keeper_named_by_finalizer(&self) -> Option<Keepers> {
        let (context, held) = (self.simulation.context, self.held);
        let discovery = context.view.discovery();
        if held.resource.is_built_in() || !context.is_overdue(held) {
            return None;
        }
        let name = name_in(self.finalizer)
            .or_else(|| self.name_after_sibling_kind())
            .or_else(|| {
                let last = self.finalizer.rsplit(['/', '.']).next()?;
                let is_one_of_several = held
                    .finalizers
                    .iter()
                    .filter(|name| is_third_party(held, name))
                    .count()
                    > 1;
                let may_be_a_name = is_one_of_several
                    && last.contains('-')
                    && last != self.finalizer
                    && is_object_name(last);
                let said = may_be_a_name.then(|| Complaints::about(context, held))?;
                (said.wait_for(last) && !said.names(self.finalizer)).then_some(last)
            })?;
        if NameList::CommonWords.contains(name) || !discovery.meanings(name).is_empty() {
            return None;
        }
        let mut keepers = Keepers::default();
        let mut is_complete = true;
        let types: Vec<_> = discovery
            .preferred()
            .iter()
            .filter(|resource| resource.group == held.resource.group && resource.listable)
            .collect();
        if types.len() > MOST_TYPES {
            return None;
        }
        for resource in types {
            let listed = context.view.query(
                &Query::new(resource, None, Filter::Name(name.into())),
                Depth::Metadata,
            );
            is_complete &= listed.unseen.is_none();
            keepers
                .found
                .extend(listed.items.into_iter().filter(|other| other != held));
        }
        if keepers
            .found
            .iter()
            .any(|other| other.namespace == held.namespace)
        {
            keepers
                .found
                .retain(|other| other.namespace == held.namespace);
        }
        // A workload of that name may well be what is meant, though nothing says how it is waited
        // for.
        let nearby = Type::WORKLOADS
            .into_iter()
            .chain([Type::POD, Type::SERVICE, Type::CLAIM]);
        for kind in nearby.filter(|_| keepers.found.is_empty()) {
            let listed = context.view.list_at(
                kind,
                held.namespace(),
                Filter::Name(name.into()),
                Depth::Metadata,
            );
            is_complete &= listed.complete().is_ok_and(|found| found.is_empty());
        }
        keepers.gone = (is_complete && keepers.found.is_empty()).then(|| GoneKeeper {
            name: format!("an object called {name}"),
            grounds: format!(
                "the finalizer ends in that name, and nothing in {} has it",
                held.resource.group
            ),
        });
        Some(keepers)
    }
}

/// The object's name at the end of a finalizer such as `acme.example/used-by-orders`.
fn name_in(finalizer: &str) -> Option<&str> {
    const SEPARATORS: [char; 4] = ['.', '/', '-', '_'];
    let mut rest = finalizer;
    let mut before = "";
    while let Some((word, after)) = rest.split_once(SEPARATORS) {
        if BEFORE_A_NAME.contains(&(before, word)) {
            return after
                .rsplit(['/', '_'])
                .next()
                .filter(|name| is_object_name(name));
        }
        (before, rest) = (word, after);
    }
    None
}
