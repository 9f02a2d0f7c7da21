//! What really reaches MPI: how many messages and windows there are, and what becomes of damaged
//! messages.

use crate::spy::{DAMAGE_AT, FOREIGN, LIVE_WINDOWS, WATCHED, messages_of};
use crate::support::{at, next, start_mpi, with_runtime, zeroed};
use harness::{Job, on_ranks};
use rma_engine::{IoVector, Level, Op, Rank, Route, Runtime, Scale, Shape};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

/// Rank 1 does the work. Rank 1 is not its node's leader, so no replies to other ranks are among
/// the messages counted.
#[test]
fn patches_fences_and_mutexes_cost_few_messages() {
    on_ranks([Job::over_mpi("AABC")], || {
        with_runtime(|runtime| {
            let world = runtime.world();
            let memory = zeroed(&world, 1 << 20);
            let set = world.mutexes(1).unwrap();
            let me = runtime.rank().0;
            let second = at(&memory, 2, 0);
            if me == 2 {
                set.lock(Rank(3), 0).unwrap();
            }
            world.sync().unwrap();
            if me == 1 {
                let mut data = vec![1.0_f64; 3000];
                let local = data.as_mut_ptr().cast::<u8>();
                let op = Op::Accumulate(Scale::F64(2.0));
                let levels = [
                    Level {
                        count: 100,
                        local: 24,
                        remote: 64,
                    },
                    Level {
                        count: 10,
                        local: 2400,
                        remote: 9000,
                    },
                ];
                let (locals, remotes): (Vec<_>, Vec<_>) = (0..3000)
                    .map(|index| (local as usize + index * 8, second.address + index * 72))
                    .unzip();
                // SAFETY: both calls block, and stay within `data`.
                let sent = messages_of(|| unsafe {
                    runtime
                        .transfer(
                            op,
                            local,
                            second.rank,
                            second.address,
                            Shape {
                                row: 24,
                                levels: &levels,
                            },
                            None,
                        )
                        .unwrap();
                    runtime
                        .transfer_vectors(
                            op,
                            second.rank,
                            &[IoVector {
                                bytes: 8,
                                local: &locals,
                                remote: &remotes,
                            }],
                            None,
                        )
                        .unwrap();
                });
                assert_eq!(sent.len(), 2);
                assert_eq!(messages_of(|| runtime.fence(Rank(3)).unwrap()), []);
                assert!(matches!(
                    messages_of(|| runtime.fence_all().unwrap())[..],
                    [(2, _)]
                ));
                assert_eq!(messages_of(|| runtime.fence_all().unwrap()), []);
                // However long the wait, a lock sends at most three messages. They take a ticket,
                // leave the waiter's name in the ticket's slot, and clear the slot.
                assert!(messages_of(|| set.lock(Rank(3), 0).unwrap()).len() <= 3);
            } else if me == 2 {
                while second.word() == 0 {}
                std::thread::sleep(std::time::Duration::from_millis(300));
                set.unlock(Rank(3), 0).unwrap();
            }
            world.sync().unwrap();
        });
    });
}

#[test]
fn a_burst_shares_messages_and_lands_with_no_further_call() {
    on_ranks([Job::over_mpi("AB"), Job::over_mpi("AAB")], || {
        with_runtime(|runtime| {
            let world = runtime.world();
            let memory = zeroed(&world, 8);
            let last = world.size() - 1;
            let cell = at(&memory, last, 0);
            cell.word();
            world.sync().unwrap();
            // The sender is its node's leader in the first job, and is not the leader in the second
            // job.
            if world.member() == last - 1 {
                let sent = messages_of(|| (0..1000).for_each(|_| cell.add(&[1_i64])));
                assert!(sent.len() < 500, "{} messages", sent.len());
                // SAFETY: the word is this rank's own.
                let own = unsafe { AtomicI64::from_ptr(memory.address(last - 1) as *mut i64) };
                while own.load(SeqCst) == 0 {
                    std::thread::yield_now();
                }
            } else if world.member() == last {
                while cell.word() != 1000 {}
                at(&memory, last - 1, 0).add(&[1_i64]);
            }
            world.sync().unwrap();
        });
    });
}

fn count_collectives(runtime: &Runtime) {
    let world = runtime.world();
    let hosts = runtime.size();
    world.allocate(8).unwrap().free().unwrap();
    at(&zeroed(&world, 8), next(&world), 0).put(&[1_i64]);
    world.sync().unwrap();
    let counts = [
        messages_of(|| world.sync().unwrap()).len(),
        messages_of(|| world.all_reduce(&mut [1_u64], u64::max).unwrap()).len(),
        messages_of(|| world.broadcast(0, &mut [1_u64]).unwrap()).len(),
        messages_of(|| world.allocate(8).unwrap().into_raw()).len(),
    ];
    assert!(
        counts
            .iter()
            .all(|&count| count <= hosts.next_power_of_two().ilog2() as usize),
        "{counts:?}"
    );
    let mut totals = counts;
    world.all_reduce(&mut totals, |a, b| a + b).unwrap();
    if runtime.rank() == Rank(0) {
        println!(
            "{hosts} hosts: sync, reduce, broadcast, allocate send {counts:?} from rank 0, {totals:?} in all"
        );
    }
}

#[test]
fn collectives_send_a_logarithmic_number_of_messages() {
    on_ranks([Job::over_mpi("ABCDE")], || with_runtime(count_collectives));
}

#[test]
#[ignore = "long"]
fn collectives_send_a_logarithmic_number_of_messages_up_to_sixteen_hosts() {
    for hosts in [2, 3, 4, 8, 16] {
        let outcome = Job::over_mpi(&"ABCDEFGHIJKLMNOP"[..hosts])
            .run_test(|| with_runtime(count_collectives));
        outcome
            .assert_success()
            .output
            .lines()
            .filter(|line| line.contains("hosts:"))
            .for_each(|line| println!("{line}"));
    }
}

#[test]
fn windows_are_few_and_one_host_has_none() {
    on_ranks([Job::ranks(4), Job::over_rma("AABB")], || {
        with_runtime(|runtime| {
            let world = runtime.world();
            let arrays: Vec<_> = (0..200).map(|_| world.allocate(100_000).unwrap()).collect();
            let most = if runtime.route(Rank(3 - runtime.rank().0)) == Ok(Route::Rma) {
                5
            } else {
                0
            };
            assert!(LIVE_WINDOWS.load(SeqCst) <= most);
            // Each order of the ranks counts as a different group, and gets windows of its own.
            for order in 0..24 {
                let mut left = world.ranks().to_vec();
                let ranks = [order % 4, order / 4 % 3, order / 12, 0].map(|pick| left.remove(pick));
                let group = runtime.group(ranks).unwrap();
                let memory = zeroed(&group, 8);
                at(&memory, next(&group), 0).add(&[order as i64]);
                assert_eq!(at(&memory, next(&group), 0).word(), order as i64);
                memory.free().unwrap();
            }
            assert!(LIVE_WINDOWS.load(SeqCst) <= most * 4);
            drop(arrays);
        });
        assert_eq!(LIVE_WINDOWS.load(SeqCst), 0);
    });
}

#[test]
fn a_damaged_request_ends_the_job_and_writes_nothing() {
    // The damaged bytes are the request's opcode, its target rank, and a high byte of the second of
    // its two offsets.
    for (byte, cause) in [
        (8, "unknown opcode 127"),
        (12, "rank 127, is not on this host"),
        (66, "outside every allocation"),
    ] {
        let outcome = Job::over_mpi("AB").env("DAMAGE_AT", byte).run_test(|| {
            with_runtime(|runtime| {
                let memory = zeroed(&runtime.world(), 64);
                let value = 5_i64;
                let local = &[&raw const value as usize; 2];
                let remote = &[memory.address(1), memory.address(1) + 8];
                if runtime.rank() == Rank(1) {
                    WATCHED.store(remote[0], SeqCst);
                }
                runtime.world().sync().unwrap();
                if runtime.rank() == Rank(0) {
                    DAMAGE_AT.store(std::env::var("DAMAGE_AT").unwrap().parse().unwrap(), SeqCst);
                    // SAFETY: the call blocks.
                    unsafe {
                        runtime.transfer_vectors(
                            Op::Put,
                            Rank(1),
                            &[IoVector {
                                bytes: 8,
                                local,
                                remote,
                            }],
                            None,
                        )
                    }
                    .unwrap();
                }
                runtime.world().sync().unwrap();
            });
        });
        outcome.assert_failure(&["bad request from rank 0", cause, "the watched word holds 0"]);
    }
}

#[test]
fn hosts_of_another_byte_order_are_refused() {
    on_ranks([Job::over_mpi("AB")], || {
        let mpi = start_mpi();
        FOREIGN.store(mpi::traits::Communicator::rank(&mpi.world()) == 1, SeqCst);
        let message = Runtime::start(&mpi.world()).unwrap_err().to_string();
        assert!(
            message.contains("rank 1 is big-endian") && message.contains("rank 0 is little-endian"),
            "{message}"
        );
    });
}

#[test]
fn ranks_that_cannot_share_memory_use_mpi_and_say_so_once() {
    let outcome = Job::over_mpi("3").env("NO_MEMFD", 1).run_test(|| {
        let mpi = start_mpi();
        let runtime = Runtime::start(&mpi.world()).unwrap();
        assert_eq!(
            (
                runtime.route(Rank(next(&runtime.world()) as u32)),
                runtime.domain_size()
            ),
            (Ok(Route::Served), 1)
        );
        crate::atomics::sums_and_fetch_adds(&runtime);
        crate::model::large_then_small(&runtime);
    });
    assert_eq!(
        outcome
            .assert_success()
            .output
            .matches("cannot share memory (memfd_create")
            .count(),
        1
    );
}
