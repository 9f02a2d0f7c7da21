//! Bounded buffers, and moving a part's local side into and out of them.

use super::Part;
use crate::Op;
use crate::runtime::Host;
use crate::shape::Plane;
use crate::transfer::dense_starts;

/// The most idle buffers that a rank keeps.
const KEPT: usize = 32;

/// Words, so that what it holds is aligned. Its storage does not move with it.
pub type Buffer = Vec<u64>;

#[derive(Default)]
pub struct Pool(Vec<Buffer>);

impl Pool {
    /// A buffer of at least `bytes` bytes, with any contents.
    pub fn take(&mut self, bytes: usize) -> Buffer {
        let mut buffer = self.0.pop().unwrap_or_default();
        if buffer.len() * 8 < bytes {
            buffer.resize(bytes.div_ceil(8), 0);
        }
        buffer
    }

    pub fn give(&mut self, buffer: Buffer) {
        if self.0.len() < KEPT && !buffer.is_empty() {
            self.0.push(buffer);
        }
    }
}

/// Runs `op` between planes at `locals` and a buffer at `packed`, which counts as the remote side.
///
/// # Safety
/// The planes are valid for `op`, and the buffer holds all of them.
unsafe fn against_packed(host: &Host, op: Op, plane: Plane, locals: &[usize], packed: *mut u8) {
    let starts = dense_starts(packed as usize, plane.row * plane.rows, locals.len());
    // SAFETY: the caller's contract.
    unsafe {
        host.apply_each(
            op,
            None,
            locals,
            &starts,
            &Plane {
                remote: plane.row as isize,
                ..plane
            },
        )
    }
}

impl Part<'_> {
    /// Puts or accumulates the local side into `packed`.
    ///
    /// # Safety
    /// The local side is readable, and `packed` has room for it.
    pub unsafe fn pack(&self, host: &Host, op: Op, packed: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.dense_local() {
                Some(local) if op == Op::Put => packed.copy_from(local as *const u8, self.bytes()),
                _ => against_packed(host, op, self.plane, self.locals, packed),
            }
        }
    }

    /// Where a get's data should arrive, and what must then be done with them.
    pub fn landing(&self, pool: &mut Pool) -> (*mut u8, Option<Landing>) {
        if let Some(local) = self.dense_local() {
            return (local as *mut u8, None);
        }
        let mut buffer = pool.take(self.bytes());
        (
            buffer.as_mut_ptr().cast(),
            Some(Landing {
                buffer,
                plane: self.plane,
                locals: self.locals.to_vec(),
            }),
        )
    }
}

/// A get whose data arrive packed.
pub struct Landing {
    buffer: Buffer,
    plane: Plane,
    locals: Vec<usize>,
}

impl Landing {
    /// # Safety
    /// The data have arrived, and the get is not yet reported complete, so its buffer is still valid.
    pub unsafe fn unpack(mut self, host: &Host, pool: &mut Pool) {
        // SAFETY: the caller's contract.
        unsafe {
            against_packed(
                host,
                Op::Get,
                self.plane,
                &self.locals,
                self.buffer.as_mut_ptr().cast(),
            )
        };
        pool.give(self.buffer);
    }
}
