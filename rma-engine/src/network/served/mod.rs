//! The served route: operations travel as messages to the leader of the target's host, which applies
//! them with the same kernels and locks as the host's own ranks.
//!
//! MPI keeps the order of messages with one tag between two ranks, and the server keeps each origin's
//! order. So replies need no names: they come back in the order of their messages.

mod apply;
mod client;
mod draft;
mod helper;
mod link;
mod server;
mod wire;

pub(super) use client::Client;
pub(crate) use helper::{start_helper, start_pusher};
pub(super) use server::Server;

const REQUEST: i32 = 1;
/// The data of a large contiguous put, which follow its request and land in place.
const PAYLOAD: i32 = 2;
const REPLY: i32 = 3;

/// The most data and places in one packed message. With its header, it stays below 64 KiB, which
/// Open MPI sends over TCP without first asking the receiver.
pub(super) const PACKED_PART: usize = 63 << 10;

/// The most data in one message that is not packed.
pub(super) const DIRECT_PART: usize = 1 << 20;
