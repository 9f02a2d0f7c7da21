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
    // Every element's size is a power of two, so a mask gives the remainder without a division.
    if row & (element - 1) != 0 {
        return Err(Flaw::Ragged { row, element });
    }
    Ok(())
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
    /// Whether the local side may lie among those bytes.
    pub may_overlap: bool,
}

impl Bounds {
    #[inline(always)]
    pub fn of(op: Op, local: usize, remote: Address, strided: &Strided) -> Result<Bounds, Flaw> {
        check_row(op, strided.plane.row)?;
        let local_extent = strided.extent(|level| level.local).ok_or(Flaw::TooLarge)?;
        let remote_extent = strided.extent(|level| level.remote).ok_or(Flaw::TooLarge)?;
        check_local(local)?;
        let local_start = local.wrapping_add_signed(local_extent.low);
        let start = remote.wrapping_add_signed(remote_extent.low);
        let len = remote_extent.len;
        Ok(Bounds {
            start,
            len,
            may_overlap: local_start < start.wrapping_add(len)
                && start < local_start.wrapping_add(local_extent.len),
        })
    }
}
