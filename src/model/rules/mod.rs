//! Kubernetes' own rules of deletion. Each names the upstream function that it mirrors. What is
//! only inferred of third parties' controllers is in `operators`.
//!
//! [`Simulation::judge`] gives each task to its rule:
//!
//! - `namespace`, `crd`, `collector`, `pod`, `reclaim`, `detach` and `drain` each mirror one
//!   component.
//! - `finalizer` decides who removes a finalizer, with help from `in_use` and `job`.
//! - `user_writes` judges the writes of the user or a plan.
//!
//! Those rules share these checks:
//!
//! - `requests` lists what each component sends, and `admission` checks whether that is accepted.
//!   It also asks `conversion` and `orphaned_by_namespace`.
//! - `control_plane`, `api_service` and `backend` check that the servers involved are working.
//! - `reference` reads ownerReferences, and `owner_ref_lint` checks them before any deletion.
//! - `namespace_conditions` reads a Namespace's conditions, and `storage` finds the objects in it
//!   that the API server cannot read.

pub mod admission;
pub mod api_service;
pub mod backend;
pub mod collector;
pub mod control_plane;
pub mod conversion;
pub mod crd;
mod detach;
pub mod drain;
pub mod finalizer;
pub mod in_use;
pub mod job;
pub mod namespace;
mod namespace_conditions;
pub mod orphaned_by_namespace;
pub mod owner_ref_lint;
pub mod pod;
pub mod reclaim;
pub mod reference;
pub mod requests;
mod storage;
mod user_writes;

use crate::model::operators::clean_up;
use crate::model::{Deleter, Hold, Rule, Simulation, Task, Verdict, VerdictBuilder};

impl Simulation<'_> {
    /// Gives the task to its rule, and returns the verdict. It changes no object's state.
    pub fn judge(&self, task: &Task) -> Verdict {
        let mut builder = VerdictBuilder::new(self, task);
        let verdict = &mut builder;
        match &task.rule {
            _ if self.is_gone(&task.object) => {}
            Rule::Delete(Deleter::User(policy)) => user_writes::delete(verdict, *policy),
            Rule::SetOwners(owners) => user_writes::set_owners(verdict, owners),
            Rule::RemoveHold(hold) if self.is_waived(task) => user_writes::release(verdict, hold),
            Rule::Delete(Deleter::Namespace) => namespace::delete_content(verdict),
            Rule::Delete(Deleter::Crd) => crd::delete_instance(verdict),
            Rule::Delete(Deleter::Reclaim) => reclaim::delete_volume(verdict),
            Rule::Delete(Deleter::PodCollector) => reclaim::delete_orphaned_pod(verdict),
            Rule::Delete(Deleter::Detach) => detach::delete_attachment(verdict),
            Rule::Delete(Deleter::Controller(policy)) => clean_up::delete(verdict, *policy),
            Rule::Delete(Deleter::Eviction) => drain::evict(verdict),
            Rule::Collect => collector::collect(verdict),
            Rule::RemoveHold(Hold::Finalizer(name)) => finalizer::release(verdict, name),
            Rule::RemoveHold(Hold::Containers) => pod::stop(verdict),
            Rule::RemoveHold(Hold::Content) => namespace::remove_content_hold(verdict),
        }
        builder.finish()
    }
}
