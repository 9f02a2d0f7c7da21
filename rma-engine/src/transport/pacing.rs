//! How often the engine's thread looks for operations that this rank has left unfinished.
//!
//! A write must land with no further call from the program, though it may be in a batch. Each look
//! interrupts the program's computation, so looks grow rare while there is nothing to find.

#![forbid(unsafe_code)]

use crate::sys::poller::Poller;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(2);
const LONGEST: Duration = Duration::from_millis(128);

/// What the program's threads share with the engine's.
pub(super) struct Pacing {
    pub poller: Arc<Poller>,
    /// Whether there has been unfinished work since the last look.
    has_work: AtomicBool,
    /// Whether the next look is soon.
    is_alert: AtomicBool,
}

/// The engine's thread's own part.
pub(super) struct Schedule {
    last: Instant,
    period: Duration,
}

impl Pacing {
    pub fn new(poller: Arc<Poller>) -> Pacing {
        Pacing {
            poller,
            has_work: false.into(),
            is_alert: true.into(),
        }
    }

    /// Says that a call has left work unfinished.
    pub fn note_work(&self) {
        self.has_work.store(true, SeqCst);
        if !self.is_alert.load(SeqCst) && !self.is_alert.swap(true, SeqCst) {
            self.poller.interrupt();
        }
    }
}

impl Schedule {
    pub fn new() -> Schedule {
        Schedule {
            last: Instant::now(),
            period: SHORTEST,
        }
    }

    /// Calls `look` if that is due, which says whether work remains. Returns the time until the next.
    pub fn run(&mut self, pacing: &Pacing, look: impl FnOnce() -> bool) -> Duration {
        if self.period > 2 * SHORTEST && pacing.is_alert.load(SeqCst) {
            *self = Schedule::new();
        } else if self.last.elapsed() >= self.period {
            let had_work = pacing.has_work.swap(false, SeqCst) | look();
            self.period = if had_work {
                SHORTEST
            } else {
                LONGEST.min(2 * self.period)
            };
            self.last = Instant::now();
            pacing.is_alert.store(self.period <= 2 * SHORTEST, SeqCst);
            // Work that was noted just before that store has interrupted nobody.
            pacing
                .is_alert
                .fetch_or(pacing.has_work.load(SeqCst), SeqCst);
        }
        let period = if pacing.is_alert.load(SeqCst) {
            self.period.min(2 * SHORTEST)
        } else {
            self.period
        };
        period.saturating_sub(self.last.elapsed())
    }
}
