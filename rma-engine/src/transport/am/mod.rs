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

pub(super) use channel::ucx::{UcxChannel, check_ucx};
pub(super) use channel::{Channel, Ends, MpiChannel, RdmaChannel, Tag};
#[cfg(test)]
pub(super) use {channel::Incoming, client::Client, link::Mark, server::Server, wire::LONGEST};

use super::interface::{Service, Transport};
use crate::heap::NodeMemory;
use std::sync::Arc;

/// This rank's client, and its server if it has a channel for one. Without a thread to send them,
/// the client holds no requests back.
pub(super) fn open<C: Channel>(
    memory: &Arc<NodeMemory>,
    Ends { client, server }: Ends<C>,
    has_thread: bool,
) -> (Box<dyn Transport>, Option<Box<dyn Service>>) {
    let client = client::Client::new(client, memory.node.topology.clone(), has_thread);
    let server = server.map(|channel| Box::new(server::Server::new(channel, memory.clone())) as _);
    (Box::new(client), server)
}
