//! Collective algorithms. Each runs inside a [`Phase`](crate::storage::phase::Phase), and each rank works
//! on the elements that it owns of the first operand. A rank reads the other operands in place where its
//! host maps them, and otherwise fetches them a tile at a time.

mod along_axis;
mod assign;
mod axis_kernels;
mod between_groups;
mod constructors;
mod dots;
mod elementwise;
mod extremes;
mod lanes;
mod matrix;
mod numbering;
mod reduce;
mod reshape;
mod scan;
mod slabs;
mod tiles;
mod update;

pub(crate) use lanes::{Access, Order, lanes, update_lanes};
