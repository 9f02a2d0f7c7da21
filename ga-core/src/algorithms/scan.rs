//! Scans and packing.
//!
//! Whatever the layout, each rank takes an equal range of indices, and passes over the range twice. The
//! first pass sums the range up for the later ranks. The second pass writes.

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

/// This rank's range of `0..len`, in chunks that are fetched one at a time.
fn own_chunks(group: &Group, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    const CHUNK_LEN: usize = 1 << 16;
    chunks(Share::new(group.rank(), group.size()).of(len), CHUNK_LEN)
}

/// How many elements a mask selects.
struct Selected {
    before_own_range: usize,
    total: usize,
}

/// Counts the elements that `mask` selects. Collective.
fn count_selected(phase: &Phase, mask: &Mask) -> Result<Selected> {
    let group = mask.group();
    let own = phase.step(count_in_own_range(mask))?;
    let counts = group.all_gather(own)?;
    Ok(Selected {
        before_own_range: counts[..group.rank()].iter().sum(),
        total: counts.iter().sum(),
    })
}

fn count_in_own_range(mask: &Mask) -> Result<usize> {
    let mut count = 0;
    for range in own_chunks(mask.group(), mask.len()) {
        let flags = mask.get(s![range])?;
        count += flags.iter().filter(|&&flag| flag != 0).count();
    }
    Ok(count)
}

/// The two passes of a scan.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Summarize,
    Write,
}

/// What later ranks need to know of one rank's range.
struct Summary<T> {
    /// The scan's value at the end of the range, unless there has been no element.
    last: Option<T>,
    /// Whether a segment starts within the range. If so, `last` owes nothing to earlier ranges.
    restarted: bool,
}

/// The scan's value at the element `x`. `carry` is its value at the element before, if there is one.
#[inline(always)]
fn scan_step<T>(carry: Option<T>, restarts: bool, x: T, combine: &impl Fn(T, T) -> T) -> T {
    match carry {
        Some(carry) if !restarts => combine(carry, x),
        _ => x,
    }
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
    /// Replaces each element with `combine` of all elements up to and including it. Collective.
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
        // The phase borrows a clone of the region, which leaves `self` free for the puts.
        let region = self.region().clone();
        let phase =
            Phase::open_same_shape(name, &[&region, starts.map_or(&region, Patch::region)])?;
        let group = &region.storage.group;
        let summary = self.scan_own_range(Pass::Summarize, None, starts, &combine);
        let Summary { last, restarted } = phase.step(summary)?;
        let all_last = group.all_gather(last.unwrap_or(T::zeroed()))?;
        let all_restarted = group.all_gather(u8::from(restarted))?;
        // Only the last ranks can have empty ranges, and they need no carry. So the zeros that they
        // contribute are never combined.
        let mut carry = None;
        if last.is_some() {
            for rank in 0..group.rank() {
                let restarts = all_restarted[rank] != 0;
                carry = Some(scan_step(carry, restarts, all_last[rank], &combine));
            }
        }
        let written = self.scan_own_range(Pass::Write, carry, starts, &combine);
        phase.finish(written.map(drop))
    }

    /// One pass over this rank's range. `carry` is the scan's value just before the range.
    fn scan_own_range(
        &mut self,
        pass: Pass,
        mut carry: Option<T>,
        starts: Option<&Mask>,
        combine: &impl Fn(T, T) -> T,
    ) -> Result<Summary<T>> {
        let mut restarted = false;
        for range in own_chunks(self.group(), self.len()) {
            let mut values = self.get(s![range.clone()])?;
            let flags = match starts {
                Some(starts) => Some(starts.get(s![range.clone()])?),
                None => None,
            };
            for (i, x) in values.iter_mut().enumerate() {
                let restarts = flags.as_ref().is_some_and(|flags| flags[i] != 0);
                *x = scan_step(carry, restarts, *x, combine);
                carry = Some(*x);
                restarted |= restarts;
            }
            if pass == Pass::Write {
                self.put(s![range], &values)?;
            }
        }
        Ok(Summary {
            last: carry,
            restarted,
        })
    }

    /// A new vector of the elements that `mask` selects, in order. Collective.
    #[track_caller]
    pub fn pack(&self, mask: &Patch<i32, Ix1>) -> Result<GlobalArray1<T>> {
        let _call = Call::enter("pack");
        let phase = Phase::open_same_shape("pack", &[self.region(), mask.region()])?;
        let selected = count_selected(&phase, mask)?;
        let mut packed = GlobalArray1::zeros(self.group(), selected.total)?;
        phase.finish(self.pack_own_range(mask, &mut packed, selected.before_own_range))?;
        Ok(packed)
    }

    /// Puts the selected elements of this rank's range into `packed`, from index `next` on.
    fn pack_own_range(&self, mask: &Mask, packed: &mut Self, mut next: usize) -> Result<()> {
        for range in own_chunks(self.group(), self.len()) {
            let values = self.get(s![range.clone()])?;
            let flags = mask.get(s![range])?;
            let pairs = values.into_iter().zip(flags);
            let kept = Array1::from_iter(pairs.filter_map(|(x, flag)| (flag != 0).then_some(x)));
            packed.put(s![next..next + kept.len()], &kept)?;
            next += kept.len();
        }
        Ok(())
    }

    /// Sets the elements that `mask` selects from `packed`, which has a value for each. Collective.
    #[track_caller]
    pub fn unpack(&mut self, mask: &Patch<i32, Ix1>, packed: &Self) -> Result<()> {
        let _call = Call::enter("unpack");
        let region = self.region().clone();
        let phase = Phase::open("unpack", &[&region, mask.region(), packed.region()])?;
        same_shape(self.shape(), mask.shape())?;
        let selected = count_selected(&phase, mask)?;
        same_shape(&[selected.total], packed.shape())?;
        phase.finish(self.unpack_own_range(mask, packed, selected.before_own_range))
    }

    /// Sets the selected elements of this rank's range from `packed`, from its index `next` on.
    fn unpack_own_range(&mut self, mask: &Mask, packed: &Self, mut next: usize) -> Result<()> {
        for range in own_chunks(mask.group(), mask.len()) {
            let mut values = self.get(s![range.clone()])?;
            let flags = mask.get(s![range.clone()])?;
            let mut cells = Vec::new();
            for (cell, flag) in values.iter_mut().zip(flags) {
                if flag != 0 {
                    cells.push(cell);
                }
            }
            let new_values = packed.get(s![next..next + cells.len()])?;
            next += cells.len();
            for (cell, x) in cells.into_iter().zip(new_values) {
                *cell = x;
            }
            self.put(s![range], &values)?;
        }
        Ok(())
    }
}
