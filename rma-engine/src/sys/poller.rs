//! Sleeping until a descriptor is readable, in a way that another thread can switch off and on.

#![forbid(unsafe_code)]

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

pub struct Poller {
    epoll: OwnedFd,
    watched: Option<OwnedFd>,
}

impl Poller {
    /// It starts switched off.
    pub fn new(watched: Option<OwnedFd>) -> io::Result<Poller> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        if let Some(watched) = &watched {
            epoll::add(&epoll, watched, EventData::new_u64(0), EventFlags::empty())?;
        }
        Ok(Poller { epoll, watched })
    }

    /// This takes effect in a thread that is already asleep, without waking it.
    pub fn switch(&self, on: bool) {
        let events = if on {
            EventFlags::IN
        } else {
            EventFlags::empty()
        };
        if let Some(watched) = &self.watched {
            epoll::modify(&self.epoll, watched, EventData::new_u64(0), events)
                .expect("added before");
        }
    }

    /// May return early.
    pub fn sleep(&self, longest: Duration) {
        let longest = Timespec::try_from(longest).ok();
        let _ = poll(
            &mut [PollFd::new(&self.epoll, PollFlags::IN)],
            longest.as_ref(),
        );
    }
}
