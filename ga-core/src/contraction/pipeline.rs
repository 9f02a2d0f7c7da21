//! Runs one rank's tiles, and moves the next and the last while it multiplies.

use super::indices::{A, B, C, Contraction, Role, count};
use super::long_sums::{LongSums, Turn};
use super::schedule::Band;
use crate::geometry::selection::{NEW, Selection};
use crate::geometry::tile::{Tile, advance, each_index};
use crate::one_sided::InFlight;
use crate::storage::memory::{Buffer, Memory};
use crate::storage::region::Region;
use crate::{Axes, MAX_AXES, Result};
use rma_engine::{Handle, Op};
use std::ops::Range;
use tensor_kernels::Loop;

/// One operand's part of a tile: a band for each of its axes.
#[derive(Clone, Copy)]
struct Part<'a> {
    operand: &'a Region,
    bands: Axes<&'a [Range<usize>]>,
}

impl Part<'_> {
    /// The box of range number `which[axis]` on each axis.
    fn piece(&self, which: &Axes<usize>) -> Selection {
        let mut tile = Tile::default();
        for (axis, &which) in which[..self.operand.selection.ndim].iter().enumerate() {
            let range = &self.bands[axis][which];
            (tile.first[axis], tile.shape[axis]) = (range.start, range.len());
        }
        self.operand.selection.part(&tile)
    }

    /// Where it can be used without a copy. A stationary operand's part always can.
    fn in_place(&self, stationary: bool) -> Option<Memory> {
        let (storage, first) = (&self.operand.storage, self.piece(&[0; MAX_AXES]));
        let whole = stationary || self.bands.iter().all(|band| band.len() <= 1);
        let memory = storage.mapped(&first).filter(|_| whole)?;
        storage.count_read(&first);
        Some(memory)
    }

    /// Dense memory for it in `buffer`, with the axes in the order that they have in global memory.
    fn place(&self, buffer: &mut Buffer) -> Memory {
        let all = Selection {
            shape: self.bands.map(count),
            ..self.operand.selection
        };
        Memory::staging(buffer, &all, self.operand.storage.element)
    }

    /// # Safety
    /// `memory` is from [`place`](Self::place), and is left alone until `handle` is complete. A phase
    /// borrows the operand as `op` needs.
    unsafe fn start(&self, op: Op, memory: &Memory, handle: &mut Handle) -> Result<()> {
        let (selection, mut outcome) = (&self.operand.selection, Ok(()));
        let ranges = |axis: usize| {
            if selection.axis(axis) == NEW {
                1
            } else {
                self.bands[axis].len()
            }
        };
        each_index(
            &std::array::from_fn::<_, MAX_AXES, _>(ranges)[..selection.ndim],
            |which| {
                let before: Axes<_> =
                    std::array::from_fn(|axis| count(&self.bands[axis][..which[axis]]));
                let (piece, memory) = (self.piece(which).unbroadcast(), memory.at(&before));
                if outcome.is_ok() {
                    // SAFETY: the piece lies in the buffer, after the earlier ranges of each band.
                    outcome = unsafe { self.operand.storage.start(op, &piece, &memory, handle) };
                }
            },
        );
        outcome
    }
}

/// The buffers that an operand's tiles use in turn.
#[derive(Default)]
struct Slots<'a> {
    buffers: [Buffer; 3],
    current: Option<(Part<'a>, Memory)>,
}

/// A tile whose factors are on their way.
struct Step<'a> {
    arriving: InFlight<'a>,
    loops: Vec<Loop>,
    memories: [Memory; 3],
    turn: Turn,
    /// Its part of the result, if this is its last tile and it must then be accumulated.
    finished: Option<Part<'a>>,
}

/// Takes the products that use this rank's elements of the `stationary` operand.
///
/// # Safety
/// A phase borrows the operands, the result mutably. No index is empty. `sums` and `add` suit their
/// type. Unless the result is stationary, every rank has scaled it, and `sums` overwrites.
pub(super) unsafe fn run(
    contraction: &Contraction,
    stationary: usize,
    mut sums: LongSums,
    add: Op,
) -> Result<()> {
    let (indices, result) = (&contraction.indices, &contraction.operands[C].storage);
    let Some(work) = contraction.owned(stationary, result.group.rank()) else {
        return Ok(());
    };
    let bands = contraction.bands(stationary, &work);
    let counts: Vec<_> = bands.iter().map(Vec::len).collect();
    let summed = indices.partition_point(|index| index.role != Role::Summed);
    // Declared first, so that the buffers outlive every transfer.
    let mut slots = <[Slots; 3]>::default();
    let mut leaving = InFlight::new(result);
    let mut finish = |step: Step| {
        drop(step.arriving);
        // SAFETY: the factors have arrived, and the result's part is this rank's own or a buffer.
        unsafe {
            sums.add_tile(
                step.loops,
                step.memories.map(|memory| memory.start),
                step.turn,
            )
        };
        step.finished.map_or(Ok(()), |part| {
            // This waits for the part before, and so frees its buffer.
            leaving = InFlight::new(result);
            // SAFETY: the buffer holds the part, and `leaving` is waited for before it is used again.
            unsafe { part.start(add, &step.memories[C], &mut leaving.handle) }
        })
    };
    let (mut at, mut more, mut ready) = (vec![0; indices.len()], true, None);
    while more {
        let tile: Vec<&Band> = bands
            .iter()
            .zip(&at)
            .map(|(bands, &at)| &bands[at])
            .collect();
        let first = at[summed..].iter().all(|&at| at == 0);
        more = advance(&mut at, &counts);
        let last = at[summed..].iter().all(|&at| at == 0);
        let mut arriving = InFlight::new(result);
        let mut provide = |number: usize| -> Result<(Part, Memory)> {
            let mut part = Part {
                operand: contraction.operands[number],
                bands: [&[]; MAX_AXES],
            };
            for (index, band) in indices.iter().zip(&tile) {
                index.axes[number].inspect(|&axis| part.bands[axis] = band);
            }
            let Slots { buffers, current } = &mut slots[number];
            if let Some(same) = current.filter(|(old, _)| old.bands == part.bands) {
                return Ok(same);
            }
            let may_stay = number == stationary || number != C;
            if let Some(memory) = may_stay
                .then(|| part.in_place(number == stationary))
                .flatten()
            {
                return Ok(*current.insert((part, memory)));
            }
            // While this tile is prepared the last is multiplied, and the result of one more is leaving.
            buffers[..if number == C { 3 } else { 2 }].rotate_left(1);
            let memory = part.place(&mut buffers[0]);
            if number != C {
                // SAFETY: this buffer's last product is finished, and the next waits for `arriving`.
                unsafe { part.start(Op::Get, &memory, &mut arriving.handle)? };
            }
            Ok(*current.insert((part, memory)))
        };
        let [a, b, c] = [provide(A)?, provide(B)?, provide(C)?];
        let memories = [a.1, b.1, c.1];
        let loops = indices.iter().zip(&tile).map(|(index, band)| {
            let stride = |i: usize| index.axes[i].map_or(0, |axis| memories[i].strides[axis]);
            Loop {
                len: count(band),
                a: stride(A),
                b: stride(B),
                c: stride(C),
            }
        });
        let (loops, finished) = (loops.collect(), (last && stationary != C).then_some(c.0));
        let step = Step {
            arriving,
            loops,
            memories,
            turn: Turn { first, last },
            finished,
        };
        ready.replace(step).map_or(Ok(()), &mut finish)?;
    }
    ready.map_or(Ok(()), finish)
}
