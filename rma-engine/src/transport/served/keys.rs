//! The keys that let an origin reach a target's memory by RDMA, and making them at its server.
//!
//! Registering memory takes about 0.3 s for each GiB, during which the server serves nobody. So a key
//! opens one region of a segment, which is registered when an origin first asks for it.

use crate::Rank;
use crate::heap::{HeapOffset, NodeMemory, Segment, WindowId, split};
use crate::transport::am::{RdmaChannel, Tag};
use crate::transport::fragment::REGION;
use crate::transport::interface::Service;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// An answer is the region's address and its key, padded to this size. The address is 0 if there is no key.
pub const ANSWER_BYTES: usize = 1024;

/// A server that is never idle still registers one region in this many polls.
const POLLS_PER_REGION: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    pub target: Rank,
    pub start: HeapOffset,
}

impl Region {
    pub fn of(target: Rank, at: HeapOffset) -> Region {
        let start = at - at % REGION as u64;
        Region { target, start }
    }

    /// Its name in a request. A heap offset has 51 bits, so a region's index fits the low half.
    pub fn number(self) -> u64 {
        u64::from(self.target.0) << 32 | (self.start / REGION as u64)
    }

    fn numbered(number: u64) -> Region {
        Region {
            target: Rank((number >> 32) as u32),
            start: u64::from(number as u32) * REGION as u64,
        }
    }
}

/// The region's address at its server, and the packed key.
pub fn read_answer(answer: &[u8]) -> Option<(u64, &[u8])> {
    let (address, key) = answer.split_first_chunk()?;
    Some((u64::from_ne_bytes(*address), key)).filter(|&(address, _)| address != 0)
}

struct Registered<C: RdmaChannel> {
    /// Not padded. It is empty if the registration failed.
    answer: Vec<u8>,
    _registration: Option<C::Registration>,
    /// Last, as it keeps the region mapped.
    segment: Arc<Segment>,
}

/// The regions that this rank's server has registered.
pub struct Registry<C: RdmaChannel>(Mutex<BTreeMap<Region, Registered<C>>>);

impl<C: RdmaChannel> Registry<C> {
    pub fn new() -> Self {
        Registry(Mutex::default())
    }

    pub fn remove(&self, window: WindowId) {
        (self.0.lock()).retain(|_, registered| registered.segment.id.window != window);
    }
}

/// A server that also answers requests for keys.
pub struct KeyServer<C: RdmaChannel> {
    inner: Box<dyn Service>,
    channel: C,
    memory: Arc<NodeMemory>,
    registry: Arc<Registry<C>>,
    replies: Vec<(C::Pending, Vec<u8>)>,
    polls: u32,
}

impl<C: RdmaChannel> KeyServer<C> {
    pub fn new(
        inner: Box<dyn Service>,
        channel: C,
        memory: Arc<NodeMemory>,
        registry: Arc<Registry<C>>,
    ) -> Self {
        KeyServer {
            inner,
            channel,
            memory,
            registry,
            replies: Vec::new(),
            polls: 0,
        }
    }

    fn answer(&mut self, region: Region) -> Option<Vec<u8>> {
        let node = &self.memory.node;
        node.check_rank(region.target).ok()?;
        let (number, offset) = split(region.start);
        let attach = || {
            self.memory
                .attach(region.target, number, WindowId::default())
        };
        let segment = node.holds(region.target).then(attach)?.ok();
        let segment = segment.filter(|segment| segment.id.in_window && offset < segment.len)?;
        let register = || {
            self.memory.drop_stale_registrations();
            let (address, len) = (segment.mapping.base() + offset, segment.len - offset);
            // SAFETY: a segment in an open window keeps its pages, and closing that removes this entry.
            let made = unsafe { self.channel.register(address, len.min(REGION)) };
            let (registration, key) = made.unzip();
            Registered {
                answer: key.map_or(Vec::new(), |key| {
                    [&address.to_ne_bytes()[..], &key].concat()
                }),
                _registration: registration,
                segment,
            }
        };
        let mut registry = self.registry.0.lock();
        let answer = &registry.entry(region).or_insert_with(register).answer;
        (answer.len() <= ANSWER_BYTES).then(|| answer.clone())
    }
}

impl<C: RdmaChannel> Service for KeyServer<C> {
    fn poll(&mut self) -> bool {
        let mut worked = self.inner.poll();
        self.polls = self.polls.wrapping_add(1);
        if (!worked || self.polls.is_multiple_of(POLLS_PER_REGION))
            && let Some((origin, number)) = self.channel.take_key_request()
        {
            let mut answer = self.answer(Region::numbered(number)).unwrap_or_default();
            answer.resize(ANSWER_BYTES, 0);
            let tag = Tag::Key(number);
            // SAFETY: the list keeps the answer until it has been sent.
            let pending = unsafe {
                self.channel
                    .send(origin, tag, answer.as_ptr(), ANSWER_BYTES)
            };
            self.replies.push((pending, answer));
            worked = true;
        }
        self.replies
            .retain_mut(|(pending, _)| !self.channel.test(pending));
        worked
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.inner.descriptor()
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        // Nothing need wake the server for an answer that has yet to leave.
        match self.replies.is_empty() {
            true => self.inner.prepare_to_sleep(),
            false => self.inner.prepare_to_sleep().min(Duration::from_millis(1)),
        }
    }

    fn close(self: Box<Self>) {
        self.inner.close();
    }
}
