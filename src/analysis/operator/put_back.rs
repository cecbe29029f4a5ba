//! Who would create an operator's objects again: a GitOps tool that has applied them, or the owner
//! of a workload.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::census::as_reported;
use crate::api::{Obj, Type};
use crate::catalogue;
use crate::causes::{Warning, WarningDetail};
use crate::model::{Context, Deployers};
use crate::snapshot::{Gap, GapReason, GapSubject, NotAvailable};
use crate::text::some_of;

/// For each object that would put some of the targets back, a warning about one of those, and what
/// to do. Also the gaps that could hide more such objects.
pub fn put_back(context: &Context<'_>, targets: &[Obj]) -> (Vec<(Warning, String)>, BTreeSet<Gap>) {
    let deployers = Deployers::read(context);
    let unseen = deployers
        .unseen
        .iter()
        .cloned()
        .filter_map(NotAvailable::into_gap);
    let mut gaps: BTreeSet<Gap> = unseen.map(|gap| as_reported(context, gap)).collect();
    let is_target: HashSet<&Obj> = targets.iter().collect();
    let mut applied: BTreeMap<Obj, Vec<&Obj>> = BTreeMap::new();
    let mut found = Vec::new();
    for target in targets.iter().filter(|target| target.deletion.is_none()) {
        for (deployer, _) in deployers.of(target) {
            applied.entry(deployer).or_default().push(target);
        }
        let mut owners = context
            .owners_of(target)
            .filter(|it| it.deletion.is_none() && !is_target.contains(it));
        if let Some(owner) = owners.next().filter(|_| target.is_any(&Type::WORKLOADS)) {
            let why = WarningDetail::NotBegun(format!("its owner, {owner}, would create it again"));
            found.push((why.about(target), format!("tear down {owner} instead")));
        }
    }
    for (deployer, mut objects) in applied {
        objects.sort_by_key(|object| !object.is_any(&Type::WORKLOADS));
        let names = some_of(&objects, 3);
        let why = WarningDetail::NotBegun(format!("{deployer} would put it back from Git"));
        let hint = format!("in Git, remove {deployer}, or remove from its source {names}");
        found.extend(objects.first().map(|first| (why.about(first), hint)));
    }
    gaps.extend(applied_from_elsewhere(context, targets));
    (found, gaps)
}

/// A gap if a target has the mark of a GitOps tool whose type this cluster does not serve. That
/// tool may run in another cluster, or may have been uninstalled.
fn applied_from_elsewhere(context: &Context<'_>, targets: &[Obj]) -> Option<Gap> {
    let served = context.view.discovery().preferred();
    let absent = catalogue::deployers()
        .iter()
        .filter(|entry| !served.iter().any(|it| it.fits(&entry.on)));
    let mut marks = absent.filter_map(|entry| {
        let label = entry.labels.as_ref().map(|keys| &keys.name);
        Some((label.or(entry.annotation.as_ref())?, &entry.on))
    });
    marks.find_map(|(key, kind)| {
        let marked = targets
            .iter()
            .find(|it| it.labels.get(key).or(it.annotation(key)).is_some())?;
        let why = format!("{marked} has {key}, so a {kind} in another cluster may put it back");
        Some(GapSubject::OtherObjects.because(GapReason::OutOfSight(why)))
    })
}
