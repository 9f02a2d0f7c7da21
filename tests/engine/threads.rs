//! Threads of one rank that race each other: a transfer against the end, and two groups' collectives.

use crate::support::{at, next, start_mpi, zeroed};
use ga_core::GlobalArray;
use harness::{Job, on_ranks};
use rma_engine::{Allocation, Error, Handle, Op, Result, Rmw, Runtime, Shape};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

const WORDS: usize = 8192;

/// Reads the next rank's words into `buffer`, and returns how many it read.
type Read = fn(&Allocation, &mut [i64]) -> Result<usize>;

fn get(memory: &Allocation, buffer: &mut [i64], handle: Option<&mut Handle>) -> Result<usize> {
    let from = at(memory, next(memory.group()), 0);
    let local = buffer.as_mut_ptr().cast();
    let shape = Shape::bytes(WORDS * 8);
    // SAFETY: the buffer has that size, and outlives the runtime.
    unsafe { (from.runtime).transfer(Op::Get, local, from.rank, from.address, shape, handle) }
        .map(|()| WORDS)
}

const READS: [Read; 3] = [
    |memory, buffer| get(memory, buffer, None),
    |memory, buffer| {
        let mut handle = Handle::default();
        get(memory, buffer, Some(&mut handle))?;
        memory.group().runtime().wait(handle).map(|()| WORDS)
    },
    |memory, buffer| {
        let word = at(memory, next(memory.group()), 0);
        // SAFETY: no test borrows global memory.
        buffer[0] =
            unsafe { (word.runtime).read_modify_write(Rmw::FetchAdd(0), word.rank, word.address) }?;
        Ok(1)
    },
];

/// Calls `end` while other threads read. Each thread reads until it gets `Error::Stopped`, and then
/// clears its buffer. Returns the buffers, in which a late write would show.
fn race(runtime: &Runtime, end: impl FnOnce()) -> [Vec<i64>; 3] {
    let world = runtime.world();
    let memory = zeroed(&world, WORDS * 8);
    at(&memory, world.member(), 0).put(&[7_i64; WORDS]);
    world.sync().unwrap();
    let started = Barrier::new(READS.len() + 1);
    let read_until_stopped = |read: Read| {
        let mut buffer = vec![0; WORDS];
        started.wait();
        loop {
            let outcome = read(&memory, &mut buffer);
            if let Ok(words) = outcome {
                let right = buffer[..words].iter().all(|&word| word == 7);
                assert!(right, "a read returned Ok without its data");
            }
            buffer.fill(0);
            if let Err(error) = outcome {
                assert_eq!(error, Error::Stopped);
                return buffer;
            }
        }
    };
    thread::scope(|scope| {
        let readers = READS.map(|read| scope.spawn(move || read_until_stopped(read)));
        started.wait();
        thread::sleep(Duration::from_millis(10));
        end();
        readers.map(|reader| reader.join().unwrap())
    })
}

fn assert_untouched(buffers: &[Vec<i64>]) {
    let untouched = buffers.iter().flatten().all(|&word| word == 0);
    assert!(untouched, "a buffer was written after its call had failed");
}

#[test]
fn a_transfer_that_races_shutdown_completes_or_is_refused() {
    on_ranks([Job::over_ucx("AB"), Job::over_rma("AB")], || {
        let mpi = start_mpi();
        let rounds = (0..10).flat_map(|_| {
            let runtime = Runtime::start(&mpi.world()).unwrap();
            race(&runtime, || runtime.shutdown().unwrap())
        });
        let buffers: Vec<_> = rounds.collect();
        drop(mpi);
        assert_untouched(&buffers);
    });
}

#[test]
fn a_transfer_that_races_mpi_finalize_completes_or_is_refused() {
    let jobs = [Job::over_mpi("AB"), Job::over_ucx("ABAB")];
    on_ranks(jobs, || {
        let mpi = start_mpi();
        let runtime = Runtime::start(&mpi.world()).unwrap();
        assert_untouched(&race(&runtime, || drop(mpi)));
    });
}

/// Runs `work` on two splits of the world at once, with a different weight for each.
fn on_two_splits(work: fn(&ga_core::Group, i64)) {
    let world = ga_core::init().unwrap();
    let splits = [1, 1000].map(|weight| (world.split(0).unwrap(), weight));
    thread::scope(|scope| {
        for (index, (group, weight)) in splits.iter().enumerate() {
            scope.spawn(move || {
                // Neighbouring ranks begin with different groups.
                let late = (group.rank() + index) % 2;
                thread::sleep(Duration::from_millis(30 * late as u64));
                work(group, *weight);
            });
        }
    });
}

fn jobs() -> [Job; 3] {
    [Job::ranks(3), Job::over_ucx("AAB"), Job::over_rma("AB")]
}

#[test]
fn two_splits_of_the_same_ranks_sum_at_once() {
    on_ranks(jobs(), || {
        on_two_splits(|group, weight| {
            let total = weight * group.size() as i64;
            for len in [1, 100, 5000, 150_000].repeat(3) {
                assert_eq!(group.sum(weight).unwrap(), total);
                let mut values = vec![weight; len];
                group.all_reduce_slice(&mut values, |a, b| a + b).unwrap();
                assert!(values.iter().all(|&value| value == total), "{len} values");
            }
        })
    });
}

#[test]
fn two_splits_of_the_same_ranks_allocate_and_free_at_once() {
    on_ranks(jobs(), || {
        on_two_splits(|group, weight| {
            let mut kept = Vec::new();
            for round in 0..12 {
                let len = 10 << (round * 7 % 18);
                let array = GlobalArray::from_shape_fn(group, len, |_| weight).unwrap();
                kept.push((array, len as i64 * weight));
                for (array, total) in &kept {
                    assert_eq!(array.sum().unwrap(), *total);
                }
                if round % 3 != 0 {
                    kept.swap_remove(0);
                }
            }
        })
    });
}

#[test]
fn a_late_thread_keeps_its_large_message_while_another_sends_many() {
    on_ranks([Job::ranks(2)], || {
        let world = ga_core::init().unwrap();
        let late = world.split(0).unwrap();
        let busy = world.split(0).unwrap();
        let spread = |group: &ga_core::Group, value: i64| {
            let mut values = [value * (1 - group.rank() as i64); 200];
            group.all_reduce_slice(&mut values, |a, b| a + b).unwrap();
            assert_eq!(values, [value; 200]);
        };
        thread::scope(|scope| {
            if world.rank() == 0 {
                scope.spawn(|| spread(&late, -1));
            }
            // Runs more collectives than the 32,768 tags that every MPI must have.
            (0..34_000).for_each(|value| spread(&busy, value));
        });
        if world.rank() == 1 {
            spread(&late, -1);
        }
    });
}

#[test]
fn transfers_go_on_while_a_free_closes_and_trims_their_window() {
    on_ranks(
        [
            Job::over_rma("AB"),
            Job::over_ucx("AB").env("GA_RS_BULK", "rdma"),
        ],
        || {
            crate::support::with_runtime(|runtime| {
                let world = runtime.world();
                runtime.limit_warm_memory(0);
                let memory = zeroed(&world, WORDS * 8);
                let done = AtomicBool::new(false);
                at(&memory, world.member(), 0).put(&[7_i64; WORDS]);
                world.sync().unwrap();
                thread::scope(|scope| {
                    scope.spawn(|| {
                        while !done.load(Relaxed) {
                            assert_eq!(at(&memory, next(&world), 0).get::<i64>(WORDS), [7; WORDS]);
                        }
                    });
                    (0..10).for_each(|_| world.allocate(1 << 20).unwrap().free().unwrap());
                    done.store(true, Relaxed);
                });
                world.sync().unwrap();
            })
        },
    );
}
