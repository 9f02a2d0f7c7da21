//! A client's or a server's UCX worker, with its connections and the messages that reach it.

use super::inbox::{Early, Header, Inbox, MessageId, Posted, refuse};
use crate::Rank;
use crate::sys::ucx::{Context, Endpoint, Request, Worker};
use crate::transport::am::channel::Tag;
use crate::transport::am::wire::LONGEST;
use crate::transport::resources::Pool;
use bytemuck::{bytes_of, try_pod_read_unaligned};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(in crate::transport) enum Pending {
    Send {
        request: Request,
        /// UCX may read the header until the send is complete.
        _header: Box<Header>,
    },
    Receive(MessageId),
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
    /// The connection to each peer, made on first use. A server makes its own too, because UCX would
    /// free an endpoint that it had made for replies as soon as that connection was lost.
    endpoints: BTreeMap<Rank, Endpoint>,
    /// The receives whose data are being fetched from their senders.
    fetching: BTreeMap<MessageId, Request>,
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

    /// The connection to a peer, which lasts as long as this end.
    pub fn endpoint(&mut self, to: Rank) -> Result<Endpoint, String> {
        if let Some(&endpoint) = self.endpoints.get(&to) {
            return Ok(endpoint);
        }
        let address = self
            .addresses
            .get(to.index())
            .filter(|address| !address.is_empty());
        let address = address.ok_or(format!("rank {to} has no server"))?;
        // SAFETY: that rank's worker gave the address.
        let endpoint = unsafe { self.worker.connect(address) };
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
        let header = Box::new(Header::new(self.token, self.rank, tag));
        let endpoint = self.endpoint(to)?;
        // SAFETY: this thread has the worker to itself, and the result keeps the header.
        let request = unsafe { endpoint.send(bytes_of(&*header), data, bytes, bytes <= LONGEST) };
        Ok(Pending::Send {
            request,
            _header: header,
        })
    }

    /// # Safety
    /// The bytes stay allocated, and are not borrowed, until the receive is complete.
    pub unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> Pending {
        let id = MessageId { sender: from, tag };
        let into = into as usize;
        self.inbox.posted.insert(id, Posted { into, bytes });
        self.deliver(id);
        Pending::Receive(id)
    }

    /// Whether a send or a receive is complete.
    ///
    /// A lost connection is an error only while the operation is unfinished, since peers close their
    /// connections at the end of the job.
    pub fn test(&mut self, pending: &mut Pending) -> Result<bool, String> {
        if self.is_complete(pending)? {
            return Ok(true);
        }
        self.progress(&mut Pool::default());
        if self.is_complete(pending)? {
            return Ok(true);
        }
        self.worker.check_connections()?;
        Ok(false)
    }

    /// Takes in the messages that have arrived. Returns whether anything happened.
    pub fn progress(&mut self, pool: &mut Pool) -> bool {
        let token = u128::from_ne_bytes(self.token);
        // The handler returns whether it has kept the message's offer of data.
        let happened = self.worker.progress(&mut |message| {
            match try_pod_read_unaligned::<Header>(message.header) {
                Ok(header) if u128::from_ne_bytes(header.token) == token => {
                    self.inbox.take_in(header, message, self.is_server, pool)
                }
                // The message is not from this job.
                _ => false,
            }
        });
        while let Some(id) = self.inbox.matched.pop() {
            self.deliver(id);
        }
        happened
    }

    /// If the message of a posted receive has arrived, completes the receive or starts to fetch the data.
    fn deliver(&mut self, id: MessageId) {
        let Some(early) = self.inbox.early.remove(&id) else {
            return;
        };
        let Posted { into, bytes } = self.inbox.posted.remove(&id).expect("posted before");
        match early {
            Early::Copied(data) if data.len() == bytes => {
                // SAFETY: the receiver keeps `bytes` bytes until the receive is complete.
                unsafe { (into as *mut u8).copy_from(data.as_ptr(), bytes) };
            }
            Early::Offered(offer) if offer.bytes == bytes => {
                // SAFETY: the receiver keeps `bytes` bytes until the receive is complete.
                let request = unsafe { self.worker.fetch(offer, into as *mut u8) };
                self.fetching.insert(id, request);
            }
            _ => refuse(id.sender, "its data have the wrong size"),
        }
    }

    fn is_complete(&mut self, pending: &mut Pending) -> Result<bool, String> {
        match pending {
            Pending::Send { request, .. } | Pending::Rdma(request) => request.is_complete(),
            Pending::Receive(id) => {
                let Some(request) = self.fetching.get_mut(id) else {
                    return Ok(!self.inbox.posted.contains_key(id));
                };
                let is_complete = request.is_complete()?;
                if is_complete {
                    self.fetching.remove(id);
                }
                Ok(is_complete)
            }
        }
    }
}
