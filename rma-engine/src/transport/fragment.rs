//! The unit that a transport carries, and moving its local side into and out of buffers.

use super::resources::{Buffer, Pool, Resources};
use crate::heap::{HeapOffset, WindowId, split};
use crate::kernel::{Kernels, dense_starts};
use crate::shape::Plane;
use crate::types::Update;
use crate::{Address, Op, Rank};

/// The most bytes of data and offsets in a fragment that is packed, which means copied into a message.
/// With its header the message stays below 64 KiB, which Open MPI sends over TCP without first asking
/// the receiver.
pub(super) const PACKED_BYTES: usize = 63 << 10;

/// The most bytes of data in any fragment. A fragment over [`PACKED_BYTES`] is always a put or a get
/// of one row. It moves in place, which means straight between the program's buffer and global memory.
pub(super) const DIRECT_BYTES: usize = 1 << 20;

/// A segment is registered with a network in regions of this size. No fragment that moves in place
/// crosses the border between two regions. UCX would merge their registrations, and in the end
/// register the whole segment.
pub(super) const REGION: usize = 8 << 20;

/// A put of up to this many bytes may be a flag.
const LARGEST_FLAG: usize = 16;

/// The bytes from `at` to the end of its region.
pub(super) fn room_in_region(at: HeapOffset) -> usize {
    REGION - at as usize % REGION
}

/// Translates the addresses in one slice of an allocation to the heap of the rank that owns the slice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Destination {
    pub target: Rank,
    pub window: WindowId,
    /// Makes destinations in different segments compare unequal, as a fragment must stay in one segment.
    segment: usize,
    /// Adding this to an address, with wrapping, gives its heap offset.
    shift: u64,
}

impl Destination {
    /// `address` is any address in the slice, and `at` is the heap offset of the same byte.
    pub fn new(target: Rank, window: WindowId, address: Address, at: HeapOffset) -> Destination {
        let (segment, _) = split(at);
        let shift = at.wrapping_sub(address as u64);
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

/// As much of an operation as fits one message: one or more planes of the same shape.
#[derive(Clone, Copy)]
pub(super) struct Fragment<'a> {
    pub op: Op,
    /// Makes a get of one integer a read-modify-write. The local side is then an `i64`.
    pub update: Option<Update>,
    pub to: Destination,
    pub plane: Plane,
    /// The local address at which each plane starts.
    pub locals: &'a [usize],
    /// The heap offset at which each plane starts at the target.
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

    /// Whether it is a put so small that the program may be using it as a flag, to tell the target
    /// that earlier puts have landed.
    pub fn may_be_flag(&self) -> bool {
        self.op == Op::Put && self.bytes() <= LARGEST_FLAG
    }

    /// The address of the local side, if that is one run of bytes, which a network can use in place.
    pub fn dense_local(&self) -> Option<usize> {
        let plane_bytes = self.plane.row * self.plane.rows;
        // The XOR is 0 where a plane starts at the end of the plane before it. The loop has no early
        // exit, so that the compiler can vectorise it.
        let mut mismatches = 0;
        for pair in self.locals.windows(2) {
            let previous_end = pair[0].wrapping_add(plane_bytes);
            mismatches |= pair[1] ^ previous_end;
        }
        (self.plane.is_locally_dense() && mismatches == 0).then(|| self.locals[0])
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

    /// Chooses where a get's data arrive: in place if the local side is dense, and otherwise in a buffer.
    pub fn receive_buffer(&self, pool: &mut Pool) -> ReceiveBuffer {
        if let Some(local) = self.dense_local() {
            return ReceiveBuffer {
                address: local as *mut u8,
                unpack: None,
            };
        }
        let mut buffer = pool.take(self.bytes());
        ReceiveBuffer {
            address: buffer.as_mut_ptr().cast(),
            unpack: Some(Unpack {
                buffer,
                plane: self.plane,
                locals: self.locals.into(),
            }),
        }
    }
}

/// Where a get's data arrive.
pub(super) struct ReceiveBuffer {
    pub address: *mut u8,
    /// Must be run once the data have arrived. It is `None` if they arrive in place.
    pub unpack: Option<Unpack>,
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
    // In the buffer the rows lie end to end.
    let remote = plane.row as isize;
    // SAFETY: the dense starts stay within the buffer, which is apart from the planes.
    unsafe { kernels.apply_each(op, None, locals, &starts, &Plane { remote, ..plane }) }
}

/// The last step of a get whose data arrive packed: copying them from `buffer` to the local side.
pub(super) struct Unpack {
    buffer: Buffer,
    plane: Plane,
    locals: Vec<usize>,
}

impl Unpack {
    /// # Safety
    /// The data have arrived, and the get's handle is still held.
    pub unsafe fn run(mut self, resources: &mut Resources) {
        let packed = self.buffer.as_mut_ptr().cast();
        // SAFETY: the hold keeps the local side valid, and the buffer was sized for it.
        unsafe {
            against_packed(
                &resources.kernels,
                Op::Get,
                self.plane,
                &self.locals,
                packed,
            )
        };
        resources.pool.give(self.buffer);
    }
}
