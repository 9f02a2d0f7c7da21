//! Householder QR of a matrix in this process's memory, as `Q = I - V T Vᴴ`.
//!
//! The columns of `V` are the vectors of the reflections, and `T` is upper triangular.
//!
//! The code follows Elmroth and Gustavson's recursion, so nearly all the work is in matrix products.
//! `faer`'s own QR is not used, because it drops columns that it finds small. A fit of a line far from
//! the origin would then lose its slope.

#![forbid(unsafe_code)]

use super::routines::Form;
use super::scalars::{direction, scaled, scaling_factor, size};
use crate::values::element::sealed::Double;
use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// Columns are scaled so that their largest element is near 1. The part of a column below the diagonal
/// then counts as zero if its norm is less than this.
const NEGLIGIBLE: f64 = 1e-280;
/// The number of columns that are reflected at once. This bounds the scratch space.
const PANEL: usize = 512;

/// Replaces `a`, which is not wide, with `V`. Returns the determinant of `Q`.
///
/// `r` and `t` must be zero on entry. Their upper triangles are set to `R` and `T`.
pub(super) fn factorize<W: Double>(
    mut a: MatMut<W>,
    mut r: MatMut<W>,
    mut t: MatMut<W>,
    threads: Par,
) -> W {
    // Scaling a column scales the same column of `R`, and leaves `Q` as it is.
    let mut factors = Vec::with_capacity(a.ncols());
    for column in a.rb_mut().col_iter_mut() {
        let largest = column.rb().iter().map(|&x| size(x)).fold(0.0, f64::max);
        let factor = scaling_factor(largest);
        for x in column.iter_mut() {
            *x = scaled(*x, factor);
        }
        factors.push(factor);
    }
    by_halves(a, r.rb_mut(), t.rb_mut(), threads);
    for (column, factor) in r.col_iter_mut().zip(factors) {
        for x in column.iter_mut() {
            *x = scaled(*x, 1.0 / factor);
        }
    }
    // Each reflection has the determinant -1. A zero on the diagonal of `T` means no reflection.
    let reflections = (0..t.ncols()).filter(|&i| t[(i, i)] != W::zeroed()).count();
    if reflections % 2 == 0 {
        W::UNIT
    } else {
        -W::UNIT
    }
}

/// Factorises the left half of the columns, applies its reflections to the right half, and factorises
/// what remains of the right half.
fn by_halves<W: Double>(mut a: MatMut<W>, r: MatMut<W>, t: MatMut<W>, threads: Par) {
    let half = match a.ncols() {
        0 => return,
        1 => return one_column(a, r, t),
        columns => columns / 2,
    };
    let (mut left, mut right) = a.rb_mut().split_at_col_mut(half);
    let (r_left, mut r_between, _, r_right) = r.split_at_mut(half, half);
    let (mut t_left, mut t_between, _, mut t_right) = t.split_at_mut(half, half);
    by_halves(left.rb_mut(), r_left, t_left.rb_mut(), threads);
    reflect(
        left.rb(),
        t_left.rb(),
        Form::Adjoint,
        right.rb_mut(),
        threads,
    );
    // The top rows of the right half are a finished block of `R`. `V` has zeros in their place.
    let (mut top, mut bottom) = right.split_at_row_mut(half);
    r_between.copy_from(top.rb());
    top.fill(W::zeroed());
    by_halves(bottom.rb_mut(), r_right, t_right.rb_mut(), threads);

    // The block that joins the two halves of `T` is `-T_left (V_leftᴴ V_right) T_right`.
    let left_bottom = left.rb().subrows(half, bottom.nrows());
    let mut overlap = Mat::<W>::zeros(half, bottom.ncols());
    matmul(
        t_between.rb_mut(),
        Accum::Replace,
        left_bottom.adjoint(),
        bottom.rb(),
        W::UNIT,
        threads,
    );
    matmul(
        &mut overlap,
        Accum::Replace,
        t_left.rb(),
        t_between.rb(),
        W::UNIT,
        threads,
    );
    matmul(
        t_between,
        Accum::Replace,
        &overlap,
        t_right.rb(),
        -W::UNIT,
        threads,
    );
}

/// Finds the reflection that zeros a column below its first element. The reflection is Hermitian, and
/// its vector starts with 1.
fn one_column<W: Double>(a: MatMut<W>, mut r: MatMut<W>, mut t: MatMut<W>) {
    let (mut head, mut tail) = a.col_mut(0).split_at_row_mut(1);
    let first = std::mem::replace(&mut head[0], W::UNIT);
    let tail_norm = tail.rb().norm_l2();
    if tail_norm < NEGLIGIBLE {
        tail.fill(W::zeroed());
        r[(0, 0)] = first;
        return;
    }
    let norm = tail_norm.hypot(first.magnitude());
    let direction = direction(first);
    let factor = scaled(direction.conjugated(), 1.0 / (norm + first.magnitude()));
    for x in tail.iter_mut() {
        *x *= factor;
    }
    r[(0, 0)] = scaled(direction, -norm);
    t[(0, 0)] = W::from_real(1.0 + first.magnitude() / norm);
}

/// Multiplies `b` by `Q` or by its adjoint. `Q b` is computed as `b - V (T (Vᴴ b))`.
pub(super) fn reflect<W: Double>(
    v: MatRef<W>,
    t: MatRef<W>,
    form: Form,
    mut b: MatMut<W>,
    threads: Par,
) {
    for first in (0..b.ncols()).step_by(PANEL) {
        let count = PANEL.min(b.ncols() - first);
        let panel = b.rb_mut().subcols_mut(first, count);
        let mut overlap = Mat::<W>::zeros(v.ncols(), count);
        let mut weights = Mat::<W>::zeros(v.ncols(), count);
        matmul(
            &mut overlap,
            Accum::Replace,
            v.adjoint(),
            panel.rb(),
            W::UNIT,
            threads,
        );
        match form {
            Form::Plain => matmul(&mut weights, Accum::Replace, t, &overlap, W::UNIT, threads),
            Form::Adjoint => matmul(
                &mut weights,
                Accum::Replace,
                t.adjoint(),
                &overlap,
                W::UNIT,
                threads,
            ),
        }
        matmul(panel, Accum::Add, v, &weights, -W::UNIT, threads);
    }
}
