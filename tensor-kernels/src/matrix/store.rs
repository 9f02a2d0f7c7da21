//! Adds the kernel's sums to the result.

use super::kernel::{Sums, VECTORS, Vector, lanes};
use crate::number::{Number, Real, update};
use crate::prefetch::prefetch;
use num_traits::One;
use pulp::Simd;

/// The elements of the result that one panel of rows and one panel of columns make.
pub(super) struct Target<'a, T> {
    pub start: *mut T,
    /// The offset of each row, and of each column.
    pub rows: &'a [isize],
    pub columns: &'a [isize],
    /// For each vector of rows, whether it is whole and contiguous.
    pub is_contiguous: [bool; VECTORS],
}

/// What the sums and the old values are multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Scaling<T> {
    pub alpha: T,
    pub beta: T,
    pub conjugates_rows: bool,
    pub conjugates_columns: bool,
}

impl<T: Number> Target<'_, T> {
    /// Asks for the target's cache lines, so that they arrive while the kernel runs.
    #[inline(always)]
    pub fn prefetch<S: Simd>(&self) {
        let start = self.start.cast_const().cast::<u8>();
        let last_column = self.columns[self.columns.len() - 1];
        for (rows, is_contiguous) in self.rows.chunks(lanes::<T, S>()).zip(self.is_contiguous) {
            if is_contiguous {
                for column in self.columns {
                    prefetch(start.wrapping_offset(rows[rows.len() - 1] + column));
                }
            } else {
                for row in rows {
                    prefetch(start.wrapping_offset(row + last_column));
                }
            }
        }
    }

    /// Sets the target to `alpha * sums + beta * target`.
    ///
    /// # Safety
    /// The target is valid, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn store<S: Simd>(&self, simd: S, sums: &Sums<T::Real, S>, scaling: Scaling<T>) {
        let Scaling { alpha, beta, .. } = scaling;
        let lanes = lanes::<T, S>();
        for (vector, rows) in self.rows.chunks(lanes).enumerate() {
            if T::PARTS == 1 && self.is_contiguous[vector] {
                let alphas = alpha.real_part().splat(simd);
                let betas = beta.real_part().splat(simd);
                for (sums, column) in sums.iter().zip(self.columns) {
                    let mut new = T::Real::multiply(simd, alphas, sums[vector]);
                    // SAFETY: the rows are a whole contiguous vector of the target.
                    unsafe {
                        let cells = self.start.byte_offset(rows[0] + column);
                        let cells = cells.cast::<Vector<T::Real, S>>();
                        if !beta.is_zero() {
                            new = T::Real::multiply_add(simd, betas, cells.read_unaligned(), new);
                        }
                        cells.write_unaligned(new);
                    }
                }
                continue;
            }
            for (sums, column) in sums.chunks_exact(T::PARTS).zip(self.columns) {
                let by_real = bytemuck::cast_slice(&sums[0][vector..=vector]);
                let by_imaginary = bytemuck::cast_slice(&sums[T::PARTS - 1][vector..=vector]);
                let parts =
                    (by_real.chunks_exact(T::PARTS)).zip(by_imaginary.chunks_exact(T::PARTS));
                for (row, (by_real, by_imaginary)) in rows.iter().zip(parts) {
                    let sum = scaling.join_parts(by_real, by_imaginary);
                    // SAFETY: the row and the column are the target's.
                    unsafe {
                        update(
                            self.start.byte_offset(row + column),
                            sum.scaled_by(alpha),
                            beta,
                        )
                    };
                }
            }
        }
    }
}

impl<T: Number> Scaling<T> {
    /// Puts one complex sum together. `by_real` holds the row's real and imaginary parts times the
    /// column's real part. `by_imaginary` holds the same parts times the column's imaginary part.
    #[inline(always)]
    fn join_parts(&self, by_real: &[T::Real], by_imaginary: &[T::Real]) -> T {
        if T::PARTS == 1 {
            return T::from_parts(by_real[0], by_real[0]);
        }
        let one = T::Real::one();
        let row_sign = if self.conjugates_rows { -one } else { one };
        let column_sign = if self.conjugates_columns { -one } else { one };
        T::from_parts(
            by_real[0] - row_sign * column_sign * by_imaginary[1],
            row_sign * by_real[1] + column_sign * by_imaginary[0],
        )
    }
}
