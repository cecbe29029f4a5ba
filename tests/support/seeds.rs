//! What the seeded generators share.

use std::str::FromStr;

use fastrand::Rng;

/// A number from the environment.
pub fn setting<T: FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |value| {
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}

pub fn percent(rng: &mut Rng, chance: u8) -> bool {
    rng.u8(..100) < chance
}

pub fn weighted<T: Copy>(rng: &mut Rng, choices: &[(usize, T)]) -> T {
    let tickets: Vec<T> = choices
        .iter()
        .flat_map(|&(weight, choice)| vec![choice; weight])
        .collect();
    tickets[rng.usize(..tickets.len())]
}
