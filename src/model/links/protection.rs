//! Finds the objects that keep one of Kubernetes' protection finalizers in place: the Pods that use
//! a PVC, the consumers of a ResourceClaim, and the Services with an address in a ServiceCIDR.
//!
//! Simpler cases, such as the PVC that is bound to a PV, are links in the catalogue.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::Value;

use crate::api::{Depth, Fields, Json, Obj, Type, pod};
use crate::causes::CauseClass;
use crate::model::{Hold, Rule, Simulation};
use crate::snapshot::{Filter, GapReason, GapSubject, Listing, Seen, View};

pub const FIELDS: &[Fields] = &[
    Fields::of(
        Type::CLAIM,
        &[
            "/spec/accessModes",
            "/spec/volumeName",
            "/spec/volumeAttributesClassName",
            "/spec/dataSource",
            "/status/phase",
            "/status/currentVolumeAttributesClassName",
        ],
    ),
    Fields::of(
        Type::VOLUME,
        &[
            "/spec/claimRef",
            "/spec/csi/driver",
            "/spec/csi/volumeHandle",
            "/spec/persistentVolumeReclaimPolicy",
            "/spec/volumeAttributesClassName",
            "/status/phase",
        ],
    ),
    Fields::of(
        Type::VOLUME_ATTACHMENT,
        &["/spec/attacher", "/status/detachError"],
    ),
    Fields::of(Type::RESOURCE_CLAIM, &["/status/reservedFor"]),
    Fields::of(Type::SERVICE_CIDR, &["/spec/cidrs"]),
    Fields::of(Type::IP_ADDRESS, &["/spec/parentRef"]),
    Fields::of(
        Type::SNAPSHOT_CONTENT,
        &[
            "/spec/volumeSnapshotRef",
            "/spec/driver",
            "/spec/deletionPolicy",
            "/status/error",
        ],
    ),
    Fields::of(Type::GROUP_SNAPSHOT_CONTENT, &["/spec/deletionPolicy"]),
];

pub const CLAIM: &str = "kubernetes.io/pvc-protection";
pub const VOLUME: &str = "kubernetes.io/pv-protection";
pub const ATTRIBUTES_CLASS: &str = "kubernetes.io/vac-protection";
pub const RESOURCE_CLAIM: &str = "resource.kubernetes.io/delete-protection";
pub const SERVICE_CIDR: &str = "networking.k8s.io/service-cidr-finalizer";

/// The objects that use `object`, as this finalizer's controller sees it. Mirrors each protection
/// controller's `isBeingUsed`, and `canDeleteCIDR`.
pub fn users(simulation: &Simulation<'_>, object: &Obj, finalizer: &str) -> Seen<Listing> {
    let view = simulation.context.view;
    Ok(match finalizer {
        CLAIM => {
            let namespace = object.namespace().unwrap_or_default();
            let mut users = simulation.context.pods_mounting(namespace, &object.name);
            users
                .items
                .retain(|pod| holds_claim(simulation, pod, &object.name));
            users
        }
        RESOURCE_CLAIM => consumers(simulation, &view.whole(object)?),
        SERVICE_CIDR => services_in_range(simulation, &view.whole(object)?)?,
        _ => Listing::default(),
    })
}

/// The objects that a ResourceClaim is reserved for. A Pod's reservation ends when that Pod stops.
/// Any other lasts for as long as its consumer exists.
fn consumers(simulation: &Simulation<'_>, claim: &Obj) -> Listing {
    let view = simulation.context.view;
    let reservations = claim.body().list("/status/reservedFor");
    let is_reserved = |pod: &Obj| reservations.iter().any(|it| it.text("/uid") == pod.uid);
    let mut users = view.list(Type::POD, claim.namespace(), Filter::All);
    users
        .items
        .retain(|pod| is_reserved(pod) && !pod::is_finished(pod) && runs(simulation, pod));
    for reservation in reservations.iter().filter(|it| !is_for(it, Type::POD)) {
        match consumer(view, claim, reservation) {
            Ok(found) => users.items.extend(found),
            Err(unseen) => users.unseen = Some(unseen),
        }
    }
    users
}

/// The consumers that are gone, and whose reservations of this ResourceClaim Kubernetes does not
/// end, each as `resource.group/name`. Mirrors `syncClaim`, which keeps an entry of a type that it
/// does not know.
pub fn stale_reservations(view: &View<'_>, claim: &Obj) -> Vec<String> {
    let is_stale = |reservation: &&Value| {
        !is_for(reservation, Type::POD)
            && !is_for(reservation, Type::POD_GROUP)
            && matches!(consumer(view, claim, reservation), Ok(None))
    };
    let describe = |reservation: &Value| {
        let kind = [reservation.text("/resource"), reservation.text("/apiGroup")].join(".");
        format!(
            "{}/{}",
            kind.trim_end_matches('.'),
            reservation.text("/name")
        )
    };
    let reservations = claim.body().list("/status/reservedFor");
    reservations.iter().filter(is_stale).map(describe).collect()
}

fn is_for(reservation: &Value, kind: Type) -> bool {
    reservation.text("/apiGroup") == kind.group && reservation.text("/resource") == kind.plural
}

/// The object that an entry of `status.reservedFor` names. `None` if that is gone.
fn consumer(view: &View<'_>, claim: &Obj, reservation: &Value) -> Seen<Option<Obj>> {
    let discovery = view.discovery();
    let (group, plural) = (reservation.text("/apiGroup"), reservation.text("/resource"));
    let unknown_type = |why| Err(GapSubject::Type(plural.into()).because(why).into());
    let resource = match discovery.by_plural(group, plural) {
        Some(resource) => resource,
        None if discovery.stale.iter().any(|stale| stale.group == group) => {
            return unknown_type(GapReason::ApiSilent);
        }
        None if discovery.complete => return Ok(None),
        None => return unknown_type(GapReason::NotInFiles),
    };
    let namespace = claim.namespace().filter(|_| resource.namespaced);
    let found = view.named(
        resource,
        namespace,
        reservation.text("/name"),
        Depth::Metadata,
    )?;
    Ok(found.filter(|found| {
        found
            .known_uid()
            .is_none_or(|uid| uid == reservation.text("/uid"))
    }))
}

/// A scheduled Pod uses an ordinary PVC whatever its phase. It uses its own ephemeral PVC only
/// while it runs.
fn holds_claim(simulation: &Simulation<'_>, pod: &Obj, claim: &str) -> bool {
    pod::node(pod).is_some()
        && pod::mounts(pod)
            .any(|mount| mount.claim == claim && (!mount.ephemeral || runs(simulation, pod)))
}

/// Whether the Pod is live, or is deleted and cannot stop. A deleted Pod that is about to stop
/// counts as stopped. Otherwise a Pod and its ephemeral PVC would seem to wait for each other.
fn runs(simulation: &Simulation<'_>, pod: &Obj) -> bool {
    let stop = Rule::RemoveHold(Hold::Containers).on(pod);
    !simulation.is_deleting(pod)
        || (simulation.holds(pod).contains(&Hold::Containers)
            && simulation
                .judge(&stop)
                .causes
                .iter()
                .any(|cause| cause.class() != CauseClass::Benign))
}

/// What a reference with a namespace, a name and perhaps a UID points to.
fn referent(simulation: &Simulation<'_>, kind: Type, reference: &ObjectReference) -> Seen<Listing> {
    let Some(name) = &reference.name else {
        return Ok(Listing::default());
    };
    let found = simulation
        .context
        .view
        .get(kind, reference.namespace.as_deref(), name)?;
    let items = found
        .filter(|found| reference.uid.as_ref().is_none_or(|uid| found.uid == uid))
        .into_iter()
        .collect();
    Ok(Listing {
        items,
        unseen: None,
    })
}

/// The Services with an address in this ServiceCIDR that no other live ServiceCIDR covers.
fn services_in_range(simulation: &Simulation<'_>, range: &Obj) -> Seen<Listing> {
    let view = simulation.context.view;
    let covers = |range: &Obj, address: IpAddr| {
        range
            .body()
            .texts("/spec/cidrs")
            .filter_map(|cidr| cidr.parse::<IpNet>().ok())
            .any(|net| net.contains(&address))
    };
    let ranges = view.list(Type::SERVICE_CIDR, None, Filter::All);
    let addresses = view.list(Type::IP_ADDRESS, None, Filter::All);
    let mut users = Listing {
        items: Vec::new(),
        unseen: addresses.unseen.or(ranges.unseen),
    };
    for record in &addresses.items {
        let Ok(address) = record.name.parse() else {
            continue;
        };
        let takes_over = |other: &Obj| {
            other != range && !simulation.is_deleting(other) && covers(other, address)
        };
        if !covers(range, address) || ranges.items.iter().any(takes_over) {
            continue;
        }
        let parent = record.body().typed("/spec/parentRef");
        match referent(simulation, Type::SERVICE, &parent) {
            Ok(service) => users.items.extend(service.items),
            Err(unseen) => users.unseen = Some(unseen),
        }
    }
    Ok(users)
}
