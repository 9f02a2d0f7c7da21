//! Indices, views' selections, and which rank owns what. Nothing here needs MPI.

pub(crate) mod distribution;
pub(crate) mod layout;
pub(crate) mod selection;
pub(crate) mod tile;
