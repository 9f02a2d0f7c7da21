//! One window, and turning a fragment into RMA calls on it. The origin's side is always contiguous
//! and already scaled, and complex numbers travel as pairs of reals, which keeps clear of most bugs.

use super::disjoint::disjoint_runs;
use super::self_test::Abilities;
use super::sure;
use crate::heap::{HeapOffset, Segment, split};
use crate::mpi::Comm;
use crate::transport::fragment::{Fragment, Unpack};
use crate::transport::resources::{Buffer, Resources};
use crate::types::Update;
use crate::watchdog::{Awaited, Watch};
use crate::{Op, Rank, Scale};
use rma_window::raw::{self, Datatype, DerivedType, Local, RawRequest, RawWindow, Remote};
use std::sync::Arc;

/// It is in one passive epoch for all its life.
pub(super) struct Window {
    pub segment: Arc<Segment>,
    raw: RawWindow,
    abilities: Abilities,
    /// The members' ranks, each with its rank in the window, sorted.
    members: Vec<(Rank, i32)>,
}

/// What a fragment needs until it is complete.
#[derive(Default)]
pub(super) struct Started {
    /// Without one, only a flush completes the fragment.
    pub request: Option<RawRequest>,
    pub buffer: Buffer,
    pub unpack: Option<Unpack>,
}

/// The predefined type that carries an operation, its size, and a word that adds nothing to it.
fn carrier(op: Op) -> (Datatype, usize, u64) {
    match op {
        Op::Put | Op::Get => (Datatype::of::<u8>(), 1, 0),
        Op::Accumulate(Scale::I32(_)) => (Datatype::of::<i32>(), 4, 0),
        Op::Accumulate(Scale::I64(_)) => (Datatype::of::<i64>(), 8, 0),
        Op::Accumulate(Scale::F32(_) | Scale::C32(_)) => {
            (Datatype::of::<f32>(), 4, bytemuck::cast([-0.0_f32; 2]))
        }
        Op::Accumulate(Scale::F64(_) | Scale::C64(_)) => {
            (Datatype::of::<f64>(), 8, (-0.0_f64).to_bits())
        }
    }
}

fn displacement(at: HeapOffset) -> mpi::Address {
    split(at).1 as mpi::Address
}

impl Window {
    /// Collective over `ranks`.
    pub fn create(
        comm: Comm,
        ranks: &[Rank],
        segment: Arc<Segment>,
        abilities: Abilities,
    ) -> rma_window::Result<Window> {
        let listed: Vec<i32> = ranks.iter().map(|rank| rank.0 as i32).collect();
        let comm = raw::subset_communicator(&*comm.borrowed(), &listed, 100)?;
        // SAFETY: the window keeps the segment mapped.
        let raw = unsafe {
            RawWindow::create(
                &comm,
                segment.mapping.base() as *mut u8,
                segment.len,
                &Default::default(),
            )
        }?;
        // SAFETY: the window is new, so no epoch is open.
        sure(unsafe { raw.lock_all() });
        let mut members: Vec<_> = ranks.iter().copied().zip(0..).collect();
        members.sort_unstable();
        Ok(Window {
            segment,
            raw,
            abilities,
            members,
        })
    }

    /// Collective.
    pub fn free(self) {
        // SAFETY: the epoch is open, and closing it completes this rank's operations.
        sure(unsafe { self.raw.unlock_all().and_then(|()| self.raw.free()) });
    }

    pub fn flush(&self, target: Rank) {
        let _watch = Watch::begin(Awaited::Answer(target));
        // SAFETY: the epoch is open.
        sure(unsafe { self.raw.flush(self.rank_of(target)) });
    }

    pub fn sync(&self) {
        // SAFETY: the epoch is open.
        sure(unsafe { self.raw.sync() });
    }

    fn rank_of(&self, target: Rank) -> i32 {
        let found = self
            .members
            .binary_search_by_key(&target, |&(rank, _)| rank);
        self.members[found.expect("a member")].1
    }

    /// Gets `bytes` bytes, with a request of their own.
    ///
    /// # Safety
    /// The remote bytes are in the window, and the local ones are valid until the request is complete.
    pub unsafe fn request_get(
        &self,
        into: *mut u8,
        bytes: usize,
        target: Rank,
        at: HeapOffset,
    ) -> RawRequest {
        let (count, byte) = (bytes as i32, Datatype::of::<u8>());
        let remote = Remote::new(self.rank_of(target), displacement(at), count, byte);
        // SAFETY: both sides hold `count` bytes.
        sure(unsafe { self.raw.rget(Local::new(into, count, byte), remote) })
    }

    /// Blocks until the target has answered.
    pub fn update(&self, update: Update, target: Rank, at: HeapOffset) -> i64 {
        let (rank, at) = (self.rank_of(target), displacement(at));
        let op = if update.swap {
            raw::Op::Replace
        } else {
            raw::Op::Sum
        };
        let (mut narrow, mut wide) = ([update.operand as i32, 0], [update.operand, 0]);
        // SAFETY: the route checked the remote bytes, and the local values outlive the flush.
        sure(unsafe {
            match update.bytes {
                4 => self.raw.fetch_and_op(
                    &raw const narrow[0],
                    &raw mut narrow[1],
                    Datatype::of::<i32>(),
                    rank,
                    at,
                    op,
                ),
                _ => self.raw.fetch_and_op(
                    &raw const wide[0],
                    &raw mut wide[1],
                    Datatype::of::<i64>(),
                    rank,
                    at,
                    op,
                ),
            }
        });
        self.flush(target);
        i64::from(narrow[1]) | wide[1]
    }

    /// Starts a transfer.
    ///
    /// # Safety
    /// The fragment's local side, and what this returns, are kept until the transfer is complete.
    pub unsafe fn start(&self, with: &mut Resources, fragment: &Fragment) -> Started {
        let (mut started, mut fragment, (op, plane)) =
            (Started::default(), *fragment, (fragment.op, fragment.plane));
        let (locals, offsets): (Vec<_>, Vec<_>);
        let may_index = plane.rows == 1
            && fragment.offsets.len() > 1
            && match op {
                Op::Accumulate(_) => self.abilities.indexed_sums,
                _ => self.abilities.indexed,
            };
        // The lengths of the runs of pieces that may share a datatype. A get may name a byte twice.
        let mut runs = vec![fragment.offsets.len(); usize::from(may_index && op == Op::Get)];
        if may_index
            && op != Op::Get
            && let Some(found) = disjoint_runs(fragment.offsets, plane.row, op == Op::Put)
        {
            let pieces = found.iter().flatten();
            (locals, offsets) = pieces
                .map(|&index| (fragment.locals[index], fragment.offsets[index]))
                .unzip();
            (fragment.locals, fragment.offsets) = (&locals, &offsets);
            runs = found.iter().map(Vec::len).collect();
        }
        let packed;
        match (op, fragment.dense_local()) {
            (Op::Get, _) => (packed, started.unpack) = fragment.receive_buffer(&mut with.pool),
            (Op::Put, Some(local)) => packed = local as *mut u8,
            _ => {
                started.buffer = with.pool.take(fragment.bytes());
                started.buffer[..fragment.bytes().div_ceil(8)].fill(carrier(op).2);
                packed = started.buffer.as_mut_ptr().cast();
                // SAFETY: the local side is valid, and the buffer has room.
                unsafe { fragment.pack(&with.kernels, op, packed) };
            }
        }
        // SAFETY: `packed` holds the fragment's bytes, and the route checked the remote side.
        unsafe {
            match op == Op::Get && fragment.is_one_row() {
                true => {
                    started.request = Some(self.request_get(
                        packed,
                        plane.row,
                        fragment.to.target,
                        fragment.offsets[0],
                    ))
                }
                false => sure(self.call_for(&fragment, packed, &runs)),
            }
        }
        started
    }

    unsafe fn call_for(
        &self,
        fragment: &Fragment,
        mut packed: *mut u8,
        runs: &[usize],
    ) -> rma_window::Result<()> {
        let (rank, (element, size, _)) = (self.rank_of(fragment.to.target), carrier(fragment.op));
        let (row, rows, stride) = (
            fragment.plane.row,
            fragment.plane.rows,
            fragment.plane.remote as mpi::Address,
        );
        // Moves the next `rows` rows, which lie at `at` in the form of `datatype`, or as one row.
        let mut call = |rows: usize, at: mpi::Address, datatype: Option<&DerivedType>| {
            let count = (rows * row / size) as i32;
            let local = Local::new(packed, count, element);
            let remote = datatype.map_or(Remote::new(rank, at, count, element), |derived| {
                Remote::new(rank, at, 1, derived.datatype())
            });
            packed = packed.wrapping_add(rows * row);
            // SAFETY: both sides hold `count` elements, and the caller keeps the local one.
            unsafe {
                match fragment.op {
                    Op::Put => self.raw.put(local, remote),
                    Op::Get => self.raw.get(local, remote),
                    Op::Accumulate(_) => self.raw.accumulate(local, remote, raw::Op::Sum),
                }
            }
        };
        let mut rest = fragment.offsets;
        if rows > 1 && self.abilities.strided && stride >= row as mpi::Address {
            // SAFETY: MPI is running, and keeps a datatype for as long as an operation needs it.
            let datatype = unsafe { DerivedType::hvector(rows, row / size, stride, element) }?;
            return rest
                .iter()
                .try_for_each(|&at| call(rows, displacement(at), Some(&datatype)));
        }
        for &len in runs {
            let run = rest.split_off(..len).expect("the runs add up");
            for pieces in run.chunks(self.abilities.limits.indexed_blocks) {
                let first = displacement(*pieces.iter().min().expect("no chunk is empty"));
                let offsets: Vec<_> = pieces.iter().map(|&at| displacement(at) - first).collect();
                // SAFETY: as for the vector datatype.
                let indexed =
                    || unsafe { DerivedType::hindexed_block(row / size, &offsets, element) };
                call(
                    pieces.len(),
                    first,
                    (pieces.len() > 1).then(indexed).transpose()?.as_ref(),
                )?;
            }
        }
        rest.iter().try_for_each(|&at| {
            (0..rows as mpi::Address)
                .try_for_each(|index| call(1, displacement(at) + index * stride, None))
        })
    }
}
