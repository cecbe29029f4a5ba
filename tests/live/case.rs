//! The stages that the test of a cause goes through: prediction, diagnosis and fix.

use serde_json::Value;

use crate::scene::{Scene, finding, target};
use crate::support::*;

/// Counts a deletion as old enough at once.
pub const AT_ONCE: &str = "--stuck-after 0s";

/// For a fix that should work: the timeout is spent only if it does not.
pub const FORCE: &str = "--fix --force --stuck-after 0s --timeout 90s";

/// For a fix that should not work.
pub const FORCE_IN_VAIN: &str = "--fix --force --stuck-after 0s --timeout 5s";

#[derive(Clone, Copy)]
pub enum Level<'a> {
    Safe,
    Force,
    /// With this `--finalizer`.
    Override(&'a str),
}

pub struct Case {
    pub plugin: Plugin,
    /// Types the printed commands, and so keeps them out of the plugin's part of the audit log.
    person: Plugin,
    api: Api,
    object: Value,
    causes: Vec<String>,
    state: &'static str,
}

impl Case {
    pub fn of(scene: &Scene, object: &Value) -> Self {
        let (plugin, api) = (scene.plane.plugin(), scene.api.clone());
        Self {
            plugin,
            person: scene.plane.plugin(),
            api,
            object: object.clone(),
            causes: Vec::new(),
            state: "stuck",
        }
    }

    pub fn caused_by(mut self, code: &str, object: &Value) -> Self {
        self.causes.push(finding(code, object));
        self.causes.sort();
        self
    }

    /// For the causes that are an answer and not a fault.
    pub fn in_state(self, state: &'static str) -> Self {
        Self { state, ..self }
    }

    pub fn asked_by(self, plugin: Plugin) -> Self {
        Self { plugin, ..self }
    }

    pub fn run(&self, flags: &str) -> Run {
        self.plugin
            .run(&format!("{} {flags}", target(&self.object)))
    }

    fn exit_code(&self) -> i32 {
        i32::from(self.state == "stuck")
    }

    /// `--preflight` gives exactly the causes. Returns the target's state.
    #[track_caller]
    pub fn is_foreseen(&self, cascade: Cascade) -> String {
        let cascade = format!("{cascade:?}").to_lowercase();
        let report = self
            .reports(&format!("--preflight --cascade={cascade}"), 1)
            .json();
        assert_eq!(report["mode"], "preflight");
        let state = text(&report["targets"][0]["state"]);
        assert!(["would-hang", "may-hang"].contains(&state), "{report:#}");
        state.into()
    }

    /// The diagnosis gives exactly the causes. Returns the run that gave the text report.
    #[track_caller]
    pub fn is_diagnosed(&self) -> Run {
        let run = self.reports(AT_ONCE, self.exit_code());
        assert_eq!(run.states(), [finding(self.state, &self.object)], "{run}");
        let only_looks = |command: &&String| {
            ["get", "describe", "auth", "logs"].contains(&command.split(' ').nth(1).unwrap())
                && !command.contains(" | ")
        };
        commands(&run.json())
            .iter()
            .filter(only_looks)
            .for_each(|command| drop(self.person.shell(command).exits(0)));
        let mut text = self.run(AT_ONCE).exits(self.exit_code());
        for cause in &self.causes {
            text = text.mentions(cause.split(' ').next().unwrap());
        }
        assert_read_only(&self.plugin);
        text
    }

    /// The causes are as expected, a saved snapshot gives the same report, and nothing was written.
    #[track_caller]
    fn reports(&self, flags: &str, exit_code: i32) -> Run {
        // A replay's commands name the snapshot's context, which a live run's do only if it is
        // given.
        let live = self
            .run(&format!(
                "{flags} --context test -o json --save snapshot.json"
            ))
            .exits(exit_code);
        assert_eq!(live.causes(), self.causes, "{live}");
        let mut offline = self.plugin.command(&format!(
            "{} {flags} -o json --from snapshot.json",
            target(&self.object)
        ));
        let replayed = Run::of(offline.env_remove("KUBECONFIG")).exits(exit_code);
        assert!(
            replayed.json() == live.json(),
            "a snapshot gives another report:\n{live}\n{replayed}"
        );
        assert_read_only(&self.plugin);
        live
    }

    /// Each lower level leaves the object in place, and `level` frees it. Returns the fix's report.
    #[track_caller]
    pub fn is_freed_at(&self, level: Level) -> Value {
        let (lower, flags): (&[&str], String) = match level {
            Level::Safe => (&[], String::new()),
            Level::Force => (&[""], "--force".into()),
            Level::Override(finalizer) => {
                (&["", "--force"], format!("--force --finalizer {finalizer}"))
            }
        };
        for flags in lower {
            self.withstands(flags);
        }
        let run = self
            .run(&format!(
                "--fix --yes {flags} {AT_ONCE} --timeout 90s -o json"
            ))
            .exits(0);
        assert!(
            self.api.is_gone(&self.object),
            "the object is still there: {run}"
        );
        let report = run.json();
        assert_eq!(report["mode"], "fix");
        assert!(
            outcomes(&report).contains(&"done") && !outcomes(&report).contains(&"failed"),
            "{run}"
        );
        report
    }

    /// The first command with these words that the diagnosis prints.
    #[track_caller]
    pub fn command_with(&self, words: &str) -> String {
        let run = self
            .run(&format!("{AT_ONCE} -o json"))
            .exits(self.exit_code());
        let command = commands(&run.json())
            .into_iter()
            .find(|command| command.contains(words));
        command.unwrap_or_else(|| panic!("no command has `{words}`: {run}"))
    }

    /// That command runs as it stands, and the object then goes.
    #[track_caller]
    pub fn is_freed_by(&self, words: &str) {
        self.person.shell(&self.command_with(words)).exits(0);
        self.api.await_gone(&self.object);
    }

    /// No level frees it, and none writes anything.
    #[track_caller]
    pub fn is_left_to_a_person(&self) {
        self.withstands("");
        self.withstands("--force");
        assert_read_only(&self.plugin);
    }

    #[track_caller]
    pub fn withstands(&self, flags: &str) {
        let run = self
            .run(&format!("--fix --yes {flags} {AT_ONCE} --timeout 1s"))
            .exits(self.exit_code());
        assert!(!self.api.is_gone(&self.object), "it was freed: {run}");
    }
}

fn commands(report: &Value) -> Vec<String> {
    let remedies = items(&report["targets"][0]["causes"])
        .iter()
        .flat_map(|cause| items(&cause["remedies"]));
    remedies
        .filter_map(|remedy| remedy["command"].as_str().map(str::to_owned))
        .collect()
}

#[track_caller]
pub fn assert_read_only(plugin: &Plugin) {
    let requests = plugin.requests();
    assert!(
        !requests.is_empty(),
        "the audit log has no request of the plugin's"
    );
    for request in requests {
        assert!(!request.is_write(), "the plugin wrote: {request:#?}");
        assert!(
            request.user_agent.starts_with("kubectl-why-stuck/"),
            "{request:#?}"
        );
    }
}

#[track_caller]
pub fn assert_live<const N: usize>(api: &Api, survivors: [&Value; N]) {
    for object in survivors {
        assert!(api.is_live(object), "{} did not survive", label(object));
    }
}

/// The outcome of each step in a fix's report.
pub fn outcomes(report: &Value) -> Vec<&str> {
    items(&report["fix"]["steps"])
        .iter()
        .map(|step| text(&step["outcome"]))
        .collect()
}

/// Every cause and warning anywhere in a report, as [`finding`] gives it, repeats included.
pub fn all_findings(report: &Value) -> Vec<String> {
    let holders = items(&report["targets"]).iter().chain([report]);
    let findings = holders.flat_map(|holder| {
        items(&holder["causes"])
            .iter()
            .chain(items(&holder["warnings"]))
    });
    let mut described: Vec<String> = findings
        .map(|found| finding(text(&found["code"]), &found["object"]))
        .collect();
    described.sort();
    described
}
