//! The one place that checks a remote range and picks the path to it.

use crate::memory::{Place, WindowKey, place, split};
use crate::runtime::Core;
use crate::{Address, Error, Rank, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    /// The address is a pointer into the memory of the rank in `seat`.
    Shared {
        seat: usize,
    },
    Network(Spot),
}

/// Where an address leads, when MPI must carry the operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Spot {
    pub target: Rank,
    pub window: WindowKey,
    /// Keeps spots in different slabs unequal, as one message names one slab.
    slab: usize,
    /// From any address in the allocation to its place.
    shift: u64,
}

impl Spot {
    fn new(target: Rank, window: WindowKey, address: Address, place: Place) -> Spot {
        Spot {
            target,
            window,
            slab: split(place).0,
            shift: place.wrapping_sub(address as u64),
        }
    }

    #[inline]
    pub fn place(&self, address: Address) -> Place {
        (address as u64).wrapping_add(self.shift)
    }
}

impl Core {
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
        match self.shared_seat(target, address, bytes, atomic) {
            Some(seat) => Ok(Path::Shared { seat }),
            None => self
                .route_by_network(target, address, bytes)
                .map(Path::Network),
        }
    }

    /// The seat, if the [`route`](Self::route) is [`Path::Shared`].
    #[inline(always)]
    pub fn shared_seat(
        &self,
        target: Rank,
        address: Address,
        bytes: usize,
        atomic: bool,
    ) -> Option<usize> {
        // SAFETY: callers promise that the allocation is not freed during their operation.
        let slab = unsafe { self.host.directory.find(address) }?;
        let shared = slab.id.owner == target
            && bytes <= slab.room(address - slab.mapping.base())
            && !(atomic && slab.id.updated_by_mpi);
        shared.then_some(slab.id.seat)
    }

    #[inline(never)]
    fn route_by_network(&self, target: Rank, address: Address, bytes: usize) -> Result<Spot> {
        self.host.check_rank(target)?;
        let found = if self.host.is_near(target) {
            // SAFETY: as in `shared_seat`.
            let slab = unsafe { self.host.directory.find(address) };
            slab.filter(|slab| slab.id.owner == target).map(|slab| {
                let offset = address - slab.mapping.base();
                (
                    slab.id.window,
                    place(slab.id.number, offset),
                    slab.room(offset),
                )
            })
        } else {
            self.far.resolve(target, address)
        };
        match found {
            None | Some((_, _, 0)) => Err(Error::UnknownAddress { target, address }),
            Some((_, _, room)) if room < bytes => Err(Error::Overrun {
                target,
                address,
                bytes,
                room,
            }),
            Some((window, place, _)) => self
                .check_mpi()
                .map(|()| Spot::new(target, window, address, place)),
        }
    }
}
