//! What holds for any objects at all.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::builder::{HOUR, Value, ago, json};
use super::harness::Files;

const KINDS: &[(&str, &str)] = &[
    ("v1", "ConfigMap"),
    ("v1", "Pod"),
    ("v1", "Namespace"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "PersistentVolume"),
    ("v1", "Node"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "Pod"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    ),
    ("shop.example/v1", "Widget"),
];
const FINALIZERS: &[&str] = &[
    "foregroundDeletion",
    "orphan",
    "kubernetes.io/pvc-protection",
    "kubernetes.io/pv-protection",
    "shop.example/keep",
    "",
    "é/.",
];
const MOST_OBJECTS: usize = 10;

/// Objects named by their place in the list, with references that are right as often as wrong.
fn objects() -> impl Strategy<Value = Vec<Value>> {
    let reference = (
        0..MOST_OBJECTS,
        prop::option::of(select(KINDS)),
        any::<bool>(),
    );
    let object = (
        select(KINDS),
        0..3usize,
        any::<bool>(),
        subsequence(FINALIZERS, 0..3),
        prop::collection::vec(reference, 0..3),
        0..MOST_OBJECTS,
    );
    prop::collection::vec(object, 1..=MOST_OBJECTS).prop_map(|drawn| {
        let name = |index: usize| format!("o{index}");
        let build = |index: usize| {
            let ((api_version, kind), namespace, deleted, finalizers, owners, other) = &drawn[index];
            let owners = owners.iter().map(|(owner, said, blocks): &(usize, Option<(&str, &str)>, bool)| {
                let (api_version, kind) = said.or(drawn.get(*owner).map(|owner| owner.0)).unwrap_or(KINDS[0]);
                json!({"apiVersion": api_version, "kind": kind, "name": name(*owner), "uid": name(*owner), "blockOwnerDeletion": blocks})
            });
            json!({
                "apiVersion": api_version, "kind": kind,
                "metadata": {"name": name(index), "uid": name(index), "namespace": name(*namespace), "finalizers": finalizers,
                             "deletionTimestamp": deleted.then(|| ago(3 * HOUR)), "ownerReferences": owners.collect::<Vec<_>>()},
                "spec": {"nodeName": name(*other), "finalizers": finalizers, "claimRef": {"name": name(*other), "namespace": name(*namespace)},
                         "volumes": [{"persistentVolumeClaim": {"claimName": name(*other)}}], "versions": other, "selector": 7},
                "status": {"phase": "Bound", "conditions": [null, {"type": "Ready", "status": "Unknown"}]},
                "webhooks": [{"rules": [{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}], "clientConfig": {"service": {"name": "a", "namespace": "b"}}}],
            })
        };
        (0..drawn.len()).map(build).collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn any_snapshot_gets_an_answer_that_does_not_depend_on_its_order((objects, shuffled) in objects().prop_flat_map(|objects| (Just(objects.clone()), Just(objects).prop_shuffle()))) {
        let (snapshot, reordered) = (Files::holding(&objects), Files::holding(&shuffled));
        let reloaded = snapshot.saved_and_loaded();
        let report = |files: &Files, question: &str| files.output(&format!("{question} -o json")).unwrap();
        let everything = "cm,pods,ns,pvc,pv,deploy,clusterroles,crd -A";
        let questions = ["-A".to_owned(), "-A --preflight".to_owned(), everything.to_owned(), format!("{everything} --preflight --cascade=foreground")];
        for question in questions {
            let answer = report(&snapshot, &question);
            prop_assert_eq!(&answer, &report(&reordered, &question), "{}", question);
            prop_assert_eq!(&answer, &report(&reloaded, &question), "{}", question);
        }
        for format in ["text", "dot", "junit", "github", "yaml"] {
            let arguments = format!("-A -o {format}");
            prop_assert!(!snapshot.output(&arguments).unwrap().is_empty());
        }
    }
}
