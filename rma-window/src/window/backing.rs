//! Which of MPI's constructors backs a window. The one place that avoids their bugs.

use crate::agree::{Collective, agree};
use crate::error::{Error, Result, call};
use crate::raw::RawWindow;
use crate::{Flavor, Hints, MemoryLayout, shim};
use mpi::Address;
use mpi::ffi::{self, MPI_Comm};
use std::alloc;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

/// Who owns this rank's memory.
pub(super) enum Storage<T> {
    Mpi,
    Vec(Vec<T>),
    Pages { _owner: Pages },
}

/// Memory that starts on a page boundary.
pub(super) struct Pages(NonNull<u8>, alloc::Layout);

impl Pages {
    fn new(bytes: usize) -> Result<Pages> {
        let layout = alloc::Layout::from_size_align(bytes.max(1), 1 << 16).ok();
        let allocate = |layout| {
            // SAFETY: the size is not 0.
            let start = unsafe { alloc::alloc(layout) };
            Some(Pages(NonNull::new(start)?, layout))
        };
        let refuse = || Error::of_class(ffi::MPI_ERR_NO_MEM, format!("allocating {bytes} bytes"));
        layout.and_then(allocate).ok_or_else(refuse)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) };
    }
}

/// What the members have agreed to make. Only `bytes` and `hints` differ between them.
pub(super) struct WindowSpec<'a> {
    pub comm: MPI_Comm,
    pub flavor: Flavor,
    pub wish: MemoryLayout,
    pub hints: &'a Hints,
    pub bytes: usize,
    pub unit: usize,
    pub members: usize,
    pub one_host: bool,
    /// A host lacks the shared memory for it. MPIs hang when they find that out themselves.
    pub shm_full: bool,
}

/// A window, and the flavour that MPI knows it by.
pub(super) struct Backing {
    pub raw: RawWindow,
    pub flavor: Flavor,
    pub base: *mut c_void,
    pub pages: Option<Pages>,
}

impl WindowSpec<'_> {
    /// Makes the window. Collective.
    ///
    /// # Safety
    ///
    /// `comm` is live. For `Flavor::Create`, `given` has room for `bytes` and for one element, until
    /// the window is freed.
    pub unsafe fn make(&self, given: *mut c_void) -> Result<Backing> {
        let open_mpi_4 = shim::OPEN_MPI / 100 == 4;
        let mpich_4_0 = shim::MPICH == 400;
        // SAFETY: `comm` is live, and only a created window uses `given`, which outlives it.
        unsafe {
            let construct = |flavor, base| self.construct(flavor, base, self.hints);
            match self.flavor {
                Flavor::Create if self.lacks_create() => construct(Flavor::Allocate, given),
                Flavor::Shared if !self.one_host => {
                    let text = "the members are not all on one host";
                    Err(Error::of_class(ffi::MPI_ERR_RMA_SHARED, text))
                }
                Flavor::Shared if self.shm_full => {
                    let text = "the window exceeds the free space for shared memory (/dev/shm)";
                    Err(Error::of_class(ffi::MPI_ERR_NO_MEM, text))
                }
                Flavor::Allocate if self.shm_full => self.over_pages(),
                Flavor::Allocate => {
                    // On one host Open MPI 4's compare-and-swap crashes on allocated windows
                    // (ompi#7967), but not on shared ones.
                    let share = self.wish != MemoryLayout::System || open_mpi_4 || mpich_4_0;
                    if share && self.one_host {
                        let mut hints = self.hints.clone();
                        hints.alloc_shared_noncontig = Some(self.wish != MemoryLayout::Contig);
                        if let Ok(backing) = self.construct(Flavor::Shared, given, &hints) {
                            return Ok(backing);
                        }
                    }
                    match mpich_4_0 {
                        // Over UCX its allocated windows give wrong results (mpich#6110).
                        true => self.over_pages(),
                        false => construct(Flavor::Allocate, given),
                    }
                }
                flavor => construct(flavor, given),
            }
        }
    }

    /// Allocates without MPI's help.
    unsafe fn over_pages(&self) -> Result<Backing> {
        let pages = Pages::new(self.bytes.max(self.unit));
        let found = pages.as_ref().map(|_| false).map_err(Clone::clone);
        // SAFETY: the communicator is live, and the pages stay with the window.
        unsafe {
            agree(self.comm, Collective::Create, found)?;
            let pages = pages?;
            if self.lacks_create() {
                drop(pages);
                return self.construct(Flavor::Allocate, ptr::null_mut(), self.hints);
            }
            let mut backing =
                self.construct(Flavor::Create, pages.0.as_ptr().cast(), self.hints)?;
            backing.pages = Some(pages);
            Ok(backing)
        }
    }

    /// Open MPI has no `MPI_Win_create` on one rank (ompi#10726).
    fn lacks_create(&self) -> bool {
        shim::OPEN_MPI != 0 && self.members == 1
    }

    unsafe fn construct(
        &self,
        flavor: Flavor,
        given: *mut c_void,
        hints: &Hints,
    ) -> Result<Backing> {
        let mut base = if flavor == Flavor::Create {
            given
        } else {
            ptr::null_mut()
        };
        let (out, comm, unit) = ((&raw mut base).cast(), self.comm, self.unit as c_int);
        // UCX refuses empty windows (ompi#5117). A shared one must stay free of gaps.
        let (exact, bytes) = (self.bytes as Address, self.bytes.max(self.unit) as Address);
        // SAFETY: `comm` outlives the window, `given` has room for `bytes`, and `out` is writable.
        let raw = unsafe {
            RawWindow::make(comm, hints, |info, new| match flavor {
                Flavor::Create => call!(MPI_Win_create(given, bytes, unit, info, comm, new)),
                Flavor::Allocate => call!(MPI_Win_allocate(bytes, unit, info, comm, out, new)),
                Flavor::Shared => call!(MPI_Win_allocate_shared(exact, unit, info, comm, out, new)),
                Flavor::Dynamic => call!(MPI_Win_create_dynamic(info, comm, new)),
            })?
        };
        Ok(Backing {
            raw,
            flavor,
            base,
            pages: None,
        })
    }
}

impl Backing {
    /// Where this process can load and store the `bytes` bytes of `rank`, if anywhere.
    ///
    /// # Safety
    ///
    /// The window is live, and `rank` is a member.
    pub unsafe fn shared_query(&self, rank: usize, bytes: usize) -> Option<*mut c_void> {
        // Only MPI 4.1 allows the call on other flavours.
        let allowed = match self.flavor {
            Flavor::Shared => true,
            Flavor::Dynamic => false,
            _ => mpi::environment::version() >= (4, 1),
        };
        let (mut size, mut unit, mut base) = (0, 0, ptr::null_mut::<c_void>());
        let (window, out) = (self.raw.handle, (&raw mut base).cast());
        // SAFETY: the window is live, `rank` is a member, and MPI allows the query on this flavour.
        let answered = allowed
            && unsafe { ffi::MPI_Win_shared_query(window, rank as _, &mut size, &mut unit, out) }
                == 0;
        let reachable = size > 0 && size as usize >= bytes && !base.is_null();
        (answered && (reachable || (bytes == 0 && self.flavor == Flavor::Shared))).then_some(base)
    }
}
