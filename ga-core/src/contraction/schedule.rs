//! Cuts one rank's products into tiles, whose operands fit in bounded buffers.

#![forbid(unsafe_code)]

use super::indices::{A, B, C, Contraction, Ranges, Role, count};
use tensor_kernels::{Loop, tile_extents};

/// The rows, and the columns, in a tile of a large matrix product.
const TILE_SIDE: usize = 1280;
/// The terms of the sum in such a tile.
const TILE_TERMS: usize = 768;
/// A product with no more rows or columns than this is limited by memory.
const NARROW: usize = 4;
/// The most elements in a factor's part of a tile. The result's part has at most `TILE_SIDE` squared.
const BUDGET: usize = TILE_SIDE * TILE_TERMS;
/// This many elements of any type fill whole cache lines.
const WHOLE_LINES: usize = 16;
/// A tile ends where an operand's block does, so that the operand can be read in place. A block that
/// is shorter than this is copied instead, because short tiles multiply slowly.
const SHORTEST_IN_PLACE: usize = 32;
/// The same for an operand of less than a quarter of the largest operand's size. Copying such an
/// operand costs less than cutting the largest operand's memory into short stretches.
const SHORTEST_IN_PLACE_IF_SMALL: usize = 256;

/// A tile's values of one index. In the stationary operand these values follow each other in memory.
pub(super) type Band = Ranges;

impl Contraction<'_> {
    /// For each index, the bands that cover `work`. A tile has one band of each index.
    pub fn bands(&self, stationary: usize, work: &[Ranges]) -> Vec<Vec<Band>> {
        let counts = Vec::from_iter(work.iter().map(|ranges| count(ranges)));
        let extents = self.extents(&counts);
        let group = &self.operands[stationary].storage.group;
        let mut all_bands = Vec::with_capacity(work.len());
        for (index, ranges) in work.iter().enumerate() {
            let mut bands = self.cut(stationary, index, ranges, extents[index]);
            // Ranks start at different bands, so that they do not all turn to the same owner.
            let first_band = bands.len() * group.rank() / group.size();
            bands.rotate_left(first_band);
            all_bands.push(bands);
        }
        all_bands
    }

    /// Whether index number `index` is the fastest axis of some operand.
    fn is_a_fastest_axis(&self, index: usize) -> bool {
        let mut axes = self.operands.iter().zip(self.indices[index].axes);
        axes.any(|(operand, axis)| axis == Some(operand.selection.fast_axis()))
    }

    /// The numbers of the indices that have `role`.
    fn indices_of(&self, role: Role) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.indices.len()).filter(move |&index| self.indices[index].role == role)
    }

    /// The stride of index number `index`, in elements, in a dense copy of `operand` with `counts`
    /// values of each index. The stride is 0 if the operand lacks the index.
    fn dense_stride(&self, counts: &[usize], index: usize, operand: usize) -> isize {
        let selection = &self.operands[operand].selection;
        let Some(axis) = self.indices[index].axes[operand] else {
            return 0;
        };
        let mut stride: isize = 1;
        for (other, &values) in self.indices.iter().zip(counts) {
            if let Some(other_axis) = other.axes[operand]
                && selection.depth(other_axis) > selection.depth(axis)
            {
                stride = stride.saturating_mul(values as isize);
            }
        }
        stride
    }

    /// The loops of a contraction of dense operands, with `counts` values of each index.
    fn dense_loops(&self, counts: &[usize]) -> Vec<Loop> {
        let dense_loop = |index: usize| Loop {
            len: counts[index],
            a: self.dense_stride(counts, index, A),
            b: self.dense_stride(counts, index, B),
            c: self.dense_stride(counts, index, C),
        };
        (0..counts.len()).map(dense_loop).collect()
    }

    /// The *extent* of each index, which is its most values in one tile, out of `counts`.
    fn extents(&self, counts: &[usize]) -> Vec<usize> {
        let total = |role| {
            let counts_of_role = self.indices_of(role).map(|index| counts[index]);
            counts_of_role.fold(1, usize::saturating_mul)
        };
        let rows = total(Role::Row);
        let columns = total(Role::Column);
        let terms = total(Role::Summed);
        // Memory limits the speed of narrow and of batched products, so their tiles follow the
        // operands' memory.
        if rows.min(columns) <= NARROW || total(Role::Batch) > 1 {
            return tile_extents(&self.dense_loops(counts), BUDGET);
        }
        // Where one side of the tile is short, the other sides grow into the rest of the budget.
        let longer_side = rows.max(columns).min(TILE_SIDE);
        let tile_terms = terms.min(BUDGET / longer_side);
        let elements_per_row = tile_terms.max(columns.min(TILE_SIDE));
        let most_rows = (BUDGET / elements_per_row).max(TILE_SIDE);
        let tile_rows = rows.min(most_rows);
        let elements_per_column = tile_terms.max(tile_rows);
        let most_columns = (BUDGET / elements_per_column).max(TILE_SIDE);
        let tile_columns = columns.min(most_columns);

        let mut extents = vec![1; counts.len()];
        self.share_side(Role::Row, tile_rows, counts, &mut extents);
        self.share_side(Role::Column, tile_columns, counts, &mut extents);
        self.share_side(Role::Summed, tile_terms, counts, &mut extents);
        extents
    }

    /// Sets the extents of the indices of `role`, so that their product is at most `side`.
    fn share_side(&self, role: Role, side: usize, counts: &[usize], extents: &mut [usize]) {
        let mut grow = |index: usize, most: usize| {
            let others = self.indices_of(role).filter(|&other| other != index);
            let taken: usize = others.map(|other| extents[other]).product();
            extents[index] = counts[index].min(most).min(side / taken);
        };
        // Each operand's fastest axis first gets whole cache lines.
        for index in self.indices_of(role) {
            if self.is_a_fastest_axis(index) {
                grow(index, WHOLE_LINES);
            }
        }
        // Then each index takes the room that is left, from the innermost index outward.
        for index in self.indices_of(role).rev() {
            grow(index, side);
        }
    }

    /// Cuts the `ranges` of index number `index` into bands of at most `extent` values.
    fn cut(&self, stationary: usize, index: usize, ranges: &Ranges, extent: usize) -> Vec<Band> {
        // The small blocks of a cyclic axis follow each other in their owner's memory, and so can
        // share a band.
        let own = self.operands[stationary];
        let own_axis = self.indices[index].axes[stationary];
        let ranges_adjoin = own_axis.is_some_and(|axis| own.selection.steps[axis].abs() == 1)
            && !own.storage.distribution.has_ghosts();
        let mut bands = Vec::<Band>::new();
        let mut room_in_last_band = 0;
        for range in ranges {
            if ranges_adjoin
                && range.len() <= room_in_last_band
                && let Some(last_band) = bands.last_mut()
            {
                room_in_last_band -= range.len();
                last_band.push(range.clone());
                continue;
            }
            let mut start = range.start;
            while start < range.end {
                let run = self.run_in_place(index, start).min(range.end - start);
                let len = first_of_equal_bands(run, extent);
                bands.push(std::iter::once(start..start + len).collect());
                start += len;
                room_in_last_band = extent - len;
            }
        }
        bands
    }

    /// How many values of index number `index`, from `start` on, lie in one block of each operand that is
    /// worth reading in place.
    fn run_in_place(&self, index: usize, start: usize) -> usize {
        let sizes = self.operands.map(|operand| operand.selection.len());
        let largest = sizes.into_iter().max().unwrap_or(0);
        let mut shortest = usize::MAX;
        for (operand, axis) in self.operands.iter().zip(self.indices[index].axes) {
            let Some(axis) = axis else { continue };
            let distribution = &operand.storage.distribution;
            let (run, _owner) = distribution.run_in_block(&operand.selection, axis, start);
            let least_run = if operand.selection.len() < largest / 4 {
                SHORTEST_IN_PLACE_IF_SMALL
            } else {
                SHORTEST_IN_PLACE
            };
            if run >= least_run {
                shortest = shortest.min(run);
            }
        }
        shortest
    }
}

/// The length of the first band, if `len` values are cut evenly into bands of at most `extent`.
fn first_of_equal_bands(len: usize, extent: usize) -> usize {
    /// A long band is a multiple of this, so that it fills whole vectors of any type.
    const VECTOR: usize = 16;
    let bands = len.div_ceil(extent);
    let mut first = len.div_ceil(bands);
    if first >= 4 * VECTOR {
        first = first.next_multiple_of(VECTOR);
    }
    first.min(extent).min(len)
}
