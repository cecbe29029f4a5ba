//! What a cluster holds, and how its API server answers.

use std::collections::BTreeSet;

use super::*;
use crate::tests::harness;

/// A cluster with these objects. Each argument is one object or several, such as an operator.
macro_rules! cluster {
    ($($objects:expr),* $(,)?) => { Cluster::default()$(.with($objects))* };
}
pub(in crate::tests) use cluster;

/// Besides its objects it has their namespaces, the Node `worker`, and an APIService for each
/// custom API.
#[derive(Clone, Default)]
pub struct Cluster {
    /// The clusters for which the kubeconfig has a context, by the name of their destination.
    spokes: Vec<(String, Cluster)>,
    /// `None` is a current version.
    pub minor: Option<u32>,
    pub stale_apis: Vec<String>,
    /// The finalizers that a dry run of their removal leaves in place.
    pub restored: Vec<String>,
    /// Objects that share their UID with another.
    pub twins: Vec<Manifest>,
    given: Vec<Manifest>,
    absent_namespaces: Vec<String>,
    forbidden: Vec<String>,
    unconvertible: Vec<(String, String)>,
    /// Whether even consistent lists come from a cache that has converted the objects.
    pub has_warm_cache: bool,
    unreadable: Vec<(String, String)>,
    refusals: Vec<(Verb, String, Refusal)>,
    logs: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Delete,
    DeleteAtOnce,
    Update,
    UpdateStatus,
    Finalize,
}

/// An error, in the API server's own words.
#[derive(Clone)]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    pub fn by_webhook(name: &str) -> Self {
        Self::new(
            400,
            format!("admission webhook \"{name}.example\" denied the request: not today"),
        )
    }

    pub fn by_policy(name: &str) -> Self {
        Self::new(
            422,
            format!(
                "ValidatingAdmissionPolicy '{name}' with binding '{name}' denied request: not today"
            ),
        )
    }

    pub fn webhook_is_down(name: &str) -> Self {
        Self::new(
            500,
            format!(
                "Internal error occurred: failed calling webhook \"{name}.example\": no endpoints"
            ),
        )
    }

    pub fn forbidden(plural: &str) -> Self {
        Self::new(
            403,
            format!("{plural} is forbidden: User \"tenant\" cannot use resource \"{plural}\""),
        )
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CustomType {
    pub api_version: String,
    pub kind: String,
    pub namespaced: bool,
}

impl Cluster {
    /// An object takes the place of an earlier one with the same kind, namespace and name.
    pub fn with(mut self, objects: impl IntoIterator<Item = Manifest>) -> Self {
        self.given.extend(objects);
        let mut later = BTreeSet::new();
        self.given.reverse();
        self.given
            .retain(|object| later.insert(object.uid().to_owned()));
        self.given.reverse();
        self
    }

    pub fn without(mut self, objects: &[&Manifest]) -> Self {
        self.given
            .retain(|given| objects.iter().all(|object| object.uid() != given.uid()));
        self
    }

    /// The 34 of Kubernetes 1.34.
    pub fn deploying_to(mut self, destination: &str, spoke: Self) -> Self {
        self.spokes.insert(0, (destination.to_owned(), spoke));
        self
    }

    pub fn spoke(&self, destination: &str) -> Option<&Self> {
        self.spokes
            .iter()
            .find(|(name, _)| name == destination)
            .map(|(_, spoke)| spoke)
    }

    pub fn version(self, minor: u32) -> Self {
        Self {
            minor: Some(minor),
            ..self
        }
    }

    /// Discovery marks this `GROUP/VERSION` as failing.
    pub fn stale_api(mut self, api_version: &str) -> Self {
        self.stale_apis.push(api_version.to_owned());
        self
    }

    /// Makes ghosts of the objects in it.
    pub fn without_namespace(mut self, name: &str) -> Self {
        self.absent_namespaces.push(name.to_owned());
        self
    }

    /// Every read of this type gets a 403. `pods/log` stands for logs.
    pub fn forbidding(mut self, plural: &str) -> Self {
        self.forbidden.push(plural.to_owned());
        self
    }

    /// Every read of this version fails in the conversion webhook.
    pub fn failing_to_convert(mut self, plural: &str, version: &str) -> Self {
        self.unconvertible
            .push((plural.to_owned(), version.to_owned()));
        self
    }

    /// Every read of this type fails with this message.
    pub fn failing_to_read(mut self, plural: &str, message: &str) -> Self {
        self.unreadable
            .push((plural.to_owned(), message.to_owned()));
        self
    }

    /// Refuses dry runs on `PLURAL` or `PLURAL/NAME`. All others pass, whatever webhooks and
    /// policies there are.
    pub fn refusing(mut self, verb: Verb, what: &str, refusal: Refusal) -> Self {
        self.refusals.push((verb, what.to_owned(), refusal));
        self
    }

    pub fn restoring(mut self, finalizer: &str) -> Self {
        self.restored.push(finalizer.to_owned());
        self
    }

    pub fn logging(mut self, pod: &str, line: &str) -> Self {
        self.logs.push((pod.to_owned(), line.to_owned()));
        self
    }

    pub fn run(&self, arguments: &str) -> Report {
        let (printed, reads) = harness::run(self, &format!("{arguments} -o json")).unwrap();
        Report::new(&printed, reads)
    }

    /// What is printed, or the error.
    pub fn output(&self, arguments: &str) -> String {
        let printed = harness::run(self, arguments)
            .map_or_else(|error| format!("error: {error:#}"), |(printed, _)| printed);
        println!("{printed}");
        printed
    }

    pub fn preflight(&self, arguments: &str) -> Report {
        self.run(&format!("{arguments} --preflight"))
    }

    /// The report of a fix that is only planned.
    pub fn plan(&self, arguments: &str) -> Report {
        self.run(&format!("{arguments} --fix --dry-run=client"))
    }

    pub fn objects(&self) -> Vec<Value> {
        let homes: BTreeSet<&str> = self
            .given
            .iter()
            .map(|object| object.text("/metadata/namespace"))
            .collect();
        let exists = |name: &&str| {
            !name.is_empty() && !self.absent_namespaces.iter().any(|absent| absent == name)
        };
        let local_apis = self.custom_types().into_iter().map(|served| {
            let (group, version) = served.api_version.split_once('/').unwrap();
            object(
                "apiregistration.k8s.io/v1",
                "APIService",
                &format!("{version}.{group}"),
            )
            .cluster_scoped()
        });
        let all = cluster![
            homes.into_iter().filter(exists).map(namespace),
            node("worker"),
            local_apis
        ];
        all.with(self.given.clone())
            .given
            .into_iter()
            .chain(self.twins.clone())
            .map(|object| object.0)
            .collect()
    }

    /// The types of the CRDs and of the custom objects, the latest version first.
    pub fn custom_types(&self) -> Vec<CustomType> {
        let mut types = BTreeSet::new();
        for object in self.given.iter().chain(&self.twins) {
            let api_version = object.text("/apiVersion");
            if object.text("/kind") == "CustomResourceDefinition" {
                types.extend(object.0["spec"]["versions"].as_array().unwrap().iter().map(
                    |version| CustomType {
                        api_version: format!(
                            "{}/{}",
                            object.text("/spec/group"),
                            version["name"].as_str().unwrap()
                        ),
                        kind: object.text("/spec/names/kind").to_owned(),
                        namespaced: object.text("/spec/scope") == "Namespaced",
                    },
                ));
            } else if is_custom(api_version) {
                types.insert(CustomType {
                    api_version: api_version.to_owned(),
                    kind: object.text("/kind").to_owned(),
                    namespaced: !object.text("/metadata/namespace").is_empty(),
                });
            }
        }
        types.into_iter().rev().collect()
    }

    pub fn read(&self, plural: &str, version: &str) -> Result<(), Refusal> {
        if self.forbidden.iter().any(|forbidden| forbidden == plural) {
            return Err(Refusal::forbidden(plural));
        }
        if let Some((_, message)) = self.unreadable.iter().find(|(it, _)| it == plural) {
            return Err(Refusal::new(500, message));
        }
        if self
            .unconvertible
            .contains(&(plural.to_owned(), version.to_owned()))
        {
            return Err(Refusal::new(
                500,
                format!("conversion webhook for {plural} failed: no endpoints"),
            ));
        }
        Ok(())
    }

    /// Without a name it is the whole collection, which the refusal of any one object fails.
    pub fn dry_run(&self, verb: Verb, plural: &str, name: Option<&str>) -> Result<(), Refusal> {
        let covers = |what: &str| match what.split_once('/') {
            Some((refused_type, refused)) => {
                refused_type == plural && name.is_none_or(|name| name == refused)
            }
            None => what == plural,
        };
        let refused = self
            .refusals
            .iter()
            .find(|(refused, what, _)| *refused == verb && covers(what));
        refused.map_or(Ok(()), |(.., refusal)| Err(refusal.clone()))
    }

    pub fn log(&self, pod: &str, naming: Option<&str>) -> Result<Vec<String>, Refusal> {
        self.read("pods/log", "v1")?;
        let lines = self
            .logs
            .iter()
            .filter(|(of, line)| of == pod && naming.is_none_or(|name| line.contains(name)));
        Ok(lines.map(|(_, line)| line.clone()).collect())
    }
}

/// Two projects define their types by CRD and still use Kubernetes' own domain, and not every
/// cluster has every API.
fn is_custom(api_version: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    matches!(
        group,
        "snapshot.storage.k8s.io" | "gateway.networking.k8s.io"
    ) || api_version == NEWER_ADMISSION
        || (group.contains('.') && !group.ends_with(".k8s.io"))
}
