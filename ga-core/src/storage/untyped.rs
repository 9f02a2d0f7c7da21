//! An array without its type: global memory, and the distribution that gives it meaning.

use crate::geometry::distribution::{Distribution, Plan};
use crate::geometry::selection::Selection;
use crate::geometry::tile::Tile;
use crate::groups::agreement::fingerprint;
use crate::groups::threads::Share;
use crate::storage::memory::Memory;
use crate::values::error::engine;
use crate::{Group, MAX_AXES, Result};
use rma_engine::{Address, Allocation, Call, Rank, Route};
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) struct Storage {
    pub group: Group,
    pub plan: Plan,
    pub distribution: Distribution,
    /// The bytes of one element.
    pub element: usize,
    /// The same on every rank, and different for every array.
    pub id: u64,
    allocation: Allocation,
    /// The bytes before each rank's first cell, in memory that is borrowed. Otherwise empty.
    offsets: Box<[usize]>,
}

impl Storage {
    /// Collective. The cells hold arbitrary bytes, and the caller syncs once it has set them.
    #[track_caller]
    pub fn new(group: &Group, plan: Plan, type_name: &str, element: usize) -> Result<Storage> {
        let _call = Call::enter("new");
        Self::with(group, plan, type_name, element, &|bytes| {
            Ok((
                group.engine.allocate(bytes).map_err(engine)?,
                Box::default(),
            ))
        })
    }

    /// Over memory that ARMCI has allocated, in which this rank's cells begin at `start`, or which has
    /// none here if that is 0. Collective.
    #[cfg(feature = "global-arrays")]
    #[track_caller]
    pub fn borrow(
        group: &Group,
        plan: Plan,
        type_name: &str,
        element: usize,
        start: Address,
    ) -> Result<Storage> {
        let _call = Call::enter("borrow");
        Self::with(group, plan, type_name, element, &|bytes| {
            let (allocation, me) = (
                group.engine.borrow_raw(start).map_err(engine)?,
                group.rank(),
            );
            let offset = start.saturating_sub(allocation.address(me));
            if group.sum(usize::from(offset + bytes > allocation.bytes(me)))? != 0 {
                crate::values::error::refuse!("the array's blocks do not fit in its memory");
            }
            Ok((allocation, group.all_gather(offset)?.into()))
        })
    }

    /// `memory` is given the bytes that this rank needs.
    fn with(
        group: &Group,
        plan: Plan,
        type_name: &str,
        element: usize,
        memory: &dyn Fn(usize) -> Result<(Allocation, Box<[usize]>)>,
    ) -> Result<Storage> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let share = fingerprint((group.runtime().rank(), MADE.fetch_add(1, Ordering::Relaxed)));
        let id = group.agree(fingerprint((&plan, type_name, element)), share, &|| {
            format!("for a new array of {type_name} ({plan})")
        })?;
        let distribution = plan.resolve(group.size(), group.rank(), element)?;
        let (allocation, offsets) = memory(distribution.own_cells() * element)?;
        Ok(Storage {
            allocation,
            offsets,
            group: group.clone(),
            plan,
            distribution,
            element,
            id,
        })
    }

    /// The rank at `position` in the grid, and the address of its first cell.
    #[inline(always)]
    pub fn base(&self, position: usize) -> (Rank, Address) {
        let rank = self.distribution.rank_at(position);
        (self.group.engine.ranks()[rank], self.first_cell(rank))
    }

    #[inline(always)]
    fn first_cell(&self, rank: usize) -> Address {
        self.allocation.address(rank) + self.offsets.get(rank).unwrap_or(&0)
    }

    /// This rank's first cell, if it has any.
    pub fn own_start(&self) -> *mut u8 {
        self.first_cell(self.group.rank()) as *mut u8
    }

    /// Where `selection`, which is not empty, is mapped here, if it lies in one block of this host.
    pub fn mapped(&self, selection: &Selection) -> Option<Memory> {
        let (mut locations, mut pitch) = ([const { None }; MAX_AXES + 1], self.element);
        for (number, axis) in self.distribution.axes.iter().enumerate().rev() {
            let location = axis.find(selection.origin[number]);
            let extent = axis.extents[location.part];
            locations[number] = Some((location, pitch as isize));
            pitch *= extent;
        }
        let mut strides = [0; MAX_AXES];
        for (along, &len) in selection.shape().iter().enumerate() {
            let (axis, step) = (selection.axis(along), selection.steps[along]);
            if let Some((location, pitch)) = &locations[axis] {
                if len > location.remaining(selection.origin[axis], step) {
                    return None;
                }
                strides[along] = pitch.wrapping_mul(step);
            }
        }
        let (position, cell) = self.distribution.find(&selection.origin);
        let (rank, address) = self.base(position);
        let start = (address + cell * self.element) as *mut u8;
        let same_host =
            self.group.one_host || self.group.runtime().route(rank) == Ok(Route::Shared);
        same_host.then_some(Memory { start, strides })
    }

    /// Tells the profile that `selection` is read where it is [`mapped`](Self::mapped).
    pub fn count_read(&self, selection: &Selection) {
        let position = self.distribution.find(&selection.origin).0;
        if Some(position) != self.distribution.position {
            let bytes = selection.len() * self.element;
            (self.group.runtime()).count_mapped_read(self.base(position).0, bytes);
        }
    }

    /// Visits the parts of `selection` in each of this rank's blocks.
    pub fn own_pieces(&self, selection: &Selection, visit: &mut dyn FnMut(Tile, Memory)) {
        if let position @ Some(_) = self.distribution.position {
            self.distribution.pieces(selection, position, &mut |tile| {
                let memory = self.mapped(&selection.part(&tile));
                visit(tile, memory.expect("this rank maps its own blocks"))
            });
        }
    }

    /// [`try_own_pieces`](Self::try_own_pieces), for a share of each.
    pub fn share_of_pieces(
        &self,
        share: Share,
        selection: &Selection,
        visit: &mut dyn FnMut(Tile, Memory) -> Result<()>,
    ) -> Result<()> {
        self.try_own_pieces(selection, &mut |piece, memory| {
            share
                .of_box(&piece.shape[..selection.ndim])
                .map_or(Ok(()), |part| {
                    let first = std::array::from_fn(|along| piece.first[along] + part.first[along]);
                    visit(Tile { first, ..part }, memory.at(&part.first))
                })
        })
    }

    /// [`own_pieces`](Self::own_pieces) that stops at the first error.
    pub fn try_own_pieces(
        &self,
        selection: &Selection,
        visit: &mut dyn FnMut(Tile, Memory) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        self.own_pieces(selection, &mut |tile, memory| {
            if outcome.is_ok() {
                outcome = visit(tile, memory);
            }
        });
        outcome
    }
}
