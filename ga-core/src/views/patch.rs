//! What arrays and their views have in common: shape, slicing and ownership.

use crate::geometry::tile::dimension;
use crate::storage::region::Region;
use crate::{Group, Result};
use ndarray::{Dimension, IntoDimension};
use rma_engine::Call;
use std::marker::PhantomData;
use std::ops::Range;

/// A whole array or a part of one. It is to [`GlobalArray`](crate::GlobalArray) and the views what
/// `[T]` is to `Vec<T>`: they all dereference to it, and most methods are here.
///
/// Indices count within the patch. Whatever writes takes `&mut self`, from any rank. That is how a
/// collective call knows that no rank is writing to what it borrows.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// fn total(patch: &Patch<i64, Ix2>) -> ga_core::Result<i64> {
///     patch.sum()
/// }
/// let mut a = GlobalArray::from_elem(&world, (4, 6), 1)?;
/// a.slice_mut(s![..2, ..;2])?.fill(0)?;
/// assert_eq!((total(&a)?, total(&a.slice(s![..2, ..])?)?), (18, 6));
/// # Ok::<(), ga_core::Error>(())
/// ```
#[repr(transparent)]
pub struct Patch<T, D> {
    elements: PhantomData<(T, D)>,
    /// Always holds exactly one region. It is a slice so that `Patch` is unsized, which keeps
    /// `mem::swap` from trading a view's region for an array's.
    region: [Region],
}

/// The part of a patch that lies in one block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owned {
    /// The block's owner, in the array's group.
    pub rank: usize,
    /// The part's indices on each axis of the patch.
    pub bounds: Vec<Range<usize>>,
}

impl<T, D> Patch<T, D> {
    #[inline(always)]
    pub(crate) fn of(region: &Region) -> &Self {
        // SAFETY: `Self` is a transparent wrapper of the slice.
        unsafe { &*(std::ptr::from_ref(std::slice::from_ref(region)) as *const Self) }
    }

    #[inline(always)]
    pub(crate) fn of_mut(region: &mut Region) -> &mut Self {
        // SAFETY: `Self` is a transparent wrapper of the slice, which is borrowed mutably.
        unsafe { &mut *(std::ptr::from_mut(std::slice::from_mut(region)) as *mut Self) }
    }

    #[inline(always)]
    pub(crate) fn region(&self) -> &Region {
        &self.region[0]
    }

    /// The group that the array lives on. Local.
    pub fn group(&self) -> &Group {
        &self.region().storage.group
    }

    /// The length of each axis. Local.
    pub fn shape(&self) -> &[usize] {
        self.region().selection.shape()
    }

    /// The number of axes. Local.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements. Local.
    pub fn len(&self) -> usize {
        self.region().selection.len()
    }

    /// Whether there are no elements. Local.
    pub fn is_empty(&self) -> bool {
        self.region().selection.is_empty()
    }

    /// Every block's part of the patch, in row-major order. Local.
    pub fn owners(&self) -> Vec<Owned> {
        owners(self.region(), None)
    }

    /// The bounds of each part of the patch that `rank` owns. Local.
    ///
    /// There is at most one part, unless the array is block-cyclic.
    #[track_caller]
    pub fn bounds(&self, rank: usize) -> Result<Vec<Vec<Range<usize>>>> {
        let _call = Call::enter("bounds");
        self.group().world_rank(rank)?;
        let Some(position) = self.region().storage.distribution.position_of(rank) else {
            return Ok(Vec::new());
        };
        let parts = owners(self.region(), Some(position));
        Ok(parts.into_iter().map(|part| part.bounds).collect())
    }

    /// This rank's [`bounds`](Self::bounds). Local.
    pub fn local_bounds(&self) -> Vec<Vec<Range<usize>>> {
        self.bounds(self.group().rank()).expect("this rank exists")
    }
}

impl<T, D: Dimension> Patch<T, D> {
    /// The shape as a pattern, such as a pair. Local.
    pub fn dim(&self) -> D::Pattern {
        self.raw_dim().into_pattern()
    }

    /// The shape as `ndarray` stores it. Local.
    pub fn raw_dim(&self) -> D {
        dimension(self.shape())
    }

    /// The rank that owns the element at `index`. Local.
    #[track_caller]
    pub fn owner(&self, index: impl IntoDimension<Dim = D>) -> Result<usize> {
        let _call = Call::enter("owner");
        let Region { storage, selection } = self.region();
        let index = selection.element(&index.into_dimension())?;
        let position = storage.distribution.owner_position(&index);
        Ok(storage.distribution.rank_at(position))
    }
}

/// The pieces of a region with their owners. With a `position`, only the pieces that it owns.
fn owners(Region { storage, selection }: &Region, position: Option<usize>) -> Vec<Owned> {
    let distribution = &storage.distribution;
    let mut parts = Vec::new();
    distribution.pieces(selection, position, &mut |tile| {
        let owner = distribution.owner_position(&selection.part(&tile).origin);
        parts.push(Owned {
            rank: distribution.rank_at(owner),
            bounds: (0..selection.ndim).map(|along| tile.range(along)).collect(),
        });
    });
    parts
}
