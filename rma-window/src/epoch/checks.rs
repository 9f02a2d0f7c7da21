//! Everything that is checked before an operation reaches MPI.

use super::access::{Access, Targets};
use super::transfer::{Kind, Side, Transfer};
use crate::buffer::{Start, Target};
use crate::raw::{Datatype, Op};
use crate::{Element, Error, Flavor, Layout, Predefined, Result};
use mpi::{Address, Rank, ffi};

impl<T: Element> Access<'_, T> {
    /// A transfer that is safe to start, given buffers that are borrowed for the epoch.
    #[inline(always)]
    pub(super) fn check<'a>(
        &'a self,
        kind: Kind,
        origin: Option<(*const [T], Option<&'a Layout>)>,
        result: Option<(*mut [T], Option<&'a Layout>)>,
        target: Target<'a>,
    ) -> Result<Transfer<'a>> {
        let only_reads = matches!(kind, Kind::Get | Kind::GetAccumulate(Op::NoOp));
        let (mut count, mut sides) = (0, [Side::UNUSED; 2]);
        let origin = origin.filter(|_| !only_reads);
        if let Some((buffer, layout)) = origin {
            (sides[0], count) = side(buffer.cast_mut(), layout, false)?;
        }
        if let Some((buffer, layout)) = result {
            let sent = count;
            (sides[1], count) = side(buffer, layout, true)?;
            if origin.is_some() && sent != count {
                return Err(unequal(sent, "result", count));
            }
        }
        let (at, step) = self.locate(target, count, !only_reads)?;
        let transfer = Transfer {
            window: &self.raw,
            rdma: self.bugs.rdma,
            kind,
            origin: sides[0],
            result: sides[1],
            rank: target.rank,
            at,
            step,
            layout: target.layout,
            count,
            element: Datatype::of::<T>(),
            size: size_of::<T>(),
        };
        Ok(transfer)
    }

    /// The rank and displacement of a single element.
    #[inline(always)]
    pub(super) fn check_one(&self, target: Target) -> Result<(Rank, Address)> {
        let (at, step) = self.locate(target, 1, true)?;
        let offset = target.layout.map_or(0, |layout| layout.span() - 1);
        Ok((
            target.rank,
            at.wrapping_add(offset.wrapping_mul(step) as Address),
        ))
    }

    /// The displacement of `count` elements at `target`, and the displacements in one element.
    #[inline(always)]
    fn locate(&self, target: Target, count: usize, written: bool) -> Result<(Address, usize)> {
        let len = self.covered(target.rank)?;
        let span = match target.layout {
            None => count,
            Some(layout) if layout.count() != count => {
                return Err(unequal(count, "target", layout.count()));
            }
            Some(layout) if written && layout.overlaps => return Err(overlap()),
            Some(layout) => layout.span(),
        };
        match target.start {
            Start::Offset(offset) if offset <= len && span <= len - offset => {
                Ok((offset as Address, 1))
            }
            Start::Address(address) if self.flavor() == Flavor::Dynamic => {
                Ok((address, size_of::<T>()))
            }
            start => Err(misplaced(self.flavor(), target.rank, start, span, len)),
        }
    }
}

impl<T: Predefined> Access<'_, T> {
    /// As `check`, for an accumulate.
    pub(super) fn check_update<'a>(
        &'a self,
        op: Op,
        origin: (*const [T], Option<&'a Layout>),
        result: Option<(*mut [T], Option<&'a Layout>)>,
        target: Target<'a>,
    ) -> Result<Transfer<'a>> {
        let kind = match result {
            None => Kind::Accumulate(op),
            Some(_) => Kind::GetAccumulate(op),
        };
        let transfer = self.check(kind, Some(origin), result, target)?;
        self.bugs
            .check_update(op, (T::CLASS, size_of::<T>()), target.rank)?;
        Ok(transfer)
    }
}

impl<T> Access<'_, T> {
    /// The length of `rank`, if the epoch covers it.
    #[inline(always)]
    pub(super) fn covered(&self, rank: Rank) -> Result<usize> {
        let Some(peer) = self.peers.get(rank as usize) else {
            return Err(no_member(rank, self.members()));
        };
        let covered = match self.targets {
            Targets::All => true,
            Targets::One(only) => rank == only,
            Targets::Started => self.epoch_state.has_started(rank),
        };
        if covered {
            Ok(peer.len)
        } else {
            Err(not_covered(rank))
        }
    }
}

/// A local buffer, and the number of its elements that take part.
#[inline(always)]
fn side<T>(buffer: *mut [T], layout: Option<&Layout>, written: bool) -> Result<(Side<'_>, usize)> {
    let count = match layout {
        None => buffer.len(),
        Some(layout) if layout.span() > buffer.len() => {
            let (span, len) = (layout.span(), buffer.len());
            let text = format!("the layout spans {span} elements, and its buffer has {len}");
            return Err(Error::Argument(text));
        }
        Some(layout) if written && layout.overlaps => return Err(overlap()),
        Some(layout) => layout.count(),
    };
    Ok((
        Side {
            base: buffer.cast(),
            layout,
        },
        count,
    ))
}

#[cold]
fn unequal(count: usize, side: &str, other: usize) -> Error {
    Error::Argument(format!(
        "the origin has {count} elements, and the {side} {other}"
    ))
}

#[cold]
fn overlap() -> Error {
    Error::of_class(
        ffi::MPI_ERR_RMA_CONFLICT,
        "a layout that is written overlaps itself",
    )
}

#[cold]
pub(super) fn no_member(rank: Rank, members: Rank) -> Error {
    let text = format!("rank {rank} is not one of the window's {members} members");
    Error::of_class(ffi::MPI_ERR_RMA_RANGE, text)
}

#[cold]
fn not_covered(rank: Rank) -> Error {
    let text = format!("the epoch or batch does not cover rank {rank}");
    Error::of_class(ffi::MPI_ERR_RMA_SYNC, text)
}

#[cold]
fn misplaced(flavor: Flavor, rank: Rank, start: Start, span: usize, len: usize) -> Error {
    match start {
        Start::Offset(offset) if flavor != Flavor::Dynamic => {
            Error::out_of_range(span, offset, len, &format!("rank {rank}"))
        }
        _ => {
            let text = "a dynamic window takes addresses, and the others take offsets";
            Error::of_class(ffi::MPI_ERR_RMA_FLAVOR, text)
        }
    }
}
