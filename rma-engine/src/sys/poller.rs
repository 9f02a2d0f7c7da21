//! Sleeping until a descriptor is readable, the time is up, or another thread interrupts.

#![forbid(unsafe_code)]

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

/// An eventfd, which an interrupt makes readable.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Poller> {
        Ok(Poller(eventfd(
            0,
            EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK,
        )?))
    }

    /// Ends the present sleep, or else the next.
    pub fn interrupt(&self) {
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Sleeps until `watched` is readable or an interrupt comes, for at most `longest`. May return early.
    pub fn sleep(&self, watched: Option<&OwnedFd>, longest: Duration) {
        let interrupts = &self.0;
        let watched = watched.unwrap_or(interrupts);
        let mut polled =
            [interrupts, watched].map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        let _ = poll(&mut polled, Timespec::try_from(longest).ok().as_ref());
        let [polled_interrupts, _] = &polled;
        if !polled_interrupts.revents().is_empty() {
            // Reading resets the eventfd.
            let _ = rustix::io::read(&self.0, &mut [0; 8]);
        }
    }
}
