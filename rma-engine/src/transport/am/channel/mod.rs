//! The ways to move a message between two processes.

mod mpi;
#[cfg(test)]
pub(super) mod simulated;
pub(super) mod ucx;
mod wake;

pub(in crate::transport) use self::mpi::MpiChannel;

use crate::Rank;
use crate::transport::resources::{Buffer, Pool};
use std::os::fd::OwnedFd;
use std::time::Duration;

/// What a message is, with the number of the request message that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::transport) enum Tag {
    /// From a client to a server, which does not expect it. It holds its own number.
    Request,
    /// From a client to a server: the data of a large put, which land in place.
    Payload(u64),
    /// From a server to a client.
    Reply(u64),
    /// On UCX, both ways: asking for the RDMA key of the segment with this number, and the answer.
    Key(u64),
}

/// A message of requests that has arrived whole.
pub(in crate::transport) struct Incoming {
    pub origin: Rank,
    pub buffer: Buffer,
    pub bytes: usize,
}

/// One end of reliable messaging: a rank's client, or its server. No method waits.
///
/// Messages may arrive in any order. Between two ranks, payloads are sent and asked for in the
/// order of their numbers, and so are replies.
pub(in crate::transport) trait Channel: Send + 'static {
    /// An unfinished send or receive.
    type Pending: Send;

    /// # Safety
    /// The bytes stay allocated until the send is complete.
    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> Self::Pending;

    /// Asks for a payload or a reply, of exactly this size.
    ///
    /// # Safety
    /// The bytes stay allocated, and are not borrowed, until the receive is complete.
    unsafe fn receive(
        &mut self,
        from: Rank,
        tag: Tag,
        into: *mut u8,
        bytes: usize,
    ) -> Self::Pending;

    /// In a server, takes a message of requests from any origin.
    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming>;

    /// Whether it is complete. It may be asked again afterwards.
    fn test(&mut self, pending: &mut Self::Pending) -> bool;

    /// Moves on whatever the channel still holds of sends that it has called complete.
    fn progress(&mut self);

    /// In a server, what becomes readable when a request comes, if anything does.
    fn descriptor(&self) -> Option<OwnedFd> {
        None
    }

    /// Follows an `accept` that found nothing. Returns how long a thread may now wait for the descriptor.
    fn prepare_to_sleep(&mut self) -> Duration {
        Duration::ZERO
    }

    /// Nothing is in flight. A rank closes its server's end first, and all ranks their client's.
    fn close(self);
}
