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
        let (handles, pool) = Default::default();
        Resources {
            handles,
            pool,
            kernels: Kernels::best(),
        }
    }
}

/// The holds on each handle. One with none has no entry, so abandoned handles cost nothing.
#[derive(Default)]
pub(super) struct Handles {
    issued: u32,
    open: BTreeMap<u64, usize>,
}

impl Handles {
    /// `handle` if it is open, and otherwise one that is not. Numbers fit ComEx's 32 bits, so they come
    /// round again. A wait on a handle that old may then wait for another operation too.
    pub fn renew(&mut self, handle: Handle) -> Handle {
        if self.is_open(handle) {
            return handle;
        }
        loop {
            self.issued = self.issued.checked_add(1).unwrap_or(1);
            let next = Handle(self.issued.into());
            if !self.is_open(next) {
                return next;
            }
        }
    }

    pub fn hold(&mut self, handle: Handle) -> Handle {
        *self.open.entry(handle.0).or_default() += 1;
        handle
    }

    pub fn release(&mut self, handle: Handle) {
        let holds = self.open.get_mut(&handle.0).expect("held before");
        *holds -= 1;
        if *holds == 0 {
            self.open.remove(&handle.0);
        }
    }

    pub fn is_open(&self, handle: Handle) -> bool {
        self.open.contains_key(&handle.0)
    }
}

/// The most idle buffers that a pool keeps.
const KEPT: usize = 32;

/// Words, so that what it holds is aligned. Its storage does not move with it.
pub(super) type Buffer = Vec<u64>;

#[derive(Default)]
pub(super) struct Pool(Vec<Buffer>);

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_round_without_the_default_or_an_open_handle() {
        let mut handles = Handles::default();
        let old = handles.renew(Handle::default());
        handles.hold(old);
        handles.issued = u32::MAX - 1;
        let next = [(); 2].map(|()| handles.renew(Handle::default()).0);
        assert_eq!((old.0, next), (1, [u32::MAX.into(), 2]));
    }
}
