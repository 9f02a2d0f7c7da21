//! A channel within one process, on which a seed decides when each message leaves and arrives.

use super::card::Card;
use crate::Rank;
use crate::transport::am::{Channel, Incoming, LONGEST, Tag};
use crate::transport::resources::Pool;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// A seeded source of random numbers (SplitMix64).
#[derive(Default)]
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % limit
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

/// A message's sender, receiver and tag.
type Key = (Rank, Rank, Tag);

enum Event {
    /// The sender's buffer is read only now.
    Leave {
        id: u64,
        data: usize,
        bytes: usize,
    },
    Arrive(Vec<u8>),
}

/// The network between all the channels of one simulation.
#[derive(Default)]
pub struct Fabric {
    pub random: Random,
    pub bug: Option<Bug>,
    events: Vec<(Key, Event)>,
    issued: u64,
    pub unfinished: BTreeSet<u64>,
    posted: BTreeMap<Key, (u64, usize, usize)>,
    unexpected: BTreeMap<Key, Vec<u8>>,
    requests: BTreeMap<Rank, VecDeque<(Rank, Vec<u8>)>>,
    pub key_requests: BTreeMap<Rank, VecDeque<(Rank, u64)>>,
    pub messages: usize,
    pub card: Card,
    /// The messages and bytes of requests that have been sent and not accepted, now and at most.
    queued: [usize; 2],
    pub most_queued: [usize; 2],
}

impl Fabric {
    /// Makes one of the outstanding events happen, whichever the seed picks. False if there is none.
    pub fn step(&mut self) -> bool {
        let outstanding = self.events.len() + self.card.outstanding();
        if outstanding == 0 {
            return false;
        }
        let index = self.random.below(outstanding);
        if let Some(index) = index.checked_sub(self.events.len()) {
            self.card.step(index, &mut self.unfinished);
            return true;
        }
        match self.events.swap_remove(index) {
            (key, Event::Leave { id, data, bytes }) => {
                // SAFETY: the sender keeps its bytes until the send is complete, which is just below.
                let copy = unsafe { std::slice::from_raw_parts(data as *const u8, bytes) }.to_vec();
                self.unfinished.remove(&id);
                self.events.push((key, Event::Arrive(copy)));
            }
            ((from, to, Tag::Request), Event::Arrive(mut data)) => {
                if self.bug == Some(Bug::ArrivalOrder) {
                    self.take_earlier_number((from, to, Tag::Request), &mut data);
                }
                self.requests.entry(to).or_default().push_back((from, data));
            }
            ((from, to, Tag::Key(number)), Event::Arrive(data)) if data.is_empty() => {
                self.key_requests
                    .entry(to)
                    .or_default()
                    .push_back((from, number));
            }
            (key, Event::Arrive(data)) => {
                self.unexpected.insert(key, data);
                self.deliver(key);
            }
        }
        true
    }

    /// Swaps numbers with a message that this one has overtaken, as if the server ignored them.
    fn take_earlier_number(&mut self, key: Key, data: &mut [u8]) {
        let is_plain = |data: &[u8]| data[0].is_multiple_of(2) && data.len() > 64;
        for (theirs, event) in &mut self.events {
            if let Event::Arrive(other) = event
                && *theirs == key
                && is_plain(data)
                && is_plain(other)
                && other[0] < data[0]
            {
                other[..8].swap_with_slice(&mut data[..8]);
            }
        }
    }

    fn deliver(&mut self, key: Key) {
        if let (Some(&(id, into, bytes)), Some(data)) =
            (self.posted.get(&key), self.unexpected.get(&key))
        {
            assert_eq!(data.len(), bytes, "{key:?}");
            // SAFETY: the receiver keeps that many bytes until the receive is complete.
            unsafe { (into as *mut u8).copy_from(data.as_ptr(), bytes) };
            self.unfinished.remove(&id);
            self.posted.remove(&key);
            self.unexpected.remove(&key);
        }
    }

    pub fn begin(&mut self) -> u64 {
        self.issued += 1;
        self.unfinished.insert(self.issued);
        self.issued
    }
}

#[derive(Clone)]
pub struct Simulated(pub Rank, pub Arc<Mutex<Fabric>>);

impl Channel for Simulated {
    type Pending = u64;

    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> u64 {
        let fabric = &mut *self.1.lock();
        let (id, data) = (fabric.begin(), data as usize);
        fabric
            .events
            .push(((self.0, to, tag), Event::Leave { id, data, bytes }));
        fabric.messages += 1;
        if tag == Tag::Request {
            assert!(bytes <= LONGEST);
            fabric.queued = [fabric.queued[0] + 1, fabric.queued[1] + bytes];
            fabric.most_queued = [0, 1].map(|at| fabric.most_queued[at].max(fabric.queued[at]));
        }
        id
    }

    unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> u64 {
        let fabric = &mut *self.1.lock();
        let (id, key) = (fabric.begin(), (from, self.0, tag));
        fabric.posted.insert(key, (id, into as usize, bytes));
        fabric.deliver(key);
        if let (Some(Bug::EarlyPayload), Tag::Payload(_), _)
        | (Some(Bug::EarlyConfirmation), Tag::Reply(_), 0) = (fabric.bug, tag, bytes)
        {
            fabric.unfinished.remove(&id);
        }
        id
    }

    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming> {
        let fabric = &mut *self.1.lock();
        let (origin, data) = fabric.requests.get_mut(&self.0)?.pop_front()?;
        let (mut buffer, bytes) = (pool.take(data.len()), data.len());
        bytemuck::cast_slice_mut(&mut buffer)[..bytes].copy_from_slice(&data);
        fabric.queued = [fabric.queued[0] - 1, fabric.queued[1] - bytes];
        Some(Incoming {
            origin,
            buffer,
            bytes,
        })
    }

    fn test(&mut self, pending: &mut u64) -> bool {
        !self.1.lock().unfinished.contains(pending)
    }

    fn progress(&mut self) {}

    fn close(self) {}
}
