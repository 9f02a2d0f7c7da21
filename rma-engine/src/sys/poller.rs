//! Sleeping until a descriptor is readable, the time is up, or another thread interrupts.

#![forbid(unsafe_code)]

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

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

    /// May return early.
    pub fn sleep(&self, watched: Option<&OwnedFd>, longest: Duration) {
        let mut both =
            [&self.0, watched.unwrap_or(&self.0)].map(|one| PollFd::new(one, PollFlags::IN));
        let _ = poll(&mut both, Timespec::try_from(longest).ok().as_ref());
        if !both[0].revents().is_empty() {
            let _ = rustix::io::read(&self.0, &mut [0; 8]);
        }
    }
}
