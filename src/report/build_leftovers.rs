//! From leftovers to the wire's types.

use super::build::Builder;
use super::wire;
use crate::catalogue::ExternalId;
use crate::causes::{Explanation, Leftover, Remedy};

impl Builder<'_> {
    pub(super) fn leftover(&self, leftover: &Leftover) -> wire::LeftoverItem {
        let Explanation {
            summary,
            evidence,
            remedies,
        } = leftover.explain();
        let remedy = |remedy: Remedy| {
            let deleted = leftover
                .deleted_by_hand()
                .filter(|_| remedy.loses.is_some());
            self.remedy(&self.with_losses(remedy, deleted))
        };
        wire::LeftoverItem {
            context: self.context.clone(),
            code: leftover.code().to_string(),
            object: self.object(&leftover.object),
            summary,
            certainty: leftover.certainty.to_string(),
            finalizer: leftover.finalizer().map(str::to_owned),
            external: external(leftover.external.clone()),
            evidence: evidence.into_iter().map(|line| line.statement).collect(),
            remedies: remedies.into_iter().map(remedy).collect(),
            home: leftover.home.as_ref().map(ToString::to_string),
        }
    }
}

pub(super) fn external(ids: Vec<ExternalId>) -> Vec<wire::ExternalItem> {
    ids.into_iter()
        .map(|ExternalId { label, value }| wire::ExternalItem { label, value })
        .collect()
}
