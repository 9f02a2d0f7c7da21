//! Feeds a reduction along one axis with dense slabs of bounded size. Nothing here has a type.

use super::tiles::tiles_of;
use crate::Result;
use crate::geometry::selection::Selection;
use crate::geometry::tile::chunks;
use crate::storage::Storage;
use crate::storage::memory::{Buffer, Memory};
use crate::storage::region::Region;
use rma_engine::Op;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// The elements that are fetched at once, unless one lane is longer and must be whole.
const BUDGET: usize = 1 << 15;

/// Updates results of shape `[outer, inner]` from values of shape `[outer, len, inner]`.
pub(super) struct Kernel<'a> {
    pub run: &'a mut dyn FnMut(*mut u8, *const u8, [usize; 3]),
    pub needs_whole_lanes: bool,
}

/// Updates `results`, which has length 1 on axis `at`, from `values`, in ascending order along it.
///
/// # Safety
/// A phase borrows `source`, no other rank uses `results`, and `kernel` takes the arrays' types.
unsafe fn reduce_box(
    (source, values): (&Storage, Selection),
    (target, results): (&Storage, Selection),
    at: usize,
    kernel: &mut Kernel,
) -> Result<()> {
    let (order, len) = (values.memory_order(), values.shape[at]);
    let (values, results) = (values.permuted(&order), results.permuted(&order));
    let at = (order.iter().position(|&along| along == at)).expect("a permutation");
    let last = values.ndim - 1;
    let least = if kernel.needs_whole_lanes || at == last {
        len
    } else {
        len.min(16)
    };
    let [mut fetched, mut updated, mut spare] = <[Buffer; 3]>::default();
    tiles_of(
        results.shape(),
        BUDGET / least.max(1),
        [last; 2],
        &mut |mut tile| {
            let results = results.part(&tile);
            let (count, inner) = (results.len(), results.shape()[at..].iter().product());
            let out = updated.reserve(count * target.element);
            let out = Memory::dense(out, results.shape(), target.element);
            // SAFETY: the buffer has room for the tile, and only this rank uses these results.
            unsafe { target.transfer(Op::Get, &results, &out)? };
            let most = if kernel.needs_whole_lanes {
                len
            } else {
                BUDGET / count
            };
            for range in chunks(0..len, most.max(1)).chain((len == 0).then_some(0..0)) {
                (tile.first[at], tile.shape[at]) = (range.start, range.len());
                let values = values.part(&tile);
                let start = fetched.reserve(values.len() * source.element);
                if len != 0 {
                    let to = Memory::dense(start, values.shape(), source.element);
                    // SAFETY: the buffer has room for the tile, and a phase borrows the source.
                    unsafe { source.fetch(&values, &to, &mut spare)? };
                }
                (kernel.run)(out.start, start, [count / inner, range.len(), inner]);
            }
            // SAFETY: the buffer holds the tile, and only this rank uses these results.
            unsafe { target.transfer(Op::Put, &results, &out) }
        },
    )
}

/// Each rank computes its own elements of `target`, which lacks `source`'s axis `at`.
///
/// # Safety
/// A phase borrows `source` and, mutably, `target`, and `kernel` takes their types.
pub(super) unsafe fn by_result(
    source: &Region,
    target: &Region,
    at: usize,
    kernel: &mut Kernel,
) -> Result<()> {
    let results = target.selection.insert_axis(at)?;
    (target.storage).try_own_pieces(&results, &mut |mut piece, _| {
        let results = (&*target.storage, results.part(&piece));
        piece.shape[at] = source.selection.shape[at];
        // SAFETY: the results are this rank's own.
        unsafe {
            reduce_box(
                (&source.storage, source.selection.part(&piece)),
                results,
                at,
                kernel,
            )
        }
    })
}

/// Each rank reduces its own elements of `source`, into the slab of `partial` that has the number of
/// its part of the grid along axis `at`.
///
/// # Safety
/// A phase borrows `source` and, mutably, `partial`, and `kernel` takes their types.
pub(super) unsafe fn by_source(
    source: &Region,
    partial: &Region,
    at: usize,
    kernel: &mut Kernel,
) -> Result<()> {
    let Region { storage, selection } = source;
    storage.try_own_pieces(selection, &mut |mut piece, _| {
        let values = (&**storage, selection.part(&piece));
        let part = storage
            .distribution
            .run_in_block(selection, at, piece.first[at])
            .1;
        (piece.first[at], piece.shape[at]) = (part, 1);
        // SAFETY: two ranks differ in their part along `at` or in their indices on another axis.
        unsafe {
            reduce_box(
                values,
                (&partial.storage, partial.selection.part(&piece)),
                at,
                kernel,
            )
        }
    })
}

/// Gives `update` its arguments as slices.
///
/// # Safety
/// The closure is used only as a [`Kernel`] from an array of `T` to one of `U`.
pub(super) unsafe fn typed<T, U>(
    mut update: impl FnMut(&mut [U], &[T], [usize; 3]),
) -> impl FnMut(*mut u8, *const u8, [usize; 3]) {
    move |results, values, [outer, len, inner]| {
        // SAFETY: `reduce_box` has filled two aligned buffers of its own with this many elements.
        let (results, values) = unsafe {
            let results = from_raw_parts_mut(results.cast(), outer * inner);
            (results, from_raw_parts(values.cast(), outer * len * inner))
        };
        update(results, values, [outer, len, inner])
    }
}
