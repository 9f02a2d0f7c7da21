//! Walks up to three patches in step, as runs of contiguous elements.
//!
//! All the geometry is here and has no type, so an algorithm compiles only a loop over slices.

use super::tiles::tiles;
use crate::Result;
use crate::geometry::selection::Selection;
use crate::geometry::tile::each_index;
use crate::groups::threads::{Share, in_shares};
use crate::storage::Storage;
use crate::storage::memory::{self, Buffer, Memory};
use crate::storage::region::Region;

const MOST: usize = 3;

/// What the kernel does to the first operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// Whatever suits memory.
    Any,
    /// Each lane is consecutive in the row-major order of the patch, from [`Lane::at`].
    RowMajor,
}

/// The same elements of each operand.
pub(crate) struct Lane {
    starts: [*mut u8; MOST],
    len: usize,
    pub at: usize,
}

impl Lane {
    /// # Safety
    /// The operand exists and holds `T`, and [`write`](Self::write) has not borrowed it.
    #[inline(always)]
    pub unsafe fn read<T>(&self, operand: usize) -> &[T] {
        // SAFETY: `lanes` made these `len` elements contiguous, and its phase keeps writers away.
        unsafe { std::slice::from_raw_parts(self.starts[operand].cast(), self.len) }
    }

    /// # Safety
    /// The first operand holds `T`, is walked with [`Access::Write`], and is borrowed only once.
    #[inline(always)]
    #[expect(
        clippy::mut_from_ref,
        reason = "the other operands are borrowed beside it"
    )]
    pub unsafe fn write<T>(&self) -> &mut [T] {
        // SAFETY: `lanes` made these `len` elements contiguous, and only their owner visits them.
        unsafe { std::slice::from_raw_parts_mut(self.starts[0].cast(), self.len) }
    }
}

/// The elements from the start of `memory` that are contiguous in row-major order.
pub(super) fn contiguous(memory: &Memory, shape: &[usize], element: usize) -> usize {
    let mut run = 1;
    for (&len, &stride) in shape.iter().zip(&memory.strides).rev() {
        if len > 1 && stride != (run * element) as isize {
            break;
        }
        run *= len;
    }
    run
}

/// The first axes of `shape`, outside its last `len` elements.
pub(super) fn outside(shape: &[usize], len: usize) -> &[usize] {
    let outer = (0..shape.len()).find(|&i| shape[i..].iter().product::<usize>() == len);
    &shape[..outer.unwrap_or(shape.len())]
}

/// Where `part` of `region` can be read in place, in lanes that are worth a call.
fn in_place(region: &Region, part: &Selection) -> Option<Memory> {
    /// Many lanes that are shorter than this are better copied together.
    const SHORT: usize = 16;
    let long = |memory: &Memory| {
        let len = contiguous(memory, part.shape(), region.storage.element);
        len >= SHORT || len > 1 && part.len() <= SHORT * len
    };
    (region.storage.mapped(part)).filter(|memory| part.len() == 1 || long(memory))
}

struct Walk<'a> {
    operands: &'a [&'a Region],
    order: Order,
    kernel: &'a mut dyn FnMut(&Lane),
}

impl Walk<'_> {
    /// `numbers` holds row-major positions in place of addresses.
    fn run(&mut self, shape: &[usize], sides: &[Memory; MOST], numbers: &Memory) {
        let operands = self.operands.iter().zip(sides);
        let runs = operands.map(|(region, side)| contiguous(side, shape, region.storage.element));
        let numbered = (self.order == Order::RowMajor).then(|| contiguous(numbers, shape, 1));
        let len = runs.chain(numbered).min().unwrap_or(1);
        let outer = outside(shape, len);
        each_index(outer, |index| {
            let index = &index[..outer.len()];
            let starts = sides.each_ref().map(|side| side.at(index).start);
            let at = numbers.at(index).start.addr();
            (self.kernel)(&Lane { starts, len, at });
        });
    }
}

/// Calls `kernel` on lanes that cover this rank's elements of the first operand once.
///
/// # Safety
/// The operands have one shape. A phase borrows them all, the first mutably if it is written.
pub(crate) unsafe fn lanes(
    operands: &[&Region],
    access: Access,
    order: Order,
    kernel: &mut dyn FnMut(&Lane),
) -> Result<()> {
    // SAFETY: one share is all of them, so each element is visited once.
    unsafe { share_of_lanes(Share::ALL, operands, access, order, kernel) }
}

/// [`lanes`] in any order, on this rank's threads. Each folds its lanes into a value of its own.
///
/// # Safety
/// As for `lanes`, and other threads may use the elements.
pub(super) unsafe fn fold_lanes<V: Default + Send>(
    operands: &[&Region],
    access: Access,
    kernel: &(dyn Fn(&mut V, &Lane) + Sync),
) -> Result<Vec<V>> {
    let (Region { storage, selection }, task) = (operands[0], |share| {
        let mut total = V::default();
        let kernel = &mut |lane: &Lane| kernel(&mut total, lane);
        // SAFETY: each share is taken once, and shares have no element in common.
        unsafe { share_of_lanes(share, operands, access, Order::Any, kernel) }.map(|()| total)
    });
    let elements = selection.len().min(storage.distribution.own_cells());
    in_shares(&storage.group, elements, &task)
        .into_iter()
        .collect()
}

/// [`fold_lanes`] for a kernel that writes.
///
/// # Safety
/// As for `fold_lanes`.
pub(crate) unsafe fn update_lanes(
    operands: &[&Region],
    kernel: &(dyn Fn(&Lane) + Sync),
) -> Result<()> {
    // SAFETY: the operands are borrowed as `fold_lanes` needs, by this function's contract.
    unsafe { fold_lanes(operands, Access::Write, &|(), lane| kernel(lane)) }.map(drop)
}

unsafe fn share_of_lanes(
    share: Share,
    operands: &[&Region],
    access: Access,
    order: Order,
    kernel: &mut dyn FnMut(&Lane),
) -> Result<()> {
    let (lead, count) = (operands[0], operands.len());
    let operand = |number: usize| operands[number.min(count - 1)];
    let distribution = &lead.storage.distribution;
    let alike = |other: &&Region| other.is_whole() && other.storage.distribution == *distribution;
    if order == Order::Any && !distribution.has_ghosts() && operands.iter().all(alike) {
        let cells = share.of(distribution.own_cells());
        let start = |storage: &Storage| {
            storage
                .own_start()
                .wrapping_add(cells.start * storage.element)
        };
        let starts = std::array::from_fn(|number| start(&operand(number).storage));
        if let len @ 1.. = cells.len() {
            kernel(&Lane { starts, len, at: 0 });
        }
        return Ok(());
    }

    let views: [_; MOST] = std::array::from_fn(|number| match order {
        Order::Any => (operand(number).selection).permuted(&lead.selection.memory_order()),
        Order::RowMajor => operand(number).selection,
    });
    let last = views[0].ndim.saturating_sub(1);
    let crossing = views
        .iter()
        .map(Selection::fast_axis)
        .find(|&axis| axis != last);
    let widest = operands
        .iter()
        .fold(1, |most, region| region.storage.element.max(most));
    let numbers = Memory::dense(std::ptr::null_mut(), views[0].shape(), 1);
    let (mut buffers, mut spare) = (<[Buffer; MOST]>::default(), Buffer::default());
    let mut walk = Walk {
        operands,
        order,
        kernel,
    };
    lead.storage
        .share_of_pieces(share, &views[0], &mut |piece, own| {
            let (pieces, numbers) = (
                views.map(|view| view.part(&piece)),
                numbers.at(&piece.first),
            );
            let mut sides = [own; MOST];
            if (0..count).all(|i| {
                in_place(operands[i], &pieces[i])
                    .map(|side| sides[i] = side)
                    .is_some()
            }) {
                (1..count).for_each(|i| operands[i].storage.count_read(&pieces[i]));
                walk.run(pieces[0].shape(), &sides, &numbers);
                return Ok(());
            }
            tiles(
                pieces[0].shape(),
                widest,
                [last, crossing.unwrap_or(last)],
                &mut |tile| {
                    let (shape, own) = (&tile.shape[..views[0].ndim], own.at(&tile.first));
                    for (i, region) in operands.iter().enumerate() {
                        let (part, element) = (pieces[i].part(&tile), region.storage.element);
                        if let Some(side) = in_place(region, &part) {
                            region.storage.count_read(&part);
                            sides[i] = side;
                            continue;
                        }
                        sides[i] =
                            Memory::dense(buffers[i].reserve(part.len() * element), shape, element);
                        // SAFETY: a phase borrows the operand, and the buffer has room for the tile.
                        unsafe { region.storage.fetch(&part, &sides[i], &mut spare)? };
                    }
                    walk.run(shape, &sides, &numbers.at(&tile.first));
                    if access == Access::Write && sides[0].start != own.start {
                        // SAFETY: the tile is this rank's own, and was copied into the buffer above.
                        unsafe { memory::copy(&sides[0], &own, shape, lead.storage.element) };
                    }
                    Ok(())
                },
            )
        })
}
