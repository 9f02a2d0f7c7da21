//! Turning a fragment of a put, a get or an accumulate into RMA calls on a window.
//!
//! The origin's side is always contiguous and already scaled, and complex numbers travel as pairs of
//! reals. That avoids most of the bugs in MPI libraries.

use super::disjoint::disjoint_runs;
use super::or_abort;
use super::window::{Window, displacement};
use crate::transport::fragment::{Fragment, Unpack};
use crate::transport::resources::{Buffer, Resources, WORD_BYTES};
use crate::{Op, Scale};
use rma_window::raw::{self, Datatype, DerivedType, Local, RawRequest, Remote};

/// What a fragment needs until it is complete.
#[derive(Default)]
pub(super) struct Started {
    /// Without a request, only a flush completes the fragment.
    pub request: Option<RawRequest>,
    /// Holds the packed data of a write. It is empty if the data are used in place.
    pub buffer: Buffer,
    pub unpack: Option<Unpack>,
}

/// The predefined type whose values carry an operation's data.
struct Element {
    datatype: Datatype,
    bytes: usize,
}

impl Element {
    fn of(op: Op) -> Element {
        let element = |datatype, bytes| Element { datatype, bytes };
        match op {
            Op::Put | Op::Get => element(Datatype::of::<u8>(), size_of::<u8>()),
            Op::Accumulate(scale) => match scale {
                Scale::I32(_) => element(Datatype::of::<i32>(), size_of::<i32>()),
                Scale::I64(_) => element(Datatype::of::<i64>(), size_of::<i64>()),
                Scale::F32(_) | Scale::C32(_) => element(Datatype::of::<f32>(), size_of::<f32>()),
                Scale::F64(_) | Scale::C64(_) => element(Datatype::of::<f64>(), size_of::<f64>()),
            },
        }
    }
}

/// A word of elements to which any value can be added without changing that value.
/// For floats that is -0.0, since 0.0 + -0.0 loses the sign.
fn neutral_word(op: Op) -> u64 {
    match op {
        Op::Put | Op::Get | Op::Accumulate(Scale::I32(_) | Scale::I64(_)) => 0,
        Op::Accumulate(Scale::F32(_) | Scale::C32(_)) => bytemuck::cast([-0.0_f32; 2]),
        Op::Accumulate(Scale::F64(_) | Scale::C64(_)) => (-0.0_f64).to_bits(),
    }
}

impl Window {
    /// Starts a transfer.
    ///
    /// # Safety
    /// The fragment's local side, and what this returns, are kept until the transfer is complete.
    pub unsafe fn start(&self, resources: &mut Resources, fragment: &Fragment) -> Started {
        // The lengths of the runs of pieces that may share an indexed datatype.
        let mut runs = Vec::new();
        if self.may_index(fragment) {
            let is_put = fragment.op == Op::Put;
            if fragment.op == Op::Get {
                // A get may name a byte twice, so all its pieces form one run.
                runs = vec![fragment.offsets.len()];
            } else if let Some(found) = disjoint_runs(fragment.offsets, fragment.plane.row, is_put)
            {
                let mut locals = Vec::new();
                let mut offsets = Vec::new();
                for run in &found {
                    locals.extend(run.iter().map(|&index| fragment.locals[index]));
                    offsets.extend(run.iter().map(|&index| fragment.offsets[index]));
                }
                runs = found.iter().map(Vec::len).collect();
                let sorted = Fragment {
                    locals: &locals,
                    offsets: &offsets,
                    ..*fragment
                };
                // SAFETY: the sorted fragment's pieces are among the fragment's.
                return unsafe { self.start_in_runs(resources, &sorted, &runs) };
            }
        }
        // SAFETY: the fragment is passed on under the same contract.
        unsafe { self.start_in_runs(resources, fragment, &runs) }
    }

    /// Whether the fragment is several pieces of one row, which this MPI can take as an indexed datatype.
    fn may_index(&self, fragment: &Fragment) -> bool {
        let is_supported = match fragment.op {
            Op::Accumulate(_) => self.abilities.indexed_sums,
            Op::Put | Op::Get => self.abilities.indexed,
        };
        is_supported && fragment.plane.rows == 1 && fragment.offsets.len() > 1
    }

    /// Makes the local side contiguous, and starts the transfer.
    ///
    /// # Safety
    /// As for [`start`](Self::start).
    unsafe fn start_in_runs(
        &self,
        resources: &mut Resources,
        fragment: &Fragment,
        runs: &[usize],
    ) -> Started {
        let op = fragment.op;
        let mut started = Started::default();
        let packed = if op == Op::Get {
            let receive_buffer = fragment.receive_buffer(&mut resources.pool);
            started.unpack = receive_buffer.unpack;
            receive_buffer.address
        } else if op == Op::Put
            && let Some(local) = fragment.dense_local()
        {
            local as *mut u8
        } else {
            // An accumulate is scaled by accumulating it into a neutral buffer.
            started.buffer = resources.pool.take(fragment.bytes());
            started.buffer[..fragment.bytes().div_ceil(WORD_BYTES)].fill(neutral_word(op));
            let packed = started.buffer.as_mut_ptr().cast();
            // SAFETY: the local side is valid, and the buffer has room.
            unsafe { fragment.pack(&resources.kernels, op, packed) };
            packed
        };
        if op == Op::Get && fragment.is_one_row() {
            let target = fragment.to.target;
            let at = fragment.offsets[0];
            // SAFETY: `packed` has room for the row, and the route checked the remote side.
            started.request =
                Some(unsafe { self.request_get(packed, fragment.plane.row, target, at) });
        } else {
            // SAFETY: `packed` holds the fragment's bytes, and the route checked the remote side.
            or_abort(unsafe { self.make_calls(fragment, packed, runs) });
        }
        started
    }

    /// Makes the RMA calls for a fragment whose local side lies contiguous at `packed`.
    ///
    /// `runs` has the lengths of the runs of pieces that may share an indexed datatype. It is empty if
    /// no such datatype may be used.
    ///
    /// # Safety
    /// The remote side is in the window, and the bytes at `packed` are kept until the next flush.
    unsafe fn make_calls(
        &self,
        fragment: &Fragment,
        mut packed: *mut u8,
        runs: &[usize],
    ) -> rma_window::Result<()> {
        let rank = self.rank_of(fragment.to.target);
        let element = Element::of(fragment.op);
        let row = fragment.plane.row;
        let row_elements = row / element.bytes;
        let rows = fragment.plane.rows;
        let stride = fragment.plane.remote as mpi::Address;
        // Moves the next `rows` rows of `packed`. At the target they start at `at`, and lie as `layout`
        // says, or else end to end.
        let mut call = |rows: usize, at: mpi::Address, layout: Option<&DerivedType>| {
            let count = (rows * row / element.bytes) as i32;
            let local = Local::new(packed, count, element.datatype);
            let remote = match layout {
                Some(derived) => Remote::new(rank, at, 1, derived.datatype()),
                None => Remote::new(rank, at, count, element.datatype),
            };
            packed = packed.wrapping_add(rows * row);
            // SAFETY: both sides hold `count` elements, and the caller keeps the local side.
            unsafe {
                match fragment.op {
                    Op::Put => self.raw.put(local, remote),
                    Op::Get => self.raw.get(local, remote),
                    Op::Accumulate(_) => self.raw.accumulate(local, remote, raw::Op::Sum),
                }
            }
        };

        // Planes whose rows ascend without overlapping take one call each, with a vector datatype.
        if rows > 1 && self.abilities.strided && stride >= row as mpi::Address {
            // SAFETY: MPI is running, and keeps a datatype for as long as an operation needs it.
            let layout =
                unsafe { DerivedType::hvector(rows, row_elements, stride, element.datatype) }?;
            for &at in fragment.offsets {
                call(rows, displacement(at), Some(&layout))?;
            }
            return Ok(());
        }

        // Runs of pieces take as few calls as this MPI's limit on an indexed datatype allows.
        let mut rest = fragment.offsets;
        for &len in runs {
            let run = rest.split_off(..len).expect("the runs add up");
            for pieces in run.chunks(self.abilities.limits.indexed_blocks) {
                let lowest = displacement(*pieces.iter().min().expect("no chunk is empty"));
                if pieces.len() == 1 {
                    call(1, lowest, None)?;
                    continue;
                }
                let offsets: Vec<_> = pieces.iter().map(|&at| displacement(at) - lowest).collect();
                // SAFETY: as for the vector datatype.
                let layout = unsafe {
                    DerivedType::hindexed_block(row_elements, &offsets, element.datatype)
                }?;
                call(pieces.len(), lowest, Some(&layout))?;
            }
        }

        // All else takes one call for each row.
        for &at in rest {
            for index in 0..rows as mpi::Address {
                call(1, displacement(at) + index * stride, None)?;
            }
        }
        Ok(())
    }
}
