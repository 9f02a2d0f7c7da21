#![doc = include_str!("../README.md")]

// In layers, from the top. A module uses only those of later groups.
#[cfg(feature = "global-arrays")]
pub mod global_arrays;
#[cfg(feature = "linalg")]
mod linalg;
mod sparse;

mod einsum;

mod contraction;
mod files;

mod algorithms;

mod blocks;

mod one_sided;

mod views;

mod storage;

mod groups;

mod equations;
mod geometry;

mod values;

#[cfg(doctest)]
#[doc = include_str!("../misuses.md")]
struct Misuses;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

pub use blocks::ghosts::GhostUpdate;
pub use blocks::lending::Arrays;
pub use blocks::local::{Block, BlockBase, BlockMut};
pub use einsum::{AddEinsum, Einsum, GlobalOperand, LocalOperand, Operands, einsum};
pub use equations::{Equation, LastStep};
pub use files::{Checkpoint, NpyHeader, NpzReader};
pub use geometry::layout::Layout;
pub use groups::group::Group;
pub use groups::mutexes::{MutexGuard, Mutexes};
pub use groups::start::{adopt, init};
#[cfg(feature = "linalg")]
pub use linalg::{Cholesky, Lu, Qr};
pub use one_sided::{Request, Scope, SharedView, TaskCounter};
pub use sparse::SparseMatrix;
pub use values::element::{Element, Float, Integer, Real, Summand};
pub use values::error::{Error, Result};
pub use values::origin::Origin;
pub use views::array::{
    GlobalArray, GlobalArray1, GlobalArray2, GlobalArray3, GlobalArray4, GlobalArray5,
    GlobalArray6, GlobalArrayD,
};
pub use views::conjugated::{Conjugated, Factor};
pub use views::patch::{Owned, Patch};
pub use views::view::{GlobalView, GlobalViewMut};
pub use {bytemuck, mpi, ndarray, num_complex, num_traits};

/// What most programs need, with `ndarray`'s own prelude.
pub mod prelude {
    pub use crate::{AddEinsum, Checkpoint, Group, Layout, NpzReader, Patch, SparseMatrix, einsum};
    #[cfg(feature = "linalg")]
    pub use crate::{Cholesky, Lu, Qr};
    pub use crate::{
        GlobalArray, GlobalArray1, GlobalArray2, GlobalArray3, GlobalArray4, GlobalArray5,
        GlobalArray6, GlobalArrayD,
    };
    pub use ndarray::Zip;
    pub use ndarray::prelude::*;
    pub use num_complex::{Complex32, Complex64};
}

/// The most axes that an array or a view may have.
const MAX_AXES: usize = 7;

/// One entry for each axis. Those past the last axis mean nothing.
type Axes<T> = [T; MAX_AXES];
