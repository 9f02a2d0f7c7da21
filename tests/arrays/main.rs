//! `ga-core` on real ranks, against plain `ndarray`.

mod algorithms;
mod endings;
mod examples;
mod faults;
mod files;
mod local;
mod matrices;
mod one_sided;
mod random;
mod readme;
mod refusals;
mod sharing;

use ga_core::Result;
use ga_core::prelude::*;
use harness::{Job, on_ranks};
use random::Random;

type Case = fn(&Group, &mut Random) -> Result<()>;

/// A job takes long to launch, so each runs every case: its name, its body and its rounds.
const CASES: &[(&str, Case, usize)] = &[
    ("patches of f64", one_sided::patches::<f64>, 60),
    ("patches of i32", one_sided::patches::<i32>, 20),
    ("lists", one_sided::lists, 20),
    ("periodic patches", one_sided::periodic, 30),
    ("plain data", one_sided::plain_data, 5),
    ("ownership and views", local::blocks, 40),
    ("ghosts", local::ghosts, 60),
    ("printing", local::printing, 15),
    ("element-wise on f64", algorithms::elementwise::<f64>, 40),
    ("element-wise on i32", algorithms::elementwise::<i32>, 15),
    ("reductions", algorithms::reductions, 40),
    ("patches of many tiles", algorithms::many_tiles, 2),
    ("every element type", algorithms::every_type, 1),
    ("extreme values", algorithms::extreme_values, 1),
    ("diagonals", matrices::diagonals, 20),
    ("products", matrices::products, 10),
    ("products of many panels", matrices::many_panels, 2),
    ("files", files::round_trip, 6),
    ("atomics, counters and mutexes", sharing::contention, 1),
    ("groups", sharing::groups, 1),
    ("requests", sharing::requests, 1),
    ("drops", sharing::drops, 1),
    ("bad patches", refusals::patches, 1),
    ("bad layouts", refusals::layouts, 1),
    ("ranks that disagree", refusals::disagreements, 1),
];

/// `CASE` picks cases by a part of their name, and `ROUNDS` multiplies their rounds.
fn all_cases() {
    let only = std::env::var("CASE").unwrap_or_default();
    let factor = std::env::var("ROUNDS").map_or(1, |text| text.parse().unwrap());
    let world = ga_core::init().unwrap();
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("in {:?}", RUNNING.get());
        hook(panic)
    }));
    for &(name, case, rounds) in CASES.iter().filter(|case| case.0.contains(&only)) {
        for round in 0..rounds * factor {
            RUNNING.set((name, round));
            case(&world, &mut Random::new((name, round, world.size()))).unwrap();
        }
    }
}

thread_local!(static RUNNING: std::cell::Cell<(&'static str, usize)> = Default::default());

#[test]
fn on_one_host() {
    on_ranks([1, 3, 7].map(Job::ranks), all_cases);
}

#[test]
fn in_check_mode() {
    on_ranks([Job::ranks(2).env("GA_RS_CHECK", 1)], all_cases);
}

#[test]
fn on_two_hosts() {
    on_ranks([Job::hosts("ABAB")], all_cases);
}

#[test]
fn on_the_rma_route() {
    let job = Job::hosts("AB").with_tcp_windows();
    on_ranks([job.env("GA_RS_ROUTE", "rma")], all_cases);
}
