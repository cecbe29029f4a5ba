//! Kubernetes' protection finalizers whose users take more to find than a link in the catalogue can
//! say.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::ObjectReference;

use crate::api::{Fields, Json, Obj, Type, pod};
use crate::causes::CauseClass;
use crate::model::{Hold, Rule, Simulation};
use crate::snapshot::{Filter, Listing, Seen};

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
        &[
            "/spec/attacher",
            "/spec/nodeName",
            "/spec/source/persistentVolumeName",
            "/status/detachError",
        ],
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
];

pub const CLAIM: &str = "kubernetes.io/pvc-protection";
pub const VOLUME: &str = "kubernetes.io/pv-protection";
pub const ATTRIBUTES_CLASS: &str = "kubernetes.io/vac-protection";
pub const RESOURCE_CLAIM: &str = "resource.kubernetes.io/delete-protection";
pub const SERVICE_CIDR: &str = "networking.k8s.io/service-cidr-finalizer";

/// Mirrors each protection controller's `isBeingUsed`, and `canDeleteCIDR`.
pub fn users(simulation: &Simulation<'_>, object: &Obj, finalizer: &str) -> Seen<Listing> {
    let view = simulation.context.view;
    let those = |kind, namespace, uses: &dyn Fn(&Obj) -> bool| {
        let mut listing = view.list(kind, namespace, Filter::All);
        listing.items.retain(uses);
        listing
    };
    let here = object.namespace();
    Ok(match finalizer {
        CLAIM => {
            let mut users = simulation.context.pods_mounting(object);
            users
                .items
                .retain(|pod| holds_claim(simulation, pod, &object.name));
            users
        }
        RESOURCE_CLAIM => {
            let claim = view.whole(object)?;
            let reserved = |pod: &Obj| {
                claim
                    .body()
                    .list("/status/reservedFor")
                    .iter()
                    .any(|consumer| consumer.text("/uid") == pod.uid)
            };
            those(Type::POD, here, &|pod| {
                reserved(pod) && !pod::is_finished(pod) && runs(simulation, pod)
            })
        }
        SERVICE_CIDR => services_in_range(simulation, &view.whole(object)?)?,
        _ => Listing::default(),
    })
}

/// Any scheduled Pod holds an ordinary claim, whatever its phase; its own ephemeral one only while
/// it runs.
fn holds_claim(simulation: &Simulation<'_>, pod: &Obj, claim: &str) -> bool {
    pod::node(pod).is_some()
        && pod::mounts(pod)
            .any(|mount| mount.claim == claim && (!mount.ephemeral || runs(simulation, pod)))
}

/// A deleted Pod that is about to stop counts as stopped, or waiting for it would look like a ring.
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

/// The Services with an address that no other range would cover.
fn services_in_range(simulation: &Simulation<'_>, range: &Obj) -> Seen<Listing> {
    let view = simulation.context.view;
    let covers = |range: &Obj, address: IpAddr| {
        range
            .body()
            .texts("/spec/cidrs")
            .filter_map(|cidr| cidr.parse::<IpNet>().ok())
            .any(|net| net.contains(&address))
    };
    let (ranges, addresses) = (
        view.list(Type::SERVICE_CIDR, None, Filter::All),
        view.list(Type::IP_ADDRESS, None, Filter::All),
    );
    let mut users = Listing {
        items: Vec::new(),
        unseen: addresses.unseen.or(ranges.unseen),
    };
    for record in &addresses.items {
        let Ok(address) = record.name.parse() else {
            continue;
        };
        if covers(range, address)
            && !ranges.items.iter().any(|other| {
                other != range && !simulation.is_deleting(other) && covers(other, address)
            })
        {
            match referent(
                simulation,
                Type::SERVICE,
                &record.body().typed("/spec/parentRef"),
            ) {
                Ok(service) => users.items.extend(service.items),
                Err(unseen) => users.unseen = Some(unseen),
            }
        }
    }
    Ok(users)
}
