//! The unit that a transport carries, and moving its local side into and out of buffers.

use super::resources::{Buffer, Pool, Resources};
use crate::heap::{HeapOffset, WindowId, split};
use crate::kernel::{Kernels, dense_starts};
use crate::shape::Plane;
use crate::types::Update;
use crate::{Address, Op, Rank};

/// The most data and offsets in a fragment that is packed. With its header, it stays below 64 KiB,
/// which Open MPI sends over TCP without first asking the receiver.
pub(super) const PACKED_BYTES: usize = 63 << 10;

/// The most data in any fragment. One over [`PACKED_BYTES`] is a put or get of one row.
pub(super) const DIRECT_BYTES: usize = 1 << 20;

/// A segment is registered with a network in regions of this size. Nothing that moves in place crosses
/// a border, since UCX would merge the two registrations, and in the end register the whole segment.
pub(super) const REGION: usize = 8 << 20;

/// The bytes from `at` to the end of its region.
pub(super) fn room_in_region(at: HeapOffset) -> usize {
    REGION - at as usize % REGION
}

/// Where the addresses of one slice of an allocation lead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Destination {
    pub target: Rank,
    pub window: WindowId,
    /// Keeps destinations in different segments unequal, as one fragment names one segment.
    segment: usize,
    /// From an address to its heap offset.
    shift: u64,
}

impl Destination {
    pub fn new(target: Rank, window: WindowId, address: Address, at: HeapOffset) -> Destination {
        let (segment, shift) = (split(at).0, at.wrapping_sub(address as u64));
        Destination {
            target,
            window,
            segment,
            shift,
        }
    }

    #[inline]
    pub fn offset(&self, address: Address) -> HeapOffset {
        (address as u64).wrapping_add(self.shift)
    }
}

/// As much of an operation as fits one message: the same plane at several pairs of starts.
#[derive(Clone, Copy)]
pub(super) struct Fragment<'a> {
    pub op: Op,
    /// Makes a get of one integer a read-modify-write. The local side is then an `i64`.
    pub update: Option<Update>,
    pub to: Destination,
    pub plane: Plane,
    pub locals: &'a [usize],
    pub offsets: &'a [HeapOffset],
}

impl Fragment<'_> {
    pub fn bytes(&self) -> usize {
        self.plane.row * self.plane.rows * self.offsets.len()
    }

    /// Whether it is one run of bytes on both sides.
    pub fn is_one_row(&self) -> bool {
        self.plane.rows == 1 && self.offsets.len() == 1
    }

    /// Whether it is a put so small that it may signal the puts before it.
    pub fn may_be_flag(&self) -> bool {
        self.op == Op::Put && self.bytes() <= 16
    }

    /// The local side, if that is one run of bytes which a network can use in place.
    pub fn dense_local(&self) -> Option<usize> {
        let (each, pairs) = (self.plane.row * self.plane.rows, self.locals.windows(2));
        // No early exit, so that it runs in vectors.
        let gaps = pairs.fold(0, |any, pair| any | pair[1] ^ pair[0].wrapping_add(each));
        (self.plane.is_locally_dense() && gaps == 0).then(|| self.locals[0])
    }

    /// Puts or accumulates the local side into `packed`.
    ///
    /// # Safety
    /// The local side is readable, and `packed` has room for it.
    pub unsafe fn pack(&self, kernels: &Kernels, op: Op, packed: *mut u8) {
        // SAFETY: both arms read the local side, and write `bytes` bytes at `packed`.
        unsafe {
            match self.dense_local() {
                Some(local) if op == Op::Put => packed.copy_from(local as *const u8, self.bytes()),
                _ => against_packed(kernels, op, self.plane, self.locals, packed),
            }
        }
    }

    /// Where a get's data should arrive, and what must then be done with them.
    pub fn receive_buffer(&self, pool: &mut Pool) -> (*mut u8, Option<Unpack>) {
        if let Some(local) = self.dense_local() {
            return (local as *mut u8, None);
        }
        let (mut buffer, plane, locals) = (pool.take(self.bytes()), self.plane, self.locals.into());
        (
            buffer.as_mut_ptr().cast(),
            Some(Unpack {
                buffer,
                plane,
                locals,
            }),
        )
    }
}

/// Runs `op` between planes at `locals` and a buffer at `packed`, which counts as the remote side.
///
/// # Safety
/// The planes are valid for `op`, and the buffer holds all of them.
unsafe fn against_packed(
    kernels: &Kernels,
    op: Op,
    plane: Plane,
    locals: &[usize],
    packed: *mut u8,
) {
    let starts = dense_starts(packed as usize, plane.row * plane.rows, locals.len());
    let remote = plane.row as isize;
    // SAFETY: the dense starts stay within the buffer, which is apart from the planes.
    unsafe { kernels.apply_each(op, None, locals, &starts, &Plane { remote, ..plane }) }
}

/// A get whose data arrive packed.
pub(super) struct Unpack {
    buffer: Buffer,
    plane: Plane,
    locals: Vec<usize>,
}

impl Unpack {
    /// # Safety
    /// The data have arrived, and the get's handle is still held.
    pub unsafe fn run(mut self, with: &mut Resources) {
        let packed = self.buffer.as_mut_ptr().cast();
        // SAFETY: the hold keeps the local side valid, and the buffer was sized for it.
        unsafe { against_packed(&with.kernels, Op::Get, self.plane, &self.locals, packed) };
        with.pool.give(self.buffer);
    }
}
