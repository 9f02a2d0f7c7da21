//! What this rank has in flight to one server.

use super::batch::{Answers, Batch};
use super::channel::{Channel, Tag};
use super::wire::{self, Action, Request};
use crate::sys::read_only;
use crate::transport::fragment::Fragment;
use crate::transport::resources::{Buffer, Resources};
use crate::{Handle, Rank};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Once this many messages are unconfirmed, the caller counts as being in a burst.
const BURST: u64 = 3;

/// In a burst, transfers up to this size wait for others, to share a message with them.
const SMALL: usize = 8 << 10;

/// Somebody may be waiting for a flag. So one waits for others only if it follows the last so closely
/// that no answer to that one can have come in between.
const FLAG_GAP: Duration = Duration::from_micros(2);

/// A point in the stream of messages: how many there have been, and the buffer space that they need.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub messages: u64,
    pub bytes: u64,
}

impl Mark {
    /// Whether this is at least `distance / divisor` past `earlier`, in either measure.
    fn is_past(self, earlier: Mark, distance: Mark, divisor: u64) -> bool {
        self.messages - earlier.messages >= distance.messages / divisor
            || self.bytes - earlier.bytes >= distance.bytes / divisor
    }
}

struct Sending<P> {
    pending: P,
    number: u64,
    buffer: Buffer,
    holds: Vec<Handle>,
}

struct Awaited<P> {
    pending: P,
    mark: Mark,
    answers: Answers,
}

pub struct Link<C: Channel> {
    server: Rank,
    /// How far it may run ahead of its server.
    credit: Mark,
    batch: Batch,
    sent: Mark,
    /// The last message that will be answered, and the last that has been.
    asked: Mark,
    applied: Mark,
    sending: VecDeque<Sending<C::Pending>>,
    awaited: VecDeque<Awaited<C::Pending>>,
    /// Handles that are held until the message of some number has been [reached](Self::has_reached).
    fences: Vec<(u64, Handle)>,
    /// The requests since the last fence, and how many that fence covered.
    since_fence: u64,
    fence_period: u64,
    last_flag: Option<Instant>,
}

impl<C: Channel> Link<C> {
    pub fn new(server: Rank, credit: Mark) -> Link<C> {
        let (batch, sent, asked, applied, sending, awaited, fences) = Default::default();
        let (since_fence, fence_period, last_flag) = (0, 0, None);
        Link {
            server,
            credit,
            batch,
            sent,
            asked,
            applied,
            sending,
            awaited,
            fences,
            since_fence,
            fence_period,
            last_flag,
        }
    }

    /// The sends, receives and batches that are unfinished.
    pub fn in_flight(&self) -> usize {
        self.sending.len() + self.awaited.len() + usize::from(!self.batch.is_empty())
    }

    pub fn has_credit(&self) -> bool {
        !self.sent.is_past(self.applied, self.credit, 1)
    }

    /// Whether all messages up to `number` are complete, here and there.
    pub fn has_reached(&self, number: u64) -> bool {
        let oldest = self.sending.front();
        self.applied.messages >= number && oldest.is_none_or(|sending| sending.number > number)
    }

    /// A channel may only queue messages while it connects, so none counts as sent before the first reply.
    fn is_connected(&self) -> bool {
        self.applied.messages != 0
    }

    /// Adds a request to the batch, and sends that unless `may_delay` and more are likely to come.
    /// Returns the number of its message.
    ///
    /// # Safety
    /// The fragment's local side is valid while `handle` is held.
    pub unsafe fn issue(
        &mut self,
        (channel, with): (&mut C, &mut Resources),
        fragment: &Fragment,
        handle: Handle,
        may_delay: bool,
    ) -> u64 {
        let request = Request::of(fragment);
        if !self.batch.has_room_for(&request) {
            self.send(channel, with, false);
        }
        // SAFETY: the batch holds the handle for as long as it needs the local side.
        unsafe { self.batch.add(with, &request, fragment, handle) };
        self.since_fence += 1;
        // A caller that fences at a steady period gets its confirmation with no message of its own.
        let fence_expected = self.since_fence == self.fence_period;
        let in_burst = self.is_connected() && self.sent.messages - self.applied.messages >= BURST;
        let is_flag = fragment.may_be_flag();
        let is_urgent = fragment.update.is_some()
            || is_flag && self.last_flag.is_none_or(|last| last.elapsed() > FLAG_GAP);
        let delay =
            may_delay && in_burst && fragment.bytes() <= SMALL && !is_urgent && !fence_expected;
        // The hold on a delayed flag makes a wait for it send the batch.
        if !delay || is_flag {
            self.batch.holds.push(with.handles.hold(handle));
        }
        let number = self.sent.messages + 1;
        if !delay {
            self.send(channel, with, fence_expected);
        }
        if request.action == Action::DirectPut {
            let (mut data, bytes) = (fragment.locals[0] as *const u8, fragment.bytes());
            let mut buffer = Buffer::new();
            // SAFETY: the local side is valid, and the buffer has room for a copy of it.
            unsafe {
                if read_only::needs_copy_to_send(data as usize, bytes) {
                    buffer.resize(bytes.div_ceil(size_of::<u64>()), 0);
                    data.copy_to_nonoverlapping(buffer.as_mut_ptr().cast(), bytes);
                    data = buffer.as_ptr().cast();
                }
            }
            // SAFETY: the entry holds the handle and the buffer until the send is complete.
            let pending = unsafe { channel.send(self.server, Tag::Payload(number), data, bytes) };
            let holds = vec![with.handles.hold(handle)];
            self.sending.push_back(Sending {
                pending,
                number,
                buffer,
                holds,
            });
        }
        if is_flag {
            self.last_flag = Some(Instant::now());
        }
        number
    }

    /// Holds `handle` until the messages up to `number` have been reached.
    pub fn fence(&mut self, channel: &mut C, with: &mut Resources, number: u64, handle: Handle) {
        if self.since_fence != 0 {
            self.fence_period = std::mem::take(&mut self.since_fence);
        }
        if self.asked.messages < number {
            self.send(channel, with, true);
        }
        if !self.has_reached(number) {
            self.fences.push((number, with.handles.hold(handle)));
        }
    }

    fn send(&mut self, channel: &mut C, with: &mut Resources, confirm: bool) {
        let mut batch = std::mem::take(&mut self.batch);
        self.sent.messages += 1;
        self.sent.bytes += batch.load as u64;
        let (mark, number, bytes) = (self.sent, self.sent.messages, batch.bytes());
        let confirm = confirm
            || batch.answers.bytes != 0
            || !self.is_connected()
            || mark.is_past(self.asked, self.credit, 2);
        wire::seal(batch.extended(&mut with.pool, 0), number, confirm);
        let Batch {
            buffer,
            mut answers,
            mut holds,
            ..
        } = batch;
        if !self.is_connected() {
            self.fences
                .extend(holds.drain(..).map(|handle| (number, handle)));
        }
        if confirm {
            let into = answers.receive_buffer(&mut with.pool);
            // SAFETY: the answers own that memory, or hold a handle that keeps it valid.
            let pending =
                unsafe { channel.receive(self.server, Tag::Reply(number), into, answers.bytes) };
            self.awaited.push_back(Awaited {
                pending,
                mark,
                answers,
            });
            self.asked = mark;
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

    /// Sends the batch, and retires what has finished.
    pub fn poll(&mut self, channel: &mut C, with: &mut Resources) {
        if !self.batch.is_empty() {
            self.send(channel, with, false);
        }
        while (self.sending.front_mut()).is_some_and(|sent| channel.test(&mut sent.pending)) {
            let sent = self.sending.pop_front().expect("just tested");
            with.pool.give(sent.buffer);
            sent.holds
                .into_iter()
                .for_each(|handle| with.handles.release(handle));
        }
        while (self.awaited.front_mut()).is_some_and(|reply| channel.test(&mut reply.pending)) {
            let reply = self.awaited.pop_front().expect("just tested");
            self.applied = reply.mark;
            // SAFETY: the channel has completed the receive.
            unsafe { reply.answers.deliver(with) };
        }
        let mut fences = std::mem::take(&mut self.fences);
        let reached = fences.extract_if(.., |(number, _)| self.has_reached(*number));
        reached.for_each(|(_, handle)| with.handles.release(handle));
        self.fences = fences;
    }
}
