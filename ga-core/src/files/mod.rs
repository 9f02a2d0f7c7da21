//! NumPy's files: `.npy` for one array, and `.npz` for several.

mod checkpoint;
mod decoder;
mod header;
mod npy;
mod npz;
mod replace;

pub use checkpoint::Checkpoint;
pub(crate) use decoder::Value;
pub use header::NpyHeader;
pub use npz::NpzReader;

/// The number of elements that are converted, or that pass through rank 0, at once.
const CHUNK: usize = 1 << 16;
