//! A Deployment, StatefulSet, DaemonSet or bare Pod, as the names by which it can be known.

use serde_json::Value;

use super::identity::{has_phrase, is_among, words};
use crate::api::{Json, Obj, Type};

/// Parts of a product that run beside its controller, often under the same ServiceAccount.
const SIDE_ROLES: &str = "webhook webhooks admission cainjector metrics apiserver server ui dashboard exporter \
    autoscaler activator deployer proxy notifications console";
const MAIN_ROLES: &str = "controller operator manager";

pub struct Workload {
    pub object: Obj,
}

impl Workload {
    fn pod_spec(&self) -> &Value {
        self.object.body().at(if self.object.is(Type::POD) { "/spec" } else { "/spec/template/spec" })
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        self.pod_spec().some_text("/serviceAccountName").unwrap_or("default")
    }

    /// Its name, and the labels that are meant to name it.
    pub fn own_names(&self) -> impl Iterator<Item = &str> {
        let labels = ["app.kubernetes.io/name", "app", "k8s-app", "name"]
            .into_iter()
            .filter_map(|key| self.object.labels.get(key));
        [self.object.name.as_str()].into_iter().chain(labels)
    }

    /// Image paths without registry or tag.
    fn images(&self) -> impl Iterator<Item = &str> {
        self.pod_spec().list("/containers").iter().map(|container| {
            let image = container.text("/image");
            let path =
                image.split_once('/').filter(|(host, _)| host.contains(['.', ':'])).map_or(image, |(_, path)| path);
            path.trim_start_matches('/').split([':', '@']).next().unwrap_or_default()
        })
    }

    /// What its processes are probably called, and so what their field manager is.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let containers = self.pod_spec().list("/containers").iter();
        let named = containers.flat_map(|container| [container.text("/command/0"), container.text("/name")]);
        named.chain(self.images()).filter_map(|path| path.rsplit('/').next()).filter(|name| !name.is_empty())
    }

    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.pod_spec()
            .list("/containers")
            .iter()
            .filter_map(|container| container.some_text("/command/0")?.rsplit('/').next())
    }

    /// Every name but the namespace's, which it shares with its neighbours.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        let labels = self.object.labels.iter().map(|(_, value)| value);
        self.own_names().chain(self.programs()).chain(self.images()).chain(labels).chain([self.account()])
    }

    pub fn mentions(&self, phrase: &str) -> bool {
        self.all_names().any(|name| has_phrase(name, phrase))
    }

    pub fn has_main_role(&self) -> bool {
        words(&self.object.name).any(|word| is_among(word, MAIN_ROLES))
    }

    pub fn has_side_role(&self) -> bool {
        words(&self.object.name).any(|word| is_among(word, SIDE_ROLES))
    }

    /// Like `mentions`, but also in parts of words, the namespace and the registries, where a name proves little.
    pub fn hints_at(&self, phrase: &str) -> bool {
        let images = self.pod_spec().list("/containers").iter().map(|container| container.text("/image"));
        let phrase = squeezed(phrase);
        self.all_names().chain([self.namespace()]).chain(images).any(|text| squeezed(text).contains(&phrase))
    }

    /// The Helm release or OLM package that installed both it and `other`.
    pub fn installed_with(&self, other: &Obj) -> Option<String> {
        const RELEASE: &str = "meta.helm.sh/release-name";
        if let Some(release) =
            other.annotation(RELEASE).filter(|release| self.object.annotation(RELEASE) == Some(release))
        {
            return Some(format!("the Helm release {release}"));
        }
        let mut packages = other.labels.iter().filter(|(key, _)| self.object.labels.get(key).is_some());
        packages.find_map(|(key, _)| Some(format!("the OLM package {}", key.strip_prefix("operators.coreos.com/")?)))
    }
}

fn squeezed(text: &str) -> String {
    words(text).collect::<String>().to_ascii_lowercase()
}
