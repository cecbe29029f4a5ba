//! Undoes temporary changes: this run's own, and those that a killed run left.

use super::step::{Account, Fate, Role, Step};
use super::writer::{Writer, Written};
use crate::cause::{Change, Level};
use crate::cluster::Cluster;
use crate::discovery::Type;
use crate::marker;
use crate::model::{Facts, Scope, Settings};
use crate::object::{Depth, Obj};
use crate::time::Time;

const MOST_ATTEMPTS: usize = 5;

/// The step that undoes a temporary one.
pub fn of(step: &Step, expiry: Time) -> Option<Step> {
    let change = match step.action.change {
        Change::Bypass { .. } => Change::EndBypass(expiry.unix()),
        Change::CreateNamespace => Change::DeleteTemporaryNamespace,
        _ => return None,
    };
    Some(Step::new(change.to(&step.action.object), Level::Force, Role::Undo))
}

/// Returns the namespaces that it deleted. Each attempt starts from a fresh read, so none is blind.
pub async fn undo(
    cluster: &Cluster,
    writer: &Writer<'_>,
    settings: Settings,
    steps: &[Step],
    account: &mut Account,
) -> Vec<Obj> {
    let mut deleted = Vec::new();
    // A bypass is the more urgent.
    let (namespaces, bypasses): (Vec<&Step>, Vec<&Step>) =
        steps.iter().partition(|step| step.action.change == Change::DeleteTemporaryNamespace);
    for step in bypasses.into_iter().chain(namespaces) {
        let mut outcome = (Fate::Failed, None);
        for attempt in 0..MOST_ATTEMPTS {
            tokio::time::sleep(std::time::Duration::from_millis(200) * attempt as u32).await;
            let fresh = match refreshed(cluster, settings, step, writer.expiry).await {
                Ok(fresh) => fresh,
                Err(why) => {
                    outcome = (Fate::Skipped, Some(why));
                    break;
                }
            };
            outcome = match writer.write(&fresh).await {
                Written::Done { .. } => {
                    deleted.extend(Some(fresh.action.object).filter(|object| object.is(Type::NAMESPACE)));
                    (Fate::Done, None)
                }
                Written::Needless => (Fate::Skipped, Some("there was nothing to undo".to_owned())),
                Written::Conflict(why) | Written::Failed(why) => {
                    (Fate::Failed, Some(format!("{why}; a later --fix --force undoes it")))
                }
            };
            if outcome.0 != Fate::Failed {
                break;
            }
        }
        account.settle(step, outcome.0, outcome.1);
    }
    deleted
}

/// For a namespace, the step on the namespace as it is now, unless that has been put to use.
async fn refreshed(cluster: &Cluster, settings: Settings, step: &Step, own_expiry: Time) -> Result<Step, String> {
    let made = &step.action.object;
    if !made.is(Type::NAMESPACE) {
        return Ok(step.clone());
    }
    let look = cluster.look(Depth::Metadata, |view| {
        let facts = Facts::new(view, settings);
        let (sweep, content) = (facts.sweep(&Scope::Namespace(made.name.clone())), facts.content(&made.name));
        let is_ours = |namespace: &Obj| {
            made.known_uid().map_or(marker::expiries(namespace) == [own_expiry], |uid| {
                namespace.uid == uid && !marker::expiries(namespace).is_empty()
            })
        };
        let keep = format!("delete it by hand, or keep it and remove its annotation {}", marker::TEMPORARY_NAMESPACE);
        Ok(match (facts.namespace(&made.name), sweep.gaps.first(), content.iter().find(|object| shows_use(object))) {
            (Err(_), ..) => Err(format!("it could not be read; {keep}")),
            (Ok(namespace), ..) if !namespace.as_ref().is_some_and(is_ours) => {
                Err("there was nothing to undo".to_owned())
            }
            (_, Some(gap), _) => Err(format!("{} could not be read, so it may be in use; {keep}", gap.what)),
            (_, _, Some(object)) => Err(format!("it has been used since, by {object}; {keep}")),
            (Ok(namespace), None, None) => namespace.ok_or_else(String::new),
        })
    });
    let (_, namespace) = look.await.map_err(|error| format!("{error:#}"))?;
    Ok(Step { action: Change::DeleteTemporaryNamespace.to(&namespace?), ..step.clone() })
}

/// All but what is being deleted anyway, and what Kubernetes puts into every namespace.
fn shows_use(object: &Obj) -> bool {
    let is_stock = (object.is(Type::SERVICE_ACCOUNT) && object.name == "default")
        || (object.is(Type::CONFIG_MAP) && object.name == "kube-root-ca.crt");
    object.deletion.is_none() && !is_stock
}
