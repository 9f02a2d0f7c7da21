//! Who polls a rank's server. The program's threads do while they wait in the library. Otherwise a
//! helper thread does, which sleeps until a request wakes it.
//!
//! Each wake costs two thread switches. So while requests come densely and the program is polling
//! anyway, the helper is *muted*: it stops watching for requests, and only takes short naps. When the
//! program stops polling, its thread wakes the helper, or the helper finds out after its next nap.

#![forbid(unsafe_code)]

use super::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst, fence};
use super::interface::Service;
use super::{Instant, Mutex};
use crate::sys::poller::Poller;
use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// Events with less than this time between them form a streak.
const STREAK_GAP: Duration = Duration::from_micros(100);
/// Events count as dense once their streak has this length.
const DENSE_LENGTH: u32 = 6;
/// How often a muted helper checks whether the program still polls.
const MUTED_NAP: Duration = Duration::from_micros(400);
/// How long a helper with a hardware thread of its own goes on polling after a request.
const SPARE_LINGER: Duration = Duration::from_millis(2);

/// A helper that shares its core goes on polling only if the program has not polled for this long.
/// A program that has polled more recently will soon be back to serve, and needs the core until then.
const LONG_ABSENCE: Duration = Duration::from_millis(5);

/// Counts events that follow each other closely.
#[derive(Clone, Copy)]
struct Streak {
    /// When the last event ended.
    last_end: Instant,
    length: u32,
}

impl Streak {
    fn new() -> Streak {
        Streak {
            last_end: Instant::now(),
            length: 0,
        }
    }

    /// The streak after one more event, which began at `start` and has just ended.
    fn extended(self, start: Instant) -> Streak {
        let is_close = start.duration_since(self.last_end) < STREAK_GAP;
        Streak {
            last_end: Instant::now(),
            length: if is_close {
                self.length.saturating_add(1)
            } else {
                0
            },
        }
    }

    fn is_dense(self) -> bool {
        self.length >= DENSE_LENGTH
    }
}

/// A rank's server, shared between the helper thread and the program's threads.
pub(super) struct Helper {
    /// `None` once the server is closed.
    state: Mutex<Option<State>>,
    /// The helper thread sleeps on this.
    poller: Arc<Poller>,
    /// Becomes readable when a request arrives.
    descriptor: Option<OwnedFd>,
    has_thread: bool,
    /// Whether the helper thread can run without taking a processor from the program.
    has_spare_processor: bool,
    /// How many of the program's threads are waiting in the library.
    waiters: AtomicUsize,
    /// Whether the program's last wait was part of a dense streak, so that another will probably follow.
    will_be_back: AtomicBool,
}

struct State {
    service: Box<dyn Service>,
    /// The streak of polls that found work.
    requests: Streak,
    muted: bool,
    /// Whether the service has been prepared to sleep since it last did anything.
    is_prepared: bool,
    /// Whether the program has polled since the helper's last round.
    program_has_polled: bool,
    /// When the helper last found that the program had polled.
    program_last_polled: Instant,
    /// Whether the helper itself has served a request since it last prepared to sleep.
    helper_has_served: bool,
}

impl State {
    /// Returns whether there was work.
    fn poll(&mut self) -> bool {
        let start = Instant::now();
        let worked = self.service.poll();
        if worked {
            self.requests = self.requests.extended(start);
            self.is_prepared = false;
        }
        worked
    }

    /// Returns how long the helper may sleep.
    fn prepare_to_sleep(&mut self) -> Duration {
        let nap = self.service.prepare_to_sleep();
        self.is_prepared = !nap.is_zero();
        nap
    }
}

/// A thread of the program that is waiting in the library, until this is dropped.
pub(super) struct Waiter<'a> {
    helper: &'a Helper,
    since: Instant,
}

impl Helper {
    pub fn new(
        service: Box<dyn Service>,
        poller: Arc<Poller>,
        has_thread: bool,
        has_spare_processor: bool,
    ) -> Helper {
        let requests = Streak::new();
        let descriptor = service.descriptor();
        let state = Mutex::new(Some(State {
            service,
            requests,
            muted: false,
            is_prepared: false,
            program_has_polled: false,
            program_last_polled: Instant::now(),
            helper_has_served: false,
        }));
        Helper {
            state,
            poller,
            descriptor,
            has_thread,
            has_spare_processor,
            waiters: 0.into(),
            will_be_back: false.into(),
        }
    }

    /// A thread of the program calls this as it begins to wait, and then polls through the result.
    pub fn enter(&self) -> Waiter<'_> {
        self.waiters.fetch_add(1, SeqCst);
        Waiter {
            helper: self,
            since: Instant::now(),
        }
    }

    /// Whether a thread of the program is waiting in the library, or is expected back at once.
    fn program_is_serving(&self) -> bool {
        self.waiters.load(SeqCst) != 0 || self.will_be_back.load(Relaxed)
    }

    /// One round of the helper thread, with its sleep of at most `longest`.
    pub fn run(&self, longest: Duration) {
        let mut guard = self.state.lock();
        let Some(state) = guard.as_mut() else { return };

        let program_has_polled = std::mem::take(&mut state.program_has_polled);
        if program_has_polled {
            state.program_last_polled = Instant::now();
        }
        let may_mute = program_has_polled && (state.requests.is_dense() || state.muted);
        state.muted = may_mute && self.program_is_serving();
        if state.muted {
            drop(guard);
            // A waiter that left while this thread held the lock could not see the muting, and will
            // not wake this thread. So check again before sleeping.
            fence(SeqCst);
            if self.program_is_serving() {
                self.poller.sleep(None, MUTED_NAP);
            }
            return;
        }

        let linger = self.linger(state);
        if state.poll() {
            state.helper_has_served = true;
            return;
        }
        if state.requests.last_end.elapsed() < linger {
            drop(guard);
            if self.has_spare_processor {
                std::thread::yield_now();
            }
            return;
        }

        let nap = state.prepare_to_sleep();
        state.helper_has_served = false;
        drop(guard);
        if !nap.is_zero() {
            self.poller
                .sleep(self.descriptor.as_ref(), nap.min(longest));
        }
    }

    /// How long after the last request the helper goes on polling, before it sleeps.
    fn linger(&self, state: &State) -> Duration {
        if !state.helper_has_served {
            Duration::ZERO
        } else if self.has_spare_processor {
            SPARE_LINGER
        } else if state.requests.is_dense() && state.program_last_polled.elapsed() > LONG_ABSENCE {
            STREAK_GAP
        } else {
            Duration::ZERO
        }
    }

    /// Whether the last waiter must wake the helper as it leaves. `waits` is that thread's streak of waits.
    fn must_wake(&self, waits: Streak) -> bool {
        let mut guard = self.state.try_lock();
        let Some(Some(state)) = guard.as_deref_mut() else {
            return false;
        };
        if state.muted {
            // The helper stays muted if the program will probably be back at once.
            return !waits.is_dense();
        }
        if state.is_prepared {
            return false;
        }
        // The program has served since the helper went to sleep, so the descriptor may not announce the
        // next request. Prepare it again, and wake the helper if there is work or it should not sleep long.
        state.poll() || state.prepare_to_sleep() < MUTED_NAP
    }

    pub fn close(&self) {
        let mut guard = self.state.lock();
        if let Some(state) = guard.take() {
            state.service.close();
        }
    }
}

impl Waiter<'_> {
    /// Polls the server once, unless another thread is doing so.
    pub fn poll(&self) {
        if let Some(Some(state)) = self.helper.state.try_lock().as_deref_mut() {
            state.program_has_polled = true;
            if state.poll() && state.requests.is_dense() && !state.muted {
                state.muted = true;
                // The helper must leave its sleep on the descriptor, or each request would still wake it.
                self.helper.poller.interrupt();
            }
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        thread_local!(static WAITS: Cell<Streak> = Cell::new(Streak::new()));
        let helper = self.helper;
        let waits = WAITS.with(|waits| {
            waits.set(waits.get().extended(self.since));
            waits.get()
        });
        helper.will_be_back.store(waits.is_dense(), Relaxed);
        let was_last_waiter = helper.waiters.fetch_sub(1, SeqCst) == 1;
        if was_last_waiter && helper.has_thread && helper.must_wake(waits) {
            helper.poller.interrupt();
        }
    }
}
