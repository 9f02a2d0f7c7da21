//! What the features `scalapack` and `rayon` add. `cargo test --workspace --all-features` has both.

use crate::random::Random;
use crate::solvers;
use ga_core::prelude::*;
use harness::{Job, on_ranks};

pub fn with_scalapack() -> bool {
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .contains("libscalapack")
}

/// Checks both features. A solve must not raise any rank's peak memory by a whole matrix, and a
/// parallel map must run on other threads.
fn use_them() -> ga_core::Result<()> {
    // Each of the six ranks owns a sixth of the matrix. A rank needs about four times that share,
    // and 16 MB for the buffers of MPI and BLAS.
    const N: usize = 3600;
    let world = ga_core::init()?;
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        1024 * line
            .unwrap()
            .trim_end_matches("kB")
            .trim()
            .parse::<usize>()
            .unwrap()
    };
    let mut a = GlobalArray::from_elem(&world, Layout::new((N, N)).block_cyclic((64, 64)), 1.0)?;
    let before = peak();
    let b = GlobalArray::from_elem(&world, N, 2.0 * N as f64)?;
    a.shift_diag(N as f64)?;
    assert!((a.solve(&b)?.sum()? - N as f64).abs() < 1e-8);
    let growth = peak() - before;
    println!("the peak grew by {growth} bytes");
    assert!(growth < N * N * size_of::<f64>());

    let main = std::thread::current().id();
    let mut long = GlobalArray1::<i32>::zeros(&world, 1 << 20)?;
    long.par_mapv_inplace(|_| (std::thread::current().id() != main).into())?;
    assert_eq!(long.sum()?, 1 << 20);
    Ok(())
}

#[test]
#[ignore = "slow"]
fn no_rank_holds_a_whole_matrix_and_threads_take_part() {
    if !with_scalapack() {
        return harness::skip("ga-core was built without its features");
    }
    on_ranks(
        [Job::over_ucx("ABCDEF")
            .env("RAYON_NUM_THREADS", 3)
            .time_limit(600)],
        || use_them().unwrap(),
    );
}

fn solve_from(least: usize, choices: usize) {
    let world = ga_core::init().unwrap();
    // In a job of five ranks, rank 1 is left out of the group. So the group's four members are not
    // simply the first four ranks of the world.
    let group = world
        .split(usize::from(world.size() == 5 && world.rank() == 1))
        .unwrap();
    let mut random = Random::new(world.size());
    let sizes = [(); 2].map(|()| least + random.below(choices));
    if group.size() > 1 || world.size() == 1 {
        solvers::large(&group, &mut random, sizes).unwrap()
    }
}

#[test]
fn solvers_of_several_blocks() {
    if !with_scalapack() {
        return harness::skip("ga-core was built without its features");
    }
    on_ranks([Job::over_ucx("AAB")], || solve_from(65, 3));
}

#[test]
#[ignore = "slow"]
fn large_solvers() {
    let jobs = ["1", "2", "3", "AABBB", "7"].map(Job::over_ucx);
    on_ranks(jobs, || solve_from(65, 200));
}
