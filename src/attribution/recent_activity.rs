//! Signs of life of a controller for which no workload was found: its writes to the held object,
//! and its Events about that object.
//!
//! Which signs count depends on how far the deletion has come. A deletion is overdue once it is
//! older than `--stuck-after`.
//!
//! | Sign | Counts |
//! | --- | --- |
//! | A write or an Event since the deletion began | always |
//! | A write within `--stuck-after` before the deletion | until the deletion is overdue |
//! | A status that a possibly hosted controller wrote at any time | until the deletion is overdue |
//!
//! "Possibly hosted" means that the catalogue says that a cloud may run the controller. If the
//! controller's leader-election Lease expired after the sign, the sign does not count: the
//! controller worked then, and has stopped since.

use super::clues::FinalizerClues;
use super::names::{is_cli_tool, is_kubernetes_itself};
use super::{Attribution, Controller, lease};
use crate::api::{Json, ManagedFields, Obj, Span, Time};
use crate::snapshot::{NotAvailable, Source, View, event_time};

/// Longer than any controller's back-off between retries. An older sign shows only that the
/// controller once existed.
const RECENT: Span = Span(3600);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SignOfLife {
    time: Time,
    /// Such as `kopf updated the object`.
    description: String,
}

/// Changes the attribution to `Outside` if there is a recent sign of life, and from `Missing` to
/// `OutOfSight` if there is an old one since the deletion. If the held object itself could not be
/// read in full, `unread` says why.
pub fn weigh(
    view: &View<'_>,
    held: &Obj,
    stuck_after: Span,
    attribution: &mut Attribution,
    unread: Option<NotAvailable>,
) {
    let now = view.now();
    let mut unseen: Vec<NotAvailable> = unread.into_iter().collect();
    let lapsed_lease = attribution.lapsed_lease.clone();
    // A Lease that had expired before the sign does not contradict the sign.
    let still_counts = |sign: &SignOfLife| {
        lapsed_lease
            .as_ref()
            .is_none_or(|lease| lease::has_expired(lease, sign.time))
    };
    let is_overdue = held
        .deletion
        .is_some_and(|deletion| now.since(deletion) >= stuck_after);
    // A dump's time is guessed from its newest timestamp, so its last write always looks recent.
    let earlier_signs_count = !is_overdue && view.snapshot.source != Source::Dump;

    let since_deletion = since_deletion(view, held, &attribution.clues, &mut unseen);
    if let Some(sign) = since_deletion.filter(still_counts) {
        let age = now.since(sign.time);
        let evidence = format!("{} {age} ago, after the deletion began", sign.description);
        match attribution.controller {
            Controller::Pending => {}
            Controller::Missing | Controller::OutOfSight(_) if age <= RECENT => {
                attribution.take_as_alive(evidence);
            }
            Controller::Missing => attribution.controller = Controller::OutOfSight(evidence),
            _ => attribution.note(evidence),
        }
    } else if earlier_signs_count
        && let Some(sign) = before_deletion(held, now, stuck_after, attribution)
        && still_counts(&sign)
    {
        attribution.take_as_alive(format!("{} {} ago", sign.description, now.since(sign.time)));
    }
    attribution.add_gaps(unseen);
}

/// Whether `managedFields` lists this actor as an owner of the finalizer, however it came to write
/// it.
fn owns_finalizer(clues: &FinalizerClues, actor: &str) -> bool {
    clues.manager_names().any(|manager| manager == actor)
}

/// Whether this actor owns the finalizer, and is not a deploy tool that only applied a manifest
/// with the finalizer in it.
fn added_finalizer_itself(clues: &FinalizerClues, actor: &str) -> bool {
    clues
        .managers
        .iter()
        .any(|manager| manager.name == actor && !manager.only_deployed())
}

/// Whether this field manager or Event source is the finalizer's controller, by what it wrote or by
/// its name. All CSI drivers' sidecars have the same field manager, so for those only the driver's
/// name counts.
fn is_the_controller(clues: &FinalizerClues, actor: &str) -> bool {
    if is_cli_tool(actor) || is_kubernetes_itself(actor) {
        return false;
    }
    (clues.driver.is_none() && added_finalizer_itself(clues, actor)) || clues.is_named_by(actor)
}

fn sign_of_write(write: &ManagedFields) -> Option<SignOfLife> {
    Some(SignOfLife {
        time: write.time?,
        description: format!("{} updated the object", write.manager),
    })
}

/// The Event as a sign of life, if the controller posted it.
fn sign_of_event(event: &Obj, clues: &FinalizerClues) -> Option<SignOfLife> {
    let components =
        ["/source/component", "/reportingComponent"].map(|pointer| event.body().text(pointer));
    let managers = event
        .managed_fields
        .iter()
        .map(|write| write.manager.as_str());
    let source = components
        .into_iter()
        .chain(managers)
        .find(|source| is_the_controller(clues, source))?;
    Some(SignOfLife {
        time: event_time(event)?,
        description: format!("{source} posted an Event about the object"),
    })
}

/// The controller's latest write or Event since the object's deletion was requested.
fn since_deletion(
    view: &View<'_>,
    held: &Obj,
    clues: &FinalizerClues,
    unseen: &mut Vec<NotAvailable>,
) -> Option<SignOfLife> {
    let requested = held.deletion_requested()?;
    let events = view.events(held);
    unseen.extend(events.unseen);

    // Times are whole seconds, so a write in the second of the deletion may be the one that added
    // the finalizer. Only later writes count.
    let writes = held
        .managed_fields
        .iter()
        .filter(|write| is_the_controller(clues, &write.manager))
        .filter_map(sign_of_write)
        .filter(|sign| sign.time > requested);
    let posted = events
        .items
        .iter()
        .filter(|event| event.body().text("/involvedObject/uid") == held.uid)
        .filter_map(|event| sign_of_event(event, clues))
        .filter(|sign| sign.time >= requested);
    writes.chain(posted).max()
}

/// The controller's latest write that counts while the deletion is not overdue, or has not been
/// requested.
fn before_deletion(
    held: &Obj,
    now: Time,
    stuck_after: Span,
    attribution: &Attribution,
) -> Option<SignOfLife> {
    let clues = &attribution.clues;
    let is_search_inconclusive = match attribution.controller {
        Controller::OutOfSight(_) => true,
        Controller::Missing => false,
        _ => return None,
    };
    // Measured up to the delete, so that a sign does not expire while the controller cleans up.
    let until = held.deletion_requested().unwrap_or(now);
    let is_recent_work = |write: &ManagedFields| {
        let is_recent = write
            .time
            .is_some_and(|time| until.since(time).max(Span(0)) < stuck_after);
        // Anybody can add a finalizer. So if a complete search found no controller, the write
        // counts only if its manager owns a status or an annotation, where a controller reports its
        // work.
        is_recent
            && is_the_controller(clues, &write.manager)
            && (is_search_inconclusive || write.owns_report)
    };
    let is_hosted_status = |write: &ManagedFields| {
        // Some clouds still run their load balancer controller inside kube-controller-manager,
        // which `is_the_controller` rejects. So any owner of the finalizer counts here.
        attribution.may_be_hosted
            && write.subresource == "status"
            && !is_cli_tool(&write.manager)
            && (owns_finalizer(clues, &write.manager) || is_the_controller(clues, &write.manager))
    };
    held.managed_fields
        .iter()
        .filter(|write| is_recent_work(write) || is_hosted_status(write))
        .filter_map(sign_of_write)
        .max()
}
