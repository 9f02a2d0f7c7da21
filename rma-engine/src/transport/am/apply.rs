//! Checking each request against the node's live allocations, and then carrying it out.

use super::wire::{self, Action, Decoded, Request};
use crate::heap::{NodeMemory, WindowId, heap_offset, split};
use crate::kernel::dense_starts;
use crate::shape::Strided;
use crate::transport::fragment::{DIRECT_BYTES, room_in_region};
use crate::transport::resources::{Buffer, Pool, WORD_BYTES};
use crate::{Address, Op};

/// From this size on, a get of one row is answered straight from global memory.
const IN_PLACE_FROM: usize = 4096;

/// What is left for the server to do once a message's requests have been carried out.
pub enum Outcome {
    /// Nothing, as the origin wants no reply.
    Silent,
    /// Send `bytes` bytes from `data`. They lie in `buffer`, or else in global memory.
    Reply {
        data: *const u8,
        bytes: usize,
        buffer: Buffer,
    },
    /// Receive the payload of a direct put, and then reply if the origin wants that.
    Receive {
        into: *mut u8,
        bytes: usize,
        wants_reply: bool,
    },
}

impl Outcome {
    /// The outcome of a message whose requests have no answers. Its reply, if any, is empty.
    pub fn without_answers(wants_reply: bool) -> Outcome {
        if wants_reply {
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

/// The answers to a message's requests, end to end.
#[derive(Default)]
struct Reply {
    buffer: Buffer,
    bytes: usize,
}

impl Reply {
    /// Adds room for the next answer, and returns its address.
    fn extend(&mut self, pool: &mut Pool, bytes: usize) -> Result<*mut u8, String> {
        let start = self.bytes;
        self.bytes += bytes;
        if self.bytes > DIRECT_BYTES {
            return Err(format!("its reply would have {} bytes", self.bytes));
        }
        if start == 0 {
            self.buffer = pool.take(bytes);
        } else if self.buffer.len() * WORD_BYTES < self.bytes {
            self.buffer.resize(self.bytes.div_ceil(WORD_BYTES), 0);
        }
        Ok(self.buffer.as_mut_ptr().cast::<u8>().wrapping_add(start))
    }
}

/// Carries out the requests of the message in the first `len` bytes of `buffer`. It stops at the first
/// bad request, and returns what is wrong with it.
pub fn apply(
    memory: &NodeMemory,
    pool: &mut Pool,
    buffer: &[u64],
    len: usize,
) -> Result<Outcome, String> {
    let message = wire::read_envelope(buffer, len)?;
    let wants_reply = message.wants_reply;
    let mut rest = message.requests;
    let mut reply = Reply::default();
    let node = &memory.node;
    // The channel may be handed addresses in a peer's segment, whose pages that peer may have replaced.
    memory.drop_stale_registrations();
    while !rest.is_empty() {
        let Decoded { request, data } = Request::decode(&mut rest)?;
        let target = request.target;
        if node.check_rank(target).is_err() || !node.holds(target) {
            return Err(format!("its target, rank {target}, is not on this host"));
        }
        if request.answer_bytes() != 0 && !wants_reply {
            return Err("it needs an answer, and wants no reply".into());
        }
        let locks = memory.locks(node.topology.local_rank(target));
        let plane = request.plane;
        let bytes = request.bytes();
        let remotes = checked_addresses(memory, &request)?;
        // Runs `op` between global memory and the packed data at `packed`.
        let transfer = |op, packed: usize| {
            let locals = dense_starts(packed, plane.row * plane.rows, remotes.len());
            let kernels = &memory.kernels;
            // SAFETY: the remote side has been checked, and `packed` holds `bytes` bytes. The origin is
            // responsible for there being no references to the remote bytes.
            unsafe { kernels.apply_each(op, Some(locks), &locals, &remotes, &plane) };
        };
        // True for the last request, if no earlier request has an answer.
        let has_reply_to_itself = rest.is_empty() && reply.bytes == 0;
        match request.action {
            Action::DirectPut if has_reply_to_itself => {
                return Ok(Outcome::Receive {
                    into: remotes[0] as *mut u8,
                    bytes,
                    wants_reply,
                });
            }
            Action::DirectPut => return Err("a direct put is out of place".into()),
            Action::Update(update) => {
                let old = reply.extend(pool, size_of::<i64>())?.cast::<i64>();
                // SAFETY: as for `transfer`.
                unsafe { old.write_unaligned(memory.kernels.update(locks, remotes[0], update)) };
            }
            Action::Transfer(Op::Get) if has_reply_to_itself && suits_reply_in_place(&request) => {
                return Ok(Outcome::Reply {
                    data: remotes[0] as *const u8,
                    bytes,
                    buffer: Buffer::new(),
                });
            }
            Action::Transfer(Op::Get) => transfer(Op::Get, reply.extend(pool, bytes)? as usize),
            Action::Transfer(op) => transfer(op, data.as_ptr() as usize),
        }
    }
    Ok(match reply.bytes {
        0 => Outcome::without_answers(wants_reply),
        bytes => Outcome::reply(reply.buffer, bytes),
    })
}

/// Whether a get is one long row within one region, which is best sent straight from global memory.
fn suits_reply_in_place(request: &Request) -> bool {
    let bytes = request.bytes();
    let is_one_row = bytes == request.plane.row;
    is_one_row && bytes >= IN_PLACE_FROM && bytes <= room_in_region(request.offsets[0])
}

/// Checks that each plane lies in a live allocation, and returns where each starts in this process.
///
/// The segment may belong to a group that this rank is not in, and is then mapped on first use.
fn checked_addresses(memory: &NodeMemory, request: &Request) -> Result<Vec<Address>, String> {
    let target = request.target;
    let stride = request.plane.remote;
    let extent = Strided::of(request.plane)
        .extent(|level| level.remote)
        .ok_or_else(|| format!("its stride {stride} overflows"))?;
    let (number, _) = split(request.offsets[0]);
    let segment = memory
        .attach(target, number, WindowId::default())
        .map_err(|error| format!("segment {number} of rank {target} cannot be mapped: {error}"))?;
    // Whether one allocation holds `len` bytes from the lowest byte of the plane that starts at `start`.
    let is_allocated = |start: u64, len: usize| {
        let lowest_byte = start.wrapping_add_signed(extent.low as i64);
        let (segment_number, offset) = split(lowest_byte);
        segment_number == number && segment.room(offset) >= len
    };
    // Most requests stay within one allocation, which one check of their whole span shows.
    let (low, high) = memory.kernels.bounds(bytemuck::cast_slice(request.offsets));
    let span = (high - low).saturating_add(extent.len);
    if !is_allocated(low as u64, span) {
        for &at in request.offsets {
            if !is_allocated(at, extent.len) {
                return Err(format!(
                    "{} bytes at offset {at:#x} are outside every allocation of rank {target}",
                    extent.len
                ));
            }
        }
    }
    // Adding this to a heap offset in the segment gives its address.
    let segment_start = heap_offset(number, 0) as usize;
    let shift = segment.mapping.base().wrapping_sub(segment_start);
    let address_of = |&at| shift.wrapping_add(at as usize);
    Ok(request.offsets.iter().map(address_of).collect())
}
