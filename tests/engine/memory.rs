//! Allocating and releasing.

use crate::support::{at, next, zeroed};
use rma_engine::{Error, Op, Runtime};

/// Splits the world into two halves that allocate independently. The last rank of each half is a
/// target on a host whose leader may be in the other half.
pub fn disjoint_groups(runtime: &Runtime) {
    let size = runtime.size();
    let side = |rank: usize| rank.div_ceil(2) % 2;
    let half: Vec<_> = runtime
        .world()
        .ranks()
        .iter()
        .copied()
        .filter(|rank| side(rank.index()) == side(runtime.rank().index()))
        .collect();
    let group = runtime.group(half).unwrap();
    let bytes = |member: usize, round: usize| (member + round) % 3 * (8 << (round * 5 % 21));
    let mut live = Vec::new();
    for round in 0..12 {
        let memory = group.allocate(bytes(group.member(), round)).unwrap();
        let target = next(&group);
        assert_eq!(memory.bytes(target), bytes(target, round));
        assert_eq!(
            (memory.address(target) == 0, memory.address(target) % 64),
            (bytes(target, round) == 0, 0)
        );
        if let Some(last) = bytes(target, round).checked_sub(8) {
            at(&memory, target, last).put(&[(round + size) as i64]);
        }
        live.push((round, memory));
        if round % 3 == 2 {
            live.swap_remove(0).1.free().unwrap();
        }
    }
    group.sync().unwrap();
    for (round, memory) in live {
        if let Some(last) = memory.bytes(group.member()).checked_sub(8) {
            assert_eq!(
                at(&memory, group.member(), last).word(),
                (round + size) as i64
            );
        }
        memory.free().unwrap();
    }
}

pub fn drops(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 4096);
    let own = memory.address(world.member());
    // SAFETY: only this thread frees anything.
    let holds = |address, bytes| unsafe { runtime.check(runtime.rank(), address, bytes) }.is_ok();
    let is_live = || holds(own, 4096);
    let kept = (world.member() == 0).then_some(memory);
    let other = world.allocate(4096).unwrap();
    at(&other, world.member(), 0).put(&[-1_i64; 512]);
    world.sync().unwrap();
    assert!(is_live());
    if let Some(memory) = kept {
        assert_eq!(at(&memory, world.size() - 1, 0).get::<i64>(512), [0; 512]);
    }
    world.sync().unwrap();
    assert!(!is_live());
    other.free().unwrap();

    // A group of one rank drops an allocation, and never meets again. A sync of the world must
    // release that allocation.
    let alone = runtime
        .group([runtime.rank()])
        .unwrap()
        .allocate(8)
        .unwrap()
        .address(0);
    assert!(holds(alone, 8));
    world.sync().unwrap();
    assert!(!holds(alone, 8));
}

fn resident() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
}

pub fn returns_to_the_host(runtime: &Runtime) {
    if runtime.rank().0 == 0 {
        runtime.limit_warm_memory(4 << 20);
        let memory = runtime
            .group([runtime.rank()])
            .unwrap()
            .allocate(64 << 20)
            .unwrap();
        let during = resident();
        memory.free().unwrap();
        assert!(resident() < during - (50 << 20));
    }
}

pub fn shortage(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 8);
    let last = world.size() - 1;
    for bytes in [1 << 41, usize::MAX] {
        let error = world
            .allocate(if world.member() == last {
                bytes
            } else {
                9 << 20
            })
            .unwrap_err();
        let Error::OutOfMemory {
            rank,
            wanted,
            available,
            ..
        } = error
        else {
            panic!("{error}")
        };
        assert_eq!((rank.index(), wanted), (last, bytes as u64));
        assert_eq!(
            world.all_gather(&[available]).unwrap(),
            vec![available; world.size()]
        );
    }
    let after = zeroed(&world, 9 << 20);
    assert_eq!(
        at(&after, next(&world), (9 << 20) - 8).write(Op::Put, &[1_i64]),
        Ok(())
    );
    assert_eq!(at(&memory, next(&world), 0).word(), 0);
    after.free().unwrap();
    memory.free().unwrap();
}
