//! Which blocks of a tensor exist, apart from their elements. Nothing here needs MPI.

mod builder;
mod structure;
mod symmetry;
mod tiling;

pub use builder::StructureBuilder;
pub use structure::Structure;
pub use tiling::Tiling;

pub(crate) use structure::{Image, key_of};
pub(crate) use symmetry::{Key, MAX_AXES, Permutation, Symmetry, advance};
