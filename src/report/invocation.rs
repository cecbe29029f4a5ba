//! The user's command line, from which a report makes the whole commands that it recommends.
//!
//! After `kubectl why-stuck widget/a --context prod --wait`, the report may end in `kubectl
//! why-stuck widget/a -n shop --fix --force --context prod`: the same targets on the same cluster,
//! in another mode.

use std::collections::BTreeSet;

use super::wire::{Object, Report};
use crate::change::quote;
use crate::model::Scope;
use crate::snapshot::Source;

const MOST_NAMES: usize = 10;

#[derive(Default)]
pub struct Invocation {
    /// The words that choose the targets. `None` if those came from a pipe, which cannot be
    /// read again.
    pub targets: Option<Vec<String>>,
    /// Whether those words say which namespaces are meant.
    pub has_namespace: bool,
    /// Whether they say which objects are meant, as names, `-f` and `--release` do, and are no
    /// search.
    pub lists_its_targets: bool,
    pub has_manifests: bool,
    /// The flags that change a verdict, such as `--stuck-after` and `--except`.
    pub verdict_flags: Vec<String>,
    /// `--from` with each file.
    pub source_flags: Vec<String>,
    /// Whether they are a type with no names and no selector.
    pub is_whole_type: bool,
    pub cascade_flag: Option<String>,
    /// kubectl's flags that choose the cluster and the user.
    pub connection_flags: Vec<String>,
    /// Those of them that also hold for a cluster into which a deletion is followed.
    pub kubeconfig_flags: Vec<String>,
    /// `--preflight` or `--leftovers`.
    pub mode_flag: Option<String>,
    pub has_force: bool,
    /// Whether a plan that went to standard error is right above the report.
    pub plan_is_on_screen: bool,
}

impl Invocation {
    /// The same targets on the live cluster, with these flags for a mode. `None` if they cannot be
    /// named again.
    pub fn repeated_with(&self, report: &Report, mode: &[&str]) -> Option<String> {
        // A dump has only some of a cluster's objects. A search of the cluster, as for a type or a
        // label, would find others.
        let mut words = match &self.targets {
            Some(targets) if self.lists_its_targets || report.source != Source::Dump => {
                self.with_namespace(targets, report)?
            }
            // To name a release's objects would delete them behind Helm's back.
            Some(_) | None if !report.releases.is_empty() || report.operator.is_some() => {
                return None;
            }
            Some(_) | None => by_name(report)?,
        };
        words.extend(mode);
        words.extend(
            self.verdict_flags
                .iter()
                .chain(&report.connection_flags)
                .map(String::as_str),
        );
        Some(command(words))
    }

    /// The user's own words, with the namespace that they stood for. A kubeconfig's current
    /// namespace may have changed by the time that the command is run, and files have none.
    fn with_namespace<'w>(
        &self,
        targets: &'w [String],
        report: &'w Report,
    ) -> Option<Vec<&'w str>> {
        let mut words: Vec<&str> = targets.iter().map(String::as_str).collect();
        // An operator is searched for in all namespaces.
        if self.has_namespace || report.operator.is_some() {
            return Some(words);
        }
        // The objects of a release are in any namespace, so they do not show which one was meant.
        if report.release.is_none() && !report.releases.is_empty() {
            let default = report
                .default_namespace
                .iter()
                .filter(|_| !self.has_manifests);
            words.extend(default.flat_map(|namespace| ["-n", namespace]));
            return Some(words);
        }
        let namespaces = namespaces_of_targets(report);
        match (
            &report.release,
            &report.overview,
            Vec::from_iter(namespaces).as_slice(),
        ) {
            (Some(release), ..) => words.extend(["-n", &release.namespace]),
            (None, Some(Scope::Namespace(namespace)), _) => words.extend(["-n", namespace]),
            (None, Some(_), _) => words.push("-A"),
            (None, None, []) => {}
            (None, None, [namespace]) => words.extend(["-n", namespace]),
            // Only manifests name their own namespaces.
            (None, None, _) if self.has_manifests => {}
            (None, None, _) => return None,
        }
        Some(words)
    }

    pub fn as_teardown(&self, report: &Report) -> Option<String> {
        let mut flags = vec!["--teardown"];
        flags.extend(self.cascade_flag.as_deref());
        // A teardown of a whole type has to say so. For a dump, the objects are named instead.
        if self.is_whole_type && report.source != Source::Dump {
            flags.push("--all");
        }
        self.repeated_with(report, &flags)
    }

    /// The same question about one object, on the same cluster or files.
    pub fn asking_about(&self, object: &Object, verbosely: bool) -> String {
        let mut words = vec![object.handle.as_str()];
        words.extend(
            object
                .namespace
                .iter()
                .flat_map(|namespace| ["-n", namespace]),
        );
        let flags = [
            &self.connection_flags,
            &self.source_flags,
            &self.verdict_flags,
        ];
        words.extend(flags.into_iter().flatten().map(String::as_str));
        if let Some(context) = &object.context {
            words.extend(["--contexts", context]);
        }
        if verbosely {
            words.extend(["-v", "1"]);
        }
        command(words)
    }
}

fn namespaces_of_targets(report: &Report) -> BTreeSet<&str> {
    report
        .targets
        .iter()
        .filter_map(|target| target.object.namespace.as_deref())
        .collect()
}

/// The targets as `TYPE/NAME`. `None` if there are too many to read, or if they are in several
/// namespaces.
fn by_name(report: &Report) -> Option<Vec<&str>> {
    let namespaces = namespaces_of_targets(report);
    if namespaces.len() > 1 || report.targets.len() > MOST_NAMES {
        return None;
    }
    let mut words: Vec<&str> = report
        .targets
        .iter()
        .map(|target| target.object.handle.as_str())
        .collect();
    words.extend(
        namespaces
            .into_iter()
            .flat_map(|namespace| ["-n", namespace]),
    );
    Some(words)
}

fn command(arguments: Vec<&str>) -> String {
    let words: Vec<String> = ["kubectl", "why-stuck"]
        .into_iter()
        .chain(arguments)
        .map(quote)
        .collect();
    words.join(" ")
}
