//! One step of a collective: through mailboxes where the peer is near, and otherwise through MPI.

use super::Kind;
use crate::Rank;
use crate::comm::{Request, fatal};
use crate::group::Circle;
use crate::protocol::butterfly::Team;
use crate::protocol::mailbox::{Payload, Receiver, Sender};
use crate::runtime::Core;
use bytemuck::{cast_slice, cast_slice_mut};

/// MPI moves more than this faster than a mailbox does.
const MAILBOX_UP_TO: usize = 1024;
const LETTER: usize = size_of::<Payload>();

pub(super) struct Crew<'a> {
    pub core: &'a Core,
    pub post: &'a mut [(Sender, Receiver)],
    pub circle: &'a Circle,
    pub kind: Kind,
    pub stamp: u32,
}

impl Team for Crew<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.circle.ranks.len()
    }

    #[inline]
    fn me(&self) -> usize {
        self.circle.me.expect("only a circle's members take part")
    }

    fn exchange(&mut self, peer: usize, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
        let peer = self.circle.ranks[peer];
        if let Some(watchdog) = self.core.watchdog() {
            watchdog.note_partner(peer);
        }
        let longest = send
            .map_or(0, <[u8]>::len)
            .max(receive.as_deref().map_or(0, <[u8]>::len));
        if self.core.host.is_near(peer) {
            if longest <= MAILBOX_UP_TO {
                return self.by_mailbox(peer, send, receive);
            }
            // An empty letter, so that a peer who expects something small finds the mismatch.
            self.by_mailbox(
                peer,
                send.map(|_| &[][..]),
                receive.as_ref().map(|_| &mut [][..]),
            );
        }
        self.by_mpi(peer, send, receive);
    }
}

impl Crew<'_> {
    pub fn among<'a>(&'a mut self, circle: &'a Circle) -> Crew<'a> {
        Crew {
            circle,
            post: self.post,
            ..*self
        }
    }

    fn by_mailbox(&mut self, peer: Rank, mut send: Option<&[u8]>, mut receive: Option<&mut [u8]>) {
        let (host, kind, stamp) = (&self.core.host, self.kind, self.stamp);
        let (mine, theirs) = (host.topology.seat(host.rank), host.topology.seat(peer));
        let (outbox, inbox) = (
            host.control.mailbox(mine, theirs),
            host.control.mailbox(theirs, mine),
        );
        let (sender, receiver) = &mut self.post[theirs];
        let mut letter = Payload::default();
        self.core.wait_until(|| {
            while let Some(data) = send {
                let (now, later) = data.split_at(data.len().min(LETTER));
                cast_slice_mut(&mut letter)[..now.len()].copy_from_slice(now);
                if !sender.try_send(outbox, stamp, &letter) {
                    break;
                }
                send = (!later.is_empty()).then_some(later);
            }
            while receive.is_some() {
                match receiver.try_receive(inbox, &mut letter) {
                    None => break,
                    Some(theirs) if theirs != stamp => mismatch(kind, peer),
                    Some(_) => {}
                }
                let data = receive.take().expect("checked above");
                let (now, later) = data.split_at_mut(data.len().min(LETTER));
                now.copy_from_slice(&cast_slice(&letter)[..now.len()]);
                receive = (!later.is_empty()).then_some(later);
            }
            send.is_none() && receive.is_none()
        });
    }

    fn by_mpi(&mut self, peer: Rank, send: Option<&[u8]>, mut receive: Option<&mut [u8]>) {
        let (core, tag) = (self.core, (self.stamp % 32767) as i32);
        let mut sending = send.map(|data| {
            let _mpi = core.mpi.lock();
            // SAFETY: this function waits for the request.
            unsafe { core.comm.send(data.as_ptr(), data.len(), peer.index(), tag) }
        });
        let mut receiving = None;
        core.wait_until(|| {
            let _mpi = core.mpi.lock();
            if let Some(data) = &mut receive {
                let Some(arrival) = core.comm.probe(Some(peer.index()), None) else {
                    return false;
                };
                if (arrival.tag, arrival.bytes) != (tag, data.len()) {
                    mismatch(self.kind, peer);
                }
                // SAFETY: the lengths agree, and this function waits for the request.
                receiving = Some(unsafe { arrival.receive(data.as_mut_ptr()) });
                receive = None;
            }
            sending.iter_mut().chain(&mut receiving).all(Request::test)
        });
    }
}

#[cold]
fn mismatch(kind: Kind, peer: Rank) -> ! {
    let call = crate::Call::current().unwrap_or(format!("{kind:?}"));
    fatal(format_args!(
        "mismatched collectives: this rank is in {call}, and rank {peer} is in another collective, \
         or in the same one with another group, root or length"
    ))
}
