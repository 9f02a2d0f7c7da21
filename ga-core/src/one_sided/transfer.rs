//! Cuts a selection at the edges of blocks, and hands each piece to the engine. Nothing is allocated.

use crate::geometry::distribution::Rule;
use crate::geometry::selection::Selection;
use crate::storage::Storage;
use crate::storage::memory::Memory;
use crate::values::error::engine;
use crate::{MAX_AXES, Result};
use rma_engine::{Handle, Level, MAX_LEVELS, Op, Runtime, Shape};

/// The selected indices of one axis of the array, in ascending order.
#[derive(Clone, Copy)]
struct Line {
    start: usize,
    count: usize,
    step: usize,
    /// Bytes from one to the next in local memory.
    local: isize,
}

struct Splitter<'a> {
    storage: &'a Storage,
    op: Op,
    lines: [Line; MAX_AXES + 1],
    levels: [Level; MAX_LEVELS],
    handle: &'a mut Handle,
}

/// What the faster axes have settled about a piece.
#[derive(Clone, Copy)]
struct Piece {
    local: *mut u8,
    position: usize,
    /// The positions, and the owner's bytes, that one step on the next axis passes.
    positions: usize,
    pitch: usize,
    offset: usize,
    row: usize,
    depth: usize,
}

/// Transfers that this thread has started. Dropping it waits for them.
pub(crate) struct InFlight<'a> {
    runtime: &'a Runtime,
    pub handle: Handle,
}

impl<'a> InFlight<'a> {
    #[inline(always)]
    pub fn new(storage: &'a Storage) -> Self {
        let (runtime, handle) = (storage.group.runtime(), Handle::default());
        InFlight { runtime, handle }
    }
}

impl Drop for InFlight<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        (self.runtime.wait(self.handle))
            .expect("a thread that could start a transfer can wait for it");
    }
}

impl Storage {
    /// Runs `issue`, and waits for what it issued even if it fails or panics.
    #[inline(always)]
    pub fn completing(&self, issue: impl FnOnce(&mut Handle) -> Result<()>) -> Result<()> {
        issue(&mut InFlight::new(self).handle)
    }

    /// A blocking [`start`](Self::start).
    ///
    /// # Safety
    /// As for `start`.
    #[inline(always)]
    pub unsafe fn transfer(&self, op: Op, selection: &Selection, memory: &Memory) -> Result<()> {
        // SAFETY: `memory` is valid during this call, and the transfer ends before it returns.
        self.completing(|handle| unsafe { self.start(op, selection, memory, handle) })
    }

    /// Starts to move `selection` to or from `memory`.
    ///
    /// # Safety
    /// Until `handle` is complete, `memory` is valid for the selection's shape, nothing else writes
    /// it, and for a get nothing reads it. The caller has borrowed the array as `op` needs.
    pub unsafe fn start(
        &self,
        op: Op,
        selection: &Selection,
        memory: &Memory,
        handle: &mut Handle,
    ) -> Result<()> {
        let mut splitter = Splitter {
            storage: self,
            op,
            lines: selection.origin.map(|start| Line {
                start,
                count: 1,
                step: 1,
                local: 0,
            }),
            levels: Default::default(),
            handle,
        };
        let mut local = memory.start;
        for (along, &count) in selection.shape().iter().enumerate() {
            let (line, step) = (
                &mut splitter.lines[selection.axis(along)],
                selection.steps[along],
            );
            match count {
                0 => return Ok(()),
                1 => continue,
                _ if step == 0 => {
                    // SAFETY: the arguments are this function's own, under the same contract.
                    return unsafe {
                        self.start_each(along, op, selection, memory, splitter.handle)
                    };
                }
                _ => (line.count, line.step) = (count, step.unsigned_abs()),
            }
            line.local = memory.strides[along];
            if step < 0 {
                line.start -= (count - 1) * line.step;
                local = local.wrapping_offset((count - 1) as isize * line.local);
                line.local = -line.local;
            }
        }
        let piece = Piece {
            local,
            position: 0,
            positions: 1,
            pitch: self.element,
            offset: 0,
            row: self.element,
            depth: 0,
        };
        // SAFETY: the lines name the selection's elements, and the same ones of `memory`.
        unsafe { splitter.descend(self.distribution.axes.len() - 1, &piece) }.map_err(engine)
    }

    /// [`start`](Self::start) for each index of a broadcast axis.
    #[cold]
    unsafe fn start_each(
        &self,
        along: usize,
        op: Op,
        selection: &Selection,
        memory: &Memory,
        handle: &mut Handle,
    ) -> Result<()> {
        let (slab, mut index) = (selection.narrowed(along, 0..1), [0; MAX_AXES]);
        (0..selection.shape[along]).try_for_each(|at| {
            index[along] = at;
            // SAFETY: the slab at `index` is a part of `memory`.
            unsafe { self.start(op, &slab, &memory.at(&index), handle) }
        })
    }
}

impl Splitter<'_> {
    /// Moves every piece that the axes up to `number` cut out of `outer`.
    unsafe fn descend(&mut self, number: usize, outer: &Piece) -> rma_engine::Result<()> {
        let (axis, line) = (&self.storage.distribution.axes[number], self.lines[number]);
        let (mut done, mut rounds, mut round_end) = (0, Level::default(), 0);
        while done < line.count {
            let index = line.start + done * line.step;
            let location = axis.find(index);
            let count = location
                .remaining(index, line.step as isize)
                .min(line.count - done);
            // An owner's whole blocks of a cyclic axis go as one piece, if a level is spare.
            if let Rule::Cyclic(block) = axis.rule
                && (rounds.count, line.step, count) == (0, 1, block)
                && outer.depth + number + 2 <= MAX_LEVELS
                && let repeats @ 2.. = (line.count - done) / block / axis.parts()
            {
                round_end = done + block * axis.parts();
                rounds = Level {
                    count: repeats,
                    local: (block * axis.parts()) as isize * line.local,
                    remote: ((block + 2 * axis.ghost) * outer.pitch) as isize,
                };
            }
            let mut piece = Piece {
                local: outer.local.wrapping_offset(done as isize * line.local),
                position: outer.position + location.part * outer.positions,
                positions: outer.positions * axis.parts(),
                pitch: outer.pitch * axis.extents[location.part],
                offset: outer.offset + location.cell * outer.pitch,
                ..*outer
            };
            let (local, remote) = (line.local, line.step.wrapping_mul(outer.pitch) as isize);
            self.repeat(
                &mut piece,
                Level {
                    count,
                    local,
                    remote,
                },
            );
            self.repeat(&mut piece, rounds);
            // SAFETY: the piece is a part of the selection and of its memory, cut at a block's edge.
            unsafe {
                match number {
                    0 => self.send(&piece)?,
                    _ => self.descend(number - 1, &piece)?,
                }
            }
            done += count;
            if done == round_end {
                done += (rounds.count - 1) * count * axis.parts();
                rounds.count = 0;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn repeat(&mut self, piece: &mut Piece, level: Level) {
        let row = piece.row as isize;
        match level.count {
            0 | 1 => (),
            count if (piece.depth, level.local, level.remote) == (0, row, row) => {
                piece.row *= count
            }
            _ => (self.levels[piece.depth], piece.depth) = (level, piece.depth + 1),
        }
    }

    #[inline(always)]
    unsafe fn send(&mut self, piece: &Piece) -> rma_engine::Result<()> {
        let ((rank, address), runtime) = (
            self.storage.base(piece.position),
            self.storage.group.runtime(),
        );
        let (row, levels) = (piece.row, &self.levels[..piece.depth]);
        let (remote, shape) = (address + piece.offset, Shape { row, levels });
        // SAFETY: the piece lies in one owner's slice, and `start` keeps its local side valid.
        unsafe { runtime.transfer(self.op, piece.local, rank, remote, shape, Some(self.handle)) }
    }
}
