//! The ten operations.

use super::{Datatype, Op, RawRequest, RawWindow};
use crate::error::{Result, call};
use mpi::{Address, Count, Rank};
use std::ffi::c_void;

/// A buffer at the origin. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    address: *mut c_void,
    count: Count,
    datatype: Datatype,
}

// SAFETY: only unsafe calls follow the pointer.
unsafe impl Send for Local {}
// SAFETY: `&Local` only reads the address and the handle, and follows neither.
unsafe impl Sync for Local {}

impl Local {
    /// `count` items of `datatype` at `address`. For an operation that writes there, the pointer
    /// must allow writing. Not collective.
    #[inline]
    pub fn new<T>(address: *const T, count: Count, datatype: Datatype) -> Local {
        Local {
            address: address.cast_mut().cast(),
            count,
            datatype,
        }
    }
}

/// A place at a target. A plain value: nothing on it is collective.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    rank: Rank,
    displacement: Address,
    count: Count,
    datatype: Datatype,
}

impl Remote {
    /// `count` items of `datatype`, `displacement` units into the memory of `rank`. Not collective.
    #[inline]
    pub fn new(rank: Rank, displacement: Address, count: Count, datatype: Datatype) -> Remote {
        Remote {
            rank,
            displacement,
            count,
            datatype,
        }
    }
}

/// Declares an operation and its request-based form.
macro_rules! operation {
    ($(#[$doc:meta])* $name:ident = $call:ident, $request_name:ident = $request_call:ident,
        ($($local:ident),*) $(, $op:ident)?) => {
        $(#[$doc])*
        ///
        /// # Safety
        ///
        /// See [the module](super).
        #[inline]
        pub unsafe fn $name(&self, $($local: Local,)* target: Remote $(, $op: Op)?) -> Result<()> {
            // SAFETY: an epoch covers the target, and the buffers last until the operation is complete.
            unsafe {
                call!($call(
                    $($local.address, $local.count, $local.datatype.0,)*
                    target.rank, target.displacement, target.count, target.datatype.0,
                    $($op.handle(),)? self.handle
                ))
            }
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ")")]
        /// with a request, in a passive epoch. Not collective.
        ///
        /// # Safety
        ///
        /// See [the module](super).
        #[inline]
        pub unsafe fn $request_name(&self, $($local: Local,)* target: Remote $(, $op: Op)?)
        -> Result<RawRequest> {
            // SAFETY: a passive epoch covers the target, and the buffers last as long as the request.
            RawRequest::start(|request| unsafe {
                call!($request_call(
                    $($local.address, $local.count, $local.datatype.0,)*
                    target.rank, target.displacement, target.count, target.datatype.0,
                    $($op.handle(),)? self.handle, request
                ))
            })
        }
    };
}

impl RawWindow {
    operation! {
        /// Starts to copy `origin` to `target`. Not collective.
        put = MPI_Put, rput = MPI_Rput, (origin)
    }
    operation! {
        /// Starts to copy `target` to `origin`. Not collective.
        get = MPI_Get, rget = MPI_Rget, (origin)
    }
    operation! {
        /// Starts to combine `origin` into `target`, atomically per element. Not collective.
        accumulate = MPI_Accumulate, raccumulate = MPI_Raccumulate, (origin), op
    }
    operation! {
        /// Starts an accumulate that leaves the earlier values in `result`. Not collective.
        get_accumulate = MPI_Get_accumulate, rget_accumulate = MPI_Rget_accumulate,
        (origin, result), op
    }

    /// Starts to combine one element of a predefined type into the target, and to fetch the earlier
    /// value. Not collective.
    ///
    /// # Safety
    ///
    /// See [the module](super). `value` and `result` are both buffers, and do not overlap.
    #[inline]
    pub unsafe fn fetch_and_op<T>(
        &self,
        value: *const T,
        result: *mut T,
        datatype: Datatype,
        rank: Rank,
        displacement: Address,
        op: Op,
    ) -> Result<()> {
        // SAFETY: an epoch covers the target, and `value` and `result` are distinct live elements.
        unsafe {
            call!(MPI_Fetch_and_op(
                value.cast(),
                result.cast(),
                datatype.0,
                rank,
                displacement,
                op.handle(),
                self.handle
            ))
        }
    }

    /// Starts to store the integer `new` if the target holds `expected`, and to fetch the earlier
    /// value. Not collective.
    ///
    /// # Safety
    ///
    /// See [the module](super). All three pointers are buffers, and `result` overlaps no other.
    #[inline]
    pub unsafe fn compare_and_swap<T>(
        &self,
        new: *const T,
        expected: *const T,
        result: *mut T,
        datatype: Datatype,
        rank: Rank,
        displacement: Address,
    ) -> Result<()> {
        // SAFETY: an epoch covers the target, and `result` is apart from the two live operands.
        unsafe {
            call!(MPI_Compare_and_swap(
                new.cast(),
                expected.cast(),
                result.cast(),
                datatype.0,
                rank,
                displacement,
                self.handle
            ))
        }
    }
}
