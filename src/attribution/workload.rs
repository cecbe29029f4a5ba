//! Anything that could run a controller, and the names by which it can be recognised.
//!
//! A workload here is a Deployment, StatefulSet, DaemonSet, CronJob or Pod. A ServiceAccount can be
//! one too: it stands in for a program that uses the account from outside the cluster.
//!
//! There are three ways to match a name, from the strictest to the loosest: `is_called`, `mentions`
//! and `hints_at`. The strict ones help to make a candidate. The loosest only keeps a workload from
//! being ruled out.

use std::cell::OnceCell;

use foldhash::HashSet;
use serde_json::Value;

use super::names::{has_phrase, is_kubernetes_itself, words};
use super::rbac::Subject;
use crate::api::{Json, Name, Obj, Type};
use crate::catalogue::NameList;

/// An object that could run a controller.
pub struct Workload {
    pub object: Obj,
    /// The RBAC subjects that the workload runs as. A third party's mirror Pod has none, because it
    /// has no ServiceAccount.
    pub subjects: Vec<Subject>,
    account: Name,
    containers: Box<[Container]>,
    /// The words in all of the workload's names and in its namespace's name, in lower case.
    words: OnceCell<HashSet<Name>>,
}

/// A field that the container lacks is empty.
struct Container {
    name: Name,
    image: Name,
    command: Name,
}

/// `body` is the object's.
fn pod_spec<'b>(object: &Obj, body: &'b Value) -> &'b Value {
    body.at(match object.resource.kind.as_str() {
        "Pod" => "/spec",
        "CronJob" => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    })
}

fn account_in<'b>(object: &'b Obj, body: &'b Value) -> &'b str {
    if object.is(Type::SERVICE_ACCOUNT) {
        return &object.name;
    }
    pod_spec(object, body)
        .some_text("/serviceAccountName")
        .unwrap_or("default")
}

impl Workload {
    pub fn new(object: Obj) -> Self {
        let body = object.body_once();
        let account = Name::from(account_in(&object, &body));
        let container = |container: &Value| Container {
            name: container.text("/name").into(),
            image: container.text("/image").into(),
            command: container.text("/command/0").into(),
        };
        let containers = pod_spec(&object, &body).list("/containers");
        let containers = containers.iter().map(container).collect();
        let subjects = if Self::is_third_party_mirror(&object) {
            Vec::new()
        } else {
            Subject::all_of(object.namespace().unwrap_or_default(), &account)
        };
        Self {
            object,
            subjects,
            account,
            containers,
            words: OnceCell::new(),
        }
    }

    /// The name of the ServiceAccount that the object's Pods run as.
    pub fn account_of(object: &Obj) -> &str {
        account_in(object, object.body())
    }

    /// Whether the object is the mirror Pod of a static Pod that is no part of Kubernetes itself.
    pub fn is_third_party_mirror(object: &Obj) -> bool {
        let is_mirror = || {
            object.annotation("kubernetes.io/config.mirror").is_some()
                || object
                    .controller()
                    .is_some_and(|owner| owner.kind == "Node")
        };
        object.is(Type::POD)
            && is_mirror()
            && !is_kubernetes_itself(&object.name)
            && !NameList::KubernetesStaticPods.has_prefix_of(&object.name)
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        &self.account
    }

    /// The workload's name, and the values of the labels that are meant to name it.
    pub fn own_names(&self) -> impl Iterator<Item = &str> {
        let labels = NameList::NameLabels
            .names()
            .filter_map(|key| self.object.labels.get(key));
        [self.object.name.as_str()].into_iter().chain(labels)
    }

    /// Image paths without registry or tag.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.containers.iter().map(|container| {
            let image = container.image.as_str();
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

    /// What the workload's processes are probably called: its commands, containers and images. A
    /// program's field manager is by default the name of its executable.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        let containers = self.containers.iter();
        let named = containers.flat_map(|it| [it.command.as_str(), it.name.as_str()]);
        named
            .chain(self.images())
            .filter_map(|path| path.rsplit('/').next())
            .filter(|name| !name.is_empty())
    }

    /// The file name of each container's command, for the containers that set one.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.containers
            .iter()
            .filter(|container| !container.command.is_empty())
            .filter_map(|container| container.command.rsplit('/').next())
    }

    /// Every name and label value of the workload. Its namespace is left out, as other workloads
    /// share that.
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

    /// Whether any of the workload's names, or its namespace, has this word. `word` must be in
    /// lower case.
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

    /// Whether the phrase is in any of the workload's names, labels or image paths.
    pub fn mentions(&self, phrase: &str) -> bool {
        words(phrase).all(|word| self.has_word(&word.to_ascii_lowercase()))
            && self.all_names().any(|name| has_phrase(name, phrase))
    }

    /// Whether the workload's name has a word such as `controller` or `operator`.
    pub fn is_named_like_controller(&self) -> bool {
        words(&self.object.name).any(|word| NameList::ControllerWords.contains(word))
    }

    /// Whether the name has a word such as `webhook` or `dashboard`. Such parts of a product run
    /// beside its controller, often under the same ServiceAccount. But `dashboard-operator` is the
    /// controller of a dashboard.
    pub fn is_named_like_helper(&self) -> bool {
        let name = &self.object.name;
        !name.ends_with("-operator") && words(name).any(|word| NameList::HelperWords.contains(word))
    }

    /// Whether the workload's spec does not show which program runs: it has no command, or one such
    /// as `python`.
    pub fn hides_its_program(&self) -> bool {
        let is_launcher = |command| {
            NameList::Launchers
                .names()
                .any(|launcher| has_phrase(command, launcher))
        };
        self.commands().next().is_none() || self.commands().any(is_launcher)
    }

    /// Whether the workload was made for this namespace: a label's value or the end of its
    /// ServiceAccount's name is the namespace's name, which is not just the product's name too.
    pub fn is_dedicated_to(&self, namespace: &str) -> bool {
        let mut labels = self.object.labels.iter();
        let is_named = self.account().ends_with(&format!("-{namespace}"))
            || labels.any(|(key, value)| value == namespace && has_phrase(key, "namespace"));
        is_named && !self.images().any(|image| has_phrase(image, namespace))
    }

    /// Like `mentions`, but the phrase may also be only the start of a word, or be in the
    /// namespace's name or an image's registry. Such a match proves little.
    pub fn hints_at(&self, phrase: &str) -> bool {
        let images = self.containers.iter().map(|it| it.image.as_str());
        let phrase = without_separators(phrase);
        self.all_names()
            .chain([self.namespace()])
            .chain(images)
            .any(|text| has_at_start_of_word(text, &phrase))
    }

    /// The Helm release or OLM package that installed both the workload and `other`, in words.
    pub fn installed_with(&self, other: &Obj) -> Option<String> {
        let (release, namespace) = helm_release(&self.object);
        if let Some(name) = release
            && helm_release(other) == (release, namespace)
        {
            return Some(format!("the Helm release {name}"));
        }
        let package = other
            .labels
            .iter()
            .filter(|(key, _)| self.object.labels.get(key).is_some())
            .find_map(|(key, _)| key.strip_prefix("operators.coreos.com/"))?;
        Some(format!("the OLM package {package}"))
    }
}

/// An absent `spec.replicas` means 1.
pub fn is_scaled_to_zero(object: &Obj) -> bool {
    object.is_any(&[Type::DEPLOYMENT, Type::STATEFUL_SET])
        && object.body().number("/spec/replicas") == Some(0)
}

/// The name and the namespace of the Helm release that installed the object.
fn helm_release(object: &Obj) -> (Option<&str>, Option<&str>) {
    (
        object.annotation("meta.helm.sh/release-name"),
        object.annotation("meta.helm.sh/release-namespace"),
    )
}

/// Whether `letters` begins at the start of some word in the text. It may run on into the next
/// words, so `certmanager` is found in `my-cert-manager`.
fn has_at_start_of_word(text: &str, letters: &str) -> bool {
    let joined = without_separators(text);
    let mut start = 0;
    for word in words(text) {
        if joined[start..].starts_with(letters) {
            return true;
        }
        start += word.len();
    }
    false
}

fn without_separators(text: &str) -> String {
    words(text).collect::<String>().to_ascii_lowercase()
}
