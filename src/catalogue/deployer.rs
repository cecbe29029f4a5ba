//! The `[[deployer]]` tables: objects whose controller applies other objects and keeps them so,
//! as an Argo CD Application's does. `model/deployers.rs` finds them in a cluster.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::condition::fields_of;
use super::{Condition, Pointer, catalogue};
use crate::api::{AppliesTo, Field};

/// One `[[deployer]]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployer {
    /// `Kind.group`.
    pub on: String,
    #[serde(default)]
    #[expect(dead_code, reason = "it is for whoever checks the entry")]
    source: String,
    /// Where it lists what it has applied, each as a group, a kind, a namespace and a name.
    pub lists: Option<Pointer>,
    /// The labels that it puts on what it has applied.
    pub labels: Option<DeployerLabels>,
    /// The annotation on what it has applied, whose value is its name, a colon, and more.
    pub annotation: Option<String>,
    /// Conditions on the deployer. If one holds, it applies to another cluster.
    #[serde(default)]
    pub elsewhere: Vec<Condition>,
    /// What it has applied has an ownerReference to it.
    #[serde(default)]
    pub owns: bool,
    /// Conditions on the deployer. While all hold, it would apply a deleted object again.
    #[serde(default)]
    pub restores_if: Vec<Condition>,
    /// The patch that ends that.
    pub stop: Option<MergePatch>,
}

/// A JSON merge patch. It is written as JSON, since TOML has no null.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct MergePatch(pub Map<String, Value>);

impl TryFrom<String> for MergePatch {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let patch = serde_json::from_str::<Map<String, Value>>(&text).ok();
        // The write puts its preconditions into `metadata`.
        let patch = patch.filter(|patch| patch.get("metadata").is_none_or(Value::is_object));
        patch
            .map(Self)
            .ok_or("`stop` is a JSON merge patch, such as {\"spec\": {\"paused\": true}}")
    }
}

/// The keys of the labels that hold a deployer's name and namespace.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeployerLabels {
    pub name: String,
    pub namespace: String,
}

impl Deployer {
    pub(super) fn fields(&'static self) -> Vec<Field> {
        let own = [AppliesTo::Kind(&self.on)];
        let tested = self
            .elsewhere
            .iter()
            .chain(&self.restores_if)
            .flat_map(|condition| condition.fields(&own, &own));
        tested.chain(fields_of(&own, &self.lists)).collect()
    }
}

/// Every `[[deployer]]` entry, a team's own first.
pub fn deployers() -> &'static [Deployer] {
    &catalogue().deployers
}
