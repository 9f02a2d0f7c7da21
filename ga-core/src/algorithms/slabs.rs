//! Feeds a reduction along one axis with dense slabs of bounded size. Nothing here has a type.

use super::tiles::tiles_of;
use crate::Result;
use crate::geometry::selection::Selection;
use crate::geometry::tile::{Tile, chunks, each_index};
use crate::storage::Storage;
use crate::storage::memory::{Buffer, Memory};
use crate::storage::region::Region;
use rma_engine::Op;
use std::ops::Range;

/// The elements that are fetched at once, unless one lane is longer and must be whole.
const BUDGET: usize = 1 << 15;

/// The shape of dense values, whose middle axis is reduced.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    pub outer: usize,
    pub len: usize,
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

/// Elements of one array.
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
    fetched: Buffer,
    spare: Buffer,
}

impl<'a> Reduction<'a> {
    fn new(axis: usize, ranges: &'a [Range<usize>], kernel: &'a mut dyn Kernel) -> Self {
        Reduction {
            axis,
            ranges,
            kernel,
            fetched: Buffer::default(),
            spare: Buffer::default(),
        }
    }

    /// Sets `target`, which has length 1 on the axis, from `source`.
    ///
    /// # Safety
    /// A phase borrows `source`, no other rank uses `target`, and the kernel takes the arrays' types.
    unsafe fn reduce_box(&mut self, source: Part, target: Part) -> Result<()> {
        let order = source.selection.memory_order();
        let values = source.selection.permuted(&order);
        let results = target.selection.permuted(&order);
        let at = (order.iter().position(|&along| along == self.axis)).expect("a permutation");
        let last = values.ndim - 1;
        let longest = self.ranges.iter().map(Range::len).max().unwrap_or(0);
        let whole_lanes = self.kernel.needs_whole_lanes();
        let least_len = if whole_lanes || at == last {
            longest
        } else {
            longest.min(16)
        };
        let element = source.storage.element;
        tiles_of(
            results.shape(),
            BUDGET / least_len.max(1),
            [last; 2],
            &mut |mut tile| {
                let results = results.part(&tile);
                let count = results.len();
                let inner = results.shape()[at..].iter().product();
                let most_len = if whole_lanes { longest } else { BUDGET / count };
                self.kernel.begin(count);
                let ranges =
                    (self.ranges.iter()).flat_map(|range| chunks(range.clone(), most_len.max(1)));
                for range in ranges.chain((longest == 0).then_some(0..0)) {
                    (tile.first[at], tile.shape[at]) = (range.start, range.len());
                    let values = values.part(&tile);
                    let start = self.fetched.reserve(values.len() * element);
                    if !range.is_empty() {
                        let to = Memory::dense(start, values.shape(), element);
                        // SAFETY: the buffer has room for the tile, and a phase borrows the source.
                        unsafe { source.storage.fetch(&values, &to, &mut self.spare)? };
                    }
                    let slab = Slab {
                        outer: count / inner,
                        len: range.len(),
                        inner,
                    };
                    // SAFETY: the buffer is aligned, and has just been filled with the slab.
                    unsafe { self.kernel.add(start, slab) };
                }
                let bytes = self.kernel.finish();
                assert_eq!(bytes.len(), count * target.storage.element);
                let from = Memory::dense(
                    bytes.as_ptr().cast_mut(),
                    results.shape(),
                    target.storage.element,
                );
                // SAFETY: the bytes are the tile's and are only read, and only this rank uses these results.
                unsafe { target.storage.transfer(Op::Put, &results, &from) }
            },
        )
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
    (target.storage).try_own_pieces(&results, &mut |mut piece, _| {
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

/// Each rank reduces its own elements of `source`, into the slab of `partial` that has the number of
/// its part of the grid along `axis`. It writes each result once, and reads no other rank's memory.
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
    let own = distribution.ranges(selection, distribution.position);
    let Some(first) = own[axis].first() else {
        return Ok(());
    };
    let part = distribution.run_in_block(selection, axis, first.start).1;
    let mut counts = own.each_ref().map(Vec::len);
    counts[axis] = 1;
    let mut reduction = Reduction::new(axis, &own[axis], kernel);
    let mut outcome = Ok(());
    each_index(&counts[..selection.ndim], |index| {
        let mut piece = Tile::default();
        for along in 0..selection.ndim {
            let range = &own[along][index[along]];
            (piece.first[along], piece.shape[along]) = (range.start, range.len());
        }
        (piece.first[axis], piece.shape[axis]) = (0, selection.shape[axis]);
        let values = Part {
            storage,
            selection: selection.part(&piece),
        };
        (piece.first[axis], piece.shape[axis]) = (part, 1);
        let results = Part {
            storage: &partial.storage,
            selection: partial.selection.part(&piece),
        };
        if outcome.is_ok() {
            // SAFETY: two ranks differ in their part along `axis` or in their indices on another axis.
            outcome = unsafe { reduction.reduce_box(values, results) };
        }
    });
    outcome
}
