//! Declares the fields that a reader needs. All others are dropped as an object is read.

use std::fmt;

use super::{Object, Type};
use crate::text::fits;

/// The objects of which a field is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppliesTo {
    Type(Type),
    /// A pattern for `Kind.group`.
    Kind(&'static str),
    /// Those with a finalizer that fits this pattern.
    Finalizer(&'static str),
}

/// JSON pointers, in which `*` stands for each item of a list. An annotation's pointer may end in
/// `*`.
#[derive(Clone, Copy)]
pub struct Fields(pub AppliesTo, pub &'static [&'static str]);

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub of: AppliesTo,
    pub path: &'static str,
}

impl AppliesTo {
    pub const ANY: Self = Self::Kind("*");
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

/// The form in which a saved snapshot records it.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.of {
            AppliesTo::Type(kind) => write!(f, "{} {}", kind.plural, self.path),
            AppliesTo::Kind(pattern) => write!(f, "kind:{pattern} {}", self.path),
            AppliesTo::Finalizer(pattern) => write!(f, "finalizer:{pattern} {}", self.path),
        }
    }
}
