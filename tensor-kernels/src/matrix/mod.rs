//! Contractions that are matrix products.
//!
//! The loops that only the factor `a` shares with the result count the *rows*. The loops that only the
//! factor `b` shares with the result count the *columns*. The summed loops count the *terms*.
//!
//! So each operand is a matrix whose rows and columns lie at listed offsets. The matrices are cut into
//! *blocks* that fit the cache, and a block into *panels*. The kernel multiplies a panel of rows by a
//! panel of columns.

mod blocks;
mod kernel;
mod pack;
mod panels;
mod shape;
mod store;
mod workspace;

use crate::number::Number;
use crate::task::{Task, Walk};
use pulp::{Simd, WithSimd};
use shape::Shape;
use std::cell::RefCell;
use workspace::Workspace;

pub(crate) use shape::suits;

/// # Safety
/// As for [`contract`](crate::contract). The task has two factors, and no empty loop.
pub(crate) unsafe fn run<T: Number, S: Simd>(simd: S, mut task: Task<T>) {
    thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::default());
    let shape = Shape::choose::<T, S>(&mut task);
    // A thread that is ending has lost its workspace, and makes a new one.
    let mut workspace = WORKSPACE.try_with(RefCell::take).unwrap_or_default();
    simd.vectorize(Products {
        task,
        shape,
        workspace: &mut workspace,
    });
    let _ = WORKSPACE.try_with(|kept| kept.replace(workspace));
}

/// A valid task with its shape. Only [`run`] makes this value.
struct Products<'a, T> {
    task: Task<T>,
    shape: Shape,
    workspace: &'a mut Workspace,
}

impl<T: Number> WithSimd for Products<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut batches = Walk::new(std::mem::take(&mut self.shape.batches));
        self.task.loops = Vec::new();
        self.workspace.forget_offsets();
        loop {
            let mut batch = self.task.clone();
            batch.shift(batches.offsets);
            // SAFETY: the batch is one of the task's matrix products.
            unsafe { blocks::multiply(simd, &batch, &self.shape, self.workspace) };
            if !batches.advance() {
                return;
            }
        }
    }
}
