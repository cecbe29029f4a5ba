//! How entries spell types. A type that fits nothing turns its entry off, so a team is told of such
//! types in its files.

use crate::api::{Discovery, Resource};

/// A kind with more typos than this is taken to be another kind.
const MAX_TYPOS: usize = 2;

/// A type as one of a team's own entries has it.
#[derive(Debug)]
pub struct WrittenType {
    pub pattern: String,
    /// `FILE:LINE` of the entry.
    pub place: String,
    /// Whether it is in `on`, which also takes kubectl's spelling, and not in the `types` of a
    /// link's end.
    pub is_of_held_object: bool,
}

/// Whether a pattern means this type: as `Kind.group`, or as kubectl takes it, such as
/// `databases.db.acme.example`.
pub fn means(pattern: &str, resource: &Resource) -> bool {
    let (name, group) = name_and_group(pattern);
    resource.fits(pattern) || (group == resource.group && resource.is_spelt_like(name))
}

/// The core group has no name.
fn name_and_group(pattern: &str) -> (&str, &str) {
    pattern.split_once('.').unwrap_or((pattern, ""))
}

impl WrittenType {
    /// A note, if it fits no served type although its API group is served. One file may serve
    /// clusters of which only some have a group, so a group that is not served is no mistake.
    pub fn mismatch(&self, discovery: &Discovery) -> Option<String> {
        let Self {
            pattern,
            place,
            is_of_held_object,
        } = self;
        let fits = |resource: &Resource| {
            if *is_of_held_object {
                means(pattern, resource)
            } else {
                resource.fits(pattern)
            }
        };
        let (name, group) = name_and_group(pattern);
        if discovery.stale.iter().any(|api| api.group == group)
            || discovery.preferred().iter().any(|each| fits(each))
        {
            return None;
        }
        // The group may have been left out, have a version before it, or be written as in an
        // apiVersion.
        let name = if pattern.contains('/') {
            pattern.rsplit('/').next().unwrap_or(name)
        } else {
            name
        };
        let is_in_group = |resource: &Resource| {
            group == resource.group
                || group.split_once('.') == Some((&resource.version, &resource.group))
        };
        let served = || discovery.all().iter();
        if !pattern.contains('/') && !served().any(|resource| is_in_group(resource)) {
            return None;
        }
        let typos = |resource: &Resource| {
            let from = |known: &str| {
                strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase())
            };
            from(&resource.kind).min(from(&resource.plural))
        };
        let near =
            served().filter(|resource| is_in_group(resource) && typos(resource) <= MAX_TYPOS);
        let meant = near.min_by_key(|resource| typos(resource));
        let advice = match meant.or_else(|| served().find(|resource| resource.is_spelt_like(name)))
        {
            Some(meant) => format!(
                "did you mean {}?",
                format!("{}.{}", meant.kind, meant.group).trim_end_matches('.')
            ),
            // A dump shows only some of a group's types.
            None if !discovery.complete => return None,
            None => "a type is written Kind.group, such as Deployment.apps".to_owned(),
        };
        Some(format!(
            "{place}: no served type fits {pattern:?}, so that part of the entry has no effect; {advice}"
        ))
    }
}
