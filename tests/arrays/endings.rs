//! Trouble on one rank ends the job, while the others wait for it or compute.

use ga_core::mpi::{self, Threading, topology::Color, traits::Communicator};
use ga_core::prelude::*;
use harness::{Job, on_ranks};

fn job(hosts: &str) -> Job {
    Job::over_ucx(hosts).time_limit(60)
}

fn stay_away() {
    std::thread::sleep(std::time::Duration::from_secs(600));
}

#[test]
fn a_panic_on_any_thread_ends_the_job() {
    let outcome = job("AB").run_test(|| {
        // Removes the harness's panic hook. That hook would end the job even if `ga-core` did not.
        drop(std::panic::take_hook());
        if ga_core::init().unwrap().rank() == 1 {
            std::thread::spawn(|| panic!("out of luck"));
        }
        stay_away();
    });
    outcome.assert_failure(&["out of luck", "ga-rs: rank 1 panicked"]);
}

#[test]
fn a_panic_among_views_ends_the_job_whatever_the_hook() {
    let outcome = job("2").run_test(|| {
        let world = ga_core::init().unwrap();
        drop(std::panic::take_hook());
        let mut a = GlobalArray1::<f64>::zeros(&world, 8).unwrap();
        let _ = a.local_mut(|_| assert_eq!(world.rank(), 0));
    });
    outcome.assert_failure(&["ga-rs: rank 1 panicked in local_mut"]);
}

#[test]
fn a_failing_exit_waits_for_nobody() {
    let outcome = job("3").run_test(|| {
        let world = ga_core::init().unwrap();
        let a = GlobalArray1::<f64>::zeros(&world, 8).unwrap();
        if world.rank() == 2 {
            drop((a, world));
            std::process::exit(3);
        }
        stay_away();
    });
    outcome.assert_failure(&["ga-rs: rank 2 exited with status 3"]);
}

/// If rank 1's reduction could match the end of rank 0's `local` phase, rank 0 could go on to write
/// to the block that rank 1 still views.
#[test]
fn no_other_collective_lets_a_rank_leave_a_phase() {
    let outcome = job("2").run_test(|| {
        let world = ga_core::init().unwrap();
        let a = GlobalArray1::<f64>::zeros(&world, 8).unwrap();
        let _ = a.local(|_| {
            if world.rank() == 1 {
                world.all_reduce([0_u64; 4], |a, _| a).unwrap();
                stay_away();
            }
        });
    });
    outcome.assert_failure(&["mismatched collectives"]);
}

#[test]
fn an_adopted_communicator_has_its_own_arrays() {
    on_ranks([job("AAB")], || {
        let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
        let color = universe.world().rank() % 2;
        let half = (universe.world().split_by_color(Color::with_value(color))).unwrap();
        let group = ga_core::adopt(&half).unwrap();
        assert_eq!(
            (group.rank(), group.size()),
            (half.rank() as usize, half.size() as usize)
        );
        let a = GlobalArray::from_elem(&group, 10, 1 + color).unwrap();
        assert_eq!(a.sum(), Ok(10 + 10 * color));
        drop((half, universe));
        crate::refusals::refused(a.sum(), "has been shut down");
    });
}
