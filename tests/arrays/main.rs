//! `ga-core` on real ranks, against plain `ndarray`.

mod accuracy;
mod algorithms;
mod archives;
mod block_tensors;
mod contractions;
mod conveniences;
mod einsum;
mod endings;
mod examples;
mod faults;
mod features;
mod files;
mod hard_systems;
mod local;
mod matrices;
mod one_sided;
mod random;
mod refusals;
mod sharing;
mod solvers;
mod sparse;
mod sparse_files;
mod tensors;
mod threads;
mod with_numpy;

use ga_core::Result;
use ga_core::prelude::*;
use harness::{Job, on_ranks};
use random::Random;

type Case = fn(&Group, &mut Random) -> Result<()>;

/// Each case's name, body and number of rounds. A job takes long to launch, so each job runs every
/// case.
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
    ("views along axes", tensors::views, 30),
    ("axis reductions and reshaping", tensors::reductions, 20),
    (
        "axis reductions of many tiles",
        tensors::large_reductions,
        1,
    ),
    ("copies between groups", tensors::between_groups, 15),
    ("bad axes", tensors::refusals, 1),
    ("contractions of any indices", contractions::any_indices, 40),
    ("contractions of any shapes", contractions::any_shapes, 5),
    (
        "contractions that accumulate",
        contractions::many_accumulated_tiles,
        2,
    ),
    ("bad contractions", contractions::refusals, 1),
    ("einsum of any equations", einsum::any_equations, 30),
    ("einsum, each way to call", einsum::each_way_to_call, 1),
    ("einsum, bad calls", einsum::refusals, 1),
    ("solvers", solvers::small, 1),
    ("bad matrices", solvers::refusals, 1),
    ("systems in awkward units", hard_systems::units, 1),
    (
        "singular and empty factors",
        hard_systems::singular_and_empty,
        1,
    ),
    ("conjugated views", conveniences::conjugates, 4),
    (
        "constructors and chains",
        conveniences::constructors_and_chains,
        1,
    ),
    ("where errors arise", conveniences::origins, 1),
    ("sparse matrices of few entries", sparse::uneven, 1),
    ("sparse products", sparse::products, 15),
    ("scans and packing", sparse::scans, 12),
    ("vectors of many chunks", sparse::many_chunks, 1),
    ("bad sparse matrices and masks", sparse::refusals, 1),
    ("threads", threads::sharing, 1),
    (
        "several arrays and overlapped ghosts",
        threads::one_phase,
        8,
    ),
    ("checkpoints", archives::round_trip, 3),
    ("files", files::round_trip, 6),
    ("atomics, counters and mutexes", sharing::contention, 1),
    ("groups", sharing::groups, 1),
    ("requests", sharing::requests, 1),
    ("drops", sharing::drops, 1),
    ("bad patches", refusals::patches, 1),
    ("bad layouts", refusals::layouts, 1),
    ("ranks that disagree", refusals::disagreements, 1),
];

/// The environment variable `CASE` picks cases by a part of their name. `ROUNDS` multiplies their
/// numbers of rounds.
fn all_cases() {
    let only = std::env::var("CASE").unwrap_or_default();
    let factor = std::env::var("ROUNDS").map_or(1, |text| text.parse().unwrap());
    let world = ga_core::init().unwrap();
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("in {:?}", RUNNING.get());
        hook(panic)
    }));
    assert!(
        CASES.iter().any(|case| case.0.contains(&only)),
        "no case is named {only:?}"
    );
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
    on_ranks([Job::over_ucx("ABAB")], all_cases);
}

#[test]
fn on_the_rma_route() {
    on_ranks([Job::over_rma("AB")], all_cases);
}
