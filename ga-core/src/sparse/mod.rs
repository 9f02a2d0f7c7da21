//! Sparse matrices.

mod assembly;
mod matrix;
mod product;

pub use matrix::SparseMatrix;
