//! Cutting operations into parts, and sending each part by message or through a window, in order.

use super::served::{DIRECT_PART, PACKED_PART};
use super::{Network, Part, rma::Scope};
use crate::memory::{PLAIN, Place};
use crate::runtime::{Core, Host};
use crate::shape::{Patch, Plane};
use crate::transfer::{Update, route::Spot};
use crate::{Address, Handle, Op, Result, Segments};

/// On the served route, contiguous puts and gets of this size go through a window, if there is one.
const BULK_FROM: usize = 256 << 10;

/// The size of the parts for a plane. Rows that need no packing can be cut less often.
fn part_bytes(op: Op, plane: &Plane) -> usize {
    if plane.row > PACKED_PART && matches!(op, Op::Put | Op::Get) {
        DIRECT_PART
    } else {
        PACKED_PART
    }
}

/// The starts of planes that travel together.
struct Batch<'a> {
    core: &'a Core,
    op: Op,
    spot: Spot,
    plane: Plane,
    /// The most that fit one part, with the 8 bytes that name each.
    capacity: usize,
    locals: Vec<usize>,
    places: Vec<Place>,
    handle: &'a mut Handle,
}

impl<'a> Batch<'a> {
    fn new(core: &'a Core, op: Op, spot: Spot, plane: Plane, handle: &'a mut Handle) -> Batch<'a> {
        let capacity = PACKED_PART / plane.row.saturating_mul(plane.rows).saturating_add(8);
        Batch {
            core,
            op,
            spot,
            plane,
            capacity,
            locals: Vec::new(),
            places: Vec::new(),
            handle,
        }
    }

    unsafe fn add(&mut self, local: usize, remote: Address) {
        let Batch {
            core,
            op,
            spot,
            plane,
            ..
        } = *self;
        if self.capacity != 0 {
            self.locals.push(local);
            self.places.push(spot.place(remote));
            if self.locals.len() == self.capacity {
                // SAFETY: the contract of the transfer.
                unsafe { self.flush() };
            }
            return;
        }
        let bytes = part_bytes(op, &plane);
        plane.for_each_part(
            bytes,
            if bytes == DIRECT_PART { 1 } else { usize::MAX },
            |plane, here, there| {
                let (locals, places) = (
                    &[local.wrapping_add_signed(here)],
                    &[spot.place(remote.wrapping_add_signed(there))],
                );
                // SAFETY: the contract of the transfer.
                unsafe {
                    core.issue(
                        &Part {
                            op,
                            spot,
                            plane,
                            locals,
                            places,
                        },
                        self.handle,
                    )
                }
            },
        );
    }

    unsafe fn flush(&mut self) {
        if !self.locals.is_empty() {
            let part = Part {
                op: self.op,
                spot: self.spot,
                plane: self.plane,
                locals: &self.locals,
                places: &self.places,
            };
            // SAFETY: the contract of the transfer.
            unsafe { self.core.issue(&part, self.handle) };
            self.locals.clear();
            self.places.clear();
        }
    }
}

impl Core {
    /// # Safety
    /// As for `Runtime::transfer`, and `spot` is the route to the patch.
    #[inline(never)]
    pub unsafe fn patch_by_network(
        &self,
        op: Op,
        local: usize,
        spot: Spot,
        remote: Address,
        patch: &Patch,
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        self.with_handle(handle, |handle| {
            let mut batch = Batch::new(self, op, spot, patch.plane, handle);
            // SAFETY: the caller's contract.
            unsafe {
                patch.for_each_plane(|here, there| {
                    batch.add(
                        local.wrapping_add_signed(here),
                        remote.wrapping_add_signed(there),
                    )
                });
                batch.flush();
            }
            Ok(())
        })
    }

    /// # Safety
    /// As for `Runtime::transfer_segments`, and `spot` is the route to every segment.
    pub unsafe fn segments_by_network(
        &self,
        op: Op,
        spot: Spot,
        segments: Segments,
        handle: &mut Handle,
    ) {
        let mut batch = Batch::new(self, op, spot, Plane::one_row(segments.bytes), handle);
        let run = batch.capacity.max(1);
        for (locals, remotes) in segments.local.chunks(run).zip(segments.remote.chunks(run)) {
            // SAFETY: the caller's contract.
            unsafe {
                if batch.capacity == 0 {
                    batch.add(locals[0], remotes[0]);
                    continue;
                }
                batch.locals.extend(locals);
                batch
                    .places
                    .extend(remotes.iter().map(|&remote| spot.place(remote)));
                batch.flush();
            }
        }
    }

    #[inline(never)]
    pub fn update_by_network(&self, update: Update, spot: Spot, remote: Address) -> Result<i64> {
        let (mut old, place) = (0, spot.place(remote));
        let into = &raw mut old;
        self.with_handle(None, |handle| {
            self.drive(|network| match &mut network.client {
                // SAFETY: `old` outlives the wait for the handle.
                Some(client) => unsafe {
                    client.try_update(
                        &self.host,
                        &mut network.supplies,
                        update,
                        spot.target,
                        place,
                        into,
                        handle,
                    )
                },
                None => {
                    // SAFETY: `old` is live.
                    unsafe { into.write(network.windows.update(update, spot, place)) };
                    true
                }
            });
            Ok(())
        })?;
        Ok(old)
    }

    /// Waits until the part can go: that is the back-pressure.
    unsafe fn issue(&self, part: &Part, handle: &mut Handle) {
        let bulk = part.spot.window.arena != PLAIN
            && part.is_one_row()
            && part.bytes() >= BULK_FROM
            && matches!(part.op, Op::Put | Op::Get);
        if bulk && self.with_network(|network| network.client.is_some()) == Some(true) {
            // A change of path. The way back needs nothing: window operations complete at the target.
            self.fence_messages(part.spot.target);
        }
        // SAFETY: the contract of the transfer.
        self.drive(|network| unsafe { network.try_issue(&self.host, part, bulk, handle) });
    }

    fn fence_messages(&self, target: crate::Rank) {
        let mut goals = None;
        self.drive(
            |Network {
                 client, supplies, ..
             }| {
                let client = client.as_mut().expect("the served route");
                let goals = goals
                    .get_or_insert_with(|| client.begin_fence(&self.host, supplies, Some(target)));
                client.has_reached(&self.host, goals)
            },
        );
    }
}

impl Network {
    unsafe fn try_issue(
        &mut self,
        host: &Host,
        part: &Part,
        bulk: bool,
        handle: &mut Handle,
    ) -> bool {
        if part.may_be_flag() {
            self.windows.advance(
                host,
                &mut self.supplies,
                Scope::WritesTo(part.spot.target),
                true,
            );
        }
        // SAFETY: the contract of the transfer.
        unsafe {
            match &mut self.client {
                Some(client) if !bulk => client.try_issue(host, &mut self.supplies, part, handle),
                _ => self
                    .windows
                    .try_issue(host, &mut self.supplies, part, handle),
            }
        }
    }
}
