//! Contractions whose speed is that of memory: sums, permutations, dot products, and products by a vector.
//!
//! The loops are cut into tiles that fit the cache. In a tile, one loop is innermost and becomes vector
//! instructions. That loop runs either along the result or along the sum.

mod row;
mod sums;
mod tile;

use crate::number::Number;
use crate::prefetch::prefetch_operand;
use crate::task::{IN_A, IN_B, IN_C, Loop, Task, elements, sort_by_memory, trips};
use crate::tiling::tile_extents;
use pulp::Simd;
use sums::{FEW_SUMS, MANY_SUMS, STRIP, stays_in_registers};
use tile::Tile;

/// The bytes of all operands in one tile.
const TILE_BYTES: usize = 256 << 10;

/// # Safety
/// As for [`contract`](crate::contract). No loop is empty.
pub(crate) unsafe fn run<T: Number, S: Simd>(simd: S, mut task: Task<T>) {
    let largest = [IN_C, IN_B, IN_A]
        .into_iter()
        .max_by_key(|&stride| elements(&task.loops, stride));
    sort_by_memory(&mut task.loops, largest.unwrap_or(IN_A));
    let inner = take_inner_loop::<T>(&mut task.loops);
    task.loops.push(inner);
    // Only the second factor has fast code for staying fixed in the innermost loop.
    if inner.a == 0 {
        task.swap_factors();
    }
    let extents = tile_extents(&task.loops, TILE_BYTES / size_of::<T>());
    // SAFETY: the arguments are this function's own.
    unsafe { run_tiles(simd, task, &extents, 0) };
}

/// Removes the loop that costs least as the innermost. The costs are rough cycles for each term.
fn take_inner_loop<T>(loops: &mut Vec<Loop>) -> Loop {
    const CONTIGUOUS_ACCESS: f64 = 0.15;
    const STRIDED_ACCESS: f64 = 1.0;
    const STARTING_A_ROW: f64 = 12.0;
    const STARTING_A_SHORT_ROW: f64 = 3.0;
    const JOINING_PARTIAL_SUMS: f64 = 20.0;
    let terms = trips(loops.iter().filter(|each| each.is_summed())) as f64;
    let access = |stride: isize| match stride {
        0 => 0.0,
        _ if stride == size_of::<T>() as isize => CONTIGUOUS_ACCESS,
        _ => STRIDED_ACCESS,
    };
    let cost = |each: &Loop| {
        let is_short = if each.is_summed() {
            each.len as f64 == terms && (FEW_SUMS..MANY_SUMS).contains(&each.len)
        } else {
            stays_in_registers(each.len)
        };
        let row_cost = if is_short {
            STARTING_A_SHORT_ROW
        } else {
            STARTING_A_ROW
        };
        let start = row_cost / each.len.min(STRIP) as f64;
        let finish = if each.is_summed() && is_short {
            STARTING_A_SHORT_ROW
        } else if each.is_summed() {
            JOINING_PARTIAL_SUMS
        } else {
            access(each.c)
        };
        access(each.a) + access(each.b) + start + finish / terms
    };
    let cheapest = (0..loops.len()).min_by(|&x, &y| cost(&loops[x]).total_cmp(&cost(&loops[y])));
    match cheapest {
        Some(which) => loops.remove(which),
        None => Loop::ONCE,
    }
}

/// Cuts the loops from number `which` on into their `extents`.
///
/// # Safety
/// `task` meets the contract of [`contract`](crate::contract), and has no empty loop.
unsafe fn run_tiles<T: Number, S: Simd>(simd: S, task: Task<T>, extents: &[usize], which: usize) {
    let is_cut = |&which: &usize| extents[which] < task.loops[which].len;
    let Some(which) = (which..extents.len()).find(is_cut) else {
        // SAFETY: the task is valid.
        return unsafe { run_tile(simd, task) };
    };
    for part in parts(&task, which, extents[which]) {
        // SAFETY: the part lies within the task.
        unsafe { run_tiles(simd, part, extents, which + 1) };
    }
}

/// Cuts loop number `which` into parts of `extent`, which are to run in order.
fn parts<T: Number>(task: &Task<T>, which: usize, extent: usize) -> impl Iterator<Item = Task<T>> {
    let cut = task.loops[which];
    (0..cut.len).step_by(extent).map(move |first| {
        let mut part = task.part(which, first..cut.len.min(first + extent));
        if cut.is_summed() && first != 0 {
            // The first part has scaled the result, and the later parts add to the result.
            part.beta = T::one();
        }
        part
    })
}

/// Runs a task that fits the cache, and whose last loop is the innermost.
///
/// # Safety
/// `task` meets the contract of [`contract`](crate::contract), and has no empty loop.
unsafe fn run_tile<T: Number, S: Simd>(simd: S, task: Task<T>) {
    let inner = task.loops[task.loops.len() - 1];
    // The inner loop meets the lines of a strided operand out of order, so they are all fetched first.
    let is_strided = |stride: isize| stride.unsigned_abs() > size_of::<T>();
    if is_strided(inner.a) {
        prefetch_operand(task.a.start, &task.loops, IN_A);
    }
    if let Some(b) = task.b.filter(|_| is_strided(inner.b)) {
        prefetch_operand(b.start, &task.loops, IN_B);
    }
    if is_strided(inner.c) {
        prefetch_operand(task.c, &task.loops, IN_C);
    }
    simd.vectorize(Tile(task));
}
