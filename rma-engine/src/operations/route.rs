//! The one place that checks a remote range and picks shared memory or the transport for it.

use super::Operations;
use crate::allocation::Location;
use crate::heap::heap_offset;
use crate::transport::{Destination, WindowUse};
use crate::{Address, Error, IoVector, Rank, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    /// The address is a pointer into the memory of the local rank `owner`.
    Shared {
        owner: usize,
    },
    Network(Destination),
}

/// Consecutive pieces of a vector transfer that all take one path.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub path: Path,
    pub vector: IoVector<'a>,
}

impl Operations {
    /// The path to `bytes` bytes from `address`, which must lie in one allocation of `target`.
    ///
    /// CPU locks are not atomic against MPI's accumulates. So if any rank must use MPI to reach some
    /// memory, every `atomic` operation on that memory goes through MPI, even from the same node.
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
        let location = if self.memory.node.holds(target) {
            self.locate_on_node(target, address)
        } else {
            self.table.resolve(target, address)
        };
        let Some(Location { window, at, room }) = location else {
            return Err(Error::UnknownAddress { target, address });
        };
        if room < bytes {
            return Err(Error::Overrun {
                target,
                address,
                bytes,
                room,
            });
        }
        self.network.check()?;
        Ok(Destination::new(target, window, address, at))
    }

    /// Looks up an address of `target`, which is a rank of this node.
    fn locate_on_node(&self, target: Rank, address: Address) -> Option<Location> {
        // SAFETY: as in `shared_owner`.
        let segment = unsafe { self.memory.directory.find(address) }?;
        if segment.id.owner != target {
            return None;
        }
        let offset = address - segment.mapping.base();
        let room = segment.room(offset);
        if room == 0 {
            return None;
        }
        Some(Location {
            window: segment.id.window,
            at: heap_offset(segment.id.number, offset),
            room,
        })
    }
}
