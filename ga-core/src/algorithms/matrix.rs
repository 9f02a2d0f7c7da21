//! Diagonals, rows and columns of matrices.

use crate::storage::memory::Memory;
use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::values::error::{require_square, same_shape};
use crate::{Element, Float, GlobalArray1, Patch, Result};
use ndarray::{Array1, Ix1, Ix2, s};
use rma_engine::Call;
use std::ops::Range;

/// Visits each stretch of the diagonal that this rank owns, with memory that steps along it.
fn own_diagonal(
    matrix: &Region,
    visit: &mut dyn FnMut(Range<usize>, Memory) -> Result<()>,
) -> Result<()> {
    matrix
        .storage
        .try_own_pieces(&matrix.selection, &mut |piece, memory| {
            let rows = piece.range(0);
            let columns = piece.range(1);
            let stretch = rows.start.max(columns.start)..rows.end.min(columns.end);
            if stretch.is_empty() {
                return Ok(());
            }
            let mut line = memory.at(&[stretch.start - rows.start, stretch.start - columns.start]);
            // One step along the diagonal is one row down and one column to the right.
            line.strides[0] = line.strides[0].wrapping_add(line.strides[1]);
            visit(stretch, line)
        })
}

/// # Matrices
///
/// The diagonal of a matrix that is not square is as long as its shorter side.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut a = GlobalArray::from_shape_fn(&world, (2, 2), |(i, j)| (2 * i + j) as f64)?;
/// a.symmetrize()?;
/// a.shift_diag(10.0)?;
/// assert_eq!(a.to_array()?, array![[10.0, 1.5], [1.5, 13.0]]);
/// assert_eq!(a.trace()?, 23.0);
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Element> Patch<T, Ix2> {
    fn diagonal_len(&self) -> usize {
        self.shape()[0].min(self.shape()[1])
    }

    /// Sets each element of the diagonal to `change(old, new)`.
    ///
    /// `new` is the same element of `vector`, or 0 if there is no vector.
    fn update_diag(
        &mut self,
        name: &'static str,
        vector: Option<&Patch<T, Ix1>>,
        change: &dyn Fn(T, T) -> T,
    ) -> Result<()> {
        let phase = match vector {
            Some(vector) => Phase::open(name, &[self.region(), vector.region()])?,
            None => Phase::open(name, &[self.region()])?,
        };
        if let Some(vector) = vector {
            same_shape(&[self.diagonal_len()], vector.shape())?;
        }
        phase.finish(own_diagonal(self.region(), &mut |stretch, line| {
            let values = match vector {
                Some(vector) => Some(vector.get(s![stretch.clone()])?),
                None => None,
            };
            for i in 0..stretch.len() {
                // SAFETY: the element is this rank's own, and the phase borrows the matrix mutably.
                let cell = unsafe { &mut *line.at(&[i]).start.cast::<T>() };
                let new = values.as_ref().map_or(T::zeroed(), |values| values[i]);
                *cell = change(*cell, new);
            }
            Ok(())
        }))
    }

    /// Sets the diagonal to `value`. Collective.
    #[track_caller]
    pub fn fill_diag(&mut self, value: T) -> Result<()> {
        let _call = Call::enter("fill_diag");
        self.update_diag("fill_diag", None, &|_, _| value)
    }

    /// Adds `value` to each element of the diagonal. Collective.
    #[track_caller]
    pub fn shift_diag(&mut self, value: T) -> Result<()> {
        let _call = Call::enter("shift_diag");
        self.update_diag("shift_diag", None, &|old, _| old.plus(value))
    }

    /// Copies `vector` to the diagonal. Collective.
    #[track_caller]
    pub fn assign_diag(&mut self, vector: &Patch<T, Ix1>) -> Result<()> {
        let _call = Call::enter("assign_diag");
        self.update_diag("assign_diag", Some(vector), &|_, new| new)
    }

    /// Adds `vector` to the diagonal. Collective.
    #[track_caller]
    pub fn add_diag(&mut self, vector: &Patch<T, Ix1>) -> Result<()> {
        let _call = Call::enter("add_diag");
        self.update_diag("add_diag", Some(vector), &T::plus)
    }

    /// A copy of the diagonal, in a new array. Collective.
    #[track_caller]
    pub fn diag(&self) -> Result<GlobalArray1<T>> {
        let _call = Call::enter("diag");
        let mut vector = GlobalArray1::zeros(self.group(), self.diagonal_len())?;
        let phase = Phase::open("diag", &[self.region()])?;
        phase.finish(own_diagonal(self.region(), &mut |stretch, line| {
            // SAFETY: the element is this rank's own, and the phase borrows the matrix.
            let read = |i| unsafe { line.at(&[i]).start.cast::<T>().read() };
            let values = Array1::from_shape_fn(stretch.len(), read);
            vector.put(s![stretch], &values)
        }))?;
        Ok(vector)
    }

    /// The sum of the diagonal. Collective.
    #[track_caller]
    pub fn trace(&self) -> Result<T> {
        let _call = Call::enter("trace");
        self.diag()?.sum()
    }

    /// Multiplies row `i` by `factors[i]`. Collective.
    #[track_caller]
    pub fn scale_rows(&mut self, factors: &Patch<T, Ix1>) -> Result<()> {
        let _call = Call::enter("scale_rows");
        self.scale_along("scale_rows", 0, factors)
    }

    /// Multiplies column `j` by `factors[j]`. Collective.
    #[track_caller]
    pub fn scale_columns(&mut self, factors: &Patch<T, Ix1>) -> Result<()> {
        let _call = Call::enter("scale_columns");
        self.scale_along("scale_columns", 1, factors)
    }

    /// Multiplies each element by the factor at the element's index on `axis`.
    fn scale_along(
        &mut self,
        name: &'static str,
        axis: usize,
        factors: &Patch<T, Ix1>,
    ) -> Result<()> {
        let Region { storage, selection } = self.region();
        let phase = Phase::open(name, &[self.region(), factors.region()])?;
        same_shape(&[self.shape()[axis]], factors.shape())?;
        let [slow, fast, ..] = selection.memory_order();
        phase.finish(storage.try_own_pieces(selection, &mut |piece, memory| {
            let factors = factors.get(s![piece.range(axis)])?;
            let mut index = [0; 2];
            for outer in 0..piece.shape[slow] {
                for inner in 0..piece.shape[fast] {
                    index[slow] = outer;
                    index[fast] = inner;
                    // SAFETY: the element is this rank's own, and the phase borrows the matrix mutably.
                    let cell = unsafe { &mut *memory.at(&index).start.cast::<T>() };
                    *cell = cell.times(factors[index[axis]]);
                }
            }
            Ok(())
        }))
    }

    /// Replaces a square matrix `A` with `(A + Aᵀ) / 2`, and does not conjugate. Collective.
    ///
    /// It needs room for a second copy.
    #[track_caller]
    pub fn symmetrize(&mut self) -> Result<()>
    where
        T: Float,
    {
        let _call = Call::enter("symmetrize");
        // The ranks first agree on the patch, so that the check fails on all of them or on none.
        drop(Phase::open("symmetrize", &[self.region()])?);
        require_square(self.shape())?;
        let copy = self.duplicate()?;
        self.zip_mut_with(&copy.t(), |cell, &mirror| *cell = cell.mean_with(mirror))
    }
}
