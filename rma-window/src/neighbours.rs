//! Each member tells the next in a ring which collective call it has entered.
//!
//! A fence and a drop would wait for each other for ever, and an agreement before every fence would
//! double its cost. One message to a neighbour, which travels during the fence, finds the mismatch:
//! some member that is not in the fence follows one that is.

use crate::agree::Collective;
use crate::datatype::Datatype;
use crate::error::{Result, call};
use crate::shim;
use mpi::Rank;
use mpi::ffi::MPI_Comm;
use std::hash::{BuildHasher, RandomState};

thread_local! {
    /// Tells this thread from every other thread of the job.
    pub(crate) static THREAD: u64 = RandomState::new().hash_one(std::process::id());
}

/// This member's place in the ring. The crate sends no other message on a window's communicator.
pub(crate) struct Neighbours {
    comm: MPI_Comm,
    pub rank: Rank,
    next: Rank,
    pub previous: Rank,
    /// The [`THREAD`] of this member and of the previous one.
    pub threads: [u64; 2],
}

impl Neighbours {
    /// Collective.
    ///
    /// # Safety
    ///
    /// `comm` has this rank and size, and is live whenever the result is used.
    pub unsafe fn new(comm: MPI_Comm, rank: Rank, size: Rank) -> Result<Neighbours> {
        let mut neighbours = Neighbours {
            comm,
            rank,
            next: (rank + 1) % size,
            previous: (rank + size - 1) % size,
            threads: [THREAD.with(|thread| *thread); 2],
        };
        neighbours.threads[1] = neighbours.exchange(neighbours.threads[0], || Ok(()))?;
        Ok(neighbours)
    }

    /// Runs `fence`, and says so to the next member. Collective.
    pub fn around_fence(&self, fence: impl FnOnce() -> Result<()>) -> Result<()> {
        self.exchange(Collective::Fence as u64, fence).map(drop)
    }

    /// Announces any other call, runs `wait`, and tells whether the previous member is in a fence.
    /// Collective.
    pub fn meets_fence(&self, mine: Collective, wait: impl FnOnce() -> Result<()>) -> Result<bool> {
        Ok(self.exchange(mine as u64, wait)? == Collective::Fence as u64)
    }

    /// Whether the previous member has entered a call that this one has not. It drives MPI on.
    pub fn previous_is_waiting(&self) -> Result<bool> {
        let (from, mut found, status) = (self.previous, 0, shim::STATUS_IGNORE);
        // SAFETY: the communicator is live, and `found` is writable.
        unsafe { call!(MPI_Iprobe(from, 0, self.comm, &mut found, status))? };
        Ok(found != 0)
    }

    /// Sends `mine` to the next member, runs `meanwhile`, and returns what the previous one sent.
    fn exchange(&self, mine: u64, meanwhile: impl FnOnce() -> Result<()>) -> Result<u64> {
        let (word, comm, status) = (Datatype::of::<u64>().0, self.comm, shim::STATUS_IGNORE);
        let (mut theirs, mut send) = (0, shim::REQUEST_NULL);
        let (from, to) = ((&raw const mine).cast(), (&raw mut theirs).cast());
        // SAFETY: the communicator is live, and each buffer is one word. The send is complete before
        // `mine` goes, on every path.
        unsafe {
            call!(MPI_Isend(from, 1, word, self.next, 0, comm, &mut send))?;
            let outcome = meanwhile();
            let received = call!(MPI_Recv(to, 1, word, self.previous, 0, comm, status));
            call!(MPI_Waitall(1, &mut send, mpi::ffi::RSMPI_STATUSES_IGNORE))?;
            outcome.and(received).map(|()| theirs)
        }
    }
}
