//! Arrays that start with given elements, and copies of conjugated views.

#![forbid(unsafe_code)]

use crate::{Conjugated, Element, GlobalArray, GlobalArray2, Group, Result};
use bytemuck::Pod;
use ndarray::{Array, ArrayRef, Dimension};
use rma_engine::Call;

impl<T: Pod, D: Dimension> GlobalArray<T, D> {
    /// A copy of rank 0's `values`, in regular blocks. Collective.
    ///
    /// The other ranks pass an array of the same shape, whose elements are not read.
    ///
    /// ```
    /// # use ga_core::prelude::*;
    /// # let world = ga_core::init()?;
    /// let a = GlobalArray::from_array(&world, &array![[1.0, 2.0], [3.0, 4.0]])?;
    /// assert_eq!(a.matmul(&GlobalArray::eye(&world, 2)?)?.mean()?, 2.5);
    /// # Ok::<(), ga_core::Error>(())
    /// ```
    #[track_caller]
    pub fn from_array(group: &Group, values: &ArrayRef<T, D>) -> Result<Self> {
        let _call = Call::enter("from_array");
        let mut array = Self::zeros(group, values.raw_dim())?;
        let outcome = if group.rank() == 0 {
            array.put_whole(values)
        } else {
            Ok(())
        };
        group.all_ok(outcome)?;
        Ok(array)
    }
}

impl<T: Element> GlobalArray2<T> {
    /// The identity matrix of `n` rows, in regular blocks. Collective.
    #[track_caller]
    pub fn eye(group: &Group, n: usize) -> Result<Self> {
        let _call = Call::enter("eye");
        let mut matrix = Self::zeros(group, (n, n))?;
        matrix.fill_diag(T::UNIT)?;
        Ok(matrix)
    }
}

impl<T: Element, D: Dimension> Conjugated<'_, T, D> {
    /// The conjugates, in a new array. Collective.
    #[track_caller]
    pub fn duplicate(&self) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("duplicate");
        self.conj().mapv(T::conjugated)
    }

    /// The conjugates, in this rank's memory. One-sided.
    #[track_caller]
    pub fn to_array(&self) -> Result<Array<T, D>> {
        let _call = Call::enter("to_array");
        Ok(self.conj().to_array()?.mapv_into(T::conjugated))
    }
}
