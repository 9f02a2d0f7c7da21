//! `einsum`, for every kind of tensor.

mod global;
mod local;
mod operands;

pub use global::GlobalOperand;
pub use local::{AddEinsum, LocalOperand};
pub use operands::Operands;

use crate::Result;

/// Contracts tensors as NumPy's `einsum` does, and makes the result.
///
/// `spec` gives each axis of each operand a letter, and names the axes of the result after `->`. The
/// operands are multiplied, and summed over each letter that the result lacks. A letter that an operand
/// repeats selects its diagonal. Pairs of operands are multiplied in the order that costs least.
///
/// The type of the result picks the kind of the operands:
///
/// | Result | Operands | Call | To add to a tensor that exists |
/// |---|---|---|---|
/// | [`GlobalArray`](crate::GlobalArray), in regular blocks | References to arrays, views and [`conj`](crate::Patch::conj) views of one group | Collective | [`Patch::add_einsum`](crate::Patch::add_einsum) |
/// | `ndarray`'s `Array` | References to its arrays and views | Local | [`AddEinsum`] |
/// | `ga-tensor`'s `BlockTensor` | References to block tensors of one group | Collective | Its `add_einsum` |
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_shape_fn(&world, (3, 3), |(i, j)| (3 * i + j) as f64)?;
/// let x = GlobalArray::from_elem(&world, 3, 1.0)?;
/// let y: GlobalArray1<f64> = einsum("ij,kj,k->i", (&a, &a, &x))?;
/// assert_eq!(y.to_array()?, array![42.0, 150.0, 258.0]);
///
/// let rows = a.get(s![..2, ..2])?;
/// let trace: Array0<f64> = einsum("ii->", &rows)?;
/// assert_eq!(trace[()], 4.0);
/// # Ok::<(), ga_core::Error>(())
/// ```
#[track_caller]
pub fn einsum<'a, R: Einsum<'a>>(spec: &str, operands: impl Operands<R::Operand>) -> Result<R> {
    R::einsum(spec, operands.into_vec())
}

/// A tensor that [`einsum`] can make, from operands that are borrowed for `'a`.
pub trait Einsum<'a>: Sized {
    /// What each operand is converted to.
    type Operand;

    /// [`einsum`], with the operands in a list.
    #[track_caller]
    fn einsum(spec: &str, operands: Vec<Self::Operand>) -> Result<Self>;
}

/// An error unless a result of type `D` can have `shape`.
fn check_axes<D: ndarray::Dimension>(equation: &crate::Equation, shape: &[usize]) -> Result<()> {
    if let Some(axes) = D::NDIM.filter(|&axes| axes != shape.len()) {
        let named = shape.len();
        crate::values::error::refuse!(
            "\"{equation}\" has a result of {named} axes, but its type has {axes}"
        );
    }
    Ok(())
}
