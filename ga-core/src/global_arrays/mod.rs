//! The arrays of a Global Arrays program in C or Fortran, for a Rust library that is linked into it.
//!
//! The library is a `staticlib` that also depends on `armci-compat`, or on `armci-comex`, and takes
//! the place of `libarmci` in the link. Both languages then run on one engine, so their accumulates
//! are atomic against each other, and a sync in either completes the operations of both.
//! `examples/rust-kernel` is such a library.

mod handle;
mod sys;

use crate::geometry::distribution::{Blocking, Plan};
use crate::storage::Storage;
use crate::values::error::{engine, refuse};
use crate::{Element, GlobalArray, Group, Result};
use handle::{ArrayHandle, Block, BlockMemory};
use ndarray::Dimension;
use rma_engine::{Call, Runtime};
use std::collections::BTreeSet;
use std::ffi::c_int;
use sys::*;

/// The number that stands for Global Arrays' runtime. No runtime that [`adopt`](crate::adopt) starts has it.
const RUNTIME_NUMBER: u32 = u32::MAX;

/// The group of all of Global Arrays' ranks. Local. It lasts until `GA_Terminate`.
#[track_caller]
pub fn world() -> Result<Group> {
    let _call = Call::enter("world");
    if GA_Initialized() == 0 {
        refuse!("Global Arrays is not running: call GA_Initialize first");
    }
    let Some(runtime) = Runtime::of_armci() else {
        refuse!(
            "Global Arrays runs on another ARMCI than this Rust library's: make the library depend \
             on armci-compat or armci-comex, and link it in place of libarmci"
        );
    };
    let world = Group {
        runtime_number: RUNTIME_NUMBER,
        ..Group::of(&runtime)
    };
    #[cfg(feature = "scalapack")]
    // SAFETY: Global Arrays is running, and keeps its communicator for as long as the group lasts.
    unsafe {
        crate::groups::communicators::borrow(&world, GA_MPI_Comm())
    };
    Ok(world)
}

/// The array behind a handle, with no copy. Collective over the array's group, which it syncs.
///
/// - The axes are in C's order, so Fortran's `a(i, j)` is `[j - 1, i - 1]`. `t()` gives Fortran's order.
/// - Ghost cells wrap round, as in `GA_Update_ghosts`.
/// - Dropping the result frees nothing.
/// - If the array lives on only some ranks, its group cannot be split.
/// - A `read_only` array has a copy on each host, and the result is this host's copy.
/// - The call clears `GA_Mask_sync`.
///
/// Block-cyclic, tiled and mirrored arrays are refused. So is an array whose type differs from `T`, or
/// whose number of axes differs from `D`.
///
/// # Safety
/// - While the result lives, Global Arrays keeps the array where it is.
/// - No other live result covers the same memory, as the result for a `GA_Overlay` would.
/// - Global Arrays does not touch the array during a collective call on the result. Every view of its
///   blocks counts as such a call.
#[track_caller]
pub unsafe fn wrap<T: Element, D: Dimension>(handle: c_int) -> Result<GlobalArray<T, D>> {
    let _call = Call::enter("wrap");
    let world = world()?;
    // SAFETY: `world` has found Global Arrays running, and the caller keeps the array alive.
    let array = unsafe { ArrayHandle::new(handle)? };
    let shape = array.checked_shape::<T, D>()?;
    let engine = world.runtime().group(array.ranks()).map_err(engine)?;
    let group = if engine == world.engine {
        world
    } else {
        Group { engine, ..world }
    };
    let blocks: Vec<_> = (0..group.size())
        .map(|member| array.block(member, shape.len()))
        .collect();
    let own = array.with_its_group_as_default(|| match blocks[group.rank()] {
        Some(block) => array.memory(block),
        None => BlockMemory::default(),
    });
    // A rank without a block learns the widths of the ghost cells from the other ranks.
    let ghosts = group.all_reduce(own.ghosts, |a, b| std::array::from_fn(|i| a[i].max(b[i])))?;
    let plan = plan(&shape, &blocks, &ghosts[..shape.len()])?;
    let name = std::any::type_name::<T>();
    Storage::borrow(&group, plan, name, size_of::<T>(), own.start).map(GlobalArray::over)
}

/// Our description of the layout in which each member has its entry of `blocks`.
fn plan(shape: &[usize], blocks: &[Option<Block>], ghosts: &[usize]) -> Result<Plan> {
    // The members that have blocks, in the row-major order of those blocks.
    let mut owners: Vec<_> = (0..blocks.len())
        .filter(|&member| blocks[member].is_some())
        .collect();
    owners.sort_by_key(|&member| blocks[member].map(|block| block.first));

    // Each axis is cut wherever a block starts, except at the axis's own start.
    let mut cuts: Vec<Vec<usize>> = Vec::new();
    for axis in 0..shape.len() {
        let starts: BTreeSet<_> = blocks
            .iter()
            .flatten()
            .map(|block| block.first[axis])
            .collect();
        cuts.push(starts.into_iter().skip(1).collect());
    }
    if cuts.iter().map(|at| at.len() + 1).product::<usize>() != owners.len() {
        refuse!("the array's blocks form no grid");
    }
    Ok(Plan {
        blocking: Blocking::Cuts(cuts),
        ranks: Some(owners),
        ghosts: Some(ghosts.into()),
        periodic: Some(vec![true; shape.len()]),
        ..Plan::regular(shape)
    })
}
