//! What other people do to the cluster while a run is under way.

use fastrand::Rng;

use super::fields::*;
use super::generator::{is_content, is_made_by_people, owner_for, pick, something_new};
use super::world::World;
use crate::tests::builder::*;

/// Makes one change, unless the world has nothing that it could be made to.
pub fn meddle(world: &mut World, rng: &mut Rng) {
    let changed = match rng.u8(..10) {
        0..3 => return add_something(world, rng),
        3 | 4 => adopted(world, rng),
        5 => pick(world, rng, is_content).map(|object| {
            let is_selected = object.label(SELECTED.0) == Some(SELECTED.1);
            object.labelled(
                SELECTED.0,
                if is_selected {
                    "production"
                } else {
                    SELECTED.1
                },
            )
        }),
        6 | 7 => pick(world, rng, |it| it.kind() == VOLUME).map(|volume| {
            let is_retained = volume.text(RECLAIM_POLICY) == "Retain";
            volume.set(
                RECLAIM_POLICY,
                if is_retained { "Delete" } else { "Retain" },
            )
        }),
        8 => pick(world, rng, is_made_by_people).map(|object| object.labelled(PROTECT, "true")),
        _ => pick(world, rng, is_content).map(|object| object.of_release("other")),
    };
    if let Some(object) = changed {
        world.tell(format!("somebody changes it to {}", object.describe()));
        world.add(object);
    }
}

fn add_something(world: &mut World, rng: &mut Rng) {
    let Some(home) = pick(world, rng, |it| {
        it.kind() == "Namespace" && is_made_by_people(it)
    }) else {
        return;
    };
    let objects = something_new(world, home.name(), rng);
    if objects.iter().all(|object| world.admits(object)) {
        objects
            .iter()
            .for_each(|object| world.tell(format!("somebody makes {}", object.describe())));
        world.add(objects);
    }
}

/// Only what owns nothing is adopted, so that owners form no ring.
fn adopted(world: &World, rng: &mut Rng) -> Option<Manifest> {
    let object = pick(world, rng, |it| {
        is_content(it) && !world.objects().any(|below| below.is_owned_by(it))
    })?;
    let owner = owner_for(&object, world, rng)?;
    Some(object.owned_by(&owner))
}
