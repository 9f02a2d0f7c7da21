//! The checks of a transfer that need no look at global memory.

#![forbid(unsafe_code)]

use crate::allocation::is_remote;
use crate::shape::Strided;
use crate::{Address, Error, Op};

/// What is wrong with a transfer. Unlike an [`Error`], it costs nothing to make and drop.
pub(super) enum Flaw {
    Ragged { row: usize, element: usize },
    TooLarge,
    NullBuffer,
    RemoteBuffer(Address),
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
            Flaw::RemoteBuffer(address) => {
                format!("the local buffer {address:#x} is an address on another host")
            }
        })
    }
}

#[inline(always)]
pub(super) fn check_row(op: Op, row: usize) -> Result<(), Flaw> {
    let element = match op {
        Op::Accumulate(scale) => scale.element_bytes(),
        _ => 1,
    };
    match row & (element - 1) {
        0 => Ok(()),
        _ => Err(Flaw::Ragged { row, element }),
    }
}

#[inline(always)]
pub(super) fn check_local(local: usize) -> Result<(), Flaw> {
    match local {
        0 => Err(Flaw::NullBuffer),
        _ if is_remote(local) => Err(Flaw::RemoteBuffer(local)),
        _ => Ok(()),
    }
}

/// The remote bytes that a transfer spans.
pub(super) struct Bounds {
    pub start: Address,
    pub len: usize,
    /// Whether the local side may lie among them.
    pub may_overlap: bool,
}

impl Bounds {
    #[inline(always)]
    pub fn of(op: Op, local: usize, remote: Address, strided: &Strided) -> Result<Bounds, Flaw> {
        check_row(op, strided.plane.row)?;
        let here = strided.extent(|level| level.local).ok_or(Flaw::TooLarge)?;
        let there = strided.extent(|level| level.remote).ok_or(Flaw::TooLarge)?;
        check_local(local)?;
        let low = local.wrapping_add_signed(here.low);
        let (start, len) = (remote.wrapping_add_signed(there.low), there.len);
        Ok(Bounds {
            start,
            len,
            may_overlap: low < start.wrapping_add(len) && start < low.wrapping_add(here.len),
        })
    }
}
