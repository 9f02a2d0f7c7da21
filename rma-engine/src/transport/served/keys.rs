//! The keys that let an origin reach a target's memory by RDMA, and making them at its server.
//!
//! Registering memory takes about 0.3 s for each GiB, during which the server serves nobody. So a key
//! opens one region of a segment, which is registered when an origin first asks for it.

use crate::Rank;
use crate::heap::{HeapOffset, NodeMemory, Segment, WindowId, split};
use crate::transport::am::{KeyRequest, RdmaChannel, Tag};
use crate::transport::fragment::REGION;
use crate::transport::interface::Service;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// The answer to a request for a key is the region's address and then its packed key, padded with zeros
/// to this size. The address is 0 if there is no key.
pub const ANSWER_BYTES: usize = 1024;

/// A server registers regions when it is idle. If it never is, it registers one in this many polls.
const POLLS_PER_REGION: u32 = 64;

/// The longest that a server sleeps while the send of an answer is unfinished.
const NAP_WHILE_SENDING: Duration = Duration::from_millis(1);

/// The part of a segment that one key opens.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    pub target: Rank,
    pub start: HeapOffset,
}

impl Region {
    /// The region that holds the byte at `at`.
    pub fn of(target: Rank, at: HeapOffset) -> Region {
        let start = at - at % REGION as u64;
        Region { target, start }
    }

    /// Names the region in a request. The high 32 bits are the target, and the low 32 bits are the
    /// region's index in the target's heap. A heap offset has 51 bits, so the index fits.
    pub fn number(self) -> u64 {
        let index = self.start / REGION as u64;
        (u64::from(self.target.0) << 32) | index
    }

    fn from_number(number: u64) -> Region {
        let index = u64::from(number as u32);
        Region {
            target: Rank((number >> 32) as u32),
            start: index * REGION as u64,
        }
    }
}

/// What a server sends for a region that it has registered.
pub struct Answer<'a> {
    /// The region's address at its server.
    pub address: u64,
    /// It is followed by the padding.
    pub packed_key: &'a [u8],
}

impl Answer<'_> {
    /// Returns `None` if the server has no key for the region.
    pub fn read(bytes: &[u8]) -> Option<Answer<'_>> {
        let (address, packed_key) = bytes.split_first_chunk()?;
        let address = u64::from_ne_bytes(*address);
        (address != 0).then_some(Answer {
            address,
            packed_key,
        })
    }
}

struct Registered<C: RdmaChannel> {
    /// The answer without its padding. It is empty if the registration failed.
    answer: Vec<u8>,
    _registration: Option<C::Registration>,
    /// Keeps the region mapped. It is the last field, so that it is dropped after the registration.
    segment: Arc<Segment>,
}

/// The regions that this rank's server has registered. The server adds them, and the rank's client
/// removes them when their window closes.
pub struct Registry<C: RdmaChannel> {
    regions: Mutex<BTreeMap<Region, Registered<C>>>,
}

impl<C: RdmaChannel> Registry<C> {
    pub fn new() -> Self {
        Registry {
            regions: Mutex::default(),
        }
    }

    pub fn remove(&self, window: WindowId) {
        let mut regions = self.regions.lock();
        regions.retain(|_, registered| registered.segment.id.window != window);
    }
}

/// An answer whose send is unfinished.
struct SendingAnswer<P> {
    pending: P,
    _bytes: Vec<u8>,
}

/// A server that also answers requests for keys.
pub struct KeyServer<C: RdmaChannel> {
    /// Serves all other requests.
    inner: Box<dyn Service>,
    channel: C,
    memory: Arc<NodeMemory>,
    registry: Arc<Registry<C>>,
    sending: Vec<SendingAnswer<C::Pending>>,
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
            sending: Vec::new(),
            polls: 0,
        }
    }

    /// The segment that holds a region, if that is on this node and in a window.
    fn segment_of(&self, region: Region) -> Option<Arc<Segment>> {
        let node = &self.memory.node;
        if node.check_rank(region.target).is_err() || !node.holds(region.target) {
            return None;
        }
        let (number, offset) = split(region.start);
        let attached = self
            .memory
            .attach(region.target, number, WindowId::default());
        attached
            .ok()
            .filter(|segment| segment.id.in_window && offset < segment.len)
    }

    /// The answer for a region, without its padding. It registers the region on first use.
    fn answer_for(&mut self, region: Region) -> Option<Vec<u8>> {
        let segment = self.segment_of(region)?;
        let register = || {
            self.memory.drop_stale_registrations();
            let (_, offset) = split(region.start);
            let address = segment.mapping.base() + offset;
            let len = REGION.min(segment.len - offset);
            // SAFETY: a segment keeps its pages while its window is open, and closing the window removes
            // this entry.
            match unsafe { self.channel.register(address, len) } {
                Some((registration, packed_key)) => Registered {
                    answer: [&address.to_ne_bytes()[..], &packed_key].concat(),
                    _registration: Some(registration),
                    segment,
                },
                None => Registered {
                    answer: Vec::new(),
                    _registration: None,
                    segment,
                },
            }
        };
        let mut regions = self.registry.regions.lock();
        let answer = &regions.entry(region).or_insert_with(register).answer;
        (answer.len() <= ANSWER_BYTES).then(|| answer.clone())
    }

    fn send_answer(&mut self, request: KeyRequest) {
        let region = Region::from_number(request.number);
        let mut answer = self.answer_for(region).unwrap_or_default();
        answer.resize(ANSWER_BYTES, 0);
        let tag = Tag::Key(request.number);
        // SAFETY: the list keeps the answer until it has been sent.
        let pending = unsafe {
            self.channel
                .send(request.origin, tag, answer.as_ptr(), ANSWER_BYTES)
        };
        self.sending.push(SendingAnswer {
            pending,
            _bytes: answer,
        });
    }
}

impl<C: RdmaChannel> Service for KeyServer<C> {
    fn poll(&mut self) -> bool {
        let mut worked = self.inner.poll();
        self.polls = self.polls.wrapping_add(1);
        if (!worked || self.polls.is_multiple_of(POLLS_PER_REGION))
            && let Some(request) = self.channel.take_key_request()
        {
            self.send_answer(request);
            worked = true;
        }
        self.sending
            .retain_mut(|answer| !self.channel.test(&mut answer.pending));
        worked
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.inner.descriptor()
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        let nap = self.inner.prepare_to_sleep();
        if self.sending.is_empty() {
            return nap;
        }
        // The descriptor may not wake the server for an answer that has yet to leave.
        nap.min(NAP_WHILE_SENDING)
    }

    fn close(self: Box<Self>) {
        self.inner.close();
    }
}
