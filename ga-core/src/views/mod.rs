//! Typed arrays, and the views that name parts of them.

pub(crate) mod array;
mod axes;
mod deref;
pub(crate) mod patch;
pub(crate) mod view;
