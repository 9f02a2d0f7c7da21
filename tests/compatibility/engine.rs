//! A program on `rma-engine`.

use harness::{Job, on_ranks};
use rma_engine::{
    Address, Allocation, Error, Group, Handle, IoVector, Level, MAX_LEVELS, Mutexes, Op, Rank,
    Result, Rmw, Route, Runtime, Scale, Setting, Setup, Shape,
};

/// Released types stay usable from other threads.
const _: fn() = || {
    fn shared<T: Send + Sync>() {}
    shared::<(Runtime, Group, Allocation, Mutexes, Handle, Error)>();
};

fn facts(runtime: &Runtime) -> Result<()> {
    let (me, setup): (Rank, Setup) = (runtime.rank(), runtime.setup());
    assert_eq!(setup.hosts, [Rank(0), Rank(0), Rank(2)]);
    assert!(setup.cores > 0 && setup.available_bytes > 0);
    assert!(!setup.route_reason.is_empty() && setup.unshared_reason.is_none());
    assert_eq!((runtime.size(), runtime.domain_size()), (3, 1));
    assert_eq!(runtime.route(me)?, Route::Shared);
    assert_eq!(runtime.route(Rank(2 - me.0 / 2 * 2))?.to_string(), "served");
    assert!(matches!(
        runtime.route(Rank(3)),
        Err(Error::BadRank {
            rank: 3,
            size: 3,
            ..
        })
    ));
    assert!(!runtime.simd().is_empty() && !runtime.is_checking());
    assert_eq!(MAX_LEVELS, 8);
    let settings: &[Setting] = rma_engine::settings();
    for name in ["ROUTE", "BULK", "DOMAINS", "CHECK", "PROFILE", "WATCHDOG"] {
        let setting = settings
            .iter()
            .find(|one| one.name == format!("GA_RS_{name}"));
        assert!(setting.is_some_and(|one| !one.values.is_empty() && !one.help.is_empty()));
    }
    Ok(())
}

fn collectives(runtime: &Runtime) -> Result<()> {
    let group = runtime.group([Rank(2), Rank(1), Rank(0)])?;
    assert_eq!(group.member_of(runtime.rank()), Some(group.member()));
    assert!(group != runtime.world() && group == runtime.group(group.ranks())?);
    assert_eq!(group.all_gather(&[runtime.rank().index()])?, [2, 1, 0]);
    let mut values = [runtime.rank().0];
    group.broadcast(0, &mut values)?;
    group.all_reduce(&mut values, |a, b| a + b)?;
    group.sync_reduce(&mut values, |a, b| a + b)?;
    assert_eq!(values, [18]);
    let mutexes = group.mutexes(2)?;
    mutexes.lock(Rank(2), 0)?;
    mutexes.unlock(Rank(2), 0)?;
    assert!(mutexes.try_lock(runtime.rank(), 1)?);
    mutexes.unlock(runtime.rank(), 1)?;
    mutexes.free()
}

fn transfers(runtime: &Runtime) -> Result<()> {
    let world = runtime.world();
    let (memory, next) = (world.allocate(32)?, (world.member() + 1) % world.size());
    let (target, remote): (Rank, Address) = (world.ranks()[next], memory.address(next));
    assert_eq!((memory.bytes(next), memory.group()), (32, &world));
    let (mut words, mut handle) = ([1_i64, 2, 3, 4], Handle::default());
    let (local, whole) = (words.as_mut_ptr().cast::<u8>(), Shape::bytes(32));
    let every_other = Shape {
        row: 8,
        levels: &[Level {
            count: 2,
            local: 8,
            remote: 16,
        }],
    };
    let last = IoVector {
        bytes: 8,
        local: &[local as usize],
        remote: &[remote + 24],
    };
    // SAFETY: every local side lies in `words`, which outlives the wait. Nothing borrows `memory`.
    unsafe {
        if !runtime.try_transfer(Op::Put, local, target, remote, whole) {
            runtime.transfer(Op::Put, local, target, remote, whole, None)?;
        }
        runtime.transfer(
            Op::Accumulate(Scale::I64(10)),
            local,
            target,
            remote,
            every_other,
            None,
        )?;
        runtime.transfer_vectors(Op::Put, target, &[last], None)?;
        assert_eq!(
            runtime.read_modify_write(Rmw::FetchAdd(5_i64), target, remote + 8)?,
            2
        );
        assert_eq!(
            runtime.read_modify_write(Rmw::Swap(9_i64), target, remote + 8)?,
            7
        );
        runtime.fence(target)?;
        runtime.transfer(Op::Get, local, target, remote, whole, Some(&mut handle))?;
        runtime.progress();
        runtime.wait(handle)?;
        assert!(runtime.test(handle)?);
        assert!(matches!(
            runtime.check(target, remote, 1 << 30),
            Err(Error::Overrun { .. })
        ));
    }
    assert_eq!(words, [11, 9, 23, 1]);
    runtime.fence_all()?;
    runtime.limit_warm_memory(0);
    let own = memory.address(world.member());
    memory.into_raw();
    world.free_raw(own)?;
    world.allocate(8)?.free()
}

#[test]
fn program_runs() {
    on_ranks([Job::over_ucx("AAB")], || {
        assert!(rma_engine::wants_helper_thread());
        let (mpi, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
        let runtime = Runtime::start(&mpi.world()).unwrap();
        for part in [facts, collectives, transfers] {
            part(&runtime).unwrap();
        }
        runtime.shutdown().unwrap();
        assert_eq!(runtime.world().sync(), Err(Error::Stopped));
    });
}
