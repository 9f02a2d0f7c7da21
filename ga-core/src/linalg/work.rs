//! A private copy of a matrix in the form that solvers take: in double precision, and column-major.

use crate::storage::region::Region;
use crate::values::element::sealed::Double;
use crate::{Error, Float, GlobalArray2, GlobalView, GlobalViewMut, Group, Layout, Patch, Result};
use ndarray::Ix2;
use std::any::TypeId;

/// Other ranks reach it only inside collective calls, so between those each rank has its part alone.
pub(super) struct Work<W> {
    transposed: GlobalArray2<W>,
    /// The rows and the columns of this rank's part.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

impl<W: Double> Work<W> {
    /// Zeros, with the layout of the transpose. Collective.
    pub fn zeros(group: &Group, transposed: Layout<Ix2>) -> Result<Self> {
        let transposed = GlobalArray2::zeros(group, transposed)?;
        let Region { storage, selection } = &transposed.region;
        let own = (storage.distribution.position)
            .map(|own| storage.distribution.ranges(selection, Some(own)));
        let [columns, rows] = [0, 1].map(|axis| {
            own.iter()
                .flat_map(|own| own[axis].clone())
                .flatten()
                .collect()
        });
        Ok(Work {
            transposed,
            rows,
            columns,
        })
    }

    pub fn view(&self) -> GlobalView<'_, W, Ix2> {
        self.transposed.t()
    }

    pub fn view_mut(&mut self) -> GlobalViewMut<'_, W, Ix2> {
        self.transposed.t_mut()
    }

    pub fn dim(&self) -> (usize, usize) {
        self.view().dim()
    }

    /// This rank's part, one column after another.
    pub fn local(&mut self) -> &mut [W] {
        let storage = &self.transposed.region.storage;
        match storage.distribution.own_cells() {
            0 => &mut [],
            // SAFETY: these are this rank's cells. No rank reaches them outside a collective call,
            // which cannot start while `self` is borrowed.
            cells => unsafe { std::slice::from_raw_parts_mut(storage.own_start().cast(), cells) },
        }
    }

    /// Visits each column of this rank's part: its index, its rows' indices and its elements.
    pub fn each_column(&mut self, mut visit: impl FnMut(usize, &[usize], &mut [W])) {
        let (rows, columns) = (self.rows.clone(), self.columns.clone());
        for (column, cells) in columns
            .into_iter()
            .zip(self.local().chunks_mut(rows.len().max(1)))
        {
            visit(column, &rows, cells);
        }
    }
}

/// Copies between precisions. Collective.
pub(super) fn convert<T: Float, U: Float>(
    to: &mut Patch<T, Ix2>,
    from: &Patch<U, Ix2>,
) -> Result<()> {
    match TypeId::of::<T>() == TypeId::of::<U>() {
        true => to.assign(Patch::of(from.region())),
        false => to.par_zip_mut_with(from, |to, from| *to = T::from_parts(from.parts())),
    }
}

/// Within a factor of 1.5 of the magnitude, and quick.
#[inline]
pub(super) fn size<W: Double>(x: W) -> f64 {
    let [re, im] = x.parts();
    re.abs() + im.abs()
}

#[inline]
pub(super) fn scaled<W: Double>(x: W, factor: f64) -> W {
    W::from_parts(x.parts().map(|part| part * factor))
}

/// A power of two that brings `size` near 1, and so rounds nothing.
pub(super) fn reciprocal(size: f64) -> f64 {
    match size {
        0.0 => 1.0,
        _ => 2_f64.powi(-size.log2().clamp(-1000.0, 1000.0) as i32),
    }
}

/// Gives every rank an error unless each has seen only finite elements. Collective.
pub(super) fn require_finite(group: &Group, finite: bool) -> Result<()> {
    group.all_ok(if finite {
        Ok(())
    } else {
        Err(Error::NotFinite)
    })
}
