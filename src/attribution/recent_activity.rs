//! Signs that a controller which is nowhere to be seen has worked on an object since its deletion.

use super::identity::{is_deployer, is_hand_tool, is_kubernetes_itself};
use super::{Attribution, Controller};
use crate::api::{Json, Obj, Span, Time};
use crate::snapshot::{Unseen, View, event_time};

/// Longer than any controller's back-off. An older sign shows only that the controller once existed.
const RECENT: Span = Span(3600);

pub fn weigh(view: &View<'_>, held: &Obj, attribution: &mut Attribution, unread: Option<Unseen>) {
    let mut unseen: Vec<Unseen> = unread.into_iter().collect();
    if let Some(requested) = held.deletion_requested() {
        let identity = attribution.identity.clone();
        let is_tied = |actor: &str| {
            let wrote_it = identity
                .managers
                .iter()
                .any(|(manager, created)| manager == actor && !(*created && is_deployer(actor)));
            !is_hand_tool(actor)
                && !is_kubernetes_itself(actor)
                && ((wrote_it && identity.driver.is_none()) || identity.is_named_by(actor))
        };
        let events = view.events(held);
        unseen.extend(events.unseen);
        // Times are whole seconds, so the write that added the finalizer may share the deletion's.
        let writes = held.managed_fields.iter().filter(|writer| is_tied(&writer.manager)).filter_map(|writer| {
            Some((writer.time.filter(|time| *time > requested)?, format!("{} wrote to it", writer.manager)))
        });
        let reports =
            events.items.iter().filter(|event| event.body().text("/involvedObject/uid") == held.uid).filter_map(
                |event| {
                    let sources = [event.body().text("/source/component"), event.body().text("/reportingComponent")];
                    let source = sources
                        .into_iter()
                        .chain(event.managed_fields.iter().map(|writer| writer.manager.as_str()))
                        .find(|source| is_tied(source))?;
                    Some((
                        event_time(event).filter(|time| *time >= requested)?,
                        format!("{source} posted an Event about it"),
                    ))
                },
            );
        if let Some(sign) = writes.chain(reports).max() {
            heed(attribution, sign, view.now());
        }
    }
    attribution.lacking(unseen);
}

fn heed(attribution: &mut Attribution, (time, sign): (Time, String), now: Time) {
    let sign = format!("{sign} {} ago, after the deletion", now.since(time));
    match attribution.controller {
        Controller::Pending => {}
        Controller::Nobody | Controller::OutOfSight(_) if now.since(time) <= RECENT => {
            attribution.note(sign);
            attribution.controller = Controller::Outside;
        }
        Controller::Nobody => attribution.controller = Controller::OutOfSight(sign),
        _ => attribution.note(sign),
    }
}
