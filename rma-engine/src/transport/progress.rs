//! The thread that drives a rank's transport while the program's own threads are elsewhere.
//!
//! It shares a core with a rank that is computing, and MPI offers no way to sleep until a message
//! comes. So it naps between polls: briefly while requests come, and longer once they stop.

#![forbid(unsafe_code)]

use super::interface::Goal;
use super::network::Network;
use crate::sys::thread::Background;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// After a request it keeps polling this long, as the next often follows within a round trip.
const LINGER: Duration = Duration::from_micros(60);
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_micros(1500);
const PUSH_EVERY: Duration = Duration::from_millis(5);

impl Network {
    /// Starts the thread, if the transport wants one.
    pub fn start_thread(self: &Arc<Network>) -> Option<io::Result<Background>> {
        let (network, mut last_work) = (self.clone(), Instant::now());
        self.has_thread()
            .then(|| match self.service.lock().is_some() {
                true => Background::start("ga-rs helper", move || network.serve(&mut last_work)),
                false => Background::start("ga-rs flusher", move || {
                    network.push();
                    PUSH_EVERY
                }),
            })
    }

    /// A write must land with no further call from the program, though it may be in a batch.
    fn push(&self) {
        if let Some(origin) = self.origin.try_lock().as_deref_mut()
            && let Some(transport) = &mut origin.transport
        {
            transport.progress(&mut origin.resources, Goal::Push);
        }
    }

    /// One round of the helper. Returns how long it may nap.
    fn serve(&self, last_work: &mut Instant) -> Duration {
        if self.polled.swap(false, Ordering::Relaxed) {
            return LONGEST_NAP / 2;
        }
        self.push();
        if let Some(Some(service)) = self.service.try_lock().as_deref_mut()
            && service.poll()
        {
            *last_work = Instant::now();
        }
        match last_work.elapsed() {
            idle if idle < LINGER => Duration::ZERO,
            idle => (idle / 2).clamp(SHORTEST_NAP, LONGEST_NAP),
        }
    }
}
