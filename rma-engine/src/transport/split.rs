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
    /// Emits the fragments of a strided transfer, in order.
    pub fn strided(
        op: Op,
        local: usize,
        to: Destination,
        remote: Address,
        shape: &Strided,
        emit: F,
    ) {
        let mut splitter = Splitter {
            op,
            to,
            plane: shape.plane,
            emit,
        };
        if shape.outer.is_empty() {
            return splitter.emit_planes(&[local], &[to.offset(remote)]);
        }
        let mut locals = Vec::new();
        let mut offsets = Vec::new();
        shape.for_each_plane(|local_shift, remote_shift| {
            locals.push(local.wrapping_add_signed(local_shift));
            offsets.push(to.offset(remote.wrapping_add_signed(remote_shift)));
            if locals.len() >= splitter.planes_per_fragment() {
                splitter.emit_planes(&locals, &offsets);
                locals.clear();
                offsets.clear();
            }
        });
        if !locals.is_empty() {
            splitter.emit_planes(&locals, &offsets);
        }
    }

    /// Emits the fragments of a vector transfer, in order. Each piece is a plane of one row.
    pub fn vector(op: Op, to: Destination, vector: IoVector, emit: F) {
        let mut splitter = Splitter {
            op,
            to,
            plane: Plane::one_row(vector.bytes),
            emit,
        };
        let pieces = splitter.planes_per_fragment().max(1);
        let mut offsets = Vec::new();
        for (locals, remotes) in vector
            .local
            .chunks(pieces)
            .zip(vector.remote.chunks(pieces))
        {
            offsets.clear();
            offsets.extend(remotes.iter().map(|&remote| to.offset(remote)));
            splitter.emit_planes(locals, &offsets);
        }
    }

    /// How many planes fit one packed fragment, each with its heap offset. 0 if a plane is too large.
    fn planes_per_fragment(&self) -> usize {
        let plane_bytes = self.plane.row.saturating_mul(self.plane.rows);
        PACKED_BYTES / plane_bytes.saturating_add(size_of::<HeapOffset>())
    }

    /// Takes either planes that fit one fragment together, or a single plane that is too large for that.
    fn emit_planes(&mut self, locals: &[usize], offsets: &[HeapOffset]) {
        if self.planes_per_fragment() != 0 {
            self.emit_fragment(self.plane, locals, offsets);
        } else {
            self.cut_plane(locals[0], offsets[0]);
        }
    }

    /// Emits a plane that is too large to be packed whole, in parts.
    fn cut_plane(&mut self, plane_local: usize, plane_offset: HeapOffset) {
        let plane = self.plane;
        // A long row of a put or a get moves in place, so its parts can be larger than packed ones.
        let moves_in_place = plane.row > PACKED_BYTES && !self.op.is_atomic();
        let most_bytes = if moves_in_place {
            DIRECT_BYTES
        } else {
            PACKED_BYTES
        };
        let most_rows = if moves_in_place { 1 } else { usize::MAX };
        plane.for_each_part(most_bytes, most_rows, |part, local_shift, remote_shift| {
            let local = plane_local.wrapping_add_signed(local_shift);
            let at = plane_offset.wrapping_add_signed(remote_shift as i64);
            let room = room_in_region(at);
            if part.row > PACKED_BYTES && part.row > room {
                // A row that moves in place must not cross the border of a region.
                self.emit_fragment(Plane::one_row(room), &[local], &[at]);
                let rest = Plane::one_row(part.row - room);
                self.emit_fragment(rest, &[local + room], &[at + room as u64]);
            } else {
                self.emit_fragment(part, &[local], &[at]);
            }
        });
    }

    #[inline]
    fn emit_fragment(&mut self, plane: Plane, locals: &[usize], offsets: &[HeapOffset]) {
        (self.emit)(&Fragment {
            op: self.op,
            update: None,
            to: self.to,
            plane,
            locals,
            offsets,
        });
    }
}
