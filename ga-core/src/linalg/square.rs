//! The factors of a square matrix: LU, or QR where LU's elements grow too much.

#![forbid(unsafe_code)]

use super::backend::Backend;
use super::reflectors::{QrFactors, Reflectors};
use super::routines::{Form, Pivots, Triangle};
use super::work::Work;
use crate::Result;
use crate::values::element::sealed::Double;

/// Every method is collective.
#[allow(clippy::large_enum_variant, reason = "there is one for each matrix")]
pub(super) enum Factors<W> {
    Lu { factors: Work<W>, pivots: Pivots },
    Qr { q: Reflectors<W>, r: Work<W> },
}

impl<W: Double> Factors<W> {
    pub fn lu(backend: &Backend, a: &Work<W>) -> Result<Self> {
        let mut factors = backend.copy_of(&a.view())?;
        let pivots = backend.lu(&mut factors)?;
        Ok(Factors::Lu { factors, pivots })
    }

    pub fn qr(a: &Work<W>) -> Result<Self> {
        let QrFactors { q, r } = Reflectors::factorize(&a.view())?;
        Ok(Factors::Qr { q, r })
    }

    /// Replaces `b`, which has the backend's layout, with the solution.
    pub fn solve(&self, backend: &Backend, form: Form, b: &mut Work<W>) -> Result<()> {
        match (self, form) {
            (Factors::Lu { factors, pivots }, _) => backend.solve_lu(factors, pivots, form, b),
            (Factors::Qr { q, r }, Form::Plain) => {
                let reflected = q.times(Form::Adjoint, &b.view())?;
                b.view_mut().assign(&reflected)?;
                backend.solve_triangular(r, Triangle::Upper, form, b)
            }
            (Factors::Qr { q, r }, Form::Adjoint) => {
                backend.solve_triangular(r, Triangle::Upper, form, b)?;
                let reflected = q.times(Form::Plain, &b.view())?;
                b.view_mut().assign(&reflected)
            }
        }
    }

    /// Numbers whose product is the determinant.
    pub fn determinant_factors(&self, backend: &Backend) -> Result<Vec<W>> {
        let sign = match self {
            Factors::Lu { pivots, .. } => {
                let exchanges = backend.group.sum(pivots.exchanges)?;
                if exchanges.is_multiple_of(2) {
                    W::UNIT
                } else {
                    -W::UNIT
                }
            }
            Factors::Qr { q, .. } => q.determinant()?,
        };
        let mut numbers = match self {
            Factors::Lu { factors, .. } => factors.diagonal()?,
            Factors::Qr { r, .. } => r.diagonal()?,
        };
        numbers.push(sign);
        Ok(numbers)
    }
}
