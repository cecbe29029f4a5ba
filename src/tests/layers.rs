//! The folders of src are layers, and each imports only from those below it.

use std::path::Path;

/// The lowest first.
const LAYERS: [&str; 17] = [
    "text",
    "api",
    "catalogue",
    "snapshot",
    "attribution",
    "change",
    "causes",
    "model",
    "analysis",
    "plan",
    "files",
    "cluster",
    "execute",
    "report",
    "cli",
    "commands",
    "fuzz",
];
const LAST_PURE_LAYER: &str = "plan";
const IMPURE: [&str; 6] = [
    "clap::",
    "tokio::",
    "std::fs",
    "std::io",
    "std::env",
    "Time::of_this_machine",
];

fn rank(layer: &str) -> Option<usize> {
    LAYERS.iter().position(|known| *known == layer)
}

fn offences(layer: &str, source: &str) -> Vec<String> {
    let own = rank(layer).unwrap_or_else(|| panic!("src/{layer} is not among the layers"));
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let imported = code
        .split("crate::")
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    let first_word = |path: &str| {
        path.trim()
            .split(|letter: char| !letter.is_alphanumeric())
            .next()
            .unwrap()
            .to_owned()
    };
    let upward = imported
        .map(first_word)
        .filter(|other| rank(other).is_some_and(|other| other > own));
    let impure = IMPURE
        .iter()
        .filter(|word| Some(own) <= rank(LAST_PURE_LAYER) && code.contains(*word));
    upward.chain(impure.map(ToString::to_string)).collect()
}

#[test]
fn no_layer_imports_from_one_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in walkdir::WalkDir::new(&src).min_depth(2) {
        let path = entry.unwrap().into_path();
        let relative = path.strip_prefix(&src).unwrap().to_str().unwrap();
        if relative.ends_with(".rs") && !relative.contains("tests") {
            let layer = relative.split(std::path::MAIN_SEPARATOR).next().unwrap();
            assert_eq!(
                offences(layer, &std::fs::read_to_string(&path).unwrap()),
                [""; 0],
                "{relative}"
            );
        }
    }
}

#[test]
fn an_upward_or_impure_import_is_noticed() {
    assert_eq!(
        offences(
            "model",
            "use crate::{api, plan};\nuse crate::cli::Cli; use std::fs;"
        ),
        ["plan", "cli", "std::fs"]
    );
}
