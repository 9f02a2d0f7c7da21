//! The helper thread's sleeping and waking. Every request must be served, although in this model a
//! long sleep never times out.
//!
//! This module stands in for the engine's `transport`. As with UCX, the channel wakes a sleeper
//! only if it has been armed. Polling disarms the channel, which is the worst that a real channel
//! may do.

macro_rules! thread_local {
    (static $name:ident: $type:ty = $value:expr) => {
        loom::thread_local!(static $name: $type = $value)
    };
}

#[allow(dead_code)]
#[path = "../../rma-engine/src/transport/helper.rs"]
mod helper;

use helper::Helper;
use loom::sync::{Condvar, MutexGuard, atomic};
use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    fn new(value: T) -> Mutex<T> {
        Mutex(loom::sync::Mutex::new(value))
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

// loom runs all its simulated threads on one real thread, so they all share this clock.
std::thread_local! {
    static CLOCK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A pretend clock. Each reading is a little later than the previous reading.
#[derive(Clone, Copy)]
struct Instant(Duration);

impl Instant {
    fn now() -> Instant {
        Instant(CLOCK.replace(CLOCK.get() + Duration::from_micros(20)))
    }

    fn duration_since(self, earlier: Instant) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    fn elapsed(self) -> Duration {
        Instant::now().duration_since(self)
    }
}

mod interface {
    use super::*;

    pub trait Service: Send {
        fn poll(&mut self) -> bool;
        fn descriptor(&self) -> Option<OwnedFd>;
        fn prepare_to_sleep(&mut self) -> Duration;
        fn close(self: Box<Self>);
    }
}

pub mod poller {
    use super::*;

    #[derive(Default)]
    pub(super) struct Kernel {
        pub requests: usize,
        pub is_armed: bool,
        pub is_readable: bool,
        pub is_interrupted: bool,
    }

    #[derive(Default)]
    pub struct Poller {
        pub(super) kernel: loom::sync::Mutex<Kernel>,
        changed: Condvar,
    }

    impl Poller {
        pub(super) fn change<T>(&self, change: impl FnOnce(&mut Kernel) -> T) -> T {
            let outcome = change(&mut self.kernel.lock().unwrap());
            self.changed.notify_all();
            outcome
        }

        pub(super) fn wait(&self, is_over: impl Fn(&Kernel) -> bool) -> MutexGuard<'_, Kernel> {
            let mut kernel = self.kernel.lock().unwrap();
            while !is_over(&kernel) {
                kernel = self.changed.wait(kernel).unwrap();
            }
            kernel
        }

        pub fn interrupt(&self) {
            self.change(|kernel| kernel.is_interrupted = true);
        }

        /// A sleep shorter than 1 ms is a nap, which ends by itself. A longer sleep ends only when
        /// a request or an interrupt wakes it.
        pub fn sleep(&self, _: Option<&OwnedFd>, longest: Duration) {
            let is_nap = longest < Duration::from_millis(1);
            if is_nap {
                loom::thread::yield_now();
            }
            self.wait(|kernel| is_nap || kernel.is_readable || kernel.is_interrupted)
                .is_interrupted = false;
        }
    }
}

use poller::Poller;

struct Server(Arc<Poller>);

impl interface::Service for Server {
    fn poll(&mut self) -> bool {
        self.0.change(|kernel| {
            let has_work = kernel.requests != 0;
            if has_work {
                kernel.requests -= 1;
                kernel.is_armed = false;
                kernel.is_readable = false;
            }
            has_work
        })
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        None
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        self.0.change(|kernel| {
            kernel.is_readable = false;
            kernel.is_armed = kernel.requests == 0;
            if kernel.is_armed {
                Duration::MAX
            } else {
                Duration::ZERO
            }
        })
    }

    fn close(self: Box<Self>) {}
}

fn send_request(poller: &Poller) {
    poller.change(|kernel| {
        kernel.requests += 1;
        kernel.is_readable |= std::mem::take(&mut kernel.is_armed);
    });
}

/// A request arrives while the program waits in the library. The program then leaves the library,
/// and a second request arrives, which the helper thread must serve.
fn explore(earlier_requests: usize, waiters: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.max_branches = 20_000;
    model.check(move || {
        CLOCK.set(Duration::ZERO);
        let poller = Arc::new(Poller::default());
        let server = Box::new(Server(poller.clone()));
        let helper = Arc::new(Helper::new(server, poller.clone(), true, false));
        let first_waiter = helper.enter();
        for _ in 0..earlier_requests {
            send_request(&poller);
            first_waiter.poll();
        }
        let is_done = Arc::new(std::sync::atomic::AtomicBool::new(false));
        let helper_thread = loom::thread::spawn({
            let helper = helper.clone();
            let is_done = is_done.clone();
            move || {
                while !is_done.load(atomic::Ordering::Relaxed) {
                    helper.run(Duration::MAX);
                }
            }
        });
        let other_waiter = (waiters == 2).then(|| {
            let helper = helper.clone();
            loom::thread::spawn(move || helper.enter().poll())
        });
        send_request(&poller);
        first_waiter.poll();
        drop(first_waiter);
        other_waiter
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        send_request(&poller);
        drop(poller.wait(|kernel| kernel.requests == 0));
        is_done.store(true, atomic::Ordering::Relaxed);
        poller.interrupt();
        helper_thread.join().unwrap();
    });
}

#[test]
fn the_helper_wakes_for_a_request_after_the_program_has_polled() {
    explore(0, 1);
}

#[test]
fn the_helper_is_unmuted_when_the_program_leaves() {
    explore(7, 1);
}

#[test]
fn the_helper_wakes_after_two_threads_have_polled() {
    explore(0, 2);
}
