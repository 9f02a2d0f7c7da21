//! How often the engine's thread checks for operations that this rank has left unfinished.
//!
//! A write must land even if the program never calls the library again, but the write may still be
//! waiting in a batch. So the engine's thread wakes from time to time to send such writes. Each check
//! interrupts the program's computation, so the period between checks doubles while they find no work.
//! When the program leaves new work, the period becomes short again.

#![forbid(unsafe_code)]

use crate::sys::poller::Poller;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

const SHORTEST_PERIOD: Duration = Duration::from_millis(2);
const LONGEST_PERIOD: Duration = Duration::from_millis(128);

/// If the next check is due within this time, new work can wait for it, and the thread is not woken.
const SOON: Duration = SHORTEST_PERIOD.saturating_mul(2);

/// The state that the program's threads share with the engine's thread.
pub(super) struct Pacing {
    /// The engine's thread sleeps on this.
    pub poller: Arc<Poller>,
    /// Whether a call has left work unfinished since the last check.
    has_work: AtomicBool,
    /// Whether the engine's thread will check within [`SOON`], or has been woken so that it does.
    checks_soon: AtomicBool,
}

/// The state that only the engine's thread uses.
pub(super) struct Schedule {
    last_check: Instant,
    period: Duration,
}

impl Pacing {
    pub fn new(poller: Arc<Poller>) -> Pacing {
        Pacing {
            poller,
            has_work: false.into(),
            checks_soon: true.into(),
        }
    }

    /// Tells the engine's thread that a call has left work unfinished, and wakes it from a long sleep.
    pub fn note_work(&self) {
        self.has_work.store(true, SeqCst);
        // The load spares most calls the cost of a swap. The swap lets only one caller interrupt.
        if !self.checks_soon.load(SeqCst) && !self.checks_soon.swap(true, SeqCst) {
            self.poller.interrupt();
        }
    }
}

impl Schedule {
    pub fn new() -> Schedule {
        Schedule {
            last_check: Instant::now(),
            period: SHORTEST_PERIOD,
        }
    }

    /// Calls `check` if a check is due, and returns the time until the next check.
    /// `check` returns whether work remains.
    pub fn run(&mut self, pacing: &Pacing, check: impl FnOnce() -> bool) -> Duration {
        if self.period > SOON && pacing.checks_soon.load(SeqCst) {
            // The program has noted work during a long period.
            *self = Schedule::new();
        } else if self.last_check.elapsed() >= self.period {
            let work_was_noted = pacing.has_work.swap(false, SeqCst);
            let work_remains = check();
            self.period = if work_was_noted || work_remains {
                SHORTEST_PERIOD
            } else {
                LONGEST_PERIOD.min(2 * self.period)
            };
            self.last_check = Instant::now();
            pacing.checks_soon.store(self.period <= SOON, SeqCst);
            // A caller that noted work just before that store still saw `checks_soon` set, and so did
            // not interrupt this thread. Its work must not wait for a long period.
            let has_new_work = pacing.has_work.load(SeqCst);
            pacing.checks_soon.fetch_or(has_new_work, SeqCst);
        }
        let period = if pacing.checks_soon.load(SeqCst) {
            self.period.min(SOON)
        } else {
            self.period
        };
        period.saturating_sub(self.last_check.elapsed())
    }
}
