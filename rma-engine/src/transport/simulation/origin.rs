//! A simulated rank's issuing side. It stands in for `Network`, but queues operations and never waits.

use crate::heap::{HeapOffset, WindowId};
use crate::shape::{Plane, Strided};
use crate::transport::fragment::{Destination, Fragment, REGION};
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::{Resources, WORD_BYTES};
use crate::transport::split::Splitter;
use crate::types::Update;
use crate::{Handle, Op, Rank};
use std::collections::VecDeque;

/// The words of every rank's memory.
pub const WORDS: usize = 1 << 17;

/// Where the words start in their segment. Half of them lie on each side of the border of two regions.
pub const START: usize = REGION - WORDS * WORD_BYTES / 2;

/// The window that holds every rank's memory.
pub const WINDOW: WindowId = WindowId { arena: 1, round: 0 };

/// How a transfer's words lie at the target.
#[derive(Clone, Copy)]
pub struct Rows {
    /// The words in a row.
    pub len: usize,
    /// The words from the start of one row to the start of the next.
    pub stride: usize,
}

impl Rows {
    pub fn dense(len: usize) -> Rows {
        Rows { len, stride: len }
    }
}

/// A fragment that has not been issued yet. Unlike a [`Fragment`], it owns its lists.
struct Queued {
    op: Op,
    update: Option<Update>,
    to: Destination,
    plane: Plane,
    locals: Vec<usize>,
    offsets: Vec<HeapOffset>,
}

impl Queued {
    fn fragment(&self) -> Fragment<'_> {
        Fragment {
            op: self.op,
            update: self.update,
            to: self.to,
            plane: self.plane,
            locals: &self.locals,
            offsets: &self.offsets,
        }
    }
}

pub struct Origin {
    pub client: Box<dyn Transport>,
    resources: Resources,
    queue: VecDeque<Queued>,
    /// All unfinished operations share this handle.
    handle: Handle,
    /// How often a fragment found no credit.
    pub stalls: usize,
}

impl Origin {
    pub fn new(client: Box<dyn Transport>) -> Origin {
        Origin {
            client,
            resources: Resources::new(),
            queue: VecDeque::new(),
            handle: Handle::default(),
            stalls: 0,
        }
    }

    /// Queues a transfer between `data` and the rows that start at the target's word `first`.
    pub fn transfer(&mut self, op: Op, data: &mut [i64], target: Rank, first: usize, rows: Rows) {
        let row_bytes = rows.len * WORD_BYTES;
        let shape = Strided::of(Plane {
            row: row_bytes,
            rows: data.len() / rows.len,
            local: row_bytes as isize,
            remote: (rows.stride * WORD_BYTES) as isize,
        });
        let local = data.as_mut_ptr() as usize;
        // Remote addresses count bytes from the first word of the target's memory.
        let to = Destination::new(target, WINDOW, 0, START as u64);
        Splitter::strided(op, local, to, first * WORD_BYTES, &shape, |fragment| {
            self.queue.push_back(Queued {
                op: fragment.op,
                update: fragment.update,
                to: fragment.to,
                plane: fragment.plane,
                locals: fragment.locals.into(),
                offsets: fragment.offsets.into(),
            });
        });
    }

    pub fn fetch_add(&mut self, old: &mut [i64], target: Rank, word: usize, operand: i64) {
        self.transfer(Op::Get, old, target, word, Rows::dense(1));
        self.queue.back_mut().unwrap().update = Some(Update {
            swap: false,
            bytes: WORD_BYTES,
            operand,
        });
    }

    pub fn fence(&mut self, target: Option<Rank>) {
        self.handle = self.resources.handles.renew(self.handle);
        self.client.fence(&mut self.resources, target, self.handle);
    }

    /// What the engine's thread does for the rank from time to time.
    pub fn push(&mut self) {
        self.client.progress(&mut self.resources, Goal::Push);
    }

    /// One round of what `Network` does in a wait. Returns whether all that was queued is locally complete.
    pub fn advance(&mut self) -> bool {
        let resources = &mut self.resources;
        while let Some(queued) = self.queue.front() {
            self.handle = resources.handles.renew(self.handle);
            // SAFETY: the tests keep their buffers until this function returns true.
            let issued = unsafe {
                self.client
                    .try_issue(resources, &queued.fragment(), self.handle)
            };
            if !issued {
                self.stalls += 1;
                self.client.progress(resources, Goal::Poll);
                return false;
            }
            self.queue.pop_front();
        }
        if resources.handles.is_open(self.handle) {
            self.client.progress(resources, Goal::Wait(self.handle));
        }
        !resources.handles.is_open(self.handle)
    }
}
