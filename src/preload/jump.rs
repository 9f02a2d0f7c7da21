//! Overwrites the start of functions with jumps. This is all the patching that `ga-rs run` does.
//!
//! A function may have room for a short jump only. So each short jump leads to a stub in a page nearby,
//! and the stub makes the long jump.

use std::io;
use std::ops::Range;

pub struct Jump {
    /// The address of the function to overwrite.
    pub from: usize,
    pub to: Destination,
}

pub struct Destination {
    pub function: usize,
    /// A value that replaces the caller's first argument.
    pub first_argument: Option<usize>,
}

/// The room for one stub.
const STUB_BYTES: usize = 32;
/// The distance between the addresses at which [`map_near`] tries to map. It is a multiple of every page size.
const STEP: usize = 64 << 10;

#[cfg(target_arch = "x86_64")]
mod machine {
    /// How far a short jump goes.
    pub const REACH: usize = 1 << 31;

    pub fn short_jump(from: usize, to: usize) -> Vec<u8> {
        const JUMP_BYTES: usize = 5;
        // The distance counts from the end of the jump.
        let distance = to.wrapping_sub(from + JUMP_BYTES) as u32;
        [&[0xe9][..], &distance.to_le_bytes()].concat() // jmp distance
    }

    pub fn stub(to: &super::Destination) -> Vec<u8> {
        let mut code = Vec::new();
        if let Some(value) = to.first_argument {
            code.extend([0x48, 0xbf]); // movabs $value, %rdi
            code.extend(value.to_le_bytes());
        }
        code.extend([0xff, 0x25, 0, 0, 0, 0]); // jmp *0(%rip)
        code.extend(to.function.to_le_bytes());
        code
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    /// How far a short jump goes.
    pub const REACH: usize = 1 << 27;

    pub fn short_jump(from: usize, to: usize) -> Vec<u8> {
        // The instruction's low 26 bits hold the distance, in words of four bytes.
        let words = (to.wrapping_sub(from) / 4) as u32 & 0x03ff_ffff;
        (0x1400_0000 | words).to_le_bytes().into() // b words
    }

    pub fn stub(to: &super::Destination) -> Vec<u8> {
        const NOP: u32 = 0xd503_201f;
        let instructions = [
            to.first_argument.map_or(NOP, |_| 0x5800_00c0), // ldr x0, byte 24 of the stub
            0x5800_0070,                                    // ldr x16, byte 16 of the stub
            0xd61f_0200,                                    // br x16
            NOP,
        ];
        let mut code = instructions.map(u32::to_le_bytes).concat();
        code.extend(to.function.to_le_bytes());
        code.extend(to.first_argument.unwrap_or(0).to_le_bytes());
        code
    }
}

/// # Safety
/// Each `from` starts a function that has room for a short jump, and that no thread is running. The
/// functions lie in one segment of code.
pub unsafe fn write(jumps: &[Jump]) -> io::Result<()> {
    let starts = jumps.iter().map(|jump| jump.from);
    let Some(first) = starts.clone().min() else {
        return Ok(());
    };
    let last = starts.max().unwrap_or(first);
    let jump_bytes = machine::short_jump(last, last).len();
    let functions = first..last + jump_bytes;
    let stubs = map_near(&functions, jumps.len() * STUB_BYTES)?;
    // SAFETY: the stubs' pages are new, and the caller vouches for the functions. Their pages stay
    // executable, since other code may share them.
    unsafe {
        protect(&functions, libc::PROT_WRITE)?;
        for (jump, stub) in jumps.iter().zip(stubs.clone().step_by(STUB_BYTES)) {
            write_code(stub, &machine::stub(&jump.to));
            write_code(jump.from, &machine::short_jump(jump.from, stub));
        }
        protect(&functions, libc::PROT_NONE)?;
        protect(&stubs, libc::PROT_NONE)
    }
}

/// Maps writable memory that a short jump can reach from all of `functions`.
///
/// The memory lies below the functions, because the heap may need the addresses above them.
fn map_near(functions: &Range<usize>, bytes: usize) -> io::Result<Range<usize>> {
    let lowest = functions
        .end
        .saturating_sub(machine::REACH)
        .max(STEP)
        .next_multiple_of(STEP);
    let highest = functions.start.saturating_sub(bytes) / STEP * STEP;
    for address in (lowest..=highest).rev().step_by(STEP) {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the address is only a hint, so no memory is replaced.
        let mapped = unsafe { libc::mmap(address as *mut _, bytes, protection, flags, -1, 0) };
        if mapped == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = mapped.expose_provenance();
        if (lowest..=highest).contains(&start) {
            return Ok(start..start + bytes);
        }
        // SAFETY: the mapping is new, and nothing uses it, because Linux has put it out of reach.
        unsafe { libc::munmap(mapped, bytes) };
    }
    Err(io::Error::other(
        "no memory is free within a jump of its code, so relink it",
    ))
}

/// Makes the pages of `bytes` readable and executable, and gives them `extra_rights` too.
unsafe fn protect(bytes: &Range<usize>, extra_rights: libc::c_int) -> io::Result<()> {
    // SAFETY: the caller passes code, which stays readable and executable.
    let status = unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = bytes.start / page * page;
        libc::mprotect(
            start as *mut _,
            bytes.end - start,
            libc::PROT_READ | libc::PROT_EXEC | extra_rights,
        )
    };
    if status != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

unsafe fn write_code(address: usize, code: &[u8]) {
    let start = address as *mut u8;
    // SAFETY: the caller passes writable memory of this length.
    unsafe { start.copy_from_nonoverlapping(code.as_ptr(), code.len()) };
    #[cfg(target_arch = "aarch64")]
    {
        unsafe extern "C" {
            fn __clear_cache(start: *mut u8, end: *mut u8);
        }
        // SAFETY: the range is mapped. Arm's instruction cache does not follow writes by itself.
        unsafe { __clear_cache(start, start.add(code.len())) };
    }
}
