//! The names and labels by which the objects of one installation are recognised.
//!
//! A label counts only if it has the product's name. `app.kubernetes.io/part-of=keda-operator` on
//! `keda-admission` does. `part-of=platform` and `instance=controller-manager` do not, since many
//! operators may have those.

use std::collections::BTreeSet;

use crate::api::{Json, Obj, Object};
use crate::catalogue::NameList;

pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const PART_OF: &str = "app.kubernetes.io/part-of";
/// OLM puts `operators.coreos.com/PACKAGE.NAMESPACE` on all that it installs, CRDs included.
pub const OLM_PACKAGE: &str = "operators.coreos.com/";
/// clusterctl puts this on all objects of a provider.
const CLUSTER_API_PROVIDER: &str = "cluster.x-k8s.io/provider";

/// A label's key and value.
pub type OwnLabel = (String, String);

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// The words that tell one product from another.
pub fn telling_words(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| {
        word.len() > 1
            && !NameList::CommonWords.contains(word)
            && !NameList::HelperWords.contains(word)
    })
}

pub fn is_a_controllers_name(name: &str) -> bool {
    words(name).any(|word| NameList::ControllerWords.contains(word))
}

/// The paths of a workload's images, without registry, tag or digest.
pub fn images(workload: &Object) -> impl Iterator<Item = &str> {
    containers(workload).iter().map(|container| {
        let image = container.text("/image");
        let path = image
            .split_once('/')
            .filter(|(host, _)| host.contains(['.', ':']));
        path.map_or(image, |(_, path)| path)
            .split([':', '@'])
            .next()
            .unwrap_or_default()
    })
}

fn containers(workload: &Object) -> &[serde_json::Value] {
    workload
        .body()
        .list(if workload.resource.kind == "CronJob" {
            "/spec/jobTemplate/spec/template/spec/containers"
        } else {
            "/spec/template/spec/containers"
        })
}

/// Whether two workloads run the same programs, and so are two installations of one operator.
pub fn is_copy(one: &Object, other: &Object) -> bool {
    fn programs(workload: &Object) -> Vec<(&str, &str, &str)> {
        let with_images = containers(workload).iter().zip(images(workload));
        with_images
            .map(|(it, image)| (image, it.text("/name"), it.text("/command/0")))
            .collect()
    }
    one.resource.kind == other.resource.kind
        && !containers(one).is_empty()
        && programs(one) == programs(other)
}

/// Whether the label's value is meant to name an application or one installation of it.
pub fn is_naming_key(key: &str) -> bool {
    [
        INSTANCE,
        PART_OF,
        CLUSTER_API_PROVIDER,
        "application",
        "release",
    ]
    .contains(&key)
        || key.ends_with("/release")
        || NameList::NameLabels.names().any(|known| known == key)
}

/// The labels of a workload that other objects of its installation may share.
pub fn own_labels(workload: &Object) -> impl Iterator<Item = OwnLabel> {
    let has_word = |wanted: &str| {
        let mut names = images(workload).chain([workload.name.as_str()]);
        names.any(|name| words(name).any(|word| word.starts_with(wanted)))
    };
    let is_own = move |(key, value): &(&str, &str)| {
        *key == CLUSTER_API_PROVIDER
            || key.starts_with(OLM_PACKAGE)
            || (is_naming_key(key) && telling_words(value).any(has_word))
    };
    workload
        .labels
        .iter()
        .filter(is_own)
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
}

/// The first telling word of each workload's name and labels, with which the names of an
/// installation's other objects usually begin.
pub fn stems(workloads: &[Obj], labels: &BTreeSet<OwnLabel>) -> BTreeSet<String> {
    let names = workloads.iter().map(|workload| workload.name.as_str());
    let names = names.chain(labels.iter().map(|(_, value)| value.as_str()));
    names
        .filter_map(|name| telling_words(name).next())
        .map(str::to_owned)
        .collect()
}

/// The chart's name in a label such as `helm.sh/chart=cert-manager-v1.21.1`.
pub fn chart_in_label(workload: &Object) -> Option<&str> {
    let value = workload
        .labels
        .get("helm.sh/chart")
        .or(workload.labels.get("chart"))?;
    let is_version = |rest: &str| {
        let (major, _) = rest
            .trim_start_matches('v')
            .split_once('.')
            .unwrap_or_default();
        major.parse::<u32>().is_ok()
    };
    let mut splits = value
        .match_indices('-')
        .filter_map(|(at, _)| value.split_at_checked(at));
    splits
        .find(|(_, rest)| is_version(rest.trim_start_matches('-')))
        .map(|(name, _)| name)
}
