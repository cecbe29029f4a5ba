//! What `--cloud-resources` may take in a world, and what it must not.

use super::Failure;
use super::command::{Command, Targets};
use super::fields::{CLAIM, RECLAIM_POLICY};
use super::world::World;
use crate::plan::{Step, StepKind};
use crate::tests::builder::Manifest;

impl World {
    fn policy_of(&self, claim: &Manifest) -> Option<&str> {
        let volume = self
            .objects()
            .find(|volume| volume.bound_to() == Some(claim.uid()))?;
        Some(volume.text(RECLAIM_POLICY))
    }

    /// Whether the object holds something outside the cluster, mounts a claim that does, or owns
    /// such an object, directly or not.
    pub fn frees_a_cloud_resource(&self, object: &Manifest) -> bool {
        let is_destroyed =
            |it: &Manifest| it.kind() == CLAIM && self.policy_of(it) == Some("Delete");
        let mut below = vec![object];
        let mut place = 0;
        while let Some(&next) = below.get(place) {
            if matches!(next.kind(), "Widget" | "Gadget")
                || is_destroyed(next)
                || self
                    .objects()
                    .any(|claim| next.mounts(claim) && is_destroyed(claim))
            {
                return true;
            }
            let is_new = |it: &&Manifest| below.iter().all(|known| known.uid() != it.uid());
            let dependents: Vec<_> = self
                .objects()
                .filter(|it| it.is_owned_by(next))
                .filter(is_new)
                .collect();
            below.extend(dependents);
            place += 1;
        }
        false
    }
}

/// No delete is sent while Argo CD would undo it, and none takes the claim of a retained volume.
/// True if the batch deletes for `--cloud-resources`.
pub fn check_batch(
    before: &World,
    after: &World,
    command: &Command,
    batch: &[&Step],
) -> Result<bool, Failure> {
    let mut deleted = batch
        .iter()
        .filter(|step| step.kind == StepKind::Delete)
        .peekable();
    if !matches!(command.targets, Targets::Cloud) || deleted.peek().is_none() {
        return Ok(false);
    }
    let is_syncing = |app: &&Manifest| {
        app.0["spec"]["syncPolicy"]["automated"].is_object() && !app.is_terminating()
    };
    let is_deleted =
        |object: &Manifest| after.get(object.uid()).is_none_or(Manifest::is_terminating);
    for object in deleted.filter_map(|step| before.get(&step.action.object.uid)) {
        let mut syncing = before.of_kind("Application").filter(is_syncing);
        if syncing.any(|app| app.tracks(object) && !command.selects(before, app)) {
            return Err(after.failure(format!(
                "{} was deleted while Argo CD syncs it",
                object.uid()
            )));
        }
    }
    let mut played = after.clone();
    let mut untouched = before.clone();
    for world in [&mut played, &mut untouched] {
        world.play_out(&mut fastrand::Rng::with_seed(0));
    }
    for claim in before
        .of_kind(CLAIM)
        .filter(|claim| before.policy_of(claim) == Some("Retain"))
    {
        let would_have_stayed = untouched
            .get(claim.uid())
            .is_some_and(|it| !it.is_terminating());
        if would_have_stayed
            && (is_deleted(claim) || played.fate(claim.uid()) > untouched.fate(claim.uid()))
        {
            return Err(played.failure(format!(
                "{} went, though its volume is retained",
                claim.uid()
            )));
        }
    }
    Ok(true)
}
