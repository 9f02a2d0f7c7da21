//! Proving that ranks wait for each other in a circle, which only mismatched collectives can cause.
//!
//! A rank that has waited for a while sends a probe to the rank that it waits for. If that rank is
//! stuck too, it passes the probe on. A probe that comes back to its own wait has found a circle. This
//! is the edge chasing of Chandy, Misra and Haas.

use crate::Rank;
use crate::mpi::{Comm, Request, ThreadLevel};
use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use std::time::{Duration, Instant};

/// No other message of the collectives has it.
const TAG: i32 = 32766;
/// A wait sends a probe after this long, and again whenever it has doubled.
const FIRST_PROBE: Duration = Duration::from_secs(1);
const ROUNDS_BETWEEN_LOOKS: u32 = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Probe {
    /// The rank and the wait that it started from.
    origin: u32,
    origin_wait: u32,
    hops: u32,
    sender: u32,
    /// The context that the sender waits in, and how many messages it has had from the addressee.
    context: u64,
    received: u64,
}

/// One wait for a message.
pub(super) struct Stall {
    peer: Rank,
    context: u64,
    rounds: u32,
    /// It is set at the first look, so that a short wait never reads the clock.
    since: Option<Instant>,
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
    numbered_waits: u32,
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

    /// Follows a look for the awaited message that found none, under the same lock.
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
            let has_had_all = probe.received == u64::from(self.traffic[probe.sender as usize].sent);
            // This thread holds its own context. Another thread could still send in another context.
            let cannot_send = probe.context == stall.context || threads.is_only_caller();
            if !has_had_all || !cannot_send || probe.hops as usize > self.traffic.len() {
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
        let discard = || drop(comm.probe(None, TAG).map(|arrival| arrival.into_bytes()));
        for (mut request, _probe) in self.sending.drain(..) {
            while !request.test() {
                discard();
                std::thread::yield_now();
            }
        }
        comm.minimum_while(0, discard);
    }
}
