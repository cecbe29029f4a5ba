//! One object as JSON, and the ways to change it.

use super::*;

#[derive(Clone)]
pub struct Manifest(pub Value);

/// An object in [`SHOP`], made a month ago.
pub fn object(api_version: &str, kind: &str, name: &str) -> Manifest {
    let metadata =
        json!({"name": name, "creationTimestamp": ago(30 * DAY), "resourceVersion": "1"});
    Manifest(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})).within(SHOP)
}

impl Manifest {
    pub fn text(&self, pointer: &str) -> &str {
        self.0
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// Makes whatever is lacking on the way. A number in the pointer picks an item that a list
    /// already has.
    fn field(&mut self, pointer: &str) -> &mut Value {
        pointer
            .split('/')
            .skip(1)
            .fold(&mut self.0, |value, key| match key.parse::<usize>() {
                Ok(index) => &mut value[index],
                Err(_) => &mut value[key.replace("~1", "/")],
            })
    }

    pub fn set(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        *self.field(pointer) = value.into();
        self
    }

    pub fn push(mut self, pointer: &str, item: impl Into<Value>) -> Self {
        match self.field(pointer) {
            Value::Array(items) => items.push(item.into()),
            absent => *absent = json!([item.into()]),
        }
        self
    }

    /// The UID follows from the kind, the namespace and the name, so move an object before anything
    /// refers to it.
    pub fn within(self, namespace: &str) -> Self {
        let uid = format!("{}.{namespace}.{}", self.text("/kind"), self.name());
        self.set(
            "/metadata/namespace",
            Some(namespace).filter(|name| !name.is_empty()),
        )
        .set("/metadata/uid", uid)
    }

    pub fn cluster_scoped(self) -> Self {
        self.within("")
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.set(
            &format!("/metadata/labels/{}", key.replace('/', "~1")),
            value,
        )
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.set(
            &format!("/metadata/annotations/{}", key.replace('/', "~1")),
            value,
        )
    }

    pub fn condition(self, kind: &str, status: &str, message: &str) -> Self {
        self.push(
            "/status/conditions",
            json!({"type": kind, "status": status, "message": message}),
        )
    }

    pub fn created_ago(self, seconds: i64) -> Self {
        self.set("/metadata/creationTimestamp", ago(seconds))
    }

    pub fn held_by(self, finalizer: &str) -> Self {
        self.push("/metadata/finalizers", finalizer)
    }

    /// Records in `managedFields` who wrote the finalizers that it has so far, and when it last
    /// wrote.
    pub fn written_by(self, manager: &str, seconds_ago: i64) -> Self {
        let finalizers = self.0["metadata"]["finalizers"]
            .as_array()
            .into_iter()
            .flatten();
        let owned: Value = finalizers
            .map(|name| (format!("v:{name}"), json!({})))
            .collect();
        let fields = json!({"f:metadata": {"f:finalizers": owned}});
        self.push(
            "/metadata/managedFields",
            json!({"manager": manager, "time": ago(seconds_ago), "fieldsV1": fields}),
        )
    }

    /// Three hours ago, which is long enough to count as stuck.
    pub fn deleted(self) -> Self {
        self.deleted_ago(3 * HOUR)
    }

    /// A scheduled Pod's deletionTimestamp lies a grace period after the request.
    pub fn deleted_ago(self, seconds: i64) -> Self {
        let grace = self.0["spec"]["terminationGracePeriodSeconds"]
            .as_i64()
            .unwrap_or(0);
        self.set("/metadata/deletionTimestamp", ago(seconds - grace))
            .set("/metadata/deletionGracePeriodSeconds", grace)
    }

    pub fn deleted_in_foreground(self) -> Self {
        self.held_by(FOREGROUND).deleted()
    }

    /// Adds a right reference that blocks the owner's foreground delete.
    pub fn owned_by(self, owner: &Self) -> Self {
        let reference = json!({
            "apiVersion": owner.0["apiVersion"], "kind": owner.0["kind"], "name": owner.name(), "uid": owner.uid(),
            "blockOwnerDeletion": true,
        });
        self.push("/metadata/ownerReferences", reference)
    }

    pub fn controlled_by(self, owner: &Self) -> Self {
        self.owned_by(owner).reference_says("controller", true)
    }

    /// Changes a field of the reference that was added last.
    pub fn reference_says(self, field: &str, value: impl Into<Value>) -> Self {
        let last = self.0["metadata"]["ownerReferences"]
            .as_array()
            .unwrap()
            .len()
            - 1;
        self.set(&format!("/metadata/ownerReferences/{last}/{field}"), value)
    }

    pub fn not_blocking(self) -> Self {
        self.reference_says("blockOwnerDeletion", false)
    }

    /// Makes the last reference name an API version that is not served.
    pub fn unresolvably(self) -> Self {
        self.reference_says("apiVersion", "retired.example/v1")
    }
}

/// Lets one object stand wherever several may.
impl IntoIterator for Manifest {
    type Item = Self;
    type IntoIter = std::iter::Once<Self>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::once(self)
    }
}
