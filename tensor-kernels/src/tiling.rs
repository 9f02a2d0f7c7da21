//! The shape of a tile, for a contraction whose speed is that of memory.

#![forbid(unsafe_code)]

use crate::task::{IN_A, IN_B, IN_C, Loop, Stride, elements, trips};

/// Starting to read a new stretch of memory takes as long as reading this many elements.
const COST_OF_A_STRETCH: f64 = 128.0;

/// For each loop, its length in a tile whose operands have at most `budget` elements together.
///
/// The tile keeps long stretches of each operand's memory, and makes few passes over any operand.
pub fn tile_extents(loops: &[Loop], budget: usize) -> Vec<usize> {
    let mut tile = loops.to_vec();
    let size = |tile: &[Loop]| {
        let sizes = [IN_A, IN_B, IN_C].map(|stride| elements(tile, stride));
        sizes.into_iter().fold(0, usize::saturating_add)
    };
    while size(&tile) > budget {
        let divisible = (0..tile.len()).filter(|&which| tile[which].len > 1);
        let costs = divisible.map(|which| (which, cost_of_halving(&tile, which)));
        let Some((cheapest, _)) = costs.min_by(|(_, cost), (_, other)| cost.total_cmp(other))
        else {
            break;
        };
        tile[cheapest].len = half(tile[cheapest].len);
    }
    tile.iter().map(|each| each.len).collect()
}

/// About half of `len`. A long loop is cut at a multiple of the widest vector.
pub(crate) fn half(len: usize) -> usize {
    /// The elements in the widest vector: 64 bytes of `f32`.
    const VECTOR: usize = 16;
    if len < 4 * VECTOR {
        len.div_ceil(2)
    } else {
        (len / 2).next_multiple_of(VECTOR)
    }
}

/// The further traffic, in elements, if `tile` is cut in two across loop number `which`.
pub(crate) fn cost_of_halving(tile: &[Loop], which: usize) -> f64 {
    let cost_in = |stride: Stride| {
        let size = elements(tile, stride) as f64;
        let step = stride(&tile[which]).unsigned_abs();
        if step == 0 {
            // Both halves pass over the whole operand.
            return size;
        }
        // This loop and the faster loops make one stretch of memory, which the cut breaks in two.
        let is_inside = |each: &&Loop| (1..=step).contains(&stride(each).unsigned_abs());
        let stretch = trips(tile.iter().filter(is_inside));
        COST_OF_A_STRETCH * size / stretch as f64
    };
    // The result is both read and written.
    cost_in(IN_A) + cost_in(IN_B) + 2.0 * cost_in(IN_C)
}
