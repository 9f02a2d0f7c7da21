//! What contiguous, strided and vector calls share: the operation, the handle and the report.

use crate::call::Call;
use crate::interface::{ARMCI_Acc_e, armci_hdl_t};
use rma_engine::{Error, Handle, Op, Scale, Shape};
use std::ffi::{c_int, c_void};

/// `None` for a blocking call. A nonblocking one may pass NULL, and complete it by a fence.
pub type Completion = Option<*mut armci_hdl_t>;

/// The local and the remote one of a source and a destination.
#[inline(always)]
pub fn sides<T>(op: Op, src: T, dst: T) -> (T, T) {
    if matches!(op, Op::Get) {
        (dst, src)
    } else {
        (src, dst)
    }
}

/// Runs a `move` closure. Its copies of the caller's values go to memory, and not the values
/// themselves, which the caller's quick path can thus keep in registers.
#[inline(never)]
pub fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Runs `issue` with the engine's form of the handle, and stores that back.
///
/// # Safety
/// A handle in `completion` is NULL, or readable and writable.
#[inline(always)]
pub unsafe fn with_handle<T>(
    call: Call,
    completion: Completion,
    issue: impl FnOnce(Option<&mut Handle>) -> T,
) -> T {
    // SAFETY: the handle is NULL or readable.
    let before = completion.map(|handle| unsafe { armci_hdl_t::read(call, handle) });
    let mut after = before;
    let outcome = issue(after.as_mut());
    if let (Some(place), Some(handle)) = (completion, after)
        && after != before
    {
        // SAFETY: the handle is NULL or writable.
        unsafe { armci_hdl_t::write(call, place, handle) };
    }
    outcome
}

impl Call {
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
                None => self.fail(format_args!("unknown accumulate type {}", { datatype })),
            }
        })
    }

    /// Does a simple transfer, and otherwise leaves it to [`transfer`](Self::transfer).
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
        let (runtime, (local, remote)) = (&self.state().runtime, sides(op, src, dst));
        // SAFETY: the local side covers `shape`, and C holds no Rust references to global memory.
        unsafe { runtime.try_transfer(op, local.cast(), self.rank(proc), remote as usize, shape) }
    }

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
        let (runtime, (local, remote), target) =
            (&self.state().runtime, sides(op, src, dst), self.rank(proc));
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
        let ((name, local), _) = sides(op, ("src", src), ("dst", dst));
        self.pointer_or_null(name, local);
        let counts: Vec<_> = [shape.row]
            .into_iter()
            .chain(shape.levels.iter().map(|level| level.count))
            .collect();
        let strides: Vec<_> = shape.levels.iter().map(|level| level.remote).collect();
        self.fail(format_args!("{error} (src {src:?}, dst {dst:?}, counts {counts:?}, remote strides {strides:?}, proc {proc})"))
    }
}
