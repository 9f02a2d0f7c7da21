//! The messages of collectives: through mailboxes within a node, and otherwise through MPI.
//!
//! Each message names its context. A message of another context is set aside for the thread whose
//! collective runs in that context.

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

/// The most bytes that travel with their label through a mailbox. Longer data follow through MPI in a
/// message of their own, which is received in place.
const LONGEST_BY_MAILBOX: usize = 1024;
/// The same limit for a peer on another node, whose labelled messages go through MPI.
const LONGEST_BY_MPI: usize = 32 << 10;
/// The data in one slot of a mailbox, whose first word is the context.
const SLOT: usize = size_of::<Payload>() - size_of::<u64>();
/// MPI's tag for labelled messages. Long data have the tags above it.
const LABELLED_TAG: i32 = 0;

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

/// This rank's positions in the two mailboxes that it shares with one peer.
#[derive(Clone, Default)]
struct MailboxEnds {
    sender: Sender,
    receiver: Receiver,
}

struct State {
    /// `None` after the shutdown.
    comm: Option<Comm>,
    /// By local rank.
    mailboxes: Vec<MailboxEnds>,
    set_aside: VecDeque<SetAside>,
    detector: Detector,
    /// The tags of the sends of long data that are under way. No other send may use these tags.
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
        let longest_labelled = if self.node.holds(peer) {
            LONGEST_BY_MAILBOX
        } else {
            LONGEST_BY_MPI
        };
        if longest <= longest_labelled {
            self.labelled(peer, send, receive);
        } else {
            self.exchange_long(peer, send, receive);
        }
    }
}

impl Exchanges<'_> {
    /// Sends long data through MPI under an unused tag. A labelled message tells the peer that tag.
    fn exchange_long(&self, peer: Rank, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
        let mut own_tag = [0; size_of::<i32>()];
        let mut peer_tag = [0; size_of::<i32>()];
        let mut requests = Vec::new();
        if let Some(data) = send {
            let request = self.locked(|state, comm| {
                let tag = (LABELLED_TAG + 1..)
                    .find(|tag| !state.tags.contains(tag))
                    .expect("endless");
                state.tags.push(tag);
                own_tag = tag.to_ne_bytes();
                // SAFETY: this function waits for the request.
                unsafe { comm.send_matched(data, peer, tag) }
            });
            requests.push(request);
        }
        self.labelled(
            peer,
            send.map(|_| &own_tag[..]),
            receive.as_ref().map(|_| &mut peer_tag[..]),
        );
        if let Some(data) = receive {
            let into = data.as_mut_ptr();
            let tag = i32::from_ne_bytes(peer_tag);
            // SAFETY: this function waits for the request.
            let request =
                self.locked(|_, comm| unsafe { comm.receive(into, data.len(), Some(peer), tag) });
            requests.push(request);
        }
        // Only a wait for a labelled message can look for a deadlock, so this wait counts as sending.
        self.wait(peer, |_, _| {
            if requests.iter_mut().all(Request::test) {
                Left::Nothing
            } else {
                Left::Sending
            }
        });
        self.locked(|state, _| state.tags.retain(|tag| tag.to_ne_bytes() != own_tag));
    }

    /// Runs `step` under the links' lock.
    #[inline]
    fn locked<T>(&self, step: impl FnOnce(&mut State, Comm) -> T) -> T {
        let state = &mut *self.links.0.lock();
        let stopped = || {
            fatal(format_args!(
                "the runtime stopped while a thread was in {}",
                current_call()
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
            .wait_until(Awaited::Member(peer), || self.locked(&mut watched_step));
    }

    /// Exchanges short data, which travel together with their label.
    fn labelled(&self, peer: Rank, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
        if self.node.holds(peer) {
            self.by_mailbox(peer, send, receive);
        } else {
            self.by_mpi(peer, send, receive);
        }
    }

    /// The data are cut into slots. `send` and `receive` shrink to the part that has not moved yet.
    fn by_mailbox(&self, peer: Rank, mut send: Option<&[u8]>, mut receive: Option<&mut [u8]>) {
        let Label { context, stamp } = self.label;
        let mine = self.node.local_rank();
        let theirs = self.node.topology.local_rank(peer);
        let outbox = self.node.control.mailbox(mine, theirs);
        let inbox = self.node.control.mailbox(theirs, mine);
        let mut slot = Payload::default();
        self.wait(peer, |state, _| {
            while let Some(data) = send {
                let (now, later) = data.split_at(data.len().min(SLOT));
                slot[0] = context;
                cast_slice_mut(&mut slot[1..])[..now.len()].copy_from_slice(now);
                let sender = &mut state.mailboxes[theirs].sender;
                if !sender.try_send(outbox, stamp as u32, &slot) {
                    break;
                }
                state.detector.count_sent(peer);
                send = (!later.is_empty()).then_some(later);
            }
            while let Some(data) = &mut receive {
                let len = data.len().min(SLOT);
                let into = &mut data[..len];
                if !self.take_set_aside(state, peer, into) {
                    let receiver = &mut state.mailboxes[theirs].receiver;
                    let Some(stamp) = receiver.try_receive(inbox, &mut slot) else {
                        break;
                    };
                    let label = Label {
                        context: slot[0],
                        stamp: stamp.into(),
                    };
                    if !self.take(state, peer, label, cast_slice(&slot[1..]), into) {
                        break;
                    }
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
            self.locked(|state, comm| {
                state.detector.count_sent(peer);
                // SAFETY: this function waits for the request, and keeps the message until then.
                unsafe { comm.send(data.as_ptr(), data.len(), peer, LABELLED_TAG) }
            })
        });
        self.wait(peer, |state, comm| {
            if let Some(into) = &mut receive
                && self.try_receive_by_mpi(state, comm, peer, into)
            {
                receive = None;
            }
            let is_sending = sending.as_mut().is_some_and(|request| !request.test());
            Left::of(is_sending, receive.is_some())
        });
    }

    /// Fills `into` from this context's next message from `peer`. Returns false if none has been found yet.
    #[inline]
    fn try_receive_by_mpi(
        &self,
        state: &mut State,
        comm: Comm,
        peer: Rank,
        into: &mut [u8],
    ) -> bool {
        if self.take_set_aside(state, peer, into) {
            return true;
        }
        let Some(arrival) = comm.probe(peer, LABELLED_TAG) else {
            return false;
        };
        let message = arrival.into_bytes();
        let (label, data) = message.split_at(size_of::<Label>());
        self.take(state, peer, pod_read_unaligned(label), data, into)
    }

    /// If a new message is of this context, copies its data to `into` and returns true. Otherwise sets
    /// the message aside.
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

    /// Fills `into` from the oldest message of this context from `peer` that was set aside, if there is one.
    #[inline]
    fn take_set_aside(&self, state: &mut State, peer: Rank, into: &mut [u8]) -> bool {
        let is_own = |message: &SetAside| {
            message.sender == peer && message.label.context == self.label.context
        };
        let index = state.set_aside.iter().position(is_own);
        let Some(message) = index.and_then(|index| state.set_aside.remove(index)) else {
            return false;
        };
        self.copy_checked(peer, message.label, &message.data, into);
        true
    }

    /// Copies a message's data, or ends the job if the message belongs to a different collective.
    #[inline]
    fn copy_checked(&self, sender: Rank, label: Label, data: &[u8], into: &mut [u8]) {
        match data.get(..into.len()) {
            Some(data) if label.stamp == self.label.stamp => into.copy_from_slice(data),
            _ => mismatch(sender),
        }
    }
}

fn current_call() -> String {
    Call::current().unwrap_or("a collective".into())
}

#[cold]
fn mismatch(peer: Rank) -> ! {
    fatal(format_args!(
        "mismatched collectives: this rank is in {}, and rank {peer} is in another collective, \
         or in the same one with another group, split, root or length",
        current_call()
    ))
}
