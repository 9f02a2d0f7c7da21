//! The messages of collectives: through mailboxes within a node, and otherwise through MPI.
//!
//! Each message names its context. One that another thread's collective waits for is set aside.

use super::members::Subset;
use crate::mpi::{Comm, Request, fatal, report};
use crate::node::Node;
use crate::sync::butterfly::Peers;
use crate::sync::mailbox::{Payload, Receiver, Sender};
use crate::transport::Network;
use crate::{Call, Rank};
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The most data that travel with their label: in a mailbox, and through MPI. More follow in a
/// message of their own, which arrives in place.
const INLINE: [usize; 2] = [1024, 32 << 10];
/// The data in one slot of a mailbox, whose first word is the context.
const SLOT: usize = size_of::<Payload>() - 8;
/// How long another context's message may wait before that is reported.
const PATIENCE: Duration = Duration::from_secs(10);

/// Which collective a message belongs to.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Label {
    pub context: u64,
    /// A hash of the group, the kind of collective and its arguments. Mailboxes keep 32 bits.
    pub stamp: u64,
}

struct State {
    /// `None` after the shutdown.
    comm: Option<Comm>,
    /// By local rank.
    mailboxes: Vec<(Sender, Receiver)>,
    set_aside: VecDeque<(Rank, Label, Vec<u8>, Instant)>,
    has_warned: bool,
    /// The tags of the unmatched messages that went by themselves. Labelled messages have the tag 0.
    tags: Vec<i32>,
}

pub(super) struct Links {
    state: Mutex<State>,
    /// The rank of the latest exchange, for the watchdog.
    pub partner: AtomicU32,
}

impl Links {
    pub fn new(comm: Comm, node_size: usize) -> Links {
        let (comm, mailboxes) = (Some(comm), vec![Default::default(); node_size]);
        let state = Mutex::new(State {
            comm,
            mailboxes,
            set_aside: VecDeque::new(),
            has_warned: false,
            tags: Vec::new(),
        });
        Links {
            state,
            partner: 0.into(),
        }
    }

    pub fn close(&self) {
        self.state.lock().comm = None;
    }
}

/// The exchanges of one collective among some of its members.
#[derive(Clone, Copy)]
pub(super) struct Exchanges<'a> {
    pub links: &'a Links,
    pub node: &'a Node,
    pub network: &'a Network,
    pub subset: &'a Subset,
    pub label: Label,
}

impl Peers for Exchanges<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.subset.ranks.len()
    }

    #[inline]
    fn me(&self) -> usize {
        self.subset.me.expect("only a subset's members take part")
    }

    fn exchange(&mut self, peer: usize, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
        let peer = self.subset.ranks[peer];
        self.links.partner.store(peer.0, Relaxed);
        let longest = send
            .map_or(0, <[u8]>::len)
            .max(receive.as_deref().map_or(0, <[u8]>::len));
        if longest <= INLINE[usize::from(!self.node.holds(peer))] {
            return self.labelled(peer, send, receive);
        }
        let (mut mine, mut theirs, mut requests) = ([0; 4], [0; 4], Vec::new());
        if let Some(data) = send {
            requests.push(self.with(|state, comm| {
                let tag = (1..)
                    .find(|tag| !state.tags.contains(tag))
                    .expect("endless");
                state.tags.push(tag);
                mine = tag.to_ne_bytes();
                // SAFETY: this function waits for the request.
                unsafe { comm.send_matched(data, peer, tag) }
            }));
        }
        self.labelled(
            peer,
            send.map(|_| &mine[..]),
            receive.as_ref().map(|_| &mut theirs[..]),
        );
        if let Some(data) = receive {
            let (into, tag) = (data.as_mut_ptr(), i32::from_ne_bytes(theirs));
            // SAFETY: this function waits for the request.
            requests.push(
                self.with(|_, comm| unsafe { comm.receive(into, data.len(), Some(peer), tag) }),
            );
        }
        self.network
            .wait_until(|| self.with(|_, _| requests.iter_mut().all(Request::test)));
        self.with(|state, _| state.tags.retain(|tag| tag.to_ne_bytes() != mine));
    }
}

impl Exchanges<'_> {
    #[inline]
    fn with<T>(&self, step: impl FnOnce(&mut State, Comm) -> T) -> T {
        let state = &mut *self.links.state.lock();
        let stopped = || {
            fatal(format_args!(
                "the runtime stopped while a thread was in {}",
                call()
            ))
        };
        step(state, state.comm.unwrap_or_else(stopped))
    }

    fn labelled(&self, peer: Rank, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
        match self.node.holds(peer) {
            true => self.by_mailbox(peer, send, receive),
            false => self.by_mpi(peer, send, receive),
        }
    }

    fn by_mailbox(&self, peer: Rank, mut send: Option<&[u8]>, mut receive: Option<&mut [u8]>) {
        let (node, Label { context, stamp }) = (self.node, self.label);
        let (mine, theirs) = (node.local_rank(), node.topology.local_rank(peer));
        let (outbox, inbox) = (
            node.control.mailbox(mine, theirs),
            node.control.mailbox(theirs, mine),
        );
        let mut slot = Payload::default();
        let mut step = |state: &mut State, _| {
            while let Some(data) = send {
                let (now, later) = data.split_at(data.len().min(SLOT));
                slot[0] = context;
                cast_slice_mut(&mut slot[1..])[..now.len()].copy_from_slice(now);
                if !state.mailboxes[theirs]
                    .0
                    .try_send(outbox, stamp as u32, &slot)
                {
                    break;
                }
                send = (!later.is_empty()).then_some(later);
            }
            while let Some(data) = &mut receive {
                let len = data.len().min(SLOT);
                let filled = self.take_set_aside(state, peer, &mut data[..len])
                    || state.mailboxes[theirs]
                        .1
                        .try_receive(inbox, &mut slot)
                        .is_some_and(|stamp| {
                            let (context, stamp) = (slot[0], stamp.into());
                            self.take(
                                state,
                                peer,
                                Label { context, stamp },
                                cast_slice(&slot[1..]),
                                &mut data[..len],
                            )
                        });
                if !filled {
                    break;
                }
                receive = receive
                    .take()
                    .map(|data| &mut data[len..])
                    .filter(|rest| !rest.is_empty());
            }
            send.is_none() && receive.is_none()
        };
        self.network.wait_until(|| self.with(&mut step));
    }

    fn by_mpi(&self, peer: Rank, send: Option<&[u8]>, mut receive: Option<&mut [u8]>) {
        let message = send.map(|data| [bytes_of(&self.label), data].concat());
        let mut sending = (message.as_ref()).map(|data| {
            // SAFETY: this function waits for the request, and keeps the message until then.
            self.with(|_, comm| unsafe { comm.send(data.as_ptr(), data.len(), peer, 0) })
        });
        let mut step = |state: &mut State, comm: Comm| {
            receive.take_if(|into| {
                self.take_set_aside(state, peer, into)
                    || comm.probe(peer, 0).is_some_and(|arrival| {
                        let message = arrival.into_bytes();
                        let (label, data) = message.split_at(size_of::<Label>());
                        self.take(state, peer, pod_read_unaligned(label), data, into)
                    })
            });
            receive.is_none() && sending.iter_mut().all(Request::test)
        };
        self.network.wait_until(|| self.with(&mut step));
    }

    /// Copies a message's data `into` if it is of this context, and otherwise sets it aside.
    #[inline]
    fn take(
        &self,
        state: &mut State,
        peer: Rank,
        label: Label,
        data: &[u8],
        into: &mut [u8],
    ) -> bool {
        if label.context != self.label.context {
            state
                .set_aside
                .push_back((peer, label, data.into(), Instant::now()));
            return false;
        }
        match data
            .get(..into.len())
            .filter(|_| label.stamp == self.label.stamp)
        {
            Some(data) => into.copy_from_slice(data),
            None => mismatch(peer),
        }
        true
    }

    #[inline]
    fn take_set_aside(&self, state: &mut State, peer: Rank, into: &mut [u8]) -> bool {
        let mut from_peer = state
            .set_aside
            .iter()
            .enumerate()
            .filter(|(_, one)| one.0 == peer);
        let own = from_peer
            .clone()
            .find(|(_, one)| one.1.context == self.label.context);
        if let Some((index, _)) = own {
            let (_, label, data, _) = state.set_aside.remove(index).expect("just found");
            return self.take(state, peer, label, &data, into);
        }
        // Another thread may yet take it, so this is no proof of a mismatch.
        let is_old = from_peer.any(|(_, one)| one.3.elapsed() > PATIENCE);
        if is_old && !std::mem::replace(&mut state.has_warned, true) {
            report(format_args!(
                "this rank waits in {} for rank {peer}, which is in a collective of another split or \
                 subgroup: unless each has a thread of its own, these are mismatched collectives",
                call()
            ));
        }
        false
    }
}

fn call() -> String {
    Call::current().unwrap_or("a collective".into())
}

#[cold]
fn mismatch(peer: Rank) -> ! {
    fatal(format_args!(
        "mismatched collectives: this rank is in {}, and rank {peer} is in another collective, \
         or in the same one with another group, root or length",
        call()
    ))
}
