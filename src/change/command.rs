//! Commands to print. They are kept as words and quoted at the end, so that no name can inject
//! shell syntax.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::api::release::Driver;
use crate::api::{Obj, Object};
use crate::change::{Action, Change, PropagationPolicy};

/// More names than this make a command too long to check by eye.
const NAMES_PER_COMMAND: usize = 25;
const READING_VERBS: [&str; 4] = ["get", "describe", "logs", "auth"];
/// kubectl's verbs that take several `TYPE/NAME`s.
const VERBS_FOR_MANY: [&str; 4] = ["delete", "patch", "annotate", "label"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum CommandPart {
    /// Gets the user's connection flags, so that it reaches the same cluster.
    Kubectl(Vec<String>),
    /// Gets them in Helm's spelling.
    Helm(Driver, Vec<String>),
    Program(Vec<String>),
    Operator(&'static str),
    /// The connection flags of the parts after it, in place of the user's.
    Connection(Vec<String>),
}

/// One line for a shell: programs with their arguments, joined by `&&` or `|`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Command(Vec<CommandPart>);

fn words(words: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    words.into_iter().map(Into::into).collect()
}

impl Command {
    pub fn kubectl(arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(vec![CommandPart::Kubectl(words(arguments))])
    }

    pub fn helm(driver: Driver, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(vec![CommandPart::Helm(driver, words(arguments))])
    }

    pub fn program(arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(vec![CommandPart::Program(words(arguments))])
    }

    /// `kubectl VERB TYPE/NAME -n NAMESPACE REST…`
    pub fn on(verb: &str, object: &Object, rest: &[&str]) -> Self {
        let handle = object.handle();
        let namespace = object
            .namespace()
            .into_iter()
            .flat_map(|namespace| ["-n", namespace]);
        Self::kubectl(
            [verb, &handle]
                .into_iter()
                .chain(namespace)
                .chain(rest.iter().copied()),
        )
    }

    /// As few commands as will do these deletes. Each returns once its objects are gone.
    pub fn deleting<'a>(actions: impl Iterator<Item = &'a Action>) -> Vec<Self> {
        let flags = |policy| {
            [
                (policy != PropagationPolicy::Background).then(|| format!("--cascade={policy}")),
                Some("--ignore-not-found".into()),
            ]
        };
        let (mut deletes, mut uninstalls) = (Vec::new(), Vec::new());
        for Action { object, change } in actions {
            if let Change::Delete(policy) = change {
                deletes.push((object, flags(*policy).into_iter().flatten().collect()));
            } else if let Change::Uninstall(uninstall) = change {
                uninstalls.push(uninstall.command.clone());
            }
        }
        [Self::in_batches("delete", deletes.into_iter()), uninstalls].concat()
    }

    /// Helm's driver and arguments, if this is one call of Helm.
    pub fn as_helm(&self) -> Option<(Driver, &[String])> {
        let [CommandPart::Helm(driver, words)] = self.0.as_slice() else {
            return None;
        };
        Some((*driver, words))
    }

    pub fn awaiting<'a>(objects: impl Iterator<Item = &'a Obj>) -> Vec<Self> {
        Self::in_batches(
            "wait",
            objects.map(|object| (object, words(["--for=delete", "--timeout=1h"]))),
        )
    }

    fn in_batches<'a>(
        verb: &str,
        objects: impl Iterator<Item = (&'a Obj, Vec<String>)>,
    ) -> Vec<Self> {
        let mut batches: BTreeMap<Vec<String>, Vec<String>> = BTreeMap::new();
        for (object, flags) in objects {
            let namespace = object.namespace().map(|name| format!("--namespace={name}"));
            batches
                .entry(namespace.into_iter().chain(flags).collect())
                .or_default()
                .push(object.handle());
        }
        let commands = batches.iter().flat_map(|(flags, handles)| {
            handles
                .chunks(NAMES_PER_COMMAND)
                .map(move |names| (names, flags))
        });
        commands
            .map(|(names, flags)| Self::kubectl([&[verb.to_owned()], names, flags].concat()))
            .collect()
    }

    /// As few commands as do the same as these. Commands that differ only in their object become
    /// one. Of commands that only read, the first stands for all.
    pub fn merged<'a>(commands: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        // By verb and flags: the place in `merged` of the command that takes more objects, and how
        // many it has.
        let mut open: HashMap<(&str, &[String]), (usize, usize)> = HashMap::default();
        let mut seen = HashSet::default();
        for command in commands
            .into_iter()
            .filter(|command| seen.insert(command.render(&[])))
        {
            let words = if let [CommandPart::Kubectl(words)] = command.0.as_slice() {
                words.as_slice()
            } else {
                &[]
            };
            match words {
                [verb, ..] if READING_VERBS.contains(&verb.as_str()) && !merged.is_empty() => {}
                [verb, handle, rest @ ..] if VERBS_FOR_MANY.contains(&verb.as_str()) => {
                    match open.get_mut(&(verb.as_str(), rest)) {
                        Some((place, objects)) if *objects < NAMES_PER_COMMAND => {
                            *objects += 1;
                            if let [CommandPart::Kubectl(words)] = merged[*place].0.as_mut_slice() {
                                words.insert(*objects, handle.clone());
                            }
                        }
                        Some(_) | None => {
                            open.insert((verb, rest), (merged.len(), 1));
                            merged.push(command.clone());
                        }
                    }
                }
                _ => merged.push(command.clone()),
            }
        }
        merged
    }

    /// `self && next`
    pub fn and(self, next: Self) -> Self {
        self.joined("&&", next)
    }

    /// `self ; next`
    pub fn then(self, next: Self) -> Self {
        self.joined(";", next)
    }

    /// For a command that has to reach another cluster than the report's own.
    pub fn through(mut self, connection_flags: &[String]) -> Self {
        self.0
            .insert(0, CommandPart::Connection(connection_flags.to_vec()));
        self
    }

    pub fn piped(self, next: Self) -> Self {
        self.joined("|", next)
    }

    fn joined(mut self, operator: &'static str, next: Self) -> Self {
        self.0.push(CommandPart::Operator(operator));
        self.0.extend(next.0);
        self
    }

    pub fn render<'c>(&'c self, mut connection_flags: &'c [String]) -> String {
        let mut line: Vec<String> = Vec::new();
        for part in &self.0 {
            match part {
                CommandPart::Kubectl(words) => {
                    line.push("kubectl".to_owned());
                    line.extend(words.iter().chain(connection_flags).map(|word| quote(word)));
                }
                CommandPart::Helm(driver, words) => {
                    line.extend(
                        (*driver == Driver::ConfigMap).then(|| "HELM_DRIVER=configmap".to_owned()),
                    );
                    line.push("helm".to_owned());
                    let flags = connection_flags.iter().map(|word| in_helms_spelling(word));
                    line.extend(words.iter().map(String::as_str).chain(flags).map(quote));
                }
                CommandPart::Program(words) => line.extend(words.iter().map(|word| quote(word))),
                CommandPart::Operator(operator) => line.push((*operator).to_owned()),
                CommandPart::Connection(flags) => connection_flags = flags,
            }
        }
        line.join(" ")
    }
}

/// A flag that Helm lacks, such as `--cluster`, stays: Helm then refuses to run, and does not reach
/// another cluster.
pub fn in_helms_spelling(word: &str) -> &str {
    match word {
        "--context" => "--kube-context",
        "--server" => "--kube-apiserver",
        "--tls-server-name" => "--kube-tls-server-name",
        "--certificate-authority" => "--kube-ca-file",
        "--as" => "--kube-as-user",
        "--as-group" => "--kube-as-group",
        "--insecure-skip-tls-verify" => "--kube-insecure-skip-tls-verify",
        other => other,
    }
}

/// Single quotes throughout, unlike shlex, whose mix of styles makes JSON unreadable.
pub fn quote(word: &str) -> String {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "-_./:=,@+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) && !word.starts_with('=') {
        return word.to_owned();
    }
    if crate::text::inert(word) == word {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let spell = |byte: u8| match char::from(byte) {
        character if is_plain(character) && character != '-' => character.to_string(),
        _ => format!(r"\{byte:03o}"),
    };
    let spelt: String = word.bytes().map(spell).collect();
    // Every shell has printf, whereas dash lacks $'…'. But a substitution drops the line ends that
    // it ends in.
    if word.ends_with('\n') {
        format!("$'{spelt}'")
    } else {
        format!(r#""$(printf '{spelt}')""#)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn commands_that_differ_only_in_their_object_are_merged() {
        let merged = |lines: &[&str]| -> Vec<String> {
            let commands: Vec<Command> = lines
                .iter()
                .map(|line| Command::kubectl(line.split(' ')))
                .collect();
            Command::merged(&commands)
                .iter()
                .map(|command| command.render(&[]))
                .collect()
        };
        assert_eq!(
            merged(&[
                "label a/1 -n x key-",
                "label a/2 -n y key-",
                "label a/3 -n x key-",
                "label a/3 -n x key-"
            ]),
            [
                "kubectl label a/1 a/3 -n x key-",
                "kubectl label a/2 -n y key-"
            ]
        );
        assert_eq!(
            merged(&["describe a/1", "describe a/2"]),
            ["kubectl describe a/1"]
        );
        assert_eq!(merged(&["taint node a x", "taint node b x"]).len(), 2);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_shell_reads_back_the_same_words(word in "[ -~é]{0,12}") {
            let line = Command::kubectl(["get", &word]).render(&["--context=a b".to_owned()]);
            prop_assert_eq!(shlex::split(&line).unwrap(), ["kubectl", "get", &word, "--context=a b"]);
        }
    }
}
