//! Completion and progress.

use crate::support::{at, next, zeroed};
use mpi::{topology::SimpleCommunicator, traits::CommunicatorCollectives};
use rma_engine::{Group, Handle, Op, Rmw, Runtime, Shape};
use std::sync::atomic::{AtomicI64, Ordering};

pub fn handles(runtime: &Runtime) {
    const LIVE: usize = 1500;
    let world = runtime.world();
    let memory = zeroed(&world, LIVE * 8);
    let source = at(&memory, next(&world), 0);
    source.put(&(0..LIVE as i64).collect::<Vec<_>>());
    let mut values = vec![-1_i64; LIVE];
    let mut handles = vec![Handle::default(); LIVE];
    let values_at = values.as_mut_ptr();
    for (index, handle) in handles.iter_mut().enumerate() {
        let local = values_at.wrapping_add(index).cast();
        let remote = source.address + index * 8;
        // SAFETY: each value is read only after its handle is complete.
        unsafe {
            runtime.transfer(
                Op::Get,
                local,
                source.rank,
                remote,
                Shape::bytes(8),
                Some(handle),
            )
        }
        .unwrap();
    }
    for (index, &handle) in handles.iter().enumerate().rev() {
        match index % 2 {
            0 => runtime.wait(handle).unwrap(),
            _ => while !runtime.test(handle).unwrap() {},
        }
        // SAFETY: as above.
        assert_eq!(unsafe { values_at.add(index).read() }, index as i64);
    }

    // Calling only `test` must complete a write. A complete handle must stay complete.
    let mut value = [42_i64; 4];
    let mut handle = Handle::default();
    // SAFETY: `value` outlives the loop.
    unsafe {
        runtime.transfer(
            Op::Put,
            value.as_mut_ptr().cast(),
            source.rank,
            source.address,
            Shape::bytes(32),
            Some(&mut handle),
        )
    }
    .unwrap();
    while !runtime.test(handle).unwrap() {}
    assert_eq!(
        (source.word(), runtime.test(handle), runtime.wait(handle)),
        (42, Ok(true), Ok(()))
    );
    memory.free().unwrap();
}

/// The first rank writes to the second rank, and fences. After a barrier, every rank must read the
/// new data.
pub fn fence(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 1 << 18);
    let data = at(&memory, 1 % world.size(), 0);
    let last = at(&memory, 1 % world.size(), (1 << 18) - 8);
    for round in 1..20_i64 {
        if world.member() == 0 {
            data.add(&vec![1; 1 << 15]);
            runtime.fence(data.rank).unwrap();
        }
        // MPI's own barrier completes no transfer, so only the fence can have made the data land.
        SimpleCommunicator::world().barrier();
        assert_eq!(last.word(), round);
        world.all_reduce(&mut [0_u8], u8::max).unwrap();
    }
    memory.free().unwrap();
}

/// Every member adds to the first member's memory. The first member reads that memory directly,
/// right after a collective, and must see every sum.
pub fn collectives_complete_writes(runtime: &Runtime) {
    const WORDS: usize = 3000;
    let collectives: [fn(&Group); 6] = [
        |world| world.all_reduce(&mut [0_u8], u8::max).unwrap(),
        |world| world.all_reduce(&mut [0_u8; 0], u8::max).unwrap(),
        |world| world.broadcast(0, &mut [0_u8]).unwrap(),
        |world| world.broadcast(0, &mut [0_u8; 5000]).unwrap(),
        |world| world.broadcast(world.size() - 1, &mut [0_u8]).unwrap(),
        |world| drop(world.all_gather(&[0_u8]).unwrap()),
    ];
    let world = runtime.world();
    let memory = zeroed(&world, WORDS * 8);
    for (round, collective) in (1..=30).zip(collectives.iter().cycle()) {
        (0..10).for_each(|_| at(&memory, 0, 0).add(&[1; WORDS]));
        collective(&world);
        if world.member() == 0 {
            // SAFETY: this rank's own slice, which is aligned.
            let last =
                unsafe { AtomicI64::from_ptr((memory.address(0) as *mut i64).add(WORDS - 1)) };
            assert_eq!(
                last.load(Ordering::Relaxed),
                round * 10 * world.size() as i64
            );
        }
        world.sync().unwrap();
    }
    memory.free().unwrap();
}

/// The first rank operates on all the other ranks. They spin on a flag and call nothing, until the
/// first rank has finished with them.
pub fn busy_target(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 100_000);
    if world.member() == 0 {
        for member in 1..world.size() {
            at(&memory, member, 8).add(&vec![3; 12_000]);
            assert_eq!(at(&memory, member, 8).update(Rmw::FetchAdd(1_i64)), 3);
            assert_eq!(at(&memory, member, 8).get::<i64>(12_000)[..2], [4, 3]);
            at(&memory, member, 0).put(&[1_i64]);
        }
    } else {
        // SAFETY: this rank's own slice, which is aligned.
        let flag = unsafe { AtomicI64::from_ptr(memory.address(world.member()) as *mut i64) };
        while flag.load(Ordering::Acquire) == 0 {
            std::thread::yield_now();
        }
    }
    memory.free().unwrap();
}
