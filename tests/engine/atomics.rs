//! Exact totals when every rank updates the same cells.

use crate::support::{at, zeroed};
use rma_engine::{Rank, Rmw, Runtime};

const ROUNDS: i64 = 100;

/// The accumulated range crosses the border between two lock stripes. One cell of the range is also
/// the counter for the fetch-adds.
pub fn sums_and_fetch_adds(runtime: &Runtime) {
    let world = runtime.world();
    let owner = world.size() - 1;
    let ranks = world.size() as i64;
    let ones = vec![1; 9000];
    let memory = zeroed(
        &world,
        if world.member() == owner {
            ones.len() * 8 + 4
        } else {
            0
        },
    );
    let mut tickets = Vec::new();
    for _ in 0..ROUNDS {
        at(&memory, owner, 0).add(&ones);
        at(&memory, owner, 8500 * 8).update(Rmw::FetchAdd(1_i64 << 32));
        tickets.push(at(&memory, owner, ones.len() * 8).update(Rmw::FetchAdd(1_i32)));
    }
    world.sync().unwrap();
    let mut expected = vec![ranks * ROUNDS; ones.len()];
    expected[8500] += (ranks * ROUNDS) << 32;
    assert!(at(&memory, owner, 0).get::<i64>(ones.len()) == expected);
    let mut tickets = world.all_gather(&tickets).unwrap();
    tickets.sort_unstable();
    assert!(tickets.into_iter().eq(0..(ranks * ROUNDS) as i32));
    memory.free().unwrap();
}

pub fn swaps(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 8);
    let first = world.member() as i64 * ROUNDS + 1;
    let seen: Vec<_> = (first..first + ROUNDS)
        .map(|value| at(&memory, 0, 0).update(Rmw::Swap(value)))
        .collect();
    let mut seen = world.all_gather(&seen).unwrap();
    seen.push(at(&memory, 0, 0).word());
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..=world.size() as i64 * ROUNDS));
    memory.free().unwrap();
}

/// The counter and its mutex live on different ranks. The holder writes the counter with no fence,
/// and the next holder must still see the write.
pub fn mutexes(runtime: &Runtime) {
    let world = runtime.world();
    let set = world.mutexes(2 * usize::from(world.member() == 0)).unwrap();
    let memory = zeroed(&world, 8);
    let counter = at(&memory, world.size() - 1, 0);
    for round in 0..40 {
        if round % 4 != 0 || !set.try_lock(Rank(0), 1).unwrap() {
            set.lock(Rank(0), 1).unwrap();
        }
        counter.put(&[counter.word() + 1]);
        set.unlock(Rank(0), 1).unwrap();
    }
    world.sync().unwrap();
    assert_eq!(counter.word(), 40 * world.size() as i64);
    let winners = world
        .all_gather(&[u8::from(set.try_lock(Rank(0), 0).unwrap())])
        .unwrap();
    assert_eq!(winners.iter().sum::<u8>(), 1);
    set.free().unwrap();
    memory.free().unwrap();
}

pub fn threads(runtime: &Runtime) {
    let world = runtime.world();
    let set = world.mutexes(1).unwrap();
    let memory = zeroed(&world, 24);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..5 {
                    at(&memory, 0, 0).add(&[2]);
                    at(&memory, 0, 8).update(Rmw::FetchAdd(3_i64));
                    set.lock(Rank(0), 0).unwrap();
                    at(&memory, 0, 16).put(&[at(&memory, 0, 16).word() + 1]);
                    set.unlock(Rank(0), 0).unwrap();
                }
            });
        }
    });
    world.sync().unwrap();
    assert_eq!(
        at(&memory, 0, 0).get::<i64>(3),
        [2, 3, 1].map(|step| step * 15 * world.size() as i64)
    );
    set.free().unwrap();
    memory.free().unwrap();
}
