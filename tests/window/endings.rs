//! Panics, failures and wrong drop orders neither hang nor leave memory in use.

use crate::pmpi::{FAULT, FREED_WINDOWS, record};
use crate::support::{Ring, is_mpich_4_0};
use harness::{Job, on_ranks};
use mpi::ffi::{self, MPI_Comm};
use rma_window::{Assert, Error, Flush, Window};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{sync::mpsc, thread};

/// Rank 0 runs `fault` with the default panic hook, while rank 1 waits for it in a fence.
fn ends_the_job(phrase: &str, fault: impl FnOnce(mpi::environment::Universe, Window<i32>)) {
    let outcome = Job::ranks(2).time_limit(60).run_test(|| {
        drop(std::panic::take_hook());
        let universe = mpi::initialize().unwrap();
        let mut window = Ring::new(universe.world()).allocate(1).unwrap();
        match window.rank() {
            0 => fault(universe, window),
            _ => window.superstep(|_| Ok(())).unwrap(),
        }
    });
    outcome.assert_failure(&[phrase]);
}

#[test]
fn a_panic_that_drops_a_window_ends_the_job() {
    ends_the_job("dropped during a panic", |_universe, _window| {
        panic!("planted")
    });
}

#[test]
fn a_panic_in_an_epoch_ends_the_job_before_its_buffers_are_freed() {
    ends_the_job("a panic left an open epoch", |_universe, mut window| {
        let mut buffer = vec![0];
        let caught = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            window.lock_all::<()>(Assert::NONE, |epoch| {
                epoch.get(&mut buffer, (1, 0))?;
                panic!("planted")
            })
        }));
        unreachable!("{caught:?}");
    });
}

#[test]
fn a_batch_that_cannot_complete_ends_the_job() {
    ends_the_job(
        "cannot be completed: MPI_Win_flush",
        |_universe, mut window| {
            FAULT.set(Some(("MPI_Win_flush", mpi::ffi::MPI_ERR_OTHER)));
            let outcome = window.lock_all(Assert::NONE, |epoch| {
                epoch.batch(Flush::Target(1), |_| Ok(()))
            });
            unreachable!("{outcome:?}");
        },
    );
}

#[test]
fn finalising_under_a_view_of_the_memory_ends_the_job() {
    ends_the_job("finalised while a window was in use", |universe, window| {
        let memory = window.local().unwrap();
        drop(universe);
        unreachable!("{:?}", memory.load(0));
    });
}

#[test]
fn finalising_frees_the_windows_that_are_left() {
    on_ranks([Job::ranks(2), Job::hosts("AB").with_tcp_windows()], || {
        let universe = mpi::initialize().unwrap();
        let ring = Ring::new(universe.world());
        let mut windows = [ring.allocate(1).unwrap(), ring.allocate(1).unwrap()];
        for window in &mut windows {
            window
                .lock_all(Assert::NONE, |epoch| epoch.put(&1, (ring.next, 0)))
                .unwrap();
        }
        let [forgotten, mut late] = windows;
        std::mem::forget(forgotten);
        let ((), calls) = record(|| drop(universe));
        assert_eq!(
            calls
                .iter()
                .filter(|call| call.name == "MPI_Win_free")
                .count(),
            2
        );
        assert!(late.shared_query(0).is_none());
        assert_eq!(late.local().err(), Some(Error::Finalized));
        assert_eq!(late.superstep(|_| Ok(())), Err(Error::Finalized));
        assert_eq!(ring.allocate::<u8>(1).err(), Some(Error::Finalized));
    });
}

type Value = *mut c_void;

extern "C" fn never_copied(
    _: MPI_Comm,
    _: c_int,
    _: Value,
    _: Value,
    _: Value,
    _: *mut c_int,
) -> c_int {
    unreachable!("nothing duplicates MPI_COMM_SELF")
}

/// `MPI_Finalize` calls the newest callback first. So this callback runs after the callback of
/// `rma-window`, which was registered later.
extern "C" fn expect_one_freed(_: MPI_Comm, _: c_int, _: Value, _: Value) -> c_int {
    let freed = FREED_WINDOWS.load(SeqCst);
    assert_eq!(freed, 1, "MPI is ending under a window");
    0
}

#[test]
fn finalising_waits_for_a_drop_on_another_thread() {
    if is_mpich_4_0() {
        return harness::skip("MPICH 4.0 aborts if a thread is in MPI when MPI_Finalize begins");
    }
    on_ranks([Job::ranks(2).time_limit(20)], || {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
        let mut key = 0;
        let null = std::ptr::null_mut();
        // SAFETY: MPI is running, and nothing copies `MPI_COMM_SELF` or reads the attribute.
        unsafe {
            ffi::MPI_Comm_create_keyval(Some(never_copied), Some(expect_one_freed), &mut key, null);
            ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null);
        }
        let (dropping, is_dropping) = mpsc::channel();
        let owner = thread::spawn(move || {
            let ring = Ring::new(mpi::topology::SimpleCommunicator::world());
            let window = ring.allocate::<i32>(1).unwrap();
            // Rank 1 sleeps for two seconds, and rank 0 spends that time waiting inside its drop of
            // the window.
            thread::sleep(Duration::from_secs(2 * ring.me as u64));
            dropping.send(()).unwrap();
            drop(window);
        });
        is_dropping.recv().unwrap();
        thread::sleep(Duration::from_millis(500));
        drop(universe);
        owner.join().unwrap();
    });
}
