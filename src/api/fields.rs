//! Lets code declare the fields that it reads. All others are dropped as an object is read, which
//! saves memory and keeps credentials out of saved snapshots.
//!
//! For example, `Fields::of(Type::POD, &["/spec/volumes/*/name"])` keeps the name of each volume of
//! every Pod. `model/fields.rs` gathers the declarations, and `snapshot/kept.rs` applies them.

use std::fmt;

use super::{Object, Type};
use crate::text::fits;

/// The objects for which a field is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppliesTo {
    Type(Type),
    /// A pattern for `Kind.group`.
    Kind(&'static str),
    /// The objects with a finalizer that matches this pattern.
    Finalizer(&'static str),
}

/// Some objects, and the JSON pointers to keep for them. In a pointer, `*` stands for each item of
/// a list. The pointer to an annotation may end in `*`, to keep all keys with that prefix.
#[derive(Clone, Copy)]
pub struct Fields(pub AppliesTo, pub &'static [&'static str]);

/// One declared pointer, with the objects for which it is kept.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub of: AppliesTo,
    pub path: &'static str,
}

impl AppliesTo {
    /// Every object.
    pub const ANY: Self = Self::Kind("*");
    /// Every object that has a finalizer.
    pub const HELD: Self = Self::Finalizer("*");

    pub fn includes(self, object: &Object) -> bool {
        match self {
            Self::Type(wanted) => object.is(wanted),
            Self::Kind(pattern) => object.resource.fits(pattern),
            Self::Finalizer(pattern) => object
                .finalizers
                .iter()
                .any(|finalizer| fits(pattern, finalizer)),
        }
    }
}

impl Fields {
    pub const fn of(kind: Type, paths: &'static [&'static str]) -> Self {
        Self(AppliesTo::Type(kind), paths)
    }

    pub fn each(self) -> impl Iterator<Item = Field> {
        self.1.iter().map(move |path| Field { of: self.0, path })
    }
}

/// The form in which a saved snapshot records a declared field: `pods /spec/nodeName`.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.of {
            AppliesTo::Type(kind) => write!(f, "{} {}", kind.plural, self.path),
            AppliesTo::Kind(pattern) => write!(f, "kind:{pattern} {}", self.path),
            AppliesTo::Finalizer(pattern) => write!(f, "finalizer:{pattern} {}", self.path),
        }
    }
}
