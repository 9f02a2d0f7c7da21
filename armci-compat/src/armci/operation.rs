//! What contiguous, strided and vector calls share: the operation, the handle and the report.

use crate::call::Call;
use crate::interface::{ARMCI_Acc_e, armci_hdl_t};
use rma_engine::{Error, Handle, Op, Scale, Shape};
use std::ffi::{c_int, c_void};

/// When a transfer is locally complete.
#[derive(Clone, Copy)]
pub enum Completion {
    /// By the time that the call returns.
    Blocking,
    /// Once this handle is complete. The handle may be NULL, and then a fence completes the transfer.
    Nonblocking(*mut armci_hdl_t),
}

/// One value for each side of a transfer.
pub struct Sides<T> {
    /// For this rank's buffer.
    pub local: T,
    /// For the target's memory.
    pub remote: T,
}

/// Sorts a source and a destination into local and remote. Only a get has a remote source.
#[inline(always)]
pub fn sides<T>(op: Op, src: T, dst: T) -> Sides<T> {
    if matches!(op, Op::Get) {
        Sides {
            local: dst,
            remote: src,
        }
    } else {
        Sides {
            local: src,
            remote: dst,
        }
    }
}

/// Runs the slow path of a transfer, which the caller passes as a `move` closure.
///
/// The slow path needs its arguments in memory. The closure puts copies there, so the caller's quick
/// path can keep the originals in registers.
#[inline(never)]
pub fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Runs `issue` with the engine's form of the caller's handle, or with `None` for a blocking call.
/// If `issue` changes the handle, the change is stored in the caller's handle.
///
/// # Safety
/// A handle in `completion` is NULL, or readable and writable.
#[inline(always)]
pub unsafe fn with_handle<T>(
    call: Call,
    completion: Completion,
    issue: impl FnOnce(Option<&mut Handle>) -> T,
) -> T {
    let before = match completion {
        Completion::Blocking => None,
        // SAFETY: the handle is NULL or readable.
        Completion::Nonblocking(place) => Some(unsafe { armci_hdl_t::read(call, place) }),
    };
    let mut after = before;
    let outcome = issue(after.as_mut());
    if let Completion::Nonblocking(place) = completion
        && let Some(handle) = after
        && after != before
    {
        // SAFETY: the handle is NULL or writable.
        unsafe { armci_hdl_t::write(call, place, handle) };
    }
    outcome
}

impl Call {
    /// The engine's operation for an accumulate with this type and scale.
    ///
    /// # Safety
    /// `scale` holds one element of `datatype`.
    #[inline(always)]
    pub unsafe fn accumulate(self, datatype: c_int, scale: *mut c_void) -> Op {
        use ARMCI_Acc_e::*;
        const TYPES: [ARMCI_Acc_e; 6] = [
            ARMCI_ACC_INT,
            ARMCI_ACC_LNG,
            ARMCI_ACC_FLT,
            ARMCI_ACC_DBL,
            ARMCI_ACC_CPL,
            ARMCI_ACC_DCP,
        ];
        let name = "scale";
        // SAFETY: `scale` holds one element of `datatype`, and any bits are a number.
        Op::Accumulate(unsafe {
            match TYPES.into_iter().find(|&known| known as c_int == datatype) {
                Some(ARMCI_ACC_INT) => Scale::I32(self.get(name, scale.cast())),
                Some(ARMCI_ACC_LNG) => Scale::I64(self.get(name, scale.cast())),
                Some(ARMCI_ACC_FLT) => Scale::F32(self.get(name, scale.cast())),
                Some(ARMCI_ACC_DBL) => Scale::F64(self.get(name, scale.cast())),
                Some(ARMCI_ACC_CPL) => Scale::C32(self.get(name, scale.cast())),
                Some(ARMCI_ACC_DCP) => Scale::C64(self.get(name, scale.cast())),
                // The braces make a copy to print, so that `datatype` can stay in a register.
                None => self.fail(format_args!("unknown accumulate type {}", { datatype })),
            }
        })
    }

    /// The quick path. Returns true if the engine could do the whole transfer at once. Otherwise the
    /// caller goes on to [`transfer`](Self::transfer), which also reports any error.
    ///
    /// # Safety
    /// The local side covers `shape`.
    #[inline(always)]
    pub unsafe fn try_transfer(
        self,
        op: Op,
        src: *mut c_void,
        dst: *mut c_void,
        shape: Shape,
        proc: c_int,
    ) -> bool {
        let runtime = &self.state().runtime;
        let Sides { local, remote } = sides(op, src, dst);
        // SAFETY: the local side covers `shape`, and C holds no Rust references to global memory.
        unsafe { runtime.try_transfer(op, local.cast(), self.rank(proc), remote as usize, shape) }
    }

    /// The slow path, which takes any transfer. Returns 0, or ends the job.
    ///
    /// # Safety
    /// The local side covers `shape` until completion, and a handle is NULL or writable.
    #[inline(never)]
    pub unsafe fn transfer(
        self,
        op: Op,
        src: *mut c_void,
        dst: *mut c_void,
        shape: Shape,
        proc: c_int,
        completion: Completion,
    ) -> c_int {
        let runtime = &self.state().runtime;
        let Sides { local, remote } = sides(op, src, dst);
        let target = self.rank(proc);
        // SAFETY: the local side covers `shape`, and C holds no Rust references to global memory.
        let outcome = unsafe {
            with_handle(self, completion, |handle| {
                runtime.transfer(op, local.cast(), target, remote as usize, shape, handle)
            })
        };
        if let Err(error) = outcome {
            self.refuse(error, op, src, dst, shape, proc);
        }
        0
    }

    /// Ends the job with the engine's error and the transfer's arguments.
    #[cold]
    #[inline(never)]
    fn refuse(
        self,
        error: Error,
        op: Op,
        src: *mut c_void,
        dst: *mut c_void,
        shape: Shape,
        proc: c_int,
    ) -> ! {
        // A local buffer that is on another host gets a message of its own.
        let local_name = sides(op, "src", "dst").local;
        self.pointer_or_null(local_name, sides(op, src, dst).local);
        let mut counts = vec![shape.row];
        counts.extend(shape.levels.iter().map(|level| level.count));
        let strides: Vec<_> = shape.levels.iter().map(|level| level.remote).collect();
        self.fail(format_args!("{error} (src {src:?}, dst {dst:?}, counts {counts:?}, remote strides {strides:?}, proc {proc})"))
    }
}
