//! A checked transfer that can run later, and the copy of its source.

use crate::memory::POISON;
use crate::runtime::Core;
use crate::shape::Patch;
use crate::transfer::{dense_starts, route::Path};
use crate::{Address, Op, Rank, Result, Segments, Shape};

/// Rows of one size.
#[derive(Default)]
struct Rows {
    bytes: usize,
    local: Vec<usize>,
    remote: Vec<Address>,
    /// A write's source, packed. Empty for a get.
    copy: Vec<u8>,
}

pub(super) struct Transfer {
    pub op: Op,
    pub target: Rank,
    pub overlaps_itself: bool,
    pub by_network: bool,
    lists: Vec<Rows>,
}

impl Rows {
    unsafe fn packed(&self) -> Vec<u8> {
        let mut packed = vec![0; self.bytes * self.local.len()];
        for (row, &start) in packed.chunks_exact_mut(self.bytes).zip(&self.local) {
            // SAFETY: the caller keeps the local rows valid.
            unsafe { row.as_mut_ptr().copy_from(start as *const u8, self.bytes) };
        }
        packed
    }
}

impl Transfer {
    /// Fails as `Runtime::transfer` would.
    pub fn strided(
        core: &Core,
        op: Op,
        local: usize,
        target: Rank,
        remote: Address,
        shape: Shape,
    ) -> Result<Transfer> {
        let (mut here, mut there, mut bytes) = (Vec::new(), Vec::new(), 0);
        if let Some(patch) = Patch::simplify(shape, &mut Default::default())? {
            core.check_patch(op, local, target, remote, &patch)?;
            let plane = patch.plane;
            bytes = plane.row;
            patch.for_each_plane(|near, far| {
                for row in 0..plane.rows as isize {
                    here.push(local.wrapping_add_signed(near + row * plane.local));
                    there.push(remote.wrapping_add_signed(far + row * plane.remote));
                }
            });
        }
        let (local, remote) = (&here[..], &there[..]);
        Transfer::listed(
            core,
            op,
            target,
            &[Segments {
                bytes,
                local,
                remote,
            }],
        )
    }

    /// Fails as `Runtime::transfer_segments` would.
    pub fn listed(core: &Core, op: Op, target: Rank, lists: &[Segments]) -> Result<Transfer> {
        let runs = core.plan_lists(op, target, lists)?;
        let lists = lists
            .iter()
            .filter(|list| list.bytes != 0 && !list.local.is_empty());
        let rows = |list: &Segments| Rows {
            bytes: list.bytes,
            local: list.local.into(),
            remote: list.remote.into(),
            copy: Vec::new(),
        };
        Ok(Transfer {
            op,
            target,
            overlaps_itself: runs.iter().any(|run| run.staging.is_some()),
            by_network: runs.iter().any(|run| matches!(run.path, Path::Network(_))),
            lists: lists.map(rows).collect(),
        })
    }

    /// Copies a write's source, or poisons a get's buffer.
    ///
    /// # Safety
    /// The local rows are valid.
    pub unsafe fn copy_or_poison(&mut self) {
        for list in &mut self.lists {
            // SAFETY: the caller's contract.
            unsafe {
                match self.op {
                    Op::Get => (list.local.iter())
                        .for_each(|&start| (start as *mut u8).write_bytes(POISON, list.bytes)),
                    _ => list.copy = list.packed(),
                }
            }
        }
    }

    /// A source in global memory is left out, since other transfers may rightly write there.
    ///
    /// # Safety
    /// The local rows are valid.
    pub unsafe fn source_has_changed(&self, core: &Core) -> bool {
        // SAFETY: the caller's contract, and the slab is not used.
        self.lists.iter().any(|list| unsafe {
            let is_global = |&start: &usize| core.host.directory.find(start).is_some();
            !list.local.iter().any(is_global) && list.packed() != list.copy
        })
    }

    /// About how much memory it holds.
    pub fn footprint(&self) -> usize {
        let each = |list: &Rows| 256 + list.copy.len() + 2 * size_of_val(&list.local[..]);
        self.lists.iter().map(each).sum()
    }

    /// Carries it out, blocking.
    ///
    /// # Safety
    /// As for `Runtime::transfer_segments`, though a write reads only its copy.
    pub unsafe fn run(&self, core: &Core) -> Result<()> {
        self.lists.iter().try_for_each(|list| {
            let Rows {
                bytes,
                remote,
                copy,
                ..
            } = list;
            let copies = dense_starts(copy.as_ptr() as usize, *bytes, copy.len() / bytes);
            let local = if self.op == Op::Get {
                &list.local
            } else {
                &copies
            };
            let segments = Segments {
                bytes: *bytes,
                local,
                remote,
            };
            // SAFETY: the caller's contract.
            unsafe { core.transfer_lists(self.op, self.target, &[segments], None) }
        })
    }
}

impl std::fmt::Display for Transfer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = if self.op == Op::Put {
            "a put"
        } else {
            "an accumulate"
        };
        let bytes: usize = self.lists.iter().map(|list| list.copy.len()).sum();
        let source = self.lists.first().map_or(0, |list| list.local[0]);
        write!(
            out,
            "{kind} of {bytes} bytes from {source:#x} to rank {}",
            self.target
        )
    }
}
