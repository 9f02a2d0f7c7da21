//! The arrays of a Global Arrays program in C or Fortran, for a Rust library that is linked into it.
//!
//! The library is a `staticlib` that also depends on `armci-compat`, or on `armci-comex`, and takes
//! the place of `libarmci` in the link. Both languages then run on one engine, so their accumulates
//! are atomic against each other, and a sync in either completes the operations of both.
//! `examples/rust-kernel` is such a library.

mod sys;

use crate::geometry::distribution::{Blocking, Plan};
use crate::storage::Storage;
use crate::values::error::{engine, refuse};
use crate::{Axes, Element, GlobalArray, Group, MAX_AXES, Result};
use ndarray::Dimension;
use rma_engine::{Call, Rank, Runtime};
use std::collections::BTreeSet;
use std::ffi::c_int;
use sys::*;

/// No runtime that [`adopt`](crate::adopt) starts has this number.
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
/// The axes are in C's order, so Fortran's `a(i, j)` is `[j - 1, i - 1]`, and `t()` gives Fortran's
/// order. Ghost cells wrap round, as in `GA_Update_ghosts`. Dropping the result frees nothing.
/// The group of an array on only some ranks cannot be split.
/// A `read_only` array has a copy on each host, and the result is this host's. The call clears `GA_Mask_sync`.
/// Block-cyclic, tiled and mirrored arrays are refused, as is a type or a number of axes that differs.
///
/// # Safety
/// While the result lives, Global Arrays keeps the array where it is, and no other result covers the
/// same memory, as one for a `GA_Overlay` would. Global Arrays does not touch the array during a
/// collective call on the result, which includes every view of its blocks.
#[track_caller]
pub unsafe fn wrap<T: Element, D: Dimension>(handle: c_int) -> Result<GlobalArray<T, D>> {
    let (_call, world) = (Call::enter("wrap"), world()?);
    // SAFETY: Global Arrays is running, and this takes any number.
    if unsafe { GA_Valid_handle(handle) } == 0 {
        refuse!("{handle} is not the handle of a live array");
    }
    let array = Described(handle);
    let shape = array.shape::<T, D>()?;
    let engine = world.runtime().group(array.ranks()).map_err(engine)?;
    let group = match engine == world.engine {
        true => world,
        false => Group { engine, ..world },
    };
    let blocks: Vec<_> = (0..group.size())
        .map(|member| array.block(member, shape.len()))
        .collect();
    let own = || blocks[group.rank()].map_or((0, [0; MAX_AXES]), |own| array.access(own));
    let (start, ghosts) = array.with_its_group_as_default(own);
    let ghosts = group.all_reduce(ghosts, |a, b| std::array::from_fn(|i| a[i].max(b[i])))?;
    let plan = plan(&shape, &blocks, &ghosts[..shape.len()])?;
    let name = std::any::type_name::<T>();
    Storage::borrow(&group, plan, name, size_of::<T>(), start).map(GlobalArray::over)
}

/// The first index and the shape of a rank's block.
type Block = (Axes<usize>, Axes<usize>);

fn plan(shape: &[usize], blocks: &[Option<Block>], ghosts: &[usize]) -> Result<Plan> {
    let mut owners: Vec<_> = (0..blocks.len())
        .filter_map(|rank| Some((blocks[rank]?.0, rank)))
        .collect();
    owners.sort();
    let cuts: Vec<Vec<_>> = (0..shape.len())
        .map(|axis| {
            let starts: BTreeSet<_> = owners.iter().map(|(first, _)| first[axis]).collect();
            starts.into_iter().skip(1).collect()
        })
        .collect();
    if cuts.iter().map(|at| at.len() + 1).product::<usize>() != owners.len() {
        refuse!("the array's blocks form no grid");
    }
    Ok(Plan {
        blocking: Blocking::Cuts(cuts),
        ranks: Some(owners.into_iter().map(|(_, rank)| rank).collect()),
        ghosts: Some(ghosts.into()),
        periodic: Some(vec![true; shape.len()]),
        ..Plan::regular(shape)
    })
}

/// A valid handle.
struct Described(c_int);

impl Described {
    fn shape<T: Element, D: Dimension>(&self) -> Result<Vec<usize>> {
        let (mut kind, mut ndim, mut shape) = (0, 0, [0; MAX_AXES]);
        // SAFETY: the handle is valid, and Global Arrays has at most as many axes as we do.
        let (is_mirrored, is_tiled) = unsafe {
            NGA_Inquire64(self.0, &mut kind, &mut ndim, shape.as_mut_ptr());
            (GA_Is_mirrored(self.0) != 0, GA_Total_blocks(self.0) > 0)
        };
        if is_mirrored || is_tiled {
            refuse!(
                "a mirrored, block-cyclic or tiled array cannot be wrapped: copy it to a regular one"
            );
        }
        if !type_codes(T::UNIT.as_scale()).contains(&kind) {
            refuse!(
                "the array has the type {kind} of gacommon.h, which is not {}",
                std::any::type_name::<T>()
            );
        }
        if let Some(wanted) = D::NDIM.filter(|&wanted| wanted != ndim as usize) {
            refuse!("the array has {ndim} axes, not {wanted}");
        }
        Ok(shape[..ndim as usize]
            .iter()
            .map(|&len| len as usize)
            .collect())
    }

    fn ranks(&self) -> Vec<Rank> {
        // SAFETY: the handle is valid, so its group is live, and each member is in range.
        unsafe {
            let group = GA_Get_pgroup(self.0);
            let rank_of = |member| match group > 0 {
                true => GA_Pgroup_absolute_id(group, member),
                // That function cannot take the world, which is -1.
                false => member,
            };
            let members = 0..GA_Pgroup_nnodes(group);
            members.map(|member| Rank(rank_of(member) as u32)).collect()
        }
    }

    fn block(&self, member: usize, ndim: usize) -> Option<Block> {
        let (mut first, mut last) = ([0; MAX_AXES], [0; MAX_AXES]);
        // SAFETY: the handle is valid, `member` is in its group, and there is room for every axis.
        unsafe {
            NGA_Distribution64(
                self.0,
                member as c_int,
                first.as_mut_ptr(),
                last.as_mut_ptr(),
            )
        };
        let shape = std::array::from_fn(|i| {
            if i < ndim {
                (last[i] + 1 - first[i]).max(0) as usize
            } else {
                0
            }
        });
        let is_empty = first[0] < 0 || shape[..ndim].contains(&0);
        (!is_empty).then(|| (first.map(|index| index as usize), shape))
    }

    /// Global Arrays finds a rank's own block by its rank in the default group. Setting that clears
    /// `GA_Mask_sync`, so every member calls this.
    fn with_its_group_as_default<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: the handle is valid, and both groups are live.
        let default = unsafe {
            let default = GA_Pgroup_get_default();
            GA_Pgroup_set_default(GA_Get_pgroup(self.0));
            default
        };
        let result = work();
        // SAFETY: that group was the default a moment ago.
        unsafe { GA_Pgroup_set_default(default) };
        result
    }

    /// Where this rank's block starts with its ghost cells, and their widths.
    fn access(&self, (_, shape): Block) -> (usize, Axes<usize>) {
        let (mut padded, mut ld, mut start) = ([0; MAX_AXES], [0; MAX_AXES], std::ptr::null_mut());
        // SAFETY: the handle is valid, this rank has a block, and there is room for every axis.
        unsafe { NGA_Access_ghosts64(self.0, padded.as_mut_ptr(), &mut start, ld.as_mut_ptr()) };
        (
            start as usize,
            std::array::from_fn(|i| (padded[i] as usize - shape[i]) / 2),
        )
    }
}
