//! Feeds a reduction along one axis with dense slabs of bounded size. Nothing here has a type.
//!
//! A *lane* is the values along the reduced axis that give one result. A *slab* holds the same stretch
//! of every lane of one tile of results.

use super::tiles::{FastAxes, tiles_of};
use crate::Result;
use crate::geometry::selection::Selection;
use crate::geometry::tile::{Tile, chunks, try_each_index};
use crate::storage::Storage;
use crate::storage::memory::Memory;
use crate::storage::region::Region;
use rma_engine::Op;
use std::ops::Range;
use tensor_kernels::Buffer;

/// The most elements that are fetched at once, unless a lane is longer and must be whole.
const BUDGET: usize = 1 << 15;

/// A tile of results is kept small enough that a slab can hold this much of each lane.
const LEAST_SLAB_LEN: usize = 16;

/// The shape of dense values, seen as three axes of which the middle one is reduced.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    /// The product of the axes that are slower than the reduced axis.
    pub outer: usize,
    /// The length of the reduced axis.
    pub len: usize,
    /// The product of the axes that are faster than the reduced axis.
    pub inner: usize,
}

/// Computes one tile of results at a time.
pub(super) trait Kernel {
    /// Whether one slab must hold the whole axis.
    fn needs_whole_lanes(&self) -> bool {
        false
    }

    /// Starts on `count` results.
    fn begin(&mut self, count: usize);

    /// Takes the next values along the axis.
    ///
    /// # Safety
    /// `values` is aligned, and holds the slab's elements, of the kernel's type.
    unsafe fn add(&mut self, values: *const u8, slab: Slab);

    /// The results, as bytes.
    fn finish(&mut self) -> &[u8];
}

/// Elements of one array. Unlike a [`Region`], it only borrows the array.
struct Part<'a> {
    storage: &'a Storage,
    selection: Selection,
}

/// What every box of one reduction shares.
struct Reduction<'a> {
    axis: usize,
    /// The indices on `axis` that are reduced, in ascending order.
    ranges: &'a [Range<usize>],
    kernel: &'a mut dyn Kernel,
    /// Room for one slab.
    fetched: Buffer,
    /// Room for a slab that must be rearranged after it has arrived.
    staging: Buffer,
}

impl<'a> Reduction<'a> {
    fn new(axis: usize, ranges: &'a [Range<usize>], kernel: &'a mut dyn Kernel) -> Self {
        Reduction {
            axis,
            ranges,
            kernel,
            fetched: Buffer::default(),
            staging: Buffer::default(),
        }
    }

    fn longest_range(&self) -> usize {
        self.ranges.iter().map(Range::len).max().unwrap_or(0)
    }

    /// Reduces `source` into `target`, which has length 1 on the reduced axis.
    ///
    /// # Safety
    /// A phase borrows `source`, no other rank uses `target`, and the kernel takes the arrays' types.
    unsafe fn reduce_box(&mut self, source: Part, target: Part) -> Result<()> {
        // From here on the axes stand in the source's memory order, so slabs need no transposing.
        let order = source.selection.memory_order();
        let source = Part {
            selection: source.selection.permuted(&order),
            ..source
        };
        let target = Part {
            selection: target.selection.permuted(&order),
            ..target
        };
        let reduced = order.iter().position(|&along| along == self.axis);
        let reduced = reduced.expect("a permutation");
        let last = source.selection.ndim - 1;
        // Lanes along the last axis are contiguous, so they are best fetched whole.
        let slab_len = if self.kernel.needs_whole_lanes() || reduced == last {
            self.longest_range()
        } else {
            self.longest_range().min(LEAST_SLAB_LEN)
        };
        let results_per_tile = BUDGET / slab_len.max(1);
        let fast = FastAxes {
            target: last,
            source: last,
        };
        tiles_of(
            target.selection.shape(),
            results_per_tile,
            fast,
            &mut |tile| {
                // SAFETY: the tile is a part of the box, under this function's contract.
                unsafe { self.reduce_tile(&source, &target, reduced, tile) }
            },
        )
    }

    /// Computes and stores one `tile` of `target`. In both parts, axis `reduced` is the reduced axis.
    ///
    /// # Safety
    /// As for [`reduce_box`](Self::reduce_box), and `tile` lies in `target`.
    unsafe fn reduce_tile(
        &mut self,
        source: &Part,
        target: &Part,
        reduced: usize,
        mut tile: Tile,
    ) -> Result<()> {
        let results = target.selection.part(&tile);
        let count = results.len();
        let inner = results.shape()[reduced..].iter().product();
        let longest = self.longest_range();
        let most_len = if self.kernel.needs_whole_lanes() {
            longest
        } else {
            BUDGET / count
        };
        let ranges = self.ranges.iter();
        let stretches = ranges.flat_map(|range| chunks(range.clone(), most_len.max(1)));
        // An empty axis still gives one slab, so that the kernel sees each empty lane.
        let empty_stretch = (longest == 0).then_some(0..0);

        self.kernel.begin(count);
        let element = source.storage.element;
        for stretch in stretches.chain(empty_stretch) {
            let slab = Slab {
                outer: count / inner,
                len: stretch.len(),
                inner,
            };
            tile.set_range(reduced, stretch);
            let values = source.selection.part(&tile);
            let start = self.fetched.reserve(values.len() * element);
            if slab.len != 0 {
                let to = Memory::dense(start, values.shape(), element);
                // SAFETY: the buffer has room for the tile, and a phase borrows the source.
                unsafe { source.storage.fetch(&values, &to, &mut self.staging)? };
            }
            // SAFETY: the buffer is aligned, and has just been filled with the slab.
            unsafe { self.kernel.add(start, slab) };
        }

        let bytes = self.kernel.finish();
        assert_eq!(bytes.len(), count * target.storage.element);
        let start = bytes.as_ptr().cast_mut();
        let from = Memory::dense(start, results.shape(), target.storage.element);
        // SAFETY: the bytes are the tile's and are only read, and only this rank uses these results.
        unsafe { target.storage.transfer(Op::Put, &results, &from) }
    }
}

/// Each rank computes its own elements of `target`, which lacks `source`'s `axis`.
///
/// # Safety
/// A phase borrows `source` and, mutably, `target`, and `kernel` takes their types.
pub(super) unsafe fn by_result(
    source: &Region,
    target: &Region,
    axis: usize,
    kernel: &mut dyn Kernel,
) -> Result<()> {
    let results = target.selection.insert_axis(axis)?;
    let whole = 0..source.selection.shape[axis];
    let mut reduction = Reduction::new(axis, std::slice::from_ref(&whole), kernel);
    target
        .storage
        .try_own_pieces(&results, &mut |mut piece, _| {
            let results = Part {
                storage: &target.storage,
                selection: results.part(&piece),
            };
            piece.shape[axis] = whole.end;
            let values = Part {
                storage: &source.storage,
                selection: source.selection.part(&piece),
            };
            // SAFETY: the results are this rank's own.
            unsafe { reduction.reduce_box(values, results) }
        })
}

/// Each rank reduces its own elements of `source` into `partial`.
///
/// Along `axis`, `partial` has one index for each part of the grid, and a rank writes at the index of
/// its own part. A rank writes each result once, and reads no other rank's memory.
///
/// # Safety
/// A phase borrows `source` and, mutably, `partial`, and `kernel` takes their types.
pub(super) unsafe fn by_source(
    source: &Region,
    partial: &Region,
    axis: usize,
    kernel: &mut dyn Kernel,
) -> Result<()> {
    let Region { storage, selection } = source;
    let distribution = &storage.distribution;
    if distribution.position.is_none() {
        return Ok(());
    }
    let own_ranges = distribution.ranges(selection, distribution.position);
    let Some(first_range) = own_ranges[axis].first() else {
        return Ok(());
    };
    let (_, own_part) = distribution.run_in_block(selection, axis, first_range.start);
    // A box takes one own range on each other axis, and all own ranges on `axis` together.
    let mut box_counts = own_ranges.each_ref().map(Vec::len);
    box_counts[axis] = 1;
    let mut reduction = Reduction::new(axis, &own_ranges[axis], kernel);
    try_each_index(&box_counts[..selection.ndim], |index| {
        let mut piece = Tile::default();
        for along in 0..selection.ndim {
            piece.set_range(along, own_ranges[along][index[along]].clone());
        }
        piece.set_range(axis, 0..selection.shape[axis]);
        let values = Part {
            storage,
            selection: selection.part(&piece),
        };
        piece.set_range(axis, own_part..own_part + 1);
        let results = Part {
            storage: &partial.storage,
            selection: partial.selection.part(&piece),
        };
        // SAFETY: two ranks differ in their part along `axis` or in their indices on another axis.
        unsafe { reduction.reduce_box(values, results) }
    })
}
