//! Two kernels that `main.F90` calls on its own arrays. This library is the program's ARMCI too.

// Nothing here calls `armci`, but naming it links its C functions into this library.
use armci as _;
use ga_core::global_arrays::wrap;
use ga_core::prelude::*;
use std::ffi::c_int;

/// Runs `work`, and returns the status for Fortran: 0 for success, or 1 after printing the error.
fn status(work: impl FnOnce() -> ga_core::Result<()>) -> c_int {
    match work() {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("rust-kernel: {error}");
            1
        }
    }
}

/// Adds 1 to every element, `times` times, while other ranks may be in `ga_acc`. Collective.
///
/// After each addition it calls `in_turn`, so that Fortran can accumulate too.
///
/// # Safety
/// No other thread uses the array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn add_ones(handle: c_int, times: c_int, in_turn: extern "C" fn()) -> c_int {
    status(|| {
        // SAFETY: the array outlives this call, which takes no view of its blocks.
        let mut a: GlobalArray2<f64> = unsafe { wrap(handle)? };
        let ones = Array2::ones(a.dim());
        for _ in 0..times {
            a.accumulate(s![.., ..], 1.0, &ones)?;
            in_turn();
        }
        Ok(())
    })
}

/// Sets `gram` to the transpose of `a` times `a`, as Fortran sees them. Collective.
///
/// # Safety
/// The handles differ, and no other thread uses the arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gram_matrix(a: c_int, gram: c_int) -> c_int {
    status(|| {
        // SAFETY: the array outlives this call, and Fortran waits for the call to return.
        let a = unsafe { wrap::<f64, Ix2>(a)? };
        // SAFETY: the same holds for `gram`, which is another array than `a`.
        let mut gram = unsafe { wrap::<f64, Ix2>(gram)? };
        // Rust sees Fortran's axes in reverse.
        gram.contract("ik,jk->ij", 1.0, &a, &a, 0.0)
    })
}
