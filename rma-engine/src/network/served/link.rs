//! What this rank has in flight to one host.

use crate::comm::Request;
use crate::network::Supplies;
use crate::network::buffer::{Buffer, Landing};
use crate::network::tickets::Ticket;
use crate::runtime::Host;
use std::collections::VecDeque;

/// A point in the stream of requests: how many there have been, and the buffer space that they need.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub requests: u64,
    pub bytes: u64,
}

impl Mark {
    /// Whether this is at least `distance` past `earlier`, in either measure.
    pub fn is_past(self, earlier: Mark, distance: Mark) -> bool {
        self.requests - earlier.requests >= distance.requests
            || self.bytes - earlier.bytes >= distance.bytes
    }
}

pub struct Sending {
    pub request: Request,
    pub number: u64,
    pub buffer: Buffer,
    pub ticket: Option<Ticket>,
}

pub struct Awaited {
    pub request: Request,
    pub mark: Mark,
    pub landing: Option<Landing>,
    pub ticket: Option<Ticket>,
}

#[derive(Default)]
pub struct Link {
    pub sent: Mark,
    /// The last request that will be answered, and the last that has been.
    pub asked: Mark,
    pub applied: Mark,
    pub sending: VecDeque<Sending>,
    pub awaited: VecDeque<Awaited>,
    /// The number of the last request before the last fence, and how many that fence covered.
    pub fenced_at: u64,
    pub fence_period: u64,
}

impl Link {
    pub fn is_idle(&self) -> bool {
        self.sending.is_empty() && self.awaited.is_empty()
    }

    /// Whether all requests up to `number` are complete, here and there.
    pub fn has_reached(&self, number: u64) -> bool {
        self.applied.requests >= number
            && self
                .sending
                .front()
                .is_none_or(|sending| sending.number > number)
    }

    pub fn poll(&mut self, host: &Host, Supplies { tickets, pool }: &mut Supplies) {
        while self
            .sending
            .front_mut()
            .is_some_and(|sending| sending.request.test())
        {
            let sent = self.sending.pop_front().expect("just tested");
            pool.give(sent.buffer);
            sent.ticket
                .into_iter()
                .for_each(|ticket| tickets.release(ticket));
        }
        while self
            .awaited
            .front_mut()
            .is_some_and(|awaited| awaited.request.test())
        {
            let reply = self.awaited.pop_front().expect("just tested");
            self.applied = reply.mark;
            if let Some(landing) = reply.landing {
                // SAFETY: the data have arrived, and the ticket is still held.
                unsafe { landing.unpack(host, pool) };
            }
            reply
                .ticket
                .into_iter()
                .for_each(|ticket| tickets.release(ticket));
        }
    }
}
