//! Datatypes and operations.

use crate::error::{Error, Result, call};
use crate::shim;
use mpi::datatype::SystemDatatype;
use mpi::ffi::{self, MPI_Datatype, MPI_Op};
use mpi::traits::{AsRaw, Equivalence};
use mpi::{Address, Count};

/// A datatype's handle, not owned. Nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Datatype(pub(crate) MPI_Datatype);

// SAFETY: a handle is a name that holds in every thread, and only unsafe calls use it.
unsafe impl Send for Datatype {}
// SAFETY: `&Datatype` only reads the handle.
unsafe impl Sync for Datatype {}

impl Datatype {
    /// The datatype of `T`. Not collective.
    #[inline]
    pub fn of<T: Equivalence<Out = SystemDatatype>>() -> Datatype {
        Datatype(T::equivalent_datatype().as_raw())
    }

    /// The handle of any committed rsmpi datatype. Not collective.
    pub fn from_rsmpi(datatype: &impl mpi::traits::Datatype) -> Datatype {
        Datatype(datatype.as_raw())
    }
}

/// A committed derived datatype. Nothing on it is collective.
///
/// Dropping it frees it, which is an MPI call, and is allowed while transfers still use it.
#[derive(Debug)]
pub struct DerivedType(Datatype);

impl DerivedType {
    /// `count` blocks of `block` elements, whose starts are `stride` bytes apart. Not collective.
    ///
    /// # Safety
    ///
    /// See [the module](crate::raw), which holds for the drop too. `element` is live.
    pub unsafe fn hvector(
        count: usize,
        block: usize,
        stride: Address,
        element: Datatype,
    ) -> Result<DerivedType> {
        let count = to_count(count)?;
        let block = to_count(block)?;
        let old = element.0;
        // SAFETY: MPI is running and `element` is live. The call reads no buffer.
        unsafe {
            Self::commit(|new| call!(MPI_Type_create_hvector(count, block, stride, old, new)))
        }
    }

    /// A block of `block` elements at each of the byte `offsets`. Not collective.
    ///
    /// # Safety
    ///
    /// As for [`hvector`](Self::hvector).
    pub unsafe fn hindexed_block(
        block: usize,
        offsets: &[Address],
        element: Datatype,
    ) -> Result<DerivedType> {
        let count = to_count(offsets.len())?;
        let block = to_count(block)?;
        let offsets = offsets.as_ptr();
        // SAFETY: `element` is live, and `offsets` has `count` entries.
        unsafe {
            Self::commit(|new| {
                call!(MPI_Type_create_hindexed_block(
                    count, block, offsets, element.0, new
                ))
            })
        }
    }

    /// Blocks given as a byte offset and a number of elements. Not collective.
    ///
    /// # Safety
    ///
    /// As for [`hvector`](Self::hvector).
    pub unsafe fn hindexed(
        blocks: impl IntoIterator<Item = (Address, usize)>,
        element: Datatype,
    ) -> Result<DerivedType> {
        let mut offsets: Vec<Address> = Vec::new();
        let mut lens: Vec<Count> = Vec::new();
        for (offset, len) in blocks {
            offsets.push(offset);
            lens.push(to_count(len)?);
        }
        let count = to_count(lens.len())?;
        // SAFETY: `element` is live, and both lists have `count` entries.
        unsafe {
            Self::commit(|new| {
                call!(MPI_Type_create_hindexed(
                    count,
                    lens.as_ptr(),
                    offsets.as_ptr(),
                    element.0,
                    new
                ))
            })
        }
    }

    /// The handle, which is live as long as `self`. Not collective.
    #[inline]
    pub fn datatype(&self) -> Datatype {
        self.0
    }

    /// Runs one of MPI's constructors of datatypes, and commits the result.
    ///
    /// # Safety
    ///
    /// MPI is running, and `make` stores a new datatype if it succeeds.
    unsafe fn commit(make: impl FnOnce(&mut MPI_Datatype) -> Result<()>) -> Result<DerivedType> {
        let mut handle = shim::DATATYPE_NULL;
        make(&mut handle)?;
        // The handle gets its owner first, so that it is freed if the commit fails.
        let mut new = DerivedType(Datatype(handle));
        // SAFETY: `make` gave a live handle.
        unsafe { call!(MPI_Type_commit(new.handle_mut()))? };
        Ok(new)
    }

    fn handle_mut(&mut self) -> &mut MPI_Datatype {
        let DerivedType(Datatype(handle)) = self;
        handle
    }
}

impl Drop for DerivedType {
    fn drop(&mut self) {
        if !mpi::is_finalized() {
            // SAFETY: the handle is live and owned.
            unsafe { ffi::MPI_Type_free(self.handle_mut()) };
        }
    }
}

fn to_count(count: usize) -> Result<Count> {
    let refuse = |_| Error::Argument(format!("{count} is more than MPI's limit, {}", Count::MAX));
    count.try_into().map_err(refuse)
}

/// A predefined operation. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// `MPI_SUM`.
    Sum,
    /// `MPI_PROD`.
    Product,
    /// `MPI_MAX`.
    Max,
    /// `MPI_MIN`.
    Min,
    /// `MPI_LAND`.
    LogicalAnd,
    /// `MPI_LOR`.
    LogicalOr,
    /// `MPI_LXOR`.
    LogicalXor,
    /// `MPI_BAND`.
    BitAnd,
    /// `MPI_BOR`.
    BitOr,
    /// `MPI_BXOR`.
    BitXor,
    /// `MPI_MAXLOC`.
    MaxLoc,
    /// `MPI_MINLOC`.
    MinLoc,
    /// `MPI_REPLACE`.
    Replace,
    /// `MPI_NO_OP`, for the calls that fetch.
    NoOp,
}

impl Op {
    #[inline(always)]
    pub(crate) fn handle(self) -> MPI_Op {
        // SAFETY: these statics are constants.
        unsafe {
            match self {
                Op::Sum => ffi::RSMPI_SUM,
                Op::Product => ffi::RSMPI_PROD,
                Op::Max => ffi::RSMPI_MAX,
                Op::Min => ffi::RSMPI_MIN,
                Op::LogicalAnd => ffi::RSMPI_LAND,
                Op::LogicalOr => ffi::RSMPI_LOR,
                Op::LogicalXor => ffi::RSMPI_LXOR,
                Op::BitAnd => ffi::RSMPI_BAND,
                Op::BitOr => ffi::RSMPI_BOR,
                Op::BitXor => ffi::RSMPI_BXOR,
                Op::MaxLoc => shim::MAXLOC,
                Op::MinLoc => shim::MINLOC,
                Op::Replace => shim::REPLACE,
                Op::NoOp => shim::NO_OP,
            }
        }
    }
}
