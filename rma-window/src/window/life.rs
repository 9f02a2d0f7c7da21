//! When a window's handles are live, and what happens if MPI ends or a rank panics before they do.

use crate::agree::{Step, agree};
use crate::error::{Error, Result, call};
use crate::shim;
use mpi::ffi::{self, MPI_Comm, MPI_Win};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::rc::Rc;

/// The owner of a window's handle and private communicator.
pub(crate) struct Life {
    window: MPI_Win,
    pub comm: MPI_Comm,
    state: Cell<State>,
    /// Open epochs and live `Memory` values.
    users: Cell<usize>,
    /// The attribute of `MPI_COMM_SELF` through which `MPI_Finalize` calls `on_finalize`.
    key: Cell<Option<c_int>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Live,
    Freed,
    Leaked,
}

impl Life {
    /// # Safety
    ///
    /// Both handles are live, and nothing else frees them.
    pub unsafe fn new(window: MPI_Win, comm: MPI_Comm) -> Rc<Life> {
        let (state, users, key) = (Cell::new(State::Live), Cell::new(0), Cell::new(None));
        let life = Rc::new(Life {
            window,
            comm,
            state,
            users,
            key,
        });
        // A program that uses sessions alone has no `MPI_COMM_SELF`, and no `MPI_Finalize`.
        if mpi::is_initialized() && !mpi::is_finalized() {
            let (mut key, value) = (0, Rc::into_raw(life.clone()).cast_mut().cast());
            // SAFETY: MPI is running, and the attribute owns a reference for the callback.
            unsafe {
                let no_state = std::ptr::null_mut();
                ffi::MPI_Comm_create_keyval(Some(no_copy), Some(on_finalize), &mut key, no_state);
                ffi::MPI_Comm_set_attr(shim::COMM_SELF, key, value);
            }
            life.key.set(Some(key));
        }
        life
    }

    /// Succeeds while the handles are live.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.state.get() {
            State::Live => Ok(()),
            _ => Err(Error::Finalized),
        }
    }

    pub fn is_freed(&self) -> bool {
        self.state.get() == State::Freed
    }

    /// Keeps the handles and the memory live until the result is dropped.
    #[inline]
    pub fn hold(&self) -> Result<Hold<'_>> {
        self.check()?;
        self.users.set(self.users.get() + 1);
        Ok(Hold(self))
    }

    /// Frees the handles, unless that has been tried. Collective.
    pub fn free(&self) -> Result<()> {
        self.check()?;
        self.state.set(State::Leaked);
        let (mut window, mut comm) = (self.window, self.comm);
        // SAFETY: the handles were live, and the state now keeps every other call from them.
        unsafe {
            if let Some(mut key) = self.key.take() {
                ffi::MPI_Comm_delete_attr(shim::COMM_SELF, key);
                ffi::MPI_Comm_free_keyval(&mut key);
            }
            // Also the barrier that `MPI_Win_free` may leave out.
            agree(comm, Step::Free, Ok(false))?;
            call!(MPI_Win_free(&mut window))?;
            self.state.set(State::Freed);
            call!(MPI_Comm_free(&mut comm))
        }
    }

    /// Runs `body` and then `close`, which ends MPI's use of the buffers that `body` gave it.
    ///
    /// The buffers' owners get them back when this returns or unwinds. So if `close` fails, or a
    /// panic skips it, the job ends here.
    #[inline(always)]
    pub fn scope<R>(&self, body: impl FnOnce() -> R, close: impl FnOnce() -> Result<()>) -> R {
        struct Unwinding<'a>(&'a Life);
        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                self.0.abort("a panic left an open epoch");
            }
        }
        let guard = Unwinding(self);
        let result = body();
        if let Err(error) = close() {
            self.abort(format_args!("transfers cannot be completed: {error}"));
        }
        std::mem::forget(guard);
        result
    }

    #[cold]
    pub fn abort(&self, why: impl std::fmt::Display) -> ! {
        writeln!(
            std::io::stderr(),
            "rma-window: ending the job because {why}"
        )
        .ok();
        // SAFETY: callers have a live window, or are in `on_finalize`, where MPI still runs.
        unsafe { ffi::MPI_Abort(self.comm, 101) };
        std::process::abort()
    }
}

/// See [`Life::hold`].
pub(crate) struct Hold<'a>(&'a Life);

impl Drop for Hold<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.users.set(self.0.users.get() - 1);
    }
}

/// `MPI_Finalize` starts by deleting the attributes of `MPI_COMM_SELF`, newest first. So every
/// member frees its remaining windows in the same order.
unsafe extern "C" fn on_finalize(
    _: MPI_Comm,
    _: c_int,
    life: *mut c_void,
    _: *mut c_void,
) -> c_int {
    // SAFETY: this is the reference that `Life::new` gave to the attribute, which is deleted once.
    let life = unsafe { Rc::from_raw(life.cast_const().cast::<Life>()) };
    life.key.set(None);
    if life.check().is_ok() {
        if life.users.get() > 0 || std::thread::panicking() {
            life.abort("MPI was finalised while a window was in use");
        }
        life.free().ok();
    }
    0
}

unsafe extern "C" fn no_copy(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a writable flag.
    unsafe { *copied = 0 };
    0
}
