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
    let held = |team| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {NAME}\n  namespace: \
             team-payments-{team}\n  \
             deletionTimestamp: '2020-01-01T00:00:00Z'\n  finalizers: [tool{team}.example/keep]\n"
        )
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, (1..=7).map(held).collect::<String>()).unwrap();
    let output = plugin_at(
        80,
        &[
            "-A",
            "--stuck-after=0s",
            "--from",
            file.path().to_str().unwrap(),
        ],
    );
    let text = stdout(&output);
    let table = text.split("\n\n").nth(1).unwrap();
    assert_eq!(
        table
            .matches(&format!("configmap/{NAME} in team-payments-"))
            .count(),
        7,
        "{text}"
    );
    assert_eq!(table.matches("controller-unknown").count(), 7, "{text}");
    // A command stays on one line, so that it can be copied.
    let is_command = |line: &str| line.trim_start().starts_with("kubectl ");
    assert!(
        text.lines()
            .all(|line| is_command(line) || line.chars().count() <= 80),
        "{text}"
    );
}
