//! The types that a window can hold.

use crate::bugs::Class;
use crate::shim;
use bytemuck::{Pod, Zeroable};
use mpi::datatype::SystemDatatype;
use mpi::traits::{Equivalence, FromRaw};
use num_complex::Complex;

/// What a window can hold: a type with an MPI datatype, for which every bit pattern is a value.
///
/// The second property makes the outcome of a race a wrong value and nothing worse. It rules out
/// `bool`. A struct qualifies by deriving `bytemuck::Pod` and `mpi::traits::Equivalence`. A marker:
/// nothing on it is collective.
pub trait Element: Pod + Equivalence<Out = SystemDatatype> {}

impl<T: Pod + Equivalence<Out = SystemDatatype>> Element for T {}

/// An element with a predefined datatype, as accumulates need: integers of up to 64 bits, floats,
/// complex floats and [`Located`]. A sealed marker: nothing on it is collective.
pub trait Predefined: Element + sealed::Predefined {}

/// An integer of up to 64 bits. A sealed marker: nothing on it is collective.
pub trait Integer: Predefined + sealed::Real {}

pub(crate) mod sealed {
    pub trait Predefined {
        const CLASS: crate::bugs::Class;
    }
    /// An integer, a float or a complex float.
    pub trait Number {}
    /// An integer or a float.
    pub trait Real: Number {}
    /// A value with an index.
    pub trait Pair {}

    /// A type that MPI pairs with an `int`. `Padding` fills the pair up to its alignment.
    pub trait Locatable: bytemuck::Pod {
        type Padding: bytemuck::Pod + std::fmt::Debug + PartialEq;
        fn pair() -> mpi::ffi::MPI_Datatype;
    }
}

/// Implements each of the marker traits for each of the types.
macro_rules! mark {
    ($($marker:path),+ => $types:tt) => { $(mark!(@each $marker, $types);)+ };
    (@each $marker:path, [$($type:ty),+]) => { $(impl $marker for $type {})+ };
}

/// Makes each of the types a predefined number of the given [`Class`].
macro_rules! predefined {
    ($class:ident: $($type:ty),+) => {$(
        impl Predefined for $type {}
        impl sealed::Number for $type {}
        impl sealed::Predefined for $type {
            const CLASS: Class = Class::$class;
        }
    )+};
}

predefined!(Unsigned: u8, u16, u32, u64, usize);
predefined!(Complex: Complex<f32>, Complex<f64>);
predefined!(Other: i8, i16, i32, i64, isize, f32, f64);
mark!(sealed::Real, Integer => [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize]);
mark!(sealed::Real => [f32, f64]);

/// A value and an index, for [`MaxLoc`](crate::op::MaxLoc) and [`MinLoc`](crate::op::MinLoc).
///
/// `V` is `i32`, `f32`, `f64`, or `i64` where that is C's `long`. Nothing on it is collective.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Located<V: sealed::Locatable> {
    /// What is compared.
    pub value: V,
    /// Where the value came from. Among equal values the lowest index wins.
    pub index: i32,
    padding: V::Padding,
}

impl<V: sealed::Locatable> Located<V> {
    /// Pairs a value with an index. Not collective.
    pub fn new(value: V, index: i32) -> Self {
        let padding = Zeroable::zeroed();
        Located {
            value,
            index,
            padding,
        }
    }
}

impl<V: sealed::Locatable + PartialEq> PartialEq for Located<V> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.index == other.index
    }
}

/// Each line gives the type of the value, the type of the padding, and MPI's datatype for the pair.
macro_rules! locatable {
    ($($(#[$only:meta])* $value:ty, $padding:ty, $pair:ident;)*) => {$(
        $(#[$only])*
        impl sealed::Locatable for $value {
            type Padding = $padding;
            fn pair() -> mpi::ffi::MPI_Datatype {
                const { assert!(size_of::<Located<$value>>() == 2 * size_of::<$value>()) };
                shim::$pair
            }
        }
    )*};
}

locatable! {
    i32, (), TWO_INT;
    f32, (), FLOAT_INT;
    #[cfg(target_pointer_width = "64")] f64, u32, DOUBLE_INT;
    #[cfg(all(unix, target_pointer_width = "64"))] i64, u32, LONG_INT;
}

// SAFETY: every field is `Pod`.
unsafe impl<V: sealed::Locatable> Zeroable for Located<V> {}
// SAFETY: every field is `Pod`, and the fields fill the size that `pair` asserts.
unsafe impl<V: sealed::Locatable> Pod for Located<V> {}
// SAFETY: MPI defines each pair as this C struct.
unsafe impl<V: sealed::Locatable> Equivalence for Located<V> {
    type Out = SystemDatatype;
    fn equivalent_datatype() -> SystemDatatype {
        // SAFETY: a predefined datatype is always live.
        unsafe { SystemDatatype::from_raw(V::pair()) }
    }
}
impl<V: sealed::Locatable> sealed::Predefined for Located<V> {
    const CLASS: Class = match size_of::<V::Padding>() {
        0 => Class::Other,
        _ => Class::PaddedPair,
    };
}
impl<V: sealed::Locatable> sealed::Pair for Located<V> {}
impl<V: sealed::Locatable> Predefined for Located<V> {}
