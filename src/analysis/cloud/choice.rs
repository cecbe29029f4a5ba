//! Turns the holders of a scope into targets.
//!
//! A holder's owner would make it again, and a Pod keeps a PVC for as long as it mounts it. So the
//! targets for a holder are the topmost owners of the holder and of its workloads. For the PVC
//! `data-db-0` those are the PVC itself and the StatefulSet `db`, or the Database that owns that.
//!
//! If one of those may not be deleted, none of them is: the holder stays, and the report says why.

use std::collections::{BTreeMap, BTreeSet};

use super::holders::{Holder, holder, other_cluster};
use super::retained::{kept_with_retained_volumes, workloads_of};
use crate::analysis::selection::is_too_young;
use crate::analysis::shared_disks::SharedDisks;
use crate::analysis::{Request, Spared, leftovers, scope};
use crate::api::{Obj, Type, volume};
use crate::catalogue::{self, StandsFor};
use crate::causes::Holding;
use crate::model::{ClaimUsers, Context, Scope, Simulation, has_third_party_finalizer, reachable};
use crate::snapshot::{Gap, Seen};

const BY_NAME: &str = "is taken only if you name it as a target";
const TOO_YOUNG: &str = "is not old enough for --older-than";

/// An object that a teardown of cloud resources leaves alone.
#[derive(Clone)]
pub struct Stay {
    pub object: Obj,
    pub why: String,
    /// False if it stays by the user's own wish, as a retained volume does.
    pub fails: bool,
}

#[derive(Default)]
pub struct Choice {
    pub targets: BTreeSet<Obj>,
    /// The holders that should be gone at the end.
    pub due: Vec<Holder>,
    pub stays: Vec<Stay>,
    pub gaps: BTreeSet<Gap>,
}

/// What is decided for one holder.
enum Decision {
    /// These targets make it go. None are needed if it is on its way.
    Goes(Vec<Obj>),
    StaysAsMeant(String),
    /// With what keeps it, as the end of a sentence.
    Blocked(String),
}

struct Chooser<'c> {
    context: &'c Context<'c>,
    present: &'c Simulation<'c>,
    scope: &'c Scope,
    users: ClaimUsers<'c>,
    spared: Spared,
    disks: SharedDisks,
    request: &'c Request,
    named: &'c [Obj],
    /// Each object that is kept with a retained PV, with that PV.
    kept: Seen<BTreeMap<Obj, Obj>>,
}

/// `named` are the targets on the command line, which are taken whatever they reach.
pub fn choose(context: &Context<'_>, request: &Request, named: &[Obj]) -> anyhow::Result<Choice> {
    let scope = &scope(context.view, request);
    let present = &Simulation::present(context);
    let (members, gaps) = leftovers::members(context, scope);
    let chooser = Chooser {
        context,
        present,
        scope,
        users: ClaimUsers::new(context, scope),
        spared: Spared::new(context, request)?,
        disks: SharedDisks::new(context.view),
        request,
        named,
        kept: kept_with_retained_volumes(context, scope),
    };
    let mut choice = Choice {
        gaps,
        ..Choice::default()
    };
    let mut decided = Vec::new();
    for object in &members {
        match chooser.decide_on(object) {
            Ok(decision) => decided.extend(decision),
            Err(unseen) => choice.gaps.extend(unseen.into_gap()),
        }
    }
    // The controllers of whatever is blocked run on the nodes, and are needed to finish the job.
    let is_blocked = |(_, decision): &&(Holder, Decision)| matches!(decision, Decision::Blocked(_));
    let blocked = decided
        .iter()
        .find(is_blocked)
        .map(|(holder, _)| holder.object.clone());
    for (holder, decision) in decided {
        let summary = holder.holding.summary(&holder.object);
        let (why, fails) = match (decision, &blocked) {
            (Decision::Goes(targets), Some(other))
                if targets.iter().any(|it| is_for_nodes(context, it)) =>
            {
                (
                    format!("{summary}, and nodes stay while {other} does"),
                    true,
                )
            }
            (Decision::Goes(targets), _) => {
                choice.targets.extend(targets);
                choice.due.push(holder);
                continue;
            }
            (Decision::StaysAsMeant(why), _) => (why, false),
            (Decision::Blocked(why), _) => (format!("{summary}; {why}"), true),
        };
        choice.stays.push(Stay {
            object: holder.object,
            why,
            fails,
        });
    }
    // A pool with no machine would make new ones for the Pods that the others' nodes evict.
    if blocked.is_none() {
        let is_pool = |it: &&Obj| catalogue::stands_for(it) == Some(StandsFor::MachinePool);
        let pools = members.iter().filter(is_pool);
        let may_go = |pool: &&Obj| matches!(chooser.obstacle(pool), Ok(None));
        choice.targets.extend(pools.filter(may_go).cloned());
    }
    let kept = chooser
        .kept
        .iter()
        .flatten()
        .filter(|(object, _)| !named.contains(object));
    choice.stays.extend(kept.map(|(object, stored)| Stay {
        object: object.clone(),
        why: format!("it is kept with the retained {stored}"),
        fails: false,
    }));
    Ok(choice)
}

/// Whether deleting the object takes nodes away, or has to wait until they are gone.
pub fn is_for_nodes(context: &Context<'_>, object: &Obj) -> bool {
    let is_one = |it: &Obj| {
        it.is(Type::NODE) || catalogue::stands_for(it).is_some_and(StandsFor::is_for_nodes)
    };
    let dependents = |owner: &Obj| context.view.snapshot.dependents(&owner.uid);
    reachable(object, dependents).iter().any(is_one)
}

impl Chooser<'_> {
    fn decide_on(&self, object: &Obj) -> Seen<Option<(Holder, Decision)>> {
        let Some(holder) = holder(self.present, self.scope, object)? else {
            return Ok(None);
        };
        let decision = self.decide(&holder)?;
        Ok(Some((holder, decision)))
    }

    fn decide(&self, Holder { object, holding }: &Holder) -> Seen<Decision> {
        let stored = if let Holding::Stored(stored) = holding {
            Some(stored)
        } else {
            None
        };
        let as_meant =
            |why: &str| Decision::StaysAsMeant(format!("{}, and {why}", holding.summary(object)));
        if self.is_spared(object) || stored.is_some_and(|stored| self.is_spared(stored)) {
            return Ok(as_meant("it is spared"));
        }
        if is_too_young(self.context, self.request, object) {
            return Ok(as_meant(&format!("it {TOO_YOUNG}")));
        }
        let is_kept = |it: &&Obj| !volume::is_destroyed_on_release(it) || self.is_spared(it);
        if holding.destroys_storage()
            && !self.named.contains(object)
            && let Some(kept) = self.disks.others(stored.unwrap_or(object)).find(is_kept)
        {
            return Ok(Decision::Blocked(format!(
                "that disk is also that of {kept}, which is kept, so it {BY_NAME}"
            )));
        }
        let mut starts = vec![object.clone()];
        match holding {
            Holding::Retained => return Ok(Decision::StaysAsMeant(holding.summary(object))),
            Holding::Backup | Holding::Abandons(_) if !self.named.contains(object) => {
                return Ok(Decision::StaysAsMeant(holding.summary(object)));
            }
            Holding::Unbound if !self.named.contains(object) => {
                return Ok(Decision::Blocked(
                    "delete that at its provider, and then the object".into(),
                ));
            }
            // Without the provisioner's finalizer, a delete would remove the PV and leave its disk.
            Holding::Reclaiming
                if object.is(Type::VOLUME) && !object.has_finalizer(volume::PROVISIONER) =>
            {
                return Ok(Decision::Goes(Vec::new()));
            }
            Holding::Stored(_) if object.is(Type::CLAIM) => {
                starts.extend(workloads_of(self.context, &self.users, object)?);
            }
            _ => {}
        }
        let is_a_bare_node =
            |owner: &&Obj| owner.is(Type::NODE) && !has_third_party_finalizer(owner);
        if let Some(node) = self.context.owners_of(object).find(is_a_bare_node) {
            return Ok(as_meant(&format!("it goes with {node}")));
        }
        let tops: BTreeSet<Obj> = starts
            .iter()
            .flat_map(|start| self.topmost_owners(start))
            .collect();
        if tops.iter().all(|top| self.named.contains(top)) {
            return Ok(Decision::Goes(Vec::new()));
        }
        for other in starts
            .iter()
            .chain(&tops)
            .filter(|other| !self.named.contains(other))
        {
            if let Some(why) = self.obstacle(other)? {
                let subject = if other == object {
                    "it".to_owned()
                } else {
                    format!("{other} would have to go, and")
                };
                return Ok(Decision::Blocked(format!("{subject} {why}")));
            }
        }
        Ok(Decision::Goes(tops.into_iter().collect()))
    }

    /// The object itself if nothing owns it, or if its owners form a cycle. Of Kubernetes' own
    /// types, only a controlling owner makes its dependents again, and no Namespace, CRD or Node.
    fn topmost_owners(&self, object: &Obj) -> Vec<Obj> {
        let owners = |dependent: &Obj| -> Vec<Obj> {
            let may_recreate = |owner: &&Obj| {
                let controls = dependent.controller().is_some_and(|it| it.uid == owner.uid);
                (controls || !owner.resource.is_built_in())
                    && !owner.is_any(&[Type::NAMESPACE, Type::CRD, Type::NODE])
            };
            self.context
                .owners_of(dependent)
                .filter(may_recreate)
                .cloned()
                .collect()
        };
        let mut tops = reachable(object, owners);
        tops.retain(|above| owners(above).is_empty());
        if tops.is_empty() {
            vec![object.clone()]
        } else {
            tops
        }
    }

    /// Why this object is deleted only if the user names it, or not at all.
    fn obstacle(&self, object: &Obj) -> Seen<Option<String>> {
        let kept = self.kept.as_ref().map_err(Clone::clone)?;
        Ok(if self.is_spared(object) {
            Some("is spared".to_owned())
        } else if is_too_young(self.context, self.request, object) {
            Some(TOO_YOUNG.to_owned())
        } else if let Some(stored) = kept.get(object) {
            Some(format!(
                "is kept with the retained {stored}, so it {BY_NAME}"
            ))
        } else if object.is_any(&[Type::NAMESPACE, Type::CRD])
            || !(self.scope.contains(object)
                || object.is(Type::VOLUME)
                || object.is_any(&Type::STORED_SNAPSHOTS))
            || other_cluster(self.present, object)?.is_some()
        {
            Some(BY_NAME.to_owned())
        } else {
            None
        })
    }

    fn is_spared(&self, object: &Obj) -> bool {
        self.spared.leaves_out(self.context, self.request, object)
    }
}
