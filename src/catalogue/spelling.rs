//! How catalogue entries spell types, and the note about a misspelt one.
//!
//! An entry for `Databse.db.acme.example` matches no object, and so would silently have no effect.
//! If the cluster serves `db.acme.example`, the report therefore has a note with the entry's file
//! and line, and suggests `Database.db.acme.example`.

use crate::api::{Discovery, Resource};

/// A kind that differs in more characters than this is taken to be another kind.
const MAX_TYPOS: usize = 2;

/// A type as it is written in one of a team's own entries.
#[derive(Debug)]
pub struct WrittenType {
    pub pattern: String,
    /// `FILE:LINE` of the entry.
    pub place: String,
    /// True for a type in `on`, which also takes kubectl's spelling. False for one in the `types`
    /// of a link's end, which takes only `Kind.group`.
    pub is_of_held_object: bool,
}

/// Whether a pattern means this type: as `Kind.group`, or as kubectl takes it, such as
/// `databases.db.acme.example`.
pub fn means(pattern: &str, resource: &Resource) -> bool {
    let (name, group) = name_and_group(pattern);
    resource.fits(pattern) || (group == resource.group && resource.is_spelt_like(name))
}

/// Splits `Kind.group`. The core group's name is empty.
fn name_and_group(pattern: &str) -> (&str, &str) {
    pattern.split_once('.').unwrap_or((pattern, ""))
}

impl WrittenType {
    /// A note, if the cluster serves this type's API group but not the type. A team may use one
    /// file for many clusters, so a group that this cluster does not serve is no mistake.
    pub fn mismatch(&self, discovery: &Discovery) -> Option<String> {
        let Self { pattern, place, .. } = self;
        let (name, group) = name_and_group(pattern);
        let is_group_unreadable = discovery.stale.iter().any(|api| api.group == group);
        if is_group_unreadable || discovery.preferred().iter().any(|served| self.fits(served)) {
            return None;
        }
        // The group may have been left out, have a version before it, or be written as in an
        // apiVersion.
        let after_slash = pattern.rsplit_once('/').map(|(_, name)| name);
        let name = after_slash.unwrap_or(name);
        let is_in_group = |resource: &Resource| {
            group == resource.group
                || group.split_once('.') == Some((&resource.version, &resource.group))
        };
        let served = || discovery.all().iter();
        if after_slash.is_none() && !served().any(|resource| is_in_group(resource)) {
            return None;
        }
        let nearest_in_group = served()
            .filter(|resource| is_in_group(resource) && typos(name, resource) <= MAX_TYPOS)
            .min_by_key(|resource| typos(name, resource));
        let in_any_group = || served().find(|resource| resource.is_spelt_like(name));
        let advice = match nearest_in_group.or_else(in_any_group) {
            Some(meant) => {
                let meant = format!("{}.{}", meant.kind, meant.group);
                format!("did you mean {}?", meant.trim_end_matches('.'))
            }
            // A dump shows only some of a group's types.
            None if !discovery.complete => return None,
            None => "a type is written Kind.group, such as Deployment.apps".to_owned(),
        };
        Some(format!(
            "{place}: the cluster has no type {pattern:?}, so that part of the entry has no \
             effect; {advice}"
        ))
    }

    fn fits(&self, resource: &Resource) -> bool {
        if self.is_of_held_object {
            means(&self.pattern, resource)
        } else {
            resource.fits(&self.pattern)
        }
    }
}

/// The edit distance from a name to the type's kind or its plural, whichever is nearer.
fn typos(name: &str, resource: &Resource) -> usize {
    let distance =
        |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
    distance(&resource.kind).min(distance(&resource.plural))
}
