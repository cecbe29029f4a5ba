//! The fields of a manifest that a world goes by.

use crate::tests::builder::*;

pub const PROTECT: &str = "why-stuck/protect";
/// The label that `-l` selects by, and its value.
pub const SELECTED: (&str, &str) = ("tier", "preview");
/// Holds the UID of a custom object, whose controller deletes whatever is labelled so.
pub const MADE_FOR: &str = "made-for";
/// The Helm release that `--release` names.
pub const RELEASE: &str = "app";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const RECLAIM_POLICY: &str = "/spec/persistentVolumeReclaimPolicy";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const VOLUME: &str = "PersistentVolume";
pub const CRD: &str = "CustomResourceDefinition";

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Manifest {
    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap()
    }

    /// Its namespace, which is empty if it has none.
    pub fn home(&self) -> &str {
        self.0["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    /// As a command line names it.
    pub fn handle(&self) -> String {
        format!("{}/{}", self.kind().to_lowercase(), self.name())
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        items(&self.0["metadata"]["finalizers"])
            .chain(items(&self.0["spec"]["finalizers"]))
            .flat_map(Value::as_str)
    }

    pub fn is_held_by(&self, finalizer: &str) -> bool {
        self.finalizers().any(|name| name == finalizer)
    }

    pub fn owners(&self) -> impl Iterator<Item = &str> {
        items(&self.0["metadata"]["ownerReferences"])
            .flat_map(|reference| reference["uid"].as_str())
    }

    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.owners().any(|uid| uid == owner.uid())
    }

    /// Whether it is a Pod or a ReplicaSet that a workload has made.
    pub fn is_controlled(&self) -> bool {
        items(&self.0["metadata"]["ownerReferences"])
            .any(|reference| reference["controller"] == true)
    }

    pub fn mounts(&self, claim: &Self) -> bool {
        items(&self.0["spec"]["volumes"]).any(|it| {
            it["persistentVolumeClaim"]["claimName"] == claim.name() && self.home() == claim.home()
        })
    }

    /// Of a volume: the UID of its claim.
    pub fn bound_to(&self) -> Option<&str> {
        self.0["spec"]["claimRef"]["uid"].as_str()
    }

    pub fn is_instance_of(&self, crd: &Self) -> bool {
        crd.0["spec"]["names"]["kind"] == self.kind()
    }

    pub fn is_kept(&self) -> bool {
        self.0["metadata"]["annotations"][RESOURCE_POLICY] == "keep"
    }

    pub fn release(&self) -> Option<&str> {
        self.0["metadata"]["annotations"][RELEASE_NAME].as_str()
    }

    pub fn of_release(self, name: &str) -> Self {
        self.annotated(RELEASE_NAME, name)
            .annotated("meta.helm.sh/release-namespace", SHOP)
    }

    /// How a Helm record or an Argo CD Application lists it.
    pub fn entry(&self) -> Value {
        let api_version = self.text("/apiVersion");
        json!({
            "apiVersion": api_version, "group": api_version.split_once('/').map(|(group, _)| group),
            "kind": self.kind(), "namespace": self.0["metadata"]["namespace"], "name": self.name(),
            "keep": self.is_kept(),
        })
    }

    fn is_listed_as(&self, entry: &Value) -> bool {
        entry["kind"] == self.kind()
            && entry["name"] == self.name()
            && entry["namespace"].as_str().unwrap_or_default() == self.home()
    }

    /// Of a Helm record: whether `helm uninstall` deletes the object. It goes by name, whoever has
    /// the object now.
    pub fn uninstalls(&self, object: &Self) -> bool {
        items(&self.0["record"]["manifest"])
            .any(|entry| object.is_listed_as(entry) && entry["keep"] == false)
    }

    /// Of an Application: whether the object is among its resources.
    pub fn tracks(&self, object: &Self) -> bool {
        items(&self.0["status"]["resources"]).any(|entry| object.is_listed_as(entry))
    }

    /// Of an Application: whether Argo CD deletes the object with it.
    pub fn deploys(&self, object: &Self) -> bool {
        self.tracks(object)
            && object.kind() != CRD
            && !object.is_kept()
            && object.owners().next().is_none()
    }

    pub fn has_marked(&self, object: &Self) -> bool {
        object.label(MADE_FOR).is_some_and(|uid| uid == self.uid())
    }

    /// One line, for the story of a failure.
    pub fn describe(&self) -> String {
        let metadata = &self.0["metadata"];
        let listed = |list: &Value| items(list).map(|it| it["name"].clone()).collect::<Value>();
        let facts = [
            ("deleted", metadata["deletionTimestamp"].clone()),
            ("finalizers", metadata["finalizers"].clone()),
            ("owners", self.owners().collect()),
            ("labels", metadata["labels"].clone()),
            ("release", self.release().into()),
            ("kept", self.is_kept().then_some(true).into()),
            ("mounts", listed(&self.0["spec"]["volumes"])),
            (
                "reclaim",
                self.0["spec"]["persistentVolumeReclaimPolicy"].clone(),
            ),
            ("deploys", listed(&self.0["status"]["resources"])),
            ("manifest", listed(&self.0["record"]["manifest"])),
        ];
        let told = facts
            .iter()
            .filter(|(_, value)| !value.is_null() && *value != json!([]));
        told.fold(self.uid().to_owned(), |line, (name, value)| {
            format!("{line} {name}={value}")
        })
    }
}
