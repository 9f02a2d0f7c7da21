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
pub(super) use channel::{Channel, Ends, KeyRequest, MpiChannel, RdmaChannel, Tag};
#[cfg(test)]
pub(super) use {channel::Incoming, client::Client, link::Mark, server::Server, wire::LONGEST};

use super::interface::{Service, Transport};
use crate::heap::NodeMemory;
use std::sync::Arc;

/// A rank's two sides of the protocol.
pub(super) struct Sides {
    pub client: Box<dyn Transport>,
    /// `None` unless the rank has a server.
    pub server: Option<Box<dyn Service>>,
}

/// Makes this rank's client, and its server if `ends` has a channel for a server.
///
/// The client holds requests back for a batch only if `has_thread`. Without a thread, nothing would
/// send the batch once the program stops calling.
pub(super) fn open<C: Channel>(memory: &Arc<NodeMemory>, ends: Ends<C>, has_thread: bool) -> Sides {
    let client = client::Client::new(ends.client, memory.node.topology.clone(), has_thread);
    let new_server = |channel| Box::new(server::Server::new(channel, memory.clone())) as _;
    Sides {
        client: Box::new(client),
        server: ends.server.map(new_server),
    }
}
