//! Whether an object holds something that would outlast the cluster.
//!
//! Storage is judged from the PV or the snapshot's content, which has the policy and the ID. Any
//! other object is judged by its type and its finalizers, with the catalogue's help. A third
//! party's finalizer counts unless the catalogue says that its clean-up stays inside the cluster.

use crate::analysis::is_released;
use crate::api::{Name, Obj, Type, stored_snapshot, volume};
use crate::catalogue::{self, CatalogueEntry, ExternalType, Relation, StandsFor};
use crate::causes::Holding;
use crate::model::{Context, Scope, Simulation, is_third_party};
use crate::snapshot::{Filter, Seen};

#[derive(Clone)]
pub struct Holder {
    pub object: Obj,
    pub holding: Holding,
}

/// The holder that this object is. For a PV or a content that is destroyed with its PVC or
/// snapshot, that is the PVC or the snapshot.
pub fn holder(present: &Simulation<'_>, scope: &Scope, object: &Obj) -> Seen<Option<Holder>> {
    let context = present.context;
    if object.is(Type::VOLUME) || object.is_any(&Type::STORED_SNAPSHOTS) {
        return of_storage(context, &context.view.whole(object)?).map(Some);
    }
    let is_judged_by_its_storage = object
        .is_any(&[stored_snapshot::SNAPSHOT, stored_snapshot::GROUP_SNAPSHOT])
        || context.volume_bound_to(object)?.is_some();
    if is_judged_by_its_storage || !scope.contains(object) {
        return Ok(None);
    }
    let Some(holding) = holding(present, object)? else {
        return Ok(None);
    };
    // The body has the IDs.
    let has_ids = !catalogue::id_pointers(object).is_empty();
    let object = if has_ids {
        context.view.whole(object)?
    } else {
        object.clone()
    };
    Ok(Some(Holder { object, holding }))
}

fn of_storage(context: &Context<'_>, stored: &Obj) -> Seen<Holder> {
    let view = context.view;
    let itself = |holding| Holder {
        object: stored.clone(),
        holding,
    };
    let (kind, named, is_destroyed) = if stored.is(Type::VOLUME) {
        (
            Type::CLAIM,
            volume::claim_ref(stored),
            volume::is_destroyed_on_release(stored),
        )
    } else {
        let (kind, field) = stored_snapshot::binding(stored);
        view.require(stored, [field])?;
        let is_destroyed = stored_snapshot::is_destroyed_with_its_snapshot(stored);
        (kind, stored_snapshot::snapshot_ref(stored), is_destroyed)
    };
    if !is_destroyed {
        return Ok(itself(Holding::Retained));
    }
    if stored.is(Type::VOLUME) && is_released(view, stored)? {
        return Ok(itself(Holding::Reclaiming));
    }
    let Some((namespace, name)) = named.namespace.zip(named.name) else {
        return Ok(itself(Holding::Unbound));
    };
    let found = view.list_at(
        kind,
        Some(&namespace),
        Filter::Name(name.into()),
        crate::api::Depth::Cached,
    );
    let is_its_own = |user: &Obj| {
        named
            .uid
            .as_deref()
            .zip(user.known_uid())
            .is_none_or(|(a, b)| a == b)
    };
    Ok(match found.complete()?.pop().filter(is_its_own) {
        Some(user) => Holder {
            object: user,
            holding: Holding::Stored(stored.clone()),
        },
        None if named.uid.is_some() => itself(Holding::Reclaiming),
        None => itself(Holding::Unbound),
    })
}

fn holding(present: &Simulation<'_>, object: &Obj) -> Seen<Option<Holding>> {
    if let Some(name) = other_cluster(present, object)? {
        return Ok(Some(Holding::OtherCluster(name)));
    }
    let entries = entries_for(present, object)?;
    if entries
        .iter()
        .any(|entry| entry.stands_for == Some(StandsFor::Backup))
    {
        return Ok(Some(Holding::Backup));
    }
    for finalizer in object.finalizers.iter() {
        let entry = catalogue::find(finalizer, &object.resource).filter(|it| it.way_out_keeps);
        if let Some(entry) = entry
            && present
                .conditions_for(object)
                .any_met(object, &entry.way_out_unless)?
        {
            return Ok(Some(Holding::Abandons(finalizer.clone())));
        }
    }
    if let Some(held) = entries.iter().find_map(|entry| entry.holds.as_ref()) {
        return Ok(Some(Holding::ByType(held)));
    }

    let reaches_outside = |name: &&Name| {
        is_third_party(object, name)
            && catalogue::find(name, &object.resource).is_none_or(CatalogueEntry::reaches_outside)
    };
    Ok(object
        .finalizers
        .iter()
        .find(reaches_outside)
        .cloned()
        .map(Holding::CleanUp))
}

/// The `[[external]]` entries of the object's type whose conditions it meets.
fn entries_for(present: &Simulation<'_>, object: &Obj) -> Seen<Vec<&'static ExternalType>> {
    let mut entries = Vec::new();
    for entry in catalogue::external_types(object) {
        let conditions = present.conditions_for(object);
        if entry.when_any.is_empty() || conditions.any_met(object, &entry.when_any)? {
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// The name of the other cluster that deleting the object reaches into, if it does.
pub fn other_cluster(present: &Simulation<'_>, object: &Obj) -> Seen<Option<Name>> {
    let is_a_cluster = |entry: &&ExternalType| entry.stands_for == Some(StandsFor::Cluster);
    if entries_for(present, object)?.iter().any(is_a_cluster) {
        return Ok(Some(object.name.clone()));
    }
    for relation in [Relation::Deletes, Relation::Drains] {
        let finalizers = object.finalizers.iter();
        for link in finalizers.flat_map(|name| catalogue::links(name, &object.resource, relation)) {
            // Following a link reads all its ends, so that is done only where it may lead away.
            if !present
                .conditions_for(object)
                .any_met(object, &link.elsewhere)?
            {
                continue;
            }
            let mut followed = present.follow_link(object, link, relation);
            if let Some(remote) = followed.take_remote_link() {
                return Ok(Some(remote.to.to_string().into()));
            }
            if let Some(unseen) = followed.unseen.pop() {
                return Err(unseen);
            }
        }
    }
    Ok(None)
}
