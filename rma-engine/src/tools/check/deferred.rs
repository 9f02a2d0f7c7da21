//! A checked transfer that can run later.

use crate::heap::POISON;
use crate::kernel::dense_starts;
use crate::operations::{Operations, Path, Run, Transfer};
use crate::shape::Strided;
use crate::{Address, IoVector, Op, Rank, Result};
use std::hash::{DefaultHasher, Hasher};

/// An [`IoVector`] that owns its lists.
struct Pieces {
    bytes: usize,
    local: Vec<usize>,
    remote: Vec<Address>,
}

/// One piece of the local side.
struct LocalPiece {
    start: *mut u8,
    bytes: usize,
}

/// About how much memory is needed to keep track of one vector, apart from its lists.
const VECTOR_OVERHEAD: usize = 256;

/// A transfer of any shape, as vectors.
pub(super) struct Deferred {
    pub op: Op,
    pub target: Rank,
    /// Whether a local piece shares a byte with a remote piece.
    pub overlaps_itself: bool,
    /// Whether any piece goes through the network.
    pub by_network: bool,
    vectors: Vec<Pieces>,
}

impl Deferred {
    /// Fails as `Runtime::transfer` would.
    pub fn strided(operations: &Operations, transfer: Transfer) -> Result<Deferred> {
        // Each row becomes one piece of a vector.
        let mut local = Vec::new();
        let mut remote = Vec::new();
        let mut bytes = 0;
        if let Some(strided) = Strided::simplify(transfer.shape, &mut Default::default())? {
            operations.check(transfer, &strided)?;
            let plane = strided.plane;
            bytes = plane.row;
            strided.for_each_plane(|plane_local, plane_remote| {
                for row in 0..plane.rows as isize {
                    let local_offset = plane_local + row * plane.local;
                    let remote_offset = plane_remote + row * plane.remote;
                    local.push(transfer.local.wrapping_add_signed(local_offset));
                    remote.push(transfer.remote.wrapping_add_signed(remote_offset));
                }
            });
        }
        let vector = IoVector {
            bytes,
            local: &local,
            remote: &remote,
        };
        Deferred::vectors(operations, transfer.op, transfer.target, &[vector])
    }

    /// Fails as `Runtime::transfer_vectors` would.
    pub fn vectors(
        operations: &Operations,
        op: Op,
        target: Rank,
        vectors: &[IoVector],
    ) -> Result<Deferred> {
        let checked = operations.check_vectors(op, target, vectors)?;
        let owned = |Run { vector, .. }: &Run| Pieces {
            bytes: vector.bytes,
            local: vector.local.into(),
            remote: vector.remote.into(),
        };
        Ok(Deferred {
            op,
            target,
            overlaps_itself: checked.overlap,
            by_network: checked
                .runs
                .iter()
                .any(|run| matches!(run.path, Path::Network(_))),
            vectors: checked.runs.iter().map(owned).collect(),
        })
    }

    fn locals(&self) -> impl Iterator<Item = LocalPiece> {
        let vectors = self.vectors.iter();
        vectors.flat_map(|vector| {
            vector.local.iter().map(|&start| LocalPiece {
                start: start as *mut u8,
                bytes: vector.bytes,
            })
        })
    }

    fn bytes(&self) -> usize {
        self.vectors
            .iter()
            .map(|vector| vector.bytes * vector.local.len())
            .sum()
    }

    /// About how much memory the transfer takes, together with a copy of its source.
    pub fn footprint(&self) -> usize {
        let lists = self
            .vectors
            .iter()
            .map(|vector| VECTOR_OVERHEAD + 2 * size_of_val(&vector.local[..]));
        self.bytes() + lists.sum::<usize>()
    }

    /// # Safety
    /// The local pieces are writable.
    pub unsafe fn poison(&self) {
        for LocalPiece { start, bytes } in self.locals() {
            // SAFETY: the piece has that many bytes.
            unsafe { start.write_bytes(POISON, bytes) };
        }
    }

    /// A write's source, packed.
    ///
    /// # Safety
    /// The local pieces are readable.
    pub unsafe fn copy_source(&self) -> Vec<u8> {
        let mut copy = vec![0_u8; self.bytes()];
        let mut at = 0;
        for LocalPiece { start, bytes } in self.locals() {
            // SAFETY: the piece has that many bytes, and so has the slice.
            unsafe { copy[at..at + bytes].as_mut_ptr().copy_from(start, bytes) };
            at += bytes;
        }
        copy
    }

    /// A hash of a write's source. Pieces in global memory are left out, since other transfers may
    /// rightly write there.
    ///
    /// # Safety
    /// The local pieces are readable, and no other thread writes them.
    pub unsafe fn hash_source(&self, operations: &Operations) -> u64 {
        let mut hasher = DefaultHasher::new();
        for LocalPiece { start, bytes } in self.locals() {
            // SAFETY: a segment that is found is not used. A piece outside all segments is private memory.
            unsafe {
                if operations.memory.directory.find(start as usize).is_none() {
                    hasher.write(std::slice::from_raw_parts(start, bytes));
                }
            }
        }
        hasher.finish()
    }

    /// Carries out the transfer, and waits for it. A write reads `copy`, if there is one.
    ///
    /// # Safety
    /// As for `Runtime::transfer_vectors`, though a copy stands in for the local pieces.
    pub unsafe fn run(&self, operations: &Operations, copy: Option<&[u8]>) -> Result<()> {
        // For each vector, the addresses of its pieces in the copy. This stays empty if there is no copy.
        let mut starts_in_copy = Vec::new();
        if let Some(copy) = copy {
            let mut next = copy.as_ptr() as usize;
            for Pieces { bytes, local, .. } in &self.vectors {
                starts_in_copy.push(dense_starts(next, *bytes, local.len()));
                next += bytes * local.len();
            }
        }
        let vectors = self
            .vectors
            .iter()
            .enumerate()
            .map(|(index, pieces)| IoVector {
                bytes: pieces.bytes,
                local: starts_in_copy.get(index).unwrap_or(&pieces.local),
                remote: &pieces.remote,
            });
        // SAFETY: the local side is the caller's, or lies in the copy, which a write only reads.
        unsafe {
            operations.transfer_vectors(self.op, self.target, &vectors.collect::<Vec<_>>(), None)
        }
    }
}

impl std::fmt::Display for Deferred {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = if self.op == Op::Put {
            "a put"
        } else {
            "an accumulate"
        };
        let bytes = self.bytes();
        let source = self.vectors.first().map_or(0, |vector| vector.local[0]);
        write!(
            out,
            "{kind} of {bytes} bytes from {source:#x} to rank {}",
            self.target
        )
    }
}
