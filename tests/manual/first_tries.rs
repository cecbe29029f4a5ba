//! What somebody types who has not read the manual.

use crate::{plugin, plugin_at, stdout};

#[test]
fn help_helps_and_explain_lists_the_codes() {
    for (word, shown) in [("help", "Examples:"), ("--explain", "  controller-down\n")] {
        let output = plugin(&[word]);
        assert!(
            output.status.success() && stdout(&output).contains(shown),
            "{output:?}"
        );
    }
}

#[test]
fn the_overview_fits_80_columns_and_breaks_no_word() {
    const NAME: &str = "checkout-service-feature-flags";
    let stuck = |team| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {NAME}\n  namespace: \
             team-payments-{team}\n  \
             deletionTimestamp: '2020-01-01T00:00:00Z'\n  finalizers: [tool{team}.example/keep]\n"
        )
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, (1..=7).map(stuck).collect::<String>()).unwrap();
    let from = format!("--from={}", file.path().display());
    let overview = |columns, verbosity| {
        let output = plugin_at(columns, &["-A", "--stuck-after=0s", &from, verbosity]);
        stdout(&output).to_owned()
    };
    let table = |text: &str| text.split("\n\n").nth(1).unwrap().to_owned();
    let whole_names = |text: &str| {
        let is_named =
            |team: &u8| text.contains(&format!("configmap/{NAME} in team-payments-{team}"));
        (1..=7).filter(is_named).count()
    };

    // The table names the objects only if they fit. The four causes that are explained name theirs.
    assert_eq!(whole_names(&table(&overview(120, "-v0"))), 7);
    assert_eq!(whole_names(&overview(80, "-v1")), 7);
    let text = overview(80, "-v0");
    assert_eq!(whole_names(&text), 7, "{text}");
    let rows = table(&text).matches("controller-unknown").count();
    assert_eq!(rows, 7, "{text}");
    // A command stays on one line, so that it can be copied.
    let is_command = |line: &str| line.trim_start().starts_with("kubectl ");
    assert!(
        text.lines()
            .all(|line| is_command(line) || line.chars().count() <= 80),
        "{text}"
    );
}
