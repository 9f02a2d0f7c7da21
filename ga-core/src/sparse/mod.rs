//! Sparse matrices.

mod assembly;
mod columns;
mod constructors;
mod dense_product;
mod exchange;
mod matrix;
mod matrix_market;
mod product;
mod room;
mod rows;
mod scipy;
mod sparse_product;
mod transposition;

pub use matrix::SparseMatrix;
