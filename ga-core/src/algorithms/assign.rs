//! Copying one patch to another, in any order of axes.

use super::tiles::{FastAxes, tiles};
use crate::Result;
use crate::geometry::selection::Selection;
use crate::groups::threads::{Share, in_shares};
use crate::one_sided::InFlight;
use crate::storage::Storage;
use crate::storage::copy::copy;
use crate::storage::memory::Memory;
use crate::storage::region::Region;
use rma_engine::{Handle, Op};
use std::collections::VecDeque;
use tensor_kernels::Buffer;

/// The most tiles that may be on their way while an earlier tile is transposed.
const TILES_AHEAD: usize = 4;

/// A tile whose get has been started.
struct ArrivingTile<'a> {
    /// Stands before `buffer`, so that a drop waits for the get before the buffer is freed.
    transfer: InFlight<'a>,
    buffer: Buffer,
    /// The tile's memory within `buffer`, unless the tile goes straight to `target`.
    staged: Option<Memory>,
    target: Memory,
    source: Selection,
}

/// Fetches tiles that must be transposed or broadcast. Each tile travels as it is stored, and is
/// rearranged here while later tiles are on their way.
struct TileQueue<'a> {
    storage: &'a Storage,
    /// The oldest tile first.
    pending: VecDeque<ArrivingTile<'a>>,
    spare_buffers: Vec<Buffer>,
}

impl<'a> TileQueue<'a> {
    fn new(storage: &'a Storage) -> Self {
        TileQueue {
            storage,
            pending: VecDeque::new(),
            spare_buffers: Vec::new(),
        }
    }

    /// Starts to copy `source` to `target`. If too many tiles are then pending, finishes the oldest.
    ///
    /// # Safety
    /// While the queue exists, a phase borrows the source's array, `target` is valid for the shape of
    /// `source`, and nothing else uses `target`.
    unsafe fn start(&mut self, source: Selection, target: Memory) -> Result<()> {
        let storage = self.storage;
        let mut buffer = self.spare_buffers.pop().unwrap_or_default();
        let mut transfer = InFlight::new(storage);
        // SAFETY: the caller keeps the target valid, and the buffer is kept until the tile has arrived.
        let staged =
            unsafe { storage.start_fetch(&source, &target, &mut buffer, &mut transfer.handle)? };
        let has_arrived = transfer.handle == Handle::default();
        let tile = ArrivingTile {
            transfer,
            buffer,
            staged,
            target,
            source,
        };
        if has_arrived {
            let buffer = self.finish(tile);
            self.spare_buffers.push(buffer);
        } else {
            self.pending.push_back(tile);
        }
        if self.pending.len() > TILES_AHEAD
            && let Some(oldest) = self.pending.pop_front()
        {
            let buffer = self.finish(oldest);
            self.spare_buffers.push(buffer);
        }
        Ok(())
    }

    /// Waits for `tile`, copies it to its target if it was staged, and gives back its buffer.
    fn finish(&self, tile: ArrivingTile) -> Buffer {
        drop(tile.transfer);
        if let Some(staged) = tile.staged {
            let element = self.storage.element;
            // SAFETY: the tile has arrived in its buffer, and the caller of `start` keeps the target valid.
            unsafe { copy(&staged, &tile.target, tile.source.shape(), element) };
        }
        tile.buffer
    }

    fn finish_all(mut self) {
        while let Some(tile) = self.pending.pop_front() {
            self.finish(tile);
        }
    }
}

/// Copies `from` into this rank's pieces of `to`.
///
/// # Safety
/// The shapes and element types are equal, and a phase borrows `to` mutably and `from`.
pub(super) unsafe fn assign(to: &Region, from: &Region) -> Result<()> {
    let elements = to.selection.len().min(to.storage.distribution.own_cells());
    // SAFETY: each share is taken once, and shares have no element in common.
    let task = |share| unsafe { assign_share(share, to, from) };
    in_shares(&to.storage.group, elements, &task)
        .into_iter()
        .collect()
}

/// [`assign`] for one `share` of each piece.
///
/// # Safety
/// As for `assign`, and no other thread takes the same share.
unsafe fn assign_share(share: Share, to: &Region, from: &Region) -> Result<()> {
    let fast = FastAxes {
        target: to.selection.fast_axis(),
        source: from.selection.fast_axis(),
    };
    let is_broadcast = from.selection.unbroadcast().len() != from.selection.len();
    let needs_rearranging = fast.target != fast.source || is_broadcast;
    let mut queue = TileQueue::new(&from.storage);
    from.storage.completing(|handle| {
        to.storage
            .share_of_pieces(share, &to.selection, &mut |piece, own| {
                let source = from.selection.part(&piece);
                if !needs_rearranging {
                    // SAFETY: the piece is this rank's own, and the phase borrows both arrays.
                    return unsafe { from.storage.start(Op::Get, &source, &own, handle) };
                }
                tiles(source.shape(), from.storage.element, fast, &mut |tile| {
                    // SAFETY: the tile is this rank's own, and the phase borrows both arrays.
                    unsafe { queue.start(source.part(&tile), own.at(&tile.first)) }
                })
            })
    })?;
    queue.finish_all();
    Ok(())
}
