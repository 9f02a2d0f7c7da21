//! Vector transfers: many pieces of one size, each at an address of its own.

use super::bounds::{check_local, check_row};
use super::route::Path;
use super::{Operations, staging};
use crate::shape::Plane;
use crate::{Error, Handle, IoVector, Op, Rank, Result};
use std::ops::Range;

/// The pieces of a checked vector transfer, in runs that each take one path.
pub(crate) struct Runs<'a> {
    pub runs: Vec<(Path, IoVector<'a>)>,
    /// Whether any local piece shares a byte with any remote one.
    pub overlap: bool,
}

impl Operations {
    /// # Safety
    /// As for `Runtime::transfer_vectors`.
    pub unsafe fn transfer_vectors(
        &self,
        op: Op,
        target: Rank,
        vectors: &[IoVector],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let Runs { runs, overlap } = self.check_vectors(op, target, vectors)?;
        self.network.progress_now_and_then();
        if !overlap {
            // SAFETY: the runs have been checked, and the caller answers for the local side.
            return unsafe { self.send(op, &runs, handle) };
        }
        // SAFETY: likewise, and the staged runs' local side is a buffer of their size.
        unsafe {
            staging::vectors(&self.memory, op, &runs, |staged| {
                self.send(op, staged, None)
            })
        }
    }

    /// # Safety
    /// The runs have been checked, and their local side is valid and apart from the remote one.
    unsafe fn send(
        &self,
        op: Op,
        runs: &[(Path, IoVector)],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let (memory, mut own) = (&*self.memory, Handle::default());
        let handle = handle.unwrap_or(&mut own);
        let outcome = runs.iter().try_for_each(|&(path, vector)| {
            let (IoVector { local, remote, .. }, plane) = (vector, Plane::one_row(vector.bytes));
            // SAFETY: the local side stays valid until the handle is complete, or until the wait below.
            unsafe {
                match path {
                    Path::Shared { owner } => memory.kernels.apply_each(
                        op,
                        Some(memory.locks(owner)),
                        local,
                        remote,
                        &plane,
                    ),
                    Path::Network(to) => {
                        self.network.transfer_vector(op, to, vector, Some(handle))?
                    }
                }
            }
            Ok(())
        });
        self.wait(own).and(outcome)
    }

    /// Checks every piece, and finds its path.
    pub fn check_vectors<'a>(
        &self,
        op: Op,
        target: Rank,
        vectors: &[IoVector<'a>],
    ) -> Result<Runs<'a>> {
        self.memory.node.check_rank(target)?;
        let (mut runs, mut hulls) = (Vec::new(), [usize::MAX, usize::MAX].map(|start| start..0));
        for &vector in vectors {
            let IoVector {
                bytes,
                local,
                remote,
            } = vector;
            if local.len() != remote.len() {
                let (local, remote) = (local.len(), remote.len());
                return Err(Error::BadShape(format!(
                    "{local} local buffers for {remote} remote addresses"
                )));
            } else if bytes == 0 || local.is_empty() {
                continue;
            }
            check_row(op, bytes)?;
            let [here, there] = [local, remote].map(|starts| self.memory.kernels.bounds(starts));
            check_local(here.0).and(check_local(here.1))?;
            for (hull, (low, high)) in hulls.iter_mut().zip([here, there]) {
                *hull = hull.start.min(low)..hull.end.max(high.saturating_add(bytes));
            }
            let route = |address, bytes| self.route(target, address, bytes, op.is_atomic());
            // Most vectors stay within one allocation, which one check of their span shows.
            if let Ok(path) = route(there.0, (there.1 - there.0).saturating_add(bytes)) {
                runs.push((path, vector));
                continue;
            }
            let run = |range: Range<usize>| IoVector {
                bytes,
                local: &local[range.clone()],
                remote: &remote[range],
            };
            let (mut first, mut path) = (0, route(remote[0], bytes)?);
            for (index, &address) in remote.iter().enumerate() {
                let next = route(address, bytes)?;
                if next != path {
                    runs.push((path, run(first..index)));
                    (first, path) = (index, next);
                }
            }
            runs.push((path, run(first..local.len())));
        }
        let [here, there] = hulls;
        let overlap = meet(&here, &there) && overlaps(&runs, there);
        Ok(Runs { runs, overlap })
    }
}

fn meet(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Whether a local piece shares a byte with a remote one. All remote ones lie within `hull`.
#[cold]
fn overlaps(runs: &[(Path, IoVector)], hull: Range<usize>) -> bool {
    fn pieces(starts: &[usize], bytes: usize) -> impl Iterator<Item = Range<usize>> {
        starts
            .iter()
            .map(move |&start| start..start.saturating_add(bytes))
    }
    let locals = runs
        .iter()
        .flat_map(|(_, run)| pieces(run.local, run.bytes));
    let mut suspects: Vec<_> = locals.filter(|piece| meet(piece, &hull)).collect();
    suspects.sort_unstable_by_key(|piece| piece.start);
    // Each then ends where the furthest of those up to it does.
    for index in 1..suspects.len() {
        suspects[index].end = suspects[index].end.max(suspects[index - 1].end);
    }
    let mut remotes = runs
        .iter()
        .flat_map(|(_, run)| pieces(run.remote, run.bytes));
    remotes.any(|piece| {
        let before = &suspects[..suspects.partition_point(|local| local.start < piece.end)];
        before.last().is_some_and(|local| local.end > piece.start)
    })
}
