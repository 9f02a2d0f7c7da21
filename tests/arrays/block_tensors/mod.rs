//! `ga-tensor`, against dense arrays.

mod examples;
mod growth;
mod model;
mod properties;
mod refusals;

use crate::random::Random;
use ga_core::prelude::*;
use harness::{Job, on_ranks};

/// Runs every case. The environment variable `ROUNDS` multiplies the number of rounds.
fn all_cases() {
    let world = ga_core::init().unwrap();
    let factor = std::env::var("ROUNDS").map_or(1, |text| text.parse().unwrap());
    for round in 0..40 * factor {
        let mut random = Random::new((round, world.size()));
        match round % 4 {
            0 => properties::contractions::<Complex64>(&world, &mut random),
            1 => properties::one_tensor(&world, &mut random),
            _ => properties::contractions::<f64>(&world, &mut random),
        }
        .unwrap();
    }
    properties::inferred_structures(&world).unwrap();
    refusals::structures();
    refusals::calls(&world).unwrap();
    refusals::files(&world).unwrap();
}

#[test]
fn on_one_host() {
    on_ranks([1, 3, 7].map(Job::ranks), all_cases);
}

#[test]
fn on_two_hosts() {
    on_ranks([Job::over_ucx("ABAB")], all_cases);
}

#[test]
fn factors_larger_than_the_cache_of_blocks() {
    on_ranks([Job::over_ucx("AB")], || {
        properties::large_factors(&ga_core::init().unwrap()).unwrap()
    });
}
