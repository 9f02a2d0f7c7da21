//! Active messages: operations travel to a server on the target's node, which applies them with the
//! same kernels and locks as the node's own ranks.
//!
//! The protocol is a state machine that never waits, and does all its I/O through a [`Channel`].
//! Each origin numbers its messages to a server, which applies them in that order. So a reply
//! confirms its own message and all before it.

mod client;
mod server;

mod apply;
mod link;

mod batch;

mod channel;
mod wire;

#[cfg(test)]
mod simulation;

pub(super) use channel::ucx::{End as UcxEnd, UcxChannel, sure};
pub(super) use channel::{Channel, MpiChannel, Tag};

use super::interface::{Service, Transport};
use crate::heap::NodeMemory;
use std::sync::Arc;

/// This rank's client, and its server if it has a channel for one. Without a thread to send them,
/// the client holds no requests back.
pub(super) fn open<C: Channel>(
    memory: &Arc<NodeMemory>,
    (client, server): (C, Option<C>),
    has_thread: bool,
) -> (Box<dyn Transport>, Option<Box<dyn Service>>) {
    let client = client::Client::new(client, memory.node.topology.clone(), has_thread);
    let server = server.map(|channel| Box::new(server::Server::new(channel, memory.clone())) as _);
    (Box::new(client), server)
}
