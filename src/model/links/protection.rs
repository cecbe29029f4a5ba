//! Protection finalizers, which keep an object for as long as something uses it.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::ObjectReference;

use crate::api::{Fields, Json, Obj, Type, pod};
use crate::causes::Code;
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
        &["/spec/attacher", "/spec/nodeName", "/spec/source/persistentVolumeName", "/status/detachError"],
    ),
    Fields::of(Type::RESOURCE_CLAIM, &["/status/reservedFor"]),
    Fields::of(Type::SERVICE_CIDR, &["/spec/cidrs"]),
    Fields::of(Type::IP_ADDRESS, &["/spec/parentRef"]),
    Fields::of(Type::DISRUPTION_BUDGET, &["/spec/selector", "/status/disruptionsAllowed"]),
    Fields::of(
        Type::SNAPSHOT,
        &["/spec/source", "/status/readyToUse", "/status/error", "/status/boundVolumeSnapshotContentName"],
    ),
    Fields::of(
        Type::SNAPSHOT_CONTENT,
        &["/spec/volumeSnapshotRef", "/spec/driver", "/spec/deletionPolicy", "/status/error"],
    ),
    Fields::of(Type::GATEWAY, &["/spec/gatewayClassName"]),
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
    let names_it = |user: &Obj, pointer| user.body().text(pointer) == object.name;
    let filled_from_it = |claim: &Obj| {
        names_it(claim, "/spec/dataSource/name")
            && claim.body().text("/spec/dataSource/kind") == object.resource.kind
            && claim.body().text("/status/phase") == "Pending"
    };
    let here = object.namespace();
    Ok(match finalizer {
        CLAIM => those(Type::POD, here, &|pod| holds_claim(simulation, pod, &object.name)),
        // Nobody deletes or detaches the disk of a volume that is still bound.
        _ if object.is(Type::VOLUME)
            && (finalizer == VOLUME || finalizer.starts_with("external-") || finalizer.ends_with("pv-controller")) =>
        {
            let volume = view.whole(object)?;
            let mut users = referent(simulation, Type::CLAIM, &volume.body().typed("/spec/claimRef"))?;
            users.items.retain(|_| volume.body().text("/status/phase") == "Bound");
            if finalizer.starts_with("external-attacher/") {
                let detaching = |attachment: &Obj| {
                    names_it(attachment, "/spec/source/persistentVolumeName") && simulation.is_deleting(attachment)
                };
                users.items.extend(those(Type::VOLUME_ATTACHMENT, None, &detaching).items);
            }
            users
        }
        ATTRIBUTES_CLASS => {
            let uses = |user: &Obj| {
                names_it(user, "/spec/volumeAttributesClassName")
                    || names_it(user, "/status/currentVolumeAttributesClassName")
            };
            let (claims, volumes) = (those(Type::CLAIM, None, &uses), those(Type::VOLUME, None, &uses));
            Listing { items: [claims.items, volumes.items].concat(), unseen: claims.unseen.or(volumes.unseen) }
        }
        RESOURCE_CLAIM => {
            let claim = view.whole(object)?;
            let reserved = |pod: &Obj| {
                claim.body().list("/status/reservedFor").iter().any(|consumer| consumer.text("/uid") == pod.uid)
            };
            those(Type::POD, here, &|pod| reserved(pod) && !pod::is_finished(pod) && runs(simulation, pod))
        }
        SERVICE_CIDR => services_in_range(simulation, &view.whole(object)?)?,
        "snapshot.storage.kubernetes.io/pvc-as-source-protection" => those(Type::SNAPSHOT, here, &|snapshot| {
            names_it(snapshot, "/spec/source/persistentVolumeClaimName") && !snapshot.body().flag("/status/readyToUse")
        }),
        "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"
        | "provisioner.storage.kubernetes.io/cloning-protection" => those(Type::CLAIM, here, &filled_from_it),
        "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection" => {
            referent(simulation, Type::SNAPSHOT, &view.whole(object)?.body().typed("/spec/volumeSnapshotRef"))?
        }
        "gateway-exists-finalizer.gateway.networking.k8s.io" => {
            those(Type::GATEWAY, None, &|gateway| names_it(gateway, "/spec/gatewayClassName"))
        }
        _ => Listing::default(),
    })
}

/// Any scheduled Pod holds an ordinary claim, whatever its phase; its own ephemeral one only while it runs.
fn holds_claim(simulation: &Simulation<'_>, pod: &Obj, claim: &str) -> bool {
    pod::node(pod).is_some()
        && pod::mounts(pod).any(|mount| mount.claim == claim && (!mount.ephemeral || runs(simulation, pod)))
}

/// A deleted Pod that is about to stop counts as stopped, or waiting for it would look like a ring.
fn runs(simulation: &Simulation<'_>, pod: &Obj) -> bool {
    let stop = Rule::Release(Hold::Containers).on(pod);
    !simulation.is_deleting(pod)
        || (simulation.holds(pod).contains(&Hold::Containers)
            && simulation.judge(&stop).causes.iter().any(|cause| cause.code() != Code::GracePeriodRunning))
}

/// What a reference with a namespace, a name and perhaps a UID points to.
fn referent(simulation: &Simulation<'_>, kind: Type, reference: &ObjectReference) -> Seen<Listing> {
    let Some(name) = &reference.name else { return Ok(Listing::default()) };
    let found = simulation.context.view.get(kind, reference.namespace.as_deref(), name)?;
    let items = found.filter(|found| reference.uid.as_ref().is_none_or(|uid| found.uid == uid)).into_iter().collect();
    Ok(Listing { items, unseen: None })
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
    let (ranges, addresses) =
        (view.list(Type::SERVICE_CIDR, None, Filter::All), view.list(Type::IP_ADDRESS, None, Filter::All));
    let mut users = Listing { items: Vec::new(), unseen: addresses.unseen.or(ranges.unseen) };
    for record in &addresses.items {
        let Ok(address) = record.name.parse() else { continue };
        if covers(range, address)
            && !ranges
                .items
                .iter()
                .any(|other| other != range && !simulation.is_deleting(other) && covers(other, address))
        {
            match referent(simulation, Type::SERVICE, &record.body().typed("/spec/parentRef")) {
                Ok(service) => users.items.extend(service.items),
                Err(unseen) => users.unseen = Some(unseen),
            }
        }
    }
    Ok(users)
}
