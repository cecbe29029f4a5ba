//! Makes a unit test fail when the code reads a field that nobody has declared. The real program
//! does not contain this module.
//!
//! A body holds only the declared [`Fields`](crate::api::Fields), so an undeclared field would read
//! as empty, whatever the cluster has. The check compares the pointer with the declarations and not
//! with the data, so it also fails where the test's object lacks the field.
//!
//! The JSON is left as it is. A table on the side says, by address, which part of which body a
//! `Value` is. Say that Pods have only `/spec/volumes/*/name` declared:
//!
//! 1. `pod.body()` enters the body in the table.
//! 2. `.list("/spec/volumes")` finds the body there, follows the pointer through the declarations,
//!    and enters each volume.
//! 3. `volume.text("/name")` passes, and `volume.text("/hostPath/path")` panics.
//!
//! Code that serves several types often reads a field that only some of them have. Such a read
//! passes if Kubernetes' schema shows that the type cannot have the field: see [`cannot_have`].
//!
//! Not checked are `value["key"]`, a cloned `Value`, and the objects of a saved snapshot, for which
//! `View::require` reports a gap.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Body, Name, Object};
use crate::api::Resource;

/// The declarations at and below one place in the bodies of some objects, as a tree.
#[derive(Debug, Default)]
pub struct DeclaredTree {
    /// The type and the finalizers of those objects, which decide what is declared for them.
    resource: Arc<Resource>,
    finalizers: Box<[Name]>,
    pointer: String,
    /// Whether everything below this place is kept.
    is_whole: bool,
    children: Vec<(String, DeclaredTree)>,
    /// The null that is returned where a body lacks this place. It has an address of its own, so
    /// that a read below the absent field is checked too.
    absent: Value,
}

/// Where a `Value` lies.
#[derive(Clone)]
struct TrackedValue {
    declared: &'static DeclaredTree,
    /// `None` for [`DeclaredTree::absent`], which is never freed.
    body: Option<Weak<Body>>,
}

thread_local! {
    static TRACKED: RefCell<HashMap<*const Value, TrackedValue>> = RefCell::default();
    static IS_SUSPENDED: Cell<bool> = const { Cell::new(false) };
}

impl DeclaredTree {
    /// `paths` are the declared pointers that apply to `object`, each split into its steps.
    pub fn leak<'p>(
        object: &Object,
        paths: impl Iterator<Item = &'p Vec<String>>,
    ) -> &'static Self {
        let mut root = Self {
            resource: object.resource.clone(),
            finalizers: object.finalizers.clone(),
            ..Self::default()
        };
        for path in paths {
            root.add(path);
        }
        Box::leak(Box::new(root))
    }

    fn add(&mut self, path: &[String]) {
        let Some((step, rest)) = path.split_first() else {
            self.is_whole = true;
            return;
        };
        let step = any_index(step);
        if self.child(step).is_none() {
            let child = Self {
                resource: self.resource.clone(),
                finalizers: self.finalizers.clone(),
                pointer: format!("{}/{step}", self.pointer),
                ..Self::default()
            };
            self.children.push((step.to_owned(), child));
        }
        for (_, child) in self.children.iter_mut().filter(|(key, _)| key == step) {
            child.add(rest);
        }
    }

    fn child(&self, step: &str) -> Option<&Self> {
        let found = self.children.iter().find(|(key, _)| key == step);
        found.map(|(_, child)| child)
    }

    /// Follows a pointer, and panics if it leaves what is declared. `None` if it leads into a field
    /// that is kept whole, below which there is nothing to check.
    pub(super) fn follow(&self, pointer: &str) -> Option<&Self> {
        let mut place = self;
        for step in pointer.split('/').skip(1) {
            if place.is_whole {
                return None;
            }
            let step = step.replace("~1", "/").replace("~0", "~");
            match place.child(any_index(&step)) {
                Some(child) => place = child,
                None => {
                    if !cannot_have(&self.resource, &format!("{}{pointer}", self.pointer)) {
                        self.fail(pointer);
                    }
                    return None;
                }
            }
        }
        (!place.is_whole).then_some(place)
    }

    fn fail(&self, pointer: &str) {
        panic!(
            "{}{pointer} is read of {} with the finalizers {:?}, but is not declared for them, so \
             it would read as empty. Add it to the `Fields` beside the code that reads it, and \
             list those in src/model/fields.rs. If the type has no such field, see `cannot_have` \
             in src/api/object/read_check.rs",
            self.pointer,
            self.resource.qualified(),
            self.finalizers
        );
    }
}

/// Fields of one built-in type each, which shared code reads on any object. They mean nothing on
/// other types.
const FIELDS_OF_ONE_TYPE: [&str; 7] = [
    "/spec/attacher",
    "/spec/controllerName",
    "/spec/csi/driver",
    "/spec/nodeName",
    "/spec/type",
    "/status/detachError/message",
    "/webhooks",
];

/// Whether objects of this type have no such field, so that reading it as empty is right.
///
/// For the types below, k8s-openapi's schema decides; add any built-in type that a test needs. A
/// custom resource has no schema here, so it may have any field but [`FIELDS_OF_ONE_TYPE`].
fn cannot_have(resource: &Resource, pointer: &str) -> bool {
    use k8s_openapi::api::admissionregistration::{v1 as webhooks, v1alpha1 as policies};
    use k8s_openapi::api::{batch, core, rbac, storage};

    let schema_lacks = match resource.kind.as_str() {
        _ if !resource.is_built_in() => return FIELDS_OF_ONE_TYPE.contains(&pointer),
        "ClusterRole" => lacks::<rbac::v1::ClusterRole>,
        "CronJob" => lacks::<batch::v1::CronJob>,
        "Job" => lacks::<batch::v1::Job>,
        "MutatingAdmissionPolicy" => lacks::<policies::MutatingAdmissionPolicy>,
        "MutatingAdmissionPolicyBinding" => lacks::<policies::MutatingAdmissionPolicyBinding>,
        "MutatingWebhookConfiguration" => lacks::<webhooks::MutatingWebhookConfiguration>,
        "PersistentVolume" => lacks::<core::v1::PersistentVolume>,
        "Pod" if resource.group.is_empty() => lacks::<core::v1::Pod>,
        "Role" => lacks::<rbac::v1::Role>,
        "Service" => lacks::<core::v1::Service>,
        "ValidatingWebhookConfiguration" => lacks::<webhooks::ValidatingWebhookConfiguration>,
        "VolumeAttachment" => lacks::<storage::v1::VolumeAttachment>,
        _ => return FIELDS_OF_ONE_TYPE.contains(&pointer),
    };
    schema_lacks(pointer)
}

/// Whether `T` has no field at this pointer. Deserializing skips an unknown field whatever its
/// value, and fails on a known field whose value is a list of lists.
fn lacks<T: DeserializeOwned>(pointer: &str) -> bool {
    let mut probe = json!([[]]);
    for step in pointer.rsplit('/').filter(|step| !step.is_empty()) {
        probe = match any_index(step) {
            "*" => json!([probe]),
            key => json!({key: probe}),
        };
    }
    T::deserialize(&probe).is_ok()
}

/// All the items of a list share their declarations.
fn any_index(step: &str) -> &str {
    if step.parse::<usize>().is_ok() {
        "*"
    } else {
        step
    }
}

impl TrackedValue {
    /// Once a body is freed, other values may get its addresses.
    fn is_current(&self) -> bool {
        self.body
            .as_ref()
            .is_none_or(|body| body.strong_count() > 0)
    }

    fn of(value: &Value) -> Option<Self> {
        if IS_SUSPENDED.get() {
            return None;
        }
        TRACKED
            .with_borrow(|tracked| tracked.get(&std::ptr::from_ref(value)).cloned())
            .filter(Self::is_current)
    }
}

/// Enters `value` in the table, with its items if it is a list. Returns the value to hand out.
fn track<'v>(
    value: &'v Value,
    declared: &'static DeclaredTree,
    body: Option<Weak<Body>>,
) -> &'v Value {
    let (value, body) = match value {
        Value::Null => (&declared.absent, None),
        _ => (value, body),
    };
    let of_items = declared.child("*").filter(|items| !items.is_whole);
    if let Some((items, of_items)) = value.as_array().zip(of_items) {
        for item in items {
            enter(item, of_items, body.clone());
        }
    }
    enter(value, declared, body);
    value
}

fn enter(value: &Value, declared: &'static DeclaredTree, body: Option<Weak<Body>>) {
    TRACKED.with_borrow_mut(|tracked| {
        if tracked.len() == tracked.capacity() {
            tracked.retain(|_, entry| entry.is_current());
            tracked.reserve(tracked.len());
        }
        tracked.insert(value, TrackedValue { declared, body });
    });
}

/// Has the reads of an object's body checked.
pub(super) fn track_body<'o>(object: &Object, body: &'o Value) -> &'o Value {
    match object.declared {
        Some(declared) => track(body, declared, object.body.as_ref().map(Arc::downgrade)),
        None => body,
    }
}

/// Checks a read of `pointer` below `from`, which has led to `found`. Returns the value to hand
/// out.
pub(super) fn check<'v>(from: &Value, pointer: &str, found: &'v Value) -> &'v Value {
    let Some(from) = TrackedValue::of(from) else {
        return found;
    };
    match from.declared.follow(pointer) {
        Some(declared) => track(found, declared, from.body),
        None => found,
    }
}

/// Checks a read that takes whatever keys `value` has, for which all of it must be declared.
pub(super) fn check_whole(value: &Value) {
    if let Some(tracked) = TrackedValue::of(value) {
        tracked.declared.fail(" (as a whole)");
    }
}

/// While this lives, no read is checked. It is for code that searches a body for fields by their
/// shape, where `Kept` runs the same search to decide what to keep.
pub struct Unchecked {
    was_suspended: bool,
}

impl Unchecked {
    pub fn begin() -> Self {
        Self {
            was_suspended: IS_SUSPENDED.replace(true),
        }
    }
}

impl Drop for Unchecked {
    fn drop(&mut self) {
        IS_SUSPENDED.set(self.was_suspended);
    }
}
