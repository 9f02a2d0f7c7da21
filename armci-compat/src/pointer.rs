//! Following the pointers that C passes. `name` is always the argument's name in the header.

use crate::call::Call;
use std::ffi::{CStr, c_char};
use std::fmt::Display;

/// The lowest of the addresses by which `ARMCI_Malloc` names memory on other hosts. They reach up to
/// twice this value. No real pointer lies that high.
const OTHER_HOSTS: usize = 1 << 62;

#[inline(always)]
pub fn is_on_another_host(address: usize) -> bool {
    // The same as `OTHER_HOSTS <= address && address < 2 * OTHER_HOSTS`.
    address / OTHER_HOSTS == 1
}

impl Call {
    /// Returns `pointer` if the library may follow it, and otherwise ends the job.
    #[inline(always)]
    pub fn pointer<T>(self, name: &'static str, pointer: *mut T) -> *mut T {
        // Subtracting 1 turns NULL into the greatest address. So a single comparison refuses both
        // NULL and every address from `OTHER_HOSTS` up.
        if pointer.addr().wrapping_sub(1) >= OTHER_HOSTS - 1 {
            self.refuse_pointer(name, pointer.addr())
        }
        pointer
    }

    /// Ends the job if `pointer` is on another host. This is for arguments that may be NULL, and for
    /// those in which the engine or MPI refuses NULL.
    #[inline(always)]
    pub fn pointer_or_null<T>(self, name: &'static str, pointer: *mut T) -> *mut T {
        if is_on_another_host(pointer.addr()) {
            self.refuse_pointer(name, pointer.addr())
        }
        pointer
    }

    #[cold]
    #[inline(never)]
    pub fn refuse_pointer(self, name: impl Display, address: usize) -> ! {
        let fault = match address {
            0 => self.fail(format_args!("{name} is NULL")),
            _ if is_on_another_host(address) => "an address on another host",
            _ => "not an address of this process",
        };
        self.fail(format_args!("{name} is {fault}: {address:#x}"))
    }

    /// # Safety
    /// `first` has `len` aligned elements that nothing writes for `'a`. An empty array may be NULL.
    #[inline(always)]
    pub unsafe fn array<'a, T>(self, name: &'static str, first: *mut T, len: usize) -> &'a [T] {
        if len == 0 {
            &[]
        } else {
            // SAFETY: the pointer is checked, and has `len` elements that stay as they are.
            unsafe { std::slice::from_raw_parts(self.pointer(name, first), len) }
        }
    }

    /// # Safety
    /// As for [`array`](Self::array), and nothing else reads the elements either.
    #[inline(always)]
    pub unsafe fn array_mut<'a, T>(
        self,
        name: &'static str,
        first: *mut T,
        len: usize,
    ) -> &'a mut [T] {
        if len == 0 {
            &mut []
        } else {
            // SAFETY: the pointer is checked, and has `len` elements that only the result touches.
            unsafe { std::slice::from_raw_parts_mut(self.pointer(name, first), len) }
        }
    }

    /// # Safety
    /// `place` has room for a `T`.
    pub unsafe fn set<T>(self, name: &'static str, place: *mut T, value: T) {
        // SAFETY: the pointer is checked, and has room for a `T` at any alignment.
        unsafe { self.pointer(name, place).write_unaligned(value) }
    }

    /// # Safety
    /// `place` holds a `T`.
    #[inline(always)]
    pub unsafe fn get<T>(self, name: &'static str, place: *mut T) -> T {
        // SAFETY: the pointer is checked, and holds a `T` at any alignment.
        unsafe { self.pointer(name, place).read_unaligned() }
    }

    /// # Safety
    /// `text` ends in NUL, and nothing writes it for `'a`.
    pub unsafe fn text<'a>(self, name: &'static str, text: *const c_char) -> &'a [u8] {
        // SAFETY: the pointer is checked, and the text ends in NUL.
        unsafe { CStr::from_ptr(self.pointer(name, text.cast_mut())) }.to_bytes()
    }
}
