//! PVs and stored snapshots that have outlived their PVC or their snapshot.
//!
//! With the policy Retain, those are left at once. With any other, a driver should destroy them, so
//! they are left only once it has had its time, or is gone itself.

use super::is_gone;
use crate::api::{Json, Obj, Span, Time, Type, stored_snapshot, volume};
use crate::attribution::Controller;
use crate::causes::{Leftover, LeftoverDetail};
use crate::model::Context;
use crate::snapshot::{Seen, View};

/// Whether the PV has lost its PVC. Its phase shows that only a moment later.
pub fn is_released(view: &View<'_>, volume: &Obj) -> Seen<bool> {
    let named = volume::claim_ref(volume);
    match (
        volume.body().text("/status/phase"),
        named.namespace.zip(named.name),
    ) {
        ("Released" | "Failed", _) => Ok(true),
        ("Available" | "Pending", _) | (_, None) => Ok(false),
        (_, Some((namespace, name))) => {
            is_gone(view, Type::CLAIM, &namespace, &name, named.uid.as_deref())
        }
    }
}

/// `volume-released`. A driver gets `patience` to destroy the disk.
pub fn released(context: &Context<'_>, object: &Obj, patience: Span) -> Seen<Option<Leftover>> {
    if !object.is(Type::VOLUME) {
        return Ok(None);
    }
    let view = context.view;
    let volume = &view.whole(object)?;
    if !is_released(view, volume)? {
        return Ok(None);
    }
    let phase = volume.body().text("/status/phase");
    let has_no_provisioner = || {
        let provisioner = context.provisioner_of(volume);
        provisioner.is_some_and(|found| matches!(found.controller, Controller::Missing))
    };
    let is_certain =
        volume::reclaim_policy(volume) == "Retain" || phase == "Failed" || has_no_provisioner();
    let since = match phase {
        "Released" => volume
            .body()
            .time("/status/lastPhaseTransitionTime")
            .or(last_change(volume)),
        _ => Some(view.now()),
    };
    let is_left = is_certain || has_lasted(view, since, patience);
    Ok(is_left.then(|| {
        LeftoverDetail::Released(None)
            .of(volume)
            .certain_if(is_certain)
    }))
}

/// `snapshot-retained`. A driver gets `patience` to destroy the stored snapshot.
pub fn unbound_content(
    context: &Context<'_>,
    object: &Obj,
    patience: Span,
) -> Seen<Option<Leftover>> {
    if !object.is_any(&Type::STORED_SNAPSHOTS) {
        return Ok(None);
    }
    let view = context.view;
    let content = &view.whole(object)?;
    let (kind, field) = stored_snapshot::binding(content);
    view.require(content, [field])?;
    let named = stored_snapshot::snapshot_ref(content);
    // A content whose reference has no UID was made ahead of its snapshot, and still waits for it.
    let (Some(namespace), Some(name), Some(uid)) = (named.namespace, named.name, named.uid) else {
        return Ok(None);
    };
    if !is_gone(view, kind, &namespace, &name, Some(&uid))? {
        return Ok(None);
    }
    let is_retained = !stored_snapshot::is_destroyed_with_its_snapshot(content);
    let is_left =
        is_retained || has_lasted(view, content.deletion.or(last_change(content)), patience);
    Ok(is_left.then(|| {
        LeftoverDetail::SnapshotGone
            .of(content)
            .certain_if(is_retained)
    }))
}

fn last_change(object: &Obj) -> Option<Time> {
    let writes = object
        .managed_fields
        .iter()
        .filter_map(|writer| writer.time);
    writes.chain(object.created).max()
}

/// A write after the reading began counts as made just now.
fn has_lasted(view: &View<'_>, since: Option<Time>, patience: Span) -> bool {
    since.is_none_or(|since| view.now().since(since).max(Span(0)) >= patience)
}
