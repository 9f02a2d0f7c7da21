//! The messages of collectives: through mailboxes within a node, and otherwise through MPI.
//!
//! Each message names its context. One that another thread's collective waits for is set aside.

use super::deadlock::{Detector, Stall};
use super::members::Subset;
use crate::mpi::{Comm, Request, fatal};
use crate::node::Node;
use crate::sync::butterfly::Peers;
use crate::sync::mailbox::{Payload, Receiver, Sender};
use crate::transport::Network;
use crate::watchdog::Awaited;
use crate::{Call, Rank};
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use parking_lot::Mutex;
use std::collections::VecDeque;

/// The most data that travel with their label: in a mailbox, and through MPI. More follow in a
/// message of their own, which arrives in place.
const INLINE: [usize; 2] = [1024, 32 << 10];
/// The data in one slot of a mailbox, whose first word is the context.
const SLOT: usize = size_of::<Payload>() - 8;

/// Which collective a message belongs to.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Label {
    pub context: u64,
    /// A hash of the group, the kind of collective and its arguments. Mailboxes keep 32 bits.
    pub stamp: u64,
}

/// A message of another context than the one that was waited for.
struct SetAside {
    sender: Rank,
    label: Label,
    data: Vec<u8>,
}

/// What an exchange still has to do.
#[derive(PartialEq, Eq)]
enum Left {
    Nothing,
    Sending,
    OnlyReceiving,
}

impl Left {
    #[inline]
    fn of(is_sending: bool, is_receiving: bool) -> Left {
        match (is_sending, is_receiving) {
            (true, _) => Left::Sending,
            (false, true) => Left::OnlyReceiving,
            (false, false) => Left::Nothing,
        }
    }
}

struct State {
    /// `None` after the shutdown.
    comm: Option<Comm>,
    /// By local rank.
    mailboxes: Vec<(Sender, Receiver)>,
    set_aside: VecDeque<SetAside>,
    detector: Detector,
    /// The tags of the unmatched messages that went by themselves. Labelled messages have the tag 0.
    tags: Vec<i32>,
}

pub(super) struct Links(Mutex<State>);

impl Links {
    pub fn new(comm: Comm, node: &Node) -> Links {
        Links(Mutex::new(State {
            comm: Some(comm),
            mailboxes: vec![Default::default(); node.topology.node_size],
            set_aside: VecDeque::new(),
            detector: Detector::new(node.topology.size()),
            tags: Vec::new(),
        }))
    }

    /// Collective.
    pub fn close(&self) {
        let state = &mut *self.0.lock();
        if let Some(comm) = state.comm.take() {
            state.detector.close(comm);
        }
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
        self.wait(peer, |_, _| {
            Left::of(!requests.iter_mut().all(Request::test), false)
        });
        self.with(|state, _| state.tags.retain(|tag| tag.to_ne_bytes() != mine));
    }
}

impl Exchanges<'_> {
    #[inline]
    fn with<T>(&self, step: impl FnOnce(&mut State, Comm) -> T) -> T {
        let state = &mut *self.links.0.lock();
        let stopped = || {
            fatal(format_args!(
                "the runtime stopped while a thread was in {}",
                call()
            ))
        };
        step(state, state.comm.unwrap_or_else(stopped))
    }

    /// Repeats `step` until nothing is left. Ends the job if `peer` provably never sends.
    #[inline]
    fn wait(&self, peer: Rank, mut step: impl FnMut(&mut State, Comm) -> Left) {
        let mut stall = Stall::new(peer, self.label.context);
        let mut watched_step = |state: &mut State, comm| {
            let left = step(state, comm);
            if left == Left::OnlyReceiving
                && stall.is_time_to_look()
                && (state.detector).finds_cycle(comm, &mut stall, self.network.threads)
            {
                mismatch(peer);
            }
            left == Left::Nothing
        };
        self.network
            .wait_until(Awaited::Member(peer), || self.with(&mut watched_step));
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
        self.wait(peer, |state, _| {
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
                state.detector.count_sent(peer);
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
            Left::of(send.is_some(), receive.is_some())
        });
    }

    fn by_mpi(&self, peer: Rank, send: Option<&[u8]>, mut receive: Option<&mut [u8]>) {
        let message = send.map(|data| [bytes_of(&self.label), data].concat());
        let mut sending = (message.as_ref()).map(|data| {
            self.with(|state, comm| {
                state.detector.count_sent(peer);
                // SAFETY: this function waits for the request, and keeps the message until then.
                unsafe { comm.send(data.as_ptr(), data.len(), peer, 0) }
            })
        });
        self.wait(peer, |state, comm| {
            receive.take_if(|into| {
                self.take_set_aside(state, peer, into)
                    || comm.probe(peer, 0).is_some_and(|arrival| {
                        let message = arrival.into_bytes();
                        let (label, data) = message.split_at(size_of::<Label>());
                        self.take(state, peer, pod_read_unaligned(label), data, into)
                    })
            });
            Left::of(!sending.iter_mut().all(Request::test), receive.is_some())
        });
    }

    /// Copies a new message's data `into` if it is of this context, and otherwise sets it aside.
    #[inline]
    fn take(
        &self,
        state: &mut State,
        sender: Rank,
        label: Label,
        data: &[u8],
        into: &mut [u8],
    ) -> bool {
        state.detector.count_received(sender);
        let is_own = label.context == self.label.context;
        if is_own {
            self.copy_checked(sender, label, data, into);
        } else {
            let data = data.into();
            state.set_aside.push_back(SetAside {
                sender,
                label,
                data,
            });
        }
        is_own
    }

    #[inline]
    fn take_set_aside(&self, state: &mut State, peer: Rank, into: &mut [u8]) -> bool {
        let is_own = |message: &SetAside| {
            message.sender == peer && message.label.context == self.label.context
        };
        let index = state.set_aside.iter().position(is_own);
        let message = index.and_then(|index| state.set_aside.remove(index));
        message
            .map(|message| self.copy_checked(peer, message.label, &message.data, into))
            .is_some()
    }

    #[inline]
    fn copy_checked(&self, sender: Rank, label: Label, data: &[u8], into: &mut [u8]) {
        match data.get(..into.len()) {
            Some(data) if label.stamp == self.label.stamp => into.copy_from_slice(data),
            _ => mismatch(sender),
        }
    }
}

fn call() -> String {
    Call::current().unwrap_or("a collective".into())
}

#[cold]
fn mismatch(peer: Rank) -> ! {
    fatal(format_args!(
        "mismatched collectives: this rank is in {}, and rank {peer} is in another collective, \
         or in the same one with another group, split, root or length",
        call()
    ))
}
