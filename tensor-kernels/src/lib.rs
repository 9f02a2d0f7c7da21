//! Contractions of strided tensors in one process's memory. `ga-core` is the safe interface to them.
//!
//! A contraction is a nest of [`Loop`]s around `c += alpha * a * b`. It runs in one of two ways:
//!
//! - If the loops make matrix products, panels of the factors go to a kernel that keeps a tile of the
//!   result in vector registers. The panels are read in place or packed straight from the tensors, so
//!   no tensor is ever transposed as a whole.
//! - Otherwise memory limits the speed, and the operands are streamed through the cache in tiles.

// In layers, from the top. A module uses only those of later groups.
mod driver;

mod matrix;
mod stream;

mod prefetch;
mod tiling;

mod task;

mod buffer;
mod number;

pub use buffer::Buffer;
pub use driver::{LONGEST_RUN, Scalar, contract};
pub use task::{Factor, Loop, Task};
pub use tiling::tile_extents;
