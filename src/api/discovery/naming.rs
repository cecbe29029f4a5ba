//! Finds the type that a word on the command line means, by kubectl's rules.

use std::sync::Arc;

use super::{Discovery, Resource};

/// The candidates that have this name as their plural, singular or kind. Only if there is none do
/// short names count.
fn with_name<'d>(
    name: &str,
    candidates: impl Iterator<Item = &'d Arc<Resource>> + Clone,
) -> Vec<&'d Arc<Resource>> {
    let has_name = |resource: &&Arc<Resource>| {
        [&resource.plural, &resource.singular, &resource.kind]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
    };
    let found: Vec<_> = candidates.clone().filter(has_name).collect();
    if !found.is_empty() {
        return found;
    }
    candidates
        .filter(|resource| resource.short_names.iter().any(|short| short == name))
        .collect()
}

impl Discovery {
    /// Every type that `word` can mean, in kubectl's order of choice: `deploy`, `Deployment`,
    /// `deployments.apps`, `deploy.v1.apps`, `configmaps.v1.`.
    pub fn meanings(&self, word: &str) -> Vec<&Arc<Resource>> {
        let preferred = || self.preferred().iter();
        let Some((name, qualifier)) = word.split_once('.') else {
            return with_name(word, preferred());
        };
        // What follows the name is tried as `VERSION.GROUP`, as a group, and as a group's start.
        let qualifier = qualifier.to_lowercase();
        let in_version = self.all().iter().filter(|resource| {
            qualifier.split_once('.') == Some((&resource.version, &resource.group))
        });
        let in_group = preferred().filter(|resource| resource.group == qualifier);
        let in_longer_group = preferred().filter(|resource| resource.group.starts_with(&qualifier));
        let mut found = with_name(name, in_version);
        if found.is_empty() {
            found = with_name(name, in_group);
        }
        if found.is_empty() {
            found = with_name(name, in_longer_group);
        }
        found
    }

    /// The types of a category, such as `all`.
    pub fn category(&self, word: &str) -> Vec<&Arc<Resource>> {
        self.preferred()
            .iter()
            .filter(|resource| resource.categories.iter().any(|name| name == word))
            .collect()
    }

    /// The type that a misspelt word is closest to.
    pub fn suggest(&self, word: &str) -> Option<String> {
        let word = word.to_lowercase();
        let spellings = self.preferred().iter().flat_map(|resource| {
            let bare = [&resource.plural, &resource.singular]
                .into_iter()
                .chain(&resource.short_names);
            bare.map(ToString::to_string)
                .chain([resource.qualified(), resource.qualified_kind()])
        });
        spellings
            .map(|spelling| (strsim::damerau_levenshtein(&word, &spelling), spelling))
            .filter(|(distance, _)| *distance <= (word.len() / 3).clamp(1, 3))
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, spelling)| spelling)
    }
}

#[cfg(test)]
mod tests {
    use super::super::built_in_resources;
    use super::*;

    fn discovery() -> Discovery {
        let mut resources = built_in_resources();
        resources.extend(
            ["a.example/v1", "b.example/v1"].map(|group| Resource::guessed(group, "Widget", true)),
        );
        Discovery::new(resources, Vec::new(), true, None)
    }

    #[test]
    fn words_mean_what_they_mean_to_kubectl() {
        let discovery = discovery();
        let meaning = |word| {
            discovery
                .meanings(word)
                .iter()
                .map(|found| found.qualified())
                .collect::<Vec<_>>()
                .join(" ")
        };
        for word in [
            "deploy",
            "Deployment",
            "DEPLOYMENTS",
            "deploy.apps",
            "Deployment.v1.apps",
            "deployments.app",
        ] {
            assert_eq!(meaning(word), "deployments.apps", "{word}");
        }
        for word in ["configmaps.v1.", "cm.v1.", "configmaps."] {
            assert_eq!(meaning(word), "configmaps", "{word}");
        }
        for word in ["DEPLOY", "configmaps.v1", "", "."] {
            assert_eq!(meaning(word), "", "{word}");
        }
        assert_eq!(meaning("widgets"), "widgets.a.example widgets.b.example");
        assert_eq!(meaning("endpoints"), "endpoints");
    }

    #[test]
    fn a_typo_gets_a_suggestion() {
        assert_eq!(
            discovery().suggest("deplyoment").as_deref(),
            Some("deployment")
        );
        assert_eq!(discovery().suggest("zzzzzzzz"), None);
    }
}
