//! Matrix multiply. Each rank computes its own part of the result, one panel of the inner axis at a
//! time, and fetches the next panels while it multiplies.

use super::lanes::{Access, Order, lanes};
use crate::error::same_shape;
use crate::memory::{Buffer, Memory};
use crate::one_sided::InFlight;
use crate::phase::Phase;
use crate::product::{self, Matrix};
use crate::region::Region;
use crate::selection::{Selection, Tile};
use crate::{Float, GlobalArray2, Patch, Result};
use ndarray::{Ix1, Ix2, NewAxis, s};
use rma_engine::{Call, Handle, Op};
use std::ops::Range;

/// The most rows or columns of the result, and steps of the inner axis, in one local product.
const BAND: usize = 1024;
const PANEL: usize = 256;
/// A panel ends with a block, so that it can be read in place, unless that makes it shorter than this.
const SHORT_PANEL: usize = 32;

/// Ranges of rows or of columns, which follow each other in this rank's memory.
type Band = [Range<usize>];

fn width(band: &Band) -> usize {
    band.iter().map(Range::len).sum()
}

fn rectangle(matrix: &Region, rows: &Range<usize>, columns: &Range<usize>) -> Selection {
    let mut tile = Tile::default();
    tile.first[..2].copy_from_slice(&[rows.start, columns.start]);
    tile.shape[..2].copy_from_slice(&[rows.len(), columns.len()]);
    matrix.selection.part(&tile)
}

/// Groups this rank's `ranges` on one axis of `c`. Small cyclic blocks thus make one large product.
fn bands(c: &Region, along: usize, ranges: &Band) -> Vec<Vec<Range<usize>>> {
    let adjoining = c.selection.steps[along].abs() == 1 && !c.storage.distribution.has_ghosts();
    let (mut bands, mut room) = (Vec::<Vec<_>>::new(), 0);
    for range in ranges {
        for start in range.clone().step_by(BAND) {
            let part = start..range.end.min(start + BAND);
            if !adjoining || part.len() > room {
                bands.push(Vec::new());
                room = BAND;
            }
            room -= part.len();
            bands.last_mut().expect("pushed above").push(part);
        }
    }
    bands
}

/// Cuts the inner axis, which is the second of both `factors`.
fn panels(factors: [&Region; 2]) -> Vec<Range<usize>> {
    let (mut panels, mut start, len) = (Vec::new(), 0, factors[0].selection.shape[1]);
    while start < len {
        let blocks = factors.map(|f| {
            f.storage
                .distribution
                .run_in_block(&f.selection, 1, start)
                .0
        });
        let long = blocks.into_iter().filter(|&block| block >= SHORT_PANEL);
        let end = start + long.fold(PANEL.min(len - start), usize::min);
        panels.push(start..end);
        start = end;
    }
    panels
}

/// Where `band` by `panel` of `factor` is, or will be once `handle` is complete.
///
/// # Safety
/// A phase borrows `factor`, and `buffer` is left alone until `handle` is complete.
unsafe fn provide(
    factor: &Region,
    band: &Band,
    panel: &Range<usize>,
    buffer: &mut Buffer,
    handle: &mut Handle,
) -> Result<Memory> {
    let (storage, mut all) = (&factor.storage, rectangle(factor, &band[0], panel));
    if let (1, Some(memory)) = (band.len(), storage.mapped(&all)) {
        storage.count_read(&all);
        return Ok(memory);
    }
    all.shape[0] = width(band);
    let memory = Memory::like(
        buffer.reserve(all.len() * storage.element),
        &all,
        storage.element,
    );
    let mut done = 0;
    for range in band {
        // SAFETY: the caller's contract, and the buffer has room for the whole band.
        unsafe {
            storage.start(
                Op::Get,
                &rectangle(factor, range, panel),
                &memory.at(&[done]),
                handle,
            )?
        };
        done += range.len();
    }
    Ok(memory)
}

/// Gets the sizes `[m, k, n]`, whether this part of `c` is new, and the memory of `a`, `bᵀ` and `c`.
type Product<'a> = dyn Fn([usize; 3], bool, [Memory; 3]) + 'a;

/// # Safety
/// The shapes agree and are not empty, and a phase borrows the `factors` and, mutably, `c`.
unsafe fn multiply(c: &Region, factors: [&Region; 2], product: &Product) -> Result<()> {
    let distribution = &c.storage.distribution;
    let Some(position) = distribution.position else {
        return Ok(());
    };
    let ranges = distribution.ranges(&c.selection, Some(position));
    let [rows, columns] = [0, 1].map(|along| bands(c, along, &ranges[along]));
    // Ranks start at different panels, so that they do not all turn to the same owner.
    let mut panels = panels(factors);
    let turn = panels.len() * position / distribution.grid_size();
    panels.rotate_left(turn);

    let mut buffers = <[[Buffer; 2]; 2]>::default();
    let mut ready: Option<(InFlight, _, _, _)> = None;
    let finish = |(arriving, sizes, new, sides)| {
        drop::<InFlight>(arriving);
        product(sizes, new, sides)
    };
    for (rows, columns) in rows
        .iter()
        .flat_map(|r| columns.iter().map(move |c| (r, c)))
    {
        let own = c.storage.mapped(&rectangle(c, &rows[0], &columns[0]));
        let own = own.expect("this rank maps its own blocks");
        for (number, panel) in panels.iter().enumerate() {
            buffers.swap(0, 1);
            let ([left, right], mut arriving) = (&mut buffers[0], InFlight::new(&c.storage));
            // SAFETY: the caller's contract. These buffers' last product has been finished.
            let sides = unsafe {
                let a = provide(factors[0], rows, panel, left, &mut arriving.handle)?;
                [
                    a,
                    provide(factors[1], columns, panel, right, &mut arriving.handle)?,
                    own,
                ]
            };
            let sizes = [width(rows), panel.len(), width(columns)];
            ready
                .replace((arriving, sizes, number == 0, sides))
                .map(finish);
        }
    }
    ready.map(finish);
    Ok(())
}

/// # Products
impl<T: Float> Patch<T, Ix2> {
    /// Sets the matrix to `alpha * a * b + beta * self`. Collective. Pass `a.t()` to transpose `a`.
    ///
    /// If `beta` is 0, the old elements are not read, so they may be NaN.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_shape_fn(&world, (3, 2), |(i, j)| (i + j) as f64)?;
    /// let mut c = GlobalArray::from_elem(&world, (2, 2), 1.0)?;
    /// c.gemm(2.0, &a.t(), &a, -1.0)?;
    /// assert_eq!(c.to_array()?, array![[9.0, 15.0], [15.0, 27.0]]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn gemm(&mut self, alpha: T, a: &Self, b: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("gemm");
        let _phase = Phase::open("gemm", &[self.region(), a.region(), b.region()])?;
        let ((m, k), n) = (a.dim(), b.dim().1);
        same_shape(&[k, n], b.shape())?;
        same_shape(&[m, n], self.shape())?;
        let scaled = |x: &mut T| {
            *x = if beta == T::zeroed() {
                beta
            } else {
                beta.times(*x)
            }
        };
        let matrix = |memory: Memory, [rows, columns]: [usize; 2]| -> Matrix<T> {
            let stride = |along: usize| memory.strides[along] / size_of::<T>() as isize;
            (memory.start.cast(), stride(rows), stride(columns))
        };
        // SAFETY: the phase, the shapes, and the borrows and types in the signature.
        unsafe {
            if m == 0 || k == 0 || n == 0 {
                return lanes(&[self.region()], Access::Write, Order::Any, &mut |lane| {
                    lane.write().iter_mut().for_each(scaled)
                });
            }
            multiply(
                self.region(),
                [a.region(), b.t().region()],
                &|sizes, new, [a, b, c]| {
                    let matrices = [matrix(a, [0, 1]), matrix(b, [1, 0]), matrix(c, [0, 1])];
                    product::product(sizes, [alpha, if new { beta } else { T::UNIT }], matrices)
                },
            )
        }
    }

    /// The product `self * other`, in a new array of regular blocks. Collective.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<GlobalArray2<T>> {
        let _call = Call::enter("matmul");
        let mut product = GlobalArray2::zeros(self.group(), (self.dim().0, other.dim().1))?;
        product.gemm(T::UNIT, self, other, T::zeroed())?;
        Ok(product)
    }
}

impl<T: Float> Patch<T, Ix1> {
    /// Sets the vector to `alpha * a * x + beta * self`. Collective.
    #[track_caller]
    pub fn gemv(&mut self, alpha: T, a: &Patch<T, Ix2>, x: &Self, beta: T) -> Result<()> {
        let _call = Call::enter("gemv");
        let column = s![.., NewAxis];
        (self.slice_mut(column)?).gemm(alpha, a, &*x.slice(column)?, beta)
    }
}
