//! How a rank passes the time until something happens.

#![forbid(unsafe_code)]

use std::time::Duration;

/// Spins briefly, then yields. On a node with more ranks than cores it yields at once, then sleeps.
pub(crate) struct Backoff {
    rounds: u32,
    oversubscribed: bool,
}

const SPINS: u32 = 200;
const YIELDS_BEFORE_SLEEP: u32 = 1000;

impl Backoff {
    #[inline]
    pub fn new(oversubscribed: bool) -> Backoff {
        Backoff {
            rounds: if oversubscribed { SPINS } else { 0 },
            oversubscribed,
        }
    }

    /// Whether the wait is still young enough to spin.
    #[inline]
    pub fn is_spinning(&self) -> bool {
        self.rounds < SPINS
    }

    #[inline]
    pub fn pause(&mut self) {
        if self.is_spinning() {
            std::hint::spin_loop();
        } else if self.oversubscribed && self.rounds > SPINS + YIELDS_BEFORE_SLEEP {
            std::thread::sleep(Duration::from_micros(50));
        } else {
            std::thread::yield_now();
        }
        self.rounds = self.rounds.saturating_add(1);
    }

    /// A pause that lengthens as the wait goes on. It suits a spin lock, because each look by a waiter
    /// takes the lock's cache line away from the holder.
    #[cold]
    pub fn pause_ever_longer(&mut self) {
        let pauses = if self.is_spinning() {
            self.rounds.clamp(4, 32)
        } else {
            1
        };
        for _ in 0..pauses {
            self.pause();
        }
    }
}
