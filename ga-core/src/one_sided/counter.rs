//! Sharing out tasks as ranks become free.

use crate::groups::agreement::fingerprint;
use crate::values::error::refuse;
use crate::{GlobalArray1, Group, Result};
use rma_engine::Call;

/// An iterator that gives each number below its limit to exactly one rank: whichever rank asks next.
///
/// Drawing a number is one-sided. `&TaskCounter` is an iterator too, so threads can share a counter.
/// A draw panics if MPI has been finalised, or was started at a level that does not let this thread call it.
///
/// ```
/// # let world = ga_core::init()?;
/// let mine: usize = world.task_counter(100)?.sum();
/// assert_eq!(world.sum(mine as i64)?, 4950);
/// # Ok::<(), ga_core::Error>(())
/// ```
#[derive(Debug)]
pub struct TaskCounter {
    next: GlobalArray1<i64>,
    tasks: usize,
}

impl Group {
    /// A counter over `0..tasks`, kept on rank 0. Collective, and a sync.
    #[track_caller]
    pub fn task_counter(&self, tasks: usize) -> Result<TaskCounter> {
        let _call = Call::enter("task_counter");
        let name = || format!("task_counter({tasks})");
        self.agree(fingerprint(("task_counter", tasks)), 0, &name)?;
        if i64::try_from(tasks).is_err() {
            refuse!("{tasks} tasks are more than a 64-bit counter can number");
        }
        Ok(TaskCounter {
            next: GlobalArray1::zeros(self, 1)?,
            tasks,
        })
    }
}

impl TaskCounter {
    /// Starts again from 0, once every rank has called this. Collective, and a sync.
    #[track_caller]
    pub fn reset(&mut self) -> Result<()> {
        let _call = Call::enter("reset");
        self.next.fill(0)
    }
}

impl Iterator for TaskCounter {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        Iterator::next(&mut &*self)
    }
}

impl Iterator for &TaskCounter {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        // SAFETY: the array holds `i64`, and only `reset`, which takes `&mut`, makes a view of it.
        let task = unsafe { self.next.region.fetch_add(&ndarray::Ix1(0), 1_i64) };
        let task = task.expect("cannot draw a task") as usize;
        (task < self.tasks).then_some(task)
    }
}
