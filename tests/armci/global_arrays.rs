//! Debian's prebuilt Global Arrays, linked to our library with no recompiling.

use crate::programs::{debian_archive, ours, pass, sources, with_runner};
use harness::{Job, Mpi, compile};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

fn libraries() -> Option<Vec<String>> {
    on(ours())
}

/// The flags that link Debian's Global Arrays to the given ARMCI.
pub fn on(armci: Vec<String>) -> Option<Vec<String>> {
    let scalapack = format!("-lscalapack-{}", Mpi::current().debian_suffix());
    let rest = [&scalapack, "-llapack", "-lblas", "-lgfortran", "-lm"].map(String::from);
    Some([vec![debian_archive("ga")?], armci, rest.into()].concat())
}

/// The program of the cases in `ga/`.
pub fn cases() -> Option<&'static Path> {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let libraries = libraries()?;
    Some(PROGRAM.get_or_init(|| with_runner("ga-cases", sources("ga"), &libraries)))
}

fn all_cases(jobs: impl IntoIterator<Item = Job>) {
    let Some(program) = cases() else { return };
    for job in jobs {
        pass(program, &job, &[]);
    }
}

#[test]
fn one_host() {
    all_cases([1, 2, 3].map(Job::ranks));
}

#[test]
fn eight_ranks_of_which_some_own_nothing() {
    all_cases([Job::ranks(8)]);
}

#[test]
fn two_hosts() {
    all_cases([
        Job::over_ucx("AB"),
        Job::over_ucx("AABB"),
        Job::over_rma("AABB"),
    ]);
}

#[test]
fn awkward_placements() {
    all_cases(["ABAB", "ABBA", "AAAB"].map(Job::over_ucx));
}

#[test]
fn mirrored_array_is_filled_as_a_patch_with_one_domain_per_rank() {
    let Some(program) = cases() else { return };
    let job = Job::ranks(3).env("GA_RS_DOMAINS", "rank");
    pass(program, &job, &["mirrored_array_is_filled_as_a_patch"]);
}

#[test]
fn overrun_by_a_block_cyclic_array_is_refused() {
    let Some(program) = cases() else { return };
    let case = "put_to_a_block_cyclic_array_with_fewer_blocks_than_ranks";
    let outcome = Job::ranks(3).run(program, &[case]);
    outcome.assert_failure(&["ARMCI_PutS: ", "overrun an allocation of rank 2"]);
}

#[test]
fn demo_gets_the_right_result() {
    let Some(libraries) = libraries() else { return };
    let source = vec!["examples/ga_demo.c".into()];
    let demo = compile("ga_demo", [source, libraries].concat());
    let outcome = Job::ranks(2).run(demo, &[]);
    outcome.assert_success();
    outcome.assert_printed(&["1728 tasks on 2 ranks", "The result is right"]);
}
