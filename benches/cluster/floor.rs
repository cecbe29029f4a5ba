//! What the plugin is compared with: the cheapest way to list a scope, and the usual one.

use std::path::PathBuf;

use serde_json::Value;

use crate::measure::Job;
use crate::support::{Api, ControlPlane, items, text};

const PROTOBUF_METADATA: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub struct Baselines {
    url: String,
    authority: PathBuf,
    token: String,
    types: Vec<Type>,
}

struct Type {
    group: String,
    /// Such as `/apis/apps/v1`.
    root: String,
    plural: String,
    namespaced: bool,
}

impl Baselines {
    pub fn new(plane: &ControlPlane) -> Self {
        Self {
            url: plane.url().into(),
            authority: plane.folder().join("ca.crt"),
            token: plane.token(),
            types: listable_types(&plane.api()),
        }
    }

    pub fn count(&self) -> usize {
        self.types.len()
    }

    /// The bare metadata lists, from the server's cache and uncompressed. `None` is the whole
    /// cluster.
    pub fn floor(&self, namespace: Option<&str>) -> Job {
        let mut words = [
            "curl",
            "--silent",
            "--show-error",
            "--fail",
            "--fail-early",
            "--parallel",
            "--parallel-max",
            "32",
        ]
        .map(String::from)
        .to_vec();
        words.extend(["--header".into(), format!("Accept: {PROTOBUF_METADATA}")]);
        words.extend(["--cacert".into(), self.authority.display().to_string()]);
        words.extend(["--oauth2-bearer".into(), self.token.clone()]);
        let scope = namespace
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        for Type { root, plural, .. } in self
            .types
            .iter()
            .filter(|it| it.namespaced || namespace.is_none())
        {
            let url = format!("{}{root}{scope}/{plural}?resourceVersion=0", self.url);
            words.extend([url, "--output".into(), "/dev/null".into()]);
        }
        Job {
            words: words.into_iter().map(Into::into).collect(),
            exit: 0,
            mentions: "",
        }
    }

    pub fn kubectl_get(&self, namespace: &str) -> Job {
        let types = self
            .types
            .iter()
            .filter(|it| it.namespaced)
            .map(|it| format!("{}.{}", it.plural, it.group));
        let types = types.collect::<Vec<_>>().join(",");
        let words = [
            "kubectl",
            "get",
            &types,
            "--namespace",
            namespace,
            "--disable-compression",
        ];
        Job {
            words: words.map(Into::into).to_vec(),
            exit: 0,
            mentions: "configmap/root",
        }
    }
}

/// In their groups' preferred versions.
fn listable_types(api: &Api) -> Vec<Type> {
    let groups = api.try_request("GET", "/apis", None).unwrap();
    let root =
        |group: &Value| format!("/apis/{}", text(&group["preferredVersion"]["groupVersion"]));
    let named = items(&groups["groups"])
        .iter()
        .map(|group| (text(&group["name"]), root(group)));
    let mut types = Vec::new();
    for (group, root) in [("", "/api/v1".to_owned())].into_iter().chain(named) {
        for resource in items(&api.try_request("GET", &root, None).unwrap()["resources"]) {
            // What cannot be watched, such as ComponentStatus, is not stored either.
            if ["list", "watch"].iter().all(|verb| {
                items(&resource["verbs"])
                    .iter()
                    .any(|allowed| allowed == verb)
            }) {
                let (plural, namespaced) = (
                    text(&resource["name"]).into(),
                    resource["namespaced"] == true,
                );
                types.push(Type {
                    group: group.into(),
                    root: root.clone(),
                    plural,
                    namespaced,
                });
            }
        }
    }
    types
}
