//! Checking each request against the node's live allocations, and then carrying it out.

use super::wire::{self, Action, Request};
use crate::heap::{NodeMemory, WindowId, heap_offset, split};
use crate::kernel::dense_starts;
use crate::shape::Strided;
use crate::transport::fragment::{DIRECT_BYTES, room_in_region};
use crate::transport::resources::{Buffer, Pool};
use crate::{Address, Op};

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

/// The answers to a message's requests, end to end.
#[derive(Default)]
struct Reply {
    buffer: Buffer,
    bytes: usize,
}

impl Reply {
    /// Room for the next answer.
    fn extend(&mut self, pool: &mut Pool, bytes: usize) -> Result<*mut u8, String> {
        let start = self.bytes;
        self.bytes += bytes;
        if self.bytes > DIRECT_BYTES {
            return Err(format!("its reply would have {} bytes", self.bytes));
        } else if start == 0 {
            self.buffer = pool.take(bytes);
        } else if self.buffer.len() * 8 < self.bytes {
            self.buffer.resize(self.bytes.div_ceil(8), 0);
        }
        Ok(self.buffer.as_mut_ptr().cast::<u8>().wrapping_add(start))
    }
}

/// Carries out the requests of a message of `len` bytes, up to the first bad one.
pub fn apply(
    memory: &NodeMemory,
    pool: &mut Pool,
    message: &[u64],
    len: usize,
) -> Result<Outcome, String> {
    let ((envelope, mut rest), mut reply) = (wire::open(message, len)?, Reply::default());
    let (confirm, node) = (envelope.wants_reply, &memory.node);
    // The channel may be handed addresses in a peer's segment.
    memory.drop_stale_registrations();
    while !rest.is_empty() {
        let (request, data) = Request::decode(&mut rest)?;
        let Request {
            action,
            target,
            plane,
            ..
        } = request;
        if node.check_rank(target).is_err() || !node.holds(target) {
            return Err(format!("its target, rank {target}, is not on this host"));
        }
        if request.answer_bytes() != 0 && !confirm {
            return Err("it needs an answer, and wants no reply".into());
        }
        let locks = memory.locks(node.topology.local_rank(target));
        let (bytes, remotes) = (request.bytes(), addresses(memory, &request)?);
        let run = |op, packed: usize| {
            let locals = dense_starts(packed, plane.row * plane.rows, remotes.len());
            // SAFETY: `addresses` checked the remote side, and `packed` holds `bytes` bytes. The origin
            // answers for references to the remote bytes.
            unsafe {
                memory
                    .kernels
                    .apply_each(op, Some(locks), &locals, &remotes, &plane)
            };
        };
        let has_reply_to_itself = rest.is_empty() && reply.bytes == 0;
        match action {
            Action::DirectPut if has_reply_to_itself => {
                let into = remotes[0] as *mut u8;
                return Ok(Outcome::Receive {
                    into,
                    bytes,
                    confirm,
                });
            }
            Action::DirectPut => return Err("a direct put is out of place".into()),
            Action::Update(update) => {
                let old = reply.extend(pool, size_of::<i64>())?.cast::<i64>();
                // SAFETY: as for `run`.
                unsafe { old.write_unaligned(memory.kernels.update(locks, remotes[0], update)) };
            }
            Action::Transfer(Op::Get)
                if has_reply_to_itself
                    && bytes == plane.row
                    && (IN_PLACE_FROM..=room_in_region(request.offsets[0])).contains(&bytes) =>
            {
                let (data, buffer) = (remotes[0] as *const u8, Vec::new());
                return Ok(Outcome::Reply {
                    data,
                    bytes,
                    buffer,
                });
            }
            Action::Transfer(Op::Get) => run(Op::Get, reply.extend(pool, bytes)? as usize),
            Action::Transfer(op) => run(op, data.as_ptr() as usize),
        }
    }
    Ok(match reply.bytes {
        0 => Outcome::done(confirm),
        bytes => Outcome::reply(reply.buffer, bytes),
    })
}

/// Where each plane starts in this process. Maps the segments of groups that this rank is not in.
fn addresses(memory: &NodeMemory, request: &Request) -> Result<Vec<Address>, String> {
    let (target, stride) = (request.target, request.plane.remote);
    let extent = Strided::of(request.plane)
        .extent(|level| level.remote)
        .ok_or_else(|| format!("its stride {stride} overflows"))?;
    let (number, _) = split(request.offsets[0]);
    let segment = memory
        .attach(target, number, WindowId::default())
        .map_err(|error| format!("segment {number} of rank {target} cannot be mapped: {error}"))?;
    let live = |low: u64, len: usize| {
        let (theirs, offset) = split(low.wrapping_add_signed(extent.low as i64));
        theirs == number && segment.room(offset) >= len
    };
    // Most requests stay within one allocation, which one check of their span shows.
    let (low, high) = memory.kernels.bounds(bytemuck::cast_slice(request.offsets));
    if !live(low as u64, (high - low).saturating_add(extent.len))
        && let Some(at) = request.offsets.iter().find(|&&at| !live(at, extent.len))
    {
        return Err(format!(
            "{} bytes at offset {at:#x} are outside every allocation of rank {target}",
            extent.len
        ));
    }
    let origin = segment
        .mapping
        .base()
        .wrapping_sub(heap_offset(number, 0) as usize);
    Ok(request
        .offsets
        .iter()
        .map(|&at| origin.wrapping_add(at as usize))
        .collect())
}
