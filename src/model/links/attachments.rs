//! A VolumeAttachment lasts for as long as a Pod on its Node uses the volume. So it is below those
//! Pods, and goes with the last of them.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::Provider;
use crate::api::{Fields, Json, Obj, Type, pod, volume};
use crate::model::{Context, Deleter, Reach, Rule};
use crate::snapshot::{Filter, Listing, Seen};

const NODE: &str = "/spec/nodeName";
const VOLUME: &str = "/spec/source/persistentVolumeName";

/// The annotation with which a kubelet leaves its volumes to the attach/detach controller.
const MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
const MANAGED_FIELD: &str =
    "/metadata/annotations/volumes.kubernetes.io~1controller-managed-attach-detach";

pub const FIELDS: &[Fields] = &[
    Fields::of(Type::VOLUME_ATTACHMENT, &[NODE, VOLUME]),
    Fields::of(Type::NODE, &[MANAGED_FIELD]),
];

pub(super) const PROVIDER: Provider = Provider {
    above: |context, object| context.pods_attached_by(object).items,
    // A diagnosis saves these reads, and finds an attachment from the PV that waits for it.
    below: |context, object| match context.settings.reach {
        Reach::Everywhere => context.attachments_of(object),
        Reach::AsNeeded => Vec::new(),
    },
    // An attachment that no Pod uses is not counted on to go. The controller may have lost track of
    // it, or the Node may report the volume in use for ever.
    removal: |simulation, object| {
        let pods = simulation.context.pods_attached_by(object).items;
        let is_going = |pod: &Obj| simulation.leaving_through(pod).is_some();
        (!pods.is_empty() && pods.iter().all(is_going)).then_some(Rule::Delete(Deleter::Detach))
    },
};

/// The live VolumeAttachments, indexed so that they are not searched once for each Pod.
#[derive(Default)]
pub struct Attachments {
    by_node: OnceCell<HashMap<String, Vec<Obj>>>,
    /// For each Node that has been asked about.
    by_claim: RefCell<HashMap<String, Rc<AttachmentsByClaim>>>,
}

/// The key is the namespace and the name of the PVC.
type AttachmentsByClaim = HashMap<(String, String), Vec<Obj>>;

impl Context<'_> {
    /// The PV of a VolumeAttachment. `None` for any other object.
    pub fn volume_attached_by(&self, attachment: &Obj) -> Seen<Option<Obj>> {
        if !attachment.is(Type::VOLUME_ATTACHMENT) {
            return Ok(None);
        }
        match self.view.whole(attachment)?.body().some_text(VOLUME) {
            Some(name) => self.view.get(Type::VOLUME, None, name),
            None => Ok(None),
        }
    }

    /// The Pods for whose sake the attach/detach controller keeps this VolumeAttachment. Mirrors
    /// `DetermineVolumeAction` and `ProcessPodVolumes`, which leave out a finished Pod, and a Node
    /// that the controller does not manage.
    pub fn pods_attached_by(&self, attachment: &Obj) -> Listing {
        self.read_pods_attached_by(attachment)
            .unwrap_or_else(Listing::unseen)
    }

    fn read_pods_attached_by(&self, attachment: &Obj) -> Seen<Listing> {
        let Some(attached) = self.volume_attached_by(attachment)? else {
            return Ok(Listing::default());
        };
        let Some((namespace, claim)) = volume::claim_named_by(&attached) else {
            return Ok(Listing::default());
        };
        let attachment = self.view.whole(attachment)?;
        let node = attachment.body().text(NODE);
        let mut pods = self.pods_mounting(&namespace, &claim);
        pods.items
            .retain(|pod| pod::node(pod) == Some(node) && !pod::is_finished(pod));
        if pods.items.is_empty() {
            return Ok(pods);
        }
        // A PVC that was removed by force still has its Pods. A later one of the same name has
        // another PV.
        let claim = self
            .view
            .get(Type::CLAIM, Some(&namespace), &claim)
            .ok()
            .flatten();
        let is_namesake = claim.is_some_and(|claim| !volume::is_bound_to(&attached, &claim));
        let node = self.view.get(Type::NODE, None, node).ok().flatten();
        let is_unmanaged = node.is_some_and(|node| {
            self.view.require(&node, [MANAGED_FIELD]).is_ok() && node.annotation(MANAGED).is_none()
        });
        if is_namesake || is_unmanaged {
            return Ok(Listing::default());
        }
        Ok(pods)
    }

    /// The live VolumeAttachments that this Pod keeps, as far as they can be read. Empty for any
    /// other object.
    pub fn attachments_of(&self, object: &Obj) -> Vec<Obj> {
        let whole = object.is(Type::POD).then(|| self.view.whole(object));
        let Some(Ok(pod)) = whole else {
            return Vec::new();
        };
        let Some((node, namespace)) = pod::node(&pod).zip(pod.namespace()) else {
            return Vec::new();
        };
        let mut attachments = Vec::new();
        for mount in pod::mounts(&pod) {
            let by_claim = self.attachments_on(node);
            let of_claim = by_claim.get(&(namespace.to_owned(), mount.claim));
            attachments.extend(of_claim.into_iter().flatten().cloned());
        }
        attachments.retain(|attachment| self.pods_attached_by(attachment).items.contains(&pod));
        attachments
    }

    fn attachments_on(&self, node: &str) -> Rc<AttachmentsByClaim> {
        let known = &self.mounts.attachments;
        let by_node = known.by_node.get_or_init(|| {
            let mut by_node: HashMap<String, Vec<Obj>> = HashMap::default();
            let all = self.view.list(Type::VOLUME_ATTACHMENT, None, Filter::All);
            for live in all.items.into_iter().filter(|it| it.deletion.is_none()) {
                let node = live.body().text(NODE).to_owned();
                by_node.entry(node).or_default().push(live);
            }
            by_node
        });
        let index = || {
            let mut by_claim = AttachmentsByClaim::default();
            for attachment in by_node.get(node).into_iter().flatten() {
                if let Ok(Some(attached)) = self.volume_attached_by(attachment)
                    && let Some(claim) = volume::claim_named_by(&attached)
                {
                    by_claim.entry(claim).or_default().push(attachment.clone());
                }
            }
            Rc::new(by_claim)
        };
        let mut by_claim = known.by_claim.borrow_mut();
        let indexed = by_claim.entry(node.to_owned()).or_insert_with(index);
        indexed.clone()
    }
}
