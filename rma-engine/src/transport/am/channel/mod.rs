//! The ways to move a message between two processes.

mod mpi;
pub(super) mod ucx;
mod wake;

pub(in crate::transport) use self::mpi::MpiChannel;

use crate::Rank;
use crate::transport::resources::{Buffer, Pool};
use std::os::fd::OwnedFd;
use std::time::Duration;

/// What a message is. A payload and a reply carry the number of the message of requests that they
/// belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::transport) enum Tag {
    /// From a client to a server: a message of requests. It may come at any time, and its number is in
    /// its first word.
    Request,
    /// From a client to a server: the data of a large put, which land in place.
    Payload(u64),
    /// From a server to a client.
    Reply(u64),
    /// Only on an [`RdmaChannel`]. A client asks for the key of the region with this number, and the
    /// server answers with the same tag.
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
    /// `None` unless the rank has a server.
    pub server: Option<C>,
}

/// One end of reliable messaging: a rank's client, or its server. No method waits.
///
/// Messages may arrive in any order. Between two ranks, the callers send payloads in the order of their
/// numbers, and post the receives for them in that order too. The same holds for replies.
pub(in crate::transport) trait Channel: Send + 'static {
    /// An unfinished send or receive.
    type Pending: Send;

    /// # Safety
    /// The bytes stay allocated until the send is complete.
    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> Self::Pending;

    /// Posts a receive for a payload, a reply or a key, of exactly this size.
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

    /// Whether a send or a receive is complete. It may be tested again once it is.
    fn test(&mut self, pending: &mut Self::Pending) -> bool;

    /// A send is complete once its bytes may be reused, and the channel may then still hold a copy.
    /// This moves such messages on.
    fn progress(&mut self);

    /// In a server, a file descriptor that becomes readable when a request comes, if the channel has one.
    fn descriptor(&self) -> Option<OwnedFd> {
        None
    }

    /// Call this after an `accept` that found nothing. Returns how long a thread may sleep on the
    /// descriptor before it must call `accept` again.
    fn prepare_to_sleep(&mut self) -> Duration {
        Duration::ZERO
    }

    /// Nothing is in flight. Every rank closes its client's end, after its server's end if it has one.
    fn close(self);
}

/// A client's request for the key of a region.
pub(in crate::transport) struct KeyRequest {
    pub origin: Rank,
    /// The number in the request's [`Tag::Key`].
    pub number: u64,
}

/// A channel whose network also reads and writes registered memory, with no help from the target.
/// Clones are the same end.
pub(in crate::transport) trait RdmaChannel: Channel + Clone {
    /// Keeps a range of memory open to RDMA until it is dropped.
    type Registration: Send;
    /// Lets this client reach a range that a server has registered. It is dropped before the channel.
    type Key: Send;

    /// In a server, takes the oldest request for a key.
    fn take_key_request(&mut self) -> Option<KeyRequest>;

    /// In a server, opens a range to RDMA. Returns the registration and the range's key, packed so that
    /// it can be sent to a client.
    ///
    /// # Safety
    /// The range stays mapped, and keeps its pages, until the registration is dropped.
    unsafe fn register(&mut self, base: usize, len: usize)
    -> Option<(Self::Registration, Vec<u8>)>;

    /// # Safety
    /// `server` packed the key.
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

    /// A complete put has read its source, but may not have landed. See [`flush`](Self::flush).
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

    /// Starts an operation that is complete once the earlier puts with this key have landed.
    fn flush(&mut self, key: &Self::Key) -> Self::Pending;
}
