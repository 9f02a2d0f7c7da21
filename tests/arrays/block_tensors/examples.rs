//! The coupled-cluster examples, against PySCF's energies.

#![expect(
    clippy::duplicate_mod,
    reason = "each example declares the module that they share"
)]

#[path = "../../../ga-tensor/examples/ccsd.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod ccsd;
#[path = "../../../ga-tensor/examples/spin_orbitals.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod spin_orbitals;

use ga_core::Result;
use harness::{Job, on_ranks, root};
use std::path::Path;

/// Runs `example` on `file`, and checks that its energy agrees with PySCF's. `integrals.py` wrote
/// the files, for water in the 6-31G basis.
fn agrees(jobs: &[&str], example: fn(&Path) -> Result<f64>, file: &str) {
    let jobs = jobs
        .iter()
        .map(|placement| Job::over_ucx(placement).time_limit(600));
    on_ranks(jobs, || {
        let error = example(&root().join("tests/arrays/data").join(file)).unwrap();
        assert!(error < 1e-8, "the energies are {error:e} from PySCF's");
    });
}

#[test]
fn closed_shell() {
    agrees(&["1", "AB"], ccsd::run, "water-6-31g.npz");
}

#[test]
fn with_a_point_group() {
    agrees(&["2"], ccsd::run, "water-6-31g-c2v.npz");
}

#[test]
#[ignore = "slow"]
fn closed_shell_on_more_ranks() {
    agrees(&["2", "3", "7"], ccsd::run, "water-6-31g.npz");
}

#[test]
#[ignore = "slow"]
fn with_a_point_group_on_more_ranks() {
    agrees(&["1", "7", "AAB"], ccsd::run, "water-6-31g-c2v.npz");
}

#[test]
#[ignore = "slow"]
fn in_spin_orbitals_on_more_ranks() {
    agrees(
        &["1", "7", "AAB"],
        spin_orbitals::run,
        "water-cation-6-31g.npz",
    );
}

#[test]
fn in_spin_orbitals() {
    agrees(&["2"], spin_orbitals::run, "water-cation-6-31g.npz");
}
