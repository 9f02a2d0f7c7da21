//! Matrix Market files. Rank 0 reads the file, and `sprs` parses its entries a batch at a time.
//!
//! `sprs` does not get the whole file, because it trusts the declared sizes, never returns if the file
//! ends early, and names no line in its errors. It also mirrors some kinds of entry wrongly.

#![forbid(unsafe_code)]

mod banner;
mod entries;
mod lines;
mod reader;

use super::cuts::regular_cuts;
use super::matrix::SparseMatrix;
use crate::storage::phase::Phase;
use crate::{Element, Group, Result};
use reader::Reader;
use rma_engine::Call;
use std::path::Path;

impl<T: Element> SparseMatrix<T> {
    /// A matrix from a Matrix Market file of coordinates, which may be compressed as `.gz`. Collective.
    ///
    /// Only rank 0 needs to see the file, and that rank holds all the entries for a while. A pattern's
    /// entries are 1. Decimals are rounded to a [`Float`](crate::Float), and all else must convert exactly.
    #[track_caller]
    pub fn load_matrix_market(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("load_matrix_market");
        let path = path.as_ref();
        let _phase = Phase::on(group, "load_matrix_market", &[], &(path, T::NUMPY))?;
        // Only rank 0 gets a reader.
        let reader = group.on_first(path, || Reader::open(path))?;
        let own_shape = match &reader {
            Some(reader) => [reader.rows, reader.columns],
            None => [0, 0],
        };
        let [rows, columns] = group.broadcast(0, own_shape)?;
        let cuts = regular_cuts(group, rows)?;
        Self::assemble(group, (rows, columns), cuts, |assembly| match reader {
            Some(mut reader) => reader.add_all(path, assembly),
            None => Ok(()),
        })
    }
}
