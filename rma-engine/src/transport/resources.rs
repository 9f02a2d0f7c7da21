//! What all of a rank's transports draw on: buffers, kernels, and the account of its handles.

#![forbid(unsafe_code)]

use crate::Handle;
use crate::kernel::Kernels;
use std::collections::BTreeMap;

pub(super) struct Resources {
    pub handles: Handles,
    pub pool: Pool,
    pub kernels: Kernels,
}

impl Resources {
    pub fn new() -> Resources {
        Resources {
            handles: Handles::default(),
            pool: Pool::default(),
            kernels: Kernels::best(),
        }
    }
}

/// Counts the holds on each handle. A hold stands for one unfinished piece of the handle's work.
/// A handle is open while it has a hold, and complete otherwise.
#[derive(Default)]
pub(super) struct Handles {
    /// The number of the handle that was given out last.
    last_number: u32,
    /// The holds, by the handle's number. A complete handle has no entry, so abandoning it costs nothing.
    holds: BTreeMap<u64, usize>,
}

impl Handles {
    /// Returns `handle` if it is open, so that more work can join it. Otherwise returns a fresh handle.
    ///
    /// Numbers must fit the 32 bits of ComEx's handles, so they wrap and are used again. A wait on a
    /// handle that old may then also wait for the operation that has taken over its number.
    pub fn renew(&mut self, handle: Handle) -> Handle {
        if self.is_open(handle) {
            return handle;
        }
        loop {
            // The count wraps to 1, as 0 is the default handle.
            self.last_number = self.last_number.checked_add(1).unwrap_or(1);
            let next = Handle(self.last_number.into());
            if !self.is_open(next) {
                return next;
            }
        }
    }

    /// Adds a hold. Returns `handle`, which the caller keeps for the matching [`release`](Self::release).
    pub fn hold(&mut self, handle: Handle) -> Handle {
        *self.holds.entry(handle.0).or_default() += 1;
        handle
    }

    pub fn release(&mut self, handle: Handle) {
        let holds = self.holds.get_mut(&handle.0).expect("held before");
        *holds -= 1;
        if *holds == 0 {
            self.holds.remove(&handle.0);
        }
    }

    pub fn is_open(&self, handle: Handle) -> bool {
        self.holds.contains_key(&handle.0)
    }
}

/// The most idle buffers that a pool keeps.
const MOST_IDLE_BUFFERS: usize = 32;

/// The size of a word, which is the unit of buffers and messages.
pub(super) const WORD_BYTES: usize = size_of::<u64>();

/// A buffer consists of words, so that its contents are aligned. Moving a `Buffer` does not move its
/// contents, so a network can keep a pointer to them.
pub(super) type Buffer = Vec<u64>;

/// Keeps buffers for reuse, so that most transfers need not allocate one.
#[derive(Default)]
pub(super) struct Pool {
    idle: Vec<Buffer>,
}

impl Pool {
    /// A buffer of at least `bytes` bytes, with any contents.
    pub fn take(&mut self, bytes: usize) -> Buffer {
        let mut buffer = self.idle.pop().unwrap_or_default();
        if buffer.len() * WORD_BYTES < bytes {
            buffer.resize(bytes.div_ceil(WORD_BYTES), 0);
        }
        buffer
    }

    pub fn give(&mut self, buffer: Buffer) {
        if self.idle.len() < MOST_IDLE_BUFFERS && !buffer.is_empty() {
            self.idle.push(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_round_without_the_default_or_an_open_handle() {
        let mut handles = Handles::default();
        let old = handles.renew(Handle::default());
        assert_eq!(old.0, 1);
        handles.hold(old);
        handles.last_number = u32::MAX - 1;
        assert_eq!(handles.renew(Handle::default()).0, u64::from(u32::MAX));
        assert_eq!(handles.renew(Handle::default()).0, 2);
    }
}
