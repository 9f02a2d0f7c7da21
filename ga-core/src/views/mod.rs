//! Typed arrays, and the views that name parts of them.

pub(crate) mod array;
mod axes;
mod chains;
pub(crate) mod conjugated;
mod deref;
pub(crate) mod patch;
pub(crate) mod view;
