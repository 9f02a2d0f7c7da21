//! A message that is being written: requests to one server that will travel together.

use super::wire::{Action, FIRST_REQUEST, LONGEST, Request};
use crate::transport::fragment::{Fragment, PACKED_BYTES, Unpack};
use crate::transport::resources::{Buffer, Pool, Resources};
use crate::{Handle, Op};

#[derive(Default)]
pub struct Batch {
    pub buffer: Buffer,
    /// The words that its requests take.
    words: usize,
    /// The space that it needs at the server, for itself and its reply.
    pub load: usize,
    pub answers: Answers,
    /// The handles that are held until it has left.
    pub holds: Vec<Handle>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.words == 0
    }

    /// The length of the message.
    pub fn bytes(&self) -> usize {
        (FIRST_REQUEST + self.words) * 8
    }

    /// An empty batch has room for any request.
    pub fn has_room_for(&self, request: &Request) -> bool {
        let answered = self.answers.bytes != 0;
        self.bytes() + request.words() * 8 <= LONGEST
            && !(answered && self.answers.bytes + request.answer_bytes() > PACKED_BYTES)
            && !(answered && request.action == Action::DirectPut)
    }

    /// The buffer, with room for `words` more.
    pub fn extended(&mut self, pool: &mut Pool, words: usize) -> &mut [u64] {
        let end = FIRST_REQUEST + self.words + words;
        if self.buffer.is_empty() {
            self.buffer = pool.take(end * 8);
        } else if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[..end]
    }

    /// Adds the request for a fragment. If it has an answer, `handle` is held until that arrives.
    ///
    /// # Safety
    /// The fragment's local side is valid while `handle` is held.
    pub unsafe fn add(
        &mut self,
        with: &mut Resources,
        request: &Request,
        fragment: &Fragment,
        handle: Handle,
    ) {
        let (start, words) = (FIRST_REQUEST + self.words, request.words());
        let data = request.encode(&mut self.extended(&mut with.pool, words)[start..]);
        if !data.is_empty() {
            // SAFETY: the local side is valid now, and `data` has room for it.
            unsafe { fragment.pack(&with.kernels, Op::Put, data.as_mut_ptr().cast()) };
        }
        self.words += words;
        self.load += words * 8;
        // A channel may send a payload of this size unasked, and the server then keeps a copy.
        if request.action == Action::DirectPut && request.bytes() <= 300 << 10 {
            self.load += request.bytes();
        }
        if let bytes @ 1.. = request.answer_bytes() {
            let (into, unpack) = fragment.receive_buffer(&mut with.pool);
            let (into, handle) = (into as usize, with.handles.hold(handle));
            self.answers.list.push(Answer {
                into,
                bytes,
                unpack,
                handle,
            });
            self.answers.bytes += bytes;
            // A larger answer is sent from where it lies.
            self.load += if bytes <= PACKED_BYTES { bytes } else { 0 };
        }
    }
}

/// Where the data that answer one request go.
struct Answer {
    into: usize,
    bytes: usize,
    unpack: Option<Unpack>,
    handle: Handle,
}

/// The answers that one reply holds, end to end.
#[derive(Default)]
pub struct Answers {
    list: Vec<Answer>,
    pub bytes: usize,
    /// Where the reply arrives, if there are several.
    buffer: Buffer,
}

impl Answers {
    /// Where the reply must arrive.
    pub fn receive_buffer(&mut self, pool: &mut Pool) -> *mut u8 {
        match &self.list[..] {
            [] => std::ptr::dangling_mut(),
            [only] => only.into as *mut u8,
            _ => {
                self.buffer = pool.take(self.bytes);
                self.buffer.as_mut_ptr().cast()
            }
        }
    }

    /// # Safety
    /// The reply has arrived in the [`receive_buffer`](Self::receive_buffer).
    pub unsafe fn deliver(self, with: &mut Resources) {
        let mut rest: &[u8] = bytemuck::cast_slice(&self.buffer);
        for answer in self.list {
            // SAFETY: the hold on its handle keeps each answer's memory valid.
            unsafe {
                if let Some(data) = rest.split_off(..answer.bytes) {
                    (answer.into as *mut u8).copy_from(data.as_ptr(), data.len());
                }
                answer
                    .unpack
                    .into_iter()
                    .for_each(|unpack| unpack.run(with));
            }
            with.handles.release(answer.handle);
        }
        with.pool.give(self.buffer);
    }
}
