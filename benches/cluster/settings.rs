use std::env;
use std::path::{self, PathBuf};
use std::str::FromStr;

use crate::support::{ControlPlane, PLUGIN};

pub struct Settings {
    pub scale: f64,
    pub rounds: usize,
    pub binary: PathBuf,
    pause: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        let binary = env::var_os("WHY_STUCK_BENCH_BINARY").unwrap_or(PLUGIN.into());
        Self {
            scale: number("WHY_STUCK_BENCH_SCALE", 1.0),
            rounds: number("WHY_STUCK_BENCH_ROUNDS", 7).max(1),
            binary: path::absolute(binary).unwrap(),
            pause: env::var_os("WHY_STUCK_BENCH_PAUSE").is_some(),
        }
    }

    pub fn pause_on(&self, plane: &ControlPlane) {
        if self.pause {
            eprintln!(
                "KUBECONFIG={} is up; press Enter to go on",
                plane.kubeconfig().display()
            );
            std::io::stdin().read_line(&mut String::new()).unwrap();
        }
    }

    /// Never so few that a tenth of it is none.
    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale) as usize).max(10)
    }
}

fn number<T: FromStr>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |value| {
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}
