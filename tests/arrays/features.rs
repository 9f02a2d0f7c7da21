//! The same cases, with `ga-core` built for threads and ScaLAPACK.

use ga_core::prelude::*;
use harness::{Job, on_ranks, root, run_tool, scratch};
use std::{env, process::Command};

const WITH_FEATURES: &str = "TEST_WITH_FEATURES";

pub fn with_scalapack() -> bool {
    env::var_os(WITH_FEATURES).is_some()
}

/// No rank's peak may grow by a whole matrix, and threads must take part.
fn use_them() -> ga_core::Result<()> {
    const N: usize = 2400;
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
    let (before, b) = (peak(), GlobalArray::from_elem(&world, N, 2.0 * N as f64)?);
    a.shift_diag(N as f64)?;
    assert!((a.solve(&b)?.sum()? - N as f64).abs() < 1e-8);
    assert!(
        peak() - before < N * N * size_of::<f64>(),
        "it grew by {}",
        peak() - before
    );

    let (main, mut long) = (
        std::thread::current().id(),
        GlobalArray1::<i32>::zeros(&world, 1 << 20)?,
    );
    long.par_mapv_inplace(|_| (std::thread::current().id() != main).into())?;
    assert_eq!(long.sum()?, 1 << 20);
    Ok(())
}

#[test]
#[ignore = "builds everything again"]
fn with_rayon_and_scalapack() {
    if with_scalapack() {
        return on_ranks([Job::hosts("ABCDEF")], || use_them().unwrap());
    }
    let output = run_tool(
        Command::new(env!("CARGO"))
            .current_dir(root())
            .args(["test", "--locked", "--test", "arrays", "--target-dir"])
            .arg(scratch().ancestors().nth(3).unwrap())
            .args([
                "--release",
                "--features",
                "ga-core/rayon,ga-core/scalapack",
                "--",
            ])
            .args([
                "--include-ignored",
                "--test-threads=1",
                "features::",
                "on_one_host",
                "on_two_hosts",
            ])
            .args(["large_solvers", "level_4"])
            .envs([(WITH_FEATURES, "1"), ("RAYON_NUM_THREADS", "3")]),
    );
    assert!(output.contains("5 passed"), "{output}");
}

#[test]
#[ignore = "slow"]
fn large_solvers() {
    on_ranks(
        [
            Job::ranks(1),
            Job::ranks(3),
            Job::hosts("AABB"),
            Job::ranks(7),
        ],
        || {
            crate::solvers::large(
                &ga_core::init().unwrap(),
                &mut crate::random::Random::new(env::var("HARNESS_PLACEMENT").ok()),
            )
            .unwrap()
        },
    );
}
