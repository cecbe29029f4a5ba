//! The words for one cause: a summary, the evidence and the remedies.
//!
//! The reader is on call. A summary names its nouns and makes sense alone. A remedy is an order
//! that makes sense in a numbered list, far from the summary: "scale the controller up", and not
//! "scale it up".

use super::Remedy;

pub struct Explanation {
    /// Does not name the blocked object, so that all the objects with one cause can share it.
    pub summary: String,
    /// The most important first, since a report that has to fit a screen cuts it from the end.
    pub evidence: Vec<Evidence>,
    /// The least harmful first.
    pub remedies: Vec<Remedy>,
}

pub struct Evidence {
    pub statement: String,
    /// Why the statement holds, such as the signs by which a controller was identified.
    pub grounds: Vec<String>,
    pub kind: EvidenceKind,
}

/// Decides whether a line of evidence is shown without `-v 1`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EvidenceKind {
    /// The reader needs it in order to act. It is shown as far as there is room.
    Fact,
    /// A fact that is only probable. Its grounds are shown too, as far as there is room.
    Guess,
    /// The words of a controller or of the API server. The first one is always shown.
    Quote,
    /// It only backs up what nobody doubts.
    Detail,
}

impl Explanation {
    pub(super) fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            evidence: Vec::new(),
            remedies: Vec::new(),
        }
    }

    /// Adds a fact that the reader needs.
    pub(super) fn because(self, fact: impl Into<String>) -> Self {
        self.because_of([fact])
    }

    pub(super) fn because_of(self, facts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(EvidenceKind::Fact, facts)
    }

    pub(super) fn quoting(self, quotes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(EvidenceKind::Quote, quotes)
    }

    /// Adds evidence that only `-v 1` shows.
    pub(super) fn in_detail(self, detail: impl Into<String>) -> Self {
        self.with(EvidenceKind::Detail, [detail])
    }

    pub(super) fn with(
        mut self,
        kind: EvidenceKind,
        statements: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        for statement in statements {
            self.evidence.push(Evidence {
                statement: statement.into(),
                grounds: Vec::new(),
                kind,
            });
        }
        self
    }

    pub(super) fn remedy(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        self.remedies.extend(remedy.into());
        self
    }
}
