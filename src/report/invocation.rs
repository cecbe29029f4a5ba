//! The user's command line, from which a report makes the whole commands that it recommends.
//!
//! After `kubectl why-stuck widget/a --context prod --wait`, the report may end in `kubectl
//! why-stuck widget/a -n shop --fix --force --context prod`: the same targets on the same cluster,
//! in another mode.

use std::collections::BTreeSet;

use super::wire::{Object, Report};
use crate::change::quote;

#[derive(Default)]
pub struct Invocation {
    /// The words that choose the targets. `None` if those came from standard input, which cannot be
    /// read again.
    pub targets: Option<Vec<String>>,
    /// Whether those words say which namespaces are meant.
    pub has_namespace: bool,
    /// The flags that change a verdict, such as `--stuck-after` and `--except`.
    pub verdict_flags: Vec<String>,
    /// `--from` with each file.
    pub source_flags: Vec<String>,
    /// What a teardown of the same targets needs besides: `--cascade`, and `--all` for a whole
    /// type.
    pub teardown_flags: Vec<String>,
    /// kubectl's flags that choose the cluster and the user.
    pub connection_flags: Vec<String>,
    pub has_force: bool,
    /// Whether a plan that went to standard error is right above the report.
    pub plan_is_on_screen: bool,
}

impl Invocation {
    /// The same targets on the live cluster, with these flags for a mode. `None` if they cannot be
    /// named again.
    pub fn repeated_with(&self, report: &Report, mode: &[&str]) -> Option<String> {
        let namespaces: BTreeSet<&str> = report
            .targets
            .iter()
            .filter_map(|target| target.object.namespace.as_deref())
            .collect();
        let mut words: Vec<&str> = match &self.targets {
            Some(targets) => targets.iter().map(String::as_str).collect(),
            None if namespaces.len() > 1 => return None,
            None => report
                .targets
                .iter()
                .map(|target| target.object.handle.as_str())
                .collect(),
        };
        // Files have no current namespace, and a kubeconfig's may have changed by the time that the
        // command is run.
        let searched_namespace = report
            .scope
            .as_deref()
            .and_then(|scope| scope.strip_prefix("namespace "));
        let only_namespace = namespaces
            .first()
            .copied()
            .filter(|_| namespaces.len() == 1 && report.scope.is_none());
        match searched_namespace.or(only_namespace) {
            _ if self.has_namespace && self.targets.is_some() => {}
            Some(namespace) => words.extend(["-n", namespace]),
            None if report.scope.is_some() => words.push("-A"),
            None => {}
        }
        words.extend(mode);
        words.extend(
            self.verdict_flags
                .iter()
                .chain(&report.connection_flags)
                .map(String::as_str),
        );
        Some(command(words))
    }

    pub fn as_teardown(&self, report: &Report) -> Option<String> {
        let flags: Vec<&str> = ["--teardown"]
            .into_iter()
            .chain(self.teardown_flags.iter().map(String::as_str))
            .collect();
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
        if verbosely {
            words.extend(["-v", "1"]);
        }
        command(words)
    }
}

fn command(arguments: Vec<&str>) -> String {
    let words: Vec<String> = ["kubectl", "why-stuck"]
        .into_iter()
        .chain(arguments)
        .map(quote)
        .collect();
    words.join(" ")
}
