//! `--explain`: describes the code of a cause or a warning, or a finalizer, without a cluster.
//!
//! The text for a code is its `###` section of docs/causes.md, which is compiled in. The text for a
//! finalizer comes from its entries in the catalogue.

use anyhow::bail;

use crate::catalogue::{self, CatalogueEntry, Runs};
use crate::causes::all_codes;

const MANUAL: &str = include_str!("../../docs/causes.md");
const WIDTH: usize = 80;

/// The text for `--explain TOPIC`. An empty topic lists the codes. For an unknown topic, the error
/// suggests the nearest known one.
pub fn explain(topic: &str) -> anyhow::Result<String> {
    if topic.is_empty() {
        return Ok(contents());
    }
    if let Some(section) = section(topic) {
        let paragraphs: Vec<String> = section.split("\n\n").map(rewrapped).collect();
        return Ok(format!("{topic}\n\n{}\n", paragraphs.join("\n\n")));
    }
    let entries: Vec<String> = catalogue::find_all(topic)
        .into_iter()
        .map(describe)
        .collect();
    if !entries.is_empty() {
        return Ok(format!(
            "{}\n\n{}\n",
            crate::text::inert(topic),
            entries.join("\n\n")
        ));
    }
    let known = all_codes().chain(
        catalogue::entries()
            .iter()
            .flat_map(|entry| entry.names.clone()),
    );
    match known
        .map(|name| (strsim::damerau_levenshtein(topic, &name), name))
        .min()
    {
        Some((..=4, nearest)) => {
            bail!("{topic:?} is neither a code nor a known finalizer; did you mean {nearest}?")
        }
        _ => bail!(
            "{topic:?} is neither a code nor a known finalizer; to find the controller of any \
             finalizer, run `kubectl why-stuck TYPE/NAME` on the stuck object"
        ),
    }
}

/// Every code, under the manual's headings.
fn contents() -> String {
    let lines = MANUAL
        .lines()
        .filter_map(|line| match line.split_once(' ')? {
            ("##", heading) => Some(format!("\n{heading}\n")),
            ("###", code) => Some(format!("  {code}\n")),
            _ => None,
        });
    let lines: String = lines.collect();
    format!(
        "{}\n--explain CODE describes one of these, and --explain FINALIZER a finalizer.\n",
        lines.trim_start()
    )
}

/// Wraps a Markdown paragraph to `WIDTH`. Lists, tables and code blocks are left as they are.
fn rewrapped(paragraph: &str) -> String {
    if paragraph
        .lines()
        .any(|line| ["- ", "|", "```"].iter().any(|mark| line.starts_with(mark)))
    {
        return paragraph.to_owned();
    }
    let options = textwrap::Options::new(WIDTH)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&paragraph.replace('\n', " "), options)
}

/// The manual's text under the heading of this code.
fn section(code: &str) -> Option<&'static str> {
    let (_, rest) = MANUAL.split_once(&format!("\n### {code}\n"))?;
    rest.split("\n#").next().map(str::trim)
}

/// One catalogue entry, as labelled rows.
fn describe(entry: &CatalogueEntry) -> String {
    let runs = match entry.runs {
        Runs::Cluster => "as a workload in the cluster",
        Runs::MaybeHosted => "as a workload, or in a cloud provider's control plane",
        Runs::ControlPlane => "in Kubernetes' own control plane",
    };
    let on = entry.on.join(", ");
    let rows = [
        ("Only on", Some(on.as_str()).filter(|on| !on.is_empty())),
        ("Project", Some(entry.project.as_str())),
        ("Removed by", Some(&entry.removed_by)),
        ("Which runs", Some(runs)),
        ("It cleans up", Some(&entry.cleans_up)),
        ("If removed", Some(&entry.loses)),
        ("What to do", entry.way_out.as_deref()),
        ("Source", Some(&entry.source)),
    ];
    let lines = rows.into_iter().filter_map(|(label, text)| {
        let label = format!("{label:14}");
        Some(textwrap::fill(
            text?,
            textwrap::Options::new(WIDTH)
                .initial_indent(&label)
                .subsequent_indent("              ")
                .break_words(false),
        ))
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;
    use crate::causes::Code;

    #[test]
    fn the_manual_has_every_code_and_no_other() {
        let mut headings: Vec<&str> = MANUAL
            .lines()
            .filter_map(|line| line.strip_prefix("### "))
            .collect();
        let mut codes: Vec<String> = all_codes().collect();
        headings.sort_unstable();
        codes.sort_unstable();
        assert_eq!(headings, codes);
        assert!(codes.iter().all(|code| section(code).unwrap().len() > 80));
    }

    #[test]
    fn with_no_topic_every_code_is_listed() {
        let listed = explain("").unwrap();
        assert!(
            all_codes().all(|code| listed.contains(&format!("  {code}\n"))),
            "{listed}"
        );
    }

    #[test]
    fn every_cause_has_a_live_test_of_its_name() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live")).unwrap();
        let tests: String = folder
            .filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok())
            .collect();
        for code in Code::iter() {
            assert!(
                tests.contains(&format!(
                    "#[test]\nfn {}(",
                    code.to_string().replace('-', "_")
                )),
                "tests/live has no test that is named after {code}"
            );
        }
    }

    #[test]
    fn a_finalizer_is_described_and_a_typo_is_corrected() {
        assert!(
            explain("kubernetes.io/pvc-protection")
                .unwrap()
                .contains("If removed")
        );
        assert_eq!(
            explain("karpenter.sh/termination")
                .unwrap()
                .matches("If removed")
                .count(),
            2
        );
        assert!(
            explain("controler-down")
                .unwrap_err()
                .to_string()
                .ends_with("did you mean controller-down?")
        );
    }
}
