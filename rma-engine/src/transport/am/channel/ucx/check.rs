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

/// The file descriptors that a context and two workers open before any connection, with some to spare.
const FIXED_DESCRIPTORS: u64 = 64;

/// A message counts as lost after this many rounds, in each of which its sender has waited for
/// [`ROUND`]. A round ends only when all ranks have met, so a rank that is late uses up no rounds.
const ROUNDS: u32 = 500;
const ROUND: Duration = Duration::from_millis(10);

// A rank's status after a round. The job's status is the minimum over its ranks.
const FAILED: i32 = 0;
const WAITING: i32 = 1;
const ANSWERED: i32 = 2;

/// A rank's ends of a channel that has been seen to work.
pub(in crate::transport) struct Checked<C> {
    pub ends: Ends<C>,
    /// The same on every rank.
    pub path: UcxPath,
}

/// Collective.
pub(super) fn open_and_ping(startup: Startup) -> Result<Checked<End>, Fault> {
    let mut comm = startup.comm;
    let node = &startup.memory.node;
    let ends = open_and_introduce(startup)?;
    let peer = match node.topology.next_remote_rank(node.rank) {
        Some(rank) if node.has_server() => Some(node.topology.server(rank)),
        _ => None,
    };
    let mut ping = Ping::start(ends, peer);
    let outcome = ping.finish(startup);
    if let Err(fault) = comm.agree(outcome) {
        // UCX may abort if a worker is destroyed with operations in flight.
        std::mem::forget(ping);
        return Err(fault);
    }
    // Every rank has its reply, so the sends of the replies complete with no help from other ranks.
    while !ping.replies.is_empty() && ping.failure.is_none() {
        ping.poll();
    }

    let mut ends = ping.ends;
    let endpoint = peer.and_then(|peer| ends.client.endpoint(peer).ok());
    // A connection consists of lanes, each of which uses one of UCX's transports.
    // SAFETY: the client's worker is alive, and this thread has it to itself.
    let lanes = endpoint.map(|endpoint| unsafe { endpoint.transports() });
    let tcp_lanes = lanes.iter().flatten().filter(|lane| *lane == "tcp").count();
    // The maximum over all ranks, as the negated minimum of the negated counts.
    let most_tcp_lanes = -comm.minimum(-(tcp_lanes as i32));
    comm.agree(make_room(most_tcp_lanes as u64 * sockets_per_lane(node)))?;

    // A rank with no connection gives the best path, which leaves the minimum to the other ranks.
    let own_path = lanes.map_or(UcxPath::Rdma, |lanes| path_of(&lanes));
    let worst = comm.minimum(own_path as i32);
    let path = [UcxPath::Other, UcxPath::Tcp, UcxPath::Rdma][worst as usize];
    Ok(Checked { ends, path })
}

/// Collective. Opens this rank's ends, and gives them the job's token and their peers' addresses.
fn open_and_introduce(startup: Startup) -> Result<Ends<End>, Fault> {
    let mut comm = startup.comm;
    // UCX starts a thread of its own, which must not take the program's signals.
    let opened = without_signals(|| open(&startup.memory.node));
    let Workers {
        mut ends,
        addresses,
    } = comm.agree(opened)?;
    let mut token = comm.agree(random::<16>().map_err(|error| error.to_string()))?;
    comm.broadcast(0, &mut token);
    ends.client.token = token;
    ends.client.addresses = comm.all_gather_bytes(&addresses.server.unwrap_or_default());
    let clients = comm.all_gather_bytes(&addresses.client);
    if let Some(server) = &mut ends.server {
        server.token = token;
        server.is_server = true;
        server.addresses = clients;
    }
    Ok(ends)
}

/// A rank's new ends, and the address of each end's worker.
struct Workers {
    ends: Ends<End>,
    addresses: Ends<Vec<u8>>,
}

fn open(node: &Node) -> Result<Workers, String> {
    make_room(FIXED_DESCRIPTORS)?;
    let ranks = node.topology.size();
    let context = Context::new(ranks)?;
    // An end is of use only if its worker has a descriptor that can wake a thread.
    let new_end = || -> Result<End, String> {
        let end = End::new(&context, node.rank, ranks)?;
        end.worker.descriptor()?;
        Ok(end)
    };
    let mut client = new_end()?;
    let mut addresses = Ends {
        client: client.worker.address()?,
        server: None,
    };
    let mut server = None;
    if node.has_server() {
        let mut end = new_end()?;
        addresses.server = Some(end.worker.address()?);
        server = Some(end);
    }
    Ok(Workers {
        ends: Ends { client, server },
        addresses,
    })
}

/// The sockets that this rank may need for one lane over TCP.
fn sockets_per_lane(node: &Node) -> u64 {
    // A client connects to every server, and a server hears from every rank.
    let ranks = (0..node.topology.size() as u32).map(Rank);
    let servers = ranks
        .filter(|&rank| node.topology.server(rank) == rank)
        .count();
    let origins = if node.has_server() {
        node.topology.size()
    } else {
        0
    };
    // At first both sides of a connection open a socket to the other.
    2 * (servers + origins) as u64
}

/// The first lane carries the messages. Of a card's transports, only the connected ones have RDMA.
fn path_of(lanes: &[String]) -> UcxPath {
    let is_connected = |lane: &String| lane.starts_with("rc_") || lane.starts_with("dc_");
    match lanes.first() {
        Some(first) if first == "tcp" => UcxPath::Tcp,
        _ if lanes.iter().any(is_connected) => UcxPath::Rdma,
        _ => UcxPath::Other,
    }
}

/// One rank's part in the exchange of empty messages that tests the channel.
struct Ping {
    ends: Ends<End>,
    /// The server that this rank sends its message to.
    peer: Option<Rank>,
    /// The send of this rank's message and the receive of its reply, until they are complete.
    own: Vec<Pending>,
    /// The sends of this rank's replies to other ranks, until they are complete.
    replies: Vec<Pending>,
    failure: Option<String>,
}

impl Ping {
    fn start(mut ends: Ends<End>, peer: Option<Rank>) -> Ping {
        let mut own = Vec::new();
        let mut failure = None;
        if let Some(peer) = peer {
            let client = &mut ends.client;
            // SAFETY: the message has no bytes.
            match unsafe { client.send(peer, Tag::Request, dangling_mut(), 0) } {
                Ok(request) => {
                    // SAFETY: the reply has no bytes.
                    let reply = unsafe { client.receive(peer, Tag::Reply(0), dangling_mut(), 0) };
                    own = vec![request, reply];
                }
                Err(cause) => failure = Some(cause),
            }
        }
        Ping {
            ends,
            peer,
            own,
            replies: Vec::new(),
            failure,
        }
    }

    /// Collective. Polls until all ranks have their replies, any rank has failed, or the rounds are
    /// used up. Returns this rank's own outcome.
    fn finish(&mut self, startup: Startup) -> Result<(), String> {
        for _ in 0..ROUNDS {
            let start = Instant::now();
            while self.status() == WAITING && start.elapsed() < ROUND {
                self.poll();
                std::thread::yield_now();
            }
            let own_status = self.status();
            let job_status = startup.comm.minimum_while(own_status, || self.poll());
            if job_status != WAITING {
                return self.take_failure();
            }
        }
        match self.peer {
            Some(peer) if !self.own.is_empty() => Err(format!(
                "rank {peer} does not answer, perhaps for a firewall"
            )),
            _ => self.take_failure(),
        }
    }

    fn take_failure(&mut self) -> Result<(), String> {
        match self.failure.take() {
            Some(cause) => Err(cause),
            None => Ok(()),
        }
    }

    fn status(&self) -> i32 {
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
            pop_complete(server, &mut self.replies)?;
        }
        self.ends.client.progress(&mut Pool::default());
        pop_complete(&mut self.ends.client, &mut self.own)
    }
}

/// Takes the complete operations off the back of the list.
fn pop_complete(end: &mut End, operations: &mut Vec<Pending>) -> Result<(), String> {
    while let Some(last) = operations.last_mut()
        && end.test(last)?
    {
        operations.pop();
    }
    Ok(())
}
