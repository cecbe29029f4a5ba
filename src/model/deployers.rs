//! Which GitOps objects have applied an object, by the catalogue's `[[deployer]]` tables.
//!
//! No finalizer is needed for that. An Argo CD Application without one deletes nothing, and still
//! wants the objects in its `status.resources` to exist.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{Context, Simulation};
use crate::api::{Depth, Json, Name, Obj, Object};
use crate::catalogue::{self, Deployer};
use crate::snapshot::{Filter, NotAvailable, Query, Seen, Want};

/// A group, a kind, a namespace (which may be empty) and a name.
type ListedObject = [Name; 4];

/// The live deployers that apply to this cluster.
#[derive(Default)]
pub struct Deployers {
    all: Vec<(Obj, &'static Deployer)>,
    /// Those that seem to apply to another cluster. Argo CD may know this one by any name, so an
    /// object's annotation can still show that one of them has applied it.
    elsewhere: Vec<(Obj, &'static Deployer)>,
    /// For each object that some deployers list, their places in `all`.
    listed: HashMap<ListedObject, Vec<usize>>,
    /// What could not be read, and may hide more deployers.
    pub unseen: Vec<NotAvailable>,
}

impl Deployers {
    /// Lists each served type of deployer in the whole cluster.
    pub fn read(context: &Context<'_>) -> Self {
        let view = context.view;
        let present = Simulation::present(context);
        let mut deployers = Self::default();
        for resource in view.discovery().preferred() {
            let mut entries = catalogue::deployers().iter();
            let Some(entry) = entries.find(|entry| resource.fits(&entry.on)) else {
                continue;
            };
            let query = Query::new(resource, None, Filter::All);
            let (listing, _) = view.query_any_version(&query, Depth::Full, Want::Objects);
            deployers.unseen.extend(listing.unseen);
            for object in listing
                .items
                .iter()
                .filter(|object| object.deletion.is_none())
            {
                if let Err(unseen) = deployers.add(&present, object, entry) {
                    deployers.unseen.push(unseen);
                }
            }
        }
        deployers
    }

    fn add(
        &mut self,
        present: &Simulation<'_>,
        object: &Obj,
        entry: &'static Deployer,
    ) -> Seen<()> {
        if present
            .conditions_for(object)
            .any_met(object, &entry.elsewhere)?
        {
            self.elsewhere.push((object.clone(), entry));
            return Ok(());
        }
        if let Some(list) = &entry.lists {
            present.context.view.require(object, [list.as_str()])?;
            for item in list.values(object) {
                let key = ["/group", "/kind", "/namespace", "/name"].map(|at| item.text(at).into());
                self.listed.entry(key).or_default().push(self.all.len());
            }
        }
        self.all.push((object.clone(), entry));
        Ok(())
    }

    /// The deployers that have applied this very object, each with its entry.
    pub fn of(&self, object: &Object) -> Vec<(Obj, &'static Deployer)> {
        let (group, kind) = (object.resource.group.clone(), object.resource.kind.clone());
        let key = [
            group,
            kind,
            object.namespace.clone().unwrap_or_default(),
            object.name.clone(),
        ];
        let mut places: BTreeSet<usize> = self
            .listed
            .get(&key)
            .into_iter()
            .flatten()
            .copied()
            .collect();
        for (place, (deployer, entry)) in self.all.iter().enumerate() {
            if entry.owns && object.owners.iter().any(|owner| owner.uid == deployer.uid) {
                places.insert(place);
            }
            if let Some(keys) = &entry.labels
                && object.labels.get(&keys.name) == Some(&deployer.name)
                && object.labels.get(&keys.namespace) == deployer.namespace()
            {
                places.insert(place);
            }
        }
        let named = self
            .elsewhere
            .iter()
            .filter(|(deployer, entry)| is_named_by(object, deployer, entry));
        let places = places.into_iter().filter_map(|place| self.all.get(place));
        places.chain(named).cloned().collect()
    }
}

/// A deployer outside its controller's own namespace is named as `NAMESPACE_NAME`.
fn is_named_by(object: &Object, deployer: &Object, entry: &Deployer) -> bool {
    let value = entry
        .annotation
        .as_ref()
        .and_then(|key| object.annotation(key));
    value
        .and_then(|it| it.split_once(':'))
        .is_some_and(|(named, _)| match named.split_once('_') {
            Some((namespace, name)) => {
                Some(namespace) == deployer.namespace() && name == deployer.name
            }
            None => named == deployer.name,
        })
}
