//! Rules for the program's source that neither rustfmt nor clippy enforces.

use std::collections::BTreeMap;
use std::path::Path;

/// Each file of the program, by its path in `src`, without its unit tests.
fn sources() -> Vec<(String, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&src) {
        let path = entry.unwrap().into_path();
        let name = path
            .strip_prefix(&src)
            .unwrap()
            .to_str()
            .unwrap()
            .replace('\\', "/");
        if name.ends_with(".rs") && !name.contains("tests") {
            let text = std::fs::read_to_string(&path).unwrap();
            sources.push((
                name,
                text.split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .to_owned(),
            ));
        }
    }
    assert!(sources.len() > 100);
    sources
}

/// rustfmt leaves a whole expression as it is if one of its strings is too long.
#[test]
fn no_line_is_over_100_columns() {
    let mut too_long = Vec::new();
    for (name, text) in sources() {
        let lines = text
            .lines()
            .zip(1..)
            .filter(|(line, _)| line.chars().count() > 100);
        too_long.extend(lines.map(|(_, number)| format!("{name}:{number}")));
    }
    assert_eq!(too_long, [""; 0]);
}

/// A type in `report/wire.rs` that is the JSON form of one of these has the same name.
const WITH_A_JSON_FORM: [&str; 11] = [
    "Account", "Cause", "Evidence", "Gap", "Level", "Object", "Release", "Remedy", "State", "Step",
    "Warning",
];

#[test]
fn no_two_types_have_the_same_name() {
    let definition = regex::Regex::new(
        r"(?m)^(?:pub(?:\([a-z :]+\))? )?(?:struct|enum|trait|type) ([A-Za-z0-9]+)",
    )
    .unwrap();
    let mut files_by_name: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (file, text) in sources() {
        for (_, [name]) in definition.captures_iter(&text).map(|found| found.extract()) {
            if file != "report/wire.rs" || !WITH_A_JSON_FORM.contains(&name) {
                files_by_name
                    .entry(name.to_owned())
                    .or_default()
                    .push(file.clone());
            }
        }
    }
    assert!(files_by_name.contains_key("Impact"));
    files_by_name.retain(|_, files| files.len() > 1);
    assert_eq!(files_by_name, BTreeMap::new());
}
