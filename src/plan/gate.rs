//! What must be gone before a step is written.
//!
//! A gate is made of groups of objects, and steps share those groups. When 1,000 ConfigMaps wait
//! for the clean-ups of 1,000 Databases, there is one list of Databases, and not a thousand.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use crate::api::Obj;

/// A set of objects that several gates may share.
pub type GateGroup = Rc<BTreeSet<Obj>>;

/// The objects that must be gone before a step is written. No group in it is empty.
#[derive(Clone, Debug, Default)]
pub struct Gate(Vec<GateGroup>);

impl Gate {
    /// Whether the step waits for nothing.
    pub fn is_open(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, group: GateGroup) {
        if !group.is_empty() {
            self.0.push(group);
        }
    }

    pub fn groups(&self) -> &[GateGroup] {
        &self.0
    }

    /// The gate cannot open before this group is gone, so a run that waits need watch only this
    /// one.
    pub fn largest_group(&self) -> Option<&GateGroup> {
        self.0.iter().max_by_key(|group| group.len())
    }

    /// Each group once, however many gates share it.
    pub fn distinct<'g>(
        groups: impl IntoIterator<Item = &'g GateGroup>,
    ) -> impl Iterator<Item = &'g GateGroup> {
        let mut seen = HashSet::default();
        groups
            .into_iter()
            .filter(move |group| seen.insert(Rc::as_ptr(group)))
    }

    /// All the objects that any of these gates waits for.
    pub fn awaited_by<'g>(gates: impl IntoIterator<Item = &'g Self>) -> BTreeSet<&'g Obj> {
        Self::distinct(gates.into_iter().flat_map(Self::groups))
            .flat_map(|group| group.iter())
            .collect()
    }
}

impl FromIterator<GateGroup> for Gate {
    fn from_iter<I: IntoIterator<Item = GateGroup>>(groups: I) -> Self {
        Self(
            groups
                .into_iter()
                .filter(|group| !group.is_empty())
                .collect(),
        )
    }
}
