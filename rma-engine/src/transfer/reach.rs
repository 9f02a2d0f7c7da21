//! The checks of a transfer that need no look at global memory.

#![forbid(unsafe_code)]

use super::Op;
use crate::shape::Patch;
use crate::{Address, Error};

/// What is wrong with a transfer. Unlike an [`Error`], it costs nothing to make and drop.
pub(super) enum Flaw {
    Ragged { row: usize, element: usize },
    TooLarge,
    NullBuffer,
}

impl From<Flaw> for Error {
    #[cold]
    fn from(flaw: Flaw) -> Error {
        Error::BadShape(match flaw {
            Flaw::Ragged { row, element } => {
                format!("a row of {row} bytes is not a whole number of {element}-byte elements")
            }
            Flaw::TooLarge => "the counts and strides overflow 63 bits".into(),
            Flaw::NullBuffer => "the local buffer is NULL".into(),
        })
    }
}

impl Op {
    #[inline(always)]
    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Op::Accumulate(_))
    }

    #[inline(always)]
    pub(super) fn check_row(self, row: usize) -> Result<(), Flaw> {
        let element = match self {
            Op::Accumulate(scale) => scale.element_bytes(),
            _ => 1,
        };
        match row & (element - 1) {
            0 => Ok(()),
            _ => Err(Flaw::Ragged { row, element }),
        }
    }
}

/// The remote bytes that a patch spans.
pub(super) struct Reach {
    pub start: Address,
    pub len: usize,
    /// Whether the local side may lie among them.
    pub touching: bool,
}

impl Reach {
    #[inline(always)]
    pub fn of(op: Op, local: usize, remote: Address, patch: &Patch) -> Result<Reach, Flaw> {
        op.check_row(patch.plane.row)?;
        let here = patch.extent(|level| level.local).ok_or(Flaw::TooLarge)?;
        let there = patch.extent(|level| level.remote).ok_or(Flaw::TooLarge)?;
        if local == 0 {
            return Err(Flaw::NullBuffer);
        }
        let low = local.wrapping_add_signed(here.low);
        let (start, len) = (remote.wrapping_add_signed(there.low), there.len);
        Ok(Reach {
            start,
            len,
            touching: low < start.wrapping_add(len) && start < low.wrapping_add(here.len),
        })
    }
}
