//! Reads the API server's refusal of a request. Its wording is the only place that names the webhook or the policy.

use crate::snapshot::Failure;

pub enum Refusal<'f> {
    Conversion,
    /// This webhook could not be called.
    Outage(&'f str),
    Webhook(&'f str),
    Policy(&'f str),
    Other,
}

impl<'f> Refusal<'f> {
    pub fn of(failure: &'f Failure) -> Self {
        let quoted_after = |start: &str, end: char| Some(failure.message.split_once(start)?.1.split_once(end)?.0);
        // A denial goes first, since its message is the webhook's own and may quote anything.
        (failure.is_conversion().then_some(Self::Conversion))
            .or_else(|| quoted_after("admission webhook \"", '"').map(Self::Webhook))
            .or_else(|| quoted_after("ValidatingAdmissionPolicy '", '\'').map(Self::Policy))
            .or_else(|| quoted_after("failed calling webhook \"", '"').map(Self::Outage))
            .unwrap_or(Self::Other)
    }
}
