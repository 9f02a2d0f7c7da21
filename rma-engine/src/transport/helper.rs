//! Who polls a rank's server: the program's threads while they wait in the library, and otherwise a
//! helper thread, which sleeps until a request wakes it.
//!
//! Each wake costs two thread switches. So while requests come densely and the program is polling
//! anyway, the helper is muted. The program's thread unmutes it as it leaves the library.

#![forbid(unsafe_code)]

use super::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst, fence};
use super::interface::Service;
use super::{Instant, Mutex};
use crate::sys::poller::Poller;
use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// Events this close together count as dense, once there have been enough in a row.
const CLOSE: Duration = Duration::from_micros(100);
const DENSE: u32 = 6;
/// How often a muted helper looks whether the program still polls.
const MUTED_NAP: Duration = Duration::from_micros(400);
/// How long a helper with a hardware thread of its own goes on polling after a request.
const SPARE_LINGER: Duration = Duration::from_millis(2);

/// A helper that shares its core goes on polling only if the program has not polled for this long.
/// A program that communicates too is soon back to serve, and needs the core until then.
const LONG_ABSENCE: Duration = Duration::from_millis(5);

/// Counts events that follow each other closely.
#[derive(Clone, Copy)]
struct Streak {
    last: Instant,
    length: u32,
}

impl Streak {
    fn new() -> Streak {
        Streak {
            last: Instant::now(),
            length: 0,
        }
    }

    /// For an event from `start` until now.
    fn extended(self, start: Instant) -> Streak {
        let is_close = start.duration_since(self.last) < CLOSE;
        Streak {
            last: Instant::now(),
            length: if is_close {
                self.length.saturating_add(1)
            } else {
                0
            },
        }
    }
}

pub(super) struct Helper {
    state: Mutex<Option<State>>,
    poller: Arc<Poller>,
    descriptor: Option<OwnedFd>,
    has_thread: bool,
    has_spare_processor: bool,
    /// The program's threads that are waiting in the library.
    waiters: AtomicUsize,
    /// Whether the program last left the library in the middle of many waits in a row.
    will_be_back: AtomicBool,
}

struct State {
    service: Box<dyn Service>,
    requests: Streak,
    muted: bool,
    /// Whether the service has been prepared to sleep since it last did anything.
    prepared: bool,
    /// Whether the program has polled since the helper last looked.
    polled: bool,
    /// When the helper last found that the program had polled.
    last_polled: Instant,
    /// Whether the helper itself has served a request since it last slept.
    has_served: bool,
}

impl State {
    fn poll(&mut self) -> bool {
        let start = Instant::now();
        let worked = self.service.poll();
        if worked {
            (self.requests, self.prepared) = (self.requests.extended(start), false);
        }
        worked
    }

    /// Returns how long the helper may sleep.
    fn prepare(&mut self) -> Duration {
        let nap = self.service.prepare_to_sleep();
        self.prepared = !nap.is_zero();
        nap
    }
}

/// A thread of the program that is waiting in the library, until this is dropped.
pub(super) struct Waiter<'a>(&'a Helper, Instant);

impl Helper {
    pub fn new(
        service: Box<dyn Service>,
        poller: Arc<Poller>,
        has_thread: bool,
        has_spare_processor: bool,
    ) -> Helper {
        let (requests, descriptor) = (Streak::new(), service.descriptor());
        let state = Mutex::new(Some(State {
            service,
            requests,
            muted: false,
            prepared: false,
            polled: false,
            last_polled: Instant::now(),
            has_served: false,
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

    pub fn enter(&self) -> Waiter<'_> {
        self.waiters.fetch_add(1, SeqCst);
        Waiter(self, Instant::now())
    }

    fn is_attended(&self) -> bool {
        self.waiters.load(SeqCst) != 0 || self.will_be_back.load(Relaxed)
    }

    /// One round of the helper thread, with its sleep of at most `longest`.
    pub fn run(&self, longest: Duration) {
        let mut guard = self.state.lock();
        let Some(state) = guard.as_mut() else { return };
        let is_dense = state.requests.length >= DENSE;
        if state.polled {
            state.last_polled = Instant::now();
        }
        let may_mute = std::mem::take(&mut state.polled) && (is_dense || state.muted);
        state.muted = may_mute && self.is_attended();
        if state.muted {
            drop(guard);
            // A waiter that left while this thread held the lock could not see the muting, so look again.
            fence(SeqCst);
            if self.is_attended() {
                self.poller.sleep(None, MUTED_NAP);
            }
            return;
        }
        let linger = match self.has_spare_processor {
            _ if !state.has_served => Duration::ZERO,
            true => SPARE_LINGER,
            false if is_dense && state.last_polled.elapsed() > LONG_ABSENCE => CLOSE,
            false => Duration::ZERO,
        };
        if state.poll() {
            state.has_served = true;
            return;
        }
        let nap = (state.requests.last.elapsed() >= linger).then(|| state.prepare());
        state.has_served &= nap.is_none();
        drop(guard);
        match nap {
            None if self.has_spare_processor => std::thread::yield_now(),
            None | Some(Duration::ZERO) => {}
            Some(nap) => self
                .poller
                .sleep(self.descriptor.as_ref(), nap.min(longest)),
        }
    }

    pub fn close(&self) {
        self.state
            .lock()
            .take()
            .into_iter()
            .for_each(|state| state.service.close());
    }
}

impl Waiter<'_> {
    pub fn poll(&self) {
        if let Some(Some(state)) = self.0.state.try_lock().as_deref_mut() {
            state.polled = true;
            if state.poll() && state.requests.length >= DENSE && !state.muted {
                state.muted = true;
                self.0.poller.interrupt();
            }
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        thread_local!(static WAITS: Cell<Streak> = Cell::new(Streak::new()));
        let helper = self.0;
        let waits = WAITS.with(|waits| {
            waits.set(waits.get().extended(self.1));
            waits.get()
        });
        helper.will_be_back.store(waits.length >= DENSE, Relaxed);
        let must_wake = helper.waiters.fetch_sub(1, SeqCst) == 1
            && helper.has_thread
            && (helper
                .state
                .try_lock()
                .as_deref_mut()
                .and_then(Option::as_mut))
            .is_some_and(|state| match state.muted {
                true => waits.length < DENSE,
                // The helper's long sleep may no longer be right.
                false => !state.prepared && (state.poll() || state.prepare() < MUTED_NAP),
            });
        if must_wake {
            helper.poller.interrupt();
        }
    }
}
