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
/// A tile ends with a block, so that it can be read in place, unless that makes it shorter than this.
/// Half of it will do for an operand that is too large for the cache, where a copy costs more.
const SHORT: usize = 64;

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

    fn cut(&self, stationary: usize, i: usize, ranges: &Ranges, extent: usize) -> Vec<Band> {
        let (axes, own) = (self.indices[i].axes, self.operands[stationary]);
        let adjoining = axes[stationary].is_some_and(|axis| own.selection.steps[axis].abs() == 1)
            && !own.storage.distribution.has_ghosts();
        let (mut bands, mut room) = (Vec::<Band>::new(), 0);
        for range in ranges {
            // Small cyclic blocks make one large product.
            if let Some(last) = bands
                .last_mut()
                .filter(|_| adjoining && range.len() <= room)
            {
                room -= range.len();
                last.push(range.clone());
                continue;
            }
            let mut start = range.start;
            while start < range.end {
                let blocks = self
                    .operands
                    .iter()
                    .zip(axes)
                    .filter_map(|(operand, axis)| {
                        let (blocks, all) = (&operand.storage.distribution, &operand.selection);
                        let run = blocks.run_in_block(all, axis?, start).0;
                        let elements = all.shape[..all.ndim]
                            .iter()
                            .fold(1_usize, |n, &len| n.saturating_mul(len));
                        (run >= if elements > 16 * BUDGET {
                            SHORT / 2
                        } else {
                            SHORT
                        })
                        .then_some(run)
                    });
                let run = blocks.fold(range.end - start, usize::min);
                let even = run.div_ceil(run.div_ceil(extent));
                let len = even
                    .next_multiple_of(if even < 64 { 1 } else { 16 })
                    .min(extent)
                    .min(run);
                bands.push(std::iter::once(start..start + len).collect());
                (start, room) = (start + len, extent - len);
            }
        }
        bands
    }
}
