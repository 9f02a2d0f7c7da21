//! Memory files and mappings. A memfd has no name to leak, and `/dev/shm` does not bound it.

use crate::protocol::stripes::PERIOD;
use bytemuck::{Pod, Zeroable};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr;

/// What another process of the same user needs to open a memory file.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct FileName {
    process: u32,
    descriptor: u32,
    device: u64,
    inode: u64,
}

/// Makes a memory file of `len` zero bytes, which takes no memory until it is touched.
pub fn create_file(len: usize) -> io::Result<(File, FileName)> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is a valid place.
    if unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } == 0
        && len as u64 > limit.rlim_cur
    {
        // Growing the file would raise SIGXFSZ.
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"ga-rs".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(len as u64)?;
    let (status, process, descriptor) = (file.metadata()?, std::process::id(), descriptor as u32);
    Ok((
        file,
        FileName {
            process,
            descriptor,
            device: status.dev(),
            inode: status.ino(),
        },
    ))
}

impl FileName {
    pub fn open(&self) -> io::Result<File> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        // In another PID namespace the same path names some other file, which is left unopened.
        let status = fs::metadata(&path)?;
        if (status.dev(), status.ino()) != (self.device, self.inode) {
            return Err(io::Error::other(format!(
                "{path} is another process's file"
            )));
        }
        OpenOptions::new().read(true).write(true).open(path)
    }
}

/// Readable and writable memory that starts at a multiple of the lock period.
pub struct Mapping {
    base: usize,
    len: usize,
    shared: bool,
}

impl Mapping {
    /// Maps the first `len` bytes of `file`, or private zeros.
    pub fn new(file: Option<&File>, len: usize) -> io::Result<Mapping> {
        // SAFETY: asking for the page size has no precondition.
        let len = len.next_multiple_of(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let (flags, descriptor) =
            file.map_or((private, -1), |file| (libc::MAP_SHARED, file.as_raw_fd()));
        // SAFETY: the first call reserves fresh addresses, and the others stay within them.
        unsafe {
            let reserved = libc::mmap(
                ptr::null_mut(),
                len + PERIOD,
                libc::PROT_NONE,
                private,
                -1,
                0,
            );
            if reserved == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let base = (reserved as usize).next_multiple_of(PERIOD);
            let lead = base - reserved as usize;
            if lead != 0 {
                libc::munmap(reserved, lead);
            }
            libc::munmap((base + len) as *mut _, PERIOD - lead);
            let mapping = Mapping {
                base,
                len,
                shared: file.is_some(),
            };
            let access = libc::PROT_READ | libc::PROT_WRITE;
            match libc::mmap(
                base as *mut _,
                len,
                access,
                flags | libc::MAP_FIXED,
                descriptor,
                0,
            ) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                _ => Ok(mapping),
            }
        }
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

    /// Asks for huge pages, where the host grants them.
    pub fn prefer_huge_pages(&self, offset: usize, len: usize) {
        // SAFETY: this advice keeps the data.
        let _ = unsafe { self.advise(offset, len, libc::MADV_HUGEPAGE) };
    }

    /// Gives a range its pages now, so that the host counts them and they lie near this rank.
    ///
    /// # Safety
    /// Nothing in the range is in use.
    pub unsafe fn commit(&self, offset: usize, len: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { self.advise(offset, len, libc::MADV_POPULATE_WRITE) } {
            // Linux before 5.14.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                for page in (self.base + offset..).step_by(4096).take(len / 4096) {
                    // SAFETY: `advise` checked the range, and nothing in it is in use.
                    unsafe { (page as *mut u8).write_volatile(0) };
                }
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Gives a range's pages back to the host.
    ///
    /// # Safety
    /// Nothing in the range is in use.
    pub unsafe fn release(&self, offset: usize, len: usize) {
        let advice = if self.shared {
            libc::MADV_REMOVE
        } else {
            libc::MADV_DONTNEED
        };
        // SAFETY: the caller's promise. Locked pages cannot be given back, which does no harm.
        let _ = unsafe { self.advise(offset, len, advice) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own.
        unsafe { libc::munmap(self.base as *mut _, self.len) };
    }
}
