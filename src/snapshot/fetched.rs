//! What the user has fetched into a dump already.
//!
//! This proves no absence, since a list may have been filtered or cut. It only tells a gap that
//! more files could fill from one that they cannot.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::api::{Name, Resource, Type};
use crate::snapshot::{Gap, GapReason, GapSubject};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fetched {
    /// Each type that was listed, with the namespace. `None` is the whole cluster.
    pub lists: BTreeSet<(String, Option<Name>)>,
    /// kubectl prints a type without objects as an empty List, which names no type. So one of those
    /// may be the answer for any type that the dump lacks.
    pub has_empty_list: bool,
}

impl Fetched {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Changes the reason of a gap if its `kubectl get` would add nothing.
    pub fn judge(&self, gap: Gap) -> Gap {
        let has_list = |resource: &Resource, namespace: &Option<Name>| {
            [namespace.clone(), None]
                .into_iter()
                .any(|scope| self.lists.contains(&(resource.qualified(), scope)))
        };
        let is_listed = match (&gap.what, &gap.why) {
            (GapSubject::Objects(query), GapReason::PartlyInFiles) => {
                has_list(&query.resource, &query.namespace)
            }
            (_, why) if *why != GapReason::NotInFiles => false,
            (GapSubject::Objects(query), _) => {
                self.has_empty_list || has_list(&query.resource, &query.namespace)
            }
            (GapSubject::Object(object), _) => has_list(&object.resource, &object.namespace),
            (GapSubject::Type(_), _) => self.has_empty_list,
            (GapSubject::Served(..), _) => {
                let crds = format!("{}.{}", Type::CRD.plural, Type::CRD.group);
                self.has_empty_list || self.lists.contains(&(crds, None))
            }
            _ => false,
        };
        if is_listed {
            gap.what.because(GapReason::BeyondFiles)
        } else {
            gap
        }
    }
}
