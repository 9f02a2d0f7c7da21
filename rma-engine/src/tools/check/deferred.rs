//! A checked transfer that can run later.

use crate::heap::POISON;
use crate::kernel::dense_starts;
use crate::operations::{Operations, Path, Transfer};
use crate::shape::Strided;
use crate::{Address, IoVector, Op, Rank, Result};
use std::hash::{DefaultHasher, Hasher};

/// An [`IoVector`] that owns its lists.
struct Pieces {
    bytes: usize,
    local: Vec<usize>,
    remote: Vec<Address>,
}

pub(super) struct Deferred {
    pub op: Op,
    pub target: Rank,
    pub overlaps_itself: bool,
    pub by_network: bool,
    vectors: Vec<Pieces>,
}

impl Deferred {
    /// Fails as `Runtime::transfer` would.
    pub fn strided(operations: &Operations, transfer: Transfer) -> Result<Deferred> {
        let (mut local, mut remote, mut bytes) = (Vec::new(), Vec::new(), 0);
        if let Some(strided) = Strided::simplify(transfer.shape, &mut Default::default())? {
            operations.check(transfer, &strided)?;
            let plane = strided.plane;
            bytes = plane.row;
            strided.for_each_plane(|here, there| {
                for row in 0..plane.rows as isize {
                    local.push(transfer.local.wrapping_add_signed(here + row * plane.local));
                    remote.push(
                        transfer
                            .remote
                            .wrapping_add_signed(there + row * plane.remote),
                    );
                }
            });
        }
        let (local, remote) = (&local, &remote);
        Deferred::vectors(
            operations,
            transfer.op,
            transfer.target,
            &[IoVector {
                bytes,
                local,
                remote,
            }],
        )
    }

    /// Fails as `Runtime::transfer_vectors` would.
    pub fn vectors(
        operations: &Operations,
        op: Op,
        target: Rank,
        vectors: &[IoVector],
    ) -> Result<Deferred> {
        let checked = operations.check_vectors(op, target, vectors)?;
        let owned = |&(
            _,
            IoVector {
                bytes,
                local,
                remote,
            },
        ): &_| Pieces {
            bytes,
            local: local.into(),
            remote: remote.into(),
        };
        Ok(Deferred {
            op,
            target,
            overlaps_itself: checked.overlap,
            by_network: checked
                .runs
                .iter()
                .any(|(path, _)| matches!(path, Path::Network(_))),
            vectors: checked.runs.iter().map(owned).collect(),
        })
    }

    /// The start and size of each local piece.
    fn locals(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        let vectors = self.vectors.iter();
        vectors.flat_map(|vector| {
            vector
                .local
                .iter()
                .map(|&start| (start as *mut u8, vector.bytes))
        })
    }

    fn bytes(&self) -> usize {
        self.vectors
            .iter()
            .map(|vector| vector.bytes * vector.local.len())
            .sum()
    }

    /// About how much memory it holds together with a copy of its source.
    pub fn footprint(&self) -> usize {
        let lists = self
            .vectors
            .iter()
            .map(|vector| 256 + 2 * size_of_val(&vector.local[..]));
        self.bytes() + lists.sum::<usize>()
    }

    /// # Safety
    /// The local pieces are writable.
    pub unsafe fn poison(&self) {
        // SAFETY: each piece has that many bytes.
        self.locals()
            .for_each(|(start, bytes)| unsafe { start.write_bytes(POISON, bytes) });
    }

    /// A write's source, packed.
    ///
    /// # Safety
    /// The local pieces are readable.
    pub unsafe fn copy_source(&self) -> Vec<u8> {
        let (mut copy, mut at) = (vec![0_u8; self.bytes()], 0);
        for (start, bytes) in self.locals() {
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
        for (start, bytes) in self.locals() {
            // SAFETY: the segment is not used, and a piece in none is private memory of that size.
            unsafe {
                if operations.memory.directory.find(start as usize).is_none() {
                    hasher.write(std::slice::from_raw_parts(start, bytes));
                }
            }
        }
        hasher.finish()
    }

    /// Carries it out, blocking. A write reads `copy`, if there is one.
    ///
    /// # Safety
    /// As for `Runtime::transfer_vectors`, though a copy stands in for the local pieces.
    pub unsafe fn run(&self, operations: &Operations, copy: Option<&[u8]>) -> Result<()> {
        let (mut next, mut starts) = (copy.map(|copy| copy.as_ptr() as usize), Vec::new());
        for Pieces { bytes, local, .. } in &self.vectors {
            starts.push(next.map(|first| dense_starts(first, *bytes, local.len())));
            next = next.map(|first| first + bytes * local.len());
        }
        let vectors = self.vectors.iter().zip(&starts).map(
            |(
                Pieces {
                    bytes,
                    local,
                    remote,
                },
                starts,
            )| {
                IoVector {
                    bytes: *bytes,
                    local: starts.as_ref().unwrap_or(local),
                    remote,
                }
            },
        );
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
        let (bytes, source) = (
            self.bytes(),
            self.vectors.first().map_or(0, |vector| vector.local[0]),
        );
        write!(
            out,
            "{kind} of {bytes} bytes from {source:#x} to rank {}",
            self.target
        )
    }
}
