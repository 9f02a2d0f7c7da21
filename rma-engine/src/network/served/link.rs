//! What this rank has in flight to one host.

use super::draft::{Answers, Draft};
use super::{PAYLOAD, REPLY, REQUEST, wire};
use crate::Rank;
use crate::comm::{Comm, Request};
use crate::network::buffer::Buffer;
use crate::network::tickets::Ticket;
use crate::network::{Part, Supplies};
use crate::runtime::Host;
use std::collections::VecDeque;

/// Once this many messages are unconfirmed, the caller counts as being in a burst.
const BURST: u64 = 3;

/// A point in the stream of messages: how many there have been, and the buffer space that they need.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub messages: u64,
    pub bytes: u64,
}

impl Mark {
    /// Whether this is at least `distance / divisor` past `earlier`, in either measure.
    fn is_past(self, earlier: Mark, distance: Mark, divisor: u64) -> bool {
        self.messages - earlier.messages >= distance.messages / divisor
            || self.bytes - earlier.bytes >= distance.bytes / divisor
    }
}

struct Sending {
    request: Request,
    number: u64,
    buffer: Buffer,
    ticket: Option<Ticket>,
}

struct Awaited {
    request: Request,
    mark: Mark,
    answers: Answers,
    ticket: Option<Ticket>,
}

pub struct Link {
    comm: Comm,
    leader: Rank,
    /// How far it may run ahead of its server.
    credit: Mark,
    pub draft: Draft,
    sent: Mark,
    /// The last message that will be answered, and the last that has been.
    asked: Mark,
    applied: Mark,
    sending: VecDeque<Sending>,
    awaited: VecDeque<Awaited>,
    /// The requests since the last fence, and how many that fence covered.
    since_fence: u64,
    fence_period: u64,
}

impl Link {
    pub fn new(comm: Comm, leader: Rank, credit: Mark) -> Link {
        Link {
            comm,
            leader,
            credit,
            draft: Draft::default(),
            sent: Mark::default(),
            asked: Mark::default(),
            applied: Mark::default(),
            sending: VecDeque::new(),
            awaited: VecDeque::new(),
            since_fence: 0,
            fence_period: 0,
        }
    }

    /// The MPI requests that are unfinished.
    pub fn in_flight(&self) -> usize {
        self.sending.len() + self.awaited.len()
    }

    pub fn has_credit(&self) -> bool {
        !self.sent.is_past(self.applied, self.credit, 1)
    }

    /// The number that the draft will have.
    pub fn next_number(&self) -> u64 {
        self.sent.messages + 1
    }

    /// Whether all messages up to `number` are complete, here and there.
    pub fn has_reached(&self, number: u64) -> bool {
        let oldest = self.sending.front();
        self.applied.messages >= number && oldest.is_none_or(|sending| sending.number > number)
    }

    /// MPI may only queue messages while it connects, so none counts as sent before the first reply.
    fn is_connected(&self) -> bool {
        self.applied.messages != 0
    }

    /// Follows the adding of a request to the draft. Sends that, unless it is `small` and more are
    /// likely to come. `ticket` stays open until the message has left.
    ///
    /// # Safety
    /// A `payload` is valid until the ticket is released.
    pub unsafe fn dispatch(
        &mut self,
        supplies: &mut Supplies,
        ticket: Ticket,
        small: bool,
        payload: Option<&Part>,
    ) {
        self.since_fence += 1;
        // A caller that fences at a steady period gets its confirmation with no message of its own.
        let fence_expected = self.since_fence == self.fence_period;
        let in_burst = self.sent.messages - self.applied.messages >= BURST;
        if small && in_burst && self.is_connected() && !fence_expected {
            return;
        }
        self.send(supplies, fence_expected, Some(ticket));
        if let Some(part) = payload {
            let (data, to) = (part.locals[0] as *const u8, self.leader.index());
            self.sending.push_back(Sending {
                // SAFETY: the caller's contract.
                request: unsafe { self.comm.send(data, part.bytes(), to, PAYLOAD) },
                number: self.sent.messages,
                buffer: Vec::new(),
                ticket: Some(supplies.tickets.hold(ticket)),
            });
        }
    }

    /// Sends the draft, if there is one.
    pub fn flush(&mut self, supplies: &mut Supplies) {
        if !self.draft.is_empty() {
            self.send(supplies, false, None);
        }
    }

    /// Makes sure that a reply will cover the messages up to `number`.
    pub fn begin_fence(&mut self, supplies: &mut Supplies, number: u64) {
        if self.asked.messages < number {
            self.send(supplies, true, None);
        }
        if self.since_fence != 0 {
            self.fence_period = std::mem::take(&mut self.since_fence);
        }
    }

    fn send(
        &mut self,
        Supplies { tickets, pool }: &mut Supplies,
        confirm: bool,
        ticket: Option<Ticket>,
    ) {
        let (mut draft, leader) = (std::mem::take(&mut self.draft), self.leader.index());
        self.sent.messages += 1;
        self.sent.bytes += draft.load as u64;
        let confirm = confirm
            || draft.answers.bytes != 0
            || !self.is_connected()
            || self.sent.is_past(self.asked, self.credit, 2);
        wire::seal(draft.extended(pool, 0), confirm);
        let bytes = draft.bytes();
        let Draft {
            buffer,
            mut answers,
            ..
        } = draft;
        if confirm {
            let into = answers.destination(pool);
            self.awaited.push_back(Awaited {
                // SAFETY: the answers own the destination, or hold a ticket that keeps it valid.
                request: unsafe { self.comm.receive(into, answers.bytes, leader, REPLY) },
                mark: self.sent,
                answers,
                ticket: (ticket.filter(|_| !self.is_connected()))
                    .map(|ticket| tickets.hold(ticket)),
            });
            self.asked = self.sent;
        }
        self.sending.push_back(Sending {
            // SAFETY: the buffer holds the message, and lives in the queue.
            request: unsafe {
                self.comm
                    .send(buffer.as_ptr().cast(), bytes, leader, REQUEST)
            },
            number: self.sent.messages,
            buffer,
            ticket: ticket.map(|ticket| tickets.hold(ticket)),
        });
    }

    /// Sends the draft, and retires what has finished.
    pub fn poll(&mut self, host: &Host, supplies: &mut Supplies) {
        self.flush(supplies);
        while (self.sending.front_mut()).is_some_and(|sending| sending.request.test()) {
            let sent = self.sending.pop_front().expect("just tested");
            supplies.pool.give(sent.buffer);
            sent.ticket
                .into_iter()
                .for_each(|ticket| supplies.tickets.release(ticket));
        }
        while (self.awaited.front_mut()).is_some_and(|awaited| awaited.request.test()) {
            let reply = self.awaited.pop_front().expect("just tested");
            self.applied = reply.mark;
            // SAFETY: the reply has arrived.
            unsafe { reply.answers.deliver(host, supplies) };
            reply
                .ticket
                .into_iter()
                .for_each(|ticket| supplies.tickets.release(ticket));
        }
    }
}
