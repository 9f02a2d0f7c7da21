//! loom explores the interleavings of the engine's locks, its barrier and its helper, compiled from
//! their own source.

#[path = "loom/helper.rs"]
mod transport;

mod sys {
    pub use crate::transport::poller;
}

#[allow(dead_code)]
#[path = "../rma-engine/src/sync"]
mod protocol {
    pub mod butterfly;
    pub mod mailbox;
    pub mod queue_lock;
    pub mod stripes;

    use loom::sync::atomic;
}

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, Ordering::*};
use loom::thread::yield_now;
use protocol::butterfly::{Peers, Reduction};
use protocol::mailbox::{Mailbox, Receiver, Sender};
use protocol::queue_lock::{self, Cells};
use protocol::stripes::{Stripes, covering};

/// A number with no synchronisation of its own. loom reports any two accesses to it that are not
/// ordered.
#[derive(Default)]
struct Plain(UnsafeCell<usize>);

// SAFETY: loom panics before an access that would race.
unsafe impl Sync for Plain {}

impl Plain {
    fn add(&self, step: usize) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe {
            *value += step;
            *value
        })
    }

    fn get(&self) -> usize {
        // SAFETY: as above.
        self.0.with(|value| unsafe { *value })
    }
}

/// Runs `rank` on two threads over one shared state, and then `check`.
fn explore<S: Default + Send + Sync + 'static>(rank: fn(&S, usize), check: fn(&S)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.max_branches = 20_000;
    model.check(move || {
        let state = Arc::new(S::default());
        let shared = state.clone();
        let other = loom::thread::spawn(move || rank(&shared, 1));
        rank(&state, 0);
        other.join().unwrap();
        check(&state);
    });
}

#[test]
fn stripe_sets_exclude_and_do_not_deadlock_where_they_wrap() {
    explore::<(Box<Stripes>, Plain)>(
        |(stripes, cell), me| {
            let set = covering((63 << 16) + me * (64 << 16), (1 << 16) + 1 + me * (1 << 16));
            stripes.with(set, yield_now, || cell.add(1));
        },
        |(_, cell)| assert_eq!(cell.get(), 2),
    );
}

struct Member<'a> {
    inboxes: &'a [Mailbox; 2],
    post: (Sender, Receiver),
    me: usize,
}

impl Peers for Member<'_> {
    fn size(&self) -> usize {
        2
    }

    fn me(&self) -> usize {
        self.me
    }

    fn exchange(&mut self, peer: usize, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
        let (sender, receiver) = &mut self.post;
        let mut word = [0];
        while send.is_some_and(|data| !sender.try_send(&self.inboxes[peer], 0, &[data[0].into()])) {
            yield_now();
        }
        if let Some(data) = receive {
            while receiver
                .try_receive(&self.inboxes[self.me], &mut word)
                .is_none()
            {
                yield_now();
            }
            data[0] = word[0] as u8;
        }
    }
}

#[test]
fn the_barrier_publishes_plain_stores_round_after_round() {
    explore::<(Box<[Mailbox; 2]>, [Plain; 2])>(
        |(inboxes, cells), me| {
            let mut seat = Member {
                inboxes,
                post: Default::default(),
                me,
            };
            let mut reduction = Reduction {
                unit: 1,
                combine: &|low, high| low[0] |= high[0],
                scratch: &mut [0],
            };
            for round in 1..=2 {
                cells[me].add(1);
                let mut arrived = [1 << me];
                reduction.all(&mut seat, &mut arrived);
                assert_eq!((arrived[0], cells[1 - me].get()), (3, round));
                reduction.all(&mut seat, &mut arrived);
            }
        },
        |(_, cells)| assert_eq!(cells[1].get(), 2),
    );
}

#[test]
fn a_full_mailbox_loses_no_letter() {
    explore::<Box<Mailbox>>(
        |mailbox, me| {
            let mut sender = Sender::default();
            let mut receiver = Receiver::default();
            let mut word = [0];
            for letter in 1..=8 {
                while !(if me == 0 {
                    sender.try_send(mailbox, 0, &[letter])
                } else {
                    receiver.try_receive(mailbox, &mut word).is_some()
                }) {
                    yield_now();
                }
                assert!(me == 0 || word == [letter]);
            }
        },
        |_| {},
    );
}

#[derive(Default)]
struct Queue {
    word: AtomicI64,
    slots: [AtomicI32; 4],
    bells: [AtomicBool; 2],
    inside: Plain,
}

impl Cells for (&Queue, usize) {
    type Error = ();

    fn add_to_word(&self, step: i64) -> Result<i64, ()> {
        Ok(self.0.word.fetch_add(step, AcqRel))
    }

    fn swap_slot(&self, ticket: u32, value: i32) -> Result<i32, ()> {
        Ok(self.0.slots[ticket as usize % queue_lock::slots(2)].swap(value, AcqRel))
    }

    fn sleep(&self, announce: impl FnOnce(i32) -> Result<bool, ()>) -> Result<(), ()> {
        if announce(self.1 as i32 + 1)? {
            while !self.0.bells[self.1].load(Acquire) {
                yield_now();
            }
            self.0.bells[self.1].swap(false, AcqRel);
        }
        Ok(())
    }

    fn wake(&self, waiter: i32) -> Result<(), ()> {
        self.0.bells[waiter as usize - 1].swap(true, AcqRel);
        Ok(())
    }
}

#[test]
fn the_queue_lock_excludes_and_survives_abandoned_tickets() {
    explore::<Queue>(
        |queue, me| {
            let cells = (queue, me);
            for round in 0..2 {
                if round != me || !queue_lock::try_lock(&cells).unwrap() {
                    queue_lock::lock(&cells).unwrap();
                }
                queue.inside.add(1);
                queue_lock::unlock(&cells).unwrap();
            }
        },
        |queue| {
            assert_eq!(
                (queue.inside.get(), queue.word.load(Acquire) as u32),
                (4, 0)
            );
            assert!(queue.slots.iter().all(|slot| slot.load(Acquire) == 0));
        },
    );
}
