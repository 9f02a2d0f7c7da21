//! The target's side of the protocol: taking messages in, and applying each origin's in order.
//!
//! Nothing here waits. An origin that stops halfway through a large message holds up only its own
//! later ones.

use super::apply::{self, Outcome};
use super::channel::{Channel, Incoming, Tag};
use super::wire;
use crate::Rank;
use crate::heap::NodeMemory;
use crate::mpi::fatal;
use crate::transport::interface::Service;
use crate::transport::resources::{Buffer, Pool};
use std::collections::{BTreeMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long the server goes on polling for the rest of a large message, before it naps.
const PATIENCE: Duration = Duration::from_micros(500);

/// No origin's credit lets it get this many messages ahead.
const FURTHEST_AHEAD: u64 = 1 << 16;

/// The data of a direct put, which are arriving in place.
struct Payload<P> {
    origin: Rank,
    pending: P,
    confirm: bool,
}

pub struct Server<C: Channel> {
    channel: C,
    memory: Arc<NodeMemory>,
    pool: Pool,
    /// For each origin, how many of its messages have been applied whole.
    applied: Vec<u64>,
    /// The messages that wait for earlier ones, by origin and number. Credit bounds all three queues.
    early: BTreeMap<(Rank, u64), Incoming>,
    payloads: Vec<Payload<C::Pending>>,
    replies: VecDeque<(C::Pending, Buffer)>,
    last_work: Instant,
}

impl<C: Channel> Server<C> {
    pub fn new(channel: C, memory: Arc<NodeMemory>) -> Server<C> {
        let (pool, early, payloads, replies) = Default::default();
        let applied = vec![0; memory.node.topology.size()];
        Server {
            channel,
            memory,
            pool,
            applied,
            early,
            payloads,
            replies,
            last_work: Instant::now(),
        }
    }

    fn admit(&mut self, message: Incoming) {
        let (origin, next) = (message.origin, self.applied[message.origin.index()] + 1);
        let opened = wire::open(&message.buffer, message.bytes);
        match opened
            .unwrap_or_else(|cause| reject(origin, cause))
            .0
            .number
        {
            number if number == next => self.run(origin, Some(message)),
            number if (next..next + FURTHEST_AHEAD).contains(&number) => {
                self.early.insert((origin, number), message);
            }
            number => reject(
                origin,
                format!("it has the number {number}, and {next} is due"),
            ),
        }
    }

    /// Applies an origin's next message and those that waited for it, up to one that needs a payload.
    fn run(&mut self, origin: Rank, mut next: Option<Incoming>) {
        while let Some(message) = next {
            let outcome =
                apply::apply(&self.memory, &mut self.pool, &message.buffer, message.bytes);
            self.pool.give(message.buffer);
            next = self.finish(
                origin,
                outcome.unwrap_or_else(|cause| reject(origin, cause)),
            );
        }
    }

    /// Acts on the outcome of an origin's next message, and returns the one after it if that is due.
    fn finish(&mut self, origin: Rank, outcome: Outcome) -> Option<Incoming> {
        let number = self.applied[origin.index()] + 1;
        match outcome {
            Outcome::Silent => {}
            Outcome::Reply {
                data,
                bytes,
                buffer,
            } => {
                // SAFETY: the data are in the buffer, or in an allocation that cannot be freed
                // before the origin has this reply.
                let pending = unsafe { self.channel.send(origin, Tag::Reply(number), data, bytes) };
                self.replies.push_back((pending, buffer));
            }
            Outcome::Receive {
                into,
                bytes,
                confirm,
            } => {
                // SAFETY: `apply` checked the range, which cannot be freed before the origin's fence.
                let pending = unsafe {
                    self.channel
                        .receive(origin, Tag::Payload(number), into, bytes)
                };
                self.payloads.push(Payload {
                    origin,
                    pending,
                    confirm,
                });
                return None;
            }
        }
        self.applied[origin.index()] = number;
        self.early.remove(&(origin, number + 1))
    }
}

impl<C: Channel> Service for Server<C> {
    fn poll(&mut self) -> bool {
        let message = self.channel.accept(&mut self.pool);
        let (mut worked, mut index) = (message.map(|message| self.admit(message)).is_some(), 0);
        while let Some(payload) = self.payloads.get_mut(index) {
            if self.channel.test(&mut payload.pending) {
                let Payload {
                    origin, confirm, ..
                } = self.payloads.swap_remove(index);
                // As after any write, so that a flag in a later message cannot be seen first.
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                let next = self.finish(origin, Outcome::done(confirm));
                self.run(origin, next);
                worked = true;
            } else {
                index += 1;
            }
        }
        while let Some((mut pending, buffer)) = self.replies.pop_front() {
            if !self.channel.test(&mut pending) {
                self.replies.push_back((pending, buffer));
                break;
            }
            self.pool.give(buffer);
            worked = true;
        }
        if worked {
            self.last_work = Instant::now();
        }
        worked
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.channel.descriptor()
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        let nap = self.channel.prepare_to_sleep();
        // Nothing need wake the server for the rest of a large message.
        match self.payloads.is_empty() && self.replies.is_empty() {
            true => nap,
            false => nap.min(self.last_work.elapsed().saturating_sub(PATIENCE)),
        }
    }

    fn close(mut self: Box<Self>) {
        // The origins have their replies, but the channel may still wait to hear so.
        let start = Instant::now();
        while !self.replies.is_empty() && start.elapsed() < Duration::from_secs(1) {
            self.poll();
        }
        self.channel.close();
    }
}

fn reject(origin: Rank, cause: String) -> ! {
    fatal(format_args!(
        "refused a bad request from rank {origin}, and wrote none of it: {cause}"
    ))
}
