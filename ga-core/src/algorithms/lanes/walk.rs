//! Finds the lanes of operands that are distributed, strided or ordered in different ways.

use super::lane::{Access, Lane, MAX_OPERANDS, Order};
use crate::Result;
use crate::algorithms::numbering::Numbering;
use crate::algorithms::tiles::{FastAxes, tiles};
use crate::geometry::selection::Selection;
use crate::geometry::tile::{Tile, each_index, outer_axes};
use crate::groups::threads::Share;
use crate::storage::copy::copy;
use crate::storage::memory::Memory;
use crate::storage::region::Region;
use tensor_kernels::Buffer;

/// One entry for each operand. Entries past the last operand mean nothing.
type PerOperand<T> = [T; MAX_OPERANDS];

/// One thread's walk over the operands.
pub(super) struct Walk<'a> {
    operands: &'a [&'a Region],
    access: Access,
    order: Order,
    kernel: &'a mut dyn FnMut(&Lane),
    /// The operands' selections, with their axes in the order of the walk. Lanes run along the last.
    views: PerOperand<Selection>,
    fast_axes: FastAxes,
    /// The bytes of the largest element of any operand.
    largest_element: usize,
    numbering: Numbering,
    /// Room for a tile that must be rearranged after it has arrived.
    staging: Buffer,
    /// Room for a tile of each operand that cannot be read in place.
    buffers: PerOperand<Buffer>,
}

impl<'a> Walk<'a> {
    pub fn new(
        operands: &'a [&'a Region],
        access: Access,
        order: Order,
        kernel: &'a mut dyn FnMut(&Lane),
    ) -> Self {
        let views: PerOperand<Selection> = std::array::from_fn(|number| {
            let selection = &operands[number.min(operands.len() - 1)].selection;
            match order {
                Order::Any => selection.permuted(&operands[0].selection.memory_order()),
                Order::RowMajor => *selection,
            }
        });
        let lane_axis = views[0].ndim.saturating_sub(1);
        // An operand that is stored along another axis is transposed as its tiles are fetched.
        let transposed_axis = views
            .iter()
            .map(Selection::fast_axis)
            .find(|&along| along != lane_axis);
        let element_sizes = operands.iter().map(|region| region.storage.element);
        Walk {
            operands,
            access,
            order,
            kernel,
            fast_axes: FastAxes {
                target: lane_axis,
                source: transposed_axis.unwrap_or(lane_axis),
            },
            largest_element: element_sizes.fold(1, usize::max),
            numbering: Numbering::new(views[0].shape()),
            views,
            staging: Buffer::default(),
            buffers: Default::default(),
        }
    }

    /// Calls the kernel on lanes that cover `share` of this rank's elements of the first operand.
    ///
    /// # Safety
    /// The operands have one shape. A phase borrows them all, the first mutably if it is written. No
    /// other thread takes the same share.
    pub unsafe fn run(mut self, share: Share) -> Result<()> {
        let storage = &self.operands[0].storage;
        let view = self.views[0];
        storage.share_of_pieces(share, &view, &mut |piece, own| {
            let parts = self.views.map(|view| view.part(&piece));
            let numbering = self.numbering.at(&piece.first);
            if self.try_in_place(&parts, &own, &numbering) {
                return Ok(());
            }
            let shape = parts[0].shape();
            tiles(shape, self.largest_element, self.fast_axes, &mut |tile| {
                // SAFETY: the tile lies in this share of a piece that this rank owns.
                unsafe { self.visit_tile(&tile, &parts, &own, &numbering) }
            })
        })
    }

    /// Visits a whole piece with no copies, if every operand allows that. Returns whether it did.
    ///
    /// `parts` is the piece in each operand, and `own` is its memory in the first operand.
    fn try_in_place(
        &mut self,
        parts: &PerOperand<Selection>,
        own: &Memory,
        numbering: &Numbering,
    ) -> bool {
        let mut memories = [*own; MAX_OPERANDS];
        for (i, region) in self.operands.iter().enumerate() {
            match readable_in_place(region, &parts[i]) {
                Some(memory) => memories[i] = memory,
                None => return false,
            }
        }
        for (region, part) in self.operands.iter().zip(parts).skip(1) {
            region.storage.count_read(part);
        }
        self.call_kernel(parts[0].shape(), &memories, numbering);
        true
    }

    /// Visits one tile of a piece. Operands that cannot be read in place are copied to buffers.
    ///
    /// # Safety
    /// As for [`run`](Self::run). The other arguments describe a piece of this thread's share, as
    /// for [`try_in_place`](Self::try_in_place), and `tile` lies in that piece.
    unsafe fn visit_tile(
        &mut self,
        tile: &Tile,
        parts: &PerOperand<Selection>,
        own: &Memory,
        numbering: &Numbering,
    ) -> Result<()> {
        let shape = &tile.shape[..parts[0].ndim];
        let own_tile = own.at(&tile.first);
        let mut memories = [own_tile; MAX_OPERANDS];
        for (i, region) in self.operands.iter().enumerate() {
            let part = parts[i].part(tile);
            if let Some(memory) = readable_in_place(region, &part) {
                region.storage.count_read(&part);
                memories[i] = memory;
            } else {
                let element = region.storage.element;
                let start = self.buffers[i].reserve(part.len() * element);
                memories[i] = Memory::dense(start, shape, element);
                // SAFETY: a phase borrows the operand, and the buffer has room for the tile.
                unsafe {
                    region
                        .storage
                        .fetch(&part, &memories[i], &mut self.staging)?
                };
            }
        }
        self.call_kernel(shape, &memories, &numbering.at(&tile.first));
        let first_is_buffered = memories[0].start != own_tile.start;
        if self.access == Access::Write && first_is_buffered {
            let element = self.operands[0].storage.element;
            // SAFETY: the tile is this rank's own, and was copied into the buffer above.
            unsafe { copy(&memories[0], &own_tile, shape, element) };
        }
        Ok(())
    }

    /// Cuts a box of `shape` into the longest lanes that are contiguous in all `memories`, and calls
    /// the kernel on each lane.
    fn call_kernel(
        &mut self,
        shape: &[usize],
        memories: &PerOperand<Memory>,
        numbering: &Numbering,
    ) {
        let mut len = usize::MAX;
        for (region, memory) in self.operands.iter().zip(memories) {
            len = len.min(memory.contiguous_len(shape, region.storage.element));
        }
        if self.order == Order::RowMajor {
            len = len.min(numbering.consecutive_len(shape));
        }
        let outer = outer_axes(shape, len);
        each_index(outer, |index| {
            let index = &index[..outer.len()];
            let starts = memories.each_ref().map(|memory| memory.at(index).start);
            let at = numbering.number_of(index);
            (self.kernel)(&Lane { starts, len, at });
        });
    }
}

/// The memory of `part` of `region`, if this process maps the part, and its lanes are long enough or
/// few enough that a call of the kernel for each is cheaper than a copy.
fn readable_in_place(region: &Region, part: &Selection) -> Option<Memory> {
    /// Lanes of at least this many elements are always read in place.
    const LONG_LANE: usize = 16;
    /// Shorter lanes are read in place if there are at most this many.
    const FEW_LANES: usize = 16;
    let memory = region.storage.mapped(part)?;
    if part.len() == 1 {
        return Some(memory);
    }
    let lane_len = memory.contiguous_len(part.shape(), region.storage.element);
    let are_long = lane_len >= LONG_LANE;
    let are_few = lane_len > 1 && part.len() <= FEW_LANES * lane_len;
    (are_long || are_few).then_some(memory)
}
