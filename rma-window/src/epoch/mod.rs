//! Epochs, and the operations inside them.
//!
//! An epoch exists only as the argument of a closure, and the call that runs the closure closes the
//! epoch. So a program cannot leave one open by `mem::forget`. Buffers are borrowed for `'env`, a
//! lifetime that outlasts that call.

mod access;
mod active;
mod checks;
mod operations;
mod passive;
mod request;
mod transfer;

pub use access::Access;
pub use active::{Exposure, FenceEpoch};
pub use passive::{Flush, Passive};
pub use request::Request;

/// Makes an epoch dereference to one of its fields, so that it has that field's methods.
macro_rules! wraps {
    ($epoch:ident, $field:ident: $inner:ty) => {
        impl<'env, T> std::ops::Deref for $epoch<'env, T> {
            type Target = $inner;
            #[inline(always)]
            fn deref(&self) -> &$inner {
                &self.$field
            }
        }
    };
}

wraps!(Access, view: crate::View<T>);
wraps!(Exposure, view: crate::View<T>);
wraps!(FenceEpoch, view: crate::View<T>);
wraps!(Passive, access: Access<'env, T>);
