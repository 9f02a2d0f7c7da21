//! An array without its type: global memory, and the distribution that gives it meaning.

use crate::geometry::distribution::{Distribution, Location, Plan};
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
    cells: GlobalMemory,
}

/// The memory that holds every rank's cells.
struct GlobalMemory {
    allocation: Allocation,
    /// For memory that is borrowed, the bytes before each rank's first cell. Otherwise empty.
    offsets: Box<[usize]>,
}

/// The rank that owns some cells, and the address of one of those cells.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub rank: Rank,
    pub address: Address,
}

/// Where a selection starts on one axis of the array.
struct AxisStart {
    location: Location,
    /// The bytes from one index to the next, in the owner's memory.
    stride: isize,
}

impl Storage {
    /// Collective. The cells hold arbitrary bytes, and the caller syncs once it has set them.
    #[track_caller]
    pub fn new(group: &Group, plan: Plan, type_name: &str, element: usize) -> Result<Storage> {
        let _call = Call::enter("new");
        Self::with(group, plan, type_name, element, &|bytes| {
            Ok(GlobalMemory {
                allocation: group.engine.allocate(bytes).map_err(engine)?,
                offsets: Box::default(),
            })
        })
    }

    /// An array over memory that ARMCI has allocated. Collective.
    ///
    /// This rank's cells begin at `start`, which is 0 if this rank has none of the memory.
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
            let allocation = group.engine.borrow_raw(start).map_err(engine)?;
            let me = group.rank();
            let offset = start.saturating_sub(allocation.address(me));
            let overruns = offset + bytes > allocation.bytes(me);
            if group.sum(usize::from(overruns))? != 0 {
                crate::values::error::refuse!("the array's blocks do not fit in its memory");
            }
            Ok(GlobalMemory {
                allocation,
                offsets: group.all_gather(offset)?.into(),
            })
        })
    }

    /// Checks that all ranks ask for the same array, and then calls `obtain_memory` with the number
    /// of bytes that this rank needs.
    fn with(
        group: &Group,
        plan: Plan,
        type_name: &str,
        element: usize,
        obtain_memory: &dyn Fn(usize) -> Result<GlobalMemory>,
    ) -> Result<Storage> {
        static ARRAYS_MADE: AtomicU64 = AtomicU64::new(0);
        // The id is the sum of one term from each rank. No rank ever gives the same term twice.
        let serial_number = ARRAYS_MADE.fetch_add(1, Ordering::Relaxed);
        let term_of_id = fingerprint((group.runtime().rank(), serial_number));
        let call = fingerprint((&plan, type_name, element));
        let describe = || format!("for a new array of {type_name} ({plan})");
        let id = group.agree(call, term_of_id, &describe)?;
        let distribution = plan.resolve(group.size(), group.rank(), element)?;
        let cells = obtain_memory(distribution.own_cells() * element)?;
        Ok(Storage {
            cells,
            group: group.clone(),
            plan,
            distribution,
            element,
            id,
        })
    }

    /// The rank at `position` in the grid, and the address of its first cell. `position` must be below
    /// the grid's size, which is not checked.
    #[inline(always)]
    pub fn base(&self, position: usize) -> Remote {
        let rank = self.distribution.rank_at(position);
        Remote {
            rank: self.group.engine.ranks()[rank],
            address: self.first_cell(rank),
        }
    }

    /// The owner and the address of the array's element at `index`, which must be in bounds.
    #[inline(always)]
    pub fn locate(&self, index: &[usize]) -> Remote {
        let (position, cell) = self.distribution.find(index);
        let base = self.base(position);
        Remote {
            rank: base.rank,
            address: base.address + cell * self.element,
        }
    }

    #[inline(always)]
    fn first_cell(&self, rank: usize) -> Address {
        self.cells.allocation.address(rank) + self.cells.offsets.get(rank).unwrap_or(&0)
    }

    /// This rank's first cell, if it has any.
    pub fn own_start(&self) -> *mut u8 {
        self.first_cell(self.group.rank()) as *mut u8
    }

    /// The memory of `selection` in this process, if the selection lies in a single block whose owner
    /// is on this host. `selection` must not be empty.
    pub fn mapped(&self, selection: &Selection) -> Option<Memory> {
        // The last entry is for new axes, and stays `None`, so that their stride stays 0.
        let mut starts = [const { None }; MAX_AXES + 1];
        let mut stride = self.element;
        for (axis, map) in self.distribution.axes.iter().enumerate().rev() {
            let location = map.find(selection.origin[axis]);
            let extent = map.extents[location.part];
            starts[axis] = Some(AxisStart {
                location,
                stride: stride as isize,
            });
            stride *= extent;
        }
        let mut strides = [0; MAX_AXES];
        for (along, &len) in selection.shape().iter().enumerate() {
            let axis = selection.axis(along);
            let step = selection.steps[along];
            if let Some(start) = &starts[axis] {
                let left_in_block = start.location.remaining(selection.origin[axis], step);
                if len > left_in_block {
                    return None;
                }
                strides[along] = start.stride.wrapping_mul(step);
            }
        }
        let Remote { rank, address } = self.locate(&selection.origin);
        let start = address as *mut u8;
        let same_host =
            self.group.one_host || self.group.runtime().route(rank) == Ok(Route::Shared);
        same_host.then_some(Memory { start, strides })
    }

    /// Tells the profile that `selection` is read where it is [`mapped`](Self::mapped). A rank's
    /// reads of its own cells do not count.
    pub fn count_read(&self, selection: &Selection) {
        let position = self.distribution.owner_position(&selection.origin);
        if Some(position) != self.distribution.position {
            let owner = self.base(position).rank;
            let bytes = selection.len() * self.element;
            self.group.runtime().count_mapped_read(owner, bytes);
        }
    }

    /// Visits each piece of `selection` that this rank owns, with the piece's memory.
    pub fn own_pieces(&self, selection: &Selection, visit: &mut dyn FnMut(Tile, Memory)) {
        let Some(position) = self.distribution.position else {
            return;
        };
        self.distribution
            .pieces(selection, Some(position), &mut |tile| {
                let memory = self.mapped(&selection.part(&tile));
                visit(tile, memory.expect("this rank maps its own blocks"))
            });
    }

    /// [`try_own_pieces`](Self::try_own_pieces) that visits only one thread's share of each piece.
    pub fn share_of_pieces(
        &self,
        share: Share,
        selection: &Selection,
        visit: &mut dyn FnMut(Tile, Memory) -> Result<()>,
    ) -> Result<()> {
        self.try_own_pieces(selection, &mut |piece, memory| {
            let Some(within_piece) = share.of_box(&piece.shape[..selection.ndim]) else {
                return Ok(());
            };
            let within_selection = Tile {
                first: std::array::from_fn(|along| piece.first[along] + within_piece.first[along]),
                shape: within_piece.shape,
            };
            visit(within_selection, memory.at(&within_piece.first))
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
