//! Plans a teardown: deletes the targets in an order in which nothing hangs. `--teardown` carries
//! the plan out, and `--preflight` prints its order.
//!
//! # Why order matters
//!
//! A controller needs other objects while it does a finalizer's clean-up: its own Deployment, its
//! RBAC, a Secret with credentials. `kubectl delete` removes all of them at once, so the clean-up
//! may never finish. A teardown starts each clean-up first, and holds back every delete that would
//! remove something which that clean-up needs.
//!
//! An object that must go first for this reason is an *early object*. It has such a finalizer, or
//! needs something that the teardown deletes, or uses another early object, as a Pod uses a PVC.
//! Its *starter* is the object that the teardown deletes to make it go: often the early object
//! itself, or an owner that would recreate it.
//!
//! # One teardown, from the command to the plan
//!
//! The other files of this folder refer to this example as "the shop example".
//!
//! ```text
//! kubectl why-stuck --teardown ns/shop ns/old validatingwebhookconfiguration/check
//!
//! namespace/shop
//!   deployment/operator   removes the finalizer of Databases
//!   service/check         the backend of the webhook configuration `check`
//!   stack/main            the controlling owner of database/orders
//!   database/orders       has a finalizer
//! namespace/old
//!   widget/legacy         has a finalizer, and its operator was uninstalled long ago
//! ```
//!
//! `run` resolves the three targets, and hands them to `planner`. The planner makes attempts at a
//! plan until an attempt refuses no target. The first attempt goes like this:
//!
//! 1. `Impact` lists all that the targets can destroy: both namespaces with their content, and the
//!    webhook configuration.
//! 2. `plain_delete` simulates deleting all targets at once, and records what each object relies
//!    on while it is being deleted. The Database relies on the operator.
//! 3. `guards` refuse a target that would do harm in any order, with the help of `unnamed`. Nothing
//!    is refused here. If the operator also served a Database in a third namespace, `ns/shop`
//!    would be.
//! 4. `needs` works out which deletes must wait for which early object. Deleting `ns/shop` would
//!    delete the operator, so it must wait for the Database. `ns/old` must wait for the Widget,
//!    because a Terminating namespace accepts no new objects, and a clean-up may have to create
//!    some.
//! 5. `clean_up_start` picks the starter of each early object. For the Widget
//!    that is the Widget. For the Database it is the Stack, whose controller would otherwise
//!    recreate the Database.
//! 6. `order` joins those answers into a list of deletes, each with the objects that must be gone
//!    first. It puts the webhook configuration, which `registrations` found, just before the delete
//!    that removes its backend:
//!
//!    | Delete | Once these are gone |
//!    | --- | --- |
//!    | `stack/main`, `widget/legacy` | |
//!    | the webhook configuration | `database/orders` |
//!    | `ns/shop` | `database/orders`, the webhook configuration |
//!    | `ns/old` | `widget/legacy` |
//!
//! 7. `precautions` adds waits for needs that cannot be seen: the webhook configuration and both
//!    namespaces wait for the Database and the Widget. If the teardown deleted the user's own RBAC,
//!    which `caller` finds, that delete would wait for all others.
//! 8. `stages` simulates the order, round by round. The Database goes, and the Widget hangs. As
//!    nothing else can move, the precautions are dropped, and the webhook configuration and
//!    `ns/shop` go. `ns/old` is left, so it gets a `Refusal` that names the Widget's missing
//!    controller. With `--force`, the plan would remove the Widget's finalizer instead.
//! 9. `staying` records what must stay along with `ns/old`, so that no other target deletes it.
//!
//! The second attempt repeats those steps without `ns/old`, and refuses nothing. A `Forecast`
//! replays its stages as a last check, and they become the plan:
//!
//! ```text
//! Stage 1  delete stack/main
//! Stage 2  delete validatingwebhookconfiguration/check, once database/orders is gone
//! Stage 3  delete namespace/shop, once the webhook configuration is gone too
//! Refused  namespace/old, in which nothing is deleted
//! ```
//!
//! While the plan is carried out, `run` plans again from the live cluster before each batch of
//! writes.
//!
//! # Variations
//!
//! - With `--release`, `uninstall` keeps only the stages that must come before `helm uninstall`,
//!   and `release` has the guards that are particular to Helm.
//! - With `--operator`, `helm_steps` puts that uninstall into the plan, with the other targets
//!   around it, and `operator` refuses an installation that would come back, or go by halves.
//! - With `--preflight`, `printed_order` uses the same planner to print commands.

mod caller;
mod clean_up_start;
mod cloud;
mod guards;
mod helm_steps;
mod needs;
mod operator;
mod order;
mod plain_delete;
mod planner;
mod precautions;
mod printed_order;
mod refusal;
mod registrations;
mod release;
mod run;
mod stages;
mod staying;
mod uninstall;
mod unnamed;

pub use self::caller::Caller;
pub use self::printed_order::analyse_with_order;
pub use self::refusal::Refusal;
pub use self::run::Teardown;
use crate::analysis::Analysis;
use crate::api::Obj;
use crate::snapshot::View;

/// The targets of the analysis that are in the snapshot.
fn existing_targets(view: &View<'_>, analysis: &Analysis) -> Vec<Obj> {
    analysis
        .outcomes
        .iter()
        .filter_map(|outcome| view.snapshot.object(&outcome.object.uid))
        .cloned()
        .collect()
}
