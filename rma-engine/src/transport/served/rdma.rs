//! Gets and puts that the network carries out with no help from the target.
//!
//! Until the key of a region has come, and if its registration fails, transfers go as messages.

use super::bulk::{Direct, Suits};
use super::keys::{ANSWER_BYTES, Region, Registry, read_answer};
use crate::heap::{Segment, WindowId};
use crate::node::Topology;
use crate::sys::read_only;
use crate::transport::am::{RdmaChannel, Tag};
use crate::transport::fragment::{Fragment, REGION};
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::Resources;
use crate::{Handle, Op, Rank};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Shorter rows of a strided transfer are better packed.
const LONG_ROW: usize = 4 << 10;
/// A put must wait until it has landed, which a message need not. That pays from this size.
const LARGE: usize = 32 << 10;
/// The most unfinished fragments.
const IN_FLIGHT: usize = 128;

/// A fragment or a request for a key.
struct InFlight<C: RdmaChannel> {
    target: Rank,
    purpose: Purpose,
    operations: Vec<C::Pending>,
    holds: Vec<Handle>,
}

enum Purpose {
    Put,
    Get,
    Key {
        window: WindowId,
        region: Region,
        answer: Vec<u8>,
    },
}

struct RegionKey<C: RdmaChannel> {
    /// The region's address at its server.
    address: u64,
    key: C::Key,
}

/// A window's keys. An entry is `None` while its key is on its way, and if there is no key.
type Keys<C> = BTreeMap<Region, Option<RegionKey<C>>>;

pub(super) struct Rdma<C: RdmaChannel> {
    open: BTreeMap<WindowId, Keys<C>>,
    in_flight: Vec<InFlight<C>>,
    registry: Arc<Registry<C>>,
    topology: Arc<Topology>,
    /// Last, so that the keys go before it.
    channel: C,
}

/// The local address and the heap offset of each row.
fn rows<'a>(fragment: &'a Fragment) -> impl Iterator<Item = (usize, u64)> + 'a {
    let plane = fragment.plane;
    let starts = fragment.locals.iter().zip(fragment.offsets);
    starts.flat_map(move |(&local, &at)| {
        (0..plane.rows as isize).map(move |row| {
            let remote = at.wrapping_add_signed((row * plane.remote) as i64);
            (local.wrapping_add_signed(row * plane.local), remote)
        })
    })
}

/// The region that holds all of the fragment, if one does.
fn region_of(fragment: &Fragment) -> Option<Region> {
    let starts = || rows(fragment).map(|(_, at)| at);
    let region = Region::of(fragment.to.target, starts().min()?);
    let end = starts().max()? + fragment.plane.row as u64;
    (end - region.start <= REGION as u64).then_some(region)
}

fn is_put_from_read_only(fragment: &Fragment) -> bool {
    // SAFETY: a fragment that is offered to a transport has valid rows.
    let is_read_only = |&local| unsafe { read_only::needs_copy_to_send(local, fragment.plane.row) };
    fragment.op == Op::Put && fragment.locals.iter().any(is_read_only)
}

impl<C: RdmaChannel> Rdma<C> {
    pub fn new(channel: C, registry: Arc<Registry<C>>, topology: Arc<Topology>) -> Self {
        Rdma {
            open: BTreeMap::new(),
            in_flight: Vec::new(),
            registry,
            topology,
            channel,
        }
    }

    fn ask_for_key(&mut self, window: WindowId, region: Region) {
        let server = self.topology.server(region.target);
        let tag = Tag::Key(region.number());
        let mut answer = vec![0; ANSWER_BYTES];
        // SAFETY: the entry keeps the answer's buffer until both are complete, and no data are sent.
        let operations = unsafe {
            vec![
                self.channel
                    .receive(server, tag, answer.as_mut_ptr(), ANSWER_BYTES),
                self.channel.send(server, tag, std::ptr::dangling(), 0),
            ]
        };
        self.in_flight.push(InFlight {
            target: region.target,
            purpose: Purpose::Key {
                window,
                region,
                answer,
            },
            operations,
            holds: Vec::new(),
        });
    }
}

impl<C: RdmaChannel> Direct for Rdma<C> {
    fn suits(&mut self, fragment: &Fragment) -> Suits {
        let is_large = fragment.bytes() >= LARGE;
        let is_wanted = fragment.update.is_none()
            && (fragment.op == Op::Get || fragment.op == Op::Put && is_large)
            && (fragment.is_one_row() || fragment.plane.row >= LONG_ROW);
        let window = fragment.to.window;
        let keys = self.open.get_mut(&window).filter(|_| is_wanted);
        let Some((keys, region)) = keys.and_then(|keys| Some((keys, region_of(fragment)?))) else {
            return Suits::No;
        };
        match keys.get(&region) {
            Some(Some(_)) if is_put_from_read_only(fragment) => Suits::No,
            Some(Some(_)) if is_large => Suits::Yes,
            Some(Some(_)) => Suits::IfQuiet,
            Some(None) => Suits::No,
            None => {
                keys.insert(region, None);
                self.ask_for_key(window, region);
                Suits::No
            }
        }
    }

    fn writes_have_landed(&mut self, _: &mut Resources, target: Rank) -> bool {
        let is_put_there =
            |entry: &InFlight<C>| matches!(entry.purpose, Purpose::Put) && entry.target == target;
        !self.in_flight.iter().any(is_put_there)
    }
}

impl<C: RdmaChannel> Transport for Rdma<C> {
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        if self.in_flight.len() >= IN_FLIGHT {
            return false;
        }
        let region = region_of(fragment).expect("it suits");
        let keys = &self.open[&fragment.to.window];
        let RegionKey { address, key } = keys[&region].as_ref().expect("it suits");
        let is_put = fragment.op == Op::Put;
        let start_row = |(local, at): (usize, u64)| {
            let (remote, bytes) = (address + (at - region.start), fragment.plane.row);
            // SAFETY: the row lies in the region, and the entry holds the handle.
            unsafe {
                match is_put {
                    true => self.channel.put(key, remote, local as *const u8, bytes),
                    false => self.channel.get(key, remote, local as *mut u8, bytes),
                }
            }
        };
        let mut operations: Vec<_> = rows(fragment).map(start_row).collect();
        operations.extend(is_put.then(|| self.channel.flush(key)));
        self.in_flight.push(InFlight {
            target: region.target,
            purpose: if is_put { Purpose::Put } else { Purpose::Get },
            operations,
            holds: vec![with.handles.hold(handle)],
        });
        true
    }

    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, handle: Handle) {
        for entry in &mut self.in_flight {
            if target.is_none_or(|target| target == entry.target) {
                entry.holds.push(with.handles.hold(handle));
            }
        }
    }

    fn progress(&mut self, with: &mut Resources, _: Goal) {
        self.in_flight.retain_mut(|entry| {
            if !(entry.operations.iter_mut()).all(|operation| self.channel.test(operation)) {
                return true;
            }
            if let Purpose::Key { window, region, answer } = &entry.purpose
                && let Some(keys) = self.open.get_mut(window)
                && let Some((address, packed)) = read_answer(answer)
                // SAFETY: the answer came from that server.
                && let Some(key) = unsafe { self.channel.unpack(self.topology.server(entry.target), packed) }
            {
                keys.insert(*region, Some(RegionKey { address, key }));
            }
            for &handle in &entry.holds {
                with.handles.release(handle);
            }
            false
        });
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.in_flight.first().map(|entry| entry.target)
    }

    fn add_window(&mut self, _: &[Rank], segment: &Arc<Segment>) -> Result<(), String> {
        self.open.insert(segment.id.window, Keys::new());
        Ok(())
    }

    fn remove_window(&mut self, window: WindowId) {
        self.open.remove(&window);
        self.registry.remove(window);
    }

    fn close(self: Box<Self>) {}
}
