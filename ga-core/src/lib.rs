#![doc = include_str!("../README.md")]

// In layers, from the top. A module uses only those of later groups.
mod counter;
mod files;
#[cfg(feature = "global-arrays")]
pub mod global_arrays;
mod linalg;

mod contraction;
mod sparse;

mod algorithms;
mod ghosts;
mod lending;

mod axes;
mod deref;
mod local;
mod shared;

mod display;

mod one_sided;

mod array;
mod view;

mod patch;

mod mutexes;
mod phase;

mod region;

mod storage;

mod agreement;
mod layout;
mod memory;
mod start;

#[cfg(feature = "scalapack")]
mod communicators;
mod failure;
mod threads;

mod distribution;
mod group;

mod product;
mod selection;

mod element;
mod error;
mod tile;

#[cfg(doctest)]
#[doc = include_str!("../misuses.md")]
struct Misuses;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

pub use array::{GlobalArray, GlobalArray1, GlobalArray2, GlobalArray3, GlobalArrayD};
pub use counter::TaskCounter;
pub use element::{Element, Float, Integer, Real, Summand};
pub use error::{Error, Result};
pub use files::{Checkpoint, NpyHeader, NpzReader};
pub use ghosts::GhostUpdate;
pub use group::Group;
pub use layout::Layout;
pub use lending::Arrays;
pub use local::{Block, BlockBase, BlockMut};
pub use mutexes::{MutexGuard, Mutexes};
pub use one_sided::{Request, Scope};
pub use patch::{Owned, Patch};
pub use shared::SharedView;
pub use sparse::SparseMatrix;
pub use start::{adopt, init};
pub use view::{GlobalView, GlobalViewMut};
pub use {bytemuck, mpi, ndarray, num_complex};

/// What most programs need, with `ndarray`'s own prelude.
pub mod prelude {
    pub use crate::{Checkpoint, Group, Layout, NpzReader, Patch, SparseMatrix};
    pub use crate::{GlobalArray, GlobalArray1, GlobalArray2, GlobalArray3, GlobalArrayD};
    pub use ndarray::Zip;
    pub use ndarray::prelude::*;
    pub use num_complex::{Complex32, Complex64};
}

/// The most axes that an array or a view may have.
const MAX_AXES: usize = 7;

/// One entry for each axis. Those past the last axis mean nothing.
type Axes<T> = [T; MAX_AXES];
