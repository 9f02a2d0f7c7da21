//! Borrowed patches of an array.

#![forbid(unsafe_code)]

use crate::Patch;
use crate::selection::Selection;
use crate::store::Store;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A patch without its type.
#[derive(Clone)]
pub(crate) struct Window {
    pub store: Arc<Store>,
    pub selection: Selection,
}

impl Window {
    pub fn with(&self, selection: Selection) -> Window {
        let store = self.store.clone();
        Window { store, selection }
    }

    pub fn is_whole(&self) -> bool {
        let (view, shape) = (&self.selection, &self.store.plan.shape);
        view.shape() == shape && (0..view.ndim).all(|i| view.axis(i) == i && view.steps[i] == 1)
    }
}

impl Hash for Window {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let view = &self.selection;
        (self.store.id, &view.origin[..self.store.plan.shape.len()]).hash(state);
        (0..view.ndim).for_each(|i| (view.shape[i], view.steps[i], view.axis(i)).hash(state));
    }
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (view, shape) = (&self.selection, &self.store.plan.shape);
        if !self.is_whole() {
            let (origin, steps) = (&view.origin[..shape.len()], &view.steps[..view.ndim]);
            let axes: Vec<_> = (0..view.ndim).map(|along| view.axis(along)).collect();
            write!(out, "{:?} from {origin:?} ", view.shape())?;
            write!(out, "by steps {steps:?} along axes {axes:?} of ")?;
        }
        write!(
            out,
            "array #{:04x} of shape {shape:?}",
            self.store.id as u16
        )
    }
}

/// A read-only patch of an array, from [`Patch::slice`] or [`Patch::t`]. It holds no elements.
///
/// Its methods are those of [`Patch`].
#[derive(Clone)]
pub struct GlobalView<'a, T, D> {
    pub(crate) window: Window,
    pub(crate) borrow: PhantomData<&'a (T, D)>,
}

/// A writable patch of an array, from [`Patch::slice_mut`] or [`Patch::t_mut`].
///
/// Its methods are those of [`Patch`].
pub struct GlobalViewMut<'a, T, D> {
    pub(crate) window: Window,
    pub(crate) borrow: PhantomData<&'a mut (T, D)>,
}

macro_rules! is_a_patch {
    ($($type:ty),*) => {$(
        impl<T, D> Deref for $type {
            type Target = Patch<T, D>;

            #[inline(always)]
            fn deref(&self) -> &Patch<T, D> {
                Patch::of(&self.window)
            }
        }

        impl<T, D> fmt::Debug for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                fmt::Debug::fmt(&**self, out)
            }
        }

        impl<T: bytemuck::Pod + fmt::Display, D> fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(&**self, out)
            }
        }
    )*};
}

is_a_patch!(crate::GlobalArray<T, D>, GlobalView<'_, T, D>, GlobalViewMut<'_, T, D>);

impl<T, D> DerefMut for crate::GlobalArray<T, D> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Patch<T, D> {
        Patch::of_mut(&mut self.window)
    }
}

impl<T, D> DerefMut for GlobalViewMut<'_, T, D> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Patch<T, D> {
        Patch::of_mut(&mut self.window)
    }
}
