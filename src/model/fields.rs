//! Gathers the fields that the rules, the links and the layers below them declare.
//!
//! An object keeps only the declared fields of its body. To read a new field, add its JSON pointer
//! to the `Fields` beside the code that reads it, and make sure that `DECLARED` lists those
//! `Fields`. A unit test that reads an undeclared field fails (see `api/object/read_check.rs`).

use std::sync::LazyLock;

use super::claim_users;
use super::links::{attachments, protection};
use super::operators::{controller, status_messages};
use super::rules::{admission, api_service, backend, conversion, drain, job, namespace, pod};
use crate::api::{Fields, release};
use crate::change::marker;
use crate::snapshot::{EVENT_FIELDS, Kept};
use crate::{api, attribution, catalogue};

const DECLARED: &[&[Fields]] = &[
    &[EVENT_FIELDS, marker::FIELDS, api::pod::MOUNTED_FIELDS],
    &api::volume::FIELDS,
    &api::stored_snapshot::FIELDS,
    &[api::olm::FIELDS],
    release::FIELDS,
    api::manifest::FIELDS,
    api::storage_class::FIELDS,
    attribution::FIELDS,
    admission::FIELDS,
    admission::PARAMETER_FIELDS,
    api_service::FIELDS,
    attachments::FIELDS,
    backend::FIELDS,
    controller::FIELDS,
    conversion::FIELDS,
    drain::FIELDS,
    job::FIELDS,
    namespace::FIELDS,
    pod::FIELDS,
    protection::FIELDS,
    status_messages::FIELDS,
];

/// What is kept of every object that is read: the fields above, and those that the catalogue's
/// entries point to.
pub static KEPT: LazyLock<Kept> = LazyLock::new(|| {
    DECLARED
        .iter()
        .copied()
        .flatten()
        .copied()
        .chain(claim_users::fields())
        .flat_map(|fields| fields.each())
        .chain(catalogue::fields())
        .collect()
});
