//! The ways to pass operands.

#![forbid(unsafe_code)]

/// The operands of [`einsum`](crate::einsum): one reference, a tuple of 1 to 8, or a `Vec`.
pub trait Operands<V> {
    /// The operands in their order.
    fn into_vec(self) -> Vec<V>;
}

impl<'a, V, A: ?Sized> Operands<V> for &'a A
where
    &'a A: Into<V>,
{
    fn into_vec(self) -> Vec<V> {
        vec![self.into()]
    }
}

impl<V, A: Into<V>> Operands<V> for Vec<A> {
    fn into_vec(self) -> Vec<V> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuples {
    ($($($name:ident $field:tt)+;)*) => {$(
        impl<V, $($name: Into<V>),+> Operands<V> for ($($name,)+) {
            fn into_vec(self) -> Vec<V> {
                vec![$(self.$field.into()),+]
            }
        }
    )*};
}

tuples! {
    A 0;
    A 0 B 1;
    A 0 B 1 C 2;
    A 0 B 1 C 2 D 3;
    A 0 B 1 C 2 D 3 E 4;
    A 0 B 1 C 2 D 3 E 4 F 5;
    A 0 B 1 C 2 D 3 E 4 F 5 G 6;
    A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7;
}
