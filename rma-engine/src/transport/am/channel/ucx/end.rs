//! A client's or a server's UCX worker, with its connections and the messages that reach it.

use super::inbox::{Early, Header, Inbox, Key, refuse};
use crate::Rank;
use crate::sys::ucx::{Context, Endpoint, Request, Worker};
use crate::transport::am::channel::Tag;
use crate::transport::am::wire::LONGEST;
use crate::transport::resources::Pool;
use bytemuck::{bytes_of, try_pod_read_unaligned};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(in crate::transport) enum Pending {
    /// UCX may read the header until the send is complete.
    Send(Request, #[allow(dead_code)] Box<Header>),
    Receive(Key),
    Rdma(Request),
}

pub(super) struct End {
    pub worker: Worker,
    pub context: Arc<Context>,
    pub inbox: Inbox,
    rank: Rank,
    pub token: [u8; 16],
    pub is_server: bool,
    /// By rank. A client has the servers' addresses, and a server has the clients'.
    pub addresses: Vec<Vec<u8>>,
    /// Each is made on first use. One that UCX makes for replies would be freed when its connection is lost.
    endpoints: BTreeMap<Rank, Endpoint>,
    fetching: BTreeMap<Key, Request>,
}

impl End {
    pub fn new(context: &Arc<Context>, rank: Rank, ranks: usize) -> Result<End, String> {
        Ok(End {
            worker: Worker::new(context)?,
            context: context.clone(),
            inbox: Inbox {
                ranks,
                ..Inbox::default()
            },
            rank,
            token: [0; 16],
            is_server: false,
            addresses: Vec::new(),
            endpoints: BTreeMap::new(),
            fetching: BTreeMap::new(),
        })
    }

    /// It lasts as long as this end.
    pub fn endpoint(&mut self, to: Rank) -> Result<Endpoint, String> {
        if let Some(&endpoint) = self.endpoints.get(&to) {
            return Ok(endpoint);
        }
        let address = self
            .addresses
            .get(to.index())
            .filter(|address| !address.is_empty());
        // SAFETY: that rank's worker gave the address.
        let endpoint = unsafe {
            self.worker
                .connect(address.ok_or(format!("rank {to} has no server"))?)
        };
        let endpoint =
            endpoint.map_err(|cause| format!("rank {to} cannot be reached ({cause})"))?;
        Ok(*self.endpoints.entry(to).or_insert(endpoint))
    }

    /// # Safety
    /// The bytes stay allocated until the send is complete.
    pub unsafe fn send(
        &mut self,
        to: Rank,
        tag: Tag,
        data: *const u8,
        bytes: usize,
    ) -> Result<Pending, String> {
        let (kind, number) = match tag {
            Tag::Request => (0, 0),
            Tag::Payload(number) => (1, number),
            Tag::Reply(number) => (2, number),
            Tag::Key(number) => (3, number),
        };
        let header = Box::new(Header {
            token: self.token,
            number,
            sender: self.rank.0,
            kind,
        });
        let endpoint = self.endpoint(to)?;
        // SAFETY: this thread has the worker to itself, and the result keeps the header.
        let request = unsafe { endpoint.send(bytes_of(&*header), data, bytes, bytes <= LONGEST) };
        Ok(Pending::Send(request, header))
    }

    /// # Safety
    /// The bytes stay allocated, and are not borrowed, until the receive is complete.
    pub unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> Pending {
        self.inbox
            .posted
            .insert((from, tag), (into as usize, bytes));
        self.deliver((from, tag));
        Pending::Receive((from, tag))
    }

    /// A lost connection counts only while something is awaited, since peers close theirs at the end.
    pub fn test(&mut self, pending: &mut Pending) -> Result<bool, String> {
        if self.is_complete(pending)? {
            return Ok(true);
        }
        self.progress(&mut Pool::default());
        Ok(self.is_complete(pending)? || self.worker.check_connections().map(|()| false)?)
    }

    /// Returns whether anything happened.
    pub fn progress(&mut self, pool: &mut Pool) -> bool {
        let (inbox, token, is_server) = (&mut self.inbox, self.token, self.is_server);
        let happened = self.worker.progress(&mut |message| {
            let header = try_pod_read_unaligned::<Header>(message.header).ok();
            let header = header
                .filter(|header| u128::from_ne_bytes(header.token) == u128::from_ne_bytes(token));
            header.is_some_and(|header| inbox.sort(header, message, is_server, pool))
        });
        while let Some(key) = self.inbox.matched.pop() {
            self.deliver(key);
        }
        happened
    }

    /// Completes a posted receive from an early message, or starts to fetch its data.
    fn deliver(&mut self, key: Key) {
        let Some(early) = self.inbox.early.remove(&key) else {
            return;
        };
        let (into, bytes) = self.inbox.posted.remove(&key).expect("posted before");
        // SAFETY: the receiver keeps `bytes` bytes until the receive is complete.
        unsafe {
            match early {
                Early::Copied(data) if data.len() == bytes => {
                    (into as *mut u8).copy_from(data.as_ptr(), bytes)
                }
                Early::Offered(offer) if offer.bytes == bytes => drop(
                    self.fetching
                        .insert(key, self.worker.fetch(offer, into as *mut u8)),
                ),
                _ => refuse(key.0, "its data have the wrong size"),
            }
        }
    }

    fn is_complete(&mut self, pending: &mut Pending) -> Result<bool, String> {
        match pending {
            Pending::Send(request, _) | Pending::Rdma(request) => request.is_complete(),
            Pending::Receive(key) => match self.fetching.get_mut(key) {
                Some(request) => Ok(request.is_complete()? && self.fetching.remove(key).is_some()),
                None => Ok(!self.inbox.posted.contains_key(key)),
            },
        }
    }
}
