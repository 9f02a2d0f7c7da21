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

/// The largest page size in common use, so that this alignment suits every system.
const PAGE_ALIGNMENT: usize = 64 * 1024;

/// Memory that starts on a page boundary.
pub(super) struct Pages {
    start: NonNull<u8>,
    layout: alloc::Layout,
}

impl Pages {
    fn new(bytes: usize) -> Result<Pages> {
        let no_memory =
            || Error::of_class(ffi::MPI_ERR_NO_MEM, format!("allocating {bytes} bytes"));
        let layout = alloc::Layout::from_size_align(bytes.max(1), PAGE_ALIGNMENT)
            .map_err(|_| no_memory())?;
        // SAFETY: the size is not 0.
        let start = unsafe { alloc::alloc(layout) };
        let start = NonNull::new(start).ok_or_else(no_memory)?;
        Ok(Pages { start, layout })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

/// What the members have agreed to make. Only `bytes` and `hints` differ between them.
pub(super) struct WindowSpec<'a> {
    pub comm: MPI_Comm,
    pub flavor: Flavor,
    pub wish: MemoryLayout,
    pub hints: &'a Hints,
    /// The size of this member's part.
    pub bytes: usize,
    /// The size of an element, which is the displacement unit.
    pub unit: usize,
    /// The number of members.
    pub members: usize,
    pub one_host: bool,
    /// Some host lacks the shared memory for the window. MPIs hang when they find that out themselves.
    pub shm_full: bool,
}

/// The window that MPI made.
pub(super) struct Backing {
    pub raw: RawWindow,
    /// The flavour that MPI knows the window by. To avoid a bug, it may differ from the one asked for.
    pub flavor: Flavor,
    pub base: *mut c_void,
    /// The memory, if this crate allocated it.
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
                Flavor::Allocate => self.allocate(),
                flavor => construct(flavor, given),
            }
        }
    }

    /// Makes a window with new memory, by the first constructor that works on this MPI.
    ///
    /// # Safety
    ///
    /// `comm` is live.
    unsafe fn allocate(&self) -> Result<Backing> {
        // On one host Open MPI 4's compare-and-swap crashes on allocated windows (ompi#7967), but not
        // on shared ones.
        let open_mpi_4 = (shim::OPEN_MPI_4_0..shim::OPEN_MPI_5_0).contains(&shim::OPEN_MPI);
        // Over UCX the allocated windows of MPICH 4.0 give wrong results (mpich#6110).
        let mpich_4_0 = shim::MPICH == shim::MPICH_4_0;
        let prefers_shared = self.wish != MemoryLayout::System || open_mpi_4 || mpich_4_0;
        // SAFETY: `comm` is live, and these flavours take no memory from the caller.
        unsafe {
            if prefers_shared && self.one_host {
                let mut hints = self.hints.clone();
                hints.alloc_shared_noncontig = Some(self.wish != MemoryLayout::Contig);
                if let Ok(backing) = self.construct(Flavor::Shared, ptr::null_mut(), &hints) {
                    return Ok(backing);
                }
            }
            if mpich_4_0 {
                self.over_pages()
            } else {
                self.construct(Flavor::Allocate, ptr::null_mut(), self.hints)
            }
        }
    }

    /// Allocates without MPI's help, and makes a created window over that memory.
    ///
    /// # Safety
    ///
    /// `comm` is live.
    unsafe fn over_pages(&self) -> Result<Backing> {
        let pages = Pages::new(self.bytes.max(self.unit));
        let outcome = pages.as_ref().map(|_| false).map_err(Error::clone);
        // SAFETY: the communicator is live, and the pages stay with the window.
        unsafe {
            agree(self.comm, Collective::Create, outcome)?;
            let pages = pages?;
            if self.lacks_create() {
                drop(pages);
                return self.construct(Flavor::Allocate, ptr::null_mut(), self.hints);
            }
            let mut backing =
                self.construct(Flavor::Create, pages.start.as_ptr().cast(), self.hints)?;
            backing.pages = Some(pages);
            Ok(backing)
        }
    }

    /// Open MPI has no `MPI_Win_create` on one rank (ompi#10726).
    fn lacks_create(&self) -> bool {
        shim::OPEN_MPI != 0 && self.members == 1
    }

    /// Calls MPI's constructor for `flavor`. Only `Flavor::Create` uses `given`.
    ///
    /// # Safety
    ///
    /// As for [`make`](Self::make).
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
        let out = (&raw mut base).cast();
        let comm = self.comm;
        let unit = self.unit as c_int;
        // UCX refuses empty windows (ompi#5117), so a member's part has at least one element. But a
        // shared window gets the exact size, since padding would leave gaps between the parts.
        let bytes = self.bytes.max(self.unit) as Address;
        let exact = self.bytes as Address;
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
        if !allowed {
            return None;
        }
        let window = self.raw.handle;
        let mut size = 0;
        let mut unit = 0;
        let mut base = ptr::null_mut::<c_void>();
        let out = (&raw mut base).cast();
        // SAFETY: the window is live, `rank` is a member, and MPI allows the query on this flavour.
        let code =
            unsafe { ffi::MPI_Win_shared_query(window, rank as _, &mut size, &mut unit, out) };
        if code != 0 {
            return None;
        }
        let reachable = size > 0 && size as usize >= bytes && !base.is_null();
        // Every part of a shared window counts as reachable, even an empty part that has no address.
        let empty_but_shared = bytes == 0 && self.flavor == Flavor::Shared;
        (reachable || empty_but_shared).then_some(base)
    }
}
