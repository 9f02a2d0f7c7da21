//! The crate's examples, which check their own answers.

#[path = "../../ga-core/examples/cg.rs"]
mod cg;
#[path = "../../ga-core/examples/fock.rs"]
mod fock;
#[path = "../../ga-core/examples/hartree_fock.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod hartree_fock;
#[path = "../../ga-core/examples/heat.rs"]
mod heat;
#[path = "../../ga-core/examples/poisson.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod poisson;
#[path = "../../ga-core/examples/restart.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod restart;

use crate::files::{FOLDER, new_folder, shared_folder};
use harness::{Job, on_ranks, root, run_tool, scratch};
use std::process::Command;

#[test]
fn run_and_restart_on_other_rank_counts() {
    let folder = new_folder("examples");
    for (run, placement) in ["3", "AB", "1"].into_iter().enumerate() {
        let job = Job::over_ucx(placement).env(FOLDER, folder.display());
        let outcome = job.run_test(|| {
            (heat::main()
                .and_then(|()| fock::main())
                .and_then(|()| cg::main()))
            .unwrap();
            restart::run(&shared_folder().join("state.npy")).unwrap();
            hartree_fock::run(&root().join("tests/arrays/data/water-sto-3g.npz")).unwrap();
            poisson::run(&shared_folder().join("state.npz")).unwrap();
        });
        let resumed = format!(
            "steps {} to {} on {} ranks",
            10 * run,
            10 * run + 10,
            job.size()
        );
        (outcome.assert_success()).assert_printed(&["heat: ", "fock: ", "cg: ", &resumed]);
        let poisson = [
            "poisson: steps 0 to 40",
            "poisson: steps 40 to 80",
            "converged",
        ][run];
        outcome.assert_printed(&["hartree_fock: -74.963", "mp2: -0.035", poisson]);
    }
}

#[test]
#[ignore = "installs PySCF from PyPI"]
fn hartree_fock_and_mp2_agree_with_pyscf() {
    let folder = new_folder("pyscf");
    let environment = scratch().join("pyscf");
    let integrals = folder.join("water.npz");
    if std::env::var_os(FOLDER).is_none() {
        run_tool(
            Command::new("python3")
                .args(["-m", "venv"])
                .arg(&environment),
        );
        let python = || Command::new(environment.join("bin/python"));
        run_tool(python().args(["-m", "pip", "install", "--quiet", "pyscf"]));
        run_tool(
            python()
                .arg(root().join("ga-core/examples/water.py"))
                .arg("cc-pvdz")
                .arg(&integrals),
        );
    }
    let jobs = [Job::ranks(1), Job::ranks(3), Job::over_ucx("AABB")];
    on_ranks(jobs.map(|job| job.env(FOLDER, folder.display())), || {
        hartree_fock::run(&integrals).unwrap()
    });
}
