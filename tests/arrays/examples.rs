//! The crate's examples, which check their own answers.

#[path = "../../ga-core/examples/cg.rs"]
mod cg;
#[path = "../../ga-core/examples/fock.rs"]
mod fock;
#[path = "../../ga-core/examples/heat.rs"]
mod heat;
#[path = "../../ga-core/examples/restart.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod restart;

use crate::files::{FOLDER, new_folder, shared_folder};
use harness::Job;

#[test]
fn run_and_restart_on_other_rank_counts() {
    let folder = new_folder("examples");
    for (run, placement) in ["3", "AB", "1"].into_iter().enumerate() {
        let job = Job::hosts(placement).env(FOLDER, folder.display());
        let outcome = job.run_test(|| {
            (heat::main()
                .and_then(|()| fock::main())
                .and_then(|()| cg::main()))
            .unwrap();
            restart::run(&shared_folder().join("state.npy")).unwrap();
        });
        let resumed = format!(
            "steps {} to {} on {} ranks",
            10 * run,
            10 * run + 10,
            job.size()
        );
        (outcome.assert_success()).assert_printed(&["heat: ", "fock: ", "cg: ", &resumed]);
    }
}
