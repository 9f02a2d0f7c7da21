//! The product of one panel of rows and one panel of columns, in vector registers.
//!
//! The kernel knows only real numbers. A complex row is two neighbouring lanes of a vector, and a
//! complex column is two columns. `store` puts the four real products together.

use crate::number::{Number, Real};
use crate::prefetch::{LINE, prefetch};
use bytemuck::Zeroable;
use pulp::{Simd, WithSimd};

/// The most real columns in a panel.
pub(super) const COLUMNS: usize = 6;
/// The most vectors of rows in a panel, on any processor.
pub(super) const VECTORS: usize = 4;
/// The addresses from which the kernel prefetches in turn.
pub(super) const AHEAD_STARTS: usize = 8;

/// The most vectors of rows in a panel, which leaves registers for the factors.
pub(super) const fn most_vectors<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { VECTORS } else { 2 }
}

/// Whether a vector holds a whole element. Without vector instructions, a complex element is too long.
pub(super) const fn fits_a_vector<T: Number, S: Simd>() -> bool {
    size_of::<Vector<T::Real, S>>() >= size_of::<T>()
}

/// The elements in one vector, if they [fit](fits_a_vector).
pub(super) const fn lanes<T: Number, S: Simd>() -> usize {
    size_of::<Vector<T::Real, S>>().div_ceil(size_of::<T>())
}

pub(super) type Vector<R, S> = <R as Real>::Vector<S>;

/// The sums of a panel of rows times a panel of columns, column by column.
pub(super) type Sums<R, S> = [[Vector<R, S>; VECTORS]; COLUMNS];

/// Contiguous rows, which fill whole vectors.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub start: *const u8,
    pub vectors: usize,
    /// The offset of each term.
    pub terms: &'a [isize],
}

#[derive(Clone, Copy)]
pub(super) struct Columns<'a> {
    /// The first element of each column. The entries past `count` repeat a valid start.
    pub starts: [*const u8; COLUMNS],
    pub count: usize,
    /// The offset of each term.
    pub terms: &'a [isize],
}

/// Memory that a later panel needs. For each term, the kernel asks for the next of `starts` in turn.
#[derive(Clone, Copy)]
pub(super) struct Ahead<'a> {
    pub starts: [*const u8; AHEAD_STARTS],
    pub terms: &'a [isize],
}

/// The arguments of [`multiply`], with the size of the tile as constants: `V` vectors of rows by `N`
/// real columns.
struct Kernel<'a, R: Real, S: Simd, const V: usize, const N: usize, const PREFETCHES: bool> {
    simd: S,
    rows: &'a Rows<'a>,
    columns: &'a Columns<'a>,
    ahead: &'a Ahead<'a>,
    sums: &'a mut Sums<R, S>,
}

impl<R: Real, S: Simd, const V: usize, const N: usize, const PREFETCHES: bool> WithSimd
    for Kernel<'_, R, S, V, N, PREFETCHES>
{
    type Output = ();

    #[inline(always)]
    fn with_simd<Same: Simd>(self, _: Same) {
        let simd = self.simd;
        let first_row = self.rows.start;
        let starts = self.columns.starts;
        let row_terms = self.rows.terms;
        let column_terms = &self.columns.terms[..row_terms.len()];
        let ahead_terms = &self.ahead.terms[..row_terms.len()];
        let mut sums = [[Vector::<R, S>::zeroed(); V]; N];
        for term in 0..row_terms.len() {
            if PREFETCHES {
                let line =
                    self.ahead.starts[term % AHEAD_STARTS].wrapping_offset(ahead_terms[term]);
                prefetch(line);
                prefetch(line.wrapping_add(2 * LINE));
            }
            // SAFETY: the caller of `multiply` vouches for every row and column in every term.
            unsafe {
                let rows = first_row.offset(row_terms[term]).cast::<Vector<R, S>>();
                let mut vectors = [Vector::<R, S>::zeroed(); V];
                for (index, vector) in vectors.iter_mut().enumerate() {
                    *vector = rows.add(index).read_unaligned();
                }
                for (sums, start) in sums.iter_mut().zip(starts) {
                    let column = (*start.offset(column_terms[term]).cast::<R>()).splat(simd);
                    for (sum, &vector) in sums.iter_mut().zip(&vectors) {
                        *sum = R::multiply_add(simd, vector, column, *sum);
                    }
                }
            }
        }
        for (out, sums) in self.sums.iter_mut().zip(sums) {
            out[..V].copy_from_slice(&sums);
        }
    }
}

/// Sets `sums` to the product of two panels.
///
/// # Safety
/// Each start is valid at the offset of each of its terms: for one real number in a column, and for
/// whole vectors in the rows.
#[inline(always)]
pub(super) unsafe fn multiply<R: Real, S: Simd>(
    simd: S,
    rows: &Rows,
    columns: &Columns,
    ahead: Option<&Ahead>,
    sums: &mut Sums<R, S>,
) {
    // Each size is a function of its own, so that it has all the registers.
    #[inline(never)]
    fn call<S: Simd>(simd: S, kernel: impl WithSimd<Output = ()>) {
        simd.vectorize(kernel)
    }
    let no_prefetches = Ahead {
        starts: [std::ptr::null(); AHEAD_STARTS],
        terms: rows.terms,
    };
    macro_rules! of_size {
        ($vectors:literal, $columns:literal) => {
            match ahead {
                Some(ahead) => of_size!($vectors, $columns, true, ahead),
                None => of_size!($vectors, $columns, false, &no_prefetches),
            }
        };
        ($vectors:literal, $columns:literal, $prefetches:literal, $ahead:expr) => {
            call(
                simd,
                Kernel::<R, S, $vectors, $columns, $prefetches> {
                    simd,
                    rows,
                    columns,
                    ahead: $ahead,
                    sums,
                },
            )
        };
        ($vectors:literal) => {
            match columns.count {
                ..=2 => of_size!($vectors, 2),
                3..=4 => of_size!($vectors, 4),
                _ => of_size!($vectors, 6),
            }
        };
    }
    match rows.vectors {
        1 => of_size!(1),
        3 if const { most_vectors::<S>() >= 3 } => of_size!(3),
        4 if const { most_vectors::<S>() >= 4 } => of_size!(4),
        _ => of_size!(2),
    }
}
