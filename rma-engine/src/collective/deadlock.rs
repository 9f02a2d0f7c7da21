//! Proving that ranks wait for each other in a circle, which only mismatched collectives can cause.
//!
//! A rank that has waited for a while sends a probe to the rank that it waits for. If that rank is
//! stuck too, it passes the probe on. A probe that comes back to its own wait has found a circle. This
//! is the edge chasing of Chandy, Misra and Haas.

use crate::Rank;
use crate::mpi::{Comm, Request, ThreadLevel};
use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use std::time::{Duration, Instant};

/// The tag of probes. No other message of the collectives has this tag.
const TAG: i32 = 32766;
/// A wait sends a probe after this long, and again whenever the length of the wait has doubled.
const FIRST_PROBE: Duration = Duration::from_secs(1);
/// A wait looks at the clock and at arriving probes once in this many rounds.
const ROUNDS_BETWEEN_LOOKS: u32 = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Probe {
    /// The rank that the probe started from, and the number of that rank's wait.
    origin: u32,
    origin_wait: u32,
    /// How often the probe has been passed on.
    hops: u32,
    /// The rank that sent the probe on its latest hop.
    sender: u32,
    /// The context that the sender waits in.
    context: u64,
    /// The number of messages that the sender has received from the rank that it sends the probe to.
    received: u64,
}

/// One wait for a message.
pub(super) struct Stall {
    peer: Rank,
    context: u64,
    rounds: u32,
    /// The time of the first look. It is not set at the start, so that a short wait never reads the clock.
    since: Option<Instant>,
    /// The length of the wait at which the next probe is due.
    next_probe: Duration,
    /// Tells this rank's waits apart, once they send probes.
    number: Option<u32>,
}

impl Stall {
    #[inline]
    pub fn new(peer: Rank, context: u64) -> Stall {
        Stall {
            peer,
            context,
            rounds: 0,
            since: None,
            next_probe: FIRST_PROBE,
            number: None,
        }
    }

    /// Counts a round of the wait.
    #[inline]
    pub fn is_time_to_look(&mut self) -> bool {
        self.rounds = self.rounds.wrapping_add(1);
        self.rounds.is_multiple_of(ROUNDS_BETWEEN_LOOKS)
    }
}

/// The messages of collectives between this rank and another.
#[derive(Clone, Copy, Default)]
struct Traffic {
    sent: u32,
    received: u32,
}

pub(super) struct Detector {
    /// By rank.
    traffic: Vec<Traffic>,
    /// The number of this rank's waits that have sent probes.
    numbered_waits: u32,
    /// The unfinished sends, each with its buffer.
    sending: Vec<(Request, Box<Probe>)>,
}

impl Detector {
    pub fn new(ranks: usize) -> Detector {
        Detector {
            traffic: vec![Traffic::default(); ranks],
            numbered_waits: 0,
            sending: Vec::new(),
        }
    }

    #[inline]
    pub fn count_sent(&mut self, to: Rank) {
        let sent = &mut self.traffic[to.index()].sent;
        *sent = sent.wrapping_add(1);
    }

    #[inline]
    pub fn count_received(&mut self, from: Rank) {
        let received = &mut self.traffic[from.index()].received;
        *received = received.wrapping_add(1);
    }

    /// Sends this wait's probe if it is due, and passes on the probes of other ranks. Returns true if this
    /// wait's own probe has come back.
    ///
    /// The caller has just looked for the awaited message in vain, and has held the links' lock since.
    #[cold]
    pub fn finds_cycle(&mut self, comm: Comm, stall: &mut Stall, threads: ThreadLevel) -> bool {
        let lasted = stall.since.get_or_insert_with(Instant::now).elapsed();
        if lasted < FIRST_PROBE {
            return false;
        }
        let me = comm.rank().0;
        let number = *stall.number.get_or_insert_with(|| {
            self.numbered_waits += 1;
            self.numbered_waits
        });
        let own = Probe {
            origin: me,
            origin_wait: number,
            hops: 0,
            sender: me,
            context: stall.context,
            received: self.traffic[stall.peer.index()].received.into(),
        };
        if lasted >= stall.next_probe {
            stall.next_probe = 2 * lasted;
            self.send(comm, stall.peer, own);
        }
        while let Some(arrival) = comm.probe(None, TAG) {
            let probe: Probe = pod_read_unaligned(&arrival.into_bytes());
            // The sender is stuck on this rank only if no message from this rank is still on its way.
            let sent = self.traffic[probe.sender as usize].sent;
            let sender_has_all_messages = probe.received == u64::from(sent);
            // This thread holds its own context. Another thread could still send in another context.
            let cannot_send = probe.context == stall.context || threads.is_only_caller();
            // With more hops than there are ranks, the probe is in a circle that its origin is not part of.
            let is_lost = probe.hops as usize > self.traffic.len();
            if !sender_has_all_messages || !cannot_send || is_lost {
                continue;
            }
            if probe.origin == me && probe.origin_wait == number {
                return true;
            }
            let passed_on = Probe {
                origin: probe.origin,
                origin_wait: probe.origin_wait,
                hops: probe.hops + 1,
                ..own
            };
            self.send(comm, stall.peer, passed_on);
        }
        false
    }

    fn send(&mut self, comm: Comm, to: Rank, probe: Probe) {
        self.sending.retain_mut(|(request, _)| !request.test());
        let probe = Box::new(probe);
        // SAFETY: the list keeps the probe until its request is complete.
        let request = unsafe { comm.send_matched(bytes_of(&*probe), to, TAG) };
        self.sending.push((request, probe));
    }

    /// Collective. Receives the probes that are left, which a later communicator could otherwise get.
    pub fn close(&mut self, comm: Comm) {
        let discard = || {
            if let Some(arrival) = comm.probe(None, TAG) {
                arrival.into_bytes();
            }
        };
        for (mut request, _probe) in self.sending.drain(..) {
            while !request.test() {
                discard();
                std::thread::yield_now();
            }
        }
        // This serves as a barrier: other ranks may still be waiting for this rank to take their probes.
        comm.minimum_while(0, discard);
    }
}
