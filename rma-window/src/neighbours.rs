//! Each member tells the next in a ring which collective call it has entered.
//!
//! If one member is in a fence while another drops the window, they would wait for each other for
//! ever. An agreement before every fence would detect that, but would double the fence's cost. So
//! each member sends one message to its neighbour, which travels during the fence. That is enough: if
//! only some members are in the fence, then somewhere in the ring one of them precedes a member that
//! is not.

use crate::agree::Collective;
use crate::datatype::Datatype;
use crate::error::{Result, call};
use crate::shim;
use mpi::ffi::MPI_Comm;
use mpi::{Rank, Tag};
use std::hash::{BuildHasher, RandomState};

thread_local! {
    /// Tells this thread from every other thread of the job.
    pub(crate) static THREAD: u64 = RandomState::new().hash_one(std::process::id());
}

/// The tag of every message in the ring.
const TAG: Tag = 0;

/// The [`THREAD`] that made a window, on this member and on the previous member.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Threads {
    pub own: u64,
    pub previous: u64,
}

/// This member's place in the ring. The crate sends no other message on a window's communicator.
pub(crate) struct Neighbours {
    comm: MPI_Comm,
    pub rank: Rank,
    next: Rank,
    pub previous: Rank,
    pub threads: Threads,
}

impl Neighbours {
    /// Collective.
    ///
    /// # Safety
    ///
    /// `comm` has this rank and size, and is live whenever the result is used.
    pub unsafe fn new(comm: MPI_Comm, rank: Rank, size: Rank) -> Result<Neighbours> {
        let own = THREAD.with(|thread| *thread);
        let mut neighbours = Neighbours {
            comm,
            rank,
            next: (rank + 1) % size,
            previous: (rank + size - 1) % size,
            threads: Threads { own, previous: own },
        };
        neighbours.threads.previous = neighbours.exchange(own, || Ok(()))?;
        Ok(neighbours)
    }

    /// Tells the next member that this member is in a fence, and runs `fence`. Collective.
    pub fn around_fence(&self, fence: impl FnOnce() -> Result<()>) -> Result<()> {
        self.exchange(Collective::Fence as u64, fence)?;
        Ok(())
    }

    /// Tells the next member that this member is in `mine`, which is not a fence. Then runs `wait`, and
    /// returns whether the previous member is in a fence. Collective.
    pub fn previous_is_in_fence(
        &self,
        mine: Collective,
        wait: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        let theirs = self.exchange(mine as u64, wait)?;
        Ok(theirs == Collective::Fence as u64)
    }

    /// Whether the previous member has entered a call that this member has not. Asking also lets MPI
    /// make progress.
    pub fn previous_is_waiting(&self) -> Result<bool> {
        let mut found = 0;
        let status = shim::STATUS_IGNORE;
        // SAFETY: the communicator is live, and `found` is writable.
        unsafe {
            call!(MPI_Iprobe(
                self.previous,
                TAG,
                self.comm,
                &mut found,
                status
            ))?
        };
        Ok(found != 0)
    }

    /// Sends `mine` to the next member, runs `meanwhile`, and returns what the previous one sent.
    fn exchange(&self, mine: u64, meanwhile: impl FnOnce() -> Result<()>) -> Result<u64> {
        let comm = self.comm;
        let word = Datatype::of::<u64>().0;
        let status = shim::STATUS_IGNORE;
        let mut send = shim::REQUEST_NULL;
        let mut theirs: u64 = 0;
        let from = (&raw const mine).cast();
        let to = (&raw mut theirs).cast();
        // SAFETY: the communicator is live, and each buffer is one word. Errors are returned only after
        // the wait, so the send is complete before `mine` goes out of scope.
        unsafe {
            call!(MPI_Isend(from, 1, word, self.next, TAG, comm, &mut send))?;
            let outcome = meanwhile();
            let received = call!(MPI_Recv(to, 1, word, self.previous, TAG, comm, status));
            call!(MPI_Waitall(1, &mut send, mpi::ffi::RSMPI_STATUSES_IGNORE))?;
            outcome?;
            received?;
        }
        Ok(theirs)
    }
}
