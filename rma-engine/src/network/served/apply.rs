//! Checking one request against the host's live allocations, and then carrying it out.

use super::wire::{Action, Request};
use crate::memory::{WindowKey, slab::Slab, split};
use crate::network::buffer::{Buffer, Pool};
use crate::runtime::Host;
use crate::shape::Patch;
use crate::transfer::dense_starts;
use crate::{Address, Op};
use std::sync::Arc;

/// From this size on, a get of one row is answered straight from global memory.
const IN_PLACE_FROM: usize = 4096;

/// What is left for the server to do.
pub enum Outcome {
    Silent,
    /// `buffer` holds the data, unless they are in global memory.
    Reply {
        data: *const u8,
        bytes: usize,
        buffer: Buffer,
    },
    Receive {
        into: *mut u8,
        bytes: usize,
        confirm: bool,
    },
}

impl Outcome {
    pub fn done(confirm: bool) -> Outcome {
        if confirm {
            Outcome::reply(Vec::new(), 0)
        } else {
            Outcome::Silent
        }
    }

    fn reply(buffer: Buffer, bytes: usize) -> Outcome {
        Outcome::Reply {
            data: buffer.as_ptr().cast(),
            bytes,
            buffer,
        }
    }
}

pub fn apply(host: &Host, pool: &mut Pool, message: &[u64], len: usize) -> Result<Outcome, String> {
    let request = Request::decode(message, len)?;
    let Request {
        action,
        confirm,
        target,
        plane,
        ..
    } = request;
    if host.check_rank(target).is_err() || !host.is_near(target) {
        return Err(format!("its target, rank {target}, is not on this host"));
    }
    let (seat, bytes, remotes) = (
        host.topology.seat(target),
        request.bytes(),
        addresses(host, &request)?,
    );
    let run = |op, packed: usize| {
        let locals = dense_starts(packed, plane.row * plane.rows, remotes.len());
        // SAFETY: `addresses` checked the remote side, and `packed` holds `bytes` bytes. The origin
        // answers for references to the remote bytes.
        unsafe { host.apply_each(op, Some(seat), &locals, &remotes, &plane) };
    };
    Ok(match action {
        Action::Confirm => Outcome::done(true),
        Action::DirectPut => Outcome::Receive {
            into: remotes[0] as *mut u8,
            bytes,
            confirm,
        },
        Action::Update(update) => {
            let mut buffer = pool.take(size_of::<i64>());
            // SAFETY: as for `run`.
            buffer[0] = unsafe { host.update(seat, remotes[0], update) } as u64;
            Outcome::reply(buffer, size_of::<i64>())
        }
        Action::Transfer(Op::Get) if bytes == plane.row && bytes >= IN_PLACE_FROM => {
            Outcome::Reply {
                data: remotes[0] as *const u8,
                bytes,
                buffer: Vec::new(),
            }
        }
        Action::Transfer(Op::Get) => {
            let mut buffer = pool.take(bytes);
            run(Op::Get, buffer.as_mut_ptr() as usize);
            Outcome::reply(buffer, bytes)
        }
        Action::Transfer(op) => {
            run(op, message.as_ptr() as usize + request.data_offset());
            Outcome::done(confirm)
        }
    })
}

/// Where each plane starts in this process. Maps the slabs of groups that this rank is not in.
fn addresses(host: &Host, request: &Request) -> Result<Vec<Address>, String> {
    if request.places.is_empty() {
        return Ok(Vec::new());
    }
    let (target, stride) = (request.target, request.plane.remote);
    let extent = Patch::of(request.plane)
        .extent(|level| level.remote)
        .ok_or_else(|| format!("its stride {stride} overflows"))?;
    let (number, _) = split(request.places[0]);
    let slab: Arc<Slab> = (host.directory.attach(
        &host.control,
        host.identity(target, number, WindowKey::default()),
    ))
    .map_err(|error| format!("slab {number} of rank {target} cannot be mapped: {error}"))?;
    let live = |low: u64, len: usize| {
        let (slab_number, offset) = split(low.wrapping_add_signed(extent.low as i64));
        slab_number == number && slab.room(offset) >= len
    };
    // Most requests stay within one allocation, which one check of their span shows.
    let (low, high) = host.kernels.bounds(bytemuck::cast_slice(request.places));
    if !live(low as u64, (high - low).saturating_add(extent.len))
        && let Some(place) = request
            .places
            .iter()
            .find(|&&place| !live(place, extent.len))
    {
        return Err(format!(
            "{} bytes at place {place:#x} are outside every allocation of rank {target}",
            extent.len
        ));
    }
    let origin = slab
        .mapping
        .base()
        .wrapping_sub(crate::memory::place(number, 0) as usize);
    Ok(request
        .places
        .iter()
        .map(|&place| origin.wrapping_add(place as usize))
        .collect())
}
