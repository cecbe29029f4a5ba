//! Plays `--teardown` and `--fix` in random clusters that change meanwhile, and checks that
//! whatever went was agreed to.
//!
//! A seed fixes a [`world`], a [`command`] line, the [`meddling`] of other people and the order of
//! all events. The [`driver`] runs the program's planner against that world. What a write destroys
//! is decided by the world's own [`behaviour`], which shares no code with the program's model, and
//! is judged by the [`checks`].
//!
//! `WHY_STUCK_WORLD_SEED` is the first seed, and `WHY_STUCK_WORLDS` the number of worlds.

mod behaviour;
mod checks;
mod cloud;
mod command;
mod controller;
mod driver;
mod fields;
mod generator;
mod installation;
mod meddling;
mod naming;
mod program;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::catch_unwind;
use std::thread;

use fastrand::Rng;

const USUAL_WORLDS: u64 = 100;
const FAILURES_TOLD_IN_FULL: usize = 3;

/// What can happen in a world. The checks say nothing unless each of these does happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Milestone {
    Wrote,
    Fixed,
    Refused,
    StoppedOnGrowth,
    AgreedAgain,
    DestroyedData,
    Uninstalled,
    ReplacedAPod,
    HadToSucceed,
    EmptiedTheCloud,
    SparedTheYoung,
    RemovedAnOperator,
    RanHelm,
}

/// In how many of a hundred worlds each must happen: well under what is usual.
const FLOORS: [(Milestone, u64); 13] = [
    (Milestone::Wrote, 25),
    (Milestone::Fixed, 2),
    (Milestone::Refused, 10),
    (Milestone::StoppedOnGrowth, 1),
    (Milestone::AgreedAgain, 1),
    (Milestone::DestroyedData, 3),
    (Milestone::Uninstalled, 2),
    (Milestone::ReplacedAPod, 5),
    (Milestone::HadToSucceed, 2),
    (Milestone::EmptiedTheCloud, 1),
    (Milestone::SparedTheYoung, 1),
    (Milestone::RemovedAnOperator, 2),
    (Milestone::RanHelm, 1),
];

struct Failure {
    broken: String,
    story: Vec<String>,
}

fn percent(rng: &mut Rng, chance: u8) -> bool {
    rng.u8(..100) < chance
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| {
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}

fn play(seed: u64) -> Result<BTreeSet<Milestone>, Failure> {
    let played = catch_unwind(|| {
        let mut rng = Rng::with_seed(seed);
        let mut world = generator::draw(&mut rng);
        let command = command::Command::draw(&mut world, &mut rng);
        driver::run(world, &command, rng)
    });
    played.unwrap_or_else(|_| {
        Err(Failure {
            broken: "it panicked, as told above".to_owned(),
            story: Vec::new(),
        })
    })
}

#[test]
fn the_properties_of_a_write_hold_in_random_worlds() {
    let (first, worlds) = (
        setting("WHY_STUCK_WORLD_SEED", 0),
        setting("WHY_STUCK_WORLDS", USUAL_WORLDS),
    );
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let played: BTreeMap<u64, _> = thread::scope(|scope| {
        let share = |core| {
            (first..first + worlds)
                .skip(core)
                .step_by(cores)
                .map(|seed| (seed, play(seed)))
        };
        let threads: Vec<_> = (0..cores)
            .map(|core| scope.spawn(move || share(core).collect::<Vec<_>>()))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });

    let failures: Vec<_> = played
        .iter()
        .filter_map(|(seed, it)| Some((seed, it.as_ref().err()?)))
        .collect();
    for (number, (seed, Failure { broken, story })) in failures.iter().enumerate() {
        println!("WHY_STUCK_WORLD_SEED={seed} WHY_STUCK_WORLDS=1: {broken}");
        if number < FAILURES_TOLD_IN_FULL {
            println!("    {}\n", story.join("\n    "));
        }
    }
    let count = |milestone| {
        played
            .values()
            .flatten()
            .filter(|reached| reached.contains(&milestone))
            .count() as u64
    };
    println!(
        "of {worlds} worlds: {:?}",
        FLOORS.map(|(milestone, _)| (milestone, count(milestone)))
    );
    assert!(
        failures.is_empty(),
        "{} of {worlds} worlds failed",
        failures.len()
    );
    // A few worlds that are played again to study them need not show everything.
    for (milestone, floor) in FLOORS.into_iter().filter(|_| worlds >= USUAL_WORLDS) {
        assert!(
            count(milestone) * 100 >= floor * worlds,
            "too few worlds got to {milestone:?}"
        );
    }
}
