//! Vector transfers: many segments of one size, each at an address of its own.

use super::route::Path;
use super::{Handle, Op, dense_starts, reach::Flaw};
use crate::runtime::Core;
use crate::shape::Plane;
use crate::{Address, Error, Rank, Result, Runtime};

/// Segments of one size, paired by index.
#[derive(Clone, Copy, Debug)]
pub struct Segments<'a> {
    /// The size of each segment.
    pub bytes: usize,
    /// The local buffers, as pointers cast to `usize`.
    pub local: &'a [usize],
    /// The addresses at the target, which may be in different allocations, and may repeat.
    pub remote: &'a [Address],
}

/// Consecutive segments that take one path.
pub(crate) struct Run<'a> {
    segments: Segments<'a>,
    pub path: Path,
    /// Room for the source, if the local buffers may lie among the remote bytes.
    pub staging: Option<Vec<u8>>,
}

impl Runtime {
    /// Like [`transfer`](Self::transfer), for lists of segments. All are checked before any moves.
    ///
    /// # Safety
    ///
    /// As for [`transfer`](Self::transfer), for each segment. The lists are not kept.
    pub unsafe fn transfer_segments(
        &self,
        op: Op,
        target: Rank,
        lists: &[Segments],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.core.observer {
                None => self.core.transfer_lists(op, target, lists, handle),
                Some(_) => self.core.observed_segments(op, target, lists, handle),
            }
        }
    }
}

impl Core {
    /// # Safety
    /// As for `Runtime::transfer_segments`.
    pub(crate) unsafe fn transfer_lists(
        &self,
        op: Op,
        target: Rank,
        lists: &[Segments],
        handle: Option<&mut Handle>,
    ) -> Result<()> {
        let mut runs = self.plan_lists(op, target, lists)?;
        self.nudge();
        self.with_handle(handle, |handle| {
            // SAFETY: `plan_lists` checked the remote side, and the caller answers for the rest.
            runs.iter_mut()
                .try_for_each(|run| unsafe { self.run(op, run, handle) })
        })
    }

    /// Checks every segment, and finds its path.
    pub(crate) fn plan_lists<'a>(
        &self,
        op: Op,
        target: Rank,
        lists: &[Segments<'a>],
    ) -> Result<Vec<Run<'a>>> {
        let mut runs = Vec::new();
        self.host.check_rank(target)?;
        for &segments in lists {
            self.plan_runs(op, target, segments, &mut runs)?;
        }
        Ok(runs)
    }

    fn plan_runs<'a>(
        &self,
        op: Op,
        target: Rank,
        segments: Segments<'a>,
        runs: &mut Vec<Run<'a>>,
    ) -> Result<()> {
        let Segments {
            bytes,
            local,
            remote,
        } = segments;
        if local.len() != remote.len() {
            let (local, remote) = (local.len(), remote.len());
            return Err(Error::BadShape(format!(
                "{local} local buffers for {remote} remote addresses"
            )));
        }
        if bytes == 0 || local.is_empty() {
            return Ok(());
        }
        op.check_row(bytes)?;
        let span = |starts| {
            let (low, high) = self.host.kernels.bounds(starts);
            low..high.saturating_add(bytes)
        };
        let (here, there) = (span(local), span(remote));
        if here.start == 0 {
            return Err(Flaw::NullBuffer.into());
        }
        let touching = here.start < there.end && there.start < here.end;
        let mut push = |path, local: &'a [usize], remote| {
            let staging = touching
                .then(|| self.staging_buffer(bytes.checked_mul(local.len())))
                .transpose()?;
            runs.push(Run {
                segments: Segments {
                    bytes,
                    local,
                    remote,
                },
                path,
                staging,
            });
            Ok(())
        };
        let route = |address, bytes| self.route(target, address, bytes, op.is_atomic());
        // Most lists stay within one allocation, which one check of their span shows.
        if let Ok(path) = route(there.start, there.len().max(bytes)) {
            return push(path, local, remote);
        }
        let (mut first, mut path) = (0, route(remote[0], bytes)?);
        for (index, &address) in remote.iter().enumerate() {
            let next = route(address, bytes)?;
            if next != path {
                push(path, &local[first..index], &remote[first..index])?;
                (first, path) = (index, next);
            }
        }
        push(path, &local[first..], &remote[first..])
    }

    unsafe fn run(&self, op: Op, run: &mut Run, handle: &mut Handle) -> Result<()> {
        let (
            Segments {
                bytes,
                local,
                remote,
            },
            path,
        ) = (run.segments, run.path);
        let plane = Plane::one_row(bytes);
        // SAFETY: the contract of `transfer_segments`, and `local` is apart from the remote bytes.
        let send = |local: &[usize], handle: &mut Handle| unsafe {
            match path {
                Path::Shared { seat } => {
                    self.host.apply_each(op, Some(seat), local, remote, &plane)
                }
                Path::Network(spot) => self.segments_by_network(
                    op,
                    spot,
                    Segments {
                        bytes,
                        local,
                        remote,
                    },
                    handle,
                ),
            }
            Ok(())
        };
        let Some(buffer) = &mut run.staging else {
            return send(local, handle);
        };
        let staged = dense_starts(buffer.as_mut_ptr() as usize, bytes, local.len());
        // SAFETY: the buffer holds all the segments, and is written before it is read.
        let pack = |direction| unsafe {
            self.host
                .apply_each(direction, None, &staged, local, &plane)
        };
        if op == Op::Get {
            self.with_handle(None, |handle| send(&staged, handle))
                .map(|()| pack(Op::Put))
        } else {
            pack(Op::Get);
            self.with_handle(None, |handle| send(&staged, handle))
        }
    }
}
