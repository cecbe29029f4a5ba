//! A random owner graph, and the delete that is sent to it.

use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Cascade, config_map, custom, object, percent, reference_to, weighted, with};

pub const NAMESPACES: [&str; 2] = ["home", "away"];
pub const GROUP: &str = "graphs.example";
/// Nothing serves it.
pub const HOLD: &str = "departed.example/hold";
pub const UNSERVED_VERSION: &str = "retired.example/v1";
pub const UNKNOWN_KIND: &str = "Gizmo";
pub const CLAIM: &str = "PersistentVolumeClaim";
pub const VOLUME: &str = "PersistentVolume";
pub const LABEL: &str = "graph";

pub struct Graph {
    pub seed: u64,
    pub nodes: Vec<Node>,
    pub cascade: Cascade,
    /// Indexes of the nodes that are deleted, in that order.
    pub targets: Vec<usize>,
}

pub struct Node {
    pub name: String,
    kind: Kind,
    namespace: &'static str,
    finalizers: Vec<&'static str>,
    pub references: Vec<Reference>,
    /// A delete that was sent before the one that is predicted.
    pub deleted_earlier: Option<Cascade>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    ConfigMap,
    Widget,
    ClusterRole,
    /// With this reclaim policy.
    Volume(&'static str),
    /// For the volume that comes before it.
    Claim,
}

/// A reference across namespaces or scopes needs no flaw: it comes of where the two nodes are.
pub struct Reference {
    pub owner: usize,
    blocking: bool,
    flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug)]
enum Flaw {
    UnservedVersion,
    UnknownKind,
    /// Harmless: the collector resolves it.
    LowerCaseKind,
    WrongKind,
    WrongName,
    StaleUid,
}

/// Chances in percent.
struct Odds {
    second_target: u8,
    further_owner: u8,
    flaw: u8,
}

const PLAIN: Odds = Odds {
    second_target: 15,
    further_owner: 22,
    flaw: 15,
};
/// Unlike any real cluster, but this is where rules meet.
const TANGLED: Odds = Odds {
    second_target: 50,
    further_owner: 42,
    flaw: 25,
};

/// Only a foreground delete waits for dependents, so it has the most to get wrong.
fn cascade(rng: &mut Rng) -> Cascade {
    weighted(
        rng,
        &[
            (3, Cascade::Foreground),
            (1, Cascade::Background),
            (1, Cascade::Orphan),
        ],
    )
}

impl Graph {
    /// `tangled` is a chance in percent.
    pub fn generate(seed: u64, tangled: u8) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let odds = if percent(rng, tangled) {
            &TANGLED
        } else {
            &PLAIN
        };
        let size = rng.usize(2..=7);
        let mut nodes: Vec<Node> = (0..size)
            .map(|index| Node::generate(rng, odds, format!("g{seed}-{index}"), index, size))
            .collect();
        let mut targets = vec![if percent(rng, 80) {
            0
        } else {
            rng.usize(..size)
        }];
        if percent(rng, odds.second_target) {
            targets.push((targets[0] + rng.usize(1..size)) % size);
        }
        let cascade = cascade(rng);
        if percent(rng, 35) {
            nodes.extend(Node::storage(rng, odds, seed, size));
        }
        Self {
            seed,
            nodes,
            cascade,
            targets,
        }
    }

    /// ConfigMaps, each given as words: `held`, `orphan`, `deleted:POLICY`, and `=>N` or `->N` for
    /// a reference that blocks or does not, followed by `?` if it is unresolvable and by `!` if it
    /// has the wrong name.
    pub fn written(seed: u64, cascade: Cascade, targets: &[usize], nodes: &[&str]) -> Self {
        let node =
            |(index, words): (usize, &&str)| Node::written(format!("known{seed}-{index}"), words);
        Self {
            seed,
            nodes: nodes.iter().enumerate().map(node).collect(),
            cascade,
            targets: targets.to_vec(),
        }
    }

    pub fn target_names(&self) -> impl Iterator<Item = &str> {
        self.targets
            .iter()
            .map(|&index| self.nodes[index].name.as_str())
    }
}

impl Node {
    fn generate(rng: &mut Rng, odds: &Odds, name: String, index: usize, size: usize) -> Self {
        // A cluster-scoped owner is valid for all, so the root is one more often.
        let cluster_roles = if index == 0 { 5 } else { 2 };
        let kind = weighted(
            rng,
            &[
                (12, Kind::ConfigMap),
                (6, Kind::Widget),
                (cluster_roles, Kind::ClusterRole),
            ],
        );
        let namespace = if kind == Kind::ClusterRole {
            ""
        } else {
            NAMESPACES[usize::from(percent(rng, 4))]
        };
        let held = percent(rng, if index == 0 { 10 } else { 25 });
        let preset = weighted(
            rng,
            &[
                (18, None),
                (1, Some("foregroundDeletion")),
                (1, Some("orphan")),
            ],
        );
        let finalizers = held.then_some(HOLD).into_iter().chain(preset).collect();

        let mut owners = Vec::new();
        if index > 0 && percent(rng, 92) {
            owners.push(rng.usize(..index));
        }
        // Any node will do for a further owner, which makes for rings and for nodes that own
        // themselves.
        while percent(rng, odds.further_owner) {
            let owner = rng.usize(..size);
            if !owners.contains(&owner) && (owner != index || percent(rng, 30)) {
                owners.push(owner);
            }
        }
        let references = owners
            .into_iter()
            .map(|owner| Reference::generate(rng, odds, owner))
            .collect();
        let deleted_earlier = percent(rng, if held { 25 } else { 3 }).then(|| cascade(rng));
        Self {
            name,
            kind,
            namespace,
            finalizers,
            references,
            deleted_earlier,
        }
    }

    /// A volume, and its claim, which belongs to one or two of the first `size` nodes.
    fn storage(rng: &mut Rng, odds: &Odds, seed: u64, size: usize) -> [Self; 2] {
        let node = |index: usize, kind, namespace| Self {
            kind,
            namespace,
            ..Self::written(format!("g{seed}-{index}"), "")
        };
        let volume = node(
            size,
            Kind::Volume(if percent(rng, 75) { "Delete" } else { "Retain" }),
            "",
        );
        let mut claim = node(size + 1, Kind::Claim, NAMESPACES[0]);
        let count = 1 + usize::from(percent(rng, odds.further_owner));
        let owners = rng.choose_multiple(0..size, count);
        claim.references = owners
            .into_iter()
            .map(|owner| Reference::generate(rng, odds, owner))
            .collect();
        claim.finalizers.extend(percent(rng, 25).then_some(HOLD));
        [volume, claim]
    }

    fn written(name: String, words: &str) -> Self {
        let (mut finalizers, mut references, mut deleted_earlier) = (Vec::new(), Vec::new(), None);
        for word in words.split_whitespace() {
            match word {
                "held" => finalizers.push(HOLD),
                "orphan" => finalizers.push("orphan"),
                "deleted:background" => deleted_earlier = Some(Cascade::Background),
                "deleted:foreground" => deleted_earlier = Some(Cascade::Foreground),
                _ => references.push(Reference {
                    owner: word[2..].trim_end_matches(['?', '!']).parse().unwrap(),
                    blocking: word.starts_with("=>"),
                    flaw: word
                        .ends_with('?')
                        .then_some(Flaw::UnservedVersion)
                        .or(word.ends_with('!').then_some(Flaw::WrongName)),
                }),
            }
        }
        Self {
            name,
            kind: Kind::ConfigMap,
            namespace: NAMESPACES[0],
            finalizers,
            references,
            deleted_earlier,
        }
    }

    /// Without its references, which need the owners' UIDs, and without a volume's path or a
    /// claim's spec.
    pub fn manifest(&self) -> Value {
        let base = match self.kind {
            Kind::ConfigMap => config_map(self.namespace, &self.name),
            Kind::Widget => custom(GROUP, "Widget", self.namespace, &self.name),
            Kind::ClusterRole => object(
                "rbac.authorization.k8s.io/v1",
                "ClusterRole",
                "",
                &self.name,
            ),
            Kind::Volume(policy) => with(
                object("v1", VOLUME, "", &self.name),
                json!({"spec": {
                    "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                    "persistentVolumeReclaimPolicy": policy,
                }}),
            ),
            Kind::Claim => object("v1", CLAIM, self.namespace, &self.name),
        };
        with(
            base,
            json!({"metadata": {"finalizers": self.finalizers, "labels": {LABEL: "node"}}}),
        )
    }
}

impl Reference {
    fn generate(rng: &mut Rng, odds: &Odds, owner: usize) -> Self {
        use Flaw::*;
        let flaws = [
            (4, UnservedVersion),
            (2, UnknownKind),
            (1, LowerCaseKind),
            (1, WrongKind),
            (1, WrongName),
            (1, StaleUid),
        ];
        Self {
            owner,
            blocking: percent(rng, 75),
            flaw: percent(rng, odds.flaw).then(|| weighted(rng, &flaws)),
        }
    }

    pub fn to_json(&self, owner: &Value) -> Value {
        let right = reference_to(owner);
        let field = |key: &str| right[key].as_str().unwrap();
        let flaw = match self.flaw {
            None => json!({}),
            Some(Flaw::UnservedVersion) => json!({"apiVersion": UNSERVED_VERSION}),
            Some(Flaw::UnknownKind) => json!({"kind": UNKNOWN_KIND}),
            Some(Flaw::LowerCaseKind) => json!({"kind": field("kind").to_lowercase()}),
            Some(Flaw::WrongKind) => json!({"apiVersion": "v1", "kind": "Secret"}),
            Some(Flaw::WrongName) => json!({"name": "nobody"}),
            Some(Flaw::StaleUid) => json!({"uid": format!("00000000{}", &field("uid")[8..])}),
        };
        with(
            with(right, flaw),
            json!({"blockOwnerDeletion": self.blocking}),
        )
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "seed {}: {:?} delete of {:?}",
            self.seed, self.cascade, self.targets
        )
    }
}
