//! Whatever could run a controller, as the names by which it can be known: a Deployment,
//! StatefulSet, DaemonSet, CronJob or Pod. A ServiceAccount stands in for a program that uses it
//! from elsewhere.

use std::cell::OnceCell;

use foldhash::HashSet;
use serde_json::Value;

use super::names::{has_phrase, is_among, is_kubernetes_itself, words};
use super::rbac::Subject;
use crate::api::{Json, Name, Obj, Type};

/// Parts of a product that run beside its controller, often under the same ServiceAccount.
const SIDE_ROLES: &str = "webhook webhooks admission cainjector metrics apiserver server ui dashboard exporter \
    autoscaler activator deployer proxy notifications console";
const MAIN_ROLES: &str = "controller operator manager";

pub struct Workload {
    pub object: Obj,
    /// The RBAC subjects that it runs as. A mirror Pod has none.
    pub subjects: Vec<Subject>,
    /// The words of all its names and of its namespace, in lower case.
    words: OnceCell<HashSet<Name>>,
}

fn pod_spec(object: &Obj) -> &Value {
    object.body().at(match object.resource.kind.as_str() {
        "Pod" => "/spec",
        "CronJob" => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    })
}

impl Workload {
    pub fn new(object: Obj) -> Self {
        let subjects = if Self::is_third_party_mirror(&object) {
            Vec::new()
        } else {
            Subject::all_of(
                object.namespace().unwrap_or_default(),
                Self::account_of(&object),
            )
        };
        Self {
            object,
            subjects,
            words: OnceCell::new(),
        }
    }

    pub fn account_of(object: &Obj) -> &str {
        if object.is(Type::SERVICE_ACCOUNT) {
            return &object.name;
        }
        pod_spec(object)
            .some_text("/serviceAccountName")
            .unwrap_or("default")
    }

    /// Whether the object shows a static Pod that is no part of Kubernetes itself.
    pub fn is_third_party_mirror(object: &Obj) -> bool {
        let is_default_rbac = || {
            is_kubernetes_itself(&object.name)
                || ["etcd-", "kube-proxy-"]
                    .iter()
                    .any(|name| object.name.starts_with(name))
        };
        let of_node = || {
            object
                .controller()
                .is_some_and(|owner| owner.kind == "Node")
        };
        object.is(Type::POD)
            && (object.annotation("kubernetes.io/config.mirror").is_some() || of_node())
            && !is_default_rbac()
    }

    fn pod_spec(&self) -> &Value {
        pod_spec(&self.object)
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        Self::account_of(&self.object)
    }

    /// Its name, and the labels that are meant to name it.
    pub fn own_names(&self) -> impl Iterator<Item = &str> {
        let labels = ["app.kubernetes.io/name", "app", "k8s-app", "name"]
            .into_iter()
            .filter_map(|key| self.object.labels.get(key));
        [self.object.name.as_str()].into_iter().chain(labels)
    }

    /// Image paths without registry or tag.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.pod_spec().list("/containers").iter().map(|container| {
            let image = container.text("/image");
            let path = image
                .split_once('/')
                .filter(|(host, _)| host.contains(['.', ':']))
                .map_or(image, |(_, path)| path);
            path.trim_start_matches('/')
                .split([':', '@'])
                .next()
                .unwrap_or_default()
        })
    }

    /// What its processes are probably called, and so what their field manager is.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let containers = self.pod_spec().list("/containers").iter();
        let named = containers
            .flat_map(|container| [container.text("/command/0"), container.text("/name")]);
        named
            .chain(self.images())
            .filter_map(|path| path.rsplit('/').next())
            .filter(|name| !name.is_empty())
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
        self.own_names()
            .chain(self.programs())
            .chain(self.images())
            .chain(labels)
            .chain([self.account()])
    }

    fn words(&self) -> &HashSet<Name> {
        self.words.get_or_init(|| {
            let all = self.all_names().chain([self.namespace()]).flat_map(words);
            all.map(|word| word.to_ascii_lowercase().into()).collect()
        })
    }

    /// `word` is in lower case.
    pub fn has_word(&self, word: &str) -> bool {
        self.words().contains(word)
    }

    /// Whether the phrase is in the name of the workload or of a program, and not only in a label
    /// or an image's path.
    pub fn is_called(&self, phrase: &str) -> bool {
        self.own_names()
            .chain(self.programs())
            .any(|name| has_phrase(name, phrase))
    }

    pub fn mentions(&self, phrase: &str) -> bool {
        words(phrase).all(|word| self.has_word(&word.to_ascii_lowercase()))
            && self.all_names().any(|name| has_phrase(name, phrase))
    }

    pub fn is_named_like_controller(&self) -> bool {
        words(&self.object.name).any(|word| is_among(word, MAIN_ROLES))
    }

    pub fn is_named_like_helper(&self) -> bool {
        words(&self.object.name).any(|word| is_among(word, SIDE_ROLES))
    }

    /// Like `mentions`, but also at the start of a word, in the namespace and in registries, where
    /// a name proves little.
    pub fn hints_at(&self, phrase: &str) -> bool {
        let images = self
            .pod_spec()
            .list("/containers")
            .iter()
            .map(|container| container.text("/image"));
        let phrase = without_separators(phrase);
        self.all_names()
            .chain([self.namespace()])
            .chain(images)
            .any(|text| {
                let (whole, mut start) = (without_separators(text), 0);
                words(text).any(|word| {
                    start += word.len();
                    whole[start - word.len()..].starts_with(&phrase)
                })
            })
    }

    /// The Helm release or OLM package that installed both it and `other`.
    pub fn installed_with(&self, other: &Obj) -> Option<String> {
        let [own, others] = [&self.object, other].map(|object| {
            (
                object.annotation("meta.helm.sh/release-name"),
                object.annotation("meta.helm.sh/release-namespace"),
            )
        });
        if let Some(release) = own.0.filter(|_| own == others) {
            return Some(format!("the Helm release {release}"));
        }
        let mut packages = other
            .labels
            .iter()
            .filter(|(key, _)| self.object.labels.get(key).is_some());
        packages.find_map(|(key, _)| {
            Some(format!(
                "the OLM package {}",
                key.strip_prefix("operators.coreos.com/")?
            ))
        })
    }
}

fn without_separators(text: &str) -> String {
    words(text).collect::<String>().to_ascii_lowercase()
}
