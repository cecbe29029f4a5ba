//! Which Pods and workloads use a PVC, or would once they run.
//!
//! A Deployment at 0 replicas has no Pod, and its template still names its PVC. A StatefulSet
//! `queue` with the claim template `data` names `data-queue-0`, `data-queue-1` and so on.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::{Context, Scope};
use crate::api::{Depth, Fields, Json, Name, Obj, Type, pod};
use crate::snapshot::{Filter, Listing, NotAvailable, Query, Want};

const IN_TEMPLATE: &str = "/spec/template/spec/volumes/*/persistentVolumeClaim/claimName";
const IN_JOB_TEMPLATE: &str =
    "/spec/jobTemplate/spec/template/spec/volumes/*/persistentVolumeClaim/claimName";
const IN_POD_TEMPLATE: &str = "/template/spec/volumes/*/persistentVolumeClaim/claimName";
const CLAIM_TEMPLATES: &str = "/spec/volumeClaimTemplates/*/metadata/name";

const REPLICATION_CONTROLLER: Type = Type {
    group: "",
    plural: "replicationcontrollers",
};
const POD_TEMPLATE: Type = Type {
    group: "",
    plural: "podtemplates",
};

/// Each type that has a Pod template, and where that names PVCs.
const TEMPLATES: [(Type, &[&str]); 8] = [
    (Type::DEPLOYMENT, &[IN_TEMPLATE]),
    (Type::STATEFUL_SET, &[IN_TEMPLATE, CLAIM_TEMPLATES]),
    (Type::DAEMON_SET, &[IN_TEMPLATE]),
    (Type::REPLICA_SET, &[IN_TEMPLATE]),
    (REPLICATION_CONTROLLER, &[IN_TEMPLATE]),
    (Type::JOB, &[IN_TEMPLATE]),
    (Type::CRON_JOB, &[IN_JOB_TEMPLATE]),
    (POD_TEMPLATE, &[IN_POD_TEMPLATE]),
];

pub fn fields() -> impl Iterator<Item = Fields> {
    TEMPLATES
        .into_iter()
        .map(|(kind, paths)| Fields::of(kind, paths))
}

/// Finds the users of the PVCs in one scope. Each type is listed once for the whole scope.
pub struct ClaimUsers<'c> {
    context: &'c Context<'c>,
    scope: &'c Scope,
    by_namespace: RefCell<HashMap<(Name, Type), Rc<UsersByClaim>>>,
}

/// What the objects of one type in one namespace name.
#[derive(Default)]
struct UsersByClaim {
    exactly: HashMap<String, Vec<Obj>>,
    /// By the name of a StatefulSet's PVCs, without the number at its end.
    numbered: HashMap<String, Vec<Obj>>,
    unseen: Option<NotAvailable>,
}

impl<'c> ClaimUsers<'c> {
    pub fn new(context: &'c Context<'c>, scope: &'c Scope) -> Self {
        Self {
            context,
            scope,
            by_namespace: RefCell::default(),
        }
    }

    /// The Pods that mount the PVC, whatever their phase.
    pub fn pods(&self, claim: &Obj) -> Listing {
        self.of_types(claim, [Type::POD])
    }

    /// The objects whose Pod template or claim template names the PVC.
    pub fn templates(&self, claim: &Obj) -> Listing {
        self.of_types(claim, TEMPLATES.map(|(kind, _)| kind))
    }

    fn of_types(&self, claim: &Obj, types: impl IntoIterator<Item = Type>) -> Listing {
        let namespace = claim.namespace.clone().unwrap_or_default();
        let stem = claim
            .name
            .rsplit_once('-')
            .filter(|(_, end)| end.parse::<u32>().is_ok());
        let mut found = Listing::default();
        for kind in types {
            let mut known = self.by_namespace.borrow_mut();
            let users = known
                .entry((namespace.clone(), kind))
                .or_insert_with(|| self.index(kind, &namespace).into());
            let numbered = stem.and_then(|(stem, _)| users.numbered.get(stem));
            let lists = users
                .exactly
                .get(claim.name.as_str())
                .into_iter()
                .chain(numbered);
            found.items.extend(lists.flatten().cloned());
            found.unseen = found.unseen.or(users.unseen.clone());
        }
        found
    }

    fn index(&self, kind: Type, namespace: &str) -> UsersByClaim {
        let view = self.context.view;
        let Some(resource) = view.discovery().find(kind) else {
            return UsersByClaim::default();
        };
        let Listing { items, unseen } = self.context.list_within(
            self.scope,
            &Query::new(resource, Some(namespace), Filter::All),
        );
        let mut users = UsersByClaim {
            unseen,
            ..UsersByClaim::default()
        };
        let paths = TEMPLATES
            .iter()
            .filter(|(other, _)| *other == kind)
            .flat_map(|(_, paths)| *paths);
        for object in &items {
            if kind == Type::POD {
                for mount in pod::mounts(object) {
                    users
                        .exactly
                        .entry(mount.claim)
                        .or_default()
                        .push(object.clone());
                }
            }
            for &path in paths.clone() {
                if let Err(unseen) = view.require(object, [path]) {
                    users.unseen = Some(unseen);
                }
                let (list, inside) = path.split_once("/*").unwrap_or_default();
                for name in object
                    .body()
                    .list(list)
                    .iter()
                    .filter_map(|item| item.some_text(inside))
                {
                    let entry = match path {
                        CLAIM_TEMPLATES => users.numbered.entry(format!("{name}-{}", object.name)),
                        _ => users.exactly.entry(name.to_owned()),
                    };
                    entry.or_default().push(object.clone());
                }
            }
        }
        users
    }
}

impl Context<'_> {
    /// Answers a query for whole objects from one list of the whole scope, so that a search of the
    /// cluster makes no request for each namespace. The query is sent only if that list fails.
    pub fn list_within(&self, scope: &Scope, query: &Query) -> Listing {
        let wide = Query::new(&query.resource, scope.namespace(), Filter::All);
        match self
            .view
            .query_any_version(&wide, Depth::Full, Want::Coverage)
            .0
        {
            pending if pending.unseen == Some(NotAvailable::Pending) => pending,
            _ => {
                self.view
                    .query_any_version(query, Depth::Full, Want::Objects)
                    .0
            }
        }
    }
}
