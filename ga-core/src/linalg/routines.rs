//! What the routines of both backends take and give.

#![forbid(unsafe_code)]

use super::work::Work;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Triangle {
    Lower,
    Upper,
}

/// Whether a routine uses a matrix as it is, or its conjugate transpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain,
    Adjoint,
}

/// The row exchanges of an LU factorisation.
pub(super) struct Pivots {
    /// This rank's part of the pivots. Each backend has its own encoding.
    pub rows: Vec<usize>,
    /// This rank's share of the number of exchanges. The sum over all ranks is the whole number.
    pub exchanges: usize,
}

/// This rank's share of what a QR factorisation keeps beside its vectors.
pub(super) struct Coefficients<W> {
    /// Each backend has its own encoding.
    pub values: Vec<W>,
    /// This rank's share of the determinant of `Q`. The product over all ranks is the determinant.
    pub determinant: W,
}

/// `u * diag(values) * v_adjoint`, with the values in descending order.
pub(super) struct Svd<W> {
    pub u: Work<W>,
    pub values: Vec<f64>,
    pub v_adjoint: Work<W>,
}
