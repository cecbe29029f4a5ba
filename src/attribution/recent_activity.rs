//! Signs of life of a controller that has no workload in sight: its writes to the held object, and
//! its Events.
//!
//! Which signs count depends on how far the deletion has come:
//!
//! | the sign | counts |
//! | --- | --- |
//! | a write or an Event since the deletion began | always |
//! | a write within `--stuck-after` before it | until the deletion is overdue |
//! | a status written at any time | likewise, where the catalogue says that a cloud may host the controller |
//!
//! A leader-election Lease that ran out after the sign cancels it: the controller worked then, and
//! has stopped since.

use super::clues::FinalizerClues;
use super::names::{is_cli_tool, is_deploy_tool, is_kubernetes_itself};
use super::{Attribution, Controller, lease};
use crate::api::{Json, ManagedFields, Obj, Span, Time};
use crate::snapshot::{NotAvailable, Source, View, event_time};

/// Longer than any controller's back-off. An older sign shows only that the controller once
/// existed.
const RECENT: Span = Span(3600);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SignOfLife {
    time: Time,
    /// Such as `kopf wrote to it`.
    description: String,
}

/// `unread` is why the held object itself could not be read in full.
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
    let still_stands = |sign: &SignOfLife| {
        lapsed_lease
            .as_ref()
            .is_none_or(|it| lease::has_run_out(it, sign.time))
    };

    let since_deletion = since_deletion(view, held, &attribution.identity, &mut unseen);
    let is_overdue = held
        .deletion
        .is_some_and(|deletion| now.since(deletion) >= stuck_after);
    if let Some(sign) = since_deletion.filter(still_stands) {
        let evidence = format!(
            "{} {} ago, after the deletion",
            sign.description,
            now.since(sign.time)
        );
        match attribution.controller {
            Controller::Pending => {}
            Controller::Nobody | Controller::OutOfSight(_) if now.since(sign.time) <= RECENT => {
                attribution.take_as_alive(evidence);
            }
            Controller::Nobody => attribution.controller = Controller::OutOfSight(evidence),
            _ => attribution.note(evidence),
        }
    } else if !is_overdue && view.snapshot.source != Source::Dump {
        // A dump's time is guessed from its newest timestamp, so its last write always looks fresh.
        if let Some(sign) =
            before_deletion(held, now, stuck_after, attribution).filter(still_stands)
        {
            attribution.take_as_alive(format!("{} {} ago", sign.description, now.since(sign.time)));
        }
    }
    attribution.add_gaps(unseen);
}

/// Whether this field manager or Event source is the finalizer's controller, by what it wrote or by
/// its name.
fn is_the_controller(clues: &FinalizerClues, actor: &str) -> bool {
    let wrote_finalizer = clues
        .managers
        .iter()
        .any(|(manager, created)| manager == actor && !(*created && is_deploy_tool(actor)));
    !is_cli_tool(actor)
        && !is_kubernetes_itself(actor)
        && ((wrote_finalizer && clues.driver.is_none()) || clues.is_named_by(actor))
}

fn sign_of(write: &ManagedFields) -> Option<SignOfLife> {
    Some(SignOfLife {
        time: write.time?,
        description: format!("{} wrote to it", write.manager),
    })
}

fn since_deletion(
    view: &View<'_>,
    held: &Obj,
    clues: &FinalizerClues,
    unseen: &mut Vec<NotAvailable>,
) -> Option<SignOfLife> {
    let requested = held.deletion_requested()?;
    let events = view.events(held);
    unseen.extend(events.unseen);

    let writes = held
        .managed_fields
        .iter()
        .filter(|write| is_the_controller(clues, &write.manager));
    // Times are whole seconds, so the write that added the finalizer may share the deletion's.
    let writes = writes
        .filter_map(sign_of)
        .filter(|sign| sign.time > requested);
    let about_it = events
        .items
        .iter()
        .filter(|event| event.body().text("/involvedObject/uid") == held.uid);
    let reports = about_it.filter_map(|event| {
        let sources = [
            event.body().text("/source/component"),
            event.body().text("/reportingComponent"),
        ];
        let mut sources = sources.into_iter().chain(
            event
                .managed_fields
                .iter()
                .map(|write| write.manager.as_str()),
        );
        let source = sources.find(|source| is_the_controller(clues, source))?;
        let time = event_time(event).filter(|time| *time >= requested)?;
        Some(SignOfLife {
            time,
            description: format!("{source} posted an Event about it"),
        })
    });
    writes.chain(reports).max()
}

fn before_deletion(
    held: &Obj,
    now: Time,
    stuck_after: Span,
    attribution: &Attribution,
) -> Option<SignOfLife> {
    let clues = &attribution.identity;
    let may_be_anywhere = match attribution.controller {
        Controller::OutOfSight(_) => true,
        Controller::Nobody => false,
        _ => return None,
    };
    // Measured up to the delete, so that a sign does not expire while the controller cleans up.
    let until = held.deletion_requested().unwrap_or(now);
    let is_fresh_work = |write: &ManagedFields| {
        let is_fresh = write
            .time
            .is_some_and(|time| until.since(time).max(Span(0)) < stuck_after);
        // Anybody can add a finalizer. Against a complete search that found nobody, it takes a
        // report of work.
        is_fresh
            && is_the_controller(clues, &write.manager)
            && (may_be_anywhere || write.owns_report)
    };
    let is_hosted_status = |write: &ManagedFields| {
        // Some clouds still run their load balancer controller inside kube-controller-manager.
        let wrote_finalizer = clues
            .managers
            .iter()
            .any(|(manager, _)| *manager == write.manager);
        attribution.may_be_hosted
            && write.subresource == "status"
            && !is_cli_tool(&write.manager)
            && (wrote_finalizer || is_the_controller(clues, &write.manager))
    };
    held.managed_fields
        .iter()
        .filter(|write| is_fresh_work(write) || is_hosted_status(write))
        .filter_map(sign_of)
        .max()
}
