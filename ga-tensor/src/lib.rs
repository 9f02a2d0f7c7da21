#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

// In layers, from the top. A module uses only those of later groups.
mod algebra;
mod dense;
mod elements;
mod files;

mod check;
mod contraction;

mod blocks;

mod tensor;

mod views;

mod shape;

mod call;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tensors.md")]
struct Tutorial;

pub use ga_core;
pub use ga_core::{Error, Result};
pub use shape::{Structure, StructureBuilder, Tiling};
pub use tensor::BlockTensor;

/// What most programs need, with `ga-core`'s own prelude.
pub mod prelude {
    pub use crate::{BlockTensor, Structure, Tiling};
    pub use ga_core::prelude::*;
}
