//! Turning a part into RMA calls. The origin's side is always contiguous and already scaled, and
//! complex numbers travel as pairs of reals, which keeps clear of most bugs in MPIs.

use super::{Abilities, Signal, Window, Windows, sure};
use crate::memory::{Place, split};
use crate::network::Part;
use crate::network::buffer::{Buffer, Landing, Pool};
use crate::runtime::Host;
use crate::transfer::{Update, route::Spot};
use crate::{Op, Rank, Scale};
use rma_window::raw::{self, Datatype, DerivedType, Local, RawRequest, Remote};

/// The most blocks in one indexed datatype. MPICH 5 over UCX overflows a header at about 450.
const BLOCKS: usize = 256;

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

fn displacement(place: Place) -> mpi::Address {
    split(place).1 as mpi::Address
}

/// MPI forbids a datatype that names a byte twice.
fn are_apart(places: &[Place], row: usize) -> bool {
    let mut sorted = places.to_vec();
    sorted.sort_unstable();
    sorted
        .windows(2)
        .all(|pair| pair[1] - pair[0] >= row as u64)
}

impl Window {
    /// Starts a part. Returns its request if it has one, and the buffers to keep until it is complete.
    ///
    /// # Safety
    /// The part's local side stays valid until then.
    pub(super) unsafe fn start(
        &self,
        host: &Host,
        pool: &mut Pool,
        part: &Part,
        abilities: Abilities,
    ) -> (Option<RawRequest>, Buffer, Option<Landing>) {
        let (mut buffer, mut landing) = (Vec::new(), None);
        let packed = match (part.op, part.dense_local()) {
            (Op::Get, _) => {
                let into;
                (into, landing) = part.landing(pool);
                into
            }
            (Op::Put, Some(local)) => local as *mut u8,
            (op, _) => {
                buffer = pool.take(part.bytes());
                buffer[..part.bytes().div_ceil(8)].fill(carrier(op).2);
                // SAFETY: the caller's contract, and the buffer has room.
                unsafe { part.pack(host, op, buffer.as_mut_ptr().cast()) };
                buffer.as_mut_ptr().cast()
            }
        };
        if part.op == Op::Get && part.is_one_row() {
            let (rank, count, byte) = (
                self.rank_of(part.spot.target),
                part.bytes() as i32,
                Datatype::of::<u8>(),
            );
            let remote = Remote::new(rank, displacement(part.places[0]), count, byte);
            // SAFETY: the caller's contract, and the route checked the remote side.
            return (
                Some(sure(unsafe {
                    self.raw.rget(Local::new(packed, count, byte), remote)
                })),
                buffer,
                landing,
            );
        }
        // SAFETY: as above.
        sure(unsafe { self.issue(part, packed, abilities) });
        (None, buffer, landing)
    }

    unsafe fn issue(
        &self,
        part: &Part,
        mut packed: *mut u8,
        abilities: Abilities,
    ) -> rma_window::Result<()> {
        let (rank, (element, size, _)) = (self.rank_of(part.spot.target), carrier(part.op));
        let (row, rows, stride) = (
            part.plane.row,
            part.plane.rows,
            part.plane.remote as mpi::Address,
        );
        // Moves the next `rows` rows, which lie at `at` in the form of `layout`, or as one row.
        let mut call = |rows: usize, at: mpi::Address, layout: Option<&DerivedType>| {
            let count = (rows * row / size) as i32;
            let local = Local::new(packed, count, element);
            let remote = layout.map_or(Remote::new(rank, at, count, element), |layout| {
                Remote::new(rank, at, 1, layout.datatype())
            });
            packed = packed.wrapping_add(rows * row);
            // SAFETY: the contract of `start`. Both sides hold `count` elements.
            unsafe {
                match part.op {
                    Op::Put => self.raw.put(local, remote),
                    Op::Get => self.raw.get(local, remote),
                    Op::Accumulate(_) => self.raw.accumulate(local, remote, raw::Op::Sum),
                }
            }
        };
        if rows > 1 && abilities.strided && stride >= row as mpi::Address {
            // SAFETY: MPI is running, and keeps a datatype for as long as an operation needs it.
            let layout = unsafe { DerivedType::hvector(rows, row / size, stride, element) }?;
            return part
                .places
                .iter()
                .try_for_each(|&place| call(rows, displacement(place), Some(&layout)));
        }
        let indexed = rows == 1
            && if size == 1 {
                abilities.indexed
            } else {
                abilities.indexed_sums
            };
        for places in part.places.chunks(BLOCKS) {
            if indexed && places.len() > 1 && are_apart(places, row) {
                let first = displacement(*places.iter().min().expect("several"));
                let offsets: Vec<_> = places
                    .iter()
                    .map(|&place| displacement(place) - first)
                    .collect();
                // SAFETY: as above.
                let layout = unsafe { DerivedType::hindexed_block(row / size, &offsets, element) }?;
                call(places.len(), first, Some(&layout))?;
                continue;
            }
            for &place in places {
                (0..rows as mpi::Address)
                    .try_for_each(|index| call(1, displacement(place) + index * stride, None))?;
            }
        }
        Ok(())
    }

    pub(super) fn probe(&self, target: Rank) -> Signal {
        let (mut byte, datatype) = (Box::new(0), Datatype::of::<u8>());
        let (local, remote) = (
            Local::new(&raw mut *byte, 1, datatype),
            Remote::new(self.rank_of(target), 0, 1, datatype),
        );
        // SAFETY: no window is empty, and the signal keeps the byte, whose value nobody reads.
        let request = sure(unsafe { self.raw.rget(local, remote) });
        Signal::Probe {
            request,
            _byte: byte,
        }
    }

    fn fetch_and_op<T: mpi::traits::Equivalence<Out = mpi::datatype::SystemDatatype> + Default>(
        &self,
        operand: T,
        op: raw::Op,
        target: Rank,
        place: Place,
    ) -> T {
        let (rank, mut old) = (self.rank_of(target), T::default());
        // SAFETY: the route checked the place, and both values outlive the flush.
        unsafe {
            sure(self.raw.fetch_and_op(
                &operand,
                &mut old,
                Datatype::of::<T>(),
                rank,
                displacement(place),
                op,
            ));
            sure(self.raw.flush(rank));
        }
        old
    }
}

impl Windows {
    pub(in crate::network) fn update(&self, update: Update, spot: Spot, place: Place) -> i64 {
        let (window, op) = (
            self.window(spot.window),
            if update.swap {
                raw::Op::Replace
            } else {
                raw::Op::Sum
            },
        );
        match update.bytes {
            4 => window
                .fetch_and_op(update.operand as i32, op, spot.target, place)
                .into(),
            _ => window.fetch_and_op(update.operand, op, spot.target, place),
        }
    }
}
