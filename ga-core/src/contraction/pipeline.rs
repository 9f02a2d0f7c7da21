//! Runs one rank's tiles. While a tile is multiplied, the factors of the next tile arrive, and the
//! result of the previous tile leaves.

use super::indices::{A, B, C, Contraction, Index, Role, count};
use super::long_sums::{LongSums, PlaceInSum};
use super::parts::{Part, Staging};
use super::schedule::Band;
use crate::geometry::tile::advance;
use crate::one_sided::InFlight;
use crate::storage::memory::Memory;
use crate::{MAX_AXES, Result};
use rma_engine::Op;
use tensor_kernels::Loop;

/// A tile whose factors are on their way.
struct PendingTile<'a> {
    /// Dropping this waits for the factors.
    arriving: InFlight<'a>,
    loops: Vec<Loop>,
    /// By the operand's number.
    memories: [Memory; 3],
    place_in_sum: PlaceInSum,
    /// The part of the result to accumulate after this tile. `None` if the result is stationary, or
    /// if more tiles add to the part.
    to_accumulate: Option<Part<'a>>,
}

/// Computes the products that use this rank's elements of the `stationary` operand.
///
/// # Safety
/// A phase borrows the operands, the result mutably. No index is empty. `sums` and `add` suit the type
/// of the elements. Unless the result is stationary, every rank has scaled the result, and `sums`
/// overwrites old values.
pub(super) unsafe fn run(
    contraction: &Contraction,
    stationary: usize,
    mut sums: LongSums,
    add: Op,
) -> Result<()> {
    let indices = &contraction.indices;
    let result = &contraction.operands[C].storage;
    let Some(work) = contraction.owned(stationary, result.group.rank()) else {
        return Ok(());
    };
    let bands = contraction.bands(stationary, &work);
    let band_counts: Vec<_> = bands.iter().map(Vec::len).collect();
    // The summed indices come last, so the tiles of one part of the result follow each other.
    let first_summed = indices.partition_point(|index| index.role != Role::Summed);
    let begins_a_sum = |numbers: &[usize]| numbers[first_summed..].iter().all(|&band| band == 0);

    // Declared before any transfer, so that the buffers outlive every transfer.
    let mut staging = [A, B, C].map(|operand| Staging::new(operand, stationary));
    let mut leaving = InFlight::new(result);
    // For each index, the number of its band in the next tile.
    let mut band_numbers = vec![0; indices.len()];
    let mut more = true;
    let mut pending = None;
    while more {
        let tile = pick_bands(&bands, &band_numbers);
        let is_first = begins_a_sum(&band_numbers);
        more = advance(&mut band_numbers, &band_counts);
        let is_last = begins_a_sum(&band_numbers);

        let mut arriving = InFlight::new(result);
        let mut place = |operand: usize| {
            let part = part_of_tile(contraction, operand, &tile);
            // SAFETY: only the previous tile is pending, and this tile will wait for `arriving`.
            unsafe { staging[operand].place(part, &mut arriving.handle) }
        };
        let a = place(A)?;
        let b = place(B)?;
        let c = place(C)?;
        let memories = [a.memory, b.memory, c.memory];
        let next = PendingTile {
            arriving,
            loops: loops_of_tile(indices, &tile, &memories),
            memories,
            place_in_sum: PlaceInSum { is_first, is_last },
            to_accumulate: (is_last && stationary != C).then_some(c.part),
        };
        if let Some(previous) = pending.replace(next) {
            // SAFETY: the tiles are finished in their order, under this function's own contract.
            unsafe { previous.finish(&mut sums, add, &mut leaving)? };
        }
    }
    if let Some(last) = pending {
        // SAFETY: as for the other tiles.
        unsafe { last.finish(&mut sums, add, &mut leaving)? };
    }
    Ok(())
}

impl<'a> PendingTile<'a> {
    /// Waits for the factors and multiplies them. If that completes a part of the result in a buffer,
    /// this starts to accumulate the part, and `leaving` becomes that transfer.
    ///
    /// # Safety
    /// As for [`run`]. All preceding tiles are finished, and the buffers outlive `leaving`.
    unsafe fn finish(self, sums: &mut LongSums, add: Op, leaving: &mut InFlight<'a>) -> Result<()> {
        drop(self.arriving);
        let starts = self.memories.map(|memory| memory.start);
        // SAFETY: the factors have arrived, and the result's part is this rank's own or a buffer.
        unsafe { sums.add_tile(self.loops, starts, self.place_in_sum) };
        let Some(part) = self.to_accumulate else {
            return Ok(());
        };
        // Dropping the old value waits for the previous part, and so frees that part's buffer.
        *leaving = InFlight::new(&part.operand.storage);
        // SAFETY: the buffer holds the part, and `leaving` is waited for before the buffer is reused.
        unsafe { part.start(add, &self.memories[C], &mut leaving.handle) }
    }
}

/// The tile that has, for each index, the band with the given number.
fn pick_bands<'a>(bands: &'a [Vec<Band>], numbers: &[usize]) -> Vec<&'a Band> {
    let mut tile = Vec::with_capacity(bands.len());
    for (bands_of_index, &number) in bands.iter().zip(numbers) {
        tile.push(&bands_of_index[number]);
    }
    tile
}

fn part_of_tile<'a>(contraction: &Contraction<'a>, operand: usize, tile: &[&'a Band]) -> Part<'a> {
    let mut part = Part {
        operand: contraction.operands[operand],
        bands: [&[]; MAX_AXES],
    };
    for (index, &band) in contraction.indices.iter().zip(tile) {
        if let Some(axis) = index.axes[operand] {
            part.bands[axis] = band;
        }
    }
    part
}

/// A loop for each index of a tile whose parts lie in `memories`.
fn loops_of_tile(indices: &[Index], tile: &[&Band], memories: &[Memory; 3]) -> Vec<Loop> {
    let mut loops = Vec::with_capacity(indices.len());
    for (index, band) in indices.iter().zip(tile) {
        let stride = |operand: usize| match index.axes[operand] {
            Some(axis) => memories[operand].strides[axis],
            None => 0,
        };
        loops.push(Loop {
            len: count(band),
            a: stride(A),
            b: stride(B),
            c: stride(C),
        });
    }
    loops
}
