//! Gets and puts that the network carries out with no help from the target.
//!
//! Until the key of a region has come, and if its registration fails, transfers go as messages.

use super::bulk::{Direct, Suits};
use super::keys::{ANSWER_BYTES, Answer, Region, Registry};
use crate::heap::{HeapOffset, Segment, WindowId};
use crate::node::Topology;
use crate::sys::read_only;
use crate::transport::am::{RdmaChannel, Tag};
use crate::transport::fragment::{Fragment, REGION};
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::Resources;
use crate::{Handle, Op, Rank};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A strided transfer goes by RDMA only if its rows have this many bytes. Shorter rows are better packed.
const LONG_ROW: usize = 4 << 10;
/// A put by RDMA is complete only once it has landed, and a put by message is complete sooner. From
/// this size on RDMA is faster all the same, and is also worth a fence of the earlier messages.
const LARGE_FRAGMENT: usize = 32 << 10;
/// The most unfinished fragments and requests for keys.
const MOST_IN_FLIGHT: usize = 128;

/// An unfinished fragment or request for a key.
struct InFlight<C: RdmaChannel> {
    target: Rank,
    purpose: Purpose,
    operations: Vec<C::Pending>,
    /// The handles to release once all the operations are complete.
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
    /// The keys of each open window.
    open: BTreeMap<WindowId, Keys<C>>,
    in_flight: Vec<InFlight<C>>,
    registry: Arc<Registry<C>>,
    topology: Arc<Topology>,
    /// It is the last field, so that it is dropped after the keys.
    channel: C,
}

/// Where a row starts on each side.
struct RowStart {
    local: usize,
    remote: HeapOffset,
}

/// The rows of all the fragment's planes.
fn rows<'a>(fragment: &'a Fragment) -> impl Iterator<Item = RowStart> + 'a {
    let plane = fragment.plane;
    let plane_starts = fragment.locals.iter().zip(fragment.offsets);
    plane_starts.flat_map(move |(&local, &remote)| {
        (0..plane.rows as isize).map(move |row| RowStart {
            local: local.wrapping_add_signed(row * plane.local),
            remote: remote.wrapping_add_signed((row * plane.remote) as i64),
        })
    })
}

/// The region that holds the whole fragment, if there is such a region.
fn region_of(fragment: &Fragment) -> Option<Region> {
    let starts = || rows(fragment).map(|row| row.remote);
    let region = Region::of(fragment.to.target, starts().min()?);
    let end = starts().max()? + fragment.plane.row as u64;
    (end - region.start <= REGION as u64).then_some(region)
}

/// A network card cannot send from read-only memory, so such a put goes as a message.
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
        let is_large = fragment.bytes() >= LARGE_FRAGMENT;
        let kind_suits = match fragment.op {
            Op::Get => fragment.update.is_none(),
            Op::Put => is_large,
            Op::Accumulate(_) => false,
        };
        let rows_suit = fragment.is_one_row() || fragment.plane.row >= LONG_ROW;
        if !kind_suits || !rows_suit {
            return Suits::No;
        }
        let window = fragment.to.window;
        let Some(keys) = self.open.get_mut(&window) else {
            return Suits::No;
        };
        let Some(region) = region_of(fragment) else {
            return Suits::No;
        };
        let Some(key) = keys.get(&region) else {
            // This is the first use of the region.
            keys.insert(region, None);
            self.ask_for_key(window, region);
            return Suits::No;
        };
        if key.is_none() || is_put_from_read_only(fragment) {
            Suits::No
        } else if is_large {
            Suits::Yes
        } else {
            Suits::IfQuiet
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
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        if self.in_flight.len() >= MOST_IN_FLIGHT {
            return false;
        }
        let region = region_of(fragment).expect("it suits");
        let keys = &self.open[&fragment.to.window];
        let RegionKey { address, key } = keys[&region].as_ref().expect("it suits");
        let is_put = fragment.op == Op::Put;
        let start_row = |row: RowStart| {
            let remote = address + (row.remote - region.start);
            let bytes = fragment.plane.row;
            // SAFETY: the row lies in the region, and the entry holds the handle.
            unsafe {
                if is_put {
                    self.channel.put(key, remote, row.local as *const u8, bytes)
                } else {
                    self.channel.get(key, remote, row.local as *mut u8, bytes)
                }
            }
        };
        let mut operations: Vec<_> = rows(fragment).map(start_row).collect();
        if is_put {
            // Only a flush shows that the rows have landed.
            operations.push(self.channel.flush(key));
        }
        self.in_flight.push(InFlight {
            target: region.target,
            purpose: if is_put { Purpose::Put } else { Purpose::Get },
            operations,
            holds: vec![resources.handles.hold(handle)],
        });
        true
    }

    fn fence(&mut self, resources: &mut Resources, target: Option<Rank>, handle: Handle) {
        for entry in &mut self.in_flight {
            if target.is_none_or(|target| target == entry.target) {
                entry.holds.push(resources.handles.hold(handle));
            }
        }
    }

    fn progress(&mut self, resources: &mut Resources, _: Goal) {
        self.in_flight.retain_mut(|entry| {
            let mut operations = entry.operations.iter_mut();
            if !operations.all(|operation| self.channel.test(operation)) {
                return true;
            }
            // A key is of use only if its window is still open.
            if let Purpose::Key {
                window,
                region,
                answer,
            } = &entry.purpose
                && let Some(keys) = self.open.get_mut(window)
                && let Some(Answer {
                    address,
                    packed_key,
                }) = Answer::read(answer)
            {
                let server = self.topology.server(entry.target);
                // SAFETY: the answer came from that server.
                if let Some(key) = unsafe { self.channel.unpack(server, packed_key) } {
                    keys.insert(*region, Some(RegionKey { address, key }));
                }
            }
            for &handle in &entry.holds {
                resources.handles.release(handle);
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
