//! Memory files and mappings. A memfd has no name to leak, and `/dev/shm` does not bound it.

use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// Every mapping starts at a multiple of this, in memory and in its file.
pub const ALIGNMENT: usize = 4 << 20;

/// Makes an empty memory file.
pub fn create_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"ga-rs".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// Makes a file at least `len` bytes long. The new bytes take no memory until they are touched.
pub fn extend_file(file: &File, len: usize) -> io::Result<()> {
    if len as u64 > getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX) {
        // Growing the file would raise SIGXFSZ.
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    file.set_len(file.metadata()?.len().max(len as u64))
}

/// Gives back the pages of a range of a file, which then reads as zeros.
pub fn clear_file(file: &File, offset: usize, len: usize) -> io::Result<()> {
    let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(fallocate(file, hole, offset as u64, len as u64)?)
}

#[derive(Clone, Copy)]
pub enum PageSize {
    Small,
    Huge,
}

/// Readable and writable memory.
pub struct Mapping {
    base: usize,
    len: usize,
    shared: bool,
}

impl Mapping {
    /// Maps `len` bytes from an offset of a file, or private zeros.
    pub fn new(file: Option<(&File, usize)>, len: usize) -> io::Result<Mapping> {
        let len = len.next_multiple_of(rustix::param::page_size());
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let map = |at: usize, len, access, flags, descriptor, offset| {
            // SAFETY: the first call reserves fresh addresses, and the second stays within them.
            match unsafe { libc::mmap(at as *mut _, len, access, flags, descriptor, offset) } {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                start => Ok(start as usize),
            }
        };
        // Reserve enough addresses to hold an aligned range, and give back the ends around that range.
        let reserved = map(0, len + ALIGNMENT, libc::PROT_NONE, private, -1, 0)?;
        let base = reserved.next_multiple_of(ALIGNMENT);
        // SAFETY: both ranges are the unused ends of the reservation.
        unsafe {
            if base != reserved {
                libc::munmap(reserved as *mut _, base - reserved);
            }
            libc::munmap((base + len) as *mut _, reserved + ALIGNMENT - base);
        }
        // If the next step fails, dropping this value gives back the rest of the reservation.
        let mapping = Mapping {
            base,
            len,
            shared: file.is_some(),
        };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        match file {
            Some((file, offset)) => {
                let flags = libc::MAP_SHARED | libc::MAP_FIXED;
                map(
                    base,
                    len,
                    access,
                    flags,
                    file.as_raw_fd(),
                    offset as libc::off_t,
                )?
            }
            None => map(base, len, access, private | libc::MAP_FIXED, -1, 0)?,
        };
        Ok(mapping)
    }

    #[inline(always)]
    pub fn base(&self) -> usize {
        self.base
    }

    /// # Safety
    /// The advice must not lose data that is in use.
    unsafe fn advise(&self, offset: usize, len: usize, advice: i32) -> io::Result<()> {
        assert!(offset + len <= self.len);
        // SAFETY: the range is mapped.
        match unsafe { libc::madvise((self.base + offset) as *mut _, len, advice) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Sets the size of the pages that Linux will give to the first `len` bytes. Existing pages stay.
    pub fn prefer(&self, size: PageSize, len: usize) {
        let advice = match size {
            PageSize::Small => libc::MADV_NOHUGEPAGE,
            PageSize::Huge => libc::MADV_HUGEPAGE,
        };
        // SAFETY: this advice keeps the data. A Linux without huge pages refuses it, which does no harm.
        let _ = unsafe { self.advise(0, len, advice) };
    }

    /// Gives a range its pages now, so that Linux counts them and they lie near this rank.
    ///
    /// # Safety
    /// Nothing in the range is in use.
    pub unsafe fn commit(&self, offset: usize, len: usize) -> io::Result<()> {
        // SAFETY: this advice keeps the data.
        match unsafe { self.advise(offset, len, libc::MADV_POPULATE_WRITE) } {
            // Linux before 5.14 lacks this advice, so touch each page.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                const SMALLEST_PAGE: usize = 4096;
                for page in (self.base + offset..)
                    .step_by(SMALLEST_PAGE)
                    .take(len / SMALLEST_PAGE)
                {
                    // SAFETY: `advise` checked the range, and nothing in it is in use.
                    unsafe { (page as *mut u8).write_volatile(0) };
                }
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Drops this process's page tables for a range of a file, whose data stay. The registration
    /// caches of UCX, libfabric and Open MPI watch for this call, and forget the range.
    pub fn invalidate(&self, offset: usize, len: usize) {
        assert!(self.shared);
        // SAFETY: in a shared mapping this advice keeps the data.
        let _ = unsafe { self.advise(offset, len, libc::MADV_DONTNEED) };
    }

    /// Gives a range's pages back to Linux.
    ///
    /// # Safety
    /// Nothing in the range is in use.
    pub unsafe fn release(&self, offset: usize, len: usize) {
        let advice = if self.shared {
            libc::MADV_REMOVE
        } else {
            libc::MADV_DONTNEED
        };
        // SAFETY: the range is not in use. Locked pages cannot be given back, which does no harm.
        let _ = unsafe { self.advise(offset, len, advice) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own.
        unsafe { libc::munmap(self.base as *mut _, self.len) };
    }
}
