//! Gives arbitrary bytes to the parsers that this project wrote. None may panic or hang.
//!
//! `scripts/fuzz` builds this with libFuzzer. The unit tests only damage the samples at random,
//! with a fixed seed. An input that once failed belongs among the tests of its parser.

mod samples;

use std::fs;

use crate::api::Time;
use crate::files::{self, Installed, ManifestSource};
use crate::{catalogue, cluster};

struct Parser {
    name: &'static str,
    parse: fn(&[u8]) -> anyhow::Result<()>,
    /// Valid inputs, from which to start.
    samples: &'static [&'static [u8]],
}

const PARSERS: [Parser; 5] = [
    Parser {
        name: "text",
        parse: pasted_text,
        samples: samples::TEXTS,
    },
    Parser {
        name: "protobuf",
        parse: cluster::decode_in_any_chunks,
        samples: samples::LISTS,
    },
    Parser {
        name: "kubeconfig",
        parse: cluster::connect::merge_and_select,
        samples: samples::KUBECONFIGS,
    },
    Parser {
        name: "catalogue",
        parse: own_catalogue,
        samples: samples::CATALOGUES,
    },
    Parser {
        name: "journal",
        parse: journal,
        samples: samples::JOURNALS,
    },
];

/// As `--from` and `--chart` read it.
fn pasted_text(bytes: &[u8]) -> anyhow::Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    let path = file.path().to_owned();
    let dumped = files::load(std::slice::from_ref(&path), None);
    let mut chart = Installed::new(true);
    files::read_manifests(
        ManifestSource::Chart(&path),
        "--chart",
        &mut |manifest, origin| chart.add(manifest, origin).map(drop),
    )?;
    chart.snapshot(None)?;
    dumped.map(drop)
}

fn own_catalogue(bytes: &[u8]) -> anyhow::Result<()> {
    catalogue::check(&String::from_utf8_lossy(bytes))
}

/// As `--from` and `--leftovers` read it.
fn journal(bytes: &[u8]) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("journal.jsonl");
    fs::write(&path, bytes)?;
    // In 1970 no journal is too old to be read.
    let past = files::read_journals(folder.path(), Time::from_unix(0));
    files::load(&[path], None)?;
    anyhow::ensure!(past.gaps.is_empty(), "the journal is damaged");
    Ok(())
}

/// The parser for which `scripts/fuzz` has named the folder of inputs. The samples are put there.
#[cfg(feature = "fuzz")]
#[expect(clippy::expect_used, reason = "only scripts/fuzz starts the fuzzer")]
static CHOSEN: std::sync::LazyLock<&Parser> = std::sync::LazyLock::new(|| {
    let corpus = std::env::var_os("WHY_STUCK_FUZZ_CORPUS").map(std::path::PathBuf::from);
    let corpus = corpus.expect("WHY_STUCK_FUZZ_CORPUS names a folder");
    let chosen = PARSERS.iter().find(|parser| corpus.ends_with(parser.name));
    let chosen = chosen.expect("the folder has the name of a parser");
    for (number, sample) in chosen.samples.iter().enumerate() {
        fs::write(corpus.join(format!("sample-{number}")), sample).expect("the folder is writable");
    }
    chosen
});

#[cfg(feature = "fuzz")]
libfuzzer_sys::fuzz_target!(
    init: {
        std::sync::LazyLock::force(&CHOSEN);
    },
    |bytes: &[u8]| drop((CHOSEN.parse)(bytes))
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_read_and_damaged_ones_are_read_or_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        for Parser {
            name,
            parse,
            samples,
        } in PARSERS
        {
            let mut refused = 0;
            for sample in samples {
                parse(sample).unwrap_or_else(|error| panic!("{name}: {error:#}"));
                for _ in 0..50 {
                    let mut bytes = sample.to_vec();
                    let [from, to] = [(); 2].map(|()| rng.usize(..bytes.len()));
                    match rng.u8(..3) {
                        0 => bytes[to] = rng.u8(..),
                        1 => bytes.truncate(to),
                        _ => drop(bytes.splice(to..to, sample[from..].iter().copied().take(20))),
                    }
                    refused += usize::from(parse(&bytes).is_err());
                }
            }
            assert!(refused > 0, "{name} takes anything");
        }
    }
}
