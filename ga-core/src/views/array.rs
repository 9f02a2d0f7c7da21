//! Arrays, and how they are made.

use crate::geometry::distribution::Plan;
use crate::geometry::selection::Selection;
use crate::storage::Storage;
use crate::storage::region::Region;
use crate::{Group, Layout, Patch, Result};
use bytemuck::Pod;
use ndarray::{Dimension, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};
use rma_engine::Call;
use std::marker::PhantomData;
use std::sync::Arc;

/// An array of at most 7 axes whose elements are spread over the ranks of a [`Group`].
///
/// It dereferences to [`Patch`], which has most of the methods. `T` is any plain data, and
/// arithmetic needs an [`Element`](crate::Element). Seven axes need `IxDyn`, as in `ndarray`.
///
/// Dropping an array waits for nobody. Its memory is reused after the next [`Group::sync`] or new
/// array that follows its drop on every rank.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// let a = GlobalArray::from_shape_fn(&world, (3, 4), |(i, j)| (10 * i + j) as f64)?;
/// assert_eq!(a.get(s![2, 1..3])?, array![21.0, 22.0]);
/// # Ok::<(), ga_core::Error>(())
/// ```
pub struct GlobalArray<T, D> {
    pub(crate) region: Region,
    elements: PhantomData<(T, D)>,
}

/// An array of one axis.
pub type GlobalArray1<T> = GlobalArray<T, Ix1>;
/// An array of two axes.
pub type GlobalArray2<T> = GlobalArray<T, Ix2>;
/// An array of three axes.
pub type GlobalArray3<T> = GlobalArray<T, Ix3>;
/// An array of four axes.
pub type GlobalArray4<T> = GlobalArray<T, Ix4>;
/// An array of five axes.
pub type GlobalArray5<T> = GlobalArray<T, Ix5>;
/// An array of six axes.
pub type GlobalArray6<T> = GlobalArray<T, Ix6>;
/// An array whose number of axes is chosen at run time.
pub type GlobalArrayD<T> = GlobalArray<T, IxDyn>;

impl<T: Pod, D: Dimension> GlobalArray<T, D> {
    /// A new array in which this rank's cells are zero. Other ranks' cells may hold anything until
    /// the caller syncs.
    pub(crate) fn unsynced(group: &Group, plan: Plan) -> Result<Self> {
        const {
            let fits = size_of::<T>() != 0 && align_of::<T>() <= 64;
            assert!(fits, "an element has a size, and is aligned to at most 64");
        };
        let storage = Storage::new(group, plan, std::any::type_name::<T>(), size_of::<T>())?;
        let cells = storage.distribution.own_cells();
        if cells != 0 {
            // SAFETY: these are this rank's cells, and no rank has been given the array yet.
            unsafe { storage.own_start().cast::<T>().write_bytes(0, cells) };
        }
        Ok(Self::over(storage))
    }

    /// Gives a type to `storage`, which must hold elements of `T` and have as many axes as `D`.
    pub(crate) fn over(storage: Storage) -> Self {
        let selection = Selection::whole(&storage.plan.shape);
        let storage = Arc::new(storage);
        GlobalArray {
            region: Region { storage, selection },
            elements: PhantomData,
        }
    }

    /// An array of zeros, from a shape or a [`Layout`]. Collective.
    ///
    /// If the ranks pass different types, shapes or layouts, all get an error.
    #[track_caller]
    pub fn zeros(group: &Group, layout: impl Into<Layout<D>>) -> Result<Self> {
        let _call = Call::enter("zeros");
        let array = Self::unsynced(group, layout.into().plan)?;
        array.synced()
    }

    /// Waits until every rank has set its cells.
    fn synced(self) -> Result<Self> {
        let storage = &self.region.storage;
        let describe = || format!("for the end of making {}", self.region);
        storage.group.agree(storage.id, 0, &describe)?;
        Ok(self)
    }

    /// An array of zeros with the shape and group of `other`. Collective.
    ///
    /// If `other` is a whole array, the new array has its distribution and ghost cells too.
    #[track_caller]
    pub fn zeros_like<U>(other: &Patch<U, D>) -> Result<Self> {
        let _call = Call::enter("zeros_like");
        Self::unsynced(other.group(), other.region().plan_for_copy())?.synced()
    }

    /// The layout that the array was made with. Local.
    pub fn layout(&self) -> Layout<D> {
        Layout {
            plan: self.region.storage.plan.clone(),
            dimension: PhantomData,
        }
    }
}
