//! `--leftovers`: lists what past deletions left behind, in a namespace or in the cluster.
//!
//! Each rule judges one object. It answers with a leftover, with none, or with what it could not
//! read, so that nothing is claimed to be gone or unused on the strength of a gap.
//!
//! | File | Finds |
//! | --- | --- |
//! | `storage` | PVs and stored snapshots whose PVC or snapshot is gone |
//! | `claims` | PVCs that nothing uses |
//! | `unattended` | objects whose controller, namespace or owner is gone, and dead registrations |
//! | `releases` | objects of a Helm release that is gone |
//! | `journals` | finalizers that earlier runs removed |
//!
//! With `--cloud-resources`, the holders that `cloud` finds are listed beside those.
//!
//! [`left_by`] asks the same rules at the end of a fix or a teardown.

mod claims;
mod journals;
mod releases;
mod storage;
mod unattended;

use std::cell::LazyCell;
use std::collections::BTreeSet;

use foldhash::HashSet;

pub use self::journals::{PastRun, PastRuns};
pub use self::storage::is_released;
use super::shared_disks::SharedDisks;
use super::{Analysis, Exclusions, Request, Spared, cloud, overview, scope};
use crate::api::{Depth, Name, Obj, Object, Span, Type, release, stored_snapshot, volume};
use crate::catalogue;
use crate::causes::{Holding, Leftover, LeftoverCode, LeftoverDetail};
use crate::model::{Context, Deployers, Scope, Settings, Simulation, registered_services};
use crate::snapshot::{Filter, Gap, NotAvailable, Seen, Snapshot, View};

/// The types whose objects register a Service with the API server.
const REGISTRATIONS: [Type; 4] = [
    Type::MUTATING_WEBHOOKS,
    Type::VALIDATING_WEBHOOKS,
    Type::API_SERVICE,
    Type::CRD,
];

/// One pass of the search. The result counts only if the view needs no further reads.
pub fn find_leftovers(
    view: &View<'_>,
    request: &Request,
    past: &PastRuns,
) -> anyhow::Result<Analysis> {
    let settings = Settings {
        probes: false,
        logs: false,
        ..request.settings
    };
    let context = &Context::new(view, settings);
    let scope = &scope(view, request);
    let exclusions = &Exclusions::new(view, request)?;
    let spared = &Spared::new(context, request)?;
    let mut analysis = Analysis::new(view, request);

    let (members, gaps) = members(context, scope);
    let mut found = Findings {
        context,
        request,
        exclusions,
        spared,
        leftovers: Vec::new(),
        gaps,
    };
    let present = &Simulation::present(context);
    let deployers = LazyCell::new(|| Deployers::read(context));
    let claims = claims::ClaimSearch::new(context, scope);
    let releases = releases::Records::new(context);
    let patience = settings.stuck_after;
    for object in &members {
        use LeftoverCode as Code;
        found.add(
            Code::VolumeReleased,
            object,
            storage::released(context, object, patience),
        );
        found.add(
            Code::ClaimAbandoned,
            object,
            claims.abandoned(object, || &*deployers),
        );
        found.add(
            Code::SnapshotRetained,
            object,
            storage::unbound_content(context, object, patience),
        );
        for unserved in unattended::without_controller(context, object) {
            found.add(Code::ControllerMissing, object, unserved.map(Some));
        }
        found.add(Code::ReleaseRemains, object, releases.remains(object));
        found.add(
            Code::BackendRemoved,
            object,
            unattended::without_backend(present, scope, object),
        );
        found.add(
            Code::OrphanedByNamespace,
            object,
            Ok(unattended::without_namespace(present, object)),
        );
        found.add(
            Code::OwnerRefUnresolvable,
            object,
            unattended::without_owner(present, object),
        );
        if request.is_for_cloud_resources() {
            let holder = cloud::holder(present, scope, object);
            found.add(
                Code::CloudResource,
                object,
                holder.map(|holder| holder.map(|it| as_leftover(&it.object, it.holding))),
            );
        }
    }
    let Findings {
        mut leftovers,
        mut gaps,
        ..
    } = found;
    // A PV or a content that is left already is not listed a second time.
    let is_storage = |it: &&Leftover| {
        matches!(
            it.code(),
            LeftoverCode::VolumeReleased | LeftoverCode::SnapshotRetained
        )
    };
    let left: HashSet<Obj> = leftovers
        .iter()
        .filter(is_storage)
        .map(|it| it.object.clone())
        .collect();
    leftovers.retain(|it| it.code() != LeftoverCode::CloudResource || !left.contains(&it.object));
    let disks = LazyCell::new(|| SharedDisks::new(view));
    for leftover in &mut leftovers {
        if let LeftoverDetail::Released(same_disk) = &mut leftover.detail {
            let mut others = disks.others(&leftover.object);
            *same_disk = others.find(|it| !left.contains(*it)).cloned();
        }
        gaps.extend(
            complete(context, leftover)
                .err()
                .and_then(NotAvailable::into_gap),
        );
    }
    if !exclusions.ignores(LeftoverCode::CleanUpSkipped) {
        gaps.extend(past.gaps.iter().cloned());
    }
    leftovers.extend(past.skipped_in(view, scope));

    let left_out = leftovers.extract_if(.., |leftover| {
        spared.leaves_out(context, request, &leftover.object)
    });
    Spared::note_left_out(
        context,
        &left_out
            .map(|leftover| leftover.object)
            .collect::<BTreeSet<_>>(),
    );
    leftovers.sort_by_cached_key(|leftover| (leftover.code(), leftover.object.clone()));
    analysis.leftovers = Some(leftovers);
    analysis.gaps = gaps;
    analysis.overview = Some(scope.clone());
    analysis.finish(context, request, exclusions);
    Ok(analysis)
}

fn as_leftover(object: &Obj, holding: Holding) -> Leftover {
    let with_ids = if let Holding::Stored(stored) = &holding {
        stored
    } else {
        object
    };
    let external = catalogue::external_ids(with_ids);
    let is_unknown = |finalizer: &str| catalogue::find(finalizer, &object.resource).is_none();
    let is_a_guess = matches!(&holding, Holding::CleanUp(finalizer) if is_unknown(finalizer));
    Leftover {
        external,
        ..LeftoverDetail::Cloud(holding).of(object)
    }
    .certain_if(!is_a_guess)
}

/// What the rules have found so far.
struct Findings<'f> {
    context: &'f Context<'f>,
    request: &'f Request,
    exclusions: &'f Exclusions,
    spared: &'f Spared,
    leftovers: Vec<Leftover>,
    gaps: BTreeSet<Gap>,
}

impl Findings<'_> {
    /// A gap counts only if it could hide a leftover that the user has not left out.
    fn add(&mut self, code: LeftoverCode, object: &Obj, judged: Seen<Option<Leftover>>) {
        match judged {
            Ok(leftover) => self.leftovers.extend(leftover),
            Err(_) if self.exclusions.ignores(code) || self.exclusions.covers(&object.resource) => {
            }
            Err(_) if self.spared.leaves_out(self.context, self.request, object) => {}
            Err(unseen) => self.gaps.extend(unseen.into_gap()),
        }
    }
}

/// The objects to judge. For a namespace, those include the cluster-scoped objects that refer to
/// it.
pub(super) fn members(context: &Context<'_>, scope: &Scope) -> (Vec<Obj>, BTreeSet<Gap>) {
    let view = context.view;
    // The rules read each object of these types whole, so ask for them together with the sweep.
    let referring = REGISTRATIONS
        .into_iter()
        .chain([Type::VOLUME])
        .chain(Type::STORED_SNAPSHOTS);
    for kind in referring.clone().chain([Type::CLAIM]) {
        view.prefetch(kind, scope.namespace(), Depth::Full);
    }
    let Some(namespace) = scope.namespace() else {
        view.prefetch(Type::NAMESPACE, None, Depth::Full);
        return overview::members(context, scope, |_| true);
    };
    if matches!(context.namespace(namespace), Ok(None)) {
        context.note(format!("the namespace {namespace} does not exist"));
    }
    let (mut members, mut gaps) = overview::members(context, scope, |_| true);
    let refers_to_it = |object: &Obj| homes(object).iter().any(|home| home == namespace);
    let (outside, more_gaps) = overview::members(context, &Scope::ClusterScoped, refers_to_it);
    gaps.extend(more_gaps);
    for kind in referring.filter(|kind| view.discovery().find(*kind).is_some()) {
        gaps.extend(
            view.list(kind, None, Filter::All)
                .unseen
                .and_then(NotAvailable::into_gap),
        );
    }
    members.extend(outside);
    members.sort();
    members.dedup();
    (members, gaps)
}

/// The namespaced objects that a cluster-scoped one is there for, each as a type, a namespace and a
/// name: a PV's PVC, a content's snapshot, and a registration's Services.
fn counterparts(object: &Object) -> Vec<(Type, Name, Name)> {
    let (kind, named) = if object.is(Type::VOLUME) {
        (Type::CLAIM, volume::claim_ref(object))
    } else if object.is_any(&Type::STORED_SNAPSHOTS) {
        (
            stored_snapshot::binding(object).0,
            stored_snapshot::snapshot_ref(object),
        )
    } else {
        let services = registered_services(object).into_iter();
        return services
            .map(|it| (Type::SERVICE, it.namespace.into(), it.name.into()))
            .collect();
    };
    let named = named.namespace.zip(named.name);
    named
        .map(|(namespace, name)| (kind, namespace.into(), name.into()))
        .into_iter()
        .collect()
}

/// The namespace that the object is in or is, or else those that it refers to.
fn homes(object: &Object) -> Vec<Name> {
    if let Some(namespace) = &object.namespace {
        return vec![namespace.clone()];
    }
    let own = object.is(Type::NAMESPACE).then(|| object.name.clone());
    let of_counterparts = counterparts(object)
        .into_iter()
        .map(|(_, namespace, _)| namespace);
    let of_release = release::of(object).map(|(_, namespace)| namespace.into());
    own.into_iter()
        .chain(of_counterparts)
        .chain(of_release)
        .collect()
}

/// Adds the leftover's namespace and external IDs. Its object is also read consistently, so that
/// nothing is listed that only the API server's cache still has.
fn complete(context: &Context<'_>, leftover: &mut Leftover) -> Seen<()> {
    let view = context.view;
    let object = &leftover.object;
    view.confirm(object);
    if leftover.home.is_none() {
        leftover.home = homes(object).into_iter().next();
    }
    let stored = context.volume_bound_to(object)?;
    let holder = stored.as_ref().unwrap_or(object);
    let pointers = catalogue::id_pointers(holder);
    if !pointers.is_empty() {
        view.require(holder, pointers.iter().map(|pointer| pointer.as_str()))?;
        leftover.external = catalogue::external_ids(&*view.whole(holder)?);
    }
    Ok(())
}

/// The object or its Namespace, if one of them is Terminating.
fn being_deleted(context: &Context<'_>, object: &Obj) -> Option<Obj> {
    let mut both = [object.clone()]
        .into_iter()
        .chain(context.namespace_of(object));
    both.find(|it| it.deletion.is_some())
}

/// Whether there is no such object, or only another with the same name. Only a consistent read
/// shows that.
fn is_gone(
    view: &View<'_>,
    kind: Type,
    namespace: &str,
    name: &str,
    uid: Option<&str>,
) -> Seen<bool> {
    for depth in [Depth::Cached, Depth::Metadata] {
        let found = view
            .list_at(kind, Some(namespace), Filter::Name(name.into()), depth)
            .complete()?;
        if found.iter().any(|it| {
            uid.zip(it.known_uid())
                .is_none_or(|(named, own)| named == own)
        }) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What a run has left behind by deleting the objects in `went`: the PVs, stored snapshots and
/// registrations that were there for one of those. `before` is the snapshot from before the run.
pub fn left_by(context: &Context<'_>, before: &Snapshot, went: &[Obj]) -> Vec<Leftover> {
    let view = context.view;
    let went: HashSet<_> = went
        .iter()
        .map(|it| {
            (
                it.resource.plural.as_str(),
                it.namespace(),
                it.name.as_str(),
            )
        })
        .collect();
    let has_lost_a_counterpart = |object: &Obj| {
        let mut named = counterparts(object).into_iter();
        named
            .any(|(kind, namespace, name)| went.contains(&(kind.plural, Some(&*namespace), &*name)))
    };
    let plurals: HashSet<&str> = went.iter().map(|(plural, ..)| *plural).collect();
    // A plan reads the content of a snapshot only if the snapshot's finalizer leads there.
    let is_unread_content = |object: &Obj| {
        object.is_any(&Type::STORED_SNAPSHOTS)
            && object.depth < Depth::Full
            && plurals.contains(stored_snapshot::binding(object).0.plural)
    };
    let present = Simulation::present(context);
    let judge = |earlier: &Obj| -> Option<Leftover> {
        let object = view
            .named(&earlier.resource, None, &earlier.name, Depth::Full)
            .ok()?;
        let object = object.filter(|object| object == earlier && has_lost_a_counterpart(object))?;
        // The run has waited for the drivers already.
        let judged = [
            storage::released(context, &object, Span(0)),
            storage::unbound_content(context, &object, Span(0)),
            unattended::without_backend(&present, &Scope::Everywhere, &object),
        ];
        judged.into_iter().flatten().flatten().next()
    };
    let suspects = before
        .objects()
        .filter(|it| has_lost_a_counterpart(it) || is_unread_content(it));
    suspects.filter_map(judge).collect()
}
