//! The channel over MPI's messages. MPI keeps the order of one tag between two ranks, so payloads
//! and replies need no numbers.

use super::wake::{self, Alarm, Waker};
use super::{Channel, Ends, Incoming, Tag};
use crate::Rank;
use crate::mpi::{Comm, Request};
use crate::transport::am::wire::LONGEST;
use crate::transport::interface::Startup;
use crate::transport::resources::{Buffer, Pool};
use rma_window::raw::Limits;
use std::os::fd::OwnedFd;
use std::time::Duration;

/// The receives that a server keeps posted, so that requests arrive in place.
const POSTED_RECEIVES: usize = 16;

pub(in crate::transport) struct MpiChannel {
    /// A rank's client and its server share this.
    comm: Comm,
    /// Only a client has this, and only if it can wake servers.
    waker: Option<Waker>,
    /// Only a server has this.
    alarm: Option<Alarm>,
    /// Whether a receive is posted only for a message that a probe has found. Some MPIs can lose a
    /// receive from any source.
    probes: bool,
    /// A server's receives for messages of requests.
    posted: Vec<Request>,
    /// The buffer of each receive in `posted`, at the same index.
    buffers: Vec<Buffer>,
}

fn mpi_tag(tag: Tag) -> i32 {
    match tag {
        Tag::Request => 1,
        Tag::Payload(_) => 2,
        Tag::Reply(_) | Tag::Key(_) => 3,
    }
}

impl MpiChannel {
    /// Collective.
    pub fn open(startup: Startup) -> Ends<MpiChannel> {
        let comm = startup.comm.duplicate();
        let node = &startup.memory.node;
        let waking = wake::open(startup, startup.thread_multiple && startup.settings.wake);
        let probes = Limits::of_this_mpi().loses_any_source;
        let end = |waker, alarm| MpiChannel {
            comm,
            waker,
            alarm,
            probes,
            posted: Vec::new(),
            buffers: Vec::new(),
        };
        Ends {
            client: end(waking.waker, None),
            server: node.has_server().then(|| end(None, Some(waking.alarm))),
        }
    }
}

impl Channel for MpiChannel {
    type Pending = Request;

    unsafe fn send(&mut self, to: Rank, tag: Tag, data: *const u8, bytes: usize) -> Request {
        // SAFETY: the caller keeps the bytes until the request is complete.
        let request = unsafe { self.comm.send(data, bytes, to, mpi_tag(tag)) };
        if tag == Tag::Request
            && let Some(waker) = &mut self.waker
        {
            waker.sent_to(to);
        }
        request
    }

    unsafe fn receive(&mut self, from: Rank, tag: Tag, into: *mut u8, bytes: usize) -> Request {
        // SAFETY: the caller keeps the bytes until the request is complete.
        unsafe { self.comm.receive(into, bytes, Some(from), mpi_tag(tag)) }
    }

    fn accept(&mut self, pool: &mut Pool) -> Option<Incoming> {
        // The receive that the last call took is replaced only here. The server has sent its reply in
        // between, so the reply did not have to wait for this.
        let wanted_receives = if self.probes { 1 } else { POSTED_RECEIVES };
        while self.posted.len() < wanted_receives {
            let tag = mpi_tag(Tag::Request);
            let arrival = if self.probes {
                Some(self.comm.probe(None, tag)?)
            } else {
                None
            };
            let mut buffer = pool.take(LONGEST);
            let into = buffer.as_mut_ptr().cast();
            // SAFETY: the buffer has room, and is kept until its request is complete or cancelled.
            self.posted.push(unsafe {
                match arrival {
                    Some(arrival) => arrival.receive(into, LONGEST),
                    None => self.comm.receive(into, LONGEST, None, tag),
                }
            });
            self.buffers.push(buffer);
        }
        let (index, origin, bytes) = Request::take_any(&mut self.posted)?;
        if let Some(alarm) = &mut self.alarm {
            alarm.received();
        }
        Some(Incoming {
            origin,
            buffer: self.buffers.remove(index),
            bytes,
        })
    }

    fn test(&mut self, pending: &mut Request) -> bool {
        let is_complete = pending.test();
        if let Some(waker) = &mut self.waker {
            waker.tested(is_complete);
        }
        is_complete
    }

    fn progress(&mut self) {
        self.comm.progress();
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.alarm.as_ref()?.descriptor()
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        self.alarm.as_mut().map_or(Duration::ZERO, Alarm::nap)
    }

    fn close(self) {
        for receive in self.posted {
            receive.cancel();
        }
        // The client's end is closed last, so it frees the shared communicator.
        let is_client = self.alarm.is_none();
        if is_client {
            self.comm.free();
        }
    }
}
