//! The engine on a real verbs device, with default settings. `make test-rdma` runs these.

use crate::support::{At, at, start_mpi, with_runtime, zeroed};
use harness::{Job, on_ranks};
use rma_engine::{Handle, Op, Rmw, Runtime, Shape};
use std::sync::atomic::{AtomicI64, Ordering};

/// How many packets and how many messages the device has received. An RDMA transfer adds to the
/// packets, but not to the messages.
fn counters() -> [u64; 2] {
    ["rcvd_pkts", "rdma_recvs"].map(|name| {
        let path = format!("/sys/class/infiniband/rxe0/ports/1/hw_counters/{name}");
        // Linux caches a counter's value for 10 ms, so wait for a fresh value.
        std::thread::sleep(std::time::Duration::from_millis(30));
        std::fs::read_to_string(path)
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    })
}

/// Repeats `transfer`, and panics unless the device carried the transfers by RDMA. The other ranks
/// must send nothing meanwhile.
#[track_caller]
fn assert_rdma(transfer: impl Fn()) {
    const TIMES: u64 = 50;
    let [packets, messages] = counters();
    (0..TIMES).for_each(|_| transfer());
    let [packets_after, messages_after] = counters();
    let packets = packets_after - packets;
    let messages = messages_after - messages;
    assert!(
        packets >= TIMES && messages < TIMES / 5,
        "{packets} packets, {messages} messages"
    );
}

/// Makes sure that this rank has the RDMA key of the region at `place`. The first transfer asks for
/// the key, and the fence waits for the answer.
fn fetch_key(place: At) {
    place.word();
    place.runtime.fence(place.rank).unwrap();
}

#[test]
#[ignore = "needs QEMU"]
fn every_case_passes() {
    let two_servers = Job::over_verbs("AAB").env("GA_RS_SERVERS", "rank");
    on_ranks([Job::over_verbs("AB"), two_servers], crate::all_cases);
}

#[test]
#[ignore = "needs QEMU"]
fn gets_and_large_puts_go_by_rdma_in_order_and_never_to_freed_pages() {
    on_ranks([Job::over_verbs("ABB")], || {
        with_runtime(|runtime| {
            let plan = runtime.setup().route_reason;
            assert!(plan.starts_with("over UCX, with RDMA"), "{plan}");
            order_between_rdma_and_messages(runtime);
            freed_pages(runtime);
            put_from_a_constant(runtime);
        })
    });
}

/// UCX cannot register read-only memory, whether for RDMA or for a message.
fn put_from_a_constant(runtime: &Runtime) {
    static SEVENS: [i64; 1 << 17] = [7; 1 << 17];
    let world = runtime.world();
    let memory = zeroed(&world, size_of_val(&SEVENS));
    if world.member() == 0 {
        let place = at(&memory, 2, 0);
        fetch_key(place);
        for words in [1 << 10, 1 << 13, SEVENS.len()] {
            place.put(&SEVENS[..words]);
            assert_eq!(place.get::<i64>(words), SEVENS[..words]);
        }
    }
    world.sync().unwrap();
}

/// Rank 0 works on rank 2, which is not its host's leader.
fn order_between_rdma_and_messages(runtime: &Runtime) {
    const WORDS: usize = 16 << 10;
    const ROUNDS: i64 = 100;
    let world = runtime.world();
    let memory = zeroed(&world, (WORDS + 1) * 8);
    let data = at(&memory, 2, 0);
    let last = at(&memory, 2, (WORDS - 1) * 8);
    let flag = at(&memory, 2, WORDS * 8);
    if world.member() == 0 {
        fetch_key(data);
        assert_rdma(|| assert_eq!(last.word(), 0));
        let zeros = vec![0_i64; WORDS];
        assert_rdma(|| data.put(&zeros));
        for round in 1..=ROUNDS {
            // The operations alternate between messages and RDMA, and must keep their order.
            last.add(&[-5]);
            data.put(&[10 * round; WORDS]);
            assert_eq!(last.update(Rmw::FetchAdd(1_i64)), 10 * round);
            data.add(&[1; WORDS]);
            assert_eq!(
                data.get::<i64>(WORDS)[WORDS - 2..],
                [10 * round + 1, 10 * round + 2]
            );
            last.put(&[10 * round + 3]);
            assert_eq!(last.word(), 10 * round + 3);
        }
    }
    world.sync().unwrap();
    for round in 1..=ROUNDS {
        if world.member() == 0 {
            let mut values = [-round; WORDS];
            let mut handle = Handle::default();
            let local = values.as_mut_ptr().cast();
            let shape = Shape::bytes(WORDS * 8);
            // SAFETY: `values` outlives the wait.
            unsafe {
                runtime.transfer(
                    Op::Put,
                    local,
                    data.rank,
                    data.address,
                    shape,
                    Some(&mut handle),
                )
            }
            .unwrap();
            flag.put(&[round]);
            runtime.wait(handle).unwrap();
        } else if world.member() == 2 {
            // SAFETY: the word is in this rank's own slice, and aligned.
            let flag = unsafe { AtomicI64::from_ptr(flag.address as *mut i64) };
            // SAFETY: as above.
            let last = unsafe { AtomicI64::from_ptr(last.address as *mut i64) };
            while flag.load(Ordering::Acquire) != round {
                std::thread::yield_now();
            }
            assert_eq!(
                last.load(Ordering::Relaxed),
                -round,
                "a flag passed its data"
            );
        }
        world.sync().unwrap();
    }
}

/// The network card pins pages. If the card kept the pages of a freed array, transfers to a new
/// array would read and write the old pages.
fn freed_pages(runtime: &Runtime) {
    const WORDS: usize = 8 << 10;
    let world = runtime.world();
    runtime.limit_warm_memory(0);
    for round in 1..=4_i64 {
        let bytes = if round % 2 == 0 { 40 << 20 } else { 20 << 20 };
        let memory = zeroed(&world, bytes);
        // The second place lies across the border between two regions.
        for offset in [0, (8 << 20) - WORDS * 4, 17 << 20] {
            let place = at(&memory, 2, offset);
            if world.member() == 2 {
                place.put(&[round; WORDS]);
            }
            world.sync().unwrap();
            if world.member() == 0 {
                fetch_key(place);
                fetch_key(at(&memory, 2, offset + WORDS * 8));
                assert_rdma(|| assert_eq!(place.get::<i64>(WORDS), [round; WORDS]));
                assert_rdma(|| place.put(&[-round; WORDS]));
            }
            world.sync().unwrap();
            if world.member() == 2 {
                assert_eq!(place.get::<i64>(WORDS), [-round; WORDS]);
            }
        }
        memory.free().unwrap();
    }
}

/// Open MPI's `ob1` layer over TCP loads no UCX. It stands in for an MPI that runs over libfabric.
#[test]
#[ignore = "needs QEMU"]
fn an_mpi_without_ucx_keeps_to_messages() {
    let without_ucx = || Job::over_verbs("AB").env("OMPI_MCA_pml", "ob1");
    let jobs = [
        without_ucx().env("PLAN", "over MPI, with messages only"),
        without_ucx()
            .env("FUNNELED", 1)
            .env("PLAN", "over UCX, with messages only"),
    ];
    on_ranks(jobs, || {
        let mpi = match std::env::var_os("FUNNELED") {
            Some(_) => {
                mpi::initialize_with_threading(mpi::Threading::Funneled)
                    .unwrap()
                    .0
            }
            None => start_mpi(),
        };
        let runtime = Runtime::start(&mpi.world()).unwrap();
        let plan = runtime.setup().route_reason;
        assert!(plan.starts_with(&std::env::var("PLAN").unwrap()), "{plan}");
        crate::model::large_then_small(&runtime);
        crate::memory::returns_to_the_host(&runtime);
        crate::progress::busy_target(&runtime);
    });
}
