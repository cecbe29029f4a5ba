//! What somebody types who has not read the manual.

use crate::{plugin, stdout};

#[test]
fn help_helps_and_explain_lists_the_codes() {
    for (word, shown) in [("help", "Examples:"), ("--explain", "  controller-down\n")] {
        let output = plugin(&[word]);
        assert!(output.status.success() && stdout(&output).contains(shown), "{output:?}");
    }
}
