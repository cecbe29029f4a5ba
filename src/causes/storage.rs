//! An object that the API server cannot read from etcd.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::{Obj, Object};
use crate::causes::{Code, Explanation, Fault, Remedy};
use crate::change::Command;
use crate::text::clip;

const UNSAFE_DELETE: &str = concat!(
    r#"{"kind":"DeleteOptions","apiVersion":"v1","#,
    r#""ignoreStoreReadErrorWithClusterBreakingPotential":true}"#
);
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// The object at fault is known only by its name.
pub struct UnreadableInStorage {
    /// Its key in etcd.
    pub key: String,
    /// The API server's error.
    pub why: String,
    /// Whether the API server has the feature gate `AllowUnsafeMalformedObjectDeletion`.
    pub can_be_deleted: bool,
}

impl Fault for UnreadableInStorage {
    fn code(&self) -> Code {
        Code::UpdateRejected
    }

    fn status(&self) -> String {
        "an object in it is unreadable".to_owned()
    }

    fn explain(&self, object: &Obj) -> Explanation {
        let last_resort = if self.can_be_deleted {
            let delete = Command::kubectl(["delete", "--raw", &path_of(object), "-f", "-"]);
            Remedy::manual(
                "delete it unread if it cannot be recovered",
                Command::program(["echo", UNSAFE_DELETE]).piped(delete),
            )
        } else {
            Remedy::advice(format!(
                "have the key {} deleted from etcd if it cannot be recovered",
                self.key
            ))
        };
        Explanation::new(format!(
            "the API server cannot decrypt or decode {object}, so it cannot delete it"
        ))
        .because(format!("the server says: {}", clip(&self.why, 240)))
        .remedy(Remedy::advice(
            "restore the encryption key or the KMS provider that the object was written with",
        ))
        .remedy(last_resort.losing("its data is lost, and its finalizers are skipped"))
    }
}

/// The URL path of a namespaced object.
fn path_of(object: &Object) -> String {
    let resource = &object.resource;
    format!(
        "/{}/{}/namespaces/{}/{}/{}",
        if resource.group.is_empty() {
            "api"
        } else {
            "apis"
        },
        resource.api_version(),
        object.namespace().unwrap_or_default(),
        resource.plural,
        utf8_percent_encode(&object.name, ESCAPED_IN_PATHS)
    )
}
