//! What a seed stands for: an application's namespace, the controllers that serve it, and how much
//! of them is deleted.

use fastrand::Rng;

use crate::support::{percent, weighted};

#[derive(Debug)]
pub struct Design {
    pub seed: u64,
    pub operators: Vec<Operator>,
    pub storage: Option<Storage>,
    /// Whether a ConfigMap has a finalizer that nobody serves.
    pub has_abandoned_object: bool,
    pub hosted: Option<Hosted>,
}

/// An object in the application's namespace whose controller runs in the cloud's control plane.
#[derive(Clone, Copy, Debug)]
pub enum Hosted {
    LoadBalancer,
    /// It has a finalizer under `gke.io`, and owns a ConfigMap.
    CustomObject,
}

/// Where a controller has its Lease, and the Role and RoleBinding for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seat {
    OwnNamespace,
    KubeSystem,
}

/// Where a controller runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Application,
    /// In a namespace of its own, which is a target.
    Deleted,
    /// In a namespace that stays, while its workloads and its account are targets.
    Uninstalled,
    Outside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rights {
    /// A ClusterRoleBinding that stays.
    Kept,
    /// A ClusterRoleBinding that is a target, as is its role.
    Deleted,
    /// A RoleBinding in the application's namespace.
    Local,
}

/// The Secret that an operator's objects name, and without which it cannot clean up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secret {
    None,
    Plain,
    /// It belongs to an object of the operator before.
    Issued,
}

#[derive(Debug)]
pub struct Operator {
    pub home: Home,
    pub rights: Rights,
    pub seat: Seat,
    /// If not, its objects are targets.
    pub is_namespaced: bool,
    pub objects: usize,
    pub secret: Secret,
    pub is_crd_deleted: bool,
    pub is_slow: bool,
    pub webhook: Option<Webhook>,
}

/// It fails closed, and its backend runs beside the operator.
#[derive(Debug)]
pub struct Webhook {
    pub operation: &'static str,
    /// In the application's namespace and its own. If not, it guards the operator's objects.
    pub guards_config_maps: bool,
    pub is_deleted: bool,
}

/// A claim, its volume, and a CSI driver.
#[derive(Debug)]
pub struct Storage {
    pub home: Home,
    pub rights: Rights,
    pub seat: Seat,
    pub is_retained: bool,
    pub is_mounted: bool,
}

impl Design {
    pub fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let operators = (0..weighted(rng, &[(3, 1), (2, 2)]))
            .map(|index| Operator::generate(rng, index))
            .collect();
        let storage = percent(rng, 40).then(|| Storage::generate(rng));
        let mut design = Self {
            seed,
            operators,
            storage,
            has_abandoned_object: percent(rng, 8),
            hosted: None,
        };
        // A new choice is drawn after all others, so that each seed keeps the rest of its design.
        let seats = design
            .operators
            .iter_mut()
            .map(|operator| &mut operator.seat);
        for seat in seats.chain(design.storage.as_mut().map(|storage| &mut storage.seat)) {
            *seat = weighted(rng, &[(2, Seat::OwnNamespace), (1, Seat::KubeSystem)]);
        }
        design.hosted = weighted(
            rng,
            &[
                (3, None),
                (1, Some(Hosted::LoadBalancer)),
                (1, Some(Hosted::CustomObject)),
            ],
        );
        design
    }

    /// As an author would change it who knows the traps, and may still fall into one. Nearly every
    /// other design hangs as a chart, and a false alarm can only show on one that does not.
    pub fn with_care(mut self) -> Self {
        let rng = &mut Rng::with_seed(!self.seed);
        for operator in &mut self.operators {
            if percent(rng, 90) {
                (operator.home, operator.rights) = (Home::Outside, Rights::Kept);
                operator
                    .webhook
                    .iter_mut()
                    .for_each(|webhook| webhook.is_deleted = false);
            }
            if percent(rng, 90) {
                operator.secret = Secret::None;
            }
        }
        self
    }

    /// A deleted CRD never needs it: each of its objects is a target, or is in the application's
    /// namespace, which is one.
    pub fn needs_force(&self) -> bool {
        let blocks = |operator: &Operator| {
            operator.strands_its_webhook()
                && operator
                    .webhook
                    .as_ref()
                    .is_some_and(|it| it.guards_config_maps)
        };
        self.has_abandoned_object || self.operators.iter().any(blocks)
    }
}

fn home(rng: &mut Rng) -> Home {
    weighted(
        rng,
        &[
            (2, Home::Application),
            (2, Home::Deleted),
            (1, Home::Uninstalled),
            (3, Home::Outside),
        ],
    )
}

fn cluster_rights(rng: &mut Rng, home: Home) -> Rights {
    if home != Home::Outside && percent(rng, 50) {
        Rights::Deleted
    } else {
        Rights::Kept
    }
}

impl Operator {
    fn generate(rng: &mut Rng, index: usize) -> Self {
        let (home, is_namespaced) = (home(rng), percent(rng, 85));
        let rights = if is_namespaced && percent(rng, 20) {
            Rights::Local
        } else {
            cluster_rights(rng, home)
        };
        let webhook = percent(rng, 25).then(|| {
            let guards_config_maps = percent(rng, 40);
            let operation = if guards_config_maps || rng.bool() {
                "DELETE"
            } else {
                "UPDATE"
            };
            Webhook {
                operation,
                guards_config_maps,
                is_deleted: home != Home::Outside && rng.bool(),
            }
        });
        Self {
            home,
            rights,
            seat: Seat::OwnNamespace,
            is_namespaced,
            objects: rng.usize(1..=3),
            secret: weighted(
                rng,
                &[
                    (4, Secret::None),
                    (2, Secret::Plain),
                    (3 * index, Secret::Issued),
                ],
            ),
            is_crd_deleted: percent(rng, if home == Home::Outside { 10 } else { 50 }),
            is_slow: rng.bool(),
            webhook,
        }
    }

    /// Whether the webhook's backend goes, though its configuration is no target.
    pub fn strands_its_webhook(&self) -> bool {
        self.home != Home::Outside
            && self
                .webhook
                .as_ref()
                .is_some_and(|webhook| !webhook.is_deleted)
    }

    /// Whether it can go on serving an object outside the deletion.
    pub fn outlasts_the_deletion(&self) -> bool {
        self.home == Home::Outside && self.rights == Rights::Kept && !self.is_crd_deleted
    }
}

impl Storage {
    fn generate(rng: &mut Rng) -> Self {
        let home = home(rng);
        Self {
            home,
            rights: cluster_rights(rng, home),
            seat: Seat::OwnNamespace,
            is_retained: percent(rng, 25),
            is_mounted: rng.bool(),
        }
    }
}
