//! A message that is being written: requests to one host that will travel together.

use super::PACKED_PART;
use super::wire::{Action, FIRST_REQUEST, LONGEST, Request};
use crate::Op;
use crate::network::buffer::{Buffer, Landing, Pool};
use crate::network::tickets::Ticket;
use crate::network::{Part, Supplies};
use crate::runtime::Host;

/// Where the data that answer one request go.
pub struct Answer {
    pub into: usize,
    pub bytes: usize,
    pub landing: Option<Landing>,
    pub ticket: Ticket,
}

#[derive(Default)]
pub struct Draft {
    pub buffer: Buffer,
    /// The words that its requests take.
    words: usize,
    /// The space that it needs at the server, for itself and its reply.
    pub load: usize,
    pub answers: Answers,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.words == 0
    }

    /// The length of the message.
    pub fn bytes(&self) -> usize {
        (FIRST_REQUEST + self.words) * 8
    }

    /// An empty draft has room for any request.
    pub fn has_room_for(&self, request: &Request) -> bool {
        let answered = self.answers.bytes != 0;
        self.bytes() + request.words() * 8 <= LONGEST
            && !(answered && self.answers.bytes + request.answer_bytes() > PACKED_PART)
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

    /// # Safety
    /// If the request carries data, `source` is its part, and is readable.
    pub unsafe fn add(
        &mut self,
        host: &Host,
        pool: &mut Pool,
        request: &Request,
        source: Option<&Part>,
    ) {
        let (start, words) = (FIRST_REQUEST + self.words, request.words());
        let data = request.encode(&mut self.extended(pool, words)[start..]);
        if let Some(part) = source.filter(|_| !data.is_empty()) {
            // SAFETY: the caller's contract, and `data` has room for the part.
            unsafe { part.pack(host, Op::Put, data.as_mut_ptr().cast()) };
        }
        self.words += words;
        self.load += words * 8;
        if request.answer_bytes() <= PACKED_PART {
            self.load += request.answer_bytes();
        }
    }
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
    pub fn push(&mut self, answer: Answer) {
        self.bytes += answer.bytes;
        self.list.push(answer);
    }

    /// Where the reply must arrive.
    pub fn destination(&mut self, pool: &mut Pool) -> *mut u8 {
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
    /// The reply has arrived at the [`destination`](Self::destination).
    pub unsafe fn deliver(self, host: &Host, Supplies { tickets, pool }: &mut Supplies) {
        let mut rest: &[u8] = bytemuck::cast_slice(&self.buffer);
        for answer in self.list {
            // SAFETY: the caller's contract, and the ticket keeps each answer's memory valid.
            unsafe {
                if let Some(data) = rest.split_off(..answer.bytes) {
                    (answer.into as *mut u8).copy_from(data.as_ptr(), data.len());
                }
                if let Some(landing) = answer.landing {
                    landing.unpack(host, pool);
                }
            }
            tickets.release(answer.ticket);
        }
        pool.give(self.buffer);
    }
}
