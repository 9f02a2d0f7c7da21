//! Collective algorithms. Each runs inside a [`Phase`](crate::phase::Phase), and each rank works
//! on the elements that it owns of the first operand. It reads the others in place where its host
//! maps them, and otherwise fetches them a tile at a time.

mod elementwise;
mod lanes;
mod matrix;
mod multiply;
mod reduce;
mod tiles;

pub(crate) use lanes::{Access, Order, lanes};
