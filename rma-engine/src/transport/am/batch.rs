//! A message that is being written: requests to one server that will travel together.

use super::wire::{Action, FIRST_REQUEST, LONGEST, Request};
use crate::transport::fragment::{Fragment, PACKED_BYTES, Unpack};
use crate::transport::resources::{Buffer, Pool, Resources, WORD_BYTES};
use crate::{Handle, Op};

/// A channel may send a payload of up to this size before the server has asked for it. The server's
/// side of the channel then has to keep a copy.
const LARGEST_EAGER_PAYLOAD: usize = 300 << 10;

#[derive(Default)]
pub struct Batch {
    /// The message: room for its envelope, and then the requests.
    pub buffer: Buffer,
    /// The words that the requests take.
    request_words: usize,
    /// The buffer space that the message and its reply need at the server. It counts against the
    /// link's credit.
    pub server_bytes: usize,
    pub answers: Answers,
    /// The handles that are held until the message has been sent.
    pub holds: Vec<Handle>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.request_words == 0
    }

    /// The length of the message.
    pub fn bytes(&self) -> usize {
        (FIRST_REQUEST + self.request_words) * WORD_BYTES
    }

    /// Whether `request` can join the batch. An empty batch has room for any request.
    pub fn has_room_for(&self, request: &Request) -> bool {
        if self.bytes() + request.words() * WORD_BYTES > LONGEST {
            return false;
        }
        if self.answers.bytes == 0 {
            return true;
        }
        // The wire format allows no direct put after a request that has an answer.
        self.answers.bytes + request.answer_bytes() <= PACKED_BYTES
            && request.action != Action::DirectPut
    }

    /// The message so far, followed by `more_words` words of free room.
    pub fn message_with_room(&mut self, pool: &mut Pool, more_words: usize) -> &mut [u64] {
        let end = FIRST_REQUEST + self.request_words + more_words;
        if self.buffer.is_empty() {
            self.buffer = pool.take(end * WORD_BYTES);
        } else if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[..end]
    }

    /// Adds the request for a fragment. If the request has an answer, `handle` is held until the
    /// answer arrives.
    ///
    /// # Safety
    /// The fragment's local side is valid while `handle` is held.
    pub unsafe fn add(
        &mut self,
        resources: &mut Resources,
        request: &Request,
        fragment: &Fragment,
        handle: Handle,
    ) {
        let start = FIRST_REQUEST + self.request_words;
        let words = request.words();
        let message = self.message_with_room(&mut resources.pool, words);
        let data = request.encode(&mut message[start..]);
        if !data.is_empty() {
            // SAFETY: the local side is valid during this call, and `data` has room for it.
            unsafe { fragment.pack(&resources.kernels, Op::Put, data.as_mut_ptr().cast()) };
        }
        self.request_words += words;
        self.server_bytes += words * WORD_BYTES;
        if request.action == Action::DirectPut && request.bytes() <= LARGEST_EAGER_PAYLOAD {
            self.server_bytes += request.bytes();
        }

        let answer_bytes = request.answer_bytes();
        if answer_bytes != 0 {
            let receive_buffer = fragment.receive_buffer(&mut resources.pool);
            self.answers.list.push(Answer {
                into: receive_buffer.address as usize,
                bytes: answer_bytes,
                unpack: receive_buffer.unpack,
                handle: resources.handles.hold(handle),
            });
            self.answers.bytes += answer_bytes;
            // The server sends a larger answer straight from global memory, with no buffer.
            if answer_bytes <= PACKED_BYTES {
                self.server_bytes += answer_bytes;
            }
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
    /// The length of the reply.
    pub bytes: usize,
    /// Where a reply with several answers arrives. It is empty otherwise, as a single answer arrives
    /// at its own address.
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

    /// Moves each answer to its request's local side, and releases the request's handle.
    ///
    /// # Safety
    /// The reply has arrived in the [`receive_buffer`](Self::receive_buffer).
    pub unsafe fn deliver(self, resources: &mut Resources) {
        let mut rest: &[u8] = bytemuck::cast_slice(&self.buffer);
        for answer in self.list {
            // For a single answer `rest` is empty, so nothing is copied.
            if let Some(data) = rest.split_off(..answer.bytes) {
                // SAFETY: the answer owns that memory, or the hold on its handle keeps the memory valid.
                unsafe { (answer.into as *mut u8).copy_from(data.as_ptr(), data.len()) };
            }
            if let Some(unpack) = answer.unpack {
                // SAFETY: the data have arrived, and the handle is still held.
                unsafe { unpack.run(resources) };
            }
            resources.handles.release(answer.handle);
        }
        resources.pool.give(self.buffer);
    }
}
