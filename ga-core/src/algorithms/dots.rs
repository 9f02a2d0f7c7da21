//! Several dot products in one reduction.

use super::reduce::own_total;
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{Element, Group, Patch, Result};
use ndarray::Dimension;
use rma_engine::Call;

impl Group {
    /// [`Patch::dot`] of each pair. Collective, with only as many syncs as a single product takes.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let x = GlobalArray::from_elem(&world, 10, 2.0)?;
    /// let y = GlobalArray::from_elem(&world, 10, 3.0)?;
    /// assert_eq!(world.dots(&[(&x, &x), (&x, &y)])?, [40.0, 60.0]);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn dots<T: Element, D: Dimension>(&self, pairs: &[Pair<T, D>]) -> Result<Vec<T>> {
        let _call = Call::enter("dots");
        self.sums_of_products("dots", pairs, T::times)
    }

    /// [`dots`](Self::dots), with the first of each pair conjugated. Collective.
    #[track_caller]
    pub fn conj_dots<T: Element, D: Dimension>(&self, pairs: &[Pair<T, D>]) -> Result<Vec<T>> {
        let _call = Call::enter("conj_dots");
        self.sums_of_products("conj_dots", pairs, |a, b| a.conjugated().times(b))
    }

    fn sums_of_products<T: Element, D: Dimension>(
        &self,
        name: &'static str,
        pairs: &[Pair<T, D>],
        product: impl Fn(T, T) -> T + Sync,
    ) -> Result<Vec<T>> {
        let operands: Vec<_> = pairs
            .iter()
            .flat_map(|(a, b)| [a.region(), b.region()])
            .collect();
        let phase = Phase::on(self, name, &operands, &())?;
        for (a, b) in pairs {
            same_shape(a.shape(), b.shape())?;
        }
        let mut sums = Vec::with_capacity(pairs.len());
        for pair in operands.chunks(2) {
            // SAFETY: the phase borrows every operand, all hold `T`, and each pair has one shape.
            sums.push(phase.own_part(unsafe { own_total(pair, &product, T::plus) }));
        }
        // With no pairs, dropping the phase closes it.
        if !sums.is_empty() {
            phase.close_with_each(&mut sums, &T::plus);
        }
        Ok(sums)
    }
}

type Pair<'a, T, D> = (&'a Patch<T, D>, &'a Patch<T, D>);
