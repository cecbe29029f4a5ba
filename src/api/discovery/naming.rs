//! Finds the type that a word on the command line means, by kubectl's rules.

use std::sync::Arc;

use super::{Discovery, Resource};

type ResourceFilter<'a> = dyn Fn(&Resource) -> bool + 'a;

impl Discovery {
    /// Every type that `word` can mean, in kubectl's order of choice: `deploy`, `Deployment`,
    /// `deployments.apps`, `deploy.v1.apps`, `configmaps.v1.`.
    pub fn meanings(&self, word: &str) -> Vec<&Arc<Resource>> {
        let (name, qualifier) = match word.split_once('.') {
            Some((name, qualifier)) => (name, Some(qualifier.to_lowercase())),
            None => (word, None),
        };
        let by_name = |resource: &Resource| {
            [&resource.plural, &resource.singular, &resource.kind]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
        };
        let by_short_name =
            |resource: &Resource| resource.short_names.iter().any(|short| short == name);
        let named =
            |among: &'_ [Arc<Resource>], qualifies: &dyn Fn(&Resource) -> bool| -> Vec<usize> {
                let matching = |test: &dyn Fn(&Resource) -> bool| {
                    (0..among.len())
                        .filter(|&index| qualifies(&among[index]) && test(&among[index]))
                        .collect::<Vec<_>>()
                };
                Some(matching(&by_name))
                    .filter(|found| !found.is_empty())
                    .unwrap_or_else(|| matching(&by_short_name))
            };
        let Some(qualifier) = qualifier else {
            return named(self.preferred(), &|_| true)
                .into_iter()
                .map(|index| &self.preferred()[index])
                .collect();
        };
        let attempts: [(_, &ResourceFilter<'_>); 3] = [
            (self.all(), &|resource| {
                qualifier.split_once('.') == Some((&resource.version, &resource.group))
            }),
            (self.preferred(), &|resource| resource.group == qualifier),
            (self.preferred(), &|resource| {
                resource.group.starts_with(&qualifier)
            }),
        ];
        attempts
            .into_iter()
            .map(|(among, qualifies)| {
                named(among, qualifies)
                    .into_iter()
                    .map(|index| &among[index])
                    .collect::<Vec<_>>()
            })
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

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
    fn a_slip_gets_a_suggestion() {
        assert_eq!(
            discovery().suggest("deplyoment").as_deref(),
            Some("deployment")
        );
        assert_eq!(discovery().suggest("zzzzzzzz"), None);
    }
}
