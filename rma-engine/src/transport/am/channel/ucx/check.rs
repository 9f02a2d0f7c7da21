//! Opening the UCX channel, and finding out whether it reaches the other nodes.
//!
//! Each rank that has a server sends one message to a server of the next node, and waits for the reply.

use super::end::{End, Pending};
use crate::sync::agreement::{Agree, Fault};
use crate::sys::descriptors::make_room;
use crate::sys::ucx::Context;
use crate::sys::{random, thread::without_signals};
use crate::transport::am::channel::{Ends, Tag};
use crate::transport::interface::Startup;
use crate::transport::plan::UcxPath;
use crate::transport::resources::Pool;
use crate::{Rank, node::Node};
use std::ptr::dangling_mut;
use std::time::{Duration, Instant};

/// What a context and two workers open before any connection, with some to spare.
const FIXED_DESCRIPTORS: u64 = 64;

/// A message counts as lost after this many rounds, in each of which its sender has waited this long.
/// A round ends only when all ranks have met, so a rank that is late uses up no rounds.
const ROUNDS: u32 = 500;
const ROUND: Duration = Duration::from_millis(10);

/// How a rank stands after a round. The job stands as the least of them.
const FAILED: i32 = 0;
const WAITING: i32 = 1;
const ANSWERED: i32 = 2;

/// Collective.
pub(super) fn open_and_ping(startup: Startup) -> Result<(Ends<End>, UcxPath), Fault> {
    let (mut comm, node) = (startup.comm, &startup.memory.node);
    // UCX starts a thread of its own.
    let (mut ends, addresses) = comm.agree(without_signals(|| open(node)))?;
    let mut token = comm.agree(random::<16>().map_err(|error| error.to_string()))?;
    comm.broadcast(0, &mut token);
    ends.client.addresses = comm.all_gather_bytes(&addresses.server.unwrap_or_default());
    let clients = comm.all_gather_bytes(&addresses.client);
    if let Some(server) = &mut ends.server {
        server.is_server = true;
        server.addresses = clients;
    }
    for end in ends.server.iter_mut().chain([&mut ends.client]) {
        end.token = token;
    }
    let next = node
        .topology
        .next_remote_rank(node.rank)
        .filter(|_| node.has_server());
    let peer = next.map(|rank| node.topology.server(rank));
    let mut ping = Ping::start(ends, peer);
    let outcome = ping.finish(startup);
    if let Err(fault) = comm.agree(outcome) {
        // UCX may abort if a worker is destroyed with operations in flight.
        std::mem::forget(ping);
        return Err(fault);
    }
    // Their addressees have the replies, so they need nobody's help to complete.
    while !ping.replies.is_empty() && ping.failure.is_none() {
        ping.poll();
    }
    let mut ends = ping.ends;
    let endpoint = peer.and_then(|peer| ends.client.endpoint(peer).ok());
    // SAFETY: the client's worker is alive, and this thread has it to itself.
    let lanes = endpoint.map(|endpoint| unsafe { endpoint.transports() });
    let tcp_lanes = lanes.iter().flatten().filter(|lane| *lane == "tcp").count();
    let most_tcp_lanes = -comm.minimum(-(tcp_lanes as i32));
    comm.agree(make_room(most_tcp_lanes as u64 * sockets_per_lane(node)))?;
    let mine = lanes.map_or(UcxPath::Rdma, |lanes| path_of(&lanes));
    let worst = comm.minimum(mine as i32);
    Ok((
        ends,
        [UcxPath::Other, UcxPath::Tcp, UcxPath::Rdma][worst as usize],
    ))
}

/// Returns the ends' addresses too.
fn open(node: &Node) -> Result<(Ends<End>, Ends<Vec<u8>>), String> {
    make_room(FIXED_DESCRIPTORS)?;
    let ranks = node.topology.size();
    let context = Context::new(ranks)?;
    let end = || {
        let mut end = End::new(&context, node.rank, ranks)?;
        end.worker.descriptor()?;
        end.worker.address().map(|address| (end, address))
    };
    let (client, client_address) = end()?;
    let (server, server_address) = node.has_server().then(end).transpose()?.unzip();
    let addresses = Ends {
        client: client_address,
        server: server_address,
    };
    Ok((Ends { client, server }, addresses))
}

/// A client connects to every server, and a server hears from every rank. Both sides connect at first.
fn sockets_per_lane(node: &Node) -> u64 {
    let ranks = (0..node.topology.size() as u32).map(Rank);
    let servers = ranks
        .filter(|&rank| node.topology.server(rank) == rank)
        .count();
    let origins = if node.has_server() {
        node.topology.size()
    } else {
        0
    };
    2 * (servers + origins) as u64
}

/// The first lane carries the messages. Of the card's transports, only the connected ones have RDMA.
fn path_of(lanes: &[String]) -> UcxPath {
    let is_connected = |lane: &String| lane.starts_with("rc_") || lane.starts_with("dc_");
    match lanes.first() {
        Some(first) if first == "tcp" => UcxPath::Tcp,
        _ if lanes.iter().any(is_connected) => UcxPath::Rdma,
        _ => UcxPath::Other,
    }
}

struct Ping {
    ends: Ends<End>,
    peer: Option<Rank>,
    /// This rank's message and the reply to it, until they are complete.
    own: Vec<Pending>,
    replies: Vec<Pending>,
    failure: Option<String>,
}

impl Ping {
    fn start(mut ends: Ends<End>, peer: Option<Rank>) -> Ping {
        // SAFETY: neither message has any bytes.
        let exchange = |peer| unsafe {
            let request = ends.client.send(peer, Tag::Request, dangling_mut(), 0)?;
            let reply = ends.client.receive(peer, Tag::Reply(0), dangling_mut(), 0);
            Ok(vec![request, reply])
        };
        let started: Result<_, String> = peer.map_or(Ok(Vec::new()), exchange);
        Ping {
            ends,
            peer,
            failure: started.as_ref().err().cloned(),
            own: started.unwrap_or_default(),
            replies: Vec::new(),
        }
    }

    /// Collective.
    fn finish(&mut self, startup: Startup) -> Result<(), String> {
        for _ in 0..ROUNDS {
            let start = Instant::now();
            while self.standing() == WAITING && start.elapsed() < ROUND {
                self.poll();
                std::thread::yield_now();
            }
            let mine = self.standing();
            match startup.comm.minimum_while(mine, || self.poll()) {
                WAITING => {}
                _ => return self.failure.take().map_or(Ok(()), Err),
            }
        }
        match self.peer.filter(|_| !self.own.is_empty()) {
            Some(peer) => Err(format!(
                "rank {peer} does not answer, perhaps for a firewall"
            )),
            None => self.failure.take().map_or(Ok(()), Err),
        }
    }

    fn standing(&self) -> i32 {
        match self.failure {
            Some(_) => FAILED,
            None if self.own.is_empty() => ANSWERED,
            None => WAITING,
        }
    }

    fn poll(&mut self) {
        if self.failure.is_none() {
            self.failure = self.try_poll().err();
        }
    }

    fn try_poll(&mut self) -> Result<(), String> {
        if let Some(server) = &mut self.ends.server {
            server.progress(&mut Pool::default());
            while let Some(request) = server.inbox.requests.pop_front() {
                // SAFETY: the reply has no bytes.
                let reply =
                    unsafe { server.send(request.origin, Tag::Reply(0), dangling_mut(), 0) };
                self.replies.push(reply?);
            }
            retire(server, &mut self.replies)?;
        }
        self.ends.client.progress(&mut Pool::default());
        retire(&mut self.ends.client, &mut self.own)
    }
}

/// Takes the complete operations off the end of the list.
fn retire(end: &mut End, operations: &mut Vec<Pending>) -> Result<(), String> {
    while let Some(last) = operations.last_mut()
        && end.test(last)?
    {
        operations.pop();
    }
    Ok(())
}
