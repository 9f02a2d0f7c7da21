#![doc = include_str!("../README.md")]

mod algorithms;
mod array;
mod counter;
mod display;
mod distribution;
mod element;
mod error;
mod ghosts;
mod group;
mod layout;
mod local;
mod memory;
mod mutexes;
mod npy;
mod one_sided;
mod patch;
mod phase;
mod selection;
mod start;
mod store;
mod view;

#[cfg(doctest)]
#[doc = include_str!("../misuses.md")]
struct Misuses;

pub use array::{GlobalArray, GlobalArray1, GlobalArray2, GlobalArray3, GlobalArrayD};
pub use counter::TaskCounter;
pub use element::{Element, Float, Integer, Real};
pub use error::{Error, Result};
pub use group::Group;
pub use layout::Layout;
pub use local::{Block, BlockBase, BlockMut};
pub use mutexes::{MutexGuard, Mutexes};
pub use one_sided::{Request, Scope};
pub use patch::{Owned, Patch};
pub use start::{adopt, init};
pub use view::{GlobalView, GlobalViewMut};
pub use {bytemuck, mpi, ndarray, num_complex};

/// What most programs need, with `ndarray`'s own prelude.
pub mod prelude {
    pub use crate::{GlobalArray, GlobalArray1, GlobalArray2, GlobalArray3, GlobalArrayD};
    pub use crate::{Group, Layout, Patch};
    pub use ndarray::Zip;
    pub use ndarray::prelude::*;
    pub use num_complex::{Complex32, Complex64};
}

/// The most axes that an array or a view may have.
const MAX_AXES: usize = 7;

/// One entry for each axis. Those past the last axis mean nothing.
type Axes<T> = [T; MAX_AXES];
