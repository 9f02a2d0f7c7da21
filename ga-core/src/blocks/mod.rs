//! A rank's own blocks, lent in place, and their ghost cells.

pub(crate) mod ghosts;
pub(crate) mod lending;
pub(crate) mod local;
