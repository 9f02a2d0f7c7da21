//! Vector transfers: many pieces of one size, each at an address of its own.

use super::bounds::{check_local, check_row};
use super::route::{Path, Run};
use super::{Operations, staging};
use crate::shape::Plane;
use crate::{Error, Handle, IoVector, Op, Rank, Result};
use std::ops::Range;

/// The pieces of a checked vector transfer, in runs that each take one path.
pub(crate) struct Runs<'a> {
    pub runs: Vec<Run<'a>>,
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
    unsafe fn send(&self, op: Op, runs: &[Run], handle: Option<&mut Handle>) -> Result<()> {
        let memory = &*self.memory;
        // A blocking transfer collects its operations in a handle of its own, and waits for that handle below.
        let mut own = Handle::default();
        let handle = handle.unwrap_or(&mut own);
        let outcome = runs.iter().try_for_each(|&Run { path, vector }| {
            let IoVector { local, remote, .. } = vector;
            let plane = Plane::one_row(vector.bytes);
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
        // Even after a failure, the runs that were issued must finish with the local side.
        self.wait(own)?;
        outcome
    }

    /// Checks every piece, and finds its path.
    pub fn check_vectors<'a>(
        &self,
        op: Op,
        target: Rank,
        vectors: &[IoVector<'a>],
    ) -> Result<Runs<'a>> {
        self.memory.node.check_rank(target)?;
        let mut runs = Vec::new();
        let mut local_hull = EMPTY_HULL;
        let mut remote_hull = EMPTY_HULL;
        for &vector in vectors {
            let IoVector {
                bytes,
                local,
                remote,
            } = vector;
            if local.len() != remote.len() {
                return Err(Error::BadShape(format!(
                    "{} local buffers for {} remote addresses",
                    local.len(),
                    remote.len()
                )));
            } else if bytes == 0 || local.is_empty() {
                continue;
            }
            check_row(op, bytes)?;
            let (lowest_local, highest_local) = self.memory.kernels.bounds(local);
            let (lowest_remote, highest_remote) = self.memory.kernels.bounds(remote);
            check_local(lowest_local)?;
            check_local(highest_local)?;
            widen(
                &mut local_hull,
                lowest_local..highest_local.saturating_add(bytes),
            );
            widen(
                &mut remote_hull,
                lowest_remote..highest_remote.saturating_add(bytes),
            );

            // Most vectors stay within one allocation, which one check of their span shows.
            let span = (highest_remote - lowest_remote).saturating_add(bytes);
            match self.route(target, lowest_remote, span, op.is_atomic()) {
                Ok(path) => runs.push(Run { path, vector }),
                Err(_) => self.split_into_runs(op, target, vector, &mut runs)?,
            }
        }
        let overlap = intersect(&local_hull, &remote_hull) && overlaps(&runs, remote_hull);
        Ok(Runs { runs, overlap })
    }

    /// Checks the pieces of `vector` one by one, and starts a new run wherever the path changes.
    fn split_into_runs<'a>(
        &self,
        op: Op,
        target: Rank,
        vector: IoVector<'a>,
        runs: &mut Vec<Run<'a>>,
    ) -> Result<()> {
        let IoVector {
            bytes,
            local,
            remote,
        } = vector;
        let route = |address| self.route(target, address, bytes, op.is_atomic());
        let run = |path, pieces: Range<usize>| Run {
            path,
            vector: IoVector {
                bytes,
                local: &local[pieces.clone()],
                remote: &remote[pieces],
            },
        };
        let mut first = 0;
        let mut path = route(remote[0])?;
        for (index, &address) in remote.iter().enumerate() {
            let next_path = route(address)?;
            if next_path != path {
                runs.push(run(path, first..index));
                first = index;
                path = next_path;
            }
        }
        runs.push(run(path, first..local.len()));
        Ok(())
    }
}

/// A hull is the smallest range that holds some pieces. This is the hull of no pieces.
#[allow(clippy::reversed_empty_ranges)]
const EMPTY_HULL: Range<usize> = usize::MAX..0;

fn widen(hull: &mut Range<usize>, pieces: Range<usize>) {
    hull.start = hull.start.min(pieces.start);
    hull.end = hull.end.max(pieces.end);
}

fn intersect(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Whether a local piece shares a byte with a remote piece. All remote pieces lie within `hull`.
#[cold]
fn overlaps(runs: &[Run], hull: Range<usize>) -> bool {
    fn pieces(starts: &[usize], bytes: usize) -> impl Iterator<Item = Range<usize>> {
        starts
            .iter()
            .map(move |&start| start..start.saturating_add(bytes))
    }
    let locals = runs
        .iter()
        .flat_map(|run| pieces(run.vector.local, run.vector.bytes));
    let mut suspects: Vec<_> = locals.filter(|piece| intersect(piece, &hull)).collect();
    suspects.sort_unstable_by_key(|piece| piece.start);
    // Extend each suspect to the furthest end among the suspects up to it. One binary search then shows
    // whether any suspect that starts before the end of a remote piece reaches into that piece.
    for index in 1..suspects.len() {
        suspects[index].end = suspects[index].end.max(suspects[index - 1].end);
    }
    let mut remotes = runs
        .iter()
        .flat_map(|run| pieces(run.vector.remote, run.vector.bytes));
    remotes.any(|piece| {
        let before = &suspects[..suspects.partition_point(|local| local.start < piece.end)];
        before.last().is_some_and(|local| local.end > piece.start)
    })
}
