//! The keys that let an origin reach a segment by RDMA: making them at the server, and trying one out.

use super::trial::{SIZES, Times, best_times, share, while_served, within};
use crate::Rank;
use crate::heap::{NodeMemory, Segment, WindowId};
use crate::sync::agreement::Agree;
use crate::sys::ucx::{Registration, RemoteKey};
use crate::transport::am::{Channel, Tag, UcxChannel, UcxEnd, sure};
use crate::transport::interface::{Service, Startup};
use crate::transport::resources::Pool;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// An answer is an address and a key, padded to this size. The address is 0 if there is no key.
pub const KEY_BYTES: usize = 1024;

pub fn key_number(target: Rank, segment: usize) -> u64 {
    u64::from(target.0) << 32 | segment as u64
}

fn pack_key(base: usize, registration: Option<&Registration>) -> Vec<u8> {
    let answer = registration.map(|one| [&base.to_ne_bytes()[..], &one.key].concat());
    let mut answer = answer
        .filter(|answer| answer.len() <= KEY_BYTES)
        .unwrap_or_default();
    answer.resize(KEY_BYTES, 0);
    answer
}

pub fn unpack_key(end: &mut UcxEnd, server: Rank, answer: &[u8]) -> Option<(u64, RemoteKey)> {
    let (base, key) = answer.split_first_chunk()?;
    let base = Some(u64::from_ne_bytes(*base)).filter(|&base| base != 0)?;
    // SAFETY: this thread has the worker to itself, and that server packed the key.
    Some((
        base,
        unsafe { sure(end.endpoint(server)).unpack(key) }.ok()?,
    ))
}

/// A registration, if it worked, and the segment that it keeps mapped.
type Registered = (Option<Registration>, Arc<Segment>);

/// The segments that this rank's server has registered, by window and owner.
#[derive(Default)]
pub struct Registry(Mutex<BTreeMap<(WindowId, Rank), Registered>>);

impl Registry {
    pub fn remove(&self, window: WindowId) {
        self.0.lock().retain(|&(theirs, _), _| theirs != window);
    }
}

/// A server that also answers requests for keys.
pub struct KeyServer {
    pub inner: Box<dyn Service>,
    pub channel: UcxChannel,
    pub memory: Arc<NodeMemory>,
    pub registry: Arc<Registry>,
    pub replies: Vec<(<UcxChannel as Channel>::Pending, Vec<u8>)>,
}

impl KeyServer {
    fn answer(&self, number: u64) -> Option<Vec<u8>> {
        let (target, node) = (Rank((number >> 32) as u32), &self.memory.node);
        node.check_rank(target)
            .ok()
            .filter(|()| node.holds(target))?;
        let segment = self
            .memory
            .attach(target, number as u32 as usize, WindowId::default())
            .ok();
        let segment = segment.filter(|segment| segment.id.in_window)?;
        let (base, context, mut registry) = (
            segment.mapping.base(),
            self.channel.lock().context.clone(),
            self.registry.0.lock(),
        );
        let (registration, _) = registry
            .entry((segment.id.window, target))
            .or_insert_with(|| {
                self.memory.drop_stale_registrations();
                // SAFETY: a segment in an open window keeps its pages, and closing that removes this entry.
                (unsafe { context.register(base, segment.len) }.ok(), segment)
            });
        Some(pack_key(base, registration.as_ref()))
    }
}

impl Service for KeyServer {
    fn poll(&mut self) -> bool {
        let (worked, request) = (self.inner.poll(), self.channel.lock().take_key_request());
        if let Some((origin, number)) = request {
            let answer = self.answer(number).unwrap_or(pack_key(0, None));
            // SAFETY: the list keeps the answer until it has been sent.
            let pending = unsafe {
                self.channel
                    .send(origin, Tag::Key(number), answer.as_ptr(), KEY_BYTES)
            };
            self.replies.push((pending, answer));
        }
        self.replies
            .retain_mut(|(pending, _)| !self.channel.test(pending));
        worked || request.is_some()
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.inner.descriptor()
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        self.inner.prepare_to_sleep()
    }

    fn close(self: Box<Self>) {
        self.inner.close();
    }
}

/// Collective. Times gets from a target that makes no progress. Over TCP, where UCX only imitates RDMA,
/// those do not finish.
pub fn time_rdma(
    startup: Startup,
    (client, server): &mut (UcxChannel, Option<UcxChannel>),
) -> Option<Times> {
    let (
        Startup {
            mut comm, remote, ..
        },
        mut data,
    ) = (startup, vec![1_u8; SIZES[2]]);
    let (buffer, mut end) = (data.as_mut_ptr(), client.lock());
    // SAFETY: the data outlive the registration.
    let registration = (comm.rank() == remote)
        .then(|| unsafe { end.context.register(buffer as usize, SIZES[2]) }.ok());
    let mut answer = pack_key(
        buffer as usize,
        registration.as_ref().and_then(Option::as_ref),
    );
    comm.broadcast(remote.index(), &mut answer);
    let (key, mut last) = (
        (comm.rank() == Rank(0))
            .then(|| unpack_key(&mut end, remote, &answer))
            .flatten(),
        None,
    );
    let finishes = |end: &mut UcxEnd, request: &mut crate::sys::ucx::Request, patience| {
        // A get that fails is over too, and only rules out RDMA.
        let is_over = |request: &mut crate::sys::ucx::Request| request.is_complete() != Ok(false);
        within(patience, || {
            is_over(request) || end.progress(&mut Pool::default()) && is_over(request)
        }) && request.is_complete().is_ok()
    };
    let times = key.as_ref().and_then(|(base, key)| {
        best_times(|bytes| {
            // SAFETY: the lock gives this thread the worker, and the get is waited for below at the latest.
            let request = unsafe { sure(end.endpoint(remote)).get(buffer, bytes, *base, key) };
            finishes(&mut end, last.insert(request), Duration::from_millis(5))
        })
    });
    let times = share(startup, times);
    let serve = || server.iter_mut().for_each(Channel::progress);
    while_served(startup, serve, || {
        last.as_mut()
            .map(|request| finishes(&mut end, request, Duration::MAX))
    });
    times
}
