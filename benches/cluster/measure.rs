//! Runs commands, and takes their time and memory.

use std::ffi::OsString;
use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::settings::Settings;
use crate::support::{ControlPlane, Run};

/// A command, and how to tell that it did its work: a quick wrong answer is worth nothing.
pub struct Job {
    pub words: Vec<OsString>,
    pub exit: i32,
    pub mentions: &'static str,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub processor_seconds: f64,
    pub megabytes: f64,
    pub lines: usize,
}

impl Job {
    /// A question whose answer is that something is stuck, held by `finalizer`.
    pub fn plugin(settings: &Settings, arguments: &str, finalizer: &'static str) -> Self {
        let arguments = shlex::split(arguments)
            .unwrap()
            .into_iter()
            .map(OsString::from);
        Self {
            words: [settings.binary.clone().into()]
                .into_iter()
                .chain(arguments)
                .collect(),
            exit: 1,
            mentions: finalizer,
        }
    }

    /// `time` is GNU time, with the environment that the job is to have.
    pub fn run(&self, mut time: Command) -> Cost {
        let usage = tempfile::NamedTempFile::new().unwrap();
        time.args(["--quiet", "--format=%M %U %S", "--output"])
            .arg(usage.path())
            .args(&self.words)
            .stdin(Stdio::null());
        let started = Instant::now();
        let run = Run::of(&mut time);
        let seconds = started.elapsed().as_secs_f64();
        let run = run.exits(self.exit);
        assert!(
            run.stdout.contains(self.mentions),
            "expected a mention of {}: {run}",
            self.mentions
        );
        let measured = fs::read_to_string(usage.path()).unwrap();
        let figures: Vec<f64> = measured
            .split_whitespace()
            .map(|figure| figure.parse().unwrap())
            .collect();
        let [kibibytes, user, system] = figures[..] else {
            panic!("GNU time wrote {measured}")
        };
        Cost {
            seconds,
            processor_seconds: user + system,
            megabytes: kibibytes * 1024.0 / 1e6,
            lines: run.stdout.lines().count(),
        }
    }

    /// Also counts its requests, as the API server logged them.
    pub fn run_counted(&self, plane: &ControlPlane) -> (Cost, usize) {
        let user = plane.plugin_with_token();
        (self.run(user.program("time")), user.requests().len())
    }
}

/// Runs the jobs in turn, round after round, so that a change in the machine's load meets them all
/// alike. Gives each one's median time and highest memory, after a round that only warms caches.
pub fn interleaved<const N: usize>(
    rounds: usize,
    jobs: [&Job; N],
    time: impl Fn() -> Command,
) -> [Cost; N] {
    let costs: Vec<[Cost; N]> = (0..=rounds)
        .map(|_| jobs.map(|job| job.run(time())))
        .collect();
    std::array::from_fn(|job| {
        let mut costs: Vec<Cost> = costs[1..].iter().map(|round| round[job]).collect();
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Cost {
            megabytes: costs.iter().map(|cost| cost.megabytes).fold(0.0, f64::max),
            ..costs[costs.len() / 2]
        }
    })
}
