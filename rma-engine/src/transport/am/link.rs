//! A link: what this rank has in flight to one server.
//!
//! Messages are numbered from 1, and only some of them ask for a reply. A reply *confirms* its own
//! message and all earlier ones: the server has applied them. A link's *credit* limits how much it may
//! have sent that is not yet confirmed, so that no origin can flood a server.

use super::batch::{Answers, Batch};
use super::channel::{Channel, Tag};
use super::wire::{self, Action, Request};
use crate::sys::read_only;
use crate::transport::fragment::Fragment;
use crate::transport::resources::{Buffer, Resources, WORD_BYTES};
use crate::{Handle, Rank};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A link is in a *burst* once this many messages are unconfirmed. The program is then issuing faster
/// than the server confirms, so more requests will probably follow.
const BURST_MESSAGES: u64 = 3;

/// In a burst, a transfer of up to this many bytes waits in the batch, to share a message with later ones.
const LARGEST_DELAYED: usize = 8 << 10;

/// A put that [may be a flag](Fragment::may_be_flag) is normally sent at once, because another rank may
/// be waiting to see it. It may wait in the batch only if it comes within this time of the previous
/// such put. No rank can have reacted to the previous put so soon, so the program is sending a stream
/// of small data, and not exchanging signals.
const FLAG_GAP: Duration = Duration::from_micros(2);

/// A position in a link's stream of messages, or the distance between two positions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    /// A count of messages. In a position, this is the number of the last message.
    pub messages: u64,
    /// The buffer space that those messages need at the server.
    pub bytes: u64,
}

impl Mark {
    /// Whether this position is at least `distance` past `earlier`, in messages or in bytes.
    fn is_past(self, earlier: Mark, distance: Mark) -> bool {
        self.messages - earlier.messages >= distance.messages
            || self.bytes - earlier.bytes >= distance.bytes
    }

    fn halved(self) -> Mark {
        Mark {
            messages: self.messages / 2,
            bytes: self.bytes / 2,
        }
    }
}

/// The unfinished send of a message, or of the payload that follows a message.
struct Sending<P> {
    pending: P,
    /// The message's number.
    number: u64,
    /// Owns the bytes that are being sent, unless they are sent from the program's memory.
    buffer: Buffer,
    /// The handles to release when the send is complete.
    holds: Vec<Handle>,
}

/// A reply that has not arrived yet.
struct AwaitedReply<P> {
    pending: P,
    /// The position up to which the reply confirms messages.
    confirms: Mark,
    answers: Answers,
}

/// A handle that is held until the link [is complete up to](Link::is_complete_up_to) a message.
struct Fence {
    number: u64,
    handle: Handle,
}

pub struct Link<C: Channel> {
    server: Rank,
    /// How far `sent` may run ahead of `confirmed`.
    credit: Mark,
    /// The next message.
    batch: Batch,
    /// The position after the last message that has been sent.
    sent: Mark,
    /// The position after the last message that has asked for a reply.
    asked: Mark,
    /// The position after the last message whose reply has arrived.
    confirmed: Mark,
    /// Oldest first.
    sending: VecDeque<Sending<C::Pending>>,
    /// Oldest first.
    awaited: VecDeque<AwaitedReply<C::Pending>>,
    fences: Vec<Fence>,
    requests_since_fence: u64,
    /// How many requests the last fence covered. The link expects the next fence after as many again.
    requests_per_fence: u64,
    /// When the last put that may be a flag was issued.
    last_flag: Option<Instant>,
}

impl<C: Channel> Link<C> {
    pub fn new(server: Rank, credit: Mark) -> Link<C> {
        Link {
            server,
            credit,
            batch: Batch::default(),
            sent: Mark::default(),
            asked: Mark::default(),
            confirmed: Mark::default(),
            sending: VecDeque::new(),
            awaited: VecDeque::new(),
            fences: Vec::new(),
            requests_since_fence: 0,
            requests_per_fence: 0,
            last_flag: None,
        }
    }

    /// The sends, receives and batches that are unfinished.
    pub fn in_flight(&self) -> usize {
        self.sending.len() + self.awaited.len() + usize::from(!self.batch.is_empty())
    }

    pub fn has_credit(&self) -> bool {
        !self.sent.is_past(self.confirmed, self.credit)
    }

    /// Whether all messages up to `number` are confirmed, and their sends are complete.
    pub fn is_complete_up_to(&self, number: u64) -> bool {
        let oldest = self.sending.front();
        self.confirmed.messages >= number && oldest.is_none_or(|sending| sending.number > number)
    }

    /// Whether the first reply has come. Until then the channel may still be connecting, and may call
    /// a send complete although it has only queued the message.
    fn is_connected(&self) -> bool {
        self.confirmed.messages != 0
    }

    /// Adds the fragment's request to the batch, and returns the number of the batch's message.
    /// The batch is sent at once, unless `may_delay` and more requests are likely to follow.
    ///
    /// # Safety
    /// The fragment's local side is valid while `handle` is held.
    pub unsafe fn issue(
        &mut self,
        channel: &mut C,
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
        may_delay: bool,
    ) -> u64 {
        let request = Request::of(fragment);
        if !self.batch.has_room_for(&request) {
            self.send_batch(channel, resources, false);
        }
        // SAFETY: the batch holds the handle for as long as it needs the local side.
        unsafe { self.batch.add(resources, &request, fragment, handle) };
        self.requests_since_fence += 1;

        // If a fence is expected next, this message asks for a reply. The fence then needs no message
        // of its own.
        let fence_expected = self.requests_since_fence == self.requests_per_fence;
        let in_burst =
            self.is_connected() && self.sent.messages - self.confirmed.messages >= BURST_MESSAGES;
        let is_flag = fragment.may_be_flag();
        let is_urgent = fragment.update.is_some()
            || (is_flag && self.last_flag.is_none_or(|last| last.elapsed() > FLAG_GAP));
        let is_small = fragment.bytes() <= LARGEST_DELAYED;
        let delay = may_delay && in_burst && is_small && !is_urgent && !fence_expected;

        // A delayed write needs no hold, as its data have been copied. A delayed flag gets a hold all
        // the same, so that a wait for its handle sends the batch.
        if !delay || is_flag {
            self.batch.holds.push(resources.handles.hold(handle));
        }
        let number = self.sent.messages + 1;
        if !delay {
            self.send_batch(channel, resources, fence_expected);
        }
        if request.action == Action::DirectPut {
            // SAFETY: the fragment is passed on under the same contract.
            unsafe { self.send_payload(channel, resources, fragment, handle, number) };
        }
        if is_flag {
            self.last_flag = Some(Instant::now());
        }
        number
    }

    /// Sends the data of the direct put whose request is in message `number`.
    ///
    /// # Safety
    /// The fragment's local side is valid while `handle` is held.
    unsafe fn send_payload(
        &mut self,
        channel: &mut C,
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
        number: u64,
    ) {
        let mut data = fragment.locals[0] as *const u8;
        let bytes = fragment.bytes();
        let mut buffer = Buffer::new();
        // SAFETY: the local side is valid, and the buffer has room for a copy of it.
        unsafe {
            if read_only::needs_copy_to_send(data as usize, bytes) {
                buffer.resize(bytes.div_ceil(WORD_BYTES), 0);
                data.copy_to_nonoverlapping(buffer.as_mut_ptr().cast(), bytes);
                data = buffer.as_ptr().cast();
            }
        }
        // SAFETY: the entry holds the handle and the buffer until the send is complete.
        let pending = unsafe { channel.send(self.server, Tag::Payload(number), data, bytes) };
        self.sending.push_back(Sending {
            pending,
            number,
            buffer,
            holds: vec![resources.handles.hold(handle)],
        });
    }

    /// Holds `handle` until the link is complete up to message `number`.
    pub fn fence(
        &mut self,
        channel: &mut C,
        resources: &mut Resources,
        number: u64,
        handle: Handle,
    ) {
        if self.requests_since_fence != 0 {
            self.requests_per_fence = self.requests_since_fence;
            self.requests_since_fence = 0;
        }
        if self.asked.messages < number {
            // No reply that is due would confirm that message. So ask for a reply, even with an empty batch.
            self.send_batch(channel, resources, true);
        }
        if !self.is_complete_up_to(number) {
            let handle = resources.handles.hold(handle);
            self.fences.push(Fence { number, handle });
        }
    }

    /// Sends the batch as the next message. The message asks for a reply if `for_fence`, or if the
    /// link needs a reply for another reason.
    fn send_batch(&mut self, channel: &mut C, resources: &mut Resources, for_fence: bool) {
        let mut batch = std::mem::take(&mut self.batch);
        self.sent.messages += 1;
        self.sent.bytes += batch.server_bytes as u64;
        let number = self.sent.messages;
        let bytes = batch.bytes();
        // Asking after each half of the credit lets the reply come back before the credit runs out.
        let wants_reply = for_fence
            || batch.answers.bytes != 0
            || !self.is_connected()
            || self.sent.is_past(self.asked, self.credit.halved());
        let message = batch.message_with_room(&mut resources.pool, 0);
        wire::write_envelope(message, number, wants_reply);

        let Batch {
            buffer,
            mut answers,
            mut holds,
            ..
        } = batch;
        if !self.is_connected() {
            // A complete send would not prove that the message has left, so the handles wait for the reply.
            for handle in holds.drain(..) {
                self.fences.push(Fence { number, handle });
            }
        }
        if wants_reply {
            let into = answers.receive_buffer(&mut resources.pool);
            // SAFETY: the answers own that memory, or hold a handle that keeps it valid.
            let pending =
                unsafe { channel.receive(self.server, Tag::Reply(number), into, answers.bytes) };
            self.awaited.push_back(AwaitedReply {
                pending,
                confirms: self.sent,
                answers,
            });
            self.asked = self.sent;
        }
        // SAFETY: the buffer holds the message, and stays in the queue until the send is complete.
        let pending =
            unsafe { channel.send(self.server, Tag::Request, buffer.as_ptr().cast(), bytes) };
        self.sending.push_back(Sending {
            pending,
            number,
            buffer,
            holds,
        });
    }

    /// Sends the batch, and releases the buffers and handles of all that has finished.
    pub fn poll(&mut self, channel: &mut C, resources: &mut Resources) {
        if !self.batch.is_empty() {
            self.send_batch(channel, resources, false);
        }
        while let Some(oldest) = self.sending.front_mut()
            && channel.test(&mut oldest.pending)
        {
            let sent = self.sending.pop_front().expect("just tested");
            resources.pool.give(sent.buffer);
            for handle in sent.holds {
                resources.handles.release(handle);
            }
        }
        while let Some(oldest) = self.awaited.front_mut()
            && channel.test(&mut oldest.pending)
        {
            let reply = self.awaited.pop_front().expect("just tested");
            self.confirmed = reply.confirms;
            // SAFETY: the channel has completed the receive.
            unsafe { reply.answers.deliver(resources) };
        }
        // The list is taken out meanwhile, because the condition borrows the whole link.
        let mut fences = std::mem::take(&mut self.fences);
        for fence in fences.extract_if(.., |fence| self.is_complete_up_to(fence.number)) {
            resources.handles.release(fence.handle);
        }
        self.fences = fences;
    }
}
