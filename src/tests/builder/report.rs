//! The JSON report, as short lines to compare. An object is written `Kind/name`.

use super::Value;

pub struct Report {
    pub json: Value,
    reads: Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn name(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["name"]))
}

fn names(objects: &Value) -> Vec<String> {
    objects.as_array().unwrap().iter().map(name).collect()
}

fn coded(finding: &Value) -> String {
    format!("{} {}", text(&finding["code"]), name(&finding["object"]))
}

impl Report {
    pub fn new(printed: &str, reads: Vec<String>) -> Self {
        // The test runner shows this only for a test that fails.
        println!("{printed}");
        Self {
            json: serde_json::from_str(printed).unwrap(),
            reads,
        }
    }

    pub fn exit_code(&self) -> u64 {
        self.json["exitCode"].as_u64().unwrap()
    }

    /// Each target as `state Kind/name`.
    pub fn targets(&self) -> Vec<String> {
        let line =
            |target: &Value| format!("{} {}", text(&target["state"]), name(&target["object"]));
        items(&self.json["targets"]).map(line).collect()
    }

    /// Of the first target.
    pub fn state(&self) -> &str {
        text(&self.json["targets"][0]["state"])
    }

    /// Of the first target.
    pub fn races(&self) -> Vec<&str> {
        items(&self.json["targets"][0]["races"]).map(text).collect()
    }

    fn of_all_targets(&self, list: &'static str) -> impl Iterator<Item = &Value> {
        items(&self.json["targets"]).flat_map(move |target| items(&target[list]))
    }

    /// Each as `code Kind/name`, followed by `likely` and by `latent` where it is so.
    pub fn causes(&self) -> Vec<String> {
        let line = |cause: &Value| {
            let likely = if cause["certainty"] == "certain" {
                ""
            } else {
                " likely"
            };
            format!(
                "{}{likely}{}",
                coded(cause),
                if cause["latent"] == true {
                    " latent"
                } else {
                    ""
                }
            )
        };
        self.of_all_targets("causes").map(line).collect()
    }

    /// The first cause. The next five methods tell of it.
    pub fn cause(&self) -> &Value {
        self.of_all_targets("causes")
            .next()
            .expect("there is no cause")
    }

    pub fn controller(&self) -> String {
        name(&self.cause()["controller"])
    }

    pub fn path(&self) -> Vec<String> {
        names(&self.cause()["path"])
    }

    pub fn levels(&self) -> Vec<&str> {
        items(&self.cause()["remedies"])
            .map(|remedy| text(&remedy["level"]))
            .collect()
    }

    /// That of the least harmful remedy.
    pub fn command(&self) -> &str {
        text(&self.cause()["remedies"][0]["command"])
    }

    /// Whether the evidence has these words, which a test should take from its own objects or logs.
    pub fn quotes(&self, words: &str) -> bool {
        items(&self.cause()["evidence"]).any(|line| text(line).contains(words))
    }

    /// The targets' and then the others, each as `code Kind/name`.
    pub fn warnings(&self) -> Vec<String> {
        self.of_all_targets("warnings")
            .chain(items(&self.json["warnings"]))
            .map(coded)
            .collect()
    }

    /// Each as `code Kind/name`, followed by `likely` where it is so.
    pub fn leftovers(&self) -> Vec<String> {
        let line = |leftover: &Value| {
            let likely = if leftover["certainty"] == "certain" {
                ""
            } else {
                " likely"
            };
            format!("{}{likely}", coded(leftover))
        };
        self.json["leftovers"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    /// The external IDs of all leftovers.
    pub fn external_ids(&self) -> Vec<&str> {
        let ids = items(&self.json["leftovers"]).flat_map(|leftover| items(&leftover["external"]));
        ids.map(|id| text(&id["value"])).collect()
    }

    pub fn gaps(&self) -> Vec<&str> {
        items(&self.json["gaps"])
            .map(|gap| text(&gap["what"]))
            .collect()
    }

    pub fn has_gap(&self, about: &str) -> bool {
        self.gaps().iter().any(|gap| gap.contains(about))
    }

    pub fn terminating(&self) -> Vec<String> {
        names(&self.json["terminating"])
    }

    pub fn would_delete(&self) -> Vec<String> {
        names(&self.json["wouldDelete"])
    }

    pub fn may_delete(&self) -> Vec<String> {
        names(&self.json["mayDelete"])
    }

    /// The commands of the order that works, one stage after the other.
    pub fn order(&self) -> Vec<&str> {
        items(&self.json["order"])
            .flat_map(|stage| items(&stage["commands"]))
            .map(text)
            .collect()
    }

    /// Each as `outcome level action Kind/name`.
    pub fn steps(&self) -> Vec<String> {
        let line = |step: &Value| {
            let [outcome, level, action] =
                ["outcome", "level", "action"].map(|field| text(&step[field]));
            format!("{outcome} {level} {action} {}", name(&step["object"]))
        };
        self.json["fix"]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    /// A teardown's steps, each as `STAGE action Kind/name`.
    pub fn stages(&self) -> Vec<String> {
        let line = |step: &Value| {
            format!(
                "{} {} {}",
                step["stage"],
                text(&step["action"]),
                name(&step["object"])
            )
        };
        items(&self.json["fix"]["steps"]).map(line).collect()
    }

    pub fn also_deleted(&self) -> Vec<String> {
        names(&self.json["fix"]["alsoDeleted"])
    }

    /// The objects of the plan's impact that go in this way: `surely`, `possibly` or
    /// `with-uninstall`.
    pub fn going(&self, how: &str) -> Vec<String> {
        items(&self.json["fix"]["impact"])
            .filter(|loss| loss["goes"] == how)
            .map(|loss| name(&loss["object"]))
            .collect()
    }

    pub fn plan_warnings(&self) -> Vec<String> {
        items(&self.json["fix"]["warnings"]).map(coded).collect()
    }

    pub fn hash(&self) -> &str {
        text(&self.json["fix"]["hash"])
    }

    /// How many reads began with these words. A read is `list PLURAL` (a get too), `dry-run PLURAL`
    /// or `log POD`.
    pub fn reads(&self, start: &str) -> usize {
        self.reads
            .iter()
            .filter(|read| read.starts_with(start))
            .count()
    }
}
