//! Flavours, queries, hints and direct access.

use crate::support::{Ring, is_open_mpi};
use mpi::topology::GroupRelation;
use mpi::traits::*;
use rma_window::{AccumulateOps, AccumulateOrdering, Assert, Error, Flavor, Hints};
use rma_window::{MemoryLayout, MemoryModel, Result, Target, Window};

cases![
    sizes_differ_and_may_be_zero,
    all_parts_may_be_empty,
    hints_are_read_back,
    layout_wishes,
    shared_query_on_every_flavor,
    attach_and_detach,
    attachments_run_out_with_an_error,
];

fn with_lens(ring: &Ring, len: usize) -> Result<Vec<(Flavor, Window<i16>)>> {
    let world = &ring.world;
    let hints = &Hints::default();
    let mut windows = vec![
        (Flavor::Create, Window::create(world, vec![0; len], hints)?),
        (Flavor::Allocate, ring.allocate(len)?),
    ];
    let shared = Window::allocate_shared(world, len, hints);
    match ring.one_host {
        true => windows.push((Flavor::Shared, shared?)),
        false => refused!(shared, Shared, "one host"),
    }
    Ok(windows)
}

fn sizes_differ_and_may_be_zero(ring: &Ring) -> Result<()> {
    let len_of = |rank| [5, 0, 3][rank as usize];
    let len = len_of(ring.me);
    for (flavor, mut window) in with_lens(ring, len)? {
        assert_eq!((window.rank(), window.members()), (ring.me, ring.size));
        assert_eq!(
            (window.flavor(), window.memory_model()),
            (flavor, MemoryModel::Unified)
        );
        assert_eq!((window.size(), window.displacement_unit()), (2 * len, 2));
        assert_eq!(window.len_of(ring.next), Some(len_of(ring.next)));
        assert_eq!((window.len_of(ring.size), window.len_of(-1)), (None, None));
        assert_eq!(
            window.group()?.compare(&ring.world.group()),
            GroupRelation::Identical
        );
        window.set_name("halo")?;
        refused!(window.set_name(&"x".repeat(999)), Argument, "more than");
        assert_eq!(window.name()?, "halo");

        let first = window.with_local(|mine| (mine.as_mut_ptr(), mine.to_vec()))?;
        assert_eq!(first, (window.base().as_ptr(), vec![0; len]));
        let values = vec![ring.me as i16 + 1; len_of(ring.next)];
        window.superstep(|step| step.put(&values, (ring.next, 0)))?;
        let memory = window.into_vec()?;
        assert_eq!(memory, vec![ring.previous as i16 + 1; len], "{flavor:?}");
    }
    Ok(())
}

fn all_parts_may_be_empty(ring: &Ring) -> Result<()> {
    for (_, mut window) in with_lens(ring, 0)? {
        window.superstep(|step| step.put(&[], (ring.next, 0)))?;
        refused!(window.superstep(|step| step.put(&1, (ring.next, 0))), Range);
        assert!(window.local()?.is_empty());
    }
    Ok(())
}

fn hints_are_read_back(ring: &Ring) -> Result<()> {
    let mut hints = Hints::default();
    hints.no_locks = Some(true);
    hints.accumulate_ordering = Some(AccumulateOrdering::NONE);
    hints.accumulate_ops = Some(AccumulateOps::SameOp);
    hints.same_size = Some(true);
    hints.same_disp_unit = Some(true);
    let mut window = Window::create(&ring.world, vec![0u8], &hints)?;
    let read = window.hints()?;
    // Open MPI 5 reports only the hints that the window's component uses.
    let version = mpi::environment::library_version().unwrap();
    let must_report = !version.starts_with("Open MPI v5");
    if must_report || read.accumulate_ordering.is_some() {
        assert_eq!(read.accumulate_ordering, hints.accumulate_ordering);
    }
    if must_report || read.accumulate_ops.is_some() {
        assert_eq!(read.accumulate_ops, hints.accumulate_ops);
    }
    assert_ne!(read.no_locks, Some(false));
    refused!(window.lock_all(Assert::NONE, |_| Ok(())), Sync, "no_locks");
    window.superstep(|step| step.put(&7, (ring.next, 0)))?;
    assert_eq!(window.into_vec()?, [7]);

    let mut window = Window::create(&ring.world, vec![0u8], &Hints::default())?;
    hints.accumulate_ordering = Some(AccumulateOrdering {
        write_after_read: false,
        ..AccumulateOrdering::ALL
    });
    window.set_hints(&hints)?;
    // Open MPI ignores an ordering that is set after the window is made, which the standard allows.
    if !is_open_mpi() {
        assert_eq!(
            window.hints()?.accumulate_ordering,
            hints.accumulate_ordering
        );
    }
    refused!(window.lock_all(Assert::NONE, |_| Ok(())), Sync, "no_locks");
    Ok(())
}

fn layout_wishes(ring: &Ring) -> Result<()> {
    for wish in [
        MemoryLayout::Contig,
        MemoryLayout::Noncontig,
        MemoryLayout::System,
    ] {
        let mut window = Window::<u32>::allocate(&ring.world, 3, wish, &Hints::default())?;
        let start = |rank| {
            window
                .shared_query(rank)
                .map(|memory| memory.as_ptr().addr())
        };
        let starts: Option<Vec<_>> = (0..ring.size).map(start).collect();
        let found = match starts {
            None => MemoryLayout::System,
            Some(at) if at.windows(2).all(|two| two[1] == two[0] + 12) => MemoryLayout::Contig,
            Some(_) => MemoryLayout::Noncontig,
        };
        assert_eq!(window.memory_layout(), found);
        match wish {
            _ if !ring.one_host => assert_eq!(found, MemoryLayout::System),
            MemoryLayout::Contig => assert_eq!(found, wish),
            MemoryLayout::Noncontig if ring.size > 1 => assert_eq!(found, wish),
            _ => {}
        }
        window.superstep(|step| step.put(&9, (ring.next, 2)))?;
        assert_eq!(window.into_vec()?, [0, 0, 9]);
    }
    Ok(())
}

fn shared_query_on_every_flavor(ring: &Ring) -> Result<()> {
    ring.each_flavor(&[ring.me, 0, 0], |window, places| {
        assert!(window.shared_query(ring.size).is_none());
        let direct = window.shared_query(ring.next).is_some();
        assert!(direct || window.flavor() != Flavor::Shared);
        let values = [ring.me + 10, ring.me + 20];
        window.lock_all(Assert::NONE, |epoch| {
            match epoch.shared_query(ring.next) {
                Some(memory) => {
                    assert_eq!((memory.len(), memory.load(0)?), (3, ring.next));
                    refused!(memory.store(3, 0), Range);
                    memory.write(1, &values)?;
                }
                None => epoch.put(&values, places.at(ring.next, 1))?,
            }
            epoch.flush_collective()
        })?;
        assert_eq!(
            places.mine(window)?,
            [ring.me, ring.previous + 10, ring.previous + 20]
        );
        Ok(())
    })
}

fn attach_and_detach(ring: &Ring) -> Result<()> {
    let window = ring.dynamic::<i32>()?;
    let other = ring.dynamic()?;
    let (Some(mut window), Some(other)) = (window, other) else {
        return ring.skip("needs a dynamic window");
    };
    assert_eq!(
        (window.flavor(), window.size(), window.displacement_unit()),
        (Flavor::Dynamic, 0, 1)
    );
    refused!(window.attach(Vec::new()), Attach, "empty");
    refused!(
        other.detach(window.attach(vec![1])?),
        Attach,
        "another window"
    );
    refused!(window.superstep(|step| step.put(&1, (0, 0))), Flavor);
    for round in 0..3 {
        let region = window.attach(vec![round; 2])?;
        let mut addresses = vec![0; ring.size as usize];
        ring.world
            .all_gather_into(&region.address(), &mut addresses[..]);
        // SAFETY: this is the region's second element, and the superstep ends before the detach.
        let second = unsafe { Target::address(ring.next, addresses[ring.next as usize] + 4) };
        window.superstep(|step| step.put(&ring.me, second))?;
        assert_eq!(window.detach(region)?, [round, ring.previous]);
    }
    Ok(())
}

fn attachments_run_out_with_an_error(ring: &Ring) -> Result<()> {
    let Some(window) = ring.dynamic::<u8>()? else {
        return ring.skip("needs a dynamic window");
    };
    let mut regions = Vec::new();
    for _ in 0..80 {
        match window.attach(vec![5; 10_000]) {
            Ok(region) => regions.push(region),
            Err(rejected) => {
                assert!(
                    matches!(&rejected.error, Error::Attach(text) if text.contains("ompi#7384"))
                );
                assert_eq!(rejected.memory, [5; 10_000]);
            }
        }
    }
    assert!(regions.len() >= 32);
    for region in regions {
        assert_eq!(window.detach(region)?, [5; 10_000]);
    }
    Ok(())
}
