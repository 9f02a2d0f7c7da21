//! Waking a server that sleeps, since MPI cannot. A datagram that holds only the job's random token
//! makes the server poll. Without it the server polls after a nap, so a lost one costs only time.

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
/// Until a datagram has shown that they get through.
const LONGEST_NAP: Duration = Duration::from_micros(1500);
/// After that, in case one is lost.
const LONGEST_SLEEP: Duration = Duration::from_millis(16);
/// Messages this close together keep a server awake, once there have been a few.
const CLOSE: Duration = Duration::from_micros(60);
const STREAK: u32 = 6;
/// How long a reply may take before a server that should be awake is woken after all.
const PATIENCE: Duration = Duration::from_micros(200);

/// Where a rank's server listens. The port is 0 if it has none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Contact {
    /// Equal for ranks that have the same loopback interface.
    network: u64,
    port: u64,
    subnets: [Subnet; 4],
}

impl Contact {
    /// The loopback address, or else the first of its addresses in a subnet that `me` is in too.
    fn seen_from(&self, me: &Contact) -> Option<SocketAddrV4> {
        let shared = self
            .subnets
            .iter()
            .find(|theirs| me.subnets.iter().any(|mine| mine.has_neighbour(theirs)));
        let address = match self.network == me.network {
            true => Ipv4Addr::LOCALHOST,
            false => shared?.address.into(),
        };
        (self.port != 0).then(|| SocketAddrV4::new(address, self.port as u16))
    }
}

/// A client's side.
pub(super) struct Waker {
    socket: UdpSocket,
    token: Token,
    /// By rank.
    servers: Vec<Option<SocketAddrV4>>,
    /// The last server that was sent to, when it last showed life, and how many close messages it got.
    last: (Rank, Instant, u32),
    /// Whether that server was not woken for its last message.
    skipped: bool,
}

/// A server's side.
pub(super) struct Alarm {
    socket: Option<(UdpSocket, Token)>,
    has_rung: bool,
    is_unannounced: bool,
    last_request: Instant,
    streak: u32,
    /// Since when a request has been due, though it may come with no datagram after it.
    expecting: Option<Instant>,
}

/// Collective. A rank that cannot have a socket does without.
pub(super) fn open(startup: Startup, is_wanted: bool) -> (Option<Waker>, Alarm) {
    let (mut comm, mut token, now) = (startup.comm, random().unwrap_or_default(), Instant::now());
    let mut alarm = Alarm {
        socket: None,
        has_rung: false,
        is_unannounced: false,
        last_request: now,
        streak: 0,
        expecting: None,
    };
    if !is_wanted {
        return (None, alarm);
    }
    comm.broadcast(0, &mut token);
    let network = network_identity();
    let is_local = comm
        .all_gather(network)
        .iter()
        .all(|&theirs| theirs == network);
    let bind = || {
        let socket = UdpSocket::bind((
            if is_local {
                Ipv4Addr::LOCALHOST
            } else {
                Ipv4Addr::UNSPECIFIED
            },
            0,
        ))
        .ok()?;
        socket.set_nonblocking(true).ok().map(|()| socket)
    };
    let listening = startup.memory.node.has_server().then(bind).flatten();
    let port = listening
        .as_ref()
        .and_then(|socket| socket.local_addr().ok())
        .map_or(0, |address| address.port().into());
    let me = Contact {
        network,
        port,
        subnets: subnets(),
    };
    let servers = comm
        .all_gather(me)
        .iter()
        .map(|contact| contact.seen_from(&me))
        .collect();
    alarm.socket = listening.map(|socket| (socket, token));
    (
        bind().map(|socket| Waker {
            socket,
            token,
            servers,
            last: (Rank(0), now, 0),
            skipped: false,
        }),
        alarm,
    )
}

impl Waker {
    /// Follows the sending of a request.
    pub fn sent_to(&mut self, server: Rank) {
        let (last, since, streak) = self.last;
        if last != server {
            self.wake_if_skipped();
        }
        let streak = if last == server && since.elapsed() < CLOSE {
            streak.saturating_add(1)
        } else {
            0
        };
        (self.last, self.skipped) = ((server, since, streak), true);
        if streak < STREAK {
            self.wake_if_skipped();
        }
        self.last.1 = Instant::now();
    }

    /// Follows a test of a send or a reply.
    pub fn tested(&mut self, is_complete: bool) {
        if is_complete {
            self.last.1 = Instant::now();
        } else if self.last.1.elapsed() > PATIENCE {
            self.wake_if_skipped();
        }
    }

    fn wake_if_skipped(&mut self) {
        if let (true, Some(address)) = (
            std::mem::take(&mut self.skipped),
            self.servers[self.last.0.index()],
        ) {
            let _ = self.socket.send_to(&self.token, address);
        }
    }
}

impl Alarm {
    pub fn descriptor(&self) -> Option<OwnedFd> {
        Some(self.socket.as_ref()?.0.try_clone().ok()?.into())
    }

    /// Follows the arrival of a request.
    pub fn received(&mut self) {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.last_request, now);
        self.streak = if gap < PATIENCE {
            self.streak.saturating_add(1)
        } else {
            0
        };
        self.is_unannounced = self.streak == 0 && self.expecting.is_none();
        // Clients stop waking a server that they keep busy.
        self.expecting = (self.streak >= STREAK - 1).then_some(now);
    }

    /// How long the server may sleep, having just found no request.
    pub fn nap(&mut self) -> Duration {
        let (mut datagram, mut rang) = ([0; size_of::<Token>() + 1], false);
        // A flood from strangers must not keep the server here.
        for (socket, token) in self.socket.iter().cycle().take(64) {
            let Ok(bytes) = socket.recv(&mut datagram) else {
                break;
            };
            rang |= datagram[..bytes] == *token;
        }
        // A lone request that came with no datagram shows that they do not get through from everywhere.
        let was_missed = std::mem::take(&mut self.is_unannounced);
        self.has_rung = rang || self.has_rung && !was_missed;
        if rang {
            // It has overtaken its request, unless that was the one just served.
            self.expecting = self
                .expecting
                .or((self.last_request.elapsed() > CLOSE).then(Instant::now));
            return Duration::ZERO;
        }
        match (self.has_rung, self.expecting) {
            (false, _) => (self.last_request.elapsed() / 2).clamp(SHORTEST_NAP, LONGEST_NAP),
            (true, Some(since)) => since.elapsed().clamp(SHORTEST_NAP, LONGEST_SLEEP),
            (true, None) => LONGEST_SLEEP,
        }
    }
}
