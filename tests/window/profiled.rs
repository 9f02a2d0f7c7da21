//! What reaches MPI.

use crate::pmpi::{Call, FAULT, record};
use crate::support::Ring;
use mpi::collective::SystemOperation;
use mpi::ffi::{self, MPI_MODE_NOCHECK, MPI_MODE_NOPRECEDE, MPI_MODE_NOPUT};
use mpi::ffi::{MPI_MODE_NOSTORE, MPI_MODE_NOSUCCEED};
use mpi::traits::*;
use rma_window::{Assert, Error, Flavor, Layout, LockKind, Result, op};
use std::collections::BTreeSet;

cases![
    no_request_is_freed,
    a_flush_covers_only_its_targets,
    no_store_is_dropped_where_peers_can_store,
    no_check_is_passed,
    transfers_are_typed,
    error_classes_have_variants,
];

fn names(calls: &[Call]) -> Vec<&str> {
    calls
        .iter()
        .map(|call| &call.name["MPI_".len()..])
        .collect()
}

fn no_request_is_freed(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(3)?;
    let (outcome, calls) = record(|| {
        window.lock_all(Assert::NONE, |epoch| {
            epoch.rput(&1, (ring.next, 0))?.wait()?;
            drop(epoch.rput(&2, (ring.next, 1))?);
            epoch.rput(&3, (ring.next, 2)).map(std::mem::forget)
        })
    });
    outcome?;
    assert_eq!(
        names(&calls),
        [
            "Win_lock_all",
            "Rput",
            "Wait",
            "Rput",
            "Wait",
            "Rput",
            "Wait"
        ]
    );
    assert_eq!(window.into_vec()?, [1, 2, 3]);
    Ok(())
}

fn a_flush_covers_only_its_targets(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(2)?;
    window.lock_all(Assert::NONE, |epoch| {
        for flush in 0..4 {
            let near = epoch.rput(&1, (ring.me, 0))?;
            let far = epoch.rput(&2, (ring.next, 1))?;
            assert!(!near.is_flushed() && !far.is_flushed());
            match flush {
                0 => epoch.flush(ring.next)?,
                1 => epoch.flush_local(ring.next)?,
                2 => epoch.flush_all()?,
                _ => epoch.flush_local_all()?,
            }
            let both = flush >= 2 || ring.size == 1;
            assert_eq!((near.is_flushed(), far.is_flushed()), (both, true));
            let ((), calls) = record(|| drop((far, near)));
            assert_eq!(names(&calls), ["Test", if both { "Test" } else { "Wait" }]);
        }
        Ok(())
    })?;
    assert_eq!(window.into_vec()?, [1, 2]);
    Ok(())
}

fn modes(calls: &[Call]) -> Vec<u32> {
    calls.iter().map(|call| call.modes).collect()
}

fn no_store_is_dropped_where_peers_can_store(ring: &Ring) -> Result<()> {
    let nobody = mpi::topology::SystemGroup::empty();
    let mut outcomes = BTreeSet::new();
    ring.each_flavor(&[0], |window, _| {
        let here = (0..ring.size).any(|rank| window.shared_query(rank).is_some());
        let mut direct = false;
        ring.world
            .all_reduce_into(&here, &mut direct, SystemOperation::logical_or());
        assert!(direct || window.flavor() != Flavor::Shared);
        outcomes.insert(direct);
        window.superstep(|_| Ok(()))?;
        // SAFETY: nobody stores or transfers, and every member asserts the same.
        let open = unsafe { Assert::NONE.no_store().no_put().no_precede() };
        // SAFETY: as above.
        let close = unsafe { Assert::NONE.no_store().no_succeed() };
        // SAFETY: as above.
        let post = unsafe { Assert::NONE.no_store().no_put() };
        let (outcome, calls) = record(|| {
            window.fence(open, |epoch| epoch.step(close, |_| Ok(())))?;
            window.post(&nobody, post, |_| Ok(()))
        });
        let no_store = if direct { 0 } else { MPI_MODE_NOSTORE };
        let others = [
            MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE,
            MPI_MODE_NOSUCCEED,
            MPI_MODE_NOPUT,
        ];
        assert_eq!(modes(&calls), others.map(|other| other | no_store));
        outcome
    })?;
    assert!(outcomes.contains(&false) && (outcomes.contains(&true) || !ring.one_host));
    Ok(())
}

fn no_check_is_passed(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(3)?;
    let only = |rank| ring.world.group().include(&[rank]);
    // SAFETY: all locks are shared, and a barrier lies between every post and start.
    let lock = unsafe { Assert::NONE.no_check() };
    // SAFETY: as above.
    let post = unsafe { Assert::NONE.no_check() };
    // SAFETY: as above.
    let start = unsafe { Assert::NONE.no_check() };
    let (outcome, mut calls) = record(|| {
        window.lock_all(lock, |epoch| epoch.put(&1, (ring.next, 0)))?;
        window.lock(LockKind::Shared, ring.next, lock, |epoch| {
            epoch.put(&2, (ring.next, 1))
        })?;
        ring.world.barrier();
        window.post(&only(ring.previous), post, |exposure| {
            ring.world.barrier();
            exposure.start(&only(ring.next), start, |epoch| {
                epoch.put(&3, (ring.next, 2))
            })
        })
    });
    outcome?;
    calls.retain(|call| call.name != "MPI_Put");
    assert_eq!(modes(&calls), [MPI_MODE_NOCHECK; 4]);
    assert_eq!(window.into_vec()?, [1, 2, 3]);
    Ok(())
}

fn transfers_are_typed(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(48)?;
    let strided = Layout::strided(2, 1, 2)?;
    let indexed = Layout::indexed([(2, 1), (0, 1)])?;
    let two = &[1, 2];
    let next = ring.next;
    let [a, b, c, d, e, f, g] = &mut [[0; 2]; 7];
    let (outcome, mut calls) = record(|| {
        window.lock_all(Assert::NONE, |epoch| {
            epoch.put(two, (next, 0))?;
            epoch.put((&[1, 2, 3], &indexed), (next, 4, &strided))?;
            epoch.get(a, (next, 8))?;
            epoch.get(b, (next, 12, &indexed))?;
            epoch.accumulate(two, (next, 16, &strided), op::Sum)?;
            epoch.get_accumulate(two, c, (next, 20), op::Sum)?;
            epoch.fetch_and_op(&1, &mut d[0], (next, 24), op::Sum)?;
            epoch.compare_and_swap(&1, &0, &mut e[0], (next, 28))?;
            epoch.rput(two, (next, 32))?.wait()?;
            epoch.rget(f, (next, 36))?.wait()?;
            epoch.raccumulate(two, (next, 40), op::Sum)?.wait()?;
            epoch.rget_accumulate(two, g, (next, 44), op::Sum).map(drop)
        })
    });
    calls.retain(|call| !call.elements.is_empty());
    assert_eq!(
        (calls.len(), BTreeSet::from_iter(names(&calls)).len()),
        (12, 10)
    );
    let int = i32::equivalent_datatype().as_raw();
    for call in calls {
        assert!(
            call.elements.iter().all(|element| *element == int),
            "{call:?}"
        );
    }
    outcome
}

fn error_classes_have_variants(ring: &Ring) -> Result<()> {
    let mut window = ring.allocate::<i32>(1)?;
    let other = |text| Error::Mpi {
        class: ffi::MPI_ERR_OTHER as i32,
        text,
    };
    for (class, variant) in [
        (ffi::MPI_ERR_RMA_RANGE, Error::Range as fn(_) -> _),
        (ffi::MPI_ERR_RMA_ATTACH, Error::Attach),
        (ffi::MPI_ERR_RMA_CONFLICT, Error::Conflict),
        (ffi::MPI_ERR_RMA_SYNC, Error::Sync),
        (ffi::MPI_ERR_RMA_SHARED, Error::Shared),
        (ffi::MPI_ERR_RMA_FLAVOR, Error::Flavor),
        (ffi::MPI_ERR_OTHER, other),
    ] {
        let mut text = [0u8; ffi::MPI_MAX_ERROR_STRING as usize];
        let mut len = 0;
        // SAFETY: `text` has the room that MPI asks for.
        unsafe { ffi::MPI_Error_string(class as i32, text.as_mut_ptr().cast(), &mut len) };
        let text = String::from_utf8_lossy(&text[..len as usize]);
        FAULT.set(Some(("MPI_Put", class)));
        let outcome = window.lock_all(Assert::NONE, |epoch| epoch.put(&1, (0, 0)));
        assert_eq!(
            outcome,
            Err(variant(format!("MPI_Put: {}", text.trim_end())))
        );
    }
    // An error that MPI itself raises is returned too, although MPI's default handler would abort.
    let null = std::ptr::null_mut();
    let int = i32::equivalent_datatype().as_raw();
    // SAFETY: the window is live, and a negative count transfers nothing.
    let code = unsafe { ffi::MPI_Get(null, -1, int, 0, 0, -1, int, window.as_raw()) };
    assert_ne!(code, 0);
    Ok(())
}
