//! Cutting a transfer into fragments.

#![forbid(unsafe_code)]

use super::fragment::{DIRECT_BYTES, Destination, Fragment, PACKED_BYTES, room_in_region};
use crate::heap::HeapOffset;
use crate::shape::{Plane, Strided};
use crate::{Address, IoVector, Op};

/// Gathers planes into fragments, and hands each to `emit`.
pub(super) struct Splitter<F> {
    op: Op,
    to: Destination,
    plane: Plane,
    emit: F,
}

impl<F: FnMut(&Fragment)> Splitter<F> {
    pub fn strided(
        op: Op,
        local: usize,
        to: Destination,
        remote: Address,
        shape: &Strided,
        emit: F,
    ) {
        let (plane, mut locals, mut offsets) = (shape.plane, Vec::new(), Vec::new());
        let mut splitter = Splitter {
            op,
            to,
            plane,
            emit,
        };
        if shape.outer.is_empty() {
            return splitter.planes(&[local], &[to.offset(remote)]);
        }
        shape.for_each_plane(|here, there| {
            locals.push(local.wrapping_add_signed(here));
            offsets.push(to.offset(remote.wrapping_add_signed(there)));
            if locals.len() >= splitter.capacity() {
                splitter.planes(&locals, &offsets);
                locals.clear();
                offsets.clear();
            }
        });
        if !locals.is_empty() {
            splitter.planes(&locals, &offsets);
        }
    }

    pub fn vector(op: Op, to: Destination, vector: IoVector, emit: F) {
        let (plane, mut offsets) = (Plane::one_row(vector.bytes), Vec::new());
        let mut splitter = Splitter {
            op,
            to,
            plane,
            emit,
        };
        let run = splitter.capacity().max(1);
        for (locals, remotes) in vector.local.chunks(run).zip(vector.remote.chunks(run)) {
            offsets.clear();
            offsets.extend(remotes.iter().map(|&remote| to.offset(remote)));
            splitter.planes(locals, &offsets);
        }
    }

    /// The planes that fit one fragment, with the 8 bytes that name each.
    fn capacity(&self) -> usize {
        PACKED_BYTES
            / self
                .plane
                .row
                .saturating_mul(self.plane.rows)
                .saturating_add(8)
    }

    /// Emits planes that fit one fragment, or cuts up a single one that does not.
    fn planes(&mut self, locals: &[usize], offsets: &[HeapOffset]) {
        let (op, to, plane, update) = (self.op, self.to, self.plane, None);
        if self.capacity() != 0 {
            return (self.emit)(&Fragment {
                op,
                update,
                to,
                plane,
                locals,
                offsets,
            });
        }
        // Rows that need no packing can be cut less often.
        let (bytes, rows) = match plane.row > PACKED_BYTES && !op.is_atomic() {
            true => (DIRECT_BYTES, 1),
            false => (PACKED_BYTES, usize::MAX),
        };
        plane.for_each_part(bytes, rows, |plane, here, there| {
            let local = locals[0].wrapping_add_signed(here);
            let at = offsets[0].wrapping_add_signed(there as i64);
            let mut emit = |skipped: usize, plane| {
                (self.emit)(&Fragment {
                    op,
                    update,
                    to,
                    plane,
                    locals: &[local + skipped],
                    offsets: &[at + skipped as u64],
                })
            };
            let room = room_in_region(at);
            if plane.row > PACKED_BYTES.max(room) {
                emit(0, Plane::one_row(room));
                emit(room, Plane::one_row(plane.row - room));
            } else {
                emit(0, plane);
            }
        });
    }
}
