//! What an object stands for outside the cluster: the `[[external]]` and `[[long_ids]]` tables.
//!
//! A NodeClaim with the providerID `aws:///eu-west-1a/i-0abc` stands for the instance `i-0abc`,
//! which is what the EC2 console shows, and what its search takes.

use serde::Deserialize;

use super::condition::fields_of;
use super::{Condition, Leak, Pointer, catalogue, find};
use crate::api::{AppliesTo, Field, Object};
use crate::text::fits;

/// One `[[external]]` table: what the objects of some types stand for.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExternalType {
    /// Patterns for `Kind.group`.
    pub on: Vec<String>,
    #[serde(default)]
    #[expect(dead_code, reason = "it is for whoever checks the entry")]
    source: String,
    #[serde(default)]
    ids: Vec<Leak>,
    /// What such an object holds outside the cluster, such as `a load balancer`.
    pub holds: Option<String>,
    /// Conditions on the object. If there are any, it holds that, or stands for a cluster or a
    /// backup, only while one is met.
    #[serde(default)]
    pub when_any: Vec<Condition>,
    pub stands_for: Option<StandsFor>,
}

/// The part that a type plays when a cluster is emptied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StandsFor {
    /// A node's instance. It goes last.
    Machine,
    /// It makes machines, and goes with them.
    MachinePool,
    /// Machines need it, so it goes with them.
    MachineClass,
    /// Another cluster. It is deleted only by name.
    Cluster,
    /// A backup, which is there to outlast the cluster. It is kept, as a retained volume is.
    Backup,
}

impl StandsFor {
    pub fn is_for_nodes(self) -> bool {
        matches!(self, Self::Machine | Self::MachinePool | Self::MachineClass)
    }
}

/// One `[[long_ids]]` table: IDs of which the provider's console shows the part after the last
/// slash.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongIds {
    like: Vec<String>,
    #[serde(default)]
    #[expect(dead_code, reason = "it is for whoever checks the entry")]
    source: String,
}

/// The name by which a provider knows something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExternalId {
    /// What the value is, such as `volume handle`.
    pub label: String,
    pub value: String,
}

impl ExternalType {
    pub(super) fn fields(&'static self) -> Vec<Field> {
        let types: Vec<AppliesTo> = self.on.iter().map(|kind| AppliesTo::Kind(kind)).collect();
        let tested = self
            .when_any
            .iter()
            .flat_map(|condition| condition.fields(&types, &types));
        tested
            .chain(fields_of(&types, self.ids.iter().map(|id| &id.path)))
            .collect()
    }
}

pub fn stands_for(object: &Object) -> Option<StandsFor> {
    external_types(object).find_map(|entry| entry.stands_for)
}

/// The entries for the object's type.
pub fn external_types(object: &Object) -> impl Iterator<Item = &'static ExternalType> {
    let entries = catalogue().external.iter();
    entries.filter(|entry| entry.on.iter().any(|kind| object.resource.fits(kind)))
}

/// The fields that may hold an ID, by the object's type and by its finalizers.
fn id_fields(object: &Object) -> impl Iterator<Item = &'static Leak> {
    let finalizers = object.finalizers.iter();
    let entries = finalizers.filter_map(|name| find(name, &object.resource));
    let of_finalizers = entries
        .filter(|entry| entry.reaches_outside())
        .flat_map(|entry| &entry.leaks);
    external_types(object)
        .flat_map(|entry| &entry.ids)
        .chain(of_finalizers)
}

/// The fields that [`external_ids`] reads of this object.
pub fn id_pointers(object: &Object) -> Vec<&'static Pointer> {
    id_fields(object).map(|field| &field.path).collect()
}

/// The IDs in the object, as far as it was read. A long one is given twice: first as the console
/// shows it, and then in full, since that also says in which zone or project to look.
pub fn external_ids(object: &Object) -> Vec<ExternalId> {
    let mut ids: Vec<ExternalId> = Vec::new();
    let mut add = |label: String, value: &str| {
        if ids.iter().all(|known| known.value != value) {
            ids.push(ExternalId {
                label,
                value: value.to_owned(),
            });
        }
    };
    for Leak { label, path } in id_fields(object) {
        for value in path.texts(object) {
            match short_form(&value) {
                Some(short) => {
                    add(label.clone(), short);
                    add(format!("{label}, in full"), &value);
                }
                None => add(label.clone(), &value),
            }
        }
    }
    ids
}

fn short_form(id: &str) -> Option<&str> {
    let mut patterns = catalogue().long_ids.iter().flat_map(|long| &long.like);
    let (_, last) = id.rsplit_once('/')?;
    (!last.is_empty() && patterns.any(|pattern| fits(pattern, id))).then_some(last)
}
