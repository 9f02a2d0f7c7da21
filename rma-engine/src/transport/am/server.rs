//! The target's side of the protocol: taking messages in, and applying each origin's in order.
//!
//! Nothing here waits. An origin that stops halfway through a large message holds up only its own
//! later messages.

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
const POLL_BEFORE_NAP: Duration = Duration::from_micros(500);

/// How long a server that closes waits for the sends of its last replies.
const LONGEST_CLOSE: Duration = Duration::from_secs(1);

/// No origin's credit lets it get this many messages ahead, so such a message has a bad number.
const FURTHEST_AHEAD: u64 = 1 << 16;

/// The data of a direct put, which are arriving in place.
struct Payload<P> {
    origin: Rank,
    pending: P,
    wants_reply: bool,
}

/// A reply whose send is unfinished.
struct SendingReply<P> {
    pending: P,
    buffer: Buffer,
}

/// The origins' credit bounds the lengths of `early`, `payloads` and `replies`.
pub struct Server<C: Channel> {
    channel: C,
    memory: Arc<NodeMemory>,
    pool: Pool,
    /// For each origin, how many of its messages have been applied whole.
    applied: Vec<u64>,
    /// The messages that must wait until earlier ones have been applied, by origin and number.
    early: BTreeMap<(Rank, u64), Incoming>,
    payloads: Vec<Payload<C::Pending>>,
    replies: VecDeque<SendingReply<C::Pending>>,
    last_work: Instant,
}

impl<C: Channel> Server<C> {
    pub fn new(channel: C, memory: Arc<NodeMemory>) -> Server<C> {
        let applied = vec![0; memory.node.topology.size()];
        Server {
            channel,
            memory,
            pool: Pool::default(),
            applied,
            early: BTreeMap::new(),
            payloads: Vec::new(),
            replies: VecDeque::new(),
            last_work: Instant::now(),
        }
    }

    /// Applies a message if it is its origin's next, and otherwise keeps it for later.
    fn admit(&mut self, message: Incoming) {
        let origin = message.origin;
        let next = self.applied[origin.index()] + 1;
        let number = wire::read_envelope(&message.buffer, message.bytes)
            .unwrap_or_else(|cause| reject(origin, cause))
            .number;
        if number == next {
            self.apply_in_order(origin, Some(message));
        } else if (next..next + FURTHEST_AHEAD).contains(&number) {
            self.early.insert((origin, number), message);
        } else {
            reject(
                origin,
                format!("it has the number {number}, and {next} is due"),
            );
        }
    }

    /// Applies an origin's next message, and then the early messages that waited for it. It stops at
    /// a message that needs a payload.
    fn apply_in_order(&mut self, origin: Rank, mut next: Option<Incoming>) {
        while let Some(message) = next {
            let outcome =
                apply::apply(&self.memory, &mut self.pool, &message.buffer, message.bytes);
            self.pool.give(message.buffer);
            let outcome = outcome.unwrap_or_else(|cause| reject(origin, cause));
            next = self.finish(origin, outcome);
        }
    }

    /// Acts on the outcome of an origin's next message. Returns the message after it, if that has
    /// arrived and may be applied.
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
                self.replies.push_back(SendingReply { pending, buffer });
            }
            Outcome::Receive {
                into,
                bytes,
                wants_reply,
            } => {
                let tag = Tag::Payload(number);
                // SAFETY: `apply` checked the range, which cannot be freed before the origin's fence.
                let pending = unsafe { self.channel.receive(origin, tag, into, bytes) };
                self.payloads.push(Payload {
                    origin,
                    pending,
                    wants_reply,
                });
                // The message counts as applied only once its payload has arrived.
                return None;
            }
        }
        self.applied[origin.index()] = number;
        self.early.remove(&(origin, number + 1))
    }

    /// Finishes each message whose payload has arrived. Returns whether there was any.
    fn poll_payloads(&mut self) -> bool {
        let mut worked = false;
        let mut index = 0;
        while let Some(payload) = self.payloads.get_mut(index) {
            if self.channel.test(&mut payload.pending) {
                let Payload {
                    origin,
                    wants_reply,
                    ..
                } = self.payloads.swap_remove(index);
                // Every write ends in a fence, so that a flag in a later message cannot be seen first.
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                let next = self.finish(origin, Outcome::without_answers(wants_reply));
                self.apply_in_order(origin, next);
                worked = true;
            } else {
                index += 1;
            }
        }
        worked
    }

    /// Frees the buffers of replies that have been sent. Returns whether there were any.
    fn poll_replies(&mut self) -> bool {
        let mut worked = false;
        while let Some(mut reply) = self.replies.pop_front() {
            if !self.channel.test(&mut reply.pending) {
                // It goes to the back, so that one slow origin does not keep the others' buffers in use.
                self.replies.push_back(reply);
                break;
            }
            self.pool.give(reply.buffer);
            worked = true;
        }
        worked
    }
}

impl<C: Channel> Service for Server<C> {
    fn poll(&mut self) -> bool {
        let mut worked = false;
        if let Some(message) = self.channel.accept(&mut self.pool) {
            self.admit(message);
            worked = true;
        }
        worked |= self.poll_payloads();
        worked |= self.poll_replies();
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
        if self.payloads.is_empty() && self.replies.is_empty() {
            return nap;
        }
        // The descriptor may not wake the server for the rest of a large message. So the server polls
        // for a while, and then takes naps that grow with the time since anything happened.
        nap.min(self.last_work.elapsed().saturating_sub(POLL_BEFORE_NAP))
    }

    fn close(mut self: Box<Self>) {
        // The origins have their replies, but the channel may not yet have completed the sends here.
        let start = Instant::now();
        while !self.replies.is_empty() && start.elapsed() < LONGEST_CLOSE {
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
