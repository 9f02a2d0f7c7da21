//! A program on `rma-window`, for two ranks.

use harness::{Job, on_ranks};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use rma_window::raw::{Datatype, Local, RawWindow, Remote};
use rma_window::{
    Assert, Flavor, Flush, Hints, Layout, LockKind, MemoryLayout, Result, Target, Window, op,
};

fn active_target(world: &SimpleCommunicator) -> Result<()> {
    let (rank, other) = (world.rank(), 1 - world.rank());
    let mut window = Window::<i32>::allocate(world, 4, MemoryLayout::System, &Hints::default())?;
    assert_eq!(
        (window.rank(), window.members(), window.len_of(other)),
        (rank, 2, Some(4))
    );
    window.set_name("released")?;
    assert_eq!(window.name()?, "released");
    let (pair, every_other) = ([rank + 1; 2], Layout::strided(2, 1, 2)?);
    window.superstep(|step| step.put(&pair, (other, 0, &every_other)))?;
    let peer = window.group()?.include(&[other]);
    if rank == 0 {
        window.post(&peer, Assert::NONE, |_| Ok(()))?;
        assert_eq!(window.local()?.load(1)?, 7);
    } else {
        window.start(&peer, Assert::NONE, |epoch| epoch.put(&7, (0, 1)))?;
    }
    assert_eq!(
        window.with_local(|cells| [cells[0], cells[2]])?,
        [other + 1; 2]
    );
    window.free()
}

fn passive_target(world: &SimpleCommunicator) -> Result<()> {
    let other = 1 - world.rank();
    let mut window = Window::create(world, vec![1_i32; 3], &Hints::default())?;
    assert_eq!(window.flavor(), Flavor::Create);
    window.lock(LockKind::Exclusive, other, Assert::NONE, |epoch| {
        epoch.accumulate(&10, (other, 0), op::Sum)
    })?;
    world.barrier();
    let (mut added, mut swapped, mut got) = (0, 0, [0; 3]);
    window.lock_all(Assert::NONE, |epoch| {
        epoch.batch(Flush::Target(other), |batch| {
            batch.fetch_and_op(&2, &mut added, (other, 1), op::Sum)?;
            batch.compare_and_swap(&5, &1, &mut swapped, (other, 2))
        })?;
        assert_eq!(*epoch.rget(&mut got, (other, 0))?.wait()?, [11, 3, 5]);
        assert!(epoch.put(&0, (other, 3)).is_err());
        epoch.flush_collective()
    })?;
    assert_eq!((added, swapped, window.into_vec()?), (1, 1, vec![11, 3, 5]));
    Ok(())
}

fn dynamic(world: &SimpleCommunicator) -> Result<()> {
    let mut window = Window::<u64>::dynamic(world, &Hints::default())?;
    let (region, mut addresses) = (window.attach(vec![0])?, [0; 2]);
    world.all_gather_into(&region.address(), &mut addresses[..]);
    let other = 1 - world.rank();
    // SAFETY: the other rank's region stays attached until the epoch has ended on both.
    let target = unsafe { Target::address(other, addresses[other as usize]) };
    window.lock_all(Assert::NONE, |epoch| {
        epoch.put(&9, target)?;
        epoch.flush_collective()
    })?;
    assert_eq!(window.detach(region)?, [9]);
    window.free()
}

/// MPICH 4.0 over UCX misplaces a window that does not start a page, and the raw layer avoids no bug.
#[repr(align(4096))]
struct Page([i32; 1024]);

fn raw(world: &SimpleCommunicator) -> Result<()> {
    let (mut cell, mut got, word) = (Page([world.rank(); 1024]), -1, Datatype::of::<i32>());
    // SAFETY: `cell` outlives the window, and `got` the flush. Nobody writes to `cell`.
    unsafe {
        let window = RawWindow::create(world, cell.0.as_mut_ptr().cast(), 4096, &Hints::default())?;
        window.lock_all()?;
        window.get(
            Local::new(&raw mut got, 1, word),
            Remote::new(1, 0, 1, word),
        )?;
        window.flush(1)?;
        window.unlock_all()?;
        window.free()?;
    }
    assert_eq!(got, 1);
    Ok(())
}

#[test]
fn program_runs() {
    on_ranks([Job::hosts("AB").with_tcp_windows()], || {
        let mpi = mpi::initialize().unwrap();
        for part in [active_target, passive_target, dynamic, raw] {
            part(&mpi.world()).unwrap();
        }
    });
}
