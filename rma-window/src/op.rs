//! MPI's predefined operations. One that does not fit the element type does not compile.
//!
//! These are plain values: nothing here is collective.

#![forbid(unsafe_code)]

use crate::element::sealed::{Number, Pair, Real};
use crate::{Integer, Predefined, raw};

/// An operation on `T` for the calls that fetch. A sealed marker: nothing on it is collective.
pub trait FetchOp<T>: sealed::Op {}

/// An operation on `T` for every accumulating call, so any but [`NoOp`]. A sealed marker: nothing
/// on it is collective.
pub trait AccumulateOp<T>: FetchOp<T> {}

pub(crate) mod sealed {
    pub trait Op: Copy {
        const RAW: crate::raw::Op;
    }
}

/// Each line gives an operation, the trait of the element types that it fits, and its marker traits.
macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident for $class:ident: $($marker:ident),+;)*) => {$(
        $(#[$doc])*
        /// A plain value: nothing on it is collective.
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl sealed::Op for $name {
            const RAW: raw::Op = raw::Op::$name;
        }
        $(impl<T: $class> $marker<T> for $name {})+
    )*};
}

operations! {
    /// `MPI_SUM`, for integers, floats and complex floats.
    Sum for Number: FetchOp, AccumulateOp;
    /// `MPI_PROD`, for integers, floats and complex floats.
    Product for Number: FetchOp, AccumulateOp;
    /// `MPI_MAX`, for integers and floats.
    Max for Real: FetchOp, AccumulateOp;
    /// `MPI_MIN`, for integers and floats.
    Min for Real: FetchOp, AccumulateOp;
    /// `MPI_LAND`, for integers: 1 if neither is 0, else 0.
    LogicalAnd for Integer: FetchOp, AccumulateOp;
    /// `MPI_LOR`, for integers: 0 if both are 0, else 1.
    LogicalOr for Integer: FetchOp, AccumulateOp;
    /// `MPI_LXOR`, for integers: 1 if exactly one is 0, else 0.
    LogicalXor for Integer: FetchOp, AccumulateOp;
    /// `MPI_BAND`, for integers.
    BitAnd for Integer: FetchOp, AccumulateOp;
    /// `MPI_BOR`, for integers.
    BitOr for Integer: FetchOp, AccumulateOp;
    /// `MPI_BXOR`, for integers.
    BitXor for Integer: FetchOp, AccumulateOp;
    /// `MPI_MAXLOC`, for [`Located`](crate::Located) values.
    MaxLoc for Pair: FetchOp, AccumulateOp;
    /// `MPI_MINLOC`, for [`Located`](crate::Located) values.
    MinLoc for Pair: FetchOp, AccumulateOp;
    /// `MPI_REPLACE`: an atomic write.
    Replace for Predefined: FetchOp, AccumulateOp;
    /// `MPI_NO_OP`: an atomic read.
    NoOp for Predefined: FetchOp;
}
