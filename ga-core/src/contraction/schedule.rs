//! Cuts one rank's products into tiles, whose operands fit in bounded buffers.

#![forbid(unsafe_code)]

use super::indices::{A, B, C, Contraction, Ranges, Role, count};
use tensor_kernels::{Loop, tile_extents};

/// The rows or columns, and the summed values, of a tile of a large product.
const BAND: usize = 1024;
const PANEL: usize = 384;
/// A product with no more rows or columns than this is limited by memory.
const NARROW: usize = 4;
/// The most elements of a factor's tile. That of the result has at most `BAND * BAND`.
const BUDGET: usize = BAND * PANEL;
/// A tile ends where an operand's block does, so that the operand can be read in place. A block that
/// is shorter than this is copied instead, because short tiles multiply slowly.
const SHORTEST_IN_PLACE: usize = 32;

/// A tile's values of one index. In the stationary operand they follow each other in memory.
pub(super) type Band = Ranges;

impl Contraction<'_> {
    /// For each index, the bands that cover `work`. A tile has one band of each index.
    pub fn bands(&self, stationary: usize, work: &[Ranges]) -> Vec<Vec<Band>> {
        let extents = self.extents(&work.iter().map(|ranges| count(ranges)).collect::<Vec<_>>());
        let cut = |i: usize| self.cut(stationary, i, &work[i], extents[i]);
        let mut bands: Vec<_> = (0..work.len()).map(cut).collect();
        // Ranks start at different places, so that they do not all turn to the same owner.
        let group = &self.operands[stationary].storage.group;
        for bands in &mut bands {
            let turn = bands.len() * group.rank() / group.size();
            bands.rotate_left(turn);
        }
        bands
    }

    fn is_fastest_in(&self, i: usize, operand: usize) -> bool {
        self.indices[i].axes[operand] == Some(self.operands[operand].selection.fast_axis())
    }

    /// The loops of a contraction of dense operands, with `counts` values of each index.
    fn dense_loops(&self, counts: &[usize]) -> Vec<Loop> {
        let stride = |i: usize, operand: usize| {
            let depth = |i: usize| {
                Some(
                    self.operands[operand]
                        .selection
                        .depth(self.indices[i].axes[operand]?),
                )
            };
            let faster = (0..counts.len()).filter(|&other| depth(other) > depth(i));
            let elements = faster.fold(1, |all: isize, other| {
                all.saturating_mul(counts[other] as isize)
            });
            if depth(i).is_some() { elements } else { 0 }
        };
        let dense = |i: usize| Loop {
            len: counts[i],
            a: stride(i, A),
            b: stride(i, B),
            c: stride(i, C),
        };
        (0..counts.len()).map(dense).collect()
    }

    /// The most values of each index in one tile, out of `counts`.
    fn extents(&self, counts: &[usize]) -> Vec<usize> {
        let of_role = |role| (0..counts.len()).filter(move |&i| self.indices[i].role == role);
        let total = |role| of_role(role).fold(1, |all: usize, i| all.saturating_mul(counts[i]));
        let [rows, columns, summed] = [Role::Row, Role::Column, Role::Summed].map(total);
        // Memory limits the speed of these, so their tiles follow the operands' memory.
        if rows.min(columns) <= NARROW || total(Role::Batch) > 1 {
            return tile_extents(&self.dense_loops(counts), BUDGET);
        }
        // Where one side is short, the others grow into the room that it leaves.
        let tile_terms = summed.min(BUDGET / rows.max(columns).min(BAND));
        let tile_rows = rows.min((BUDGET / tile_terms.max(columns.min(BAND))).max(BAND));
        let tile_columns = columns.min((BUDGET / tile_terms.max(tile_rows)).max(BAND));

        let mut extents = vec![1; counts.len()];
        for (role, budget) in [
            (Role::Row, tile_rows),
            (Role::Column, tile_columns),
            (Role::Summed, tile_terms),
        ] {
            // Each operand's fastest axis first gets whole cache lines.
            let fastest =
                of_role(role).filter(|&i| (0..3).any(|operand| self.is_fastest_in(i, operand)));
            let claims = fastest
                .map(|i| (i, 16))
                .chain(of_role(role).rev().map(|i| (i, budget)));
            for (i, most) in claims {
                extents[i] = 1;
                let room = budget / of_role(role).map(|i| extents[i]).product::<usize>();
                extents[i] = counts[i].min(most).min(room);
            }
        }
        extents
    }

    /// Cuts the `ranges` of index number `i` into bands of at most `extent` values.
    fn cut(&self, stationary: usize, i: usize, ranges: &Ranges, extent: usize) -> Vec<Band> {
        // The small blocks of a cyclic axis follow each other in their owner's memory, and so can
        // share a band.
        let own = self.operands[stationary];
        let own_axis = self.indices[i].axes[stationary];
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
                let run = self.run_in_place(i, start).min(range.end - start);
                let len = first_of_equal_bands(run, extent);
                bands.push(std::iter::once(start..start + len).collect());
                start += len;
                room_in_last_band = extent - len;
            }
        }
        bands
    }

    /// How many values of index number `i`, from `start` on, lie in one block of each operand that is
    /// worth reading in place.
    fn run_in_place(&self, i: usize, start: usize) -> usize {
        let mut shortest = usize::MAX;
        for (operand, axis) in self.operands.iter().zip(self.indices[i].axes) {
            let Some(axis) = axis else { continue };
            let distribution = &operand.storage.distribution;
            let (run, _) = distribution.run_in_block(&operand.selection, axis, start);
            if run >= SHORTEST_IN_PLACE {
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
