//! The ways to move a message between two processes.

mod mpi;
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
    /// On an [`RdmaChannel`], both ways: asking for the key of the region with this number, and the answer.
    Key(u64),
}

/// A message of requests that has arrived whole.
pub(in crate::transport) struct Incoming {
    pub origin: Rank,
    pub buffer: Buffer,
    pub bytes: usize,
}

/// A rank's ends of a channel.
#[derive(Clone)]
pub(in crate::transport) struct Ends<C> {
    pub client: C,
    /// If the rank has a server.
    pub server: Option<C>,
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

/// A channel whose network also reads and writes registered memory, with no help from the target.
/// Clones are the same end.
pub(in crate::transport) trait RdmaChannel: Channel + Clone {
    /// Keeps a range open until it is dropped.
    type Registration: Send;
    /// Opens a server's range to this client. It is dropped before the channel.
    type Key: Send;

    /// In a server, the next origin that wants a key, and the number that it gave.
    fn take_key_request(&mut self) -> Option<(Rank, u64)>;

    /// In a server. Returns the range's packed key too.
    ///
    /// # Safety
    /// The range stays mapped, and keeps its pages, until the registration is dropped.
    unsafe fn register(&mut self, base: usize, len: usize)
    -> Option<(Self::Registration, Vec<u8>)>;

    /// # Safety
    /// That server packed the key.
    unsafe fn unpack(&mut self, server: Rank, packed: &[u8]) -> Option<Self::Key>;

    /// # Safety
    /// The remote bytes are in the key's range, and the local ones are kept until the get is complete.
    unsafe fn get(
        &mut self,
        key: &Self::Key,
        remote: u64,
        into: *mut u8,
        bytes: usize,
    ) -> Self::Pending;

    /// Its completion means only that the source is free.
    ///
    /// # Safety
    /// As for [`get`](Self::get).
    unsafe fn put(
        &mut self,
        key: &Self::Key,
        remote: u64,
        data: *const u8,
        bytes: usize,
    ) -> Self::Pending;

    /// It is complete once the earlier puts with this key have landed.
    fn flush(&mut self, key: &Self::Key) -> Self::Pending;
}
