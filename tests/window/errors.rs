//! Bad input is refused before it reaches MPI, and harms nothing.

use crate::support::Ring;
use mpi::traits::*;
use rma_window::{Assert, Error, Flush, Hints, Layout, LockKind, Members, MemoryLayout};
use rma_window::{Result, Target, Window, op};

cases![
    bad_operations,
    bad_epochs,
    one_bad_member_fails_all,
    mismatched_collectives
];

fn bad_operations(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(4)?;
    let wide = Layout::strided(2, 1, 4)?;
    let folded = Layout::indexed([(1, 1), (1, 1)])?;
    let next = ring.next;
    let [a, b, c, d, e] = &mut [[0; 2]; 5];
    window.lock_all(Assert::NONE, |epoch| {
        refused!(
            epoch.put(&[1; 2], (next, 3)),
            Range,
            "2 elements at offset 3",
            "has 4"
        );
        refused!(epoch.put(&1, (next, usize::MAX)), Range);
        refused!(epoch.put(&[1; 2], (next, 0, &wide)), Range, "5 elements");
        refused!(epoch.rget(a, (next, 4)), Range);
        refused!(epoch.fetch_and_op(&1, &mut b[0], (next, 4), op::Sum), Range);
        refused!(epoch.compare_and_swap(&1, &0, &mut c[0], (next, 4)), Range);
        for stranger in [-1, -2, ring.size] {
            refused!(epoch.put(&1, (stranger, 0)), Range, "members");
            refused!(epoch.flush(stranger), Range, "members");
        }
        refused!(epoch.put(&[1; 2], (next, 0, &folded)), Conflict, "overlaps");
        refused!(epoch.get((d, &folded), (next, 0)), Conflict, "overlaps");
        refused!(epoch.put((&[1; 4], &wide), (next, 0)), Argument, "spans 5");
        refused!(epoch.put(&[1; 3], (next, 0, &wide)), Argument, "3 elements");
        refused!(
            epoch.get_accumulate(&1, e, (next, 0), op::Sum),
            Argument,
            "result"
        );
        // SAFETY: the put is refused before the address is used.
        refused!(epoch.put(&1, unsafe { Target::address(next, 8) }), Flavor);
        refused!(epoch.local()?.read(3, &mut [0; 2]), Range);
        Ok(())
    })?;
    let rejected = window.attach(vec![1, 2]).unwrap_err();
    assert!(matches!(rejected.error, Error::Flavor(_)) && rejected.memory == [1, 2]);
    assert_eq!(window.into_vec()?, [0; 4]);
    Ok(())
}

fn bad_epochs(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(1)?;
    let shared = LockKind::Shared;
    refused!(
        window.lock(shared, ring.size, Assert::NONE, |_| Ok(())),
        Range
    );
    refused!(
        window.lock_all(Assert::NONE, |all| all.lock(
            shared,
            0,
            Assert::NONE,
            |_| Ok(())
        )),
        Sync,
        "already locked"
    );
    // An error from the body still closes the epoch and completes what was started.
    let failed = window.lock(shared, ring.next, Assert::NONE, |epoch| {
        epoch.put(&5, (ring.next, 0))?;
        if ring.size > 1 {
            refused!(epoch.put(&1, (ring.me, 0)), Sync, "does not cover");
            refused!(epoch.flush_local(ring.me), Sync);
            refused!(epoch.batch(Flush::Target(ring.me), |_| Ok(())), Sync);
        }
        epoch.lock(shared, ring.next, Assert::NONE, |_| Ok(()))
    });
    refused!(failed, Sync, "already locked");
    if ring.size > 1 {
        let stray = window.lock_all(Assert::NONE, |epoch| {
            epoch.batch(Flush::Target(ring.next), |batch| {
                batch.put(&1, (ring.me, 0))
            })
        });
        refused!(stray, Sync, "does not cover");
    }
    if ring.size > 1 && ring.me == 0 {
        let everyone = ring.world.group();
        let hints = Hints::default();
        let alone = everyone.include(&[0]);
        let mut small = Window::create(Members::group(&ring.world, &alone, 0), vec![0], &hints)?;
        refused!(
            small.post(&everyone, Assert::NONE, |_| Ok(())),
            Argument,
            "outside"
        );
        refused!(
            small.start(&everyone, Assert::NONE, |_| Ok(())),
            Argument,
            "outside"
        );
    }
    assert_eq!(window.into_vec()?, [5]);
    Ok(())
}

fn one_bad_member_fails_all(ring: &Ring) -> Result<()> {
    let is_last = ring.me == ring.size - 1;
    refused!(
        ring.allocate::<u64>(if is_last { usize::MAX / 8 } else { 1 }),
        Argument,
        "isize::MAX"
    );
    let error = ring
        .allocate::<u8>(if is_last { 1 << 60 } else { 1 })
        .unwrap_err();
    assert!(
        matches!(error, Error::Mpi { class, .. } if class == mpi::ffi::MPI_ERR_NO_MEM as i32),
        "{error:?}"
    );
    if ring.one_host {
        let error =
            Window::<u8>::allocate_shared(&ring.world, 1 << 60, &Hints::default()).unwrap_err();
        assert!(error.to_string().contains("/dev/shm"), "{error}");
    }
    if ring.size == 1 {
        return Ok(());
    }
    let mixed = match is_last {
        true => ring.allocate::<u8>(8).map(drop),
        false => ring.allocate::<u64>(8).map(drop),
    };
    refused!(mixed, Argument, "element size");
    let wish = [MemoryLayout::System, MemoryLayout::Contig];
    let mut hints = Hints::default();
    refused!(
        Window::<u8>::allocate(&ring.world, 1, wish[usize::from(is_last)], &hints),
        Argument,
        "wish"
    );
    hints.same_size = Some(is_last);
    let memory = vec![9u8; ring.me as usize];
    let rejected = Window::create(&ring.world, memory.clone(), &hints).unwrap_err();
    assert!(rejected.to_string().contains("same_size") && rejected.memory == memory);
    Ok(())
}

/// A collective flush on one rank must not match the entry to `with_local` on another rank.
/// Otherwise the flushing rank would go on to write to memory that `with_local` has lent as a
/// slice.
fn mismatched_collectives(ring: &Ring) -> Result<()> {
    if ring.size == 1 {
        return ring.skip("needs two ranks");
    }
    let mut window = ring.allocate::<i32>(1)?;
    let outcome = match ring.me {
        0 => window.with_local(|_| panic!("a slice was lent during an epoch")),
        _ => window.lock_all(Assert::NONE, |epoch| epoch.flush_collective()),
    };
    refused!(outcome, Sync, "different collective calls");
    window.free()
}
