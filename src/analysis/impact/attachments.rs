//! What the attach/detach controller adds to an impact.
//!
//! Deleting the last Pod that uses a volume on a Node deletes the volume's VolumeAttachment. If the
//! PV is Released, its provisioner has only been waiting for that, and then destroys the disk.

use super::{Impact, Route};
use crate::api::{Json, Obj, Type, pod, volume};
use crate::model::Context;
use crate::snapshot::Listing;

/// A link for the search to follow.
pub struct AttachmentLink {
    pub parent: Obj,
    pub child: Obj,
    pub route: Route,
    pub is_sure: bool,
}

/// The links that an object of the impact completes. `is_going_anyway` says whether a deletion that
/// was asked for earlier can delete a Pod.
///
/// The answer for a Pod depends on the rest of the impact, so ask again for each link to that Pod.
pub fn links_from(
    context: &Context<'_>,
    impact: &Impact,
    object: &Obj,
    is_going_anyway: impl Fn(&Obj) -> bool,
) -> Vec<AttachmentLink> {
    let mut links = Vec::new();
    for attachment in context.attachments_of(object) {
        let Listing {
            items: pods,
            unseen,
        } = context.pods_attached_by(&attachment);
        let may_go = |pod: &Obj| impact.contains(pod) || is_going_anyway(pod);
        if !pods.iter().all(may_go) {
            continue;
        }
        let is_sure = unseen.is_none()
            && pods
                .iter()
                .all(|pod| is_sure_to_let_go(context, impact, pod));
        for pod in pods.into_iter().filter(|pod| impact.contains(pod)) {
            links.push(AttachmentLink {
                parent: pod,
                child: attachment.clone(),
                route: Route::Controller,
                is_sure,
            });
        }
    }
    if let Ok(Some(attached)) = context.volume_attached_by(object)
        && attached.deletion.is_none()
        && volume::awaits_destruction(&attached)
    {
        links.push(AttachmentLink {
            parent: object.clone(),
            child: attached,
            route: Route::Unblocked,
            is_sure: false,
        });
    }
    links
}

/// Whether the Pod is sure to go, and its volumes to be detached promptly.
///
/// A Pod that replaces it may come to the same Node, and keep the attachment. And only a working
/// kubelet takes the volume out of the Node's `status.volumesInUse`. Without that, the controller's
/// `reconcile` waits for six minutes, or for ever if forced detaching is turned off.
fn is_sure_to_let_go(context: &Context<'_>, impact: &Impact, pod: &Obj) -> bool {
    let view = context.view;
    let goes = |object: &Obj| impact.is_sure(object) || object.deletion.is_some();
    let controller = pod
        .controller()
        .and_then(|to| view.snapshot.object(&to.uid));
    let is_replaced = controller.is_some_and(|controller| !goes(controller))
        && !context.namespace_of(pod).as_ref().is_some_and(goes);
    let node = pod::node(pod).and_then(|name| view.get(Type::NODE, None, name).ok()?);
    let has_kubelet = node.is_some_and(|node| {
        let ready = node.condition("Ready");
        !impact.contains(&node) && ready.is_some_and(|ready| ready.text("/status") == "True")
    });
    impact.is_sure(pod) && !is_replaced && has_kubelet
}
