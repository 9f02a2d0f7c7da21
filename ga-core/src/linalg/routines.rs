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
    /// This rank's part, in its backend's form.
    pub rows: Vec<usize>,
    /// The exchanges that this rank has counted. No other rank has counted them.
    pub exchanges: usize,
}

/// This rank's share of what a QR factorisation keeps beside its vectors.
pub(super) struct Coefficients<W> {
    /// In its backend's form.
    pub values: Vec<W>,
    /// The product of every rank's is the determinant of `Q`.
    pub determinant: W,
}

/// `u * diag(values) * v_adjoint`, with the values in descending order.
pub(super) struct Svd<W> {
    pub u: Work<W>,
    pub values: Vec<f64>,
    pub v_adjoint: Work<W>,
}
