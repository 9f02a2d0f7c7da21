//! Cuts a selection at the edges of blocks, and hands each piece to the engine. Nothing is allocated.

use crate::geometry::distribution::Rule;
use crate::geometry::selection::Selection;
use crate::storage::memory::Memory;
use crate::storage::{Remote, Storage};
use crate::values::error::engine;
use crate::{MAX_AXES, Result};
use rma_engine::{Handle, Level, MAX_LEVELS, Op, Runtime, Shape};

/// The selected indices of one axis of the array, in ascending order.
#[derive(Clone, Copy)]
struct Indices {
    start: usize,
    count: usize,
    step: usize,
    /// The bytes from one selected element to the next in local memory.
    local_stride: isize,
}

/// Cuts one transfer into pieces, an axis at a time, from the array's last axis to its first.
struct Splitter<'a> {
    storage: &'a Storage,
    op: Op,
    /// For each axis of the array, and a spare entry for new axes.
    indices: [Indices; MAX_AXES + 1],
    /// The levels of the current piece, innermost first.
    levels: [Level; MAX_LEVELS],
    handle: &'a mut Handle,
}

/// A piece that is being built. It describes the axes that have been cut so far.
#[derive(Clone, Copy)]
struct Piece {
    /// The piece's first element in local memory.
    local: *mut u8,
    /// The owner's position in the grid.
    position: usize,
    /// How far `position` moves for each part of the next axis to be cut.
    position_stride: usize,
    /// The bytes from the owner's first cell to the piece's first element.
    remote_offset: usize,
    /// How far `remote_offset` moves for each cell of the next axis to be cut.
    remote_stride: usize,
    /// The bytes that are contiguous on both sides.
    row: usize,
    /// How many of the splitter's `levels` the piece uses.
    levels_used: usize,
}

/// Transfers that this thread has started. Dropping the value waits for them.
pub(crate) struct InFlight<'a> {
    runtime: &'a Runtime,
    pub handle: Handle,
}

impl<'a> InFlight<'a> {
    #[inline(always)]
    pub fn new(storage: &'a Storage) -> Self {
        InFlight {
            runtime: storage.group.runtime(),
            handle: Handle::default(),
        }
    }
}

impl Drop for InFlight<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.runtime
            .wait(self.handle)
            .expect("a thread that could start a transfer can wait for it");
    }
}

impl Storage {
    /// Runs `issue`, and waits for the transfers that it started, even if `issue` fails or panics.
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
    /// Until `handle` is complete, `memory` is valid for the selection's shape, and nothing else
    /// writes to `memory`. For a get, nothing reads `memory` either. The caller has borrowed the array
    /// as `op` needs.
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
            // An axis that the selection does not step along has one index.
            indices: selection.origin.map(|start| Indices {
                start,
                count: 1,
                step: 1,
                local_stride: 0,
            }),
            levels: Default::default(),
            handle,
        };
        let mut local = memory.start;
        for (along, &count) in selection.shape().iter().enumerate() {
            if count == 0 {
                return Ok(());
            }
            if count == 1 {
                continue;
            }
            let step = selection.steps[along];
            let is_broadcast = step == 0;
            if is_broadcast {
                // SAFETY: the arguments are this function's own, under the same contract.
                return unsafe { self.start_each(along, op, selection, memory, splitter.handle) };
            }
            let indices = &mut splitter.indices[selection.axis(along)];
            indices.count = count;
            indices.step = step.unsigned_abs();
            indices.local_stride = memory.strides[along];
            if step < 0 {
                // Start from the other end, and go backwards through local memory instead.
                indices.start -= (count - 1) * indices.step;
                local = local.wrapping_offset((count - 1) as isize * indices.local_stride);
                indices.local_stride = -indices.local_stride;
            }
        }
        let one_element = Piece {
            local,
            position: 0,
            position_stride: 1,
            remote_offset: 0,
            remote_stride: self.element,
            row: self.element,
            levels_used: 0,
        };
        let last_axis = self.distribution.axes.len() - 1;
        // SAFETY: the indices name the selection's elements, and the same elements of `memory`.
        unsafe { splitter.cut_axis(last_axis, &one_element) }.map_err(engine)
    }

    /// [`start`](Self::start) for each index of the broadcast axis `along`.
    ///
    /// # Safety
    /// As for `start`.
    #[cold]
    unsafe fn start_each(
        &self,
        along: usize,
        op: Op,
        selection: &Selection,
        memory: &Memory,
        handle: &mut Handle,
    ) -> Result<()> {
        let slab = selection.narrowed(along, 0..1);
        let mut index = [0; MAX_AXES];
        for repeat in 0..selection.shape[along] {
            index[along] = repeat;
            // SAFETY: the slab at `index` is a part of `memory`.
            unsafe { self.start(op, &slab, &memory.at(&index), handle)? };
        }
        Ok(())
    }
}

impl Splitter<'_> {
    /// Cuts `axis` at the edges of its blocks, and extends `inner` along each cut. Then it cuts the
    /// next slower axis in the same way, or sends the piece if no axis is left.
    ///
    /// A cyclic axis would give a piece for every block. To save transfers, an owner's blocks go as
    /// one piece where they can. A *round* is one block of each part. The loop then visits only the
    /// first of several whole rounds, and a further level repeats each of its blocks in the others.
    ///
    /// # Safety
    /// As for [`Storage::start`], for the memory that `inner` and the splitter's indices name.
    unsafe fn cut_axis(&mut self, axis: usize, inner: &Piece) -> rma_engine::Result<()> {
        let map = &self.storage.distribution.axes[axis];
        let indices = self.indices[axis];
        let mut done = 0;
        // The level that repeats a block in later rounds. Its count is 0 outside a first round.
        let mut rounds = Level::default();
        // The value of `done` at the end of the first round.
        let mut first_round_end = 0;
        while done < indices.count {
            let left = indices.count - done;
            let index = indices.start + done * indices.step;
            let location = map.find(index);
            let count = location.remaining(index, indices.step as isize).min(left);
            if let Rule::Cyclic(block_len) = map.rule
                && rounds.count == 0
                && indices.step == 1
                && count == block_len
                // This axis would take two levels, and each slower axis may need one.
                && inner.levels_used + 2 + axis <= MAX_LEVELS
            {
                let whole_rounds = left / block_len / map.parts();
                if whole_rounds >= 2 {
                    let round_len = block_len * map.parts();
                    let padded_block_len = block_len + 2 * map.ghost;
                    first_round_end = done + round_len;
                    rounds = Level {
                        count: whole_rounds,
                        local: round_len as isize * indices.local_stride,
                        remote: (padded_block_len * inner.remote_stride) as isize,
                    };
                }
            }
            let mut piece = Piece {
                local: inner
                    .local
                    .wrapping_offset(done as isize * indices.local_stride),
                position: inner.position + location.part * inner.position_stride,
                position_stride: inner.position_stride * map.parts(),
                remote_offset: inner.remote_offset + location.cell * inner.remote_stride,
                remote_stride: inner.remote_stride * map.extents[location.part],
                ..*inner
            };
            let within_block = Level {
                count,
                local: indices.local_stride,
                remote: indices.step.wrapping_mul(inner.remote_stride) as isize,
            };
            self.add_level(&mut piece, within_block);
            self.add_level(&mut piece, rounds);
            // SAFETY: the piece is a part of the selection and of its memory, cut at a block's edge.
            unsafe {
                if axis == 0 {
                    self.send(&piece)?;
                } else {
                    self.cut_axis(axis - 1, &piece)?;
                }
            }
            done += count;
            if done == first_round_end {
                // The later rounds have gone with the first. Here `count` is the length of a block.
                done += (rounds.count - 1) * count * map.parts();
                rounds.count = 0;
            }
        }
        Ok(())
    }

    /// Repeats all of `piece` as `level` says. Repeats that are contiguous on both sides only make
    /// the row longer.
    #[inline(always)]
    fn add_level(&mut self, piece: &mut Piece, level: Level) {
        if level.count <= 1 {
            return;
        }
        let row = piece.row as isize;
        if piece.levels_used == 0 && level.local == row && level.remote == row {
            piece.row *= level.count;
        } else {
            self.levels[piece.levels_used] = level;
            piece.levels_used += 1;
        }
    }

    /// Hands a finished piece to the engine.
    ///
    /// # Safety
    /// As for [`cut_axis`](Self::cut_axis), which has cut every axis of `piece`.
    #[inline(always)]
    unsafe fn send(&mut self, piece: &Piece) -> rma_engine::Result<()> {
        let Remote { rank, address } = self.storage.base(piece.position);
        let runtime = self.storage.group.runtime();
        let remote = address + piece.remote_offset;
        let shape = Shape {
            row: piece.row,
            levels: &self.levels[..piece.levels_used],
        };
        // SAFETY: the piece lies in one owner's slice, and `start` keeps its local side valid.
        unsafe { runtime.transfer(self.op, piece.local, rank, remote, shape, Some(self.handle)) }
    }
}
