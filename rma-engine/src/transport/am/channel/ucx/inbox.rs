//! Matching the active messages that reach one end with the receives that the end has posted.
//!
//! A short message brings its data along. A long one is only an *offer*, and the receiver must fetch
//! the data from the sender.

use crate::Rank;
use crate::mpi::fatal;
use crate::sys::ucx::{Data, Message, Rendezvous};
use crate::transport::am::channel::{Incoming, KeyRequest, Tag};
use crate::transport::am::wire::LONGEST;
use crate::transport::resources::Pool;
use bytemuck::{Pod, Zeroable, cast_slice_mut};
use std::collections::{BTreeMap, VecDeque};

/// Comes with every message.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub token: [u8; 16],
    /// The number in the tag, or 0 if the tag has none.
    number: u64,
    sender: u32,
    /// The variant of the tag.
    kind: u32,
}

impl Header {
    // The values of `kind`.
    const REQUEST: u32 = 0;
    const PAYLOAD: u32 = 1;
    const REPLY: u32 = 2;
    const KEY: u32 = 3;

    pub fn new(token: [u8; 16], sender: Rank, tag: Tag) -> Header {
        let header = |kind, number| Header {
            token,
            number,
            sender: sender.0,
            kind,
        };
        match tag {
            Tag::Request => header(Header::REQUEST, 0),
            Tag::Payload(number) => header(Header::PAYLOAD, number),
            Tag::Reply(number) => header(Header::REPLY, number),
            Tag::Key(number) => header(Header::KEY, number),
        }
    }

    fn tag(&self) -> Option<Tag> {
        match self.kind {
            Header::REQUEST => Some(Tag::Request),
            Header::PAYLOAD => Some(Tag::Payload(self.number)),
            Header::REPLY => Some(Tag::Reply(self.number)),
            Header::KEY => Some(Tag::Key(self.number)),
            _ => None,
        }
    }
}

/// What matches a message with its receive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessageId {
    pub sender: Rank,
    pub tag: Tag,
}

/// Where the data of a receive must go.
#[derive(Clone, Copy)]
pub struct Posted {
    pub into: usize,
    pub bytes: usize,
}

/// A message that came before its receive was posted, or whose data have yet to be fetched.
pub enum Early {
    Copied(Vec<u8>),
    Offered(Rendezvous),
}

#[derive(Default)]
pub struct Inbox {
    /// The number of ranks in the job.
    pub ranks: usize,
    pub requests: VecDeque<Incoming>,
    pub key_requests: VecDeque<KeyRequest>,
    /// The receives that have not been given a message yet.
    pub posted: BTreeMap<MessageId, Posted>,
    pub early: BTreeMap<MessageId, Early>,
    /// The messages that are in both `posted` and `early`. The end delivers them once UCX's handler
    /// has returned.
    pub matched: Vec<MessageId>,
}

impl Inbox {
    /// Takes in a message of this job. Returns whether the message is an offer that has been kept.
    pub fn take_in(
        &mut self,
        header: Header,
        message: Message,
        is_server: bool,
        pool: &mut Pool,
    ) -> bool {
        let sender = Rank(header.sender);
        let tag = match header.tag() {
            Some(tag) if sender.index() < self.ranks => tag,
            _ => refuse(sender, "its header makes no sense"),
        };
        match tag {
            Tag::Request => {
                self.queue_requests(sender, message.data, pool);
                false
            }
            Tag::Key(number) if is_server => {
                self.key_requests.push_back(KeyRequest {
                    origin: sender,
                    number,
                });
                false
            }
            _ => self.match_with_receive(MessageId { sender, tag }, message.data),
        }
    }

    fn queue_requests(&mut self, origin: Rank, data: Data, pool: &mut Pool) {
        let data = match data {
            Data::Here(data) if data.len() <= LONGEST => data,
            _ => refuse(origin, "it is too long"),
        };
        let bytes = data.len();
        let mut buffer = pool.take(bytes);
        cast_slice_mut(&mut buffer)[..bytes].copy_from_slice(data);
        self.requests.push_back(Incoming {
            origin,
            buffer,
            bytes,
        });
    }

    /// Completes the message's receive if that can be done at once, and otherwise keeps the message.
    /// Returns whether the message is an offer.
    fn match_with_receive(&mut self, id: MessageId, data: Data) -> bool {
        if let Some(&Posted { into, bytes }) = self.posted.get(&id) {
            if let Data::Here(data) = data
                && data.len() == bytes
            {
                // SAFETY: the receiver keeps that many bytes until the receive is complete.
                unsafe { (into as *mut u8).copy_from(data.as_ptr(), bytes) };
                self.posted.remove(&id);
                return false;
            }
            self.matched.push(id);
        }
        let early = match data {
            Data::Here(data) => Early::Copied(data.into()),
            Data::Offered(offer) => Early::Offered(offer),
        };
        let is_offer = matches!(early, Early::Offered(_));
        self.early.insert(id, early);
        is_offer
    }
}

pub fn refuse(sender: Rank, cause: &str) -> ! {
    fatal(format_args!(
        "refused a bad message from rank {sender}, and wrote none of it: {cause}"
    ))
}
