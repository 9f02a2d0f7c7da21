//! Sharing out tasks as ranks become free.

#![forbid(unsafe_code)]

use crate::agreement::fingerprint;
use crate::error::refuse;
use crate::{GlobalArray1, Group, Result};
use rma_engine::Call;
use std::marker::PhantomData;

/// An iterator that gives each number below its limit to exactly one rank: whichever asks next.
///
/// Drawing a number is one-sided. It panics if MPI has been finalised.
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
    /// It stays on the thread that made it, which is known to be allowed to call MPI.
    thread: PhantomData<*const ()>,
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
            thread: PhantomData,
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
        let task = self.next.read_inc(0, 1).expect("cannot draw a task") as usize;
        (task < self.tasks).then_some(task)
    }
}
