//! Sparse matrices. Each rank keeps a range of rows, in compressed form.
//!
//! Two terms recur in this folder. The "cuts" of a matrix are the first row of each rank, followed by
//! the number of rows. A column's "slot" is its position among the columns that one rank's rows use.

mod assembly;
mod columns;
mod compressed;
mod constructors;
mod cuts;
mod dense_product;
mod exchange;
mod matrix;
mod matrix_market;
mod product;
mod remote_rows;
mod room;
mod rows;
mod scipy;
mod sparse_product;
mod transposition;

pub use matrix::SparseMatrix;
