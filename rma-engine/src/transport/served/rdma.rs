//! Gets and puts that UCX's RDMA carries out with no help from the target.
//!
//! A server registers a segment when an origin first asks for its key. Until the key has come, and if
//! the registration fails, transfers go as messages.

use super::bulk::{Direct, Suits};
use super::keys::{KEY_BYTES, Registry, key_number, unpack_key};
use crate::heap::{Segment, WindowId, split};
use crate::node::Topology;
use crate::sys::ucx::{RemoteKey, Request};
use crate::transport::am::{Channel, Tag, UcxChannel, sure};
use crate::transport::fragment::Fragment;
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::{Pool, Resources};
use crate::{Handle, Op, Rank};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Shorter rows of a strided transfer are better packed.
const LONG_ROW: usize = 4 << 10;
/// A put must wait until it has landed, which a message need not. That pays from this size.
const LARGE: usize = 32 << 10;
/// The most unfinished fragments.
const IN_FLIGHT: usize = 128;

/// A fragment or a request for a key.
struct InFlight {
    target: Rank,
    is_put: bool,
    requests: Vec<Request>,
    key: Option<KeyRequest>,
    holds: Vec<Handle>,
}

struct KeyRequest {
    window: WindowId,
    messages: [<UcxChannel as Channel>::Pending; 2],
    answer: Vec<u8>,
}

pub(super) struct Rdma {
    /// A target's segment's address at its server, and its key. `None` while or if there is no key.
    keys: BTreeMap<(WindowId, Rank), Option<(u64, RemoteKey)>>,
    open: BTreeSet<WindowId>,
    in_flight: Vec<InFlight>,
    registry: Arc<Registry>,
    topology: Arc<Topology>,
    /// The shortest row for which RDMA was measured to win.
    shortest_row: usize,
    /// Last, so that the keys go before their worker.
    channel: UcxChannel,
}

impl Rdma {
    pub fn new(
        channel: UcxChannel,
        registry: Arc<Registry>,
        topology: Arc<Topology>,
        shortest_row: usize,
    ) -> Rdma {
        let (keys, open, in_flight) = Default::default();
        Rdma {
            keys,
            open,
            in_flight,
            registry,
            topology,
            shortest_row,
            channel,
        }
    }

    fn ask_for_key(&mut self, fragment: &Fragment) {
        let (target, window, mut answer) =
            (fragment.to.target, fragment.to.window, vec![0; KEY_BYTES]);
        let (server, tag) = (
            self.topology.server(target),
            Tag::Key(key_number(target, split(fragment.offsets[0]).0)),
        );
        // SAFETY: the entry keeps the answer's buffer until both are complete, and no data are sent.
        let messages = unsafe {
            [
                self.channel
                    .receive(server, tag, answer.as_mut_ptr(), KEY_BYTES),
                self.channel.send(server, tag, std::ptr::dangling(), 0),
            ]
        };
        let (key, requests, holds) = (
            Some(KeyRequest {
                window,
                messages,
                answer,
            }),
            Vec::new(),
            Vec::new(),
        );
        self.in_flight.push(InFlight {
            target,
            is_put: false,
            requests,
            key,
            holds,
        });
        self.keys.insert((window, target), None);
    }
}

impl Direct for Rdma {
    fn suits(&mut self, fragment: &Fragment) -> Suits {
        let (to, is_large) = (fragment.to, fragment.bytes() >= LARGE);
        let shortest = if fragment.is_one_row() { 0 } else { LONG_ROW };
        let is_wanted = fragment.update.is_none()
            && (fragment.op == Op::Get || fragment.op == Op::Put && is_large)
            && fragment.plane.row >= self.shortest_row.max(shortest)
            && self.open.contains(&to.window);
        match self.keys.get(&(to.window, to.target)) {
            Some(Some(_)) if is_wanted && is_large => return Suits::Yes,
            Some(Some(_)) if is_wanted => return Suits::IfQuiet,
            None if is_wanted => self.ask_for_key(fragment),
            _ => {}
        }
        Suits::No
    }

    fn writes_have_landed(&mut self, _: &mut Resources, target: Rank) -> bool {
        !self
            .in_flight
            .iter()
            .any(|one| one.is_put && one.target == target)
    }
}

impl Transport for Rdma {
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        if self.in_flight.len() >= IN_FLIGHT {
            return false;
        }
        let (target, plane, is_put) = (fragment.to.target, fragment.plane, fragment.op == Op::Put);
        let (base, key) = self.keys[&(fragment.to.window, target)]
            .as_ref()
            .expect("it suits");
        let (mut end, mut requests) = (self.channel.lock(), Vec::new());
        let endpoint = sure(end.endpoint(self.topology.server(target)));
        for (&local, &at) in fragment.locals.iter().zip(fragment.offsets) {
            for row in 0..plane.rows as isize {
                let local = local.wrapping_add_signed(row * plane.local) as *mut u8;
                let remote =
                    (base + split(at).1 as u64).wrapping_add_signed((row * plane.remote) as i64);
                // SAFETY: the lock gives this thread the worker, and the entry holds the handle.
                requests.push(unsafe {
                    match is_put {
                        true => endpoint.put(local, plane.row, remote, key),
                        false => endpoint.get(local, plane.row, remote, key),
                    }
                });
            }
        }
        // SAFETY: the lock gives this thread the worker.
        requests.extend(is_put.then(|| unsafe { endpoint.flush() }));
        let holds = vec![with.handles.hold(handle)];
        self.in_flight.push(InFlight {
            target,
            is_put,
            requests,
            key: None,
            holds,
        });
        true
    }

    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, handle: Handle) {
        let concerned = self
            .in_flight
            .iter_mut()
            .filter(|one| target.is_none_or(|target| target == one.target));
        concerned.for_each(|one| one.holds.push(with.handles.hold(handle)));
    }

    fn progress(&mut self, with: &mut Resources, _: Goal) {
        if !self.in_flight.is_empty() {
            self.channel.lock().progress(&mut Pool::default());
        }
        self.in_flight.retain_mut(|one| {
            let mut messages = one.key.iter_mut().flat_map(|key| &mut key.messages);
            if !messages.all(|message| self.channel.test(message)) {
                return true;
            }
            let mut end = self.channel.lock();
            if !one
                .requests
                .iter_mut()
                .all(|request| sure(request.is_complete()))
            {
                return true;
            }
            if let Some(KeyRequest { window, answer, .. }) = &one.key {
                let key = unpack_key(&mut end, self.topology.server(one.target), answer);
                self.keys.insert((*window, one.target), key);
            }
            one.holds
                .iter()
                .for_each(|&handle| with.handles.release(handle));
            false
        });
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.in_flight.first().map(|one| one.target)
    }

    fn add_window(&mut self, _: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        self.open.insert(segment.id.window);
        Ok(())
    }

    fn remove_window(&mut self, window: WindowId) {
        let _worker = self.channel.lock();
        self.open.remove(&window);
        self.keys.retain(|&(theirs, _), _| theirs != window);
        self.registry.remove(window);
    }

    fn close(self: Box<Self>) {}
}
