//! Views of complex conjugates, and the factors that products take.

#![forbid(unsafe_code)]

use crate::{GlobalView, Patch};
use ndarray::{Dimension, Ix2};
use std::ops::Deref;

/// The complex conjugates of a patch's elements, from [`Patch::conj`] or [`Patch::adjoint`].
///
/// Products take it as a [`Factor`] with no copy. For anything else, [`duplicate`](Self::duplicate) it.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_elem(&world, (3, 1), Complex64::new(0.0, 2.0))?;
/// assert_eq!(a.adjoint().matmul(&a)?.get_element((0, 0))?, 12.0.into());
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conjugated<'a, T, D>(GlobalView<'a, T, D>);

impl<'a, T, D: Dimension> Conjugated<'a, T, D> {
    /// The length of each axis. Local.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements as they are stored. Local.
    pub fn conj(&self) -> &GlobalView<'a, T, D> {
        &self.0
    }
}

impl<T, D> Patch<T, D> {
    /// The complex conjugates. Local, and copies nothing.
    pub fn conj(&self) -> Conjugated<'_, T, D> {
        Conjugated(self.view_of(self.region().selection))
    }
}

impl<T> Patch<T, Ix2> {
    /// The conjugate transpose. Local, and copies nothing.
    pub fn adjoint(&self) -> Conjugated<'_, T, Ix2> {
        Conjugated(self.t())
    }
}

impl<'a, T, D: Dimension> GlobalView<'a, T, D> {
    /// [`Patch::conj`], for chains.
    pub fn conj(&self) -> Conjugated<'a, T, D> {
        Conjugated(GlobalView {
            region: self.region.clone(),
            borrow: self.borrow,
        })
    }
}

impl<'a, T> GlobalView<'a, T, Ix2> {
    /// [`Patch::adjoint`], for chains.
    pub fn adjoint(&self) -> Conjugated<'a, T, Ix2> {
        Conjugated(self.t())
    }
}

/// What a product multiplies: an array, a view, a [`Patch`] or a [`Conjugated`] view.
pub trait Factor<T, D> {
    /// The elements as they are stored.
    fn stored(&self) -> &Patch<T, D>;

    /// Whether the product uses the conjugates of the stored elements.
    fn is_conjugated(&self) -> bool;
}

impl<T, D> Factor<T, D> for Patch<T, D> {
    fn stored(&self) -> &Patch<T, D> {
        self
    }

    fn is_conjugated(&self) -> bool {
        false
    }
}

impl<T, D> Factor<T, D> for Conjugated<'_, T, D> {
    fn stored(&self) -> &Patch<T, D> {
        &self.0
    }

    fn is_conjugated(&self) -> bool {
        true
    }
}

impl<T, D, P: Deref<Target: Factor<T, D>>> Factor<T, D> for P {
    fn stored(&self) -> &Patch<T, D> {
        (**self).stored()
    }

    fn is_conjugated(&self) -> bool {
        (**self).is_conjugated()
    }
}
