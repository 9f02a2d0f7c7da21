//! Scans and packing. Whatever the layout, each rank takes an equal range of indices, and passes over
//! it twice: to sum it up for the later ranks, and to write.

use crate::geometry::tile::chunks;
use crate::groups::threads::Share;
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{GlobalArray1, Group, Patch, Result};
use bytemuck::Pod;
use ndarray::{Array1, Ix1, s};
use rma_engine::Call;
use std::ops::Range;

type Mask = Patch<i32, Ix1>;

fn own_chunks(group: &Group, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    chunks(Share::new(group.rank(), group.size()).of(len), 1 << 16)
}

/// How many elements `mask` selects before this rank's range, and in all.
fn count(phase: &Phase, mask: &Mask) -> Result<(usize, usize)> {
    let group = mask.group();
    let selected = |range| {
        Ok(mask
            .get(s![range])?
            .iter()
            .filter(|&&flag| flag != 0)
            .count())
    };
    let own: Result<usize> = own_chunks(group, mask.len()).map(selected).sum();
    let counts = group.all_gather(phase.step(own)?)?;
    Ok((counts[..group.rank()].iter().sum(), counts.iter().sum()))
}

/// # Scans and packing
///
/// A mask has the vector's length, and selects the elements at which it is not 0.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let mut a = GlobalArray::from_elem(&world, 5, 1.0)?;
/// let mask = GlobalArray::from_shape_fn(&world, 5, |i| [0, 0, 1, 0, 1][i])?;
/// a.scan(|sum, x| sum + x)?;
/// assert_eq!(a.pack(&mask)?.to_array()?, array![3.0, 5.0]);
/// a.scan_segments(&mask, |first, _| first)?;
/// assert_eq!(a.to_array()?, array![1.0, 1.0, 3.0, 3.0, 5.0]);
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Pod> Patch<T, Ix1> {
    /// Replaces each element with `combine` of all up to and including it. Collective.
    ///
    /// `combine` must be associative. Its first argument stands for the earlier elements.
    #[track_caller]
    pub fn scan(&mut self, combine: impl Fn(T, T) -> T) -> Result<()> {
        let _call = Call::enter("scan");
        self.scan_from("scan", None, combine)
    }

    /// A [`scan`](Self::scan) that starts again at each element that `starts` selects. Collective.
    #[track_caller]
    pub fn scan_segments(
        &mut self,
        starts: &Patch<i32, Ix1>,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let _call = Call::enter("scan_segments");
        self.scan_from("scan_segments", Some(starts), combine)
    }

    fn scan_from(
        &mut self,
        name: &'static str,
        starts: Option<&Mask>,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let region = self.region().clone();
        let phase = Phase::in_step(name, &[&region, starts.map_or(&region, Patch::region)])?;
        let group = &region.storage.group;
        let next = |carry: Option<T>, restarts: bool, x| match carry {
            Some(carry) if !restarts => combine(carry, x),
            _ => x,
        };
        // Returns the last value, and whether a segment started.
        let mut pass = |mut carry, writes: bool| {
            let mut restarted = false;
            for range in own_chunks(group, self.len()) {
                let mut values = self.get(s![range.clone()])?;
                let flags = starts
                    .map(|starts| starts.get(s![range.clone()]))
                    .transpose()?;
                for (i, x) in values.iter_mut().enumerate() {
                    let restarts = flags.as_ref().is_some_and(|flags| flags[i] != 0);
                    *x = next(carry, restarts, *x);
                    (carry, restarted) = (Some(*x), restarted || restarts);
                }
                if writes {
                    self.put(s![range], &values)?;
                }
            }
            Ok((carry, restarted))
        };
        let (last, restarted) = phase.step(pass(None, false))?;
        let lasts = group.all_gather(last.unwrap_or(T::zeroed()))?;
        // Ranges are empty only on the last ranks, which no other depends on.
        let earlier = lasts
            .into_iter()
            .zip(group.all_gather(u8::from(restarted))?);
        let carry = (earlier.take(last.map_or(0, |_| group.rank())))
            .fold(None, |carry, (x, restarts)| {
                Some(next(carry, restarts != 0, x))
            });
        phase.finish(pass(carry, true).map(drop))
    }

    /// A new vector of the elements that `mask` selects, in order. Collective.
    #[track_caller]
    pub fn pack(&self, mask: &Patch<i32, Ix1>) -> Result<GlobalArray1<T>> {
        let _call = Call::enter("pack");
        let phase = Phase::in_step("pack", &[self.region(), mask.region()])?;
        let (mut done, total) = count(&phase, mask)?;
        let mut packed = GlobalArray1::zeros(self.group(), total)?;
        phase.finish(own_chunks(self.group(), self.len()).try_for_each(|range| {
            let pairs = (self.get(s![range.clone()])?.into_iter()).zip(mask.get(s![range])?);
            let kept = Array1::from_iter(pairs.filter_map(|(x, flag)| (flag != 0).then_some(x)));
            done += kept.len();
            packed.put(s![done - kept.len()..done], &kept)
        }))?;
        Ok(packed)
    }

    /// Sets the elements that `mask` selects from `packed`, which has one for each. Collective.
    #[track_caller]
    pub fn unpack(&mut self, mask: &Patch<i32, Ix1>, packed: &Self) -> Result<()> {
        let _call = Call::enter("unpack");
        let region = self.region().clone();
        let phase = Phase::open("unpack", &[&region, mask.region(), packed.region()])?;
        same_shape(self.shape(), mask.shape())?;
        let (mut done, total) = count(&phase, mask)?;
        same_shape(&[total], packed.shape())?;
        phase.finish(own_chunks(mask.group(), mask.len()).try_for_each(|range| {
            let (mut values, flags) = (self.get(s![range.clone()])?, mask.get(s![range.clone()])?);
            let cells = values.iter_mut().zip(flags).filter(|(_, flag)| *flag != 0);
            let cells: Vec<_> = cells.map(|(cell, _)| cell).collect();
            done += cells.len();
            let new = packed.get(s![done - cells.len()..done])?;
            cells.into_iter().zip(new).for_each(|(cell, x)| *cell = x);
            self.put(s![range], &values)
        }))
    }
}
