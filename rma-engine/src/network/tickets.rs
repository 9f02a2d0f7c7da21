//! How many parts of each handle's operations are unfinished.
//!
//! A handle has an entry only while it has such parts, so abandoned handles cost nothing.

#![forbid(unsafe_code)]

use crate::Handle;
use std::collections::BTreeMap;

/// The number in a [`Handle`]. It is never 0, and never reused.
pub type Ticket = u64;

#[derive(Default)]
pub struct Tickets {
    issued: Ticket,
    open: BTreeMap<Ticket, usize>,
}

impl Tickets {
    /// The ticket for a new part of `handle`. One with no unfinished parts gets a new number.
    pub fn for_handle(&mut self, handle: &mut Handle) -> Ticket {
        if !self.is_open(handle.0) {
            self.issued += 1;
            handle.0 = self.issued;
        }
        handle.0
    }

    pub fn hold(&mut self, ticket: Ticket) -> Ticket {
        *self.open.entry(ticket).or_default() += 1;
        ticket
    }

    pub fn release(&mut self, ticket: Ticket) {
        let parts = self.open.get_mut(&ticket).expect("held before");
        *parts -= 1;
        if *parts == 0 {
            self.open.remove(&ticket);
        }
    }

    pub fn is_open(&self, ticket: Ticket) -> bool {
        self.open.contains_key(&ticket)
    }
}
