//! Arrays and views dereference to [`Patch`], and print as a patch does.

#![forbid(unsafe_code)]

use crate::{GlobalArray, GlobalView, GlobalViewMut, Patch};
use std::fmt;
use std::ops::{Deref, DerefMut};

macro_rules! deref_to_patch {
    ($($type:ty),*) => {$(
        impl<T, D> Deref for $type {
            type Target = Patch<T, D>;

            #[inline(always)]
            fn deref(&self) -> &Patch<T, D> {
                Patch::of(&self.region)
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

deref_to_patch!(GlobalArray<T, D>, GlobalView<'_, T, D>, GlobalViewMut<'_, T, D>);

impl<T, D> DerefMut for GlobalArray<T, D> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Patch<T, D> {
        Patch::of_mut(&mut self.region)
    }
}

impl<T, D> DerefMut for GlobalViewMut<'_, T, D> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Patch<T, D> {
        Patch::of_mut(&mut self.region)
    }
}
