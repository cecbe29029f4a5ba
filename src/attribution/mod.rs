//! Who serves a third-party finalizer. The worst error here is to call a controller missing while it exists, so
//! `Nobody` needs a complete search and no sign of life.

mod fields;
pub mod health;
mod identity;
pub mod lease;
mod lookalike;
mod rbac;
mod recent_activity;
mod score;
mod search;
mod signal;
mod suspect;
#[cfg(test)]
mod tests;
mod workload;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

pub use self::fields::FIELDS;
pub use self::identity::Identity;
use self::rbac::Rbac;
use crate::api::{Json, Name, Obj, Resource, Type};
use crate::snapshot::{Gap, Unseen, View};

#[derive(Clone)]
pub struct Attribution {
    pub controller: Controller,
    pub identity: Rc<Identity>,
    /// Evidence that concerns no single candidate.
    pub evidence: Vec<String>,
    pub gaps: Vec<Gap>,
    /// Whether all of RBAC could be read, so that a lack of grants means something.
    pub rights_are_known: bool,
    pub looks_like_lock: bool,
}

#[derive(Clone)]
pub enum Controller {
    Pending,
    /// Equally good candidates; never empty.
    Workloads(Rc<[Candidate]>),
    /// Alive, but not as a workload of this cluster.
    Outside,
    /// The controller may run in a cloud's control plane, and this Lease has run out.
    LapsedLease(Obj),
    /// Why nothing can be concluded from not finding the controller.
    OutOfSight(String),
    Nobody,
}

#[derive(Clone)]
pub struct Candidate {
    /// A Deployment, StatefulSet, DaemonSet or bare Pod.
    pub workload: Obj,
    pub account: Name,
    /// The bindings and roles that let the workload update the object.
    pub grants: Vec<(Obj, Obj)>,
    pub leases: Vec<Obj>,
    pub evidence: Vec<String>,
    pub certain: bool,
}

type Question = (Arc<Resource>, Option<Name>, Rc<Identity>);

/// Answers are shared by all objects that pose the same question.
#[derive(Default)]
pub struct Attributions {
    rbac: OnceCell<Rbac>,
    answers: RefCell<HashMap<Question, Attribution>>,
}

impl Attributions {
    /// `unread` is why the held object itself could not be read in full.
    pub fn of(&self, view: &View<'_>, held: &Obj, finalizer: &str, unread: Option<Unseen>) -> Attribution {
        let identity = Rc::new(Identity::of(held, finalizer));
        let rbac = self.rbac.get_or_init(|| Rbac::read(view));
        let question = (held.resource.clone(), held.namespace.clone(), identity.clone());
        let mut attribution = self
            .answers
            .borrow_mut()
            .entry(question)
            .or_insert_with(|| search::search(view, rbac, held, identity))
            .clone();
        if !matches!(attribution.controller, Controller::Workloads(_) | Controller::Outside) {
            attribution.evidence.extend(service_type(held));
            recent_activity::weigh(view, held, &mut attribution, unread);
        }
        if matches!(attribution.controller, Controller::Nobody) {
            attribution.evidence.push(match &attribution.identity.driver {
                Some(driver) => format!("no workload, CSIDriver or CSINode entry is left of the driver {driver}"),
                None => "no workload, grant or fresh Lease in the cluster is tied to it".to_owned(),
            });
        }
        attribution
    }
}

/// A fact of one object, which must stay out of the shared answers.
fn service_type(held: &Obj) -> Option<String> {
    let kind = held.body().some_text("/spec/type").filter(|kind| held.is(Type::SERVICE) && *kind != "LoadBalancer")?;
    Some(format!("the Service is of type {kind}, but one that used to have a load balancer looks the same"))
}

impl Attribution {
    /// After a failed read, the answer cannot be `Nobody`.
    fn lacking(&mut self, unseen: Unseen) {
        match unseen {
            Unseen::Pending => self.controller = Controller::Pending,
            Unseen::Gap(gap) => {
                if matches!(self.controller, Controller::Nobody) {
                    self.controller =
                        Controller::OutOfSight("not everything that could show it could be read".to_owned());
                }
                if !self.gaps.contains(&gap) {
                    self.gaps.push(gap);
                }
            }
        }
    }
}
