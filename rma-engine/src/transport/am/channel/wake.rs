//! Waking a server that sleeps, since MPI has nothing on which a thread can sleep.
//!
//! After a request, the client sends a UDP datagram that holds only the job's random token. The datagram
//! wakes the server, which then polls MPI. A server also polls after each nap, so a lost datagram costs
//! only time. A client that keeps a server busy stops sending datagrams, as that server is awake.

#![forbid(unsafe_code)]

use crate::Rank;
use crate::sync::agreement::Agree;
use crate::sys::interfaces::{Subnet, network_identity, subnets};
use crate::sys::random;
use crate::transport::interface::Startup;
use bytemuck::{Pod, Zeroable};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

type Token = [u8; 16];

const SHORTEST_NAP: Duration = Duration::from_micros(50);
/// The longest that a server sleeps while it cannot rely on datagrams.
const LONGEST_NAP: Duration = Duration::from_micros(1500);
/// The longest that a server sleeps once datagrams get through. It still wakes, in case one is lost.
const LONGEST_SLEEP: Duration = Duration::from_millis(16);
/// A client counts messages to one server as a streak if less than this time lies between them.
const STREAK_GAP: Duration = Duration::from_micros(100);
/// From this length of a streak on, the client takes the server to be awake, and skips the datagram.
const BUSY_STREAK: u32 = 6;
/// How long a client that has skipped a datagram waits, before it sends the datagram after all.
/// A server counts requests as a streak if less than this time lies between them.
const PATIENCE: Duration = Duration::from_micros(200);
/// The most datagrams that a server reads at a time, so that a flood from strangers cannot hold it up.
const MOST_DATAGRAMS: usize = 64;

/// Where a rank's server listens.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Contact {
    /// Equal for ranks that have the same loopback interface.
    network: u64,
    /// 0 if the rank has no server, or its server has no socket.
    port: u64,
    subnets: [Subnet; 4],
}

impl Contact {
    /// The address at which `me` reaches this server. That is the loopback address if they share it,
    /// and otherwise the server's first address in a subnet that `me` is in too.
    fn seen_from(&self, me: &Contact) -> Option<SocketAddrV4> {
        if self.port == 0 {
            return None;
        }
        let address = if self.network == me.network {
            Ipv4Addr::LOCALHOST
        } else {
            let is_shared =
                |theirs: &&Subnet| me.subnets.iter().any(|mine| mine.has_neighbour(theirs));
            self.subnets.iter().find(is_shared)?.address.into()
        };
        Some(SocketAddrV4::new(address, self.port as u16))
    }
}

/// A client's side, which sends the datagrams.
pub(super) struct Waker {
    socket: UdpSocket,
    token: Token,
    /// The address of each rank's server, if it has one that this client can reach.
    servers: Vec<Option<SocketAddrV4>>,
    /// The server that the last request went to.
    last_server: Rank,
    /// When a request was last sent, or a send or a reply was last found complete.
    last_activity: Instant,
    /// The length of the streak of requests to `last_server`.
    streak: u32,
    /// Whether the datagram for the last request has not been sent.
    owes_datagram: bool,
}

/// The socket at which a server receives datagrams.
struct Listener {
    socket: UdpSocket,
    token: Token,
}

/// A server's side, which receives the datagrams and decides how long the server may sleep.
pub(super) struct Alarm {
    listener: Option<Listener>,
    /// Whether the server may rely on datagrams to wake it.
    datagrams_arrive: bool,
    /// Whether the last request was not part of a streak, and no datagram had announced it.
    was_unannounced: bool,
    last_request: Instant,
    /// The length of the streak of requests.
    streak: u32,
    /// Since when the server has been expecting a request that no further datagram will announce.
    expecting_since: Option<Instant>,
}

/// A rank's two sides.
pub(super) struct Waking {
    /// `None` if the client sends no datagrams.
    pub waker: Option<Waker>,
    pub alarm: Alarm,
}

/// Collective. A rank that cannot have a socket does without.
pub(super) fn open(startup: Startup, is_wanted: bool) -> Waking {
    let mut comm = startup.comm;
    let mut token: Token = random().unwrap_or_default();
    let now = Instant::now();
    let mut alarm = Alarm::new();
    if !is_wanted {
        return Waking { waker: None, alarm };
    }
    comm.broadcast(0, &mut token);

    // If all ranks share a loopback interface, the sockets need not be open to any other.
    let network = network_identity();
    let networks = comm.all_gather(network);
    let interface = if networks.iter().all(|&theirs| theirs == network) {
        Ipv4Addr::LOCALHOST
    } else {
        Ipv4Addr::UNSPECIFIED
    };

    let mut port = 0;
    if startup.memory.node.has_server()
        && let Some(socket) = bind(interface)
    {
        port = socket.local_addr().map_or(0, |address| address.port());
        alarm.listener = Some(Listener { socket, token });
    }
    let me = Contact {
        network,
        port: port.into(),
        subnets: subnets(),
    };
    let contacts = comm.all_gather(me);
    let servers = contacts
        .iter()
        .map(|contact| contact.seen_from(&me))
        .collect();
    let waker = bind(interface).map(|socket| Waker {
        socket,
        token,
        servers,
        last_server: Rank(0),
        last_activity: now,
        streak: 0,
        owes_datagram: false,
    });
    Waking { waker, alarm }
}

/// A socket that does not block, on any free port.
fn bind(interface: Ipv4Addr) -> Option<UdpSocket> {
    let socket = UdpSocket::bind(SocketAddrV4::new(interface, 0)).ok()?;
    socket.set_nonblocking(true).ok()?;
    Some(socket)
}

impl Waker {
    /// Call this after sending a request.
    pub fn sent_to(&mut self, server: Rank) {
        if server != self.last_server {
            // Only the last server is remembered, so its datagram cannot be put off any longer.
            self.send_owed_datagram();
            self.last_server = server;
            self.streak = 0;
        } else if self.last_activity.elapsed() < STREAK_GAP {
            self.streak = self.streak.saturating_add(1);
        } else {
            self.streak = 0;
        }
        self.owes_datagram = true;
        if self.streak < BUSY_STREAK {
            self.send_owed_datagram();
        }
        self.last_activity = Instant::now();
    }

    /// Call this after testing a send or a reply.
    pub fn tested(&mut self, is_complete: bool) {
        if is_complete {
            self.last_activity = Instant::now();
        } else if self.last_activity.elapsed() > PATIENCE {
            self.send_owed_datagram();
        }
    }

    fn send_owed_datagram(&mut self) {
        if std::mem::take(&mut self.owes_datagram)
            && let Some(address) = self.servers[self.last_server.index()]
        {
            let _ = self.socket.send_to(&self.token, address);
        }
    }
}

impl Listener {
    /// Reads the datagrams that have arrived. Returns whether any of them was the token.
    fn drain(&self) -> bool {
        // The extra byte keeps a longer datagram from being cut down to the token.
        let mut datagram = [0; size_of::<Token>() + 1];
        let mut got_token = false;
        for _ in 0..MOST_DATAGRAMS {
            let Ok(bytes) = self.socket.recv(&mut datagram) else {
                break;
            };
            got_token |= datagram[..bytes] == self.token;
        }
        got_token
    }
}

impl Alarm {
    fn new() -> Alarm {
        Alarm {
            listener: None,
            datagrams_arrive: false,
            was_unannounced: false,
            last_request: Instant::now(),
            streak: 0,
            expecting_since: None,
        }
    }

    pub fn descriptor(&self) -> Option<OwnedFd> {
        let socket = self.listener.as_ref()?.socket.try_clone().ok()?;
        Some(socket.into())
    }

    /// Call this when a request has arrived.
    pub fn received(&mut self) {
        let now = Instant::now();
        let gap = now - self.last_request;
        self.last_request = now;
        self.streak = if gap < PATIENCE {
            self.streak.saturating_add(1)
        } else {
            0
        };
        self.was_unannounced = self.streak == 0 && self.expecting_since.is_none();
        // If the next request makes this a busy streak, its client will skip the datagram.
        self.expecting_since = (self.streak >= BUSY_STREAK - 1).then_some(now);
    }

    /// How long the server may sleep, having just found no request.
    pub fn nap(&mut self) -> Duration {
        let got_token = self.listener.as_ref().is_some_and(Listener::drain);
        let was_unannounced = std::mem::take(&mut self.was_unannounced);
        if got_token {
            self.datagrams_arrive = true;
            // The datagram belongs to the request that has just been served, or else it has overtaken
            // its request.
            if self.last_request.elapsed() > STREAK_GAP {
                self.expecting_since.get_or_insert_with(Instant::now);
            }
            return Duration::ZERO;
        }
        if was_unannounced {
            // No datagram came before that request or after it, so some clients' do not get through.
            self.datagrams_arrive = false;
        }
        // A nap that waits for a request grows with the time that the server has waited already.
        if !self.datagrams_arrive {
            (self.last_request.elapsed() / 2).clamp(SHORTEST_NAP, LONGEST_NAP)
        } else if let Some(since) = self.expecting_since {
            since.elapsed().clamp(SHORTEST_NAP, LONGEST_SLEEP)
        } else {
            LONGEST_SLEEP
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_datagram_that_is_the_token_rings() {
        let socket = bind(Ipv4Addr::LOCALHOST).unwrap();
        socket.connect(socket.local_addr().unwrap()).unwrap();
        let sender = socket.try_clone().unwrap();
        let mut alarm = Alarm::new();
        alarm.listener = Some(Listener {
            socket,
            token: [7; 16],
        });
        for (datagram, rings) in [
            (&[][..], false),
            (&[8; 16], false),
            (&[7; 15], false),
            (&[7; 99], false),
            (&[7; 16], true),
        ] {
            sender.send(datagram).unwrap();
            while sender.peek(&mut []).is_err() {}
            assert_eq!(alarm.nap().is_zero(), rings, "{datagram:?}");
            assert_eq!(alarm.datagrams_arrive, rings, "{datagram:?}");
        }
    }
}
