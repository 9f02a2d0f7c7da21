//! Everything that is checked before an operation reaches MPI.

use super::access::{Access, Targets};
use super::transfer::{Kind, Location, Side, Transfer};
use crate::buffer::{Buffer, Start, Target};
use crate::raw::{Datatype, Op};
use crate::{Element, Error, Flavor, Predefined, Result};
use mpi::{Address, Rank, ffi};

/// What an operation does to one of its sides. A layout may overlap itself only if it is just read.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Read,
    Written,
}

impl<T: Element> Access<'_, T> {
    /// Checks an operation. The result is safe to start, if its buffers are borrowed for the epoch.
    ///
    /// `origin` is the buffer that is sent, and `result` the buffer that receives.
    #[inline(always)]
    pub(super) fn check<'a>(
        &'a self,
        kind: Kind,
        origin: Option<Buffer<'a, T>>,
        result: Option<Buffer<'a, T>>,
        target: Target<'a>,
    ) -> Result<Transfer<'a>> {
        let only_reads_target = matches!(kind, Kind::Get | Kind::GetAccumulate(Op::NoOp));
        // An operation that only reads its target sends nothing, so its origin is ignored.
        let origin = if only_reads_target { None } else { origin };
        let mut count = 0;
        let mut origin_side = Side::UNUSED;
        if let Some(origin) = &origin {
            count = checked_count(origin, Usage::Read)?;
            origin_side = Side::of(origin);
        }
        let mut result_side = Side::UNUSED;
        if let Some(result) = &result {
            let received = checked_count(result, Usage::Written)?;
            if origin.is_some() && received != count {
                return Err(unequal(count, "result", received));
            }
            count = received;
            result_side = Side::of(result);
        }
        let target_usage = if only_reads_target {
            Usage::Read
        } else {
            Usage::Written
        };
        let location = self.locate(target, count, target_usage)?;
        Ok(Transfer {
            window: &self.raw,
            rdma: self.bugs.rdma,
            kind,
            origin: origin_side,
            result: result_side,
            rank: target.rank,
            location,
            target_layout: target.layout,
            count,
            element: Datatype::of::<T>(),
            element_bytes: size_of::<T>(),
        })
    }

    /// Checks the target of an operation on a single element, and returns that element's displacement.
    #[inline(always)]
    pub(super) fn check_one(&self, target: Target) -> Result<Address> {
        let location = self.locate(target, 1, Usage::Written)?;
        // A layout of one element has that element at the end of its span.
        let offset = target.layout.map_or(0, |layout| layout.span() - 1);
        Ok(location.displacement_at(offset))
    }

    /// Checks that `target` has `count` elements that the epoch may access, and says where they start.
    #[inline(always)]
    fn locate(&self, target: Target, count: usize, usage: Usage) -> Result<Location> {
        let len = self.check_covered(target.rank)?;
        let span = match target.layout {
            None => count,
            Some(layout) if layout.count() != count => {
                return Err(unequal(count, "target", layout.count()));
            }
            Some(layout) if usage == Usage::Written && layout.overlaps => return Err(overlap()),
            Some(layout) => layout.span(),
        };
        match target.start {
            Start::Offset(offset) if offset <= len && span <= len - offset => Ok(Location {
                displacement: offset as Address,
                units_per_element: 1,
            }),
            Start::Address(address) if self.flavor() == Flavor::Dynamic => Ok(Location {
                displacement: address,
                units_per_element: size_of::<T>(),
            }),
            start => Err(misplaced(self.flavor(), target.rank, start, span, len)),
        }
    }
}

impl<T: Predefined> Access<'_, T> {
    /// As `check`, for an accumulate.
    pub(super) fn check_update<'a>(
        &'a self,
        op: Op,
        origin: Buffer<'a, T>,
        result: Option<Buffer<'a, T>>,
        target: Target<'a>,
    ) -> Result<Transfer<'a>> {
        let kind = match result {
            None => Kind::Accumulate(op),
            Some(_) => Kind::GetAccumulate(op),
        };
        let transfer = self.check(kind, Some(origin), result, target)?;
        self.bugs
            .check_update(op, T::CLASS, size_of::<T>(), target.rank)?;
        Ok(transfer)
    }
}

impl<T> Access<'_, T> {
    /// Fails unless the epoch covers `rank`. Returns the number of elements that `rank` exposes.
    #[inline(always)]
    pub(super) fn check_covered(&self, rank: Rank) -> Result<usize> {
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

/// Checks a local buffer against its layout, and returns how many elements take part.
#[inline(always)]
fn checked_count<T>(buffer: &Buffer<T>, usage: Usage) -> Result<usize> {
    let len = buffer.elements.len();
    let Some(layout) = buffer.layout else {
        return Ok(len);
    };
    let span = layout.span();
    if span > len {
        let text = format!("the layout spans {span} elements, and its buffer has {len}");
        return Err(Error::Argument(text));
    }
    if usage == Usage::Written && layout.overlaps {
        return Err(overlap());
    }
    Ok(layout.count())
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
