//! Keeps the `gemm` crate, on which `faer` builds, from panicking as it reads the sizes of the caches.

use std::sync::Once;

/// The highest level of cache that `gemm` accepts.
const HIGHEST_KNOWN_LEVEL: u8 = 3;

/// Must be called before any use of `faer`.
///
/// `gemm` 0.19 reads the sizes of the caches from `/sys` once, and panics on a cache of level 4. It has
/// no setting to prevent this. If `gemm` cannot open files, though, it asks the processor and gets the
/// right sizes. So on a machine with such a cache, we have it look on a thread that cannot open files.
pub(super) fn prepare_gemm() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        if has_unknown_cache_level() {
            let reader = std::thread::spawn(|| {
                deny_opening_files();
                let _ = *gemm_common::cache::CACHE_INFO;
            });
            reader
                .join()
                .expect("gemm has read the sizes of the caches");
        }
    });
}

fn has_unknown_cache_level() -> bool {
    let path = |index| format!("/sys/devices/system/cpu/cpu0/cache/index{index}/level");
    let mut levels = (0..).map_while(|index| std::fs::read_to_string(path(index)).ok());
    levels.any(|text| {
        text.trim()
            .parse()
            .is_ok_and(|level: u8| level > HIGHEST_KNOWN_LEVEL)
    })
}

/// Installs a seccomp filter that makes `openat` fail on the calling thread, and on no other.
fn deny_opening_files() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, operand: u32, skip_if_false: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k: operand,
    };
    let mut filter = [
        // Loads the system call's number.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        // Skips the refusal unless the call is `openat`.
        step(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel only reads the program, which outlives the call.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64);
        libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program);
    }
}
