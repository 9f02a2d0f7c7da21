//! The six operations of every access epoch.

use super::access::Access;
use super::transfer::Kind;
use crate::buffer::Target;
use crate::op::{AccumulateOp, FetchOp};
use crate::raw::Datatype;
use crate::{Element, Integer, Predefined, Result, Sink, Source};

impl<'env, T: Element> Access<'env, T> {
    /// Copies `origin` to `target`. Not collective.
    #[inline(always)]
    pub fn put<'t>(
        &self,
        origin: impl Source<T> + 'env,
        target: impl Into<Target<'t>>,
    ) -> Result<()> {
        let transfer = self.check(Kind::Put, Some(origin.buffer()), None, target.into())?;
        transfer.issue()
    }

    /// Copies `target` to `result`. Not collective.
    #[inline(always)]
    pub fn get<'t>(
        &self,
        mut result: impl Sink<T> + 'env,
        target: impl Into<Target<'t>>,
    ) -> Result<()> {
        let transfer = self.check(Kind::Get, None, Some(result.buffer_mut()), target.into())?;
        transfer.issue()
    }
}

impl<'env, T: Predefined> Access<'env, T> {
    /// Combines `origin` into `target`, atomically per element. Not collective.
    pub fn accumulate<'t, O: AccumulateOp<T>>(
        &self,
        origin: impl Source<T> + 'env,
        target: impl Into<Target<'t>>,
        _op: O,
    ) -> Result<()> {
        let transfer = self.check_update(O::RAW, origin.buffer(), None, target.into())?;
        transfer.issue_in_pieces()
    }

    /// Accumulates, and leaves the earlier values in `result`. Not collective.
    ///
    /// With [`NoOp`](crate::op::NoOp), `origin` is ignored and may be empty.
    pub fn get_accumulate<'t, O: FetchOp<T>>(
        &self,
        origin: impl Source<T> + 'env,
        mut result: impl Sink<T> + 'env,
        target: impl Into<Target<'t>>,
        _op: O,
    ) -> Result<()> {
        let origin = origin.buffer();
        let result = result.buffer_mut();
        let transfer = self.check_update(O::RAW, origin, Some(result), target.into())?;
        transfer.issue_in_pieces()
    }

    /// Accumulates one element, and leaves the earlier value in `result`. Not collective.
    #[inline(always)]
    pub fn fetch_and_op<'t, O: FetchOp<T>>(
        &self,
        value: &'env T,
        result: &'env mut T,
        target: impl Into<Target<'t>>,
        _op: O,
    ) -> Result<()> {
        let target: Target = target.into();
        let rank = target.rank;
        let displacement = self.check_one(target)?;
        let element = Datatype::of::<T>();
        self.bugs
            .check_update(O::RAW, T::CLASS, size_of::<T>(), rank)?;
        // SAFETY: the target is checked, and the buffers are borrowed until completion.
        unsafe {
            self.raw
                .fetch_and_op(value, result, element, rank, displacement, O::RAW)
        }
    }
}

impl<'env, T: Integer> Access<'env, T> {
    /// Stores `new` if the target holds `expected`, and leaves the earlier value in `result`, all
    /// atomically. Not collective.
    ///
    /// It is refused where Open MPI 4 would crash: on one host, for a 64-bit swap
    /// on the caller's own part of a created or dynamic window.
    #[inline]
    pub fn compare_and_swap<'t>(
        &self,
        new: &'env T,
        expected: &'env T,
        result: &'env mut T,
        target: impl Into<Target<'t>>,
    ) -> Result<()> {
        let target: Target = target.into();
        let rank = target.rank;
        let displacement = self.check_one(target)?;
        let element = Datatype::of::<T>();
        self.bugs.check_swap(size_of::<T>(), rank)?;
        // SAFETY: the target is checked, and the buffers are borrowed until completion.
        unsafe {
            self.raw
                .compare_and_swap(new, expected, result, element, rank, displacement)
        }
    }
}
