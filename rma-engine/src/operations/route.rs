//! The one place that checks a remote range and picks shared memory or the transport for it.

use super::Operations;
use crate::heap::heap_offset;
use crate::transport::{Destination, WindowUse};
use crate::{Address, Error, Rank, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    /// The address is a pointer into the memory of the local rank `owner`.
    Shared {
        owner: usize,
    },
    Network(Destination),
}

impl Operations {
    /// The path to `bytes` bytes from `address`, which must lie in one allocation of `target`.
    ///
    /// CPU locks are not atomic against MPI's accumulates. So where any rank must use those, every
    /// `atomic` operation on that memory does.
    #[inline(always)]
    pub fn route(
        &self,
        target: Rank,
        address: Address,
        bytes: usize,
        atomic: bool,
    ) -> Result<Path> {
        match self.shared_owner(target, address, bytes, atomic) {
            Some(owner) => Ok(Path::Shared { owner }),
            None => self.destination(target, address, bytes).map(Path::Network),
        }
    }

    /// The target's local rank, if the [`route`](Self::route) is [`Path::Shared`].
    #[inline(always)]
    pub(super) fn shared_owner(
        &self,
        target: Rank,
        address: Address,
        bytes: usize,
        atomic: bool,
    ) -> Option<usize> {
        // SAFETY: callers promise that the allocation is not freed during their operation.
        let segment = unsafe { self.memory.directory.find(address) }?;
        let shared = segment.id.owner == target
            && bytes <= segment.room(address - segment.mapping.base())
            && !(atomic && segment.id.in_window && self.network.windows() == WindowUse::Required);
        shared.then_some(segment.id.local_rank)
    }

    #[inline(never)]
    fn destination(&self, target: Rank, address: Address, bytes: usize) -> Result<Destination> {
        self.memory.node.check_rank(target)?;
        let found = if self.memory.node.holds(target) {
            // SAFETY: as in `shared_owner`.
            let segment = unsafe { self.memory.directory.find(address) };
            segment
                .filter(|segment| segment.id.owner == target)
                .map(|segment| {
                    let (id, offset) = (segment.id, address - segment.mapping.base());
                    (
                        id.window,
                        heap_offset(id.number, offset),
                        segment.room(offset),
                    )
                })
        } else {
            self.table.resolve(target, address)
        };
        match found {
            None | Some((_, _, 0)) => Err(Error::UnknownAddress { target, address }),
            Some((_, _, room)) if room < bytes => Err(Error::Overrun {
                target,
                address,
                bytes,
                room,
            }),
            Some((window, at, _)) => self
                .network
                .check()
                .map(|()| Destination::new(target, window, address, at)),
        }
    }
}
