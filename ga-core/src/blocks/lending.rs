//! Views of the blocks of several arrays, in one phase.

use crate::storage::phase::Phase;
use crate::storage::region::Region;
use crate::{Block, BlockMut, GlobalArray, Group, Result};
use bytemuck::Pod;
use ndarray::Dimension;
use rma_engine::Call;

/// The arrays that a call borrows. Other crates cannot name this type, which seals [`Arrays`].
#[derive(Default)]
pub struct Borrows<'a> {
    regions: Vec<&'a Region>,
    /// For each region, whether it is borrowed mutably.
    mutable: Vec<bool>,
}

/// What [`Group::local`] takes: `&GlobalArray`, `&mut GlobalArray`, or a tuple of 2 to 6 of these.
pub trait Arrays {
    /// A `Vec` of [`Block`] for a `&`, a `Vec` of [`BlockMut`] for a `&mut`, or a tuple of these.
    type Blocks<'a>;

    /// Adds each of the arrays to `borrows`.
    #[doc(hidden)]
    fn list<'a>(&'a self, borrows: &mut Borrows<'a>);

    /// Makes views of this rank's blocks. `listed` is not read, and only keeps other crates from
    /// calling the method.
    ///
    /// # Safety
    /// Every rank holds these borrows for all of `'a`, and the method is called only once.
    #[doc(hidden)]
    unsafe fn lend<'a>(&self, listed: &Borrows) -> Self::Blocks<'a>;
}

impl<T: Pod, D: Dimension> Arrays for &GlobalArray<T, D> {
    type Blocks<'a> = Vec<Block<'a, T, D>>;

    fn list<'a>(&'a self, borrows: &mut Borrows<'a>) {
        borrows.regions.push(&self.region);
        borrows.mutable.push(false);
    }

    unsafe fn lend<'a>(&self, _: &Borrows) -> Self::Blocks<'a> {
        // SAFETY: every rank holds a `&` of the array, so none writes.
        self.blocks(|raw| unsafe { raw.deref_into_view() })
    }
}

impl<T: Pod, D: Dimension> Arrays for &mut GlobalArray<T, D> {
    type Blocks<'a> = Vec<BlockMut<'a, T, D>>;

    fn list<'a>(&'a self, borrows: &mut Borrows<'a>) {
        borrows.regions.push(&self.region);
        borrows.mutable.push(true);
    }

    unsafe fn lend<'a>(&self, _: &Borrows) -> Self::Blocks<'a> {
        // SAFETY: every rank holds a `&mut` of the array, and blocks do not overlap.
        self.blocks(|raw| unsafe { raw.deref_into_view_mut() })
    }
}

/// Implements [`Arrays`] for tuples. A row gives each field's type parameter and number.
macro_rules! tuples {
    ($($($name:ident $field:tt)+;)*) => {$(
        impl<$($name: Arrays),+> Arrays for ($($name),+) {
            type Blocks<'a> = ($($name::Blocks<'a>),+);

            fn list<'a>(&'a self, borrows: &mut Borrows<'a>) {
                $(self.$field.list(borrows);)+
            }

            unsafe fn lend<'a>(&self, listed: &Borrows) -> Self::Blocks<'a> {
                // SAFETY: the tuple's borrows are those of its fields, each of which lends once.
                unsafe { ($(self.$field.lend(listed)),+) }
            }
        }
    )*};
}

tuples! {
    A 0 B 1;
    A 0 B 1 C 2;
    A 0 B 1 C 2 D 3;
    A 0 B 1 C 2 D 3 E 4;
    A 0 B 1 C 2 D 3 E 4 F 5;
}

impl Group {
    /// Lends this rank's blocks of several of the group's arrays to `work`, without a copy.
    /// Collective, with one sync before and one after.
    ///
    /// It is [`GlobalArray::local`] for each `&`, and [`GlobalArray::local_mut`] for each `&mut`.
    /// Arrays of one layout have the same blocks, in the same order.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let x = GlobalArray::from_elem(&world, 9, 2.0)?;
    /// let mut y = GlobalArray1::<f64>::zeros_like(&x)?;
    /// world.local((&x, &mut y), |(x, mut y)| {
    ///     for (x, y) in x.iter().zip(&mut y) {
    ///         y.view_mut().scaled_add(0.5, &x.view());
    ///     }
    /// })?;
    /// assert_eq!(y.sum()?, 9.0);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn local<A: Arrays, R>(
        &self,
        arrays: A,
        work: impl FnOnce(A::Blocks<'_>) -> R,
    ) -> Result<R> {
        let _call = Call::enter("local");
        let mut borrows = Borrows::default();
        arrays.list(&mut borrows);
        let _phase = Phase::on(self, "local", &borrows.regions, &borrows.mutable)?;
        // SAFETY: the phase has shown that every rank holds these borrows, and outlasts `work`.
        let blocks = unsafe { arrays.lend(&borrows) };
        Ok(Call::suspended(|| work(blocks)))
    }
}
