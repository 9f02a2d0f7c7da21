//! Sets of ranks: how they start, agree, fail together and share out work.

pub(crate) mod agreement;
#[cfg(feature = "scalapack")]
pub(crate) mod communicators;
mod failure;
pub(crate) mod group;
pub(crate) mod mutexes;
pub(crate) mod start;
pub(crate) mod threads;
