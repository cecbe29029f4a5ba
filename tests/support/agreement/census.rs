//! A list of all objects in the cluster, but for Events and what an aggregated API makes up.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::OnceLock;
use std::thread;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::support::{Api, eventually_some, items, name_of, text};

/// A consistent list of a quiet type can wait 100 ms for the server's cache, so many are asked for
/// at once.
const THREADS: usize = 32;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The kinds whose spec names an object that they go with.
const LISTED_WHOLE: [&str; 3] = ["Pod", "PersistentVolume", "IPAddress"];

/// An object as a request names it. `namespace` is empty for a cluster-scoped one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    pub group: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn new(group: &str, resource: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: group.into(),
            resource: resource.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The name of the CRD that would define its type.
    pub fn type_name(&self) -> String {
        format!("{}.{}", self.resource, self.group)
    }
}

pub struct Entry {
    pub uid: String,
    pub kind: String,
    pub address: Address,
    pub is_live: bool,
    /// By UID.
    pub owners: Vec<String>,
    /// What it goes with though no ownerReference says so, such as a volume's claim or a Pod's
    /// Node.
    pub anchor: Option<Address>,
}

pub struct Census {
    /// By UID.
    pub entries: HashMap<String, Entry>,
    uids: HashMap<Address, String>,
    /// The CRDs whose objects cannot be listed, as when their converter is down.
    unreadable: HashSet<String>,
}

#[derive(Clone)]
struct Type {
    group: String,
    version: String,
    resource: String,
    kind: String,
    is_custom: bool,
}

// Typed, so that the bulk of each answer is skipped and not built up.
#[derive(Deserialize)]
struct List {
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    namespace: String,
    name: String,
    deletion_timestamp: Option<String>,
    owner_references: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    claim_ref: Option<Value>,
    parent_ref: Option<Value>,
}

impl Census {
    pub fn take(api: &Api) -> Self {
        let types = [built_in_types(api), &custom_types(api)].concat();
        let lists: Vec<_> = thread::scope(|scope| {
            let shares = types.chunks(types.len().div_ceil(THREADS));
            let threads: Vec<_> = shares
                .map(|share| {
                    scope.spawn(|| share.iter().map(|it| it.list(api)).collect::<Vec<_>>())
                })
                .collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap())
                .collect()
        });
        let mut census = Self {
            entries: HashMap::new(),
            uids: HashMap::new(),
            unreadable: HashSet::new(),
        };
        for (of, list) in types.iter().zip(lists) {
            if list.is_none() {
                census
                    .unreadable
                    .insert(format!("{}.{}", of.resource, of.group));
            }
            for entry in list.into_iter().flatten() {
                census.uids.insert(entry.address.clone(), entry.uid.clone());
                census.entries.insert(entry.uid.clone(), entry);
            }
        }
        census
    }

    pub fn at(&self, address: &Address) -> Option<&Entry> {
        self.uids.get(address).map(|uid| &self.entries[uid])
    }

    /// Whether an entry of an earlier census is known to be gone or Terminating.
    pub fn shows_deleted(&self, earlier: &Entry) -> bool {
        match self.entries.get(&earlier.uid) {
            Some(entry) => !entry.is_live,
            None => !self.unreadable.contains(&earlier.address.type_name()),
        }
    }
}

impl Type {
    /// `None` if this is a custom type that the server cannot list.
    fn list(&self, api: &Api) -> Option<Vec<Entry>> {
        if self.is_custom {
            return self.try_list(api);
        }
        Some(eventually_some(
            &format!("{} can be listed", self.resource),
            || self.try_list(api),
        ))
    }

    fn try_list(&self, api: &Api) -> Option<Vec<Entry>> {
        let is_whole = !self.is_custom && LISTED_WHOLE.contains(&self.kind.as_str());
        // With a limit, the server reads etcd while its cache of a new type is not ready. Without
        // one, it answers 429.
        let path = format!(
            "{}/{}?limit=1000000&timeout=20s",
            root(&self.group, &self.version),
            self.resource
        );
        let request = http::Request::get(path).header(
            "Accept",
            if is_whole {
                "application/json"
            } else {
                METADATA_ONLY
            },
        );
        let response = api.try_exchange(request.body(Bytes::new()).unwrap()).ok()?;
        let listed = match response.status().as_u16() {
            200 => serde_json::from_slice::<List>(response.body())
                .unwrap()
                .items
                .unwrap_or_default(),
            // Its CRD has just gone.
            404 => Vec::new(),
            _ => return None,
        };
        Some(listed.into_iter().map(|item| self.entry(item)).collect())
    }

    fn entry(&self, Item { metadata, spec }: Item) -> Entry {
        let named = |resource: &str, to: Value| {
            Address::new("", resource, text(&to["namespace"]), text(&to["name"]))
        };
        let anchor = match self.kind.as_str() {
            "Pod" => spec
                .node_name
                .map(|node| Address::new("", "nodes", "", &node)),
            "PersistentVolume" => spec
                .claim_ref
                .map(|claim| named("persistentvolumeclaims", claim)),
            "IPAddress" => spec.parent_ref.map(|service| named("services", service)),
            "Endpoints" => Some(Address::new(
                "",
                "services",
                &metadata.namespace,
                &metadata.name,
            )),
            _ => None,
        };
        Entry {
            kind: self.kind.clone(),
            address: Address::new(
                &self.group,
                &self.resource,
                &metadata.namespace,
                &metadata.name,
            ),
            is_live: metadata.deletion_timestamp.is_none(),
            owners: metadata
                .owner_references
                .iter()
                .map(|owner| text(&owner["uid"]).to_owned())
                .collect(),
            anchor,
            uid: metadata.uid,
        }
    }
}

fn root(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{version}")
    } else {
        format!("/apis/{group}/{version}")
    }
}

/// All control planes of a test process are of one version, so one discovery serves them all.
fn built_in_types(api: &Api) -> &'static [Type] {
    static TYPES: OnceLock<Vec<Type>> = OnceLock::new();
    TYPES.get_or_init(|| {
        let built_in = "labelSelector=kube-aggregator.kubernetes.io/automanaged=onstart";
        // By group and resource, as several versions may serve the same objects.
        let mut types = BTreeMap::new();
        for service in api
            .try_list("apiregistration.k8s.io/v1", "APIService", "", built_in)
            .unwrap()
        {
            let (version, group) = name_of(&service).split_once('.').unwrap();
            for served in
                items(&api.try_request("GET", &root(group, version), None).unwrap()["resources"])
            {
                let can_go = ["list", "delete"]
                    .iter()
                    .all(|verb| items(&served["verbs"]).contains(&(*verb).into()));
                if can_go && served["kind"] != "Event" {
                    let found = Type {
                        group: group.into(),
                        version: version.into(),
                        resource: text(&served["name"]).into(),
                        kind: text(&served["kind"]).into(),
                        is_custom: false,
                    };
                    types.insert((found.group.clone(), found.resource.clone()), found);
                }
            }
        }
        types.into_values().collect()
    })
}

fn custom_types(api: &Api) -> Vec<Type> {
    let type_of = |crd: &Value| {
        let spec = &crd["spec"];
        // The storage version is the least likely to need a converter.
        let served = items(&spec["versions"])
            .iter()
            .filter(|version| version["served"] == true);
        let version = served.max_by_key(|version| version["storage"] == true)?;
        Some(Type {
            group: text(&spec["group"]).into(),
            version: text(&version["name"]).into(),
            resource: text(&spec["names"]["plural"]).into(),
            kind: text(&spec["names"]["kind"]).into(),
            is_custom: true,
        })
    };
    api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition", "")
        .iter()
        .filter_map(type_of)
        .collect()
}
