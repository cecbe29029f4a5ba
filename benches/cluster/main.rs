//! Measures the plugin against its goals, and prints a Markdown table. Needs curl and GNU time.
//!
//! `cargo bench --bench cluster [-- PART…]`, where the parts are `sweeps`, `dump`, `chart`,
//! `crowds`, `tenants`, `fleet` and `teardown`; default: all.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `WHY_STUCK_BENCH_SCALE` | multiplies every count; default 1, which is 200 CRDs and 50,000 objects |
//! | `WHY_STUCK_BENCH_ROUNDS` | how many runs each median is taken of; default 7 |
//! | `WHY_STUCK_BENCH_BINARY` | the plugin to measure; default: the one that cargo built |
//! | `WHY_STUCK_BENCH_PAUSE` | if set, `sweeps` and `tenants` keep their cluster up for profiling, until stdin gives a line |

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod chart;
mod crowds;
mod dump;
mod fleet;
mod floor;
mod installs;
mod latency;
mod measure;
mod population;
mod settings;
mod sweeps;
mod table;
mod teardown;
mod tenants;

use settings::Settings;
use table::Table;

type Part = fn(&Settings, &mut Table);

const PARTS: [(&str, Part); 7] = [
    ("sweeps", sweeps::measure),
    ("dump", dump::measure),
    ("chart", chart::measure),
    ("crowds", crowds::measure),
    ("tenants", tenants::measure),
    ("fleet", fleet::measure),
    ("teardown", teardown::measure),
];

fn main() {
    // cargo adds `--bench`.
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    for name in &wanted {
        assert!(
            PARTS.iter().any(|(part, _)| part == name),
            "there is no part named {name}"
        );
    }
    let settings = Settings::from_environment();
    let mut table = Table::default();
    for (name, measure) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|part| part == name) {
            eprintln!("measuring {name}");
            measure(&settings, &mut table);
        }
    }
    let cores = std::thread::available_parallelism().unwrap();
    let (version, Settings { scale, rounds, .. }) = (support::kubernetes_version(), settings);
    println!("{table}\nKubernetes {version}, {cores} cores, scale {scale}, medians of {rounds}.");
}
