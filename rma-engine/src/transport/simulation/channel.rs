//! A channel within one process, on which a seed decides when each message leaves and arrives.

use super::card::Card;
use crate::Rank;
use crate::transport::am::{Channel, Incoming, KeyRequest, LONGEST, Tag};
use crate::transport::resources::{Pool, WORD_BYTES};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// A seeded source of random numbers (SplitMix64).
#[derive(Default)]
pub struct Random {
    pub state: u64,
}

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % limit
    }
}

/// An ordering bug to plant, which the tests must catch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// Messages that need no reply are applied in the order of their arrival.
    ArrivalOrder,
    /// A large put counts as applied, and later requests run, before its data have arrived.
    EarlyPayload,
    /// A confirmation counts as received before the server has sent it.
    EarlyConfirmation,
    /// A flush counts as complete before the puts before it have landed.
    EarlyFlush,
}

/// What matches a message with its receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct MessageId {
    from: Rank,
    to: Rank,
    tag: Tag,
}

/// A message that has been sent, and has not arrived yet.
struct InTransit {
    message: MessageId,
    next: Event,
}

enum Event {
    /// The sender's buffer is read only at this event, which completes the send with this id.
    Leave {
        id: u64,
        data: usize,
        bytes: usize,
    },
    Arrive(Vec<u8>),
}

/// A receive whose message has not arrived yet.
#[derive(Clone, Copy)]
struct Posted {
    id: u64,
    into: usize,
    bytes: usize,
}

/// A message of requests that waits for its server.
struct Arrived {
    origin: Rank,
    data: Vec<u8>,
}

/// The messages of requests that have been sent and not yet accepted.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub messages: usize,
    pub bytes: usize,
}

/// The network between all the channels of one simulation.
#[derive(Default)]
pub struct Fabric {
    pub random: Random,
    pub bug: Option<Bug>,
    in_transit: Vec<InTransit>,
    last_id: u64,
    /// The ids of the operations that are not complete.
    pub unfinished: BTreeSet<u64>,
    posted: BTreeMap<MessageId, Posted>,
    /// The messages that arrived before their receives were posted.
    unexpected: BTreeMap<MessageId, Vec<u8>>,
    /// By server.
    requests: BTreeMap<Rank, VecDeque<Arrived>>,
    /// By server.
    pub key_requests: BTreeMap<Rank, VecDeque<KeyRequest>>,
    /// How many messages have been sent.
    pub messages: usize,
    pub card: Card,
    queued: Backlog,
    /// The peak of each count in `queued`.
    pub most_queued: Backlog,
}

impl Fabric {
    /// Makes one of the outstanding events happen, whichever the seed picks. False if there is none.
    pub fn step(&mut self) -> bool {
        let outstanding = self.in_transit.len() + self.card.outstanding();
        if outstanding == 0 {
            return false;
        }
        let index = self.random.below(outstanding);
        if let Some(index) = index.checked_sub(self.in_transit.len()) {
            self.card.step(index, &mut self.unfinished);
            return true;
        }
        let InTransit { message, next } = self.in_transit.swap_remove(index);
        match next {
            Event::Leave { id, data, bytes } => {
                // SAFETY: the sender keeps its bytes until the send is complete, which is just below.
                let copy = unsafe { std::slice::from_raw_parts(data as *const u8, bytes) }.to_vec();
                self.unfinished.remove(&id);
                let next = Event::Arrive(copy);
                self.in_transit.push(InTransit { message, next });
            }
            Event::Arrive(data) => self.arrive(message, data),
        }
        true
    }

    fn arrive(&mut self, message: MessageId, mut data: Vec<u8>) {
        let origin = message.from;
        match message.tag {
            Tag::Request => {
                if self.bug == Some(Bug::ArrivalOrder) {
                    self.take_earlier_number(message, &mut data);
                }
                let queue = self.requests.entry(message.to).or_default();
                queue.push_back(Arrived { origin, data });
            }
            // The answer to a request for a key has the same tag, but is not empty.
            Tag::Key(number) if data.is_empty() => {
                let queue = self.key_requests.entry(message.to).or_default();
                queue.push_back(KeyRequest { origin, number });
            }
            _ => {
                self.unexpected.insert(message, data);
                self.deliver(message);
            }
        }
    }

    /// Swaps envelopes with the messages that this one has overtaken, as if the server ignored numbers.
    fn take_earlier_number(&mut self, message: MessageId, data: &mut [u8]) {
        // An envelope's first byte holds the low bits of the number, above the bit that asks for a reply.
        // A message of up to 64 bytes is at most one request without data, such as a direct put, whose
        // payload is matched by its number.
        let may_renumber = |data: &[u8]| data[0].is_multiple_of(2) && data.len() > 64;
        for entry in &mut self.in_transit {
            if let Event::Arrive(other) = &mut entry.next
                && entry.message == message
                && may_renumber(data)
                && may_renumber(other)
                && other[0] < data[0]
            {
                other[..WORD_BYTES].swap_with_slice(&mut data[..WORD_BYTES]);
            }
        }
    }

    /// Completes a receive, if it has been posted and its message has arrived.
    fn deliver(&mut self, message: MessageId) {
        if let Some(&Posted { id, into, bytes }) = self.posted.get(&message)
            && let Some(data) = self.unexpected.remove(&message)
        {
            assert_eq!(data.len(), bytes, "{message:?}");
            // SAFETY: the receiver keeps that many bytes until the receive is complete.
            unsafe { (into as *mut u8).copy_from(data.as_ptr(), bytes) };
            self.unfinished.remove(&id);
            self.posted.remove(&message);
        }
    }

    /// Begins an operation, and returns its id.
    pub fn begin(&mut self) -> u64 {
        self.last_id += 1;
        self.unfinished.insert(self.last_id);
        self.last_id
    }
}

/// One rank's end of the channel.
#[derive(Clone)]
pub struct Simulated {
    pub rank: Rank,
    pub fabric: Arc<Mutex<Fabric>>,
}

impl Channel for Simulated {
    /// The operation's id.
    type Pending = u64;

    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> u64 {
        let fabric = &mut *self.fabric.lock();
        let id = fabric.begin();
        let from = self.rank;
        let data = data as usize;
        fabric.in_transit.push(InTransit {
            message: MessageId { from, to, tag },
            next: Event::Leave { id, data, bytes },
        });
        fabric.messages += 1;
        if tag == Tag::Request {
            assert!(bytes <= LONGEST);
            fabric.queued.messages += 1;
            fabric.queued.bytes += bytes;
            fabric.most_queued.messages = fabric.most_queued.messages.max(fabric.queued.messages);
            fabric.most_queued.bytes = fabric.most_queued.bytes.max(fabric.queued.bytes);
        }
        id
    }

    unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> u64 {
        let fabric = &mut *self.fabric.lock();
        let id = fabric.begin();
        let to = self.rank;
        let message = MessageId { from, to, tag };
        let into = into as usize;
        fabric.posted.insert(message, Posted { id, into, bytes });
        fabric.deliver(message);
        let completes_too_early = match tag {
            Tag::Payload(_) => fabric.bug == Some(Bug::EarlyPayload),
            Tag::Reply(_) => fabric.bug == Some(Bug::EarlyConfirmation) && bytes == 0,
            Tag::Request | Tag::Key(_) => false,
        };
        if completes_too_early {
            fabric.unfinished.remove(&id);
        }
        id
    }

    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming> {
        let fabric = &mut *self.fabric.lock();
        let Arrived { origin, data } = fabric.requests.get_mut(&self.rank)?.pop_front()?;
        let bytes = data.len();
        let mut buffer = pool.take(bytes);
        bytemuck::cast_slice_mut(&mut buffer)[..bytes].copy_from_slice(&data);
        fabric.queued.messages -= 1;
        fabric.queued.bytes -= bytes;
        Some(Incoming {
            origin,
            buffer,
            bytes,
        })
    }

    fn test(&mut self, pending: &mut u64) -> bool {
        !self.fabric.lock().unfinished.contains(pending)
    }

    fn progress(&mut self) {}

    fn close(self) {}
}
