//! The requests that each party to a deletion sends. Every one of them meets admission.

use crate::causes::Call;
use Call::{Delete, DeleteCollection, Finalize, Update, UpdateStatus};

/// The requests with which one party does one job, in order.
pub struct Requests {
    pub by: Sender,
    pub calls: &'static [Call],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    /// Whoever runs this program, and so also whoever makes its dry runs.
    Caller,
    Controller,
}

const fn by(by: Sender, calls: &'static [Call]) -> Requests {
    Requests { by, calls }
}

pub const USERS_DELETE: Requests = by(Sender::Caller, &[Delete]);
pub const UPDATE: Requests = by(Sender::Controller, &[Update]);
pub const FINALIZE: Requests = by(Sender::Controller, &[Finalize]);
pub const DELETE: Requests = by(Sender::Controller, &[Delete]);
pub const NAMESPACE_SWEEP: Requests = by(Sender::Controller, &[DeleteCollection]);
pub const NAMESPACE_FINISH: Requests = by(Sender::Controller, &[UpdateStatus, Finalize]);
pub const KUBELET_STATUS: Requests = by(Sender::Controller, &[UpdateStatus]);
