//! The table of known graphs. The unit tests of the model read it too.

use super::Cascade::{self, *};

pub struct Case {
    pub rule: &'static str,
    pub cascade: Cascade,
    pub targets: &'static [usize],
    /// See `Graph::written` in ../graph.rs.
    pub nodes: &'static [&'static str],
    /// Of the first target.
    pub verdict: &'static str,
    /// Nodes that must not be called certain to go, since they do not always.
    pub uncertain: &'static [usize],
}

pub const CASES: &[Case] = &[
    Case {
        rule: "a held grandchild holds the owner",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "=>0", "held =>1"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "the check for rings fires on a grandchild that once waited, though it no longer \
               shows that",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "=>0", "held deleted:foreground =>1"],
        verdict: "may-hang",
        uncertain: &[],
    },
    Case {
        rule: "a grandchild that never waited looks just the same",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "=>0", "held deleted:background =>1"],
        verdict: "may-hang",
        uncertain: &[],
    },
    Case {
        rule: "what the collector remembers of a child changes nothing",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "held deleted:foreground =>0"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "owners that were waiting for the target go with it",
        cascade: Background,
        targets: &[2],
        nodes: &["deleted:foreground", "=>0", "=>1?"],
        verdict: "would-finish",
        uncertain: &[],
    },
    Case {
        rule: "a misnamed owner waits for a dependent that the collector skips, and that has \
               another owner",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "", "->1? =>0!"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "a misnamed owner waits for a dependent that the collector skips, and that has no \
               other owner",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "deleted:background", "->1? =>0!"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "a fix spares the dependent of a live owner that is misnamed",
        cascade: Foreground,
        targets: &[0],
        nodes: &["", "", "=>0? ->1!"],
        verdict: "would-hang",
        uncertain: &[],
    },
    Case {
        rule: "orphaning takes away the bad reference that kept a dependent from being collected",
        cascade: Orphan,
        targets: &[0],
        nodes: &["", "", "->0? ->1!"],
        verdict: "would-finish",
        uncertain: &[],
    },
    Case {
        rule: "a ring that is entered at one point opens",
        cascade: Foreground,
        targets: &[0],
        nodes: &["=>1", "=>0"],
        verdict: "would-finish",
        uncertain: &[],
    },
    Case {
        rule: "a ring may open before the collector deletes its next member, which then takes \
               nothing with it",
        cascade: Foreground,
        targets: &[0],
        nodes: &["=>1", "held =>0", "=>1"],
        verdict: "would-finish",
        uncertain: &[2],
    },
    Case {
        rule: "a ring whose members are deleted together is a race",
        cascade: Foreground,
        targets: &[0, 1],
        nodes: &["=>1", "=>0"],
        verdict: "may-hang",
        uncertain: &[],
    },
];
