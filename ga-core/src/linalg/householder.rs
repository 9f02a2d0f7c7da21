//! Householder QR of a matrix in this process's memory, as `Q = I - V T Vᴴ`.
//!
//! It follows Elmroth and Gustavson's recursion, so nearly all the work is in products. `faer`'s own QR
//! drops columns that it finds small, and so loses the slope of a line far from the origin.

#![forbid(unsafe_code)]

use super::routines::Form;
use super::work::{reciprocal, scaled, size};
use crate::values::element::sealed::Double;
use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// Beside a column whose largest element is near 1, a part with a smaller norm counts as zero.
const NEGLIGIBLE: f64 = 1e-280;
/// The columns that are reflected at once, which bounds the scratch space.
const PANEL: usize = 512;

/// Replaces `a`, which is not wide, with `V`. Sets the upper triangles of `r` and `t`, which are zero.
/// Returns the determinant of `Q`.
pub(super) fn factorize<W: Double>(
    mut a: MatMut<W>,
    mut r: MatMut<W>,
    mut t: MatMut<W>,
    threads: Par,
) -> W {
    let factors: Vec<_> = (a.rb_mut().col_iter_mut())
        .map(|column| {
            let largest = column.rb().iter().map(|&x| size(x)).fold(0.0, f64::max);
            let factor = reciprocal(largest);
            column.iter_mut().for_each(|x| *x = scaled(*x, factor));
            factor
        })
        .collect();
    by_halves(a, r.rb_mut(), t.rb_mut(), threads);
    for (column, factor) in r.col_iter_mut().zip(factors) {
        column
            .iter_mut()
            .for_each(|x| *x = scaled(*x, 1.0 / factor));
    }
    let reflections = (0..t.ncols()).filter(|&i| t[(i, i)] != W::zeroed()).count();
    if reflections % 2 == 0 {
        W::UNIT
    } else {
        -W::UNIT
    }
}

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
    let (mut top, mut bottom) = right.split_at_row_mut(half);
    r_between.copy_from(top.rb());
    top.fill(W::zeroed());
    by_halves(bottom.rb_mut(), r_right, t_right.rb_mut(), threads);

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

/// The reflection is Hermitian, and its vector starts with 1.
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
    tail.iter_mut().for_each(|x| *x *= factor);
    r[(0, 0)] = scaled(direction, -norm);
    t[(0, 0)] = W::from_real(1.0 + first.magnitude() / norm);
}

/// `x` divided by its magnitude, or 1 if it is zero.
pub(super) fn direction<W: Double>(x: W) -> W {
    let x = scaled(x, reciprocal(size(x)));
    match x.magnitude() {
        0.0 => W::UNIT,
        magnitude => W::from_parts(x.parts().map(|part| part / magnitude)),
    }
}

/// Multiplies `b` by `Q`.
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
