//! The `Q` of a QR factorisation, kept as Householder reflections.
//!
//! A tall matrix is factorised in bands of rows, so that no rank gathers it. The triangles of the bands
//! are stacked, and the stack is factorised in the same way.

#![deny(unsafe_code)]

use super::backend::Backend;
use super::bands::{Band, Bands};
use super::routines::{Coefficients, Form};
use super::work::{Work, convert};
use crate::values::element::sealed::Double;
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Ix2, s};
use std::sync::{Mutex, PoisonError};

/// A matrix with orthonormal columns. Every method is collective.
pub(super) enum Reflectors<W> {
    Whole(Whole<W>),
    Banded(Banded<W>),
}

/// The `Q` of a matrix that a backend has factorised in one piece.
pub(super) struct Whole<W> {
    backend: Backend,
    /// The Householder vectors. They need a lock, because ScaLAPACK writes to them during a
    /// multiplication before it restores them.
    vectors: Box<Mutex<Work<W>>>,
    coefficients: Coefficients<W>,
}

/// The `Q` of a tall matrix: the `Q` of each band, times the `Q` of the stack.
pub(super) struct Banded<W> {
    bands: Bands,
    own_bands: Vec<Band<W>>,
    of_stack: Box<Reflectors<W>>,
}

/// The factors of a matrix that is not wide.
pub(super) struct QrFactors<W> {
    pub q: Reflectors<W>,
    /// A square matrix, in the layout of the backend for its shape.
    pub r: Work<W>,
}

impl<W: Double> Reflectors<W> {
    /// Factorises `a`, which is neither wide nor empty. No rank may be writing to `a`.
    pub fn factorize(a: &Patch<impl Float, Ix2>) -> Result<QrFactors<W>> {
        let bands = Bands::new(a.group(), a.dim());
        if bands.count > 1 {
            Banded::factorize(a, bands)
        } else {
            Whole::factorize(a)
        }
    }

    /// `Q b` or `Qᴴ b`. `b` is not empty, and no rank may be writing to it.
    pub fn times(&self, form: Form, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        match (self, form) {
            (Reflectors::Whole(whole), _) => whole.times(form, b),
            (Reflectors::Banded(banded), Form::Plain) => banded.times(b),
            (Reflectors::Banded(banded), Form::Adjoint) => banded.adjoint_times(b),
        }
    }

    /// The determinant of a square `Q`.
    pub fn determinant(&self) -> Result<W> {
        let Reflectors::Whole(whole) = self else {
            unreachable!("only a tall matrix has bands");
        };
        let own_share = whole.coefficients.determinant;
        whole.backend.group.all_reduce(own_share, W::times)
    }
}

impl<W: Double> Whole<W> {
    fn factorize(a: &Patch<impl Float, Ix2>) -> Result<QrFactors<W>> {
        let group = a.group();
        let (_, n) = a.dim();
        let backend = Backend::new(group, a.dim());
        let mut vectors = backend.copy_of::<W>(a)?;
        vectors.require_finite()?;
        let mut r = backend.matrix((n, n))?;
        let coefficients = backend.qr(&mut vectors, &mut r)?;
        // `R` is smaller than `a`, so its backend may have another grid of ranks.
        let r = Backend::new(group, (n, n)).copy_of(&r.view())?;
        let q = Reflectors::Whole(Whole {
            backend,
            vectors: Box::new(Mutex::new(vectors)),
            coefficients,
        });
        Ok(QrFactors { q, r })
    }

    /// The backend multiplies by the square `Q`, and we want only its first columns. So `b` is padded
    /// with rows of zeros for the plain form, and the product is cut short for the adjoint.
    fn times(&self, form: Form, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        let (b_rows, width) = b.dim();
        let vectors = &mut *self.vectors.lock().unwrap_or_else(PoisonError::into_inner);
        let (q_rows, q_columns) = vectors.dim();
        let mut work = self.backend.matrix::<W>((q_rows, width))?;
        convert(&mut *work.view_mut().slice_mut(s![..b_rows, ..])?, b)?;
        work.require_finite()?;
        self.backend
            .reflect(vectors, &self.coefficients.values, form, &mut work)?;
        let product_rows = match form {
            Form::Plain => q_rows,
            Form::Adjoint => q_columns,
        };
        let mut product = GlobalArray2::zeros(b.group(), (product_rows, width))?;
        product.assign(&*work.view().slice(s![..product_rows, ..])?)?;
        Ok(product)
    }
}

impl<W: Double> Banded<W> {
    fn factorize(a: &Patch<impl Float, Ix2>, bands: Bands) -> Result<QrFactors<W>> {
        let group = a.group();
        let (_, width) = a.dim();
        let mut stack = bands.zeros::<W>(|band| bands.stacked_rows(band), width)?;
        let own_numbers = bands.of_rank(group.rank());
        let factorized = own_numbers.map(|number| Band::new(a, &bands, number, &mut stack));
        let own_bands = group.all_ok(factorized.collect())?;
        let of_stack = Reflectors::factorize(&stack)?;
        let q = Reflectors::Banded(Banded {
            bands,
            own_bands,
            of_stack: Box::new(of_stack.q),
        });
        Ok(QrFactors { q, r: of_stack.r })
    }

    fn times(&self, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        let bands = &self.bands;
        let stack = self.of_stack.times(Form::Plain, b)?;
        let (_, width) = b.dim();
        let mut product = bands.zeros(|band| bands.rows(band), width)?;
        let reflected = self.reflect_own_bands(Form::Plain, &stack, &mut product);
        b.group().all_ok(reflected)?;
        Ok(product)
    }

    fn adjoint_times(&self, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        let bands = &self.bands;
        let (_, width) = b.dim();
        let mut stack = bands.zeros::<W>(|band| bands.stacked_rows(band), width)?;
        let reflected = self.reflect_own_bands(Form::Adjoint, b, &mut stack);
        b.group().all_ok(reflected)?;
        self.of_stack.times(Form::Adjoint, &stack)
    }

    /// One-sided.
    fn reflect_own_bands(
        &self,
        form: Form,
        from: &Patch<impl Float, Ix2>,
        to: &mut Patch<W, Ix2>,
    ) -> Result<()> {
        for band in &self.own_bands {
            band.reflect(&self.bands, form, from, to)?;
        }
        Ok(())
    }
}
