//! An array without its type: global memory, and the distribution that gives it meaning.

use crate::distribution::{Distribution, Plan};
use crate::error::engine;
use crate::memory::Memory;
use crate::phase::fingerprint;
use crate::selection::{Selection, Tile};
use crate::{Group, MAX_AXES, Result};
use rma_engine::{Address, Allocation, Rank, Route};
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) struct Store {
    pub group: Group,
    pub plan: Plan,
    pub distribution: Distribution,
    /// The bytes of one element.
    pub element: usize,
    /// The same on every rank, and different for every array.
    pub id: u64,
    allocation: Allocation,
}

impl Store {
    /// Collective. The cells hold arbitrary bytes, and the caller syncs once it has set them.
    pub fn new(group: &Group, plan: Plan, type_name: &str, element: usize) -> Result<Store> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let share = fingerprint((group.runtime().rank(), MADE.fetch_add(1, Ordering::Relaxed)));
        let id = group.agree(fingerprint((&plan, type_name, element)), share, &|| {
            format!("for a new array of {type_name} ({plan})")
        })?;
        let distribution = plan.resolve(group.size(), group.rank(), element)?;
        let bytes = distribution.own_cells() * element;
        Ok(Store {
            allocation: group.engine.allocate(bytes).map_err(engine)?,
            group: group.clone(),
            plan,
            distribution,
            element,
            id,
        })
    }

    /// The rank in `seat`, and the address of its first cell.
    #[inline(always)]
    pub fn home(&self, seat: usize) -> (Rank, Address) {
        let rank = self.distribution.rank_in(seat);
        let address = self.allocation.address(rank);
        (self.group.engine.ranks()[rank], address)
    }

    /// This rank's first cell, which is null if it has none.
    pub fn own_start(&self) -> *mut u8 {
        self.allocation.address(self.group.rank()) as *mut u8
    }

    /// Where `selection`, which is not empty, is mapped here, if it lies in one block of this host.
    pub fn mapped(&self, selection: &Selection) -> Option<Memory> {
        let (mut spots, mut pitch) = ([const { None }; MAX_AXES + 1], self.element);
        for (number, axis) in self.distribution.axes.iter().enumerate().rev() {
            let spot = axis.find(selection.origin[number]);
            let extent = axis.extents[spot.part];
            spots[number] = Some((spot, pitch as isize));
            pitch *= extent;
        }
        let mut strides = [0; MAX_AXES];
        for (along, &len) in selection.shape().iter().enumerate() {
            let (axis, step) = (selection.axis(along), selection.steps[along]);
            if let Some((spot, pitch)) = &spots[axis] {
                if len > spot.room(selection.origin[axis], step) {
                    return None;
                }
                strides[along] = pitch.wrapping_mul(step);
            }
        }
        let (seat, cell) = self.distribution.find(&selection.origin);
        let (rank, address) = self.home(seat);
        let start = (address + cell * self.element) as *mut u8;
        let near = self.group.one_host || self.group.runtime().route(rank) == Ok(Route::Shared);
        near.then_some(Memory { start, strides })
    }

    /// Visits the parts of `selection` in each of this rank's blocks.
    pub fn own_pieces(&self, selection: &Selection, visit: &mut dyn FnMut(Tile, Memory)) {
        if let seat @ Some(_) = self.distribution.seat {
            self.distribution.pieces(selection, seat, &mut |tile| {
                let memory = self.mapped(&selection.part(&tile));
                visit(tile, memory.expect("this rank maps its own blocks"))
            });
        }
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
