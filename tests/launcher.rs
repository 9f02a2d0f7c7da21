//! The harness itself: placements are real, and no rank's failure is lost.

use harness::{Job, on_ranks};
use mpi::traits::*;

#[test]
fn mpi_sees_the_placement() {
    on_ranks(
        [Job::hosts("ABAB"), Job::hosts("ABBA"), Job::hosts("AAB")],
        || {
            let universe = mpi::initialize().unwrap();
            let world = universe.world();
            rma_window::raw::prevent_finalize_hang();
            let placement = std::env::var("HARNESS_PLACEMENT").unwrap().into_bytes();
            let mine = placement[world.rank() as usize];
            let neighbours = placement.iter().filter(|&&host| host == mine).count();
            let host = world.split_shared(0);
            let mut hosts = vec![0; host.size() as usize];
            host.all_gather_into(&mine, &mut hosts[..]);
            assert_eq!(hosts, vec![mine; neighbours]);
        },
    );
}

#[test]
fn one_failing_rank_fails_the_job() {
    let outcome = Job::ranks(3).run_test(|| {
        let rank = mpi::initialize().unwrap().world().rank();
        assert_ne!(rank, 2, "planted failure");
    });
    assert!(!outcome.succeeded());
    outcome.assert_failure(&["planted failure"]);
}
