//! The `Q` of a QR factorisation, as reflections. A tall matrix is factorised in bands of rows, where
//! they lie. Their triangles are stacked, and factorised in turn.

#![deny(unsafe_code)]

use super::backend::Backend;
use super::gathered::faer_threads;
use super::householder;
use super::routines::{Coefficients, Form};
use super::work::{Work, convert, require_finite};
use crate::groups::threads::Share;
use crate::storage::memory;
use crate::values::element::sealed::Double;
use crate::{Float, GlobalArray2, Group, Layout, Patch, Result};
use faer::{MatMut, MatRef};
use ndarray::{ArrayView2, Ix2, ShapeBuilder, s};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// A band has no more rows, unless it has many columns. That keeps it in the cache, and its sums short.
pub(super) const BAND_ROWS: usize = 4096;

/// A matrix with orthonormal columns. Every method is collective.
pub(super) enum Reflectors<W> {
    Whole {
        backend: Backend,
        /// ScaLAPACK changes them while it works, and restores them.
        vectors: Box<Mutex<Work<W>>>,
        coefficients: Coefficients<W>,
    },
    Banded {
        bands: Bands,
        own: Vec<Band<W>>,
        of_stack: Box<Reflectors<W>>,
    },
}

/// How a tall matrix is cut into bands, of which each rank has some in a row.
pub(super) struct Bands {
    group: Group,
    rows: usize,
    columns: usize,
    count: usize,
}

pub(super) struct Band<W> {
    number: usize,
    v: Vec<W>,
    t: Vec<W>,
}

impl Bands {
    /// Each band has at least twice as many rows as columns, so the stack is at most half as tall.
    fn new(group: &Group, (rows, columns): (usize, usize)) -> Bands {
        let for_the_cache = rows.div_ceil(BAND_ROWS.max(8 * columns));
        let count = match for_the_cache > group.size() {
            true => for_the_cache.next_multiple_of(group.size()),
            false => group.size().min(rows / (2 * columns)),
        };
        Bands {
            group: group.clone(),
            rows,
            columns,
            count,
        }
    }

    fn of_rank(&self, rank: usize) -> Range<usize> {
        Share::new(rank, self.group.size()).of(self.count)
    }

    fn rows(&self, band: usize) -> Range<usize> {
        Share::new(band, self.count).of(self.rows)
    }

    fn stacked_rows(&self, band: usize) -> Range<usize> {
        band * self.columns..(band + 1) * self.columns
    }

    /// Zeros of `width` columns, of which each rank has the `rows` of its own bands.
    fn zeros<W: Double>(
        &self,
        rows: impl Fn(usize) -> Range<usize>,
        width: usize,
    ) -> Result<GlobalArray2<W>> {
        let end = |rank: usize| rows(self.of_rank(rank).end - 1).end;
        let cuts: Vec<_> = (0..self.group.size() - 1).map(end).collect();
        let layout = Layout::new((rows(self.count - 1).end, width)).cuts([cuts, Vec::new()]);
        GlobalArray2::zeros(&self.group, layout)
    }
}

/// Some rows of `from`, as the top of a column-major matrix of `height` rows. One-sided.
fn get_rows<W: Double>(
    from: &Patch<impl Float, Ix2>,
    rows: Range<usize>,
    height: usize,
) -> Result<Vec<W>> {
    let values = from.get(s![rows, ..])?;
    let mut cells = memory::zeros(from.group(), height * values.ncols())?;
    for (cells, column) in cells.chunks_mut(height).zip(values.columns()) {
        (cells.iter_mut().zip(column)).for_each(|(cell, x)| *cell = W::from_parts(x.parts()));
    }
    Ok(cells)
}

/// Sets some rows of `to` from the top of a column-major matrix. One-sided.
fn put_rows<W: Double>(to: &mut Patch<W, Ix2>, rows: Range<usize>, cells: &[W]) -> Result<()> {
    let width = to.dim().1;
    let all = ArrayView2::from_shape((cells.len() / width, width).f(), cells);
    let all = all.expect("the columns have one length");
    to.put(s![rows.clone(), ..], &all.slice(s![..rows.len(), ..]))
}

impl<W: Double> Band<W> {
    /// Puts its triangle in `stack`. One-sided.
    fn new(
        a: &Patch<impl Float, Ix2>,
        bands: &Bands,
        number: usize,
        stack: &mut Patch<W, Ix2>,
    ) -> Result<Self> {
        let (height, n) = (bands.rows(number).len(), bands.columns);
        let mut v = get_rows(a, bands.rows(number), height)?;
        require_finite(&v)?;
        let mut r = memory::zeros(a.group(), n * n)?;
        let mut t = memory::zeros(a.group(), n * n)?;
        householder::factorize(
            MatMut::from_column_major_slice_mut(&mut v, height, n),
            MatMut::from_column_major_slice_mut(&mut r, n, n),
            MatMut::from_column_major_slice_mut(&mut t, n, n),
            faer_threads(),
        );
        put_rows(stack, bands.stacked_rows(number), &r)?;
        Ok(Band { number, v, t })
    }

    /// Multiplies this band's rows of `from` into its rows of `to`. One-sided.
    fn reflect(
        &self,
        bands: &Bands,
        form: Form,
        from: &Patch<impl Float, Ix2>,
        to: &mut Patch<W, Ix2>,
    ) -> Result<()> {
        let (height, n) = (bands.rows(self.number).len(), bands.columns);
        let (read, written) = match form {
            Form::Plain => (bands.stacked_rows(self.number), bands.rows(self.number)),
            Form::Adjoint => (bands.rows(self.number), bands.stacked_rows(self.number)),
        };
        let mut cells = get_rows(from, read, height)?;
        require_finite(&cells)?;
        householder::reflect(
            MatRef::from_column_major_slice(&self.v, height, n),
            MatRef::from_column_major_slice(&self.t, n, n),
            form,
            MatMut::from_column_major_slice_mut(&mut cells, height, from.dim().1),
            faer_threads(),
        );
        put_rows(to, written, &cells)
    }
}

impl<W: Double> Reflectors<W> {
    /// Factorises `a`, which is neither wide nor empty, and which no rank is writing to. Returns `Q`,
    /// and `R` in the form of the backend for its shape.
    pub fn factorize(a: &Patch<impl Float, Ix2>) -> Result<(Self, Work<W>)> {
        let (group, n) = (a.group(), a.dim().1);
        let bands = Bands::new(group, a.dim());
        if bands.count > 1 {
            let mut stack = bands.zeros::<W>(|band| bands.stacked_rows(band), n)?;
            let own = (bands.of_rank(group.rank()))
                .map(|number| Band::new(a, &bands, number, &mut stack));
            let own = group.all_ok(own.collect())?;
            let (of_stack, r) = Self::factorize(&stack)?;
            let of_stack = Box::new(of_stack);
            return Ok((
                Reflectors::Banded {
                    bands,
                    own,
                    of_stack,
                },
                r,
            ));
        }
        let backend = Backend::new(group, a.dim());
        let mut vectors = backend.copy_of::<W>(a)?;
        vectors.require_finite()?;
        let mut r = backend.matrix((n, n))?;
        let coefficients = backend.qr(&mut vectors, &mut r)?;
        let r = Backend::new(group, (n, n)).copy_of(&r.view())?;
        let vectors = Box::new(Mutex::new(vectors));
        Ok((
            Reflectors::Whole {
                backend,
                vectors,
                coefficients,
            },
            r,
        ))
    }

    /// `Q b` or `Qᴴ b`. `b` is not empty, and no rank is writing to it.
    pub fn times(&self, form: Form, b: &Patch<impl Float, Ix2>) -> Result<GlobalArray2<W>> {
        let (group, width) = (b.group(), b.dim().1);
        match self {
            Reflectors::Whole {
                backend,
                vectors,
                coefficients,
            } => {
                let vectors = &mut *vectors.lock().unwrap_or_else(PoisonError::into_inner);
                let (m, n) = vectors.dim();
                let mut work = backend.matrix::<W>((m, width))?;
                convert(&mut *work.view_mut().slice_mut(s![..b.dim().0, ..])?, b)?;
                work.require_finite()?;
                backend.reflect(vectors, &coefficients.values, form, &mut work)?;
                let rows = if form == Form::Plain { m } else { n };
                let mut product = GlobalArray2::zeros(group, (rows, width))?;
                product.assign(&*work.view().slice(s![..rows, ..])?)?;
                Ok(product)
            }
            Reflectors::Banded {
                bands,
                own,
                of_stack,
            } if form == Form::Plain => {
                let stack = of_stack.times(form, b)?;
                let mut product = bands.zeros(|band| bands.rows(band), width)?;
                group.all_ok(
                    (own.iter())
                        .try_for_each(|band| band.reflect(bands, form, &stack, &mut product)),
                )?;
                Ok(product)
            }
            Reflectors::Banded {
                bands,
                own,
                of_stack,
            } => {
                let mut stack = bands.zeros::<W>(|band| bands.stacked_rows(band), width)?;
                group.all_ok(
                    (own.iter()).try_for_each(|band| band.reflect(bands, form, b, &mut stack)),
                )?;
                of_stack.times(form, &stack)
            }
        }
    }

    /// The determinant of a square `Q`.
    pub fn determinant(&self) -> Result<W> {
        let Reflectors::Whole {
            backend,
            coefficients,
            ..
        } = self
        else {
            unreachable!("only a tall matrix has bands");
        };
        backend.group.all_reduce(coefficients.determinant, W::times)
    }
}
